// One level of Strassen's algorithm, which multiplies 2 x 2 blocks with seven products in place of
// eight. The blocks are the halves of the depth and of the columns, and the even and odd rows:
//
//     inputs   = seven sums of the data's blocks, a map
//     products = their contractions with seven sums of the weights' blocks, which are folded
//     outputs  = four sums of the products, a map that keeps the epilogue
//
// A row's partner is its neighbour in the same example, so examples never affect one another.
#include "compiler/ir/evaluate.h"
#include "compiler/passes/algorithms/algorithms.h"
#include "compiler/support/text.h"

#include <math.h>

enum { PRODUCTS = 7, QUARTERS = 4 };

// What each block counts in a sum. The blocks are in row-major order.
static const int data_signs[PRODUCTS][QUARTERS] = {{1, 0, 0, 1}, {0, 0, 1, 1}, {1, 0, 0, 0},
                                                   {0, 0, 0, 1}, {1, 1, 0, 0}, {-1, 0, 1, 0},
                                                   {0, 1, 0, -1}};
static const int weight_signs[PRODUCTS][QUARTERS] = {{1, 0, 0, 1},  {1, 0, 0, 0}, {0, 1, 0, -1},
                                                     {-1, 0, 1, 0}, {0, 0, 0, 1}, {1, 1, 0, 0},
                                                     {0, 0, 1, 1}};
static const int product_signs[QUARTERS][PRODUCTS] = {
    {1, 0, 0, 1, -1, 0, 1}, {0, 0, 1, 0, 1, 0, 0}, {0, 1, 0, 1, 0, 0, 0}, {1, -1, 1, 0, 0, 1, 0}};

// A contraction as [batch, rows, depth] times [depth, columns].
typedef struct {
    Node *node;
    int column_axis;
    Dims rows; // the result's shape, with 1 for the batch and the columns
    int64_t half_depth, half_columns;
} Matrices;

static Expr *signed_sum(const int *signs, Expr *const *terms, int count) {
    Expr *sum = NULL;
    for (int i = 0; i < count; i++)
        if (signs[i] > 0)
            sum = sum ? add(sum, terms[i]) : terms[i];
    for (int i = 0; i < count; i++)
        if (signs[i] < 0)
            sum = sub(sum, terms[i]);
    return sum;
}

static Expr *operand_sum(const int signs[PRODUCTS][QUARTERS], Expr *const *blocks, Expr *product) {
    Exprs sums = {0};
    for (int i = 0; i < PRODUCTS; i++)
        PUSH(sums, signed_sum(signs[i], blocks, QUARTERS));
    return pick(product, sums);
}

// One of the node's formulas, at a place in the matrices.
static Expr *formula_at(const Matrices *it, Expr *e, Expr *batch, Expr *row, Expr *column,
                        Expr *depth) {
    Dims i =
        dims_with(dims_with(unflatten_index(row, it->rows), 0, batch), it->column_axis, column);
    AxisValues at = {{[MAX_RANK] = depth}};
    for (int axis = 0; axis < i.rank; axis++)
        at.at[axis] = i.at[axis];
    return substitute(e, &at);
}

// [batch, products, pairs of rows, half the depth]
static Tensor *sum_data(const Matrices *it) {
    Expr *rows = element_count(it->rows);
    Dims shape = DIMS(result_of(it->node)->shape.at[0], integer(PRODUCTS),
                      ceil_divide(rows, integer(2)), integer(it->half_depth));
    Dims i = index_over(shape);
    Expr *blocks[QUARTERS];
    for (int block = 0; block < QUARTERS; block++) {
        Expr *row = plus(times(i.at[2], 2), block / 2);
        blocks[block] =
            guard_loads(less(row, rows), formula_at(it, it->node->term, i.at[0], row, NULL,
                                                    plus(i.at[3], block % 2 * it->half_depth)));
    }
    return map(shape, operand_sum(data_signs, blocks, i.at[1]));
}

// [batch, products, pairs of rows, half the columns]
static Tensor *multiply_sums(const Matrices *it, Tensor *inputs) {
    Dims shape = dims_with(inputs->shape, 3, integer(it->half_columns));
    Dims depth = DIMS(integer(it->half_depth));
    Dims i = index_over(shape);
    Expr *k = reduction_over(depth).at[0];
    Expr *blocks[QUARTERS];
    for (int block = 0; block < QUARTERS; block++)
        blocks[block] = formula_at(it, it->node->factor, NULL, integer(0),
                                   plus(i.at[3], block % 2 * it->half_columns),
                                   plus(k, block / 2 * it->half_depth));
    Expr *data = load(inputs, dims_with(i, 3, k));
    Tensor *products = contract(shape, depth, data, data);
    products->producer->factor = operand_sum(weight_signs, blocks, i.at[1]);
    return products;
}

// [batch, rows, 2, half the columns]
static Tensor *sum_products(const Matrices *it, Tensor *products) {
    Dims shape =
        DIMS(products->shape.at[0], element_count(it->rows), integer(2), products->shape.at[3]);
    Dims i = index_over(shape);
    Expr *terms[PRODUCTS], *blocks[QUARTERS];
    for (int product = 0; product < PRODUCTS; product++)
        terms[product] =
            load(products, DIMS(i.at[0], integer(product), divide(i.at[1], integer(2)), i.at[3]));
    for (int block = 0; block < QUARTERS; block++)
        blocks[block] = signed_sum(product_signs[block], terms, PRODUCTS);
    Expr *total =
        pick(modulo(i.at[1], integer(2)), EXPRS(pick(i.at[2], EXPRS(blocks[0], blocks[1])),
                                                pick(i.at[2], EXPRS(blocks[2], blocks[3]))));
    Expr *epilogue = formula_at(it, it->node->value, i.at[0], i.at[1],
                                add(times(i.at[2], it->half_columns), i.at[3]), NULL);
    return map(shape, replace(epilogue, accumulator(TYPE_F32), total));
}

