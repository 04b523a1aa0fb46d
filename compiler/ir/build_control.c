// The primitives of control flow. Their results are row-major, and an extent that differs from
// branch to branch, or from trip to trip, is a symbol that the host driver sets.
#include "compiler/ir/bounds.h"
#include "compiler/ir/build.h"
#include "compiler/support/text.h"

Region *enter_region(void) {
    Region *region = NEW(Region);
    region->outer = cursor()->region;
    return cursor()->region = region;
}

void leave_region(void) {
    cursor()->region = cursor()->region->outer;
}

void inline_region(Region *region) {
    FOR_EACH (node, region->nodes) {
        node->region = cursor()->region;
        PUSH(node->region->nodes, node);
        if (node->kind == NODE_CHECK)
            assume(node->check.condition);
        FOR_EACH (inner, regions_of(node))
            inner->outer = node->region;
    }
}

void assume(Expr *condition) {
    table_set(&cursor()->region->host_values, condition, condition);
}

Expr *as_assumed(Expr *condition) {
    Expr *opposite = invert(condition);
    for (const Region *region = cursor()->region; region; region = region->outer) {
        if (table_get(&region->host_values, condition))
            return boolean(true);
        if (table_get(&region->host_values, opposite))
            return boolean(false);
    }
    return condition;
}

// Symbols are numbered in order, so one that is newer than `mark` belongs to a region made since.
bool is_known_before(Expr *e, int mark) {
    Exprs variables = parts_of(e, OP_VARIABLE);
    FOR_EACH (variable, variables)
        if (variable->id > mark)
            return false;
    return true;
}

// A bound that holds outside the region where `extent` was made, or NULL.
static Expr *outer_bound(Expr *extent) {
    Expr *most = bounds_of(extent, HAS_SYMBOL, NULL).hi;
    return most->lo < MAX_EXTENT / 1024 || !(extent->flags & HAS_SYMBOL) ? most : NULL;
}

static void copy_yields(Region *region) {
    Region *current = cursor()->region;
    cursor()->region = region;
    FOR_EACH (yield, region->yields)
        region->yields.at[yield_index] = fresh_copy(yield);
    cursor()->region = current;
}

static void expect_same_kind(const char *what, int position, const Tensor *a, const Tensor *b) {
    if (a->type != b->type)
        fail("%s %d is both %s and %s", what, position, type_name(a->type), type_name(b->type));
    if (a->shape.rank != b->shape.rank)
        unsupported("%s %d has two ranks: %s and %s", what, position, dims_text(a->shape),
                    dims_text(b->shape));
}

Tensors build_if(Expr *condition, Region *then, Region *otherwise) {
    if (then->yields.count != otherwise->yields.count)
        fail("the branches have %d and %d results", then->yields.count, otherwise->yields.count);
    condition = on_host(condition);
    copy_yields(then);
    copy_yields(otherwise);
    Node *node = append_node(NODE_IF);
    node->branch = (IfNode){condition, {then, otherwise}};
    then->outer = otherwise->outer = node->region;
    FOR_EACH (yield, then->yields) {
        const Tensor *other = otherwise->yields.at[yield_index];
        expect_same_kind("result", yield_index, yield, other);
        Dims shape = yield->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            if (shape.at[axis] == other->shape.at[axis])
                continue;
            Expr *a = outer_bound(shape.at[axis]);
            Expr *b = outer_bound(other->shape.at[axis]);
            shape.at[axis] = new_extent(a && b ? maximum(a, b) : NULL);
        }
        add_result(node, yield->type, shape)->layout.is_fixed = true;
    }
    return node->results;
}

