// A tape grows with the number of trips. So a long loop becomes two nested ones, which are then
// differentiated like any others: the outer tapes only the state at the start of each segment, and
// its backward pass runs that segment again. Memory falls to about the square root, for the price
// of a second forward pass.
#include "compiler/gradient/loop.h"

#include <math.h>

Tensor *initial_value(const Node *loop, int position) {
    const Tensor *copy = loop->operands.at[position];
    return map(copy->shape, copy->producer->value);
}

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
    insert_before_loop(loop, region->nodes, false);
    return region->nodes;
}
