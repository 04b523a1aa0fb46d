// Greedy selection, as in non-maximum suppression: from the best item down, each is kept unless it
// clashes with one that was kept before.
//
// A thread takes a row's items from a heap, and so orders only as many as it needs. Work-items sort
// them all, and then take a tile of them in each trip of a loop. They test every pair at once, and
// leave the answers as a matrix of bits, so the one work-item that decides reads only words.
#include "compiler/passes/steps/entries.h"

typedef struct {
    const Node *node;
    Order order;
    Dims rows;
    Expr *items, *limit;
    Entries sorted;
} Selection;

static Expr *is_admitted(const SortNode *sort, Expr *item) {
    return sort->threshold ? less(sort->threshold, substitute_axis(sort->key, MAX_RANK, item))
                           : boolean(true);
}

static Expr *clashes(const SortNode *sort, Expr *item, Expr *better) {
    return substitute(sort->clashes, &(AxisValues){{[MAX_RANK] = item, [MAX_RANK + 2] = better}});
}

// ---- With a heap

// What the formula needs of each kept item lies side by side, so a vector tests several at once.
typedef struct {
    Exprs parts;    // of the formula: the largest that depend on the better item alone
    Tensor *values; // [rows..., parts, limit]
} Kept;

static void find_kept_parts(Expr *e, Table *seen, Exprs *parts) {
    if (!uses_axis(e, MAX_RANK + 2) || !table_add(seen, e))
        return;
    if (e->type == TYPE_F32 && !uses_axis(e, MAX_RANK)) {
        PUSH(*parts, e);
        return;
    }
    for (int i = 0; i < e->count; i++)
        find_kept_parts(e->args[i], seen, parts);
}

static Expr *kept_value(const Order *order, const Kept *kept, int part, Expr *place) {
    return load(kept->values, dims_join(order->row, DIMS(integer(part), place)));
}

// Whether `item` clashes with none of the first `count` that are kept.
static Expr *stands_clear(const Order *order, const Kept *kept, Expr *item, Expr *count,
                          int lanes) {
    Code *code = order->code;
    Expr *is_clear = mutable(code, "is_clear", boolean(true));
    Expr *first = mutable(code, "first", integer(0));
    begin_while(code, both(is_clear, less(first, count)));
    Expr *place = let_index(code, "rival", first, integer(MAX_EXTENT));
    Expr *is_present = boolean(true);
    if (lanes > 1) {
        Expr *present = let_index(code, "present", minimum(sub(count, first), integer(lanes)),
                                  integer(lanes + 1));
        place = add(place, lane_variable(present));
        is_present = less(lane_variable(integer(lanes)), present);
    }
    Rewriter from_kept = {.wanted = HAS_COUNTER};
    FOR_EACH (part, kept->parts)
        table_set(&from_kept.done, part, kept_value(order, kept, part_index, place));
    Expr *clash = substitute_axis(rewrite(&from_kept, order->sort.clashes), MAX_RANK, item);
    if (clash->flags & IS_VECTOR)
        clash = cast(TYPE_BOOL, unary(OP_LANE_MAX, cast(TYPE_F32, both(is_present, clash))));
    assign(code, is_clear, invert(clash));
    assign(code, first, plus(first, lanes));
    end(code);
    return is_clear;
}

