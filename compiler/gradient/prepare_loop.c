// Rewrites of a forward loop that make its gradient cheaper.
//
// A tape grows with the number of trips. So a long loop becomes two nested ones, which are then
// differentiated like any others: the outer tapes only the state at the start of each segment, and
// its backward pass runs that segment again. Memory falls to about the square root, for the price
// of a second forward pass.
#include "compiler/gradient/loop.h"

#include <math.h>

static void add_symbols(Table *symbols, Dims dims, const Node *loop) {
    for (int axis = 0; axis < dims.rank; axis++)
        if (is_variable(dims.at[axis], VARIABLE_SYMBOL) && dims.at[axis]->id > loop->loop.trip->id)
            table_add(symbols, dims.at[axis]);
}

Table symbols_of_loop(const Node *loop) {
    Table symbols = {0};
    table_add(&symbols, loop->loop.trip);
    FOR_EACH (initial, loop->operands)
        for (int axis = 0; axis < initial->shape.rank; axis++)
            if (changes_extent(loop, initial_index, axis))
                table_add(&symbols, loop->results.at[initial_index]->shape.at[axis]);
    FOR_EACH (node, loop->loop.body->nodes) {
        if (node->kind == NODE_DIM)
            table_add(&symbols, node->dim.symbol);
        FOR_EACH (result, regions_of(node).count ? node->results : (Tensors){0})
            add_symbols(&symbols, result->shape, loop);
    }
    return symbols;
}

bool is_free_of(const Table *symbols, Expr *e) {
    Exprs variables = e->flags & HAS_SYMBOL ? parts_of(e, OP_VARIABLE) : (Exprs){0};
    FOR_EACH (variable, variables)
        if (table_get(symbols, variable))
            return false;
    return true;
}

bool are_free_of(const Table *symbols, Dims dims) {
    for (int axis = 0; axis < dims.rank; axis++)
        if (!is_free_of(symbols, dims.at[axis]))
            return false;
    return true;
}

Tensor *initial_value(const Node *loop, int position) {
    const Tensor *copy = loop->operands.at[position];
    return map(copy->shape, copy->producer->value);
}

static void insert_before(Node *loop, Nodes nodes, bool keeps_loop) {
    Nodes all = {0};
    FOR_EACH (node, loop->region->nodes) {
        for (int i = 0; node == loop && i < nodes.count; i++) {
            nodes.at[i]->region = loop->region;
            FOR_EACH (inner, regions_of(nodes.at[i]))
                inner->outer = loop->region;
            PUSH(all, nodes.at[i]);
        }
        if (node != loop || keeps_loop)
            PUSH(all, node);
    }
    loop->region->nodes = all;
}

// ---- Invariants

// A node runs outside the loop even if there is no trip, so it must not rely on the body's checks.
static bool relies_on_checks(const Node *node) {
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads) {
        for (int i = 0; i < part->count; i++)
            if (part->args[i]->flags & (HAS_LOAD | HAS_SYMBOL))
                return true;
        if (!dims_are_static(part->tensor->shape))
            return true;
    }
    return !dims_are_static(result_of(node)->shape);
}

static bool is_invariant(const Node *node, const Node *loop, const Table *symbols) {
    if (!is_compute(node) || result_of(node)->layout.is_fixed || result_of(node)->whole ||
        !are_free_of(symbols, result_of(node)->shape) || !are_free_of(symbols, node->extents))
        return false;
    Exprs exprs = node_exprs(node);
    FOR_EACH (e, exprs)
        if (!is_free_of(symbols, e))
            return false;
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        if (operand->storage != STORAGE_WEIGHTS && operand->producer &&
            (operand->producer == loop || operand->producer->region == loop->loop.body))
            return false;
    return true;
}

Nodes hoist_invariants(Node *loop) {
    Table symbols = symbols_of_loop(loop);
    Nodes hoisted = {0};
    Nodes kept = {0};
    bool is_checked = false;
    FOR_EACH (node, loop->loop.body->nodes) {
        is_checked |= node->kind == NODE_CHECK;
        if (is_invariant(node, loop, &symbols) && !(is_checked && relies_on_checks(node))) {
            node->region = loop->region;
            PUSH(hoisted, node);
        } else {
            PUSH(kept, node);
        }
    }
    loop->loop.body->nodes = kept;
    insert_before(loop, hoisted, true);
    return hoisted;
}

// ---- Segments

enum { LONG_LOOP = 1024, OPEN_SEGMENT = 128 };

