// Some layers read their codes widened: a depthwise one as float32, and others as int16. If such a
// layer is their only reader, their producer stores them that wide at once, and saves packing them
// into bytes and out again. The planner can then keep them in scratch, as in a float32 network.
#include "compiler/passes/quant/narrow_operands.h"

static bool widen_at_the_source(Node *node, void *users) {
    if (node->kind != NODE_MAP || !node->is_operand_copy || type_bits(node->value->type) < 16)
        return true;
    Dims shape = result_of(node)->shape;
    Exprs loads = loads_besides_numbers(node->value);
    Tensor *codes = loads.count == 1 ? loads.at[0]->tensor : NULL;
    const Node *producer = codes ? codes->producer : NULL;
    if (!producer || !is_compute(producer) || !producer->term || producer->region != node->region ||
        !is_integer(codes->type) || codes->storage != STORAGE_WORKSPACE || codes->whole ||
        table_count(users, codes) != 1 || !dims_equal(codes->shape, shape) ||
        loads.at[0] != load(codes, index_over(shape)))
        return true;
    node->value = replace(node->value, loads.at[0], producer->value);
    node->kind = producer->kind;
    node->combine = producer->combine;
    node->extents = producer->extents;
    node->convolution = producer->convolution;
    node->term = producer->term;
    node->factor = producer->factor;
    node->label = producer->label;
    node->origins = producer->origins;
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
