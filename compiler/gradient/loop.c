// The gradient of a loop is a loop that takes the same trips backwards, and carries the gradients
// of the carried values.
//
// The forward loop stacks a tape: the carried values at the start of each trip, and the results of
// its reductions and contractions. A backward trip is a copy of the body, in which those are read
// from the tape and the maps are computed again, followed by the sweep through that copy. `prune`
// removes the parts of the tape that nothing reads.
#include "compiler/gradient/loop.h"

Expr *trip_count(Node *loop) {
    if (loop->results.count > loop->operands.count)
        return LAST(loop->results)->shape.at[0];
    return stack_formula(loop, DIMS(integer(0)), boolean(false))->shape.at[0];
}

Tensor *stack_formula(Node *loop, Dims shape, Expr *value) {
    Region *current = cursor()->region;
    cursor()->region = loop->loop.body;
    Tensor *yield = fresh_copy(map(shape, value));
    cursor()->region = current;
    return add_stacked_result(loop, yield);
}

Expr *padded_element(Tensor *tensor, Dims shape) {
    Dims i = index_over(shape);
    return load_if(index_within(i, tensor->shape), tensor, i);
}

// ---- The tape

// A carried value of each trip. One whose shape changes is padded, and has its extents taped too.
typedef struct {
    Tensor *values;
    Tensor *extents[MAX_RANK]; // NULL for an axis that stays as it is
    Dims largest;
} Tape;

typedef struct {
    Sweep *outer;
    Node *forward;
    Expr *trips;
    Tape *tapes;
    Table taped;      // a tensor of the body -> its stack
    Integers flowing; // the positions of the carried values that have a gradient
    Sweep inner;
} Backward;

static Trip replay_trip(void *context, Expr *trip, Tensors carried) {
    const Backward *it = context;
    Cloner *cloner = new_cloner();
    clone_trip(cloner, it->forward, trip, carried);
    Trip result = {0};
    FOR_EACH (value, carried) {
        Dims shape = it->tapes[value_index].largest;
        PUSH(result.next, cloned_tensor(cloner, it->forward->loop.body->yields.at[value_index]));
        PUSH(result.stacked, map(shape, padded_element(value, shape)));
    }
    return result;
}

static Expr *largest_of(Tensor *extents) {
    Tensor *largest =
        reduce(OP_MAX, NO_DIMS, extents->shape, load(extents, reduction_over(extents->shape)));
    return as_extent(maximum(element(largest), integer(0)), NULL);
}

// How far to pad is known only after the last trip. So if a shape changes, the loop runs twice.
static void tape_carried(Backward *it) {
    Node *loop = it->forward;
    int count = loop->operands.count;
    it->tapes = NEW_ARRAY(Tape, count);
    bool is_ragged = false;
    for (int i = 0; i < count; i++) {
        Tape *tape = &it->tapes[i];
        tape->largest = loop->results.at[i]->shape;
        for (int axis = 0; axis < tape->largest.rank; axis++) {
            if (!changes_extent(loop, i, axis))
                continue;
            tape->extents[axis] = stack_formula(loop, NO_DIMS, tape->largest.at[axis]);
            tape->largest.at[axis] = largest_of(tape->extents[axis]);
            is_ragged = true;
        }
    }
    Tensors initial = {0};
    for (int i = 0; is_ragged && i < count; i++)
        PUSH(initial, initial_value(loop, i));
    Tensors replayed =
        is_ragged ? build_loop(it->trips, NULL, initial, replay_trip, it) : (Tensors){0};
    for (int i = 0; i < count; i++)
        it->tapes[i].values =
            is_ragged ? replayed.at[count + i]
                      : stack_formula(loop, it->tapes[i].largest, element(loop->results.at[i]));
}

// Stacks are numbered in the order of the body, which is still as it was for the copy.
static void tape_sums(Backward *it, Nodes body) {
    Table symbols = symbols_of_loop(it->forward);
    FOR_EACH (node, body) {
        Tensor *result = is_compute(node) && node->term ? result_of(node) : NULL;
        if (result && !result->is_constant && result->shape.rank < MAX_RANK &&
            are_free_of(&symbols, result->shape))
            table_set(&it->taped, result,
                      stack_formula(it->forward, result->shape, element(result)));
    }
}

static Expr *entry(Tensor *stack, Expr *trip, Dims shape) {
    return load(stack, dims_insert(index_over(shape), 0, trip));
}

static Tensor *read_tape(const Tape *tape, Expr *trip) {
    Dims shape = tape->largest;
    for (int axis = 0; axis < shape.rank; axis++)
        if (tape->extents[axis])
            shape.at[axis] = as_extent(load(tape->extents[axis], DIMS(trip)), shape.at[axis]);
    return map(shape, entry(tape->values, trip, shape));
}

// ---- The backward loop