static void apply_strassen(const void *choice) {
    const Matrices *it = choice;
    Node *node = it->node;
    cursor()->label = "strassen";
    Tensor *inputs = sum_data(it);
    cursor()->label = "products";
    Tensor *products = multiply_sums(it, inputs);
    cursor()->label = node->label;
    Tensor *outputs = sum_products(it, products);
    inputs->layout.is_fixed = products->layout.is_fixed = outputs->layout.is_fixed = true;

    Dims i = index_over(result_of(node)->shape);
    Dims column = unflatten_index(i.at[it->column_axis], dims_from(outputs->shape, 2));
    Dims row = dims_with(dims_with(i, 0, integer(0)), it->column_axis, integer(0));
    node->value = load(outputs, dims_join(DIMS(i.at[0], flatten_index(row, it->rows)), column));
    node->label = NULL;
    become_map(node, node->value);
}

// For each row or each column of the weights, the sum of a sample, or of its magnitudes.
static const float *sampled_sums(const Matrices *it, bool of_columns, bool of_magnitudes) {
    enum { SAMPLES = 32 };
    int64_t half = of_columns ? it->half_columns : it->half_depth;
    int64_t across = 2 * (of_columns ? it->half_depth : it->half_columns);
    Dims shape = DIMS(integer(2 * half)), samples = DIMS(integer(SAMPLES));
    Expr *line = index_over(shape).at[0];
    Expr *sample = divide(times(reduction_over(samples).at[0], across), integer(SAMPLES));
    Expr *weight = formula_at(it, it->node->factor, NULL, integer(0), of_columns ? line : sample,
                              of_columns ? sample : line);
    return tensor_data(
        reduce(OP_ADD, shape, samples, of_magnitudes ? unary(OP_ABS, weight) : weight));
}

// Each weight is added to those in the other half of the depth and of the columns, and gets errors
// of their size. So those must be about as large.
static bool has_even_halves(const Matrices *it, bool of_columns) {
    enum { MOST_RATIO = 32 };
    int64_t half = of_columns ? it->half_columns : it->half_depth;
    const float *sizes = sampled_sums(it, of_columns, true);
    for (int64_t i = 0; i < 2 * half; i++)
        if (!isfinite(sizes[i]) || sizes[i] > MOST_RATIO * sizes[(i + half) % (2 * half)])
            return false;
    return true;
}

// Equal columns give equal direct sums, and an ArgMax or a Softmax may depend on that tie. Here
// each column would round in its own way.
static bool has_equal_columns(const Matrices *it) {
    const float *sums = sampled_sums(it, true, false), *sizes = sampled_sums(it, true, true);
    Table seen = {0};
    for (int64_t i = 0; i < 2 * it->half_columns; i++) {
        const char *key = format("%a %a", sums[i], sizes[i]);
        if (table_get_named(&seen, key))
            return true;
        table_set_named(&seen, key, key);
    }
    return false;
}

static double estimate_cycles(const Matrices *it, const Machine *machine) {
    const CostModel *costs = &machine->costs;
    double pairs = typical_count(
        DIMS(result_of(it->node)->shape.at[0], ceil_divide(element_count(it->rows), integer(2))));
    double cycles = products_cycles(machine, PRODUCTS, pairs, it->half_columns, it->half_depth);
    // The sums of the data, and the products, are each written and then read.
    double sums = PRODUCTS * pairs * (double)(it->half_depth + it->half_columns);
    cycles += sums * MAX(2 * sizeof(float) / costs->l3_bytes_per_cycle,
                         costs->data_transform_cycles / machine->lanes);
    double added = (double)((PRODUCTS - QUARTERS) * it->half_depth * it->half_columns);
    // A narrow win is not worth the larger weights, nor a small one two more kernels.
    return 1.03 * cycles + 2 * costs->rendezvous_cycles +
           added * sizeof(float) * costs->weight_byte_cycles;
}

void offer_strassen(Node *node, const Machine *machine, Offer *best) {
    Dims shape = result_of(node)->shape;
    int axis = column_axis(node);
    Expr *depth = element_count(node->extents);
    // The estimate is a processor's, and cannot speak for others that share its weights.
    if (machine->panel_width || axis == 0 || widens_factor(node) || result_of(node)->is_constant ||
        node->factor->axes != (1U << axis | 1U << MAX_RANK) || depth != node->extents.at[0])
        return;
    // Whether it is accurate depends on the weights' values.
    if (weights_are_hidden())
        return;
    // An open number of rows may turn out to be 1, which would only have more weights to read.
    Dims rows = dims_with(dims_with(shape, 0, integer(1)), axis, integer(1));
    if (!dims_are_static(dims_join(rows, DIMS(shape.at[axis], depth))) || depth->lo % 2 ||
        shape.at[axis]->lo % 2)
        return;
    Matrices *it = NEW(Matrices);
    *it = (Matrices){node, axis, rows, depth->lo / 2, shape.at[axis]->lo / 2};
    double cycles = estimate_cycles(it, machine);
    if (cycles < best->cycles && has_even_halves(it, false) && has_even_halves(it, true) &&
        !has_equal_columns(it))
        *best = (Offer){cycles, apply_strassen, it};
}
