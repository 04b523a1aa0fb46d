// The gradients of what a loop's body reads from outside: weights, and each trip's slice of a
// sequence.
//
// The plain way is to carry a running sum, which costs the whole tensor in every trip. The better
// way, where it applies, is to stack what the store reads, and to compute it once after the loop,
// with the trip as one more counter. A slice's gradient is then a view of that stack, and a
// weight's is one large product in place of many thin ones.
#include "compiler/gradient/loop.h"
#include "compiler/ir/bounds.h"

typedef struct {
    Sweep *outer, *inner;
    Node *loop;
    Table symbols; // that the loop binds
    Table stacks;  // a tensor or a symbol of the body -> its stack
    Expr *step;    // of the loop, in terms of the store's new counter
} Lifter;

static bool is_in_body(const Lifter *it, const Tensor *tensor) {
    return tensor->producer == it->loop ||
           (tensor->producer && tensor->producer->region == it->loop->loop.body);
}

// A view of the tape, or of a sequence, need not be stacked again.
static Expr *look_through_view(Expr *part, void *context) {
    const Node *producer = part->op == OP_LOAD ? part->tensor->producer : NULL;
    if (!producer || producer->kind != NODE_MAP || !is_in_body(context, part->tensor))
        return part;
    const Expr *value = producer->value;
    bool is_view = value->op == OP_LOAD && is_true(load_guard(value)) &&
                   parts_of(producer->value, OP_LOAD).count == 1;
    return is_view ? rewrite(&(Rewriter){look_through_view, context, HAS_LOAD}, inline_load(part))
                   : part;
}

// The largest that an extent can be in any trip, or NULL if nothing bounds it.
static Expr *bound_over_trips(const Lifter *it, Expr *extent) {
    if (is_free_of(&it->symbols, extent))
        return extent;
    Expr *most = bounds_of(extent, HAS_SYMBOL, NULL).hi;
    return most->lo < MAX_EXTENT / 1024 ? maximum(most, integer(0)) : NULL;
}

// What the store has to know of each trip.
typedef struct {
    bool is_bounded, is_ragged;
    bool needs_stacks; // that no other store has asked for
} Needs;

static void note_extent(const Lifter *it, Needs *needs, Expr *extent) {
    needs->is_bounded &= bound_over_trips(it, extent) != NULL;
    needs->is_ragged |= !is_free_of(&it->symbols, extent);
}

static Needs needs_of(const Lifter *it, const Store *store) {
    Needs needs = {.is_bounded = store->counters.count < MAX_RANK};
    FOR_EACH (counter, store->counters)
        note_extent(it, &needs, counter_extent(counter));
    Exprs exprs = store_exprs(store);
    FOR_EACH (e, exprs) {
        Exprs loads = parts_of(e, OP_LOAD);
        FOR_EACH (part, loads) {
            if (!is_in_body(it, part->tensor))
                continue;
            needs.is_bounded &= part->tensor->shape.rank < MAX_RANK;
            needs.needs_stacks |= !table_get(&it->stacks, part->tensor);
            for (int axis = 0; axis < part->tensor->shape.rank; axis++)
                note_extent(it, &needs, part->tensor->shape.at[axis]);
        }
    }
    return needs;
}

// Whether different trips store to different places.
static bool moves(const Lifter *it, const Store *store) {
    for (int axis = 0; axis < store->index.rank; axis++)
        if (store->index.at[axis]->flags & HAS_LOAD ||
            !is_free_of(&it->symbols, store->index.at[axis]))
            return true;
    return false;
}

static Expr *read_from_stack(Expr *part, void *context) {
    Lifter *it = context;
    if (part == it->loop->loop.trip)
        return it->step;
    if (table_get(&it->symbols, part)) {
        if (!table_get(&it->stacks, part))
            table_set(&it->stacks, part, stack_formula(it->loop, NO_DIMS, part));
        return load(table_get(&it->stacks, part), DIMS(it->step));
    }
    if (part->op != OP_LOAD || !is_in_body(it, part->tensor))
        return part;
    if (!table_get(&it->stacks, part->tensor)) {
        Dims shape = part->tensor->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.at[axis] = bound_over_trips(it, shape.at[axis]);
        table_set(&it->stacks, part->tensor,
                  stack_formula(it->loop, shape, padded_element(part->tensor, shape)));
    }
    return load_if(load_guard(part), table_get(&it->stacks, part->tensor),
                   dims_insert(load_index(part), 0, it->step));
}

