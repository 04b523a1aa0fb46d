// Products of int16 data and int8 weights, on a core that has one integer multiplier and several
// adders. Winograd's inner product (1968) gets two terms from each multiplication:
//
//     x * w + y * v = (x + v) * (y + w) - x * y - w * v
//
// x and w come from the first half of the innermost loop's places, and y and v from the second. The
// sums of w * v are packed with the weights, and a tile finds those of x * y once for each row.
// Everything is an integer, so the result is exact.
#include "compiler/ir/evaluate.h"
#include "targets/cpu/microkernels/microkernels.h"

enum { PAIR = 2 };

// A short loop, or a single row, would not repay the sums of x * y.
static bool is_large(const Node *node) {
    enum { SHORTEST = 32, FEWEST_ROWS = 4 };
    Dims shape = result_of(node)->shape;
    return node->extents.at[node->extents.rank - 1]->lo >= SHORTEST &&
           element_count(node->extents)->lo >= SHORTEST &&
           typical_count(shape) >= FEWEST_ROWS * typical_count(DIMS(shape.at[column_axis(node)]));
}

// Each half has an even number of pairs, since a vector of one lane would be read as a scalar. The
// packed weights must be those of the whole reduction.
static bool serves(const Node *node, const Machine *machine) {
    return machine->has_one_integer_multiplier && takes_words(node, TYPE_I16, TYPE_I8, 4 * PAIR) &&
           reads_only_weights(node->factor) && dims_are_static(node->extents) &&
           __builtin_popcount(node->factor->axes >> MAX_RANK) == node->extents.rank &&
           is_large(node);
}

// In pairs, of the innermost loop's places.
static int64_t half_of(const Node *node) {
    return node->extents.at[node->extents.rank - 2]->lo / 2;
}

// The sum of w * v for each column, shaped as the panels are without their depth.
static Expr *weights_products(const Node *node, const Expr *panels) {
    Dims shape = panels->tensor->shape;
    int column_place = shape.rank - 2;
    int depth_place = column_place - (node->extents.rank - 1);
    int64_t columns = shape.at[column_place]->lo;
    int64_t panel_size = element_count(dims_from(shape, depth_place))->lo;
    int64_t count = static_count(panels->tensor);
    int64_t half = half_of(node) * columns * PAIR;
    const int8_t *weights = tensor_data(panels->tensor);
    uint32_t *sums = allocate((size_t)(count / panel_size * columns), sizeof *sums);
    for (int64_t start = 0; start < count; start += 2 * half)
        for (int64_t at = start; at < start + half; at++)
            sums[start / panel_size * columns + at / PAIR % columns] +=
                (uint32_t)(weights[at] * weights[at + half]);
    Dims index = dims_slice(load_index(panels), 0, depth_place);
    dims_push(&index, panels->args[column_place]);
    shape = dims_slice(shape, 0, depth_place);
    dims_push(&shape, integer(columns));
    Tensor *tensor = literal(TYPE_I32, shape, sums);
    tensor->name = "crossed";
    return load(tensor, index);
}

// The sums become part of the factor, which makes them an operand of the kernel.
static Expr *pack(const Node *node, const Tile *tile) {
    Expr *panels = pack_panels(node, tile, node->factor->args[0], true);
    return intrinsic("with_products", TYPE_I32,
                     EXPRS(cast(TYPE_I32, panels), weights_products(node, panels)));
}

static void add_data_products(const Job *job, const Products *products, AxisValues k, Expr *words,
                              Expr *const *sums) {
    AxisValues first = at_word(job, k, words);
    AxisValues second = at_word(job, k, plus(words, half_of(job->node)));
    for (int r = 0; r < products->rows; r++)
        assign(job->code, sums[r],
               intrinsic("dot_pairs", TYPE_I32,
                         EXPRS(word_at(products->data[r], &first),
                               word_at(products->data[r], &second), sums[r])));
}

// Each sum starts without what the crossed products will add too much.
static void start_sums(const Job *job, const Products *products) {
    int64_t half = half_of(job->node);
    int64_t lanes = job->tile->lanes;
    Expr *whole = integer(half - half % lanes);
    Expr *sums[MOST_ROWS];
    for (int r = 0; r < products->rows; r++)
        sums[r] = mutable_vector(job->code, "own", number(TYPE_I32, 0));
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    Expr *word = begin_steps(job->code, "k", integer(0), whole, lanes);
    add_data_products(job, products, k, add(word, lane_variable(integer(lanes))), sums);
    end(job->code);
    if (half % lanes)
        add_data_products(job, products, k, add(whole, lane_variable(integer(half % lanes))), sums);
    end_loops(job, opened);
    for (int r = 0; r < products->rows; r++) {
        Expr *own = let(job->code, "own", intrinsic("int_total", TYPE_I32, EXPRS(sums[r])));
        for (int v = 0; v < job->tile->vectors; v++)
            assign(job->code, products->sums[r][v],
                   sub(negate(products->weights[v]->args[1]), own));
    }
}

static Expr *weights_at(const Products *products, int vector, const AxisValues *k) {
    Expr *pairs = cast(TYPE_I16, substitute(products->weights[vector]->args[0], k));
    return expr_make(OP_WORD, TYPE_I32, 1, &pairs);
}

static void reduce(const Job *job, const Products *products) {
    start_sums(job, products);
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    Expr *word = begin_for(job->code, "k", integer(0), integer(half_of(job->node)));
    AxisValues first = at_word(job, k, word);
    AxisValues second = at_word(job, k, plus(word, half_of(job->node)));
    products->begin_step(products->context, &first);
    products->begin_step(products->context, &second);
    for (int r = 0; r < products->rows; r++)
        for (int v = 0; v < job->tile->vectors; v++)
            assign(
                job->code, products->sums[r][v],
                intrinsic("dot_crossed", TYPE_I32,
                          EXPRS(word_at(products->data[r], &first), weights_at(products, v, &first),
                                word_at(products->data[r], &second),
                                weights_at(products, v, &second), products->sums[r][v])));
    end_loops(job, opened + 1);
}

const Microkernel crossed_pairs_microkernel = {
    .name = "crossed pairs",
    .serves = serves,
    .depth_group = PAIR,
    .products_per_instruction = PAIR,
    .spare_registers = 5, // for a second word of each operand, and for the two sums of those
    .most_row_vectors = MOST_VECTORS,
    .has_narrow_weights = true,
    .pack = pack,
    .reduce = reduce};
