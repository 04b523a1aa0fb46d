// Products of bytes, as int16, for a machine that could use split_bytes.c but can also shuffle
// bytes. The data are widened beforehand, once for all panels. Only the weights, which the bundle's
// other machines share, are then widened in registers.
#include "targets/cpu/microkernels/microkernels.h"

enum { WORD = 4, PAIR = 2 };

// With fewer columns, or one row, the wider copy would cost more than it saves.
static bool serves(const Node *node, const Machine *machine) {
    enum { FEWEST_COLUMNS = 32 };
    if (!machine->has_saturating_dots || !split_bytes_microkernel.serves(node, machine))
        return false;
    Dims shape = result_of(node)->shape;
    const Tensor *data = node->term->args[0]->tensor;
    int64_t columns = typical_value(shape.at[column_axis(node)]);
    return columns >= FEWEST_COLUMNS && typical_count(shape) > (double)columns && data->producer &&
           data->producer->region == node->region && !data->is_constant &&
           typical_count(data->shape) * FEWEST_COLUMNS <=
               typical_count(shape) * typical_count(node->extents);
}

static void step(const Job *job, const Products *products, const AxisValues *k) {
    for (int place = 0; place < WORD; place += PAIR) {
        AxisValues at = place_in_step(job, *k, place);
        Expr *weights[MOST_VECTORS];
        for (int v = 0; v < job->tile->vectors; v++)
            weights[v] =
                let(job->code, "w",
                    intrinsic("pair_of_int8", TYPE_I32,
                              EXPRS(word_at(products->weights[v], k), number(TYPE_I32, place))));
        for (int r = 0; r < products->rows; r++)
            for (int v = 0; v < job->tile->vectors; v++)
                assign(job->code, products->sums[r][v],
                       intrinsic("dot_pairs", TYPE_I32,
                                 EXPRS(word_at(products->data[r], &at), weights[v],
                                       products->sums[r][v])));
    }
}

const Microkernel shuffled_bytes_microkernel = {.name = "shuffled bytes",
                                                .serves = serves,
                                                .depth_group = WORD,
                                                .products_per_instruction = PAIR,
                                                .spare_registers = 1, // for the products
                                                .most_row_vectors = MOST_VECTORS,
                                                .has_narrow_weights = true,
                                                .widens_bytes = true,
                                                .pack = pack_words,
                                                .reduce = reduce_by_steps,
                                                .step = step};
