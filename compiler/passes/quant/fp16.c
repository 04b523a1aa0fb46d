// --fp16: stores as float16 what the layers with weights read and write. The rest, such as
// attention's masks and scores and a norm's sums, needs float32's range and mostly stays in
// scratch.
#include "compiler/passes/quant/narrow_operands.h"

static bool is_layer(const Node *node) {
    return node->kind == NODE_CONTRACT && node->term->type == TYPE_F32 &&
           reads_only_weights(node->factor);
}

static bool can_halve(const Tensor *tensor, const Table *pinned) {
    const Node *producer = tensor->producer;
    return tensor->type == TYPE_F32 && tensor->storage == STORAGE_WORKSPACE && !tensor->whole &&
           !tensor->layout.is_fixed && !tensor->is_constant && !table_get(pinned, tensor) &&
           producer && is_compute(producer);
}

// A padded copy is where a processor widens its data, so it is the copy's source that is halved.
static Tensor *data_of(const Node *layer) {
    Tensor *data = layer->term->op == OP_LOAD ? layer->term->tensor : result_of(layer);
    const Node *producer = data->producer;
    bool is_copy = producer && producer->kind == NODE_MAP && producer->value->op == OP_LOAD;
    return is_copy ? producer->value->tensor : data;
}

static Expr *widen(Expr *part, void *halved) {
    if (part->op != OP_LOAD || !table_get(halved, part->tensor))
        return part;
    return cast(TYPE_F32, load_if(load_guard(part), part->tensor, load_index(part)));
}

void store_activations_as_fp16(Graph *graph) {
    Nodes nodes = all_nodes(graph->body);
    Table pinned = {0};
    FOR_EACH (node, nodes) {
        Tensors operands = is_compute(node) ? (Tensors){0} : node_operands(node);
        FOR_EACH (operand, operands)
            table_add(&pinned, operand);
    }
    Table halved = {0};
    FOR_EACH (node, nodes) {
        Tensor *ends[] = {is_layer(node) ? data_of(node) : NULL,
                          is_layer(node) ? result_of(node) : NULL};
        for (int i = 0; i < 2; i++)
            if (ends[i] && can_halve(ends[i], &pinned))
                table_add(&halved, ends[i]);
        if (is_layer(node))
            node->may_multiply_halves = true;
    }
    Rewriter widener = {widen, &halved, HAS_LOAD, {0}};
    FOR_EACH (node, nodes) {
        if (!is_compute(node))
            continue;
        Expr **formulas[] = {&node->value, &node->term, &node->factor};
        for (int i = 0; i < COUNT_OF(formulas); i++)
            *formulas[i] = *formulas[i] ? rewrite(&widener, *formulas[i]) : NULL;
        if (table_get(&halved, result_of(node))) {
            node->value = cast(TYPE_F16, node->value);
            result_of(node)->type = TYPE_F16;
        }
    }
}