// A carried value has a gradient if some trip may pass it on to a result that has one.
static Integers flowing_values(Sweep *sweep, const Node *loop) {
    const Region *body = loop->loop.body;
    Table needed = {0};
    FOR_EACH (result, loop->results)
        if (gradient_of(sweep, result))
            table_add(&needed, body->yields.at[result_index]);
    for (size_t before = 0; before < needed.count;) {
        before = needed.count;
        for (int i = body->nodes.count - 1; i >= 0; i--) {
            const Node *node = body->nodes.at[i];
            // What passes through the host is not followed, but taken to be needed.
            bool is_needed = node->kind == NODE_DIM && is_float(node->dim.symbol->type);
            FOR_EACH (result, node->results)
                is_needed |= table_get(&needed, result) != NULL;
            Tensors inputs = is_needed ? differentiable_inputs(node) : (Tensors){0};
            FOR_EACH (input, inputs)
                table_add(&needed, input);
        }
        for (int i = 0; i < loop->operands.count; i++)
            if (table_get(&needed, loop->results.at[i]))
                table_add(&needed, body->yields.at[i]);
    }
    Integers flowing = {0};
    for (int i = 0; i < loop->operands.count; i++)
        if (table_get(&needed, body->yields.at[i]) && is_active(sweep, loop->results.at[i]))
            PUSH(flowing, i);
    return flowing;
}

static void seed_trip(Backward *it, const Cloner *cloner, Expr *trip, Tensors gradients) {
    const Node *loop = it->forward;
    Tensors yields = loop->loop.body->yields;
    FOR_EACH (position, it->flowing)
        add_gradient(&it->inner, cloned_tensor(cloner, yields.at[position]),
                     gradients.at[position_index]);
    for (int i = loop->operands.count; i < yields.count; i++) {
        Tensor *stack = gradient_of(it->outer, loop->results.at[i]);
        Tensor *yield = cloned_tensor(cloner, yields.at[i]);
        if (stack)
            add_gradient(&it->inner, yield, map(yield->shape, entry(stack, trip, yield->shape)));
    }
}

static Trip backward_trip(void *context, Expr *step, Tensors gradients) {
    Backward *it = context;
    const Node *loop = it->forward;
    Expr *trip = sub(plus(it->trips, -1), step);
    it->inner = (Sweep){it->outer->active, .mark = session_next_id()};
    Tensors carried = {0};
    for (int i = 0; i < loop->operands.count; i++)
        PUSH(carried, read_tape(&it->tapes[i], trip));
    FOR_EACH (position, it->flowing)
        table_add(it->inner.active, carried.at[position]);
    Cloner *cloner = new_cloner();
    Nodes nodes = clone_trip(cloner, loop, trip, carried);
    mark_active(it->inner.active, nodes);
    seed_trip(it, cloner, trip, gradients);
    sweep_nodes(&it->inner, nodes);
    finish_deferred(&it->inner);

    // The sweep needed the formulas of the taped sums. Their values are read instead.
    FOR_EACH (node, loop->loop.body->nodes) {
        Tensor *stack = node->results.count ? table_get(&it->taped, result_of(node)) : NULL;
        Tensor *copy = stack ? cloned_tensor(cloner, result_of(node)) : NULL;
        if (!copy)
            continue;
        *copy->producer =
            (Node){NODE_MAP, copy->producer->region, .origins = node->origins,
                   .results = copy->producer->results, .value = entry(stack, trip, copy->shape)};
        copy->derivative = NULL;
    }
    Trip result = {0};
    FOR_EACH (position, it->flowing) {
        Tensor *gradient = gradient_of(&it->inner, carried.at[position]);
        PUSH(result.next, gradient ? gradient : zero_gradient(carried.at[position]));
    }
    return result;
}

static void run_backwards(Sweep *sweep, Node *loop, bool saves_memory) {
    Backward it = {sweep, loop, .flowing = flowing_values(sweep, loop)};
    Nodes body = loop->loop.body->nodes;
    it.trips = trip_count(loop);
    tape_carried(&it);
    tape_sums(&it, body);
    Tensors initial = {0};
    FOR_EACH (position, it.flowing) {
        Tensor *gradient = gradient_of(sweep, loop->results.at[position]);
        PUSH(initial, gradient ? gradient : zero_gradient(loop->results.at[position]));
    }
    build_loop(it.trips, NULL, initial, backward_trip, &it);
    Node *backward = LAST(cursor()->region->nodes);
    finish_loop_stores(sweep, &it.inner, backward, saves_memory);
    FOR_EACH (position, it.flowing)
        add_gradient(sweep, loop->operands.at[position], backward->results.at[position_index]);
}

static void differentiate_segments(Sweep *sweep, Nodes nodes) {
    mark_active(sweep->active, nodes);
    for (int i = nodes.count - 1; i >= 0; i--) {
        if (nodes.at[i]->kind == NODE_LOOP)
            run_backwards(sweep, nodes.at[i], true);
        else
            sweep_nodes(sweep, (Nodes){&nodes.at[i], 1});
    }
}

// A copy of fixed layout may be one that a region yields.
static bool has_free_layout(const Tensor *tensor) {
    return !tensor->layout.is_fixed;
}

void differentiate_loop(Sweep *sweep, Node *node) {
    // Weights that the body transposes would otherwise get a whole gradient in each trip.
    Nodes hoisted = hoist_invariants(node, has_free_layout);
    if (is_long_loop(node))
        differentiate_segments(sweep, cut_into_segments(node));
    else
        run_backwards(sweep, node, false);
    sweep_nodes(sweep, hoisted);
}
