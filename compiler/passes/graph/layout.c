// Layout. A contraction puts its vectorised axis last, which makes convolutions channels-last;
// every other result follows the order of what it reads. Views have been inlined by now, so a
// transposition in the model is only a change of strides.
#include "compiler/passes/passes.h"

static void swap_operands(Node *node) {
    Expr *term = node->term;
    node->term = node->factor;
    node->factor = term;
}

void choose_factor(Node *node) {
    bool is_weight_first = node->factor->op == OP_LOAD && reads_only_constants(node->term) &&
                           !reads_only_constants(node->factor);
    if (node->factor->op == OP_LOAD && (is_weight_first || column_axis(node) < 0)) {
        swap_operands(node);
        if (column_axis(node) < 0)
            swap_operands(node);
    }
}

// One column of weights, with data that lie along the reduction and so would have to be transposed.
static bool is_row_times_weights(const Node *node) {
    enum { SHORTEST = 16 };
    if (node->factor->op != OP_LOAD || node->factor->type != TYPE_F32 ||
        node->term->op != OP_LOAD || !reads_only_constants(node->term) ||
        node->term->axes & ((1U << MAX_RANK) - 1))
        return false;
    for (int axis = 0; axis < node->extents.rank; axis++)
        if (typical_value(node->extents.at[axis]) >= SHORTEST &&
            typical_stride(node->factor, MAX_RANK + axis, node->extents.at[axis]) == 1)
            return true;
    return false;
}

// Without a matrix in it, a contraction is a sum.
static void orient(Node *node) {
    choose_factor(node);
    if (column_axis(node) < 0 || is_row_times_weights(node)) {
        node->kind = NODE_REDUCE;
        node->term = reduced_term(node);
        node->factor = NULL;
    }
}

// Where data choose the place, as in a resampled image, an axis is as far apart as those that the
// data run along.
static double followed_stride(const Expr *source, int axis, Expr *extent) {
    const Tensor *tensor = source->tensor;
    double stride = 1;
    double chosen = 0;
    for (int i = tensor->shape.rank - 1; i >= 0; i--) {
        const Expr *at = source->args[tensor->layout.order[i]];
        chosen = at->flags & HAS_LOAD && uses_axis(at, axis) ? stride : chosen;
        stride *= (double)MAX(typical_value(tensor->shape.at[tensor->layout.order[i]]), 1);
    }
    return chosen > 0 ? chosen : typical_stride(source, axis, extent);
}

// Sorts the axes that the load uses by falling stride. The others keep their places.
static void follow(const Expr *source, Dims shape, int *order) {
    double strides[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        strides[axis] = followed_stride(source, axis, shape.at[axis]);
    for (int a = 0; a < shape.rank; a++) {
        for (int b = a + 1; b < shape.rank; b++) {
            if (strides[order[a]] > 0 && strides[order[a]] < strides[order[b]]) {
                int outer = order[b];
                order[b] = order[a];
                order[a] = outer;
            }
        }
    }
}

static void move_to_end(int *order, int rank, int axis) {
    int kept = 0;
    for (int i = 0; i < rank; i++)
        if (order[i] != axis)
            order[kept++] = order[i];
    order[kept] = axis;
}

static bool lay_out(Node *node, void *decided) {
    if (node->kind == NODE_CONTRACT)
        orient(node);
    if (!is_compute(node))
        return true;
    // The first piece of a concat decides for all.
    Tensor *result = result_of(node);
    Tensor *owner = tensor_owner(result);
    if (!owner->layout.is_fixed && table_add(decided, owner)) {
        const Expr *source = main_load(node);
        if (source)
            follow(source, result->shape, owner->layout.order);
        if (node->kind == NODE_CONTRACT)
            move_to_end(owner->layout.order, owner->shape.rank, column_axis(node));
    }
    for (int i = 0; i < result->shape.rank; i++)
        result->layout.order[i] = owner->layout.order[i];
    return true;
}

void choose_layouts(Graph *graph) {
    visit_nodes(graph->body, lay_out, &(Table){0});
}
