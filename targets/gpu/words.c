// Products of bytes. Their operands lie in groups of four along the reduction, as dot products want
// them. A GPU's builders take each group as one 32-bit word, so they stage a quarter as much, and
// the product of two words is the dot product of their bytes.
#include "targets/gpu/gpu.h"

#include "targets/cpu/microkernels/microkernels.h"

enum { BYTES_PER_WORD = 4 };

static Expr *as_words(Expr *operand, int axis) {
    AxisValues first = {0};
    first.at[MAX_RANK + axis] = integer(0);
    return word_at(operand, &first);
}

void multiply_in_words(Node *node) {
    int last = node->extents.rank - 1;
    if (!has_packed_factor(node) || !takes_words(node, TYPE_I8, TYPE_I8, BYTES_PER_WORD) ||
        !is_value(node->extents.at[last], BYTES_PER_WORD) ||
        !loads_vectors_along(node->factor, MAX_RANK + last, node->extents.at[last], BYTES_PER_WORD))
        return;
    Expr *term = as_words(node->term, last);
    Expr *factor = as_words(node->factor, last);
    // A constant's only word has no address: its first byte has just been folded.
    if (term->args[0]->op != OP_LOAD || factor->args[0]->op != OP_LOAD)
        return;
    node->term = term;
    node->factor = factor;
    node->extents.rank--;
}

int terms_per_product(const Node *node) {
    return node->factor && parts_of(node->factor, OP_WORD).count ? BYTES_PER_WORD : 1;
}

void add_product(const Job *job, Expr *sum, Expr *data, Expr *weights) {
    assign(job->code, sum,
           terms_per_product(job->node) > 1 ? intrinsic("dot", sum->type, EXPRS(data, weights, sum))
                                            : multiply_add(data, weights, sum));
}
