// Operands of one type. A step multiplies one row of the panel by a value of each row of the data.
#include "targets/cpu/microkernels/microkernels.h"

static bool serves(const Node *node, const Machine *machine) {
    (void)node, (void)machine;
    return true;
}

static Expr *pack(const Node *node, const Tile *tile) {
    return pack_panels(node, tile, node->factor, false);
}

static void step(const Job *job, const Products *products, const AxisValues *k) {
    Expr *weights[MOST_VECTORS];
    for (int v = 0; v < job->tile->vectors; v++)
        weights[v] = substitute(products->weights[v], k);
    for (int r = 0; r < products->rows; r++)
        for (int v = 0; v < job->tile->vectors; v++)
            assign(
                job->code, products->sums[r][v],
                multiply_add(substitute(products->data[r], k), weights[v], products->sums[r][v]));
}

const Microkernel plain_microkernel = {.name = "plain",
                                       .serves = serves,
                                       .depth_group = 1,
                                       .products_per_instruction = 1,
                                       .most_row_vectors = MOST_VECTORS,
                                       .pack = pack,
                                       .reduce = reduce_by_steps,
                                       .step = step};
