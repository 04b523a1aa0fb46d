// Packing. A contraction's `factor` is copied into panels, [..., panel, depth..., columns], which
// its inner loop reads straight through. The copy is an ordinary map: for weights it is folded.
#include "passes/passes.h"
#include "passes/tile.h"

static void substitute_reduction(Node *node, Dims extents, Dims index) {
    AxisValues values = {0};
    for (int axis = 0; axis < index.rank; axis++)
        values.at[MAX_RANK + axis] = index.at[axis];
    node->term = substitute(node->term, &values);
    node->factor = substitute(node->factor, &values);
    node->extents = extents;
}

// Splits a reduction axis that a reshape divides, so that the inner loop only steps.
static bool split_divided_axis(Node *node) {
    enum { MOST_AXES = 5 };
    Exprs quotients = parts_of(node->term, OP_DIV);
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
        Dims extents = dims_with(node->extents, axis, divide(node->extents.at[axis], inner));
        dims_push(&extents, inner);
        Dims k = reduction_over(extents);
        k.at[axis] = add(mul(k.at[axis], inner), k.at[extents.rank - 1]);
        substitute_reduction(node, extents, dims_slice(k, 0, extents.rank - 1));
        return true;
    }
    return false;
}

// Nests the reduction loops so that the innermost runs along the data. Axes of extent 1 go.
static void sort_reduction(Node *node) {
    double strides[MAX_RANK];
    for (int axis = 0; axis < node->extents.rank; axis++)
        strides[axis] = typical_stride(node->term, MAX_RANK + axis, node->extents.at[axis]);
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

static Tensor *finish_packed(Dims shape, Expr *value) {
    Tensor *packed = map(shape, value);
    packed->producer->label = "pack";
    packed->has_fixed_order = true;
    if (packed->is_constant)
        make_weight(packed);
    return packed;
}

// The packed tensor under construction.
typedef struct {
    Dims shape;
    Dims index;        // where the node reads it
    AxisValues source; // the node's axes, in terms of the packed tensor's
} Panels;

static Expr *add_axis(Panels *panels, Expr *extent, Expr *index) {
    dims_push(&panels->shape, extent);
    dims_push(&panels->index, index);
    return axis_variable(panels->shape.rank - 1, extent);
}

static void keep_axes(Panels *panels, unsigned axes, Dims extents, int first) {
    for (int axis = 0; axis < extents.rank; axis++)
        if (axes >> (first + axis) & 1)
            panels->source.at[first + axis] =
                add_axis(panels, extents.at[axis], axis_variable(first + axis, extents.at[axis]));
}

static void pack_factor(Node *node) {
    Dims result = result_of(node)->shape;
    int columns = node->tile->vector_axis;
    Expr *width = integer(node->tile->granule[columns]);
    Expr *column = axis_variable(columns, result.at[columns]);
    Panels panels = {0};
    keep_axes(&panels, node->factor->axes & ~(1U << columns), result, 0);
    Expr *panel = add_axis(&panels, ceil_divide(result.at[columns], width), divide(column, width));
    keep_axes(&panels, node->factor->axes, node->extents, MAX_RANK);
    panels.source.at[columns] =
        add(mul(panel, width), add_axis(&panels, width, modulo(column, width)));
    Expr *inside = less(panels.source.at[columns], result.at[columns]);
    Expr *value = guard_loads(inside, substitute(node->factor, &panels.source));
    node->factor = load(finish_packed(panels.shape, value), panels.index);
}

// Run-time data whose rows are already whole panels are read in place, unless they are so far
// apart that they would crowd into a few sets of the cache.
static bool can_read_in_place(const Node *node) {
    enum { FARTHEST = 1024 };
    int columns = node->tile->vector_axis;
    Expr *extent = result_of(node)->shape.at[columns];
    if (reads_only_constants(node->factor) || node->extents.rank != 1 ||
        !is_value(modulo(extent, integer(node->tile->granule[columns])), 0))
        return false;
    return typical_stride(node->factor, columns, extent) == 1 &&
           !parts_of(node->factor, OP_MOD).count &&
           (node->tile->rows == 1 ||
            typical_stride(node->factor, MAX_RANK, node->extents.at[0]) < FARTHEST);
}

typedef struct {
    const Machine *machine;
    int vector_axis;
    Table transposed[MAX_RANK]; // by the axis that was moved last, then the tensor
} Packer;

// Moves the axis of a weight that the vectors run along to the end.
static Expr *align_weight(Expr *part, void *context) {
    Packer *packer = context;
    if (part->op != OP_LOAD || part->tensor->storage != STORAGE_WEIGHTS)
        return part;
    Tensor *weight = part->tensor;
    for (int axis = 0; axis < innermost_axis(weight); axis++) {
        Expr *at = part->args[axis];
        if (!is_variable(at, VARIABLE_AXIS) || at->variable->position != packer->vector_axis)
            continue;
        int last = weight->shape.rank - 1;
        if (!table_get(&packer->transposed[axis], weight)) {
            Dims shape =
                dims_insert(dims_remove(weight->shape, axis), last, weight->shape.at[axis]);
            Dims i = index_over(shape);
            table_set(&packer->transposed[axis], weight,
                      finish_packed(shape, load(weight, dims_insert(dims_remove(i, last), axis,
                                                                    i.at[last]))));
        }
        return load_if(load_guard(part), table_get(&packer->transposed[axis], weight),
                       dims_insert(dims_remove(load_index(part), axis), last, at));
    }
    return part;
}

static bool pack_node(Node *node, void *context) {
    Packer *packer = context;
    if (!is_compute(node) || !is_kernel(node))
        return true;
    if (node->kind == NODE_CONTRACT) {
        while (split_divided_axis(node))
            continue;
        sort_reduction(node);
        node->tile = contraction_tile(node, packer->machine);
        if (!can_read_in_place(node))
            pack_factor(node);
    } else {
        node->tile = plain_tile(node, packer->machine);
    }
    packer->vector_axis = node->tile->vector_axis;
    Rewriter aligner = {align_weight, packer, HAS_LOAD, {0}};
    if (node->tile->lanes > 1 && node->kind == NODE_REDUCE)
        node->term = rewrite(&aligner, node->term);
    if (node->tile->lanes > 1)
        node->value = rewrite(&aligner, node->value);
    return true;
}

void pack_operands(Graph *graph, const Machine *machine) {
    visit_nodes(graph->body, pack_node, &(Packer){.machine = machine});
    prune(graph);
}
