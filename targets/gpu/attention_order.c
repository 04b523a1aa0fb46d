// Only neighbours can share a kernel, and an export may project the values after the softmax. The
// passes mend that for open sizes. A GPU gains from it at any size.
#include "targets/gpu/attention.h"

static bool multiplies_activations(const Node *node) {
    return node->kind == NODE_CONTRACT && !has_packed_factor(node);
}

static bool reads_any(const Node *node, const Table *tensors) {
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        if (table_get(tensors, operand))
            return true;
    return false;
}

// Between the product at `first` and the next that depends on it, moves all else before them.
static void gather_from(Nodes nodes, int first) {
    Nodes chain = {0};
    Nodes others = {0};
    Table results = {0};
    for (int i = first; i < nodes.count && chain.count < MOST_STAGES; i++) {
        Node *node = nodes.at[i];
        if (!is_compute(node))
            return;
        if (i > first && !reads_any(node, &results)) {
            PUSH(others, node);
            continue;
        }
        if (i > first && node->factor) {
            FOR_EACH (link, chain)
                PUSH(others, link);
            for (int j = 0; j < others.count && multiplies_activations(node); j++)
                nodes.at[first + j] = others.at[j];
            return;
        }
        if (result_of(node)->storage != STORAGE_WORKSPACE || result_of(node)->whole)
            return;
        PUSH(chain, node);
        table_add(&results, result_of(node));
    }
}

void make_attention_adjacent(const Region *region) {
    for (int i = 0; i < region->nodes.count; i++) {
        FOR_EACH (inner, regions_of(region->nodes.at[i]))
            make_attention_adjacent(inner);
        if (multiplies_activations(region->nodes.at[i]))
            gather_from(region->nodes, i);
    }
}
