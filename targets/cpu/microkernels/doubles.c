// float64 operands. Expressions have no vectors of those, so the tile is one of scalars, and the
// runtime multiplies each of its rows as vectors.
#include "targets/cpu/microkernels/microkernels.h"

static bool serves(const Node *node, const Machine *machine) {
    return node->term->type == TYPE_F64 && node->factor->op == OP_LOAD && machine->lanes > 1;
}

static Expr *pack(const Node *node, const Tile *tile) {
    return plain_microkernel.pack(node, tile);
}

static void reduce_doubles(const Job *job, const Products *products) {
    ASSERT(job->tile->vectors == MOST_VECTORS);
    Code *code = job->code;
    int64_t count = (int64_t)products->rows * MOST_VECTORS;
    Tensor *sums = local_array(code, "sums", TYPE_F64, count);
    store(code, sums, DIMS(begin_for(code, "j", integer(0), integer(count))), number(TYPE_F64, 0));
    end(code);
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    opened += begin_inner_steps(job, products, &k);
    Expr *weights[MOST_VECTORS];
    for (int v = 0; v < MOST_VECTORS; v++)
        weights[v] = let(code, "weight", substitute(products->weights[v], &k));
    Tensor *row = local_array(code, "row", TYPE_F64, MOST_VECTORS);
    for (int v = 0; v < MOST_VECTORS; v++)
        store(code, row, DIMS(integer(v)), weights[v]);
    for (int64_t r = 0; r < products->rows; r++) {
        Stmt *call = emit(code, (Stmt){.kind = STMT_CALL, .text = "ADD_EIGHT_PRODUCTS"});
        PUSH(call->args, load(sums, DIMS(integer(r * MOST_VECTORS))));
        PUSH(call->args, substitute(products->data[r], &k));
        PUSH(call->args, load(row, DIMS(integer(0))));
    }
    end_loops(job, opened);
    for (int64_t i = 0; i < count; i++)
        assign(code, products->sums[i / MOST_VECTORS][i % MOST_VECTORS],
               load(sums, DIMS(integer(i))));
}

const Microkernel doubles_microkernel = {.name = "doubles",
                                         .serves = serves,
                                         .depth_group = 1,
                                         .products_per_instruction = 1,
                                         .most_row_vectors = MOST_VECTORS,
                                         .groups_scalars = true,
                                         .pack = pack,
                                         .reduce = reduce_doubles};
