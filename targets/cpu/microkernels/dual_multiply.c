// Products of int16 data and int8 weights in general registers, as Arm's DSP extension does them.
// One instruction multiplies two pairs of int16 and adds both products to a sum. A word of weights
// holds two steps of two columns, and one instruction widens each column's pair.
//
// A tile of four rows takes 15 instructions for 16 products, and all but one of the registers.
#include "targets/cpu/microkernels/microkernels.h"

static bool serves(const Node *node, const Machine *machine) {
    return machine->lanes == 1 && machine->dot_group == 2 &&
           takes_words(node, TYPE_I16, TYPE_I8, 2);
}

// A panel's steps end in [2 places, columns], which this turns into [pairs of columns, 2, 2].
static Expr *pack(const Node *node, const Tile *tile) {
    Expr *panels = pack_panels(node, tile, node->factor->args[0], false);
    if (tile->vectors > 2 && panels->op == OP_LOAD)
        panels = interleave_columns(panels, 2);
    return cast(TYPE_I32, panels);
}

// `data` has a word for each row. Words that are named side by side are loaded together.
static void multiply(const Job *job, const Products *products, const AxisValues *k,
                     Expr *const *data) {
    Expr *words[MOST_VECTORS];
    for (int v = 0; v < job->tile->vectors; v += 2)
        words[v] = let(job->code, "w", word_at(products->weights[v], k));
    for (int v = 0; v < job->tile->vectors; v += 2) {
        Expr *pairs[] = {let(job->code, "even", intrinsic("even_bytes", TYPE_I32, EXPRS(words[v]))),
                         let(job->code, "odd", intrinsic("odd_bytes", TYPE_I32, EXPRS(words[v])))};
        for (int r = 0; r < products->rows; r++) {
            for (int i = 0; i < 2; i++) {
                Expr *sum = products->sums[r][v + i];
                assign(job->code, sum,
                       intrinsic("dual_multiply_add", TYPE_I32, EXPRS(data[r], pairs[i], sum)));
            }
        }
    }
}

// Writes out `count` steps of the innermost loop. One row has the registers to load two at once.
static void emit_steps(const Job *job, const Products *products, AxisValues k, int64_t count) {
    enum { MOST_TOGETHER = 2 };
    Expr *first = k.at[MAX_RANK + looped_axes(job) - 1];
    for (int64_t done = 0; done < count;) {
        int64_t together = products->rows == 1 ? MIN(count - done, MOST_TOGETHER) : 1;
        AxisValues places[MOST_TOGETHER];
        Expr *data[MOST_TOGETHER][MOST_ROWS];
        for (int i = 0; i < together; i++) {
            places[i] = at_word(job, k, plus(first, done++));
            for (int r = 0; r < products->rows; r++)
                data[i][r] = word_at(products->data[r], &places[i]);
            if (together > 1)
                data[i][0] = let(job->code, "x", data[i][0]);
        }
        for (int i = 0; i < together; i++)
            multiply(job, products, &places[i], data[i]);
    }
}

// Likewise along any axis, with the whole of each later one.
static void unroll(const Job *job, const Products *products, AxisValues k, int axis,
                   int64_t count) {
    if (axis == looped_axes(job) - 1) {
        emit_steps(job, products, k, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        AxisValues at = k;
        at.at[MAX_RANK + axis] = plus(k.at[MAX_RANK + axis], i);
        at.at[MAX_RANK + axis + 1] = integer(0);
        unroll(job, products, at, axis + 1, job->node->extents.at[axis + 1]->lo);
    }
}

// A loop costs a third as much as a step, and has no register for its counter. So each trip takes
// several steps, and a short reduction has no loop.
static void reduce_unrolled(const Job *job, const Products *products) {
    enum { MOST_STEPS = 20, STEPS_IN_TRIP = 8, STEPS_OF_ONE_ROW = 32 };
    Dims extents = job->node->extents;
    int axis = looped_axes(job) - 1;
    int64_t steps = 1;
    while (axis >= 0 && is_constant(extents.at[axis]) && steps * extents.at[axis]->lo <= MOST_STEPS)
        steps *= extents.at[axis--]->lo;
    AxisValues k = {0};
    if (axis < 0) {
        k.at[MAX_RANK] = integer(0);
        unroll(job, products, k, 0, extents.at[0]->lo);
        return;
    }
    int opened = begin_reduction(job, axis, &k);
    int64_t count =
        MAX((job->tile->rows > 1 ? STEPS_IN_TRIP : STEPS_OF_ONE_ROW) / MAX(steps, 1), 1);
    Expr *whole = times(divide(extents.at[axis], integer(count)), count);
    k.at[MAX_RANK + axis] = begin_steps(job->code, "k", integer(0), whole, count);
    unroll(job, products, k, axis, count);
    end(job->code);
    if (whole != extents.at[axis]) {
        k.at[MAX_RANK + axis] = begin_for(job->code, "k", whole, extents.at[axis]);
        unroll(job, products, k, axis, 1);
        end(job->code);
    }
    end_loops(job, opened);
}

const Microkernel dual_multiply_microkernel = {.name = "dual multiply",
                                               .serves = serves,
                                               .depth_group = 2,
                                               .products_per_instruction = 2,
                                               .spare_registers = 3, // two addresses and a counter
                                               .most_row_vectors = MOST_VECTORS,
                                               .vector_counts = 1 << 2 | 1 << 4,
                                               .pack = pack,
                                               .reduce = reduce_unrolled};
