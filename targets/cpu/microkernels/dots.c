// Dot products. A step takes a 32-bit word of data from each row, and one instruction adds its two
// or four products with a column's weights to that column's sum.
#include "targets/cpu/microkernels/microkernels.h"

bool takes_words(const Node *node, Type data, Type weights, int group) {
    int last = node->extents.rank - 1;
    return last >= 0 && node->term->type == (is_float(data) ? TYPE_F32 : TYPE_I32) &&
           widened_load(node->term, data) && widened_load(node->factor, weights) &&
           uses_axis(node->factor, MAX_RANK + last) &&
           loads_vectors_along(node->term, MAX_RANK + last, node->extents.at[last], group) &&
           uses_axis(node->term, MAX_RANK + last);
}

static Expr *word_of(Expr *first) {
    return expr_make(OP_WORD, TYPE_I32, 1, &first);
}

Expr *word_at(Expr *operand, const AxisValues *k) {
    return word_of(substitute(operand->args[0], k));
}

AxisValues at_word(const Job *job, AxisValues k, Expr *word) {
    k.at[MAX_RANK + looped_axes(job) - 1] = word;
    return place_in_step(job, k, 0);
}

static bool serves_bytes(const Node *node, const Machine *machine) {
    return machine->dot_group == 4 &&
           takes_words(node, machine->dots_signed_bytes ? TYPE_I8 : TYPE_U8, TYPE_I8, 4);
}

static bool serves_pairs(const Node *node, const Machine *machine) {
    return machine->dot_group == 2 && takes_words(node, TYPE_I16, TYPE_I8, 2);
}

static bool serves_bfloat16(const Node *node, const Machine *machine) {
    return machine->dots_bfloat16 && takes_words(node, TYPE_BF16, TYPE_BF16, 2);
}

Expr *pack_words(const Node *node, const Tile *tile) {
    return cast(node->factor->type, pack_panels(node, tile, node->factor->args[0], true));
}

// Weights are converted to the data's type if that is wider.
static void step(const Job *job, const Products *products, const AxisValues *k) {
    Type data = job->term->args[0]->type;
    for (int r = 0; r < products->rows; r++) {
        for (int v = 0; v < job->tile->vectors; v++) {
            Expr *weight = substitute(products->weights[v]->args[0], k);
            weight = type_bits(weight->type) < type_bits(data) ? cast(data, weight) : weight;
            Expr *sum = products->sums[r][v];
            assign(job->code, sum,
                   intrinsic(data == TYPE_BF16 ? "dot_bfloat16" : "dot", sum->type,
                             EXPRS(word_at(products->data[r], k), word_of(weight), sum)));
        }
    }
}

const Microkernel byte_dots_microkernel = {.name = "byte dots",
                                           .serves = serves_bytes,
                                           .depth_group = 4,
                                           .products_per_instruction = 4,
                                           .most_row_vectors = MOST_VECTORS,
                                           .has_narrow_weights = true,
                                           .features = KERNEL_BYTE_DOTS,
                                           .pack = pack_words,
                                           .reduce = reduce_by_steps,
                                           .step = step};

const Microkernel pair_dots_microkernel = {.name = "pair dots",
                                           .serves = serves_pairs,
                                           .depth_group = 2,
                                           .products_per_instruction = 2,
                                           .spare_registers =
                                               1, // for the products, before they are added
                                           .most_row_vectors = MOST_VECTORS,
                                           .has_narrow_weights = true,
                                           .pack = pack_words,
                                           .reduce = reduce_by_steps,
                                           .step = step};

const Microkernel bfloat16_dots_microkernel = {.name = "bfloat16 dots",
                                               .serves = serves_bfloat16,
                                               .depth_group = 2,
                                               .products_per_instruction = 2,
                                               .most_row_vectors = MOST_VECTORS,
                                               .has_narrow_weights = true,
                                               .features = KERNEL_BFLOAT16_DOTS,
                                               .pack = pack_words,
                                               .reduce = reduce_by_steps,
                                               .step = step};
