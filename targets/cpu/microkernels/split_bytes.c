// Products of bytes as int16, on a machine that has no better way. It meets them when its bundle
// also serves a machine with dot products of bytes, whose weights and data it must take as they
// are. One loop adds the products of each word's even bytes, and a second those of its odd ones. A
// single loop would hold both halves of each operand, and leave few registers for sums.
#include "targets/cpu/microkernels/microkernels.h"

#include "compiler/support/text.h"

enum { WORD = 4 };

static bool serves(const Node *node, const Machine *machine) {
    return machine->dot_group == 2 && machine->common_panel_width &&
           takes_words(node, machine->dots_signed_bytes ? TYPE_I8 : TYPE_U8, TYPE_I8, WORD);
}

static Expr *pack(const Node *node, const Tile *tile) {
    return cast(TYPE_I32, pack_panels(node, tile, node->factor->args[0], true));
}

// `half` is "even" or "odd".
static Expr *widened(const Job *job, const char *hint, const char *half, Expr *operand,
                     const AxisValues *k) {
    Expr *words = word_at(operand, k);
    words = words->flags & IS_VECTOR ? words : mutable_vector(job->code, "word", words);
    const char *name = format("%s_%s", half, type_name(operand->args[0]->type));
    return let(job->code, hint, intrinsic(name, TYPE_I32, EXPRS(words)));
}

static void add_half(const Job *job, const Products *products, AxisValues k, const char *half) {
    int opened = begin_inner_steps(job, products, &k);
    Expr *weights[MOST_VECTORS];
    for (int r = 0; r < products->rows; r++) {
        Expr *data = widened(job, "x", half, products->data[r], &k);
        for (int v = 0; v < job->tile->vectors; v++) {
            weights[v] = r ? weights[v] : widened(job, "w", half, products->weights[v], &k);
            assign(job->code, products->sums[r][v],
                   intrinsic("dot_pairs", TYPE_I32, EXPRS(data, weights[v], products->sums[r][v])));
        }
    }
    end_loops(job, opened);
}

static void reduce(const Job *job, const Products *products) {
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    add_half(job, products, k, "even");
    add_half(job, products, k, "odd");
    end_loops(job, opened);
}

const Microkernel split_bytes_microkernel = {.name = "split bytes",
                                             .serves = serves,
                                             .depth_group = WORD,
                                             .products_per_instruction = WORD,
                                             .spare_registers = 2, // for products, and a mask
                                             .most_row_vectors = MOST_VECTORS,
                                             .has_narrow_weights = true,
                                             .pack = pack,
                                             .reduce = reduce};
