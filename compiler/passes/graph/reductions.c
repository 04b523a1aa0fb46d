// The shape of a reduction's loops, once layouts are known. A long one becomes two, of which the
// first makes partial results: these keep rounding errors small, and give every thread some work.
#include "compiler/passes/passes.h"

static AxisValues substitute_reduction(Node *node, Dims extents, Dims index) {
    AxisValues values = {0};
    for (int axis = 0; axis < index.rank; axis++)
        values.at[MAX_RANK + axis] = index.at[axis];
    node->term = substitute(node->term, &values);
    node->factor = node->factor ? substitute(node->factor, &values) : NULL;
    node->extents = extents;
    return values;
}

AxisValues split_reduction_axis(Node *node, int axis, Expr *inner) {
    Dims extents = dims_with(node->extents, axis, divide(node->extents.at[axis], inner));
    dims_push(&extents, inner);
    Dims k = reduction_over(extents);
    k.at[axis] = add(mul(k.at[axis], inner), k.at[extents.rank - 1]);
    return substitute_reduction(node, extents, dims_slice(k, 0, extents.rank - 1));
}

static bool split_divided_axis(Node *node) {
    enum { MOST_AXES = 5 };
    // Where the parts lie one after the other, the divisions cancel in the offset.
    const Expr *data = node->kind == NODE_CONTRACT ? node->term : NULL;
    bool is_load = data && data->op == OP_LOAD && data->tensor->layout.is_fixed;
    Exprs quotients =
        parts_of(is_load ? tensor_offset(data->tensor, load_index(data)) : node->term, OP_DIV);
    FOR_EACH (quotient, quotients) {
        const Expr *dividend = quotient->args[0];
        Expr *inner = quotient->args[1];
        if (dividend->op == OP_ADD && is_constant(dividend->args[1]))
            dividend = dividend->args[0];
        int axis =
            is_variable(dividend, VARIABLE_AXIS) ? dividend->variable->position - MAX_RANK : -1;
        if (axis < 0 || inner->axes || node->extents.rank >= MOST_AXES ||
            !is_value(modulo(node->extents.at[axis], inner), 0))
            continue;
        split_reduction_axis(node, axis, inner);
        return true;
    }
    return false;
}

bool split_divided_axes(Node *node) {
    int rank = node->extents.rank;
    while (split_divided_axis(node))
        continue;
    return node->extents.rank > rank;
}

void sort_reduction(Node *node) {
    double strides[MAX_RANK];
    const Expr *data = main_load(node);
    for (int axis = 0; axis < node->extents.rank; axis++)
        strides[axis] = !data ? 0 : typical_stride(data, MAX_RANK + axis, node->extents.at[axis]);
    Dims extents = {0};
    Dims index = node->extents;
    for (int placed = 0; placed < index.rank; placed++) {
        int widest = 0;
        for (int axis = 1; axis < index.rank; axis++)
            widest = strides[axis] > strides[widest] ? axis : widest;
        strides[widest] = -1;
        index.at[widest] = axis_variable(MAX_RANK + extents.rank, node->extents.at[widest]);
        if (!is_value(node->extents.at[widest], 1))
            dims_push(&extents, node->extents.at[widest]);
    }
    substitute_reduction(node, extents, index);
}

// A row is summed in many lanes at once, so it may be longer.
enum { LONG_REDUCTION = 1 << 14, CHUNK = 1 << 10, ROW_FACTOR = 16 };

static void shorten(Node *node);

// Puts a reduction of `term` before the node, with `axis` at `place` in its memory's order.
static Tensor *partial_results(const Node *node, Dims shape, Dims extents, Expr *term, int axis,
                               int place) {
    const Tensor *result = result_of(node);
    Node *partial = append_node(NODE_REDUCE);
    partial->combine = node->combine;
    partial->extents = extents;
    partial->term = term;
    partial->value = accumulator(term->type);
    Tensor *tensor = add_result(partial, term->type, shape);
    for (int i = 0, taken = 0; i < shape.rank; i++) {
        taken += i != place && result->layout.order[taken] == axis;
        tensor->layout.order[i] = i == place ? axis : result->layout.order[taken++];
    }
    tensor->layout.is_fixed = true;
    // What it needs in turn has to come before it.
    cursor()->region->nodes.count--;
    shorten(partial);
    PUSH(cursor()->region->nodes, partial);
    return tensor;
}

