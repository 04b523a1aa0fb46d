// --bf16: both operands of a product are rounded to bfloat16, so that one instruction adds two
// terms to each float32 sum. It competes with Winograd's algorithm, and is never combined with it:
// the transforms would magnify the rounding.
#include "compiler/passes/algorithms/algorithms.h"
#include "compiler/passes/quant/narrow_operands.h"

enum { PAIR = 2 };

// A padded copy is made as bfloat16 straight away.
static Expr *element_of(Tensor *data) {
    Expr *element = load(data, index_over(data->shape));
    const Node *producer = data->producer;
    bool is_copy = producer && producer->kind == NODE_MAP && producer->value->op == OP_LOAD &&
                   data->storage == STORAGE_WORKSPACE && !data->whole;
    return is_copy ? inline_load(element) : element;
}

static void round_operands(const void *choice) {
    Node *node = (Node *)choice;
    Expr *data = cast(TYPE_BF16, element_of(node->term->tensor));
    Regrouped pairs = regroup_data(node, node->term, data, -1, PAIR);
    Expr *weight = cast(TYPE_BF16, substitute(node->factor, &pairs.old_axes));
    weight = stored(node, choose_guarded(pairs.exists, weight, like(weight, 0)), -1);
    node->term = cast(TYPE_F32, pairs.load);
    node->factor = cast(TYPE_F32, weight);
}

// Weights that are narrow already, in any other type, would grow or be rounded twice.
static bool suits(const Node *node) {
    enum { SHORTEST = 16 };
    return node->term->op == OP_LOAD && is_true(load_guard(node->term)) &&
           uses_reduction(node->term) && uses_reduction(node->factor) &&
           dims_are_static(node->extents) && typical_count(node->extents) >= SHORTEST &&
           (!widens_factor(node) || widened_load(node->factor, TYPE_BF16));
}

void offer_bfloat16(Node *node, const Machine *machine, Offer *best) {
    enum { CYCLES_TO_ROUND = 3 }; // a vector of data
    if (!machine->dots_bfloat16 || !suits(node))
        return;
    double cycles = direct_cycles(node, machine, PAIR) +
                    CYCLES_TO_ROUND * typical_count(node->term->tensor->shape) / machine->lanes;
    if (cycles < best->cycles)
        *best = (Offer){cycles, round_operands, node};
}