static void select_with_heaps(const Selection *it, Grain grain) {
    Program *program = begin_program(it->rows);
    Code *code = &program->code;
    Order order = order_in(it->order, program, it->rows.rank);
    Tensor *chosen = take_result(program, result_of(it->node));
    Heap heap = {&order, new_entries(&order, program, dims_join(it->rows, DIMS(it->items))),
                 integer(0)};
    Expr *left = mutable(code, "candidates", integer(0));
    Expr *item = begin_for(code, "item", integer(0), it->items);
    begin_when(code, is_admitted(&order.sort, item));
    store_entry(&order, heap.slots, left, entry_of_item(&order, item));
    assign(code, left, plus(left, 1));
    end(code);
    end(code);
    heap_arrange(&heap, left);

    Kept kept = {0};
    find_kept_parts(order.sort.clashes, &(Table){0}, &kept.parts);
    kept.values = program_result(program, TYPE_F32,
                                 dims_join(it->rows, DIMS(integer(kept.parts.count), it->limit)));
    Expr *count = mutable(code, "count", integer(0));
    begin_while(code, both(less(integer(0), left), less(count, it->limit)));
    item = let(code, "item", position_of(&order, heap_take(&heap, left)));
    assign(code, left, plus(left, -1));
    begin_if(code,
             stands_clear(&order, &kept, item, count, grain.has_long_tasks ? grain.lanes : 1));
    store(code, chosen, dims_join(order.row, DIMS(count)), item);
    FOR_EACH (part, kept.parts)
        assign(code, kept_value(&order, &kept, part_index, count),
               substitute_axis(part, MAX_RANK + 2, item));
    assign(code, count, plus(count, 1));
    end(code);
    end(code);
    Expr *rest = begin_for(code, "rest", let(code, "from", count), it->limit);
    store(code, chosen, dims_join(order.row, DIMS(rest)), integer(-1));
    end(code);
    end_program(program);
}

// ---- In tiles

// A word has a bit for each of some better items of the tile, and above them one that rules the
// item out whatever becomes of those.
enum { WORD_ITEMS = 16, WORDS = 32, TILE = WORDS * WORD_ITEMS, RULED_OUT = 1 << WORD_ITEMS };
enum { KEPT, COUNTS }; // the values that the loop carries

static Expr *item_at(const Selection *it, const Order *order, Expr *slot) {
    return let(order->code, "item", position_of(order, entry_at(order, it->sorted, slot)));
}

static Expr *bit(Expr *position) {
    return binary(OP_SHL, number(TYPE_I32, 1), cast(TYPE_I32, position));
}

// [rows..., items of the tile, words]. Each word also tests a share of the items kept so far.
static Tensor *find_clashes(const Selection *it, Expr *first, Expr *length, Tensors carried) {
    Dims shape = dims_join(it->rows, DIMS(length, integer(WORDS)));
    label_part(it->node, "clashes");
    Program *program = begin_program(shape);
    Code *code = &program->code;
    Order order = order_in(it->order, program, it->rows.rank);
    Tensor *words = program_result(program, TYPE_I32, shape);
    Dims own = dims_from(index_over(shape), it->rows.rank);
    Expr *item = item_at(it, &order, add(first, own.at[0]));
    Expr *count = let(code, "count", load(carried.at[COUNTS], order.row));
    Expr *is_clear =
        mutable(code, "is_clear", both(less(count, it->limit), is_admitted(&it->node->sort, item)));
    Expr *rival = mutable(code, "rival", own.at[1]);
    begin_while(code, both(is_clear, less(rival, count)));
    Expr *better = let(code, "better", load(carried.at[KEPT], dims_join(order.row, DIMS(rival))));
    assign(code, is_clear, invert(clashes(&order.sort, item, better)));
    assign(code, rival, plus(rival, WORDS));
    end(code);
    Expr *word = mutable(code, "word", number(TYPE_I32, RULED_OUT));
    begin_if(code, is_clear);
    assign(code, word, like(word, 0));
    Expr *start = times(own.at[1], WORD_ITEMS);
    Expr *place =
        begin_for(code, "place", integer(0), minimum(sub(own.at[0], start), integer(WORD_ITEMS)));
    Expr *clash = clashes(&order.sort, item, item_at(it, &order, add(first, add(start, place))));
    assign(code, word, binary(OP_OR, word, choose(clash, bit(place), like(word, 0))));
    end(code);
    end(code);
    store(code, words, index_over(shape), word);
    end_program(program);
    return words;
}

