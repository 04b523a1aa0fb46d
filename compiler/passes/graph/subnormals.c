// Training lets the weights of unused channels decay until they are subnormal, and many processors
// take a hundred cycles for each multiplication by one. Such a weight becomes zero if the same sum
// has one of ordinary size, and if the product's data come from an earlier layer: the caller's own
// numbers may be of any size, or infinite. A product that must stay exact keeps all its weights.
// docs/precision.md gives the bound on what that changes.
#include "compiler/passes/graph/exactness.h"
#include "compiler/passes/graph/hidden.h"
#include "compiler/passes/passes.h"

#include <float.h>
#include <math.h>

// A constant that is yet to be computed is judged by its sources, which costs no evaluation.
static bool holds_subnormals(const Tensor *tensor, Table *seen) {
    if (!table_add(seen, tensor))
        return false;
    if (!tensor->data) {
        Tensors sources = node_operands(tensor->producer);
        FOR_EACH (source, sources)
            if (holds_subnormals(source, seen))
                return true;
        return false;
    }
    if (!has_visible_values(tensor))
        return tensor->type == TYPE_F32;
    const float *values = tensor->data;
    int64_t count = tensor->type == TYPE_F32 ? static_count(tensor) : 0;
    bool found = false;
    for (int64_t i = 0; i < count; i++)
        found |= (fabsf(values[i]) < FLT_MIN) & (fabsf(values[i]) > 0);
    return found;
}

static bool has_subnormal_weights(Expr *operand) {
    if (operand->type != TYPE_F32 || !reads_only_constants(operand))
        return false;
    Table seen = {0};
    Exprs loads = parts_of(operand, OP_LOAD);
    FOR_EACH (part, loads)
        if (holds_subnormals(part->tensor, &seen))
            return true;
    return false;
}

static void zero_small_weights(Node *node) {
    const double ordinary = 0x1p-30;
    Dims shape = result_of(node)->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = uses_axis(node->factor, axis) ? shape.at[axis] : integer(1);
    if (!dims_are_static(shape) || !dims_are_static(node->extents))
        return;
    Expr *size = unary(OP_ABS, node->factor);
    Tensor *largest = reduce(OP_MAX, shape, node->extents, size);
    make_weight(largest);
    Expr *is_dwarfed = both(less(size, like(size, FLT_MIN)),
                            at_most(like(size, ordinary), load(largest, index_over(shape))));
    node->factor = choose(is_dwarfed, like(size, 0), node->factor);
}

typedef struct {
    Table hidden, exact;
} Survey;

static bool flush_weights_of(Node *node, void *context) {
    const Survey *survey = context;
    if (!has_weights(node) || !is_kernel(node) || table_get(&survey->exact, result_of(node)))
        return true;
    if (has_subnormal_weights(node->term))
        choose_factor(node);
    if (!widens_factor(node) && reads_only_hidden(&survey->hidden, node->term) &&
        has_subnormal_weights(node->factor))
        zero_small_weights(node);
    return true;
}

void zero_subnormal_weights(Graph *graph) {
    visit_nodes(graph->body, flush_weights_of,
                &(Survey){find_hidden_tensors(graph), find_products_with_tiny_terms(graph)});
}
