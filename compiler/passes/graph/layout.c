// Layout. A contraction puts its vectorised axis last, which makes convolutions channels-last;
// every other result follows the order of what it reads. Views have been inlined by now, so a
// transposition in the model is only a change of strides.
#include "compiler/passes/graph/transposes.h"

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

static int last_axis(Dims shape, const int *order) {
    for (int i = shape.rank - 1; i >= 0; i--)
        if (!is_value(shape.at[order[i]], 1))
            return order[i];
    return -1;
}

static bool has_picks(const Node *node) {
    return node->kind == NODE_MAP && parts_of(node->value, OP_PICK).count;
}

// Puts the axes in the order that suits the node. Returns whether that needs transposed operands.
static bool choose_order(const Node *node, const Machine *machine, int *order) {
    Dims shape = result_of(node)->shape;
    const Expr *source = main_load(node);
    if (source)
        follow(source, shape, order);
    int better = machine->lanes > 1 ? better_vector_axis(node, last_axis(shape, order)) : -1;
    if (node->kind == NODE_CONTRACT || better >= 0)
        move_to_end(order, shape.rank, better >= 0 ? better : column_axis(node));
    return better >= 0;
}

// An output's order is fixed. A plain map transposes as it goes, but other nodes cannot.
static bool needs_own_order(const Node *node, const Machine *machine) {
    Tensor *result = result_of(node);
    if (machine->lanes == 1 || tensor_owner(result)->storage != STORAGE_OUTPUT)
        return false;
    Layout layout = result->layout;
    bool gathers = choose_order(node, machine, layout.order);
    int axis = last_axis(result->shape, layout.order);
    bool is_row = node->kind == NODE_REDUCE && contiguous_reduction_axis(node, axis) >= 0;
    return (gathers || has_picks(node) || (node->term && !is_row)) &&
           pays_to_transpose_result(node, axis);
}

typedef struct {
    const Machine *machine;
    Table decided; // owners
} Layouts;

static bool lay_out(Node *node, void *context) {
    Layouts *layouts = context;
    if (node->kind == NODE_CONTRACT)
        orient(node);
    if (!is_compute(node))
        return true;
    if (needs_own_order(node, layouts->machine)) {
        // What it needs in turn has to come before it.
        Node *early = split_off_copy(node);
        cursor()->region->nodes.count--;
        lay_out(early, layouts);
        PUSH(cursor()->region->nodes, early);
        return true;
    }
    // The first piece of a concat decides for all.
    Tensor *result = result_of(node);
    Tensor *owner = tensor_owner(result);
    bool gathers = !owner->layout.is_fixed && table_add(&layouts->decided, owner) &&
                   choose_order(node, layouts->machine, owner->layout.order);
    for (int i = 0; i < result->shape.rank; i++)
        result->layout.order[i] = owner->layout.order[i];
    if (gathers || (has_picks(node) && layouts->machine->lanes > 1))
        transpose_operands(node, innermost_axis(result));
    return true;
}

void choose_layouts(Graph *graph, const PassSettings *settings) {
    visit_nodes(graph->body, lay_out, &(Layouts){settings->machine});
}
