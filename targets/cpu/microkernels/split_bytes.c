// Products of bytes, as int16. A machine with no better way meets them when its bundle also serves
// one with dot products of bytes, whose weights and data it must take as they are.
//
// Each word is split into its even bytes and its odd ones. A tile with few rows has the registers
// for both halves of its data. Any other has a loop for each half.
#include "targets/cpu/microkernels/microkernels.h"

#include "compiler/support/text.h"

enum { WORD = 4 };

static bool serves(const Node *node, const Machine *machine) {
    return machine->dot_group == 2 && machine->common_panel_width &&
           takes_words(node, machine->dots_signed_bytes ? TYPE_I8 : TYPE_U8, TYPE_I8, WORD);
}

// `half` is "even" or "odd".
static Expr *widened(const Job *job, const char *hint, const char *half, Expr *operand,
                     const AxisValues *k) {
    Expr *words = word_at(operand, k);
    words = words->flags & IS_VECTOR ? words : mutable_vector(job->code, "word", words);
    const char *name = format("%s_%s", half, type_name(operand->args[0]->type));
    return let(job->code, hint, intrinsic(name, TYPE_I32, EXPRS(words)));
}

static void add_products(const Job *job, Expr *sum, Expr *data, Expr *weights) {
    assign(job->code, sum, intrinsic("dot_pairs", TYPE_I32, EXPRS(data, weights, sum)));
}

static void add_half(const Job *job, const Products *products, AxisValues k, const char *half) {
    int opened = begin_inner_steps(job, products, &k);
    Expr *weights[MOST_VECTORS];
    for (int r = 0; r < products->rows; r++) {
        Expr *data = widened(job, "x", half, products->data[r], &k);
        for (int v = 0; v < job->tile->vectors; v++) {
            weights[v] = r ? weights[v] : widened(job, "w", half, products->weights[v], &k);
            add_products(job, products->sums[r][v], data, weights[v]);
        }
    }
    end_loops(job, opened);
}

static void add_both_halves(const Job *job, const Products *products, AxisValues k) {
    static const char *const halves[] = {"even", "odd"};
    int opened = begin_inner_steps(job, products, &k);
    Expr *data[MOST_ROWS][2];
    for (int r = 0; r < products->rows; r++)
        for (int half = 0; half < 2; half++)
            data[r][half] = widened(job, "x", halves[half], products->data[r], &k);
    for (int v = 0; v < job->tile->vectors; v++) {
        for (int half = 0; half < 2; half++) {
            Expr *weights = widened(job, "w", halves[half], products->weights[v], &k);
            for (int r = 0; r < products->rows; r++)
                add_products(job, products->sums[r][v], data[r][half], weights);
        }
    }
    end_loops(job, opened);
}

static void reduce(const Job *job, const Products *products) {
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    if (products->rows < job->tile->vectors) {
        add_both_halves(job, products, k);
    } else {
        add_half(job, products, k, "even");
        add_half(job, products, k, "odd");
    }
    end_loops(job, opened);
}

const Microkernel split_bytes_microkernel = {.name = "split bytes",
                                             .serves = serves,
                                             .depth_group = WORD,
                                             .products_per_instruction = WORD,
                                             .spare_registers = 2, // for products, and a mask
                                             .most_row_vectors = MOST_VECTORS,
                                             .has_narrow_weights = true,
                                             .pack = pack_words,
                                             .reduce = reduce};
