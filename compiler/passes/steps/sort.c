// A merge sort that keeps only as many entries as are wanted. Each block of a row first becomes a
// sorted run. Then each trip of a loop merges the runs in pairs, and cuts every merge into tasks by
// a binary search for where the task's part begins (the "merge path").
//
// A thread that wants few of many items takes long blocks, and selects with a heap: most items then
// cost one comparison. Otherwise blocks are short, and an entry's place is the count of those
// before it, which needs no branch.
#include "compiler/passes/steps/entries.h"

enum { RANKED_BLOCK = 16 };

typedef struct {
    const Node *origin;
    Order order;
    Grain grain;
    Dims rows;
    Expr *items, *count;
    Expr *selects; // with a heap
    Expr *block;   // the items behind each of the first runs
} Sort;

// A quick test that every item passes which comes before one of the key `worst`. NaNs pass too.
static Expr *may_precede(const Order *order, Expr *item, Expr *worst) {
    Expr *key = cast(worst->type, key_of_item(order, item, integer(0)));
    return invert(order->sort.descending ? at_most(key, worst) : at_most(worst, key));
}

// The heap holds the best entries so far, with the worst of them on top.
static void select_run(const Heap *heap, Expr *first, Expr *length, Expr *kept) {
    const Order *order = heap->order;
    Code *code = order->code;
    Expr *item = begin_for(code, "item", integer(0), kept);
    store_entry(order, heap->slots, add(heap->base, item), entry_of_item(order, add(first, item)));
    end(code);
    heap_arrange(heap, kept);

    begin_when(code, both(less(integer(0), kept), less(kept, length)));
    Entry top = entry_at(order, heap->slots, heap->base);
    Expr *top_key = cast(type_carrier(order->sort.key->type),
                         key_of_item(order, position_of(order, top), integer(0)));
    bool has_filter = order->form != ENTRY_INDIRECT && top_key->type != TYPE_BOOL;
    Expr *worst = has_filter ? mutable(code, "worst", top_key) : NULL;
    item = begin_for(code, "item", add(first, kept), add(first, length));
    begin_when(code, worst ? may_precede(order, item, worst) : boolean(true));
    Entry entry = let_entry(order, "offered", entry_of_item(order, item));
    begin_if(code, precedes(order, entry, top));
    heap_replace_top(heap, entry, kept);
    if (worst)
        assign(code, worst, top_key);
    for (int i = 0; i < 4; i++)
        end(code);

    heap_take(heap, sub(kept, begin_for(code, "taken", integer(0), kept)));
    end(code);
}

// Copies a block's entries to a local array, and sets how many that holds.
static Entries copy_block(const Order *order, Expr *first, Expr *length, Expr **count) {
    Code *code = order->code;
    Entries block = {local_array(code, "words", TYPE_I64, RANKED_BLOCK)};
    block.places =
        order->form == ENTRY_WIDE ? local_array(code, "places", TYPE_I64, RANKED_BLOCK) : NULL;
    Expr *item = begin_for(code, "item", integer(0), length);
    store_entry(order, block, item, entry_of_item(order, add(first, item)));
    end(code);
    // Filled up with entries that precede none, the block suits a C compiler's vectors.
    *count = order->form == ENTRY_INDIRECT ? length : integer(RANKED_BLOCK);
    store_entry(order, block, begin_for(code, "item", length, *count),
                (Entry){highest(TYPE_I64), highest(TYPE_I64)});
    end(code);
    return block;
}

static Entry entry_in_block(const Order *order, Entries copy, Expr *first, Expr *item) {
    return copy.words ? entry_at(order, copy, item) : entry_of_item(order, add(first, item));
}

// A work-item makes no copy, since a GPU would keep that in memory too.
static void rank_run(const Heap *run, Grain grain, Expr *first, Expr *length, Expr *kept) {
    Order own = *run->order;
    Code *code = own.code;
    own.row = NO_DIMS;
    Expr *rivals = length;
    Entries copy = grain.has_long_tasks ? copy_block(&own, first, length, &rivals) : (Entries){0};
    Expr *item = begin_for(code, "item", integer(0), length);
    Entry entry = let_entry(&own, "entry", entry_in_block(&own, copy, first, item));
    Expr *rank = mutable(code, "rank", integer(0));
    Entry rival = entry_in_block(&own, copy, first, begin_for(code, "rival", integer(0), rivals));
    assign(code, rank, add(rank, cast(TYPE_I64, precedes(&own, rival, entry))));
    end(code);
    begin_when(code, kept == length ? boolean(true) : less(rank, kept));
    store_entry(run->order, run->slots, add(run->base, rank), entry);
    end(code);
    end(code);
}