// A group of channels is too short for vectors. So each channel is reduced first, side by side.
static bool reduce_channels_first(Node *node) {
    enum { LARGEST_GROUP = 64, FEWEST_PIXELS = 16 };
    const Expr *data = main_load(node);
    Dims shape = result_of(node)->shape;
    int last = node->extents.rank - 1;
    Expr *size = node->extents.at[last];
    Dims pixels = dims_remove(node->extents, last);
    if (!is_constant(size) || size->lo > LARGEST_GROUP || typical_count(pixels) < FEWEST_PIXELS ||
        typical_stride(data, MAX_RANK + last, size) != 1)
        return false;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (typical_stride(data, axis, shape.at[axis]) != (double)size->lo)
            continue;
        Dims channels = dims_with(shape, axis, mul(shape.at[axis], size));
        AxisValues values = {0};
        values.at[axis] = divide(index_over(channels).at[axis], size);
        values.at[MAX_RANK + last] = modulo(index_over(channels).at[axis], size);
        Tensor *partial = partial_results(node, channels, pixels, substitute(node->term, &values),
                                          axis, shape.rank - 1);
        Dims i = index_over(shape);
        node->extents = DIMS(size);
        i.at[axis] = add(mul(i.at[axis], size), reduction_over(node->extents).at[0]);
        node->term = load(partial, i);
        return true;
    }
    return false;
}

// Each partial result covers a stretch of the outermost reduction axis.
static void reduce_in_chunks(Node *node, int64_t terms) {
    Dims shape = result_of(node)->shape;
    Expr *length = node->extents.at[0];
    Expr *step = integer(MAX(terms / (int64_t)typical_count(dims_from(node->extents, 1)), 1));
    Dims chunks = dims_insert(shape, shape.rank, ceil_divide(length, step));
    Dims extents =
        is_value(step, 1) ? dims_from(node->extents, 1) : dims_with(node->extents, 0, step);
    Dims k = reduction_over(extents);
    k = is_value(step, 1) ? dims_insert(k, 0, integer(0)) : k;
    k.at[0] = add(mul(index_over(chunks).at[shape.rank], step), k.at[0]);
    AxisValues values = {0};
    for (int axis = 0; axis < k.rank; axis++)
        values.at[MAX_RANK + axis] = k.at[axis];
    Expr *term = choose_guarded(less(k.at[0], length), substitute(node->term, &values),
                                identity_of(node->combine, node->term->type));
    Tensor *partial = partial_results(node, chunks, extents, term, shape.rank, 0);
    node->extents = dims_from(chunks, shape.rank);
    node->term = load(partial, dims_join(index_over(shape), reduction_over(node->extents)));
}

static void shorten(Node *node) {
    bool is_row = contiguous_reduction_axis(node, innermost_axis(result_of(node))) >= 0;
    int64_t factor = is_row ? ROW_FACTOR : 1;
    if (typical_count(node->extents) < (double)(factor * LONG_REDUCTION) ||
        result_of(node)->shape.rank == MAX_RANK)
        return;
    sort_reduction(node);
    reduce_in_chunks(node, factor * CHUNK);
    shorten(node);
}

static bool split_reduction_of(Node *node, void *context) {
    enum { SHORTEST = 64 };
    (void)context;
    if (node->kind != NODE_REDUCE || !is_kernel(node) || node->term->type != TYPE_F32 ||
        !main_load(node) || typical_count(node->extents) < SHORTEST)
        return true;
    if (broadcasts_data(node, innermost_axis(result_of(node))) &&
        typical_count(node->extents) < LONG_REDUCTION)
        return true;
    if (split_divided_axes(node) || node->extents.rank > 2)
        sort_reduction(node);
    if (!reduce_channels_first(node))
        shorten(node);
    return true;
}

void split_reductions(Graph *graph) {
    visit_nodes(graph->body, split_reduction_of, NULL);
}
