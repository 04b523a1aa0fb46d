// Only neighbours can share a kernel, so this brings together the nodes that belong together. A
// node passes only plain computations: checks, control flow and writes to the state stay barriers.
#include "compiler/passes/passes.h"

static bool can_be_passed(const Node *node) {
    return is_compute(node) && tensor_owner(result_of(node))->storage != STORAGE_STATE;
}

static bool reads(Tensors operands, const Node *producer) {
    FOR_EACH (operand, operands)
        if (tensor_owner(operand) == tensor_owner(result_of(producer)))
            return true;
    return false;
}

// A model's outputs are made last, however early their operands are ready.
static void raise_output(Nodes nodes, int position) {
    Node *node = nodes.at[position];
    Tensors operands = node_operands(node);
    for (; position > 0 && can_be_passed(nodes.at[position - 1]) &&
           !reads(operands, nodes.at[position - 1]);
         position--)
        nodes.at[position] = nodes.at[position - 1];
    nodes.at[position] = node;
}

// A copy for a product's sake goes just before that product.
static void lower_copy(Nodes nodes, int position) {
    enum { FARTHEST = 32 };
    Node *node = nodes.at[position];
    int stop = MIN(position + FARTHEST, nodes.count - 1);
    for (; position < stop && can_be_passed(nodes.at[position + 1]) &&
           !reads(node_operands(nodes.at[position + 1]), node);
         position++)
        nodes.at[position] = nodes.at[position + 1];
    nodes.at[position] = node;
}

static void order_region(Region *region) {
    Nodes nodes = region->nodes;
    for (int i = nodes.count - 1; i >= 0; i--) {
        const Node *node = nodes.at[i];
        FOR_EACH (inner, regions_of(node))
            order_region(inner);
        if (node->kind == NODE_MAP && can_be_passed(node) &&
            (node->is_operand_copy ||
             (result_of(node)->layout.is_fixed && type_bits(result_of(node)->type) == 8 &&
              result_of(node)->storage == STORAGE_WORKSPACE)))
            lower_copy(nodes, i);
    }
    for (int i = 0; i < nodes.count; i++)
        if (is_compute(nodes.at[i]) && result_of(nodes.at[i])->storage == STORAGE_OUTPUT)
            raise_output(nodes, i);
}

void order_nodes(Graph *graph) {
    order_region(graph->body);
}
