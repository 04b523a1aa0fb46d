// A binary heap inside a program. It needs no memory beyond its slots, and work in proportion to
// what is taken from it.
#include "compiler/passes/steps/entries.h"

static Entry slot(const Heap *heap, Expr *position) {
    return entry_at(heap->order, heap->slots, add(heap->base, position));
}

static void put(const Heap *heap, Expr *position, Entry entry) {
    store_entry(heap->order, heap->slots, add(heap->base, position), entry);
}

static Expr *belongs_above(const Heap *heap, Entry upper, Entry lower) {
    return heap->last_on_top ? precedes(heap->order, lower, upper)
                             : precedes(heap->order, upper, lower);
}

// Puts `entry` where it belongs, at or below the vacant slot `start`.
static void sink(const Heap *heap, Entry entry, Expr *start, Expr *size) {
    Code *code = heap->order->code;
    entry = let_entry(heap->order, "entry", entry);
    Expr *hole = mutable(code, "hole", start);
    Expr *child = mutable(code, "child", plus(times(hole, 2), 1));
    begin_while(code, less(child, size));
    Expr *sibling = let(code, "sibling", minimum(plus(child, 1), plus(size, -1)));
    Expr *prefers_sibling = belongs_above(heap, slot(heap, sibling), slot(heap, child));
    assign(code, child, add(child, cast(TYPE_I64, prefers_sibling)));
    Entry rival = let_entry(heap->order, "rival", slot(heap, child));
    begin_if(code, belongs_above(heap, rival, entry));
    put(heap, hole, rival);
    assign(code, hole, child);
    assign(code, child, plus(times(hole, 2), 1));
    begin_else(code);
    assign(code, child, size);
    end(code);
    end(code);
    put(heap, hole, entry);
}

void heap_arrange(const Heap *heap, Expr *size) {
    Code *code = heap->order->code;
    Expr *parents = let(code, "parents", divide(size, integer(2)));
    Expr *parent = sub(plus(parents, -1), begin_for(code, "done", integer(0), parents));
    sink(heap, slot(heap, parent), parent, size);
    end(code);
}

void heap_replace_top(const Heap *heap, Entry entry, Expr *size) {
    sink(heap, entry, integer(0), size);
}

Entry heap_take(const Heap *heap, Expr *size) {
    Expr *last = plus(size, -1);
    Entry top = let_entry(heap->order, "top", slot(heap, integer(0)));
    sink(heap, slot(heap, last), integer(0), last);
    put(heap, last, top);
    return top;
}