// Makes a symbol of each carried extent that the trip changed. Returns whether there was one.
static bool widen_carried(Dims *shapes, Tensors initial, Tensors carried, Tensors next) {
    if (next.count != carried.count)
        fail("the body takes %d carried values but gives %d", carried.count, next.count);
    bool widened = false;
    FOR_EACH (value, carried) {
        expect_same_kind("carried value", value_index, value, next.at[value_index]);
        for (int axis = 0; axis < value->shape.rank; axis++) {
            Expr *extent = value->shape.at[axis];
            if (extent == initial.at[value_index]->shape.at[axis] &&
                extent != next.at[value_index]->shape.at[axis]) {
                shapes[value_index].at[axis] = new_extent(NULL);
                widened = true;
            }
        }
    }
    return widened;
}

// Whether memory can be set aside for as many trips as the limit allows.
static bool bounds_trips(const Expr *limit) {
    return !(limit->flags & HAS_DATA) && limit->lo < MAX_EXTENT / 1024;
}

static Expr *last_trip(Expr *limit) {
    return bounds_trips(limit) ? maximum(plus(limit, -1), integer(0)) : NULL;
}

static Expr *stacked_trips(const Node *node) {
    if (node->results.count > node->operands.count)
        return LAST(node->results)->shape.at[0];
    bool runs_to_limit = is_true(node->loop.condition) && is_true(node->loop.again) &&
                         node->loop.limit->lo < INT64_MAX;
    bool is_bounded = bounds_trips(node->loop.limit);
    return runs_to_limit && is_bounded ? node->loop.limit
                                       : new_extent(is_bounded ? node->loop.limit : NULL);
}

Tensor *add_stacked_result(Node *loop, Tensor *yield) {
    Tensor *stack =
        add_result(loop, yield->type, dims_insert(yield->shape, 0, stacked_trips(loop)));
    stack->layout.is_fixed = true;
    PUSH(loop->loop.body->yields, yield);
    return stack;
}

static void add_stacked_results(Node *node, Tensors stacked, int mark) {
    Expr *trips = stacked_trips(node);
    FOR_EACH (value, stacked) {
        Dims shape = DIMS(trips);
        for (int axis = 0; axis < value->shape.rank; axis++) {
            Expr *extent = value->shape.at[axis];
            dims_push(&shape,
                      is_known_before(extent, mark) ? extent : new_extent(outer_bound(extent)));
        }
        add_result(node, value->type, shape)->layout.is_fixed = true;
    }
}

Tensors build_loop(Expr *limit, Expr *condition, Tensors initial, LoopBody *body, void *context) {
    Tensors operands = {0};
    LoopNode loop = {.limit = limit ? maximum(on_host(limit), integer(0)) : integer(INT64_MAX),
                     .condition = condition ? on_host(condition) : boolean(true)};
    Dims *shapes = NEW_ARRAY(Dims, initial.count);
    FOR_EACH (value, initial) {
        PUSH(operands, fresh_copy(value));
        shapes[value_index] = value->shape;
    }
    int mark = session_next_id();
    Cursor outside = *cursor();
    Node *node = append_node(NODE_LOOP);
    node->loop = loop;
    node->operands = operands;
    node->loop.trip =
        new_variable((Variable){.kind = VARIABLE_SYMBOL,
                                .type = TYPE_I64,
                                .name = "trip",
                                .hi = MIN(MAX(loop.limit->hi, 2), (int64_t)1 << 48) - 1,
                                .most = last_trip(loop.limit),
                                .typical = 1});
    Trip trip;
    do {
        node->results = (Tensors){0};
        FOR_EACH (value, initial)
            add_result(node, value->type, shapes[value_index])->layout.is_fixed = true;
        node->loop.body = enter_region();
        trip = body(context, node->loop.trip, node->results);
        cursor()->label = outside.label;
        cursor()->origins = outside.origins;
        node->loop.again = trip.again ? on_host(trip.again) : boolean(true);
        leave_region();
    } while (widen_carried(shapes, initial, node->results, trip.next));
    FOR_EACH (value, trip.next)
        PUSH(node->loop.body->yields, value);
    FOR_EACH (value, trip.stacked)
        PUSH(node->loop.body->yields, value);
    copy_yields(node->loop.body);
    add_stacked_results(node, trip.stacked, mark);
    return node->results;
}