// The runs lie side by side, and only the last may be shorter than the others.
static Entries first_runs(const Sort *sort, Expr *blocks, Expr *capacity) {
    Program *program = begin_program(dims_join(sort->rows, DIMS(blocks)));
    Code *code = &program->code;
    Order order = order_in(sort->order, program, sort->rows.rank);
    Expr *own = axis_variable(sort->rows.rank, blocks);
    Heap heap = {&order, new_entries(&order, program, dims_join(sort->rows, DIMS(capacity))),
                 let(code, "base", mul(own, minimum(sort->count, sort->block))),
                 .last_on_top = true};
    Expr *first = let(code, "first", mul(own, sort->block));
    Expr *length = let(code, "length", minimum(sub(sort->items, first), sort->block));
    Expr *kept =
        sort->count == sort->items ? length : let(code, "kept", minimum(sort->count, length));
    begin_when(code, sort->selects);
    select_run(&heap, first, length, kept);
    end(code);
    begin_when(code, invert(sort->selects));
    rank_run(&heap, sort->grain, first, length, kept);
    end(code);
    end_program(program);
    return heap.slots;
}

// ---- Merging

typedef struct {
    const Order *order;
    Entries from, to;
    Expr *left, *middle, *right; // the two runs begin, meet and end at these slots
    Expr *base;                  // and their merger begins at this one
} Pair;

// Where a merge reads next in each run, and where it writes.
typedef struct {
    Expr *left, *right, *slot;
} Front;

// The front when the first `done` entries are merged.
static Front find_front(const Pair *pair, Expr *done) {
    Code *code = pair->order->code;
    Expr *sum = let(code, "sum", add(add(pair->left, pair->middle), done)); // of the two slots
    Expr *low = mutable(code, "left", maximum(pair->left, sub(sum, pair->right)));
    Expr *high = mutable(code, "high", minimum(add(pair->left, done), pair->middle));
    begin_while(code, less(low, high));
    Expr *probe = let(code, "probe", binary(OP_SHR, add(low, high), integer(1)));
    Expr *is_taken = let(code, "is_taken",
                         precedes(pair->order, entry_at(pair->order, pair->from, probe),
                                  entry_at(pair->order, pair->from, sub(plus(sum, -1), probe))));
    assign(code, low, choose(is_taken, plus(probe, 1), low));
    assign(code, high, choose(is_taken, high, probe));
    end(code);
    Expr *right = mutable(code, "right", sub(sum, low));
    return (Front){low, right, mutable(code, "slot", add(pair->base, done))};
}

// Moves one entry without a branch: the first after the front, or for a `way` of -1 the last
// before.
static void advance(const Pair *pair, Front front, int way) {
    const Order *order = pair->order;
    Code *code = order->code;
    int offset = MIN(way, 0);
    Entry a = let_entry(order, "a", entry_at(order, pair->from, plus(front.left, offset)));
    Entry b = let_entry(order, "b", entry_at(order, pair->from, plus(front.right, offset)));
    // The left run's items all lie before the right one's, so it wins a tie.
    bool is_indirect = order->form == ENTRY_INDIRECT;
    Expr *left_is_first = is_indirect ? precedes(order, a, b) : at_most(a.word, b.word);
    Expr *takes_left = way > 0 ? left_is_first : invert(left_is_first);
    Expr *step = let(code, "step", cast(TYPE_I64, takes_left));
    Entry taken = {is_indirect ? choose(takes_left, a.word, b.word)
                               : binary(way > 0 ? OP_MIN : OP_MAX, a.word, b.word)};
    if (a.place)
        taken.place =
            binary(OP_XOR, b.place, binary(OP_AND, binary(OP_XOR, a.place, b.place), negate(step)));
    store_entry(order, pair->to, plus(front.slot, offset), taken);
    assign(code, front.left, add(front.left, times(step, way)));
    assign(code, front.right, sub(plus(front.right, way), times(step, way)));
    assign(code, front.slot, plus(front.slot, way));
}

// Writes the merged entries from `done` up to `stop`.
static void merge_part(const Pair *pair, Expr *done, Expr *stop, bool from_both_ends) {
    const Order *order = pair->order;
    Code *code = order->code;
    Front front = find_front(pair, done);
    Front back = {pair->middle, pair->right, add(pair->base, stop)};
    // Each step waits for the last, so a thread takes two at once, while neither run can end.
    if (from_both_ends) {
        back = find_front(pair, stop);
        begin_for(
            code, "both", integer(0),
            let(code, "safe", minimum(sub(back.left, front.left), sub(back.right, front.right))));
        advance(pair, front, 1);
        advance(pair, back, -1);
        end(code);
    }
    begin_while(code, both(less(front.slot, back.slot),
                           both(less(front.left, back.left), less(front.right, back.right))));
    advance(pair, front, 1);
    end(code);
    Expr *shift =
        let(code, "shift",
            sub(choose(less(front.left, back.left), front.left, front.right), front.slot));
    Expr *rest = begin_for(code, "rest", let(code, "from", front.slot), back.slot);
    store_entry(order, pair->to, rest, entry_at(order, pair->from, add(rest, shift)));
    end(code);
}

static Entries as_entries(Tensors tensors) {
    return (Entries){tensors.at[0], tensors.count > 1 ? tensors.at[1] : NULL};
}

static Tensors as_tensors(Entries entries) {
    Tensors tensors = {0};
    PUSH(tensors, entries.words);
    if (entries.places)
        PUSH(tensors, entries.places);
    return tensors;
}

