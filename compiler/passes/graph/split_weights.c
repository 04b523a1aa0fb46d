// A device may limit the size of an allocation, and a weight cannot span two. So a contraction with
// more weights than that becomes several, which each write some of its columns.
#include "compiler/passes/passes.h"

enum { COLUMN_MULTIPLE = 64 };

// The last axis of the result that only the weights use, or -1.
static int split_axis(const Node *node, const Expr *weights, const Expr *data) {
    Dims shape = result_of(node)->shape;
    int axis = shape.rank - 1;
    while (axis >= 0 &&
           (!uses_axis(weights, axis) || uses_axis(data, axis) || !is_constant(shape.at[axis])))
        axis--;
    return axis;
}

static bool split_node(Node *node, void *context) {
    const Machine *machine = context;
    if (node->kind != NODE_CONTRACT)
        return true;
    bool is_factor = reads_only_constants(node->factor);
    const Expr *weights = is_factor ? node->factor : node->term;
    int axis = split_axis(node, weights, is_factor ? node->term : node->factor);
    if (axis < 0 || weights->op != OP_LOAD || !weights->tensor->is_constant)
        return true;
    Dims shape = result_of(node)->shape;
    int64_t columns = shape.at[axis]->lo;
    int64_t count = ceil_quotient(tensor_bytes(weights->tensor)->lo, machine->largest_weight_bytes);
    int64_t width = round_up(ceil_quotient(columns, MAX(count, 1)), COLUMN_MULTIPLE);
    if (width >= columns)
        return true;
    Tensors parts = {0};
    for (int64_t first = 0; first < columns; first += width) {
        Dims part = dims_with(shape, axis, integer(MIN(width, columns - first)));
        Expr *column = plus(index_over(part).at[axis], first);
        PUSH(parts, contract(part, node->extents, substitute_axis(node->term, axis, column),
                             substitute_axis(node->factor, axis, column)));
    }
    become_map(node, load(concat(parts, axis), index_over(shape)));
    node->label = NULL;
    return true;
}

void split_large_weights(Graph *graph, const PassSettings *settings) {
    if (settings->machine->largest_weight_bytes)
        visit_nodes(graph->body, split_node, (void *)settings->machine);
}
