// An operand whose index divides the vectorised axis has to be gathered lane by lane. If it is
// small, that is done once, into a tensor that has an element for each lane.
#include "compiler/passes/passes.h"

static bool divides_axis(Expr *part, int axis) {
    Exprs quotients = parts_of(part, OP_DIV);
    FOR_EACH (quotient, quotients)
        if (uses_axis(quotient, axis))
            return true;
    return false;
}

// Each gets a copy of its own. A transform that reads a whole tile has dozens, and saves nothing.
static int count_loads_of(const Node *node, const Tensor *tensor) {
    int count = 0;
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads)
        count += part->tensor == tensor;
    return count;
}

static Expr *repeat(Expr *part, void *context) {
    enum { FEWEST_READS = 16 };
    const Node *node = context;
    const Tensor *result = result_of(node);
    if (part->op != OP_LOAD || part->type != TYPE_F32 || part->axes >> MAX_RANK ||
        !divides_axis(part, innermost_axis(result)))
        return part;
    Dims shape = {0};
    Dims index = {0};
    AxisValues values = {0};
    for (int i = 0; i < result->shape.rank; i++) {
        int axis = result->layout.order[i];
        if (!uses_axis(part, axis))
            continue;
        values.at[axis] = axis_variable(shape.rank, result->shape.at[axis]);
        dims_push(&shape, result->shape.at[axis]);
        dims_push(&index, axis_variable(axis, result->shape.at[axis]));
    }
    double reads = typical_count(result->shape) * typical_count(node->extents);
    double copied = typical_count(shape) * count_loads_of(node, part->tensor);
    if (reads < FEWEST_READS * copied || part->flags & HAS_ACCUMULATOR)
        return part;
    Tensor *repeated = map(shape, substitute(part, &values));
    repeated->layout.is_fixed = true;
    if (repeated->is_constant)
        make_weight(repeated);
    return load(repeated, index);
}

static bool repeat_operands_of(Node *node, void *context) {
    (void)context;
    if (!is_compute(node) || !is_kernel(node) || node->kind == NODE_CONTRACT ||
        innermost_axis(result_of(node)) < 0)
        return true;
    Rewriter repeater = {repeat, node, HAS_LOAD, {0}};
    node->term = node->term ? rewrite(&repeater, node->term) : NULL;
    node->value = rewrite(&repeater, node->value);
    return true;
}

void repeat_small_operands(Graph *graph) {
    visit_nodes(graph->body, repeat_operands_of, NULL);
    prune(graph);
}