static Trip merge_pairs(void *context, Expr *trip, Tensors carried) {
    enum { LONG_PART = 1024, SHORT_PART = 16 };
    const Sort *sort = context;
    Expr *one = integer(1);
    Expr *part = integer(sort->grain.has_long_tasks ? LONG_PART : SHORT_PART);
    // The items behind each run, and the entries that it keeps, before and after this trip.
    Expr *width =
        host_size(clamp(binary(OP_SHL, sort->block, trip), one, maximum(sort->items, one)), NULL);
    Expr *before = host_size(minimum(sort->count, width), NULL);
    Expr *after = host_size(minimum(sort->count, times(width, 2)), NULL);
    Dims tasks = DIMS(host_size(ceil_divide(sort->items, times(width, 2)), NULL),
                      host_size(ceil_divide(after, part), NULL));

    Program *program = begin_program(dims_join(sort->rows, tasks));
    Code *code = &program->code;
    Order order = order_in(sort->order, program, sort->rows.rank);
    Dims own = dims_from(index_over(program->node->program.extents), sort->rows.rank);
    Pair pair = {&order, as_entries(carried), new_entries(&order, program, carried.at[0]->shape)};
    Expr *behind = let(code, "behind", sub(sort->items, mul(times(own.at[0], 2), width)));
    pair.left = let(code, "first", mul(times(own.at[0], 2), before));
    pair.middle = let(code, "middle", add(pair.left, minimum(behind, before)));
    pair.right = let(code, "last", add(pair.middle, clamp(sub(behind, width), integer(0), before)));
    Expr *done = let(code, "done", mul(own.at[1], part));
    Expr *stop =
        let(code, "merged", minimum(add(done, part), minimum(sub(pair.right, pair.left), after)));
    begin_if(code, less(done, stop));
    pair.base = let(code, "base", mul(own.at[0], after));
    merge_part(&pair, done, stop, sort->grain.has_long_tasks);
    end(code);
    end_program(program);
    bool is_counted = dims_are_static(DIMS(sort->items, sort->block));
    return (Trip){as_tensors(pair.to),
                  .again = is_counted ? NULL : less(times(width, 2), sort->items)};
}

// ---- The whole

// Returns a bound on the entries in the first runs.
static Expr *choose_blocks(Sort *sort) {
    // A heap pays below this share of the items. Each block fills one, so it needs many more.
    enum { SPARSE = 12, ITEMS_FOR_EACH = 1024 };
    Grain grain = sort->grain;
    Expr *items = maximum(sort->items, integer(1));
    if (grain.tasks <= 1 ||
        (!grain.has_long_tasks && is_short(grain, items) && items->hi > RANKED_BLOCK)) {
        sort->selects = boolean(true);
        sort->block = items;
        return sort->count;
    }
    bool may_select = grain.has_long_tasks && sort->count != sort->items;
    sort->selects = both(boolean(may_select), at_most(times(sort->count, SPARSE), sort->items));
    sort->block = integer(RANKED_BLOCK);
    if (!is_false(sort->selects)) {
        Expr *least = maximum(times(sort->count, ITEMS_FOR_EACH), integer(grain.steps));
        Expr *block = minimum(block_length(grain, items, element_count(sort->rows), least), items);
        sort->block = host_size(choose(sort->selects, block, sort->block), NULL);
    }
    return may_select ? minimum(sort->items, times(sort->count, MAX(SPARSE, grain.tasks)))
                      : sort->items;
}

Entries sorted_entries(const Node *origin, Order order, Dims rows, Expr *count, Grain grain) {
    grain.tasks = rows.rank > MAX_RANK - 2 ? 1 : grain.tasks;
    Sort sort = {origin, order, grain, rows, order.sort.extents.at[0], count};
    Expr *most = choose_blocks(&sort);
    bool is_whole = sort.block == maximum(sort.items, integer(1));
    Expr *blocks = is_whole ? integer(1) : host_size(ceil_divide(sort.items, sort.block), NULL);
    Expr *capacity =
        is_whole || count == sort.items
            ? count
            : host_size(minimum(mul(blocks, minimum(count, sort.block)), sort.items), most);
    label_part(origin, "runs");
    Entries runs = first_runs(&sort, blocks, capacity);
    int trips = 0;
    while ((blocks->hi - 1) >> trips > 0)
        trips++;
    if (!trips)
        return runs;
    label_part(origin, "merge");
    return as_entries(
        build_loop(integer(trips), less(integer(1), blocks), as_tensors(runs), merge_pairs, &sort));
}

void lower_sort(Node *node, Grain grain) {
    Tensor *result = result_of(node);
    int last = result->shape.rank - 1;
    Order order = order_of(node->sort);
    Entries entries = sorted_entries(node, order, dims_slice(result->shape, 0, last),
                                     result->shape.at[last], grain);
    Dims i = index_over(result->shape);
    order.row = dims_slice(i, 0, last);
    label_part(node, NULL);
    result->producer = append_node(NODE_MAP);
    result->producer->value = position_of(&order, entry_at(&order, entries, i.at[last]));
    PUSH(result->producer->results, result);
}
