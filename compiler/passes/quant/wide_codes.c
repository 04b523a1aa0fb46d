// A depthwise layer multiplies its codes as float32. If it is the only reader of a product's codes,
// the product stores them as float32 at once, and saves packing them into bytes and out again. The
// planner can then keep them in scratch, as it does in a float32 network.
#include "compiler/passes/quant/narrow_operands.h"

static bool widen_at_the_source(Node *node, void *users) {
    if (node->kind != NODE_MAP || !node->is_operand_copy || node->value->type != TYPE_F32)
        return true;
    Dims shape = result_of(node)->shape;
    Exprs loads = parts_of(node->value, OP_LOAD);
    Tensor *codes = loads.count == 1 ? loads.at[0]->tensor : NULL;
    const Node *product = codes ? codes->producer : NULL;
    if (!product || product->kind != NODE_CONTRACT || product->region != node->region ||
        !is_integer(codes->type) || codes->storage != STORAGE_WORKSPACE || codes->whole ||
        table_count(users, codes) != 1 || !dims_equal(codes->shape, shape) ||
        loads.at[0] != load(codes, index_over(shape)))
        return true;
    node->value = replace(node->value, loads.at[0], product->value);
    node->kind = NODE_CONTRACT;
    node->combine = product->combine;
    node->extents = product->extents;
    node->convolution = product->convolution;
    node->term = product->term;
    node->factor = product->factor;
    node->label = product->label;
    node->origins = product->origins;
    node->is_operand_copy = false;
    return true;
}

// A machine without vectors of integers has nothing to save, and may be short of memory.
void store_codes_wide(Graph *graph, const PassSettings *settings) {
    if (!settings->machine->dot_group)
        return;
    Table users = count_users(graph->body);
    visit_nodes(graph->body, widen_at_the_source, &users);
    prune(graph);
}