// Decides the items of a tile in turn. Returns how many are kept by now.
static Expr *sweep(const Selection *it, const Order *order, Tensor *words, Expr *first,
                   Tensor *kept, Expr *count) {
    Code *code = order->code;
    Expr *taken[WORDS]; // not an array, which a GPU would keep in memory
    for (int w = 0; w < WORDS; w++)
        taken[w] = mutable(code, "taken", number(TYPE_I32, RULED_OUT));
    count = mutable(code, "count", count);
    Expr *place = begin_for(code, "place", integer(0), words->shape.at[it->rows.rank]);
    Expr *hits = number(TYPE_I32, 0);
    for (int w = 0; w < WORDS; w++)
        hits = binary(
            OP_OR, hits,
            binary(OP_AND, taken[w], load(words, dims_join(order->row, DIMS(place, integer(w))))));
    begin_if(code, both(less(count, it->limit), equal(hits, like(hits, 0))));
    store(code, kept, dims_join(order->row, DIMS(count)), item_at(it, order, add(first, place)));
    assign(code, count, plus(count, 1));
    Expr *word = let(code, "word", divide(place, integer(WORD_ITEMS)));
    Expr *own = let(code, "own", bit(modulo(place, integer(WORD_ITEMS))));
    for (int w = 0; w < WORDS; w++)
        assign(code, taken[w],
               binary(OP_OR, taken[w], choose(equal(word, integer(w)), own, like(own, 0))));
    end(code);
    end(code);
    return count;
}

static Trip select_in_tile(void *context, Expr *trip, Tensors carried) {
    const Selection *it = context;
    Expr *first = times(trip, TILE);
    Expr *length =
        host_size(clamp(sub(it->items, first), integer(0), integer(TILE)), integer(TILE));
    Tensor *words = find_clashes(it, first, length, carried);
    label_part(it->node, "sweep");
    Program *program = begin_program(it->rows);
    Code *code = &program->code;
    Order order = order_in(it->order, program, it->rows.rank);
    Trip next = {0};
    PUSH(next.next, program_result_from(program, carried.at[KEPT]));
    PUSH(next.next, program_result(program, TYPE_I64, it->rows));
    Expr *count =
        sweep(it, &order, words, first, next.next.at[KEPT], load(carried.at[COUNTS], order.row));
    store(code, next.next.at[COUNTS], order.row, count);
    if (it->items->hi <= TILE) {
        end_program(program);
        return next;
    }
    Tensor *goes_on = program_result(program, TYPE_U8, it->rows);
    Expr *last = item_at(it, &order, add(first, plus(length, -1)));
    store(code, goes_on, order.row,
          cast(TYPE_U8, both(less(count, it->limit), is_admitted(&it->node->sort, last))));
    end_program(program);
    Expr *any = is_value(element_count(it->rows), 1)
                    ? on_host(element(goes_on))
                    : read_on_host(reduce(OP_MAX, NO_DIMS, it->rows,
                                          load(goes_on, reduction_over(it->rows))));
    next.again = cast(TYPE_BOOL, any);
    return next;
}

static void select_in_tiles(Selection *it, Grain grain) {
    Tensor *result = result_of(it->node);
    Expr *key = it->order.sort.key;
    // What is not admitted goes last, even if its key is NaN.
    Expr *item = pair_of_items(it->items).at[0];
    it->order.sort.key = choose(is_admitted(&it->node->sort, item), key, lowest(key->type));
    it->sorted = sorted_entries(it->node, it->order, it->rows, it->items, grain);
    Tensors initial = {0};
    PUSH(initial, map(result->shape, integer(-1)));
    PUSH(initial, map(it->rows, integer(0)));
    Tensors last =
        build_loop(ceil_divide(it->items, integer(TILE)), NULL, initial, select_in_tile, it);
    label_part(it->node, NULL);
    result->producer = append_node(NODE_MAP);
    result->producer->value = element(last.at[KEPT]);
    PUSH(result->producer->results, result);
}

void lower_suppression(Node *node, Grain grain) {
    Dims shape = result_of(node)->shape;
    Selection it = {node, order_of(node->sort), dims_slice(shape, 0, shape.rank - 1),
                    node->sort.extents.at[0], shape.at[shape.rank - 1]};
    if (grain.has_long_tasks || grain.tasks <= 1 || it.items->hi <= WORD_ITEMS)
        select_with_heaps(&it, grain);
    else
        select_in_tiles(&it, grain);
}
