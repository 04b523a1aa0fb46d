// A work-group reads each element of an operand once for a whole tile, so it can afford to pad or
// to scale it on the way.
#include "compiler/passes/passes.h"
#include "targets/gpu/attention.h"

static bool is_light(const Expr *e) {
    if (e->op == OP_LOAD || e->type == TYPE_I64) {
        for (int i = 0; i < e->count; i++)
            if (e->args[i]->flags & HAS_LOAD)
                return false;
        return true;
    }
    if (!e->axes || !(e->flags & HAS_LOAD))
        return true;
    if (e->op == OP_SELECT)
        return is_light(e->args[1]) && !(e->args[0]->flags & HAS_LOAD) && !e->args[2]->axes;
    bool has_one_operand =
        e->op == OP_CAST || ((e->op == OP_MUL || e->op == OP_SUB) && !e->args[1]->axes);
    return has_one_operand && is_light(e->args[0]);
}

static Expr *inline_copy(Expr *part, void *reader) {
    const Node *producer = part->op == OP_LOAD ? part->tensor->producer : NULL;
    if (!producer || producer->kind != NODE_MAP || part->tensor->layout.is_fixed ||
        part->tensor->storage != STORAGE_WORKSPACE || part->tensor->whole ||
        producer->region != ((const Node *)reader)->region || !is_light(producer->value) ||
        part->type == TYPE_F16)
        return part;
    Expr *value = inline_load(part);
    return (value->axes & part->axes) == part->axes ? value : part;
}

static bool prepare_product(Node *node, void *context) {
    (void)context;
    Rewriter inliner = {inline_copy, node, HAS_LOAD, {0}};
    if (node->kind == NODE_CONTRACT) {
        node->term = rewrite(&inliner, node->term);
        node->factor = has_packed_factor(node) ? node->factor : rewrite(&inliner, node->factor);
        multiply_in_words(node);
    }
    return true;
}

void prepare_gpu_operands(Graph *graph, const Table *tiles) {
    (void)tiles;
    visit_nodes(graph->body, prepare_product, NULL);
    prune(graph);
    make_attention_adjacent(graph->body);
}
