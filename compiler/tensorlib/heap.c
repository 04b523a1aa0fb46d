#include "compiler/tensorlib/heap.h"

Expr *key_less(Expr *a, Expr *b) {
    return either(less(a, b), both(equal(a, a), differ(b, b)));
}

Expr *heap_key(const Heap *heap, Expr *item, Expr *column) {
    return substitute(heap->key, &(AxisValues){{[MAX_RANK] = item, column}});
}

Expr *heap_slot(const Heap *heap, Expr *position) {
    return load(heap->slots, dims_join(heap->row, DIMS(position)));
}

static Expr *belongs_above(const Heap *heap, Expr *upper, Expr *lower) {
    Code *code = heap->code;
    Expr *a = heap->last_on_top ? lower : upper;
    Expr *b = heap->last_on_top ? upper : lower;
    Expr *width = heap->extents.at[1];
    Expr *a_is_first = mutable(code, "is_first", less(a, b));
    // The first column goes last, so that it has the last word.
    Expr *column = sub(plus(width, -1), begin_for(code, "column", integer(0), width));
    Expr *x = let(code, "key", heap_key(heap, a, column));
    Expr *y = let(code, "key", heap_key(heap, b, column));
    Expr *wins = heap->descending ? key_less(y, x) : key_less(x, y);
    Expr *loses = heap->descending ? key_less(x, y) : key_less(y, x);
    assign(code, a_is_first, either(wins, both(invert(loses), a_is_first)));
    end(code);
    return a_is_first;
}

// Puts `item` where it belongs, at or below the vacant slot `start`.
static void sink(const Heap *heap, Expr *item, Expr *start, Expr *size) {
    Code *code = heap->code;
    Expr *hole = mutable(code, "hole", start);
    Expr *child = mutable(code, "child", plus(times(hole, 2), 1));
    begin_while(code, less(child, size));
    Expr *sibling = let(code, "sibling", minimum(plus(child, 1), plus(size, -1)));
    Expr *prefers_sibling = belongs_above(heap, heap_slot(heap, sibling), heap_slot(heap, child));
    assign(code, child, choose(prefers_sibling, sibling, child));
    begin_if(code, belongs_above(heap, heap_slot(heap, child), item));
    assign(code, heap_slot(heap, hole), heap_slot(heap, child));
    assign(code, hole, child);
    assign(code, child, plus(times(hole, 2), 1));
    begin_else(code);
    assign(code, child, size);
    end(code);
    end(code);
    assign(code, heap_slot(heap, hole), item);
}

void heap_arrange(const Heap *heap, Expr *size) {
    Code *code = heap->code;
    Expr *parents = let(code, "parents", divide(size, integer(2)));
    Expr *parent = sub(plus(parents, -1), begin_for(code, "done", integer(0), parents));
    sink(heap, let(code, "item", heap_slot(heap, parent)), parent, size);
    end(code);
}

void heap_offer(const Heap *heap, Expr *item, Expr *size) {
    begin_if(heap->code, belongs_above(heap, heap_slot(heap, integer(0)), item));
    sink(heap, item, integer(0), size);
    end(heap->code);
}

Expr *heap_take(const Heap *heap, Expr *size) {
    Code *code = heap->code;
    Expr *last = plus(size, -1);
    Expr *top = let(code, "top", heap_slot(heap, integer(0)));
    sink(heap, let(code, "item", heap_slot(heap, last)), integer(0), last);
    assign(code, heap_slot(heap, last), top);
    return top;
}
