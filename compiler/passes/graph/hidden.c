#include "compiler/passes/graph/hidden.h"

#include "compiler/passes/access.h"

bool reads_only_hidden(const Table *hidden, Expr *e) {
    Exprs loads = parts_of(e, OP_LOAD);
    FOR_EACH (part, loads)
        if (is_float(part->type) && !part->tensor->is_constant && !table_get(hidden, part->tensor))
            return false;
    return true;
}

bool has_weights(const Node *node) {
    return node->kind == NODE_CONTRACT &&
           (reads_only_constants(node->term) || reads_only_constants(node->factor));
}

static bool makes_hidden(const Table *hidden, const Node *node) {
    if (is_compute(node))
        return reads_only_hidden(hidden, node->value) &&
               (!node->term || has_weights(node) || reads_only_hidden(hidden, reduced_term(node)));
    FOR_EACH (piece, node->operands)
        if (!table_get(hidden, piece))
            return false;
    return node->kind == NODE_CONCAT;
}

Table find_hidden_tensors(const Graph *graph) {
    Table hidden = {0};
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes)
        if (makes_hidden(&hidden, node))
            table_add(&hidden, result_of(node));
    return hidden;
}
