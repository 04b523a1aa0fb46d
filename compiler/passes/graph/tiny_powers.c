// Attention often weighs a token by e^-100 or so, because of a mask or because it is sharp. Such a
// weight is subnormal, which slows many processors a hundredfold, and is dwarfed by the largest
// weight of its row. So where a softmax only feeds products, its powers below e^-64 become zero.
// A product that must stay exact keeps them: a logarithm, say, would tell them from zero.
//
//     largest = reduce max of x       sums    = 1 / reduce + of powers
//     powers  = exp(x - largest)      weights = powers * sums
#include "compiler/passes/graph/exactness.h"
#include "compiler/passes/passes.h"

// Whether `e` loads the largest of the values that `x` takes along the node's last axis. That of
// a row that is masked whole may be 0.
static bool is_largest_of(const Node *node, Expr *x, const Expr *e) {
    const Node *reduction = e->op == OP_LOAD ? e->tensor->producer : NULL;
    if (!reduction || reduction->kind != NODE_REDUCE || reduction->combine != OP_MAX ||
        reduction->extents.rank != 1)
        return false;
    Expr *total = accumulator(TYPE_F32);
    if (reduction->value != total &&
        reduction->value != choose(equal(total, lowest(TYPE_F32)), like(total, 0), total))
        return false;
    Expr *term = substitute_index(reduction->term, load_index(e));
    Dims shape = result_of(node)->shape;
    int last = shape.rank - 1;
    return last >= 0 && shape.at[last] == reduction->extents.at[0] && !uses_axis(e, last) &&
           substitute_axis(term, MAX_RANK, index_over(shape).at[last]) == x;
}

static bool makes_powers(const Node *node) {
    if (node->kind != NODE_MAP || node->value->op != OP_EXP || node->value->type != TYPE_F32)
        return false;
    const Expr *shifted = node->value->args[0];
    return shifted->op == OP_SUB && is_largest_of(node, shifted->args[0], shifted->args[1]);
}

// The powers that a node turns into weights, or NULL. PyTorch then replaces their NaNs with 0.
static Tensor *normalized_powers(const Node *node) {
    const Expr *value = node->kind == NODE_MAP ? node->value : NULL;
    if (value && value->op == OP_SELECT) {
        Expr *kept = value->args[is_constant(value->args[1]) ? 2 : 1];
        value = value == choose(differ(kept, kept), like(kept, 0), kept) ? kept : NULL;
    }
    if (!value || value->op != OP_MUL || value->args[0]->op != OP_LOAD ||
        value->args[1]->op != OP_LOAD)
        return NULL;
    for (int i = 0; i < 2; i++) {
        Tensor *powers = value->args[i]->tensor;
        const Node *sums = value->args[!i]->tensor->producer;
        if (powers->producer && makes_powers(powers->producer) && sums &&
            sums->kind == NODE_REDUCE && sums->combine == OP_ADD && sums->term->op == OP_LOAD &&
            sums->term->tensor == powers &&
            dims_equal(sums->extents, DIMS(powers->shape.at[powers->shape.rank - 1])))
            return powers;
    }
    return NULL;
}

static Expr *without_tiny_powers(Expr *shifted) {
    const double least_exponent = -64;
    return choose(less(shifted, like(shifted, least_exponent)), lowest(TYPE_F32), shifted);
}

Expr *with_tiny_powers(const Node *node) {
    Expr *exponent = node->value->op == OP_EXP ? node->value->args[0] : NULL;
    if (!exponent || exponent->op != OP_SELECT || exponent->type != TYPE_F32 ||
        exponent != without_tiny_powers(exponent->args[2]))
        return node->value;
    Node plain = *node;
    plain.value = unary(OP_EXP, exponent->args[2]);
    return makes_powers(&plain) ? plain.value : node->value;
}

void zero_tiny_powers(Graph *graph) {
    Table users = count_users(graph->body);
    Table exact = find_products_with_tiny_terms(graph);
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes) {
        Tensor *weights =
            node->kind == NODE_CONTRACT && node->term->op == OP_LOAD ? node->term->tensor : NULL;
        Tensor *powers = weights && weights->producer ? normalized_powers(weights->producer) : NULL;
        if (!powers || table_count(&users, weights) != 1 || table_count(&users, powers) != 2 ||
            table_get(&exact, result_of(node)) ||
            !uses_axis(node->term->args[weights->shape.rank - 1], MAX_RANK))
            continue;
        Expr *shifted = powers->producer->value->args[0];
        powers->producer->value = unary(OP_EXP, without_tiny_powers(shifted));
    }
}