bool is_long_loop(const Node *loop) {
    Expr *limit = loop->loop.limit;
    Table symbols = symbols_of_loop(loop);
    FOR_EACH (yield, loop->loop.body->yields) {
        bool is_carried = yield_index < loop->operands.count;
        if (!are_free_of(&symbols, (is_carried ? loop->results.at[yield_index] : yield)->shape))
            return false;
    }
    bool data_decide = spelled_out(limit)->flags & HAS_SYMBOL;
    return (data_decide ? limit->hi : typical_value(limit)) > LONG_LOOP;
}

typedef struct {
    const Node *loop;
    Expr *length; // of a whole segment
    Expr *first;  // trip of the current one
    bool may_stop, counts_trips;
} Segments;

// If the loop may stop early, it also carries whether it goes on.
static Trip run_trip(void *context, Expr *trip, Tensors carried) {
    const Segments *it = context;
    Cloner *cloner = new_cloner();
    cloner->keeps_checks = true;
    clone_trip(cloner, it->loop, add(it->first, trip), carried);
    Trip result = {.again = cloned_expr(cloner, it->loop->loop.again)};
    FOR_EACH (yield, it->loop->loop.body->yields) {
        Tensors *kind = yield_index < it->loop->operands.count ? &result.next : &result.stacked;
        PUSH(*kind, cloned_tensor(cloner, yield));
    }
    if (it->may_stop)
        PUSH(result.next, scalar_tensor(result.again));
    return result;
}

// If the number of trips is not known before, it is carried too.
static Trip run_segment(void *context, Expr *segment, Tensors carried) {
    Segments *it = context;
    int count = it->loop->operands.count;
    Expr *limit = it->loop->loop.limit;
    it->first = mul(segment, it->length);
    Expr *trips = is_value(limit, INT64_MAX)
                      ? it->length
                      : as_extent(minimum(sub(limit, it->first), it->length), it->length);
    Tensors initial = {0};
    for (int i = 0; i < count; i++)
        PUSH(initial, carried.at[i]);
    if (it->may_stop)
        PUSH(initial, scalar_tensor(boolean(true)));
    Tensors results = build_loop(trips, NULL, initial, run_trip, it);
    Trip result = {.again = it->may_stop ? element(results.at[count]) : NULL};
    for (int i = 0; i < count; i++)
        PUSH(result.next, results.at[i]);
    if (it->counts_trips)
        PUSH(result.next, scalar_tensor(add(it->first, LAST(results)->shape.at[0])));
    for (int i = initial.count; i < results.count; i++) {
        Dims shape = dims_with(results.at[i]->shape, 0, it->length);
        PUSH(result.stacked, map(shape, padded_element(results.at[i], shape)));
    }
    return result;
}

// Later nodes load from the old loop's result, so a map now makes that.
static void make_from(Tensor *result, Expr *value) {
    Node *node = map(result->shape, value)->producer;
    node->results.at[0] = result;
    result->producer = node;
    result->layout.is_fixed = false;
}

static void make_results(const Segments *it, Tensors results) {
    const Node *loop = it->loop;
    int carried = loop->operands.count;
    if (it->counts_trips) {
        Node *node = append_node(NODE_DIM);
        node->dim.symbol = LAST(loop->results)->shape.at[0];
        node->dim.value = element(results.at[carried]);
    }
    FOR_EACH (result, loop->results) {
        Dims i = index_over(result->shape);
        if (result_index >= carried)
            i = dims_join(DIMS(divide(i.at[0], it->length), modulo(i.at[0], it->length)),
                          dims_from(i, 1));
        make_from(
            result,
            load(results.at[result_index + (result_index >= carried && it->counts_trips)], i));
    }
}

Nodes cut_into_segments(Node *loop) {
    Expr *limit = loop->loop.limit;
    int carried = loop->operands.count;
    Segments it = {loop, .may_stop = !is_true(loop->loop.again)};
    bool is_known = is_constant(limit) && limit->lo <= MAX_EXTENT && !it.may_stop;
    it.length = integer(is_known ? (int64_t)ceil(sqrt((double)limit->lo)) : OPEN_SEGMENT);
    it.counts_trips = loop->results.count > carried && LAST(loop->results)->shape.at[0] != limit;

    Cursor outside = *cursor();
    *cursor() = (Cursor){loop->region, loop->label, loop->origins};
    Region *region = enter_region();
    // What the region has bound since the loop is not yet there before it.
    region->outer = NULL;
    Tensors initial = {0};
    for (int i = 0; i < carried; i++)
        PUSH(initial, loop->operands.at[i]);
    if (it.counts_trips)
        PUSH(initial, scalar_tensor(integer(0)));
    Expr *segments =
        is_value(limit, INT64_MAX) ? NULL : plus(divide(plus(limit, -1), it.length), 1);
    make_results(&it, build_loop(segments, loop->loop.condition, initial, run_segment, &it));
    *cursor() = outside;
    insert_before(loop, region->nodes, false);
    return region->nodes;
}