// A counter whose extent changes runs to its bound instead, under a guard.
static void widen_counters(const Lifter *it, Store *store) {
    Exprs counters = store->counters;
    Expr *inside = boolean(true);
    FOR_EACH (counter, counters) {
        Expr *extent = counter_extent(counter);
        if (is_free_of(&it->symbols, extent))
            continue;
        remove_counter(store, counter);
        Expr *wider = add_counter(store, bound_over_trips(it, extent));
        replace_in_store(store, counter, wider);
        inside = both(inside, less(wider, extent));
    }
    for (int axis = 0; axis < store->index.rank; axis++)
        store->index.at[axis] = guard_loads(inside, store->index.at[axis]);
    store->guard = both(inside, guard_loads(inside, store->guard));
    store->value = guard_loads(inside, store->value);
    store->factor = store->factor ? guard_loads(inside, store->factor) : NULL;
}

static Store lifted(Lifter *it, Store store) {
    widen_counters(it, &store);
    // The new counter is the forward loop's trip, and the outermost of the sum.
    Exprs others = store.counters;
    store.counters = (Exprs){0};
    Expr *trips = trip_count(it->loop);
    it->step = sub(plus(trips, -1), add_counter(&store, trips));
    FOR_EACH (counter, others)
        PUSH(store.counters, counter);
    rewrite_store(&store, &(Rewriter){read_from_stack, it, HAS_LOAD | HAS_SYMBOL});
    return store;
}

// Computes a store's values in the body, so that only they are stacked, and not all that they need.
static Store with_values_computed(const Lifter *it, Store store) {
    Exprs kept = index_counters(&store);
    if (store.factor || (store.value->op == OP_LOAD && kept.count == store.counters.count))
        return store;
    Dims place = {0};
    FOR_EACH (counter, kept)
        dims_push(&place, counter);
    store.value = load(sum_over_others(&it->inner->built, store, kept), place);
    store.counters = kept;
    // Zeros have taken the guard's place, except where the index is out of range.
    store.guard =
        is_true(store.guard) ? store.guard : index_within(store.index, store.target->shape);
    return store;
}

// Gives the loop, which is the last node at the cursor, a running sum of `addend`.
static Tensor *carry_sum(Node *loop, Tensor *addend) {
    Region *outside = cursor()->region;
    outside->nodes.count--;
    Tensor *initial = fresh_copy(zero_gradient(addend));
    PUSH(outside->nodes, loop);
    Tensor *sum = add_result(loop, addend->type, addend->shape);
    sum->layout.is_fixed = true;
    cursor()->region = loop->loop.body;
    PUSH(loop->loop.body->yields, fresh_copy(map(sum->shape, add(element(sum), element(addend)))));
    cursor()->region = outside;
    // Carried values come before stacked ones.
    Tensors *lists[] = {&loop->results, &loop->loop.body->yields};
    for (int i = 0; i < COUNT_OF(lists); i++) {
        Tensor *last = LAST(*lists[i]);
        for (int at = lists[i]->count - 1; at > loop->operands.count; at--)
            lists[i]->at[at] = lists[i]->at[at - 1];
        lists[i]->at[loop->operands.count] = last;
    }
    PUSH(loop->operands, initial);
    return sum;
}

void finish_loop_stores(Sweep *outer, Sweep *inner, Node *loop, bool saves_memory) {
    Lifter it = {outer, inner, loop, symbols_of_loop(loop)};
    Region *outside = cursor()->region;
    Stores after = {0};
    Stores others = {0};
    cursor()->region = loop->loop.body;
    FOR_EACH (deferred, inner->deferred) {
        bool is_moving = moves(&it, &deferred);
        Store store = is_moving ? with_values_computed(&it, deferred) : deferred;
        rewrite_store(&store, &(Rewriter){look_through_view, &it, HAS_LOAD});
        Needs needs = needs_of(&it, &store);
        if (needs.is_bounded && (is_moving || (store.factor && !needs.is_ragged && !saves_memory)))
            PUSH(after, lifted(&it, store));
        else
            PUSH(others, store);
    }
    // A bias, say, can use the stack that the weights asked for.
    Sweep each_trip = {outer->active};
    FOR_EACH (store, others) {
        Needs needs = needs_of(&it, &store);
        if (needs.is_bounded && !needs.is_ragged && !needs.needs_stacks)
            PUSH(after, lifted(&it, store));
        else
            add_store(&each_trip, store);
    }
    Tensors addends = {0};
    FOR_EACH (target, each_trip.reached)
        PUSH(addends, gradient_of(&each_trip, target));
    cursor()->region = outside;
    FOR_EACH (addend, addends)
        addends.at[addend_index] = carry_sum(loop, addend);
    FOR_EACH (target, each_trip.reached)
        add_gradient(outer, target, addends.at[target_index]);
    FOR_EACH (store, after)
        add_store(outer, store);
}
