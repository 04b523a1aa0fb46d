// The rules that hold between any two passes.
#include "compiler/ir/graph.h"
#include "compiler/support/text.h"

static void expect(bool holds, const Node *node, const char *rule) {
    if (!holds)
        fail_as(FAILURE_BUG, "the graph breaks a rule at %s: %s",
                node ? join(node->origins, ", ") : "a yield", rule);
}

static bool is_available(const Table *defined, const Tensor *tensor) {
    return tensor->storage == STORAGE_INPUT || tensor->storage == STORAGE_WEIGHTS ||
           (tensor->storage == STORAGE_STATE && !tensor->producer) || table_get(defined, tensor);
}

static void verify_variables(const Node *node, Expr *e, const Table *defined) {
    Exprs variables = e->flags & HAS_SYMBOL ? parts_of(e, OP_VARIABLE) : (Exprs){0};
    FOR_EACH (variable, variables)
        expect(!is_variable(variable, VARIABLE_SYMBOL) || table_get(defined, variable), node,
               "a symbol is used where it is not bound");
}

static void verify_compute(const Node *node) {
    const Tensor *result = result_of(node);
    unsigned own_axes = (1U << result->shape.rank) - 1;
    unsigned all_axes = own_axes | ((1U << node->extents.rank) - 1) << MAX_RANK;
    expect(node->value->type == result->type, node, "the value's type is not the result's");
    expect(!(node->value->axes & ~own_axes), node, "the value uses an axis that the result lacks");
    expect(!node->term ||
               !((node->term->axes | (node->factor ? node->factor->axes : 0)) & ~all_axes),
           node, "the term uses an unknown axis");
    expect(node->term || !(node->value->flags & HAS_ACCUMULATOR), node, "a map has an accumulator");
}

static void verify_region(const Region *region, Table *defined);

static void verify_node(const Node *node, Table *defined) {
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        expect(is_available(defined, operand), node, "a tensor is used where it is not defined");
    Exprs exprs = node_exprs(node);
    FOR_EACH (e, exprs)
        verify_variables(node, e, defined);
    if (is_compute(node))
        verify_compute(node);
    if (node->kind == NODE_DIM || node->kind == NODE_LOOP)
        table_add(defined, node->kind == NODE_DIM ? node->dim.symbol : node->loop.trip);
    FOR_EACH (result, node->results) {
        expect(result->producer == node, node, "a result names another producer");
        table_add(defined, result);
        for (int axis = 0; axis < result->shape.rank; axis++) {
            if (regions_of(node).count)
                table_add(defined, result->shape.at[axis]);
            verify_variables(node, result->shape.at[axis], defined);
        }
    }
    FOR_EACH (inner, regions_of(node))
        verify_region(inner, defined);
}

static void verify_region(const Region *region, Table *defined) {
    FOR_EACH (node, region->nodes) {
        expect(node->region == region, node, "a node names another region");
        verify_node(node, defined);
    }
    FOR_EACH (yield, region->yields)
        expect(yield->producer && yield->producer->region == region && table_get(defined, yield),
               NULL, "a region yields a tensor that it did not make");
    FOR_EACH (node, region->nodes)
        FOR_EACH (result, node->results)
            table_set(defined, result, NULL);
}

void verify_graph(const Graph *graph) {
    verify_region(graph->body, &(Table){0});
}
