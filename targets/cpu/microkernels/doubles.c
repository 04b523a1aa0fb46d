// float64 operands. Expressions have no vectors of those, so the tile is one of scalars. During the
// reduction, each of its rows is kept in vectors of words, which the runtime takes as doubles.
#include "targets/cpu/microkernels/microkernels.h"

static bool serves(const Node *node, const Machine *machine) {
    return node->term->type == TYPE_F64 && node->factor->op == OP_LOAD && machine->lanes > 1;
}

static Expr *pack(const Node *node, const Tile *tile) {
    return plain_microkernel.pack(node, tile);
}

static void step(const Job *job, const Products *products, const AxisValues *k) {
    plain_microkernel.step(job, products, k);
}

// An operand that is read in place may have a stride which only the run knows.
static bool are_contiguous(Expr *const *weights) {
    for (int v = 0; v < MOST_VECTORS; v++)
        if (!is_true(load_guard(weights[v])) || weights[v]->args[0] != plus(weights[0]->args[0], v))
            return false;
    return true;
}

static void call(Code *code, const char *macro, Exprs args) {
    Stmt *stmt = emit(code, (Stmt){.kind = STMT_CALL, .text = macro});
    FOR_EACH (arg, args)
        PUSH(stmt->args, arg);
}

static void reduce_doubles(const Job *job, const Products *products) {
    if (job->tile->vectors != MOST_VECTORS || !are_contiguous(products->weights)) {
        reduce_by_steps(job, products);
        return;
    }
    Code *code = job->code;
    int width = job->machine->lanes / 2;
    Expr *sums[MOST_ROWS][MOST_VECTORS] = {0};
    for (int r = 0; r < products->rows; r++)
        for (int v = 0; v < MOST_VECTORS; v += width)
            sums[r][v] = mutable_vector(code, "doubles", number(TYPE_I32, 0));
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    opened += begin_inner_steps(job, products, &k);
    Expr *weights[MOST_VECTORS] = {0};
    for (int v = 0; v < MOST_VECTORS; v += width) {
        const Expr *first = substitute(products->weights[v], &k);
        Expr *place = add(first->args[0], lane_variable(integer(job->machine->lanes)));
        Expr *words = load(first->tensor, DIMS(place));
        weights[v] = let(code, "w", expr_make(OP_WORD, TYPE_I32, 1, &words));
    }
    for (int r = 0; r < products->rows; r++)
        for (int v = 0; v < MOST_VECTORS; v += width)
            call(code, "ADD_DOUBLES",
                 EXPRS(sums[r][v], substitute(products->data[r], &k), weights[v]));
    end_loops(job, opened);
    for (int r = 0; r < products->rows; r++) {
        Tensor *row = local_array(code, "row", TYPE_F64, MOST_VECTORS);
        for (int v = 0; v < MOST_VECTORS; v += width)
            call(code, "STORE_DOUBLES", EXPRS(load(row, DIMS(integer(v))), sums[r][v]));
        for (int v = 0; v < MOST_VECTORS; v++)
            assign(code, products->sums[r][v], load(row, DIMS(integer(v))));
    }
}

const Microkernel doubles_microkernel = {.name = "doubles",
                                         .serves = serves,
                                         .depth_group = 1,
                                         .products_per_instruction = 1,
                                         .most_row_vectors = MOST_VECTORS,
                                         .groups_scalars = true,
                                         .pack = pack,
                                         .reduce = reduce_doubles,
                                         .step = step};
