// Matrix products, determinants and inverses.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/routing.h"

static Tensor *matrix_product(Tensor *a, Tensor *b) {
    int a_batch = a->shape.rank - 2;
    int b_batch = b->shape.rank - 2;
    Dims a_outer = dims_slice(a->shape, 0, a_batch);
    Dims b_outer = dims_slice(b->shape, 0, b_batch);
    Dims batch = broadcast_shapes(a_outer, b_outer);
    Dims depth =
        DIMS(same_extent(a->shape.at[a_batch + 1], b->shape.at[b_batch], "the inner sizes"));
    Dims shape = dims_join(batch, DIMS(a->shape.at[a_batch], b->shape.at[b_batch + 1]));
    Dims i = index_over(shape);
    Dims outer = dims_slice(i, 0, batch.rank);
    Expr *k = reduction_over(depth).at[0];
    return contract(
        shape, depth,
        load(a, dims_join(broadcast_index(a_outer, batch, outer), DIMS(i.at[batch.rank], k))),
        load(b, dims_join(broadcast_index(b_outer, batch, outer), DIMS(k, i.at[batch.rank + 1]))));
}

Tensor *matmul(Tensor *a, Tensor *b) {
    bool a_is_vector = a->shape.rank == 1;
    bool b_is_vector = b->shape.rank == 1;
    a = a_is_vector ? reshape(a, DIMS(integer(1), a->shape.at[0])) : a;
    b = b_is_vector ? reshape(b, DIMS(b->shape.at[0], integer(1))) : b;
    Tensor *product = matrix_product(contraction_operand(a), contraction_operand(b));
    int rows = product->shape.rank - 2;
    Dims shape = b_is_vector ? dims_remove(product->shape, rows + 1) : product->shape;
    return reshape(product, a_is_vector ? dims_remove(shape, rows) : shape);
}

static Tensor *build_matmul(Call *call) {
    return cast_tensor(input(call, 0)->type, matmul(input(call, 0), input(call, 1)));
}

Tensor *gemm_operand(const Call *call, int position, const char *flag) {
    Tensor *matrix = input_of_rank(call, position, 2, 2);
    return int_attribute(call, flag, 0) ? move_axis(matrix, 0, 1) : matrix;
}

// From opset 29 on, the first operand may be a vector, or a batch of matrices.
static Tensor *gemm_rows(const Call *call) {
    if (call->opset < 29)
        return gemm_operand(call, 0, "transA");
    Tensor *a = input_of_rank(call, 0, 1, MAX_RANK);
    int last = a->shape.rank - 1;
    return int_attribute(call, "transA", 0) && last ? move_axis(a, last, last - 1) : a;
}

static Tensor *build_gemm(Call *call) {
    Tensor *product = matmul(gemm_rows(call), gemm_operand(call, 1, "transB"));
    double alpha = float_attribute(call, "alpha", 1);
    double beta = float_attribute(call, "beta", 1);
    Type type = is_float(product->type) || (alpha == 1 && beta == 1) ? product->type : TYPE_F64;
    Expr *value = mul(cast(type, element(product)), number(type, alpha));
    Tensor *bias = optional_input(call, 2);
    if (bias && beta != 0)
        value = add(value,
                    mul(cast(type, broadcast_element(bias, product->shape)), number(type, beta)));
    return map(product->shape, cast(input(call, 0)->type, value));
}

// ---- GroupedMatMul: each row meets only the matrices that it chooses.

static Tensor *times_matrix(void *matrices, Expr *which, Tensor *rows) {
    Tensor *weights = matrices;
    Dims shape = DIMS(rows->shape.at[0], weights->shape.at[2]);
    Dims depth = DIMS(weights->shape.at[1]);
    Dims i = index_over(shape);
    Expr *k = reduction_over(depth).at[0];
    return contract(shape, depth, load(rows, DIMS(i.at[0], k)),
                    load(weights, DIMS(which, k, i.at[1])));
}

// Rows are sorted by group, which takes a known number of groups. Otherwise each is summed alone.
static Tensor *chosen_products(Tensor *x, Tensor *weights, Tensor *groups) {
    Dims shape = dims_insert(groups->shape, 2, weights->shape.at[2]);
    Expr *count = weights->shape.at[0];
    if (is_constant(count) && count->lo > 0 && !is_value(element_count(shape), 0)) {
        Dims choices = DIMS(element_count(groups->shape), integer(1));
        Dims copies = dims_with(shape, 2, x->shape.at[1]);
        Tensor *rows = reshape(map(copies, load(x, dims_remove(index_over(copies), 1))),
                               dims_with(choices, 1, x->shape.at[1]));
        return reshape(mix_experts(rows, reshape(groups, choices), map(choices, number(x->type, 1)),
                                   count->lo, times_matrix, weights),
                       shape);
    }
    Dims depth = DIMS(weights->shape.at[1]);
    Dims i = index_over(shape);
    Expr *k = reduction_over(depth).at[0];
    Expr *weight = load(weights, DIMS(load(groups, dims_slice(i, 0, 2)), k, i.at[2]));
    return reduce(OP_ADD, shape, depth, mul(load(x, DIMS(i.at[0], k)), weight));
}

static Tensor *build_grouped_matmul(Call *call) {
    Tensor *x = widened(input_of_rank(call, 0, 2, 2));
    Tensor *weights = widened(input_of_rank(call, 1, 3, 3));
    weights = int_attribute(call, "transB", 0) ? move_axis(weights, 2, 1) : weights;
    Tensor *groups = input_of_rank(call, 2, 2, 2);
    if (!is_float(x->type) || !is_integer(groups->type))
        fail("the rows must be floats, and the groups integers");
    groups = cast_tensor(TYPE_I64, groups);
    require_all(groups->shape,
                within(load(groups, reduction_over(groups->shape)), weights->shape.at[0]),
                "a group's index is out of range");
    same_extent(x->shape.at[1], weights->shape.at[1], "the inner sizes");
    same_extent(x->shape.at[0], groups->shape.at[0], "the numbers of rows");
    Tensor *products = chosen_products(x, weights, groups);
    Dims shape = products->shape;
    Dims i = index_over(shape);
    Expr *group = load(groups, dims_slice(i, 0, 2));
    Expr *value = element(products);
    Tensor *bias = optional_input(call, 3);
    if (bias) {
        expect_shape(bias, dims_remove(weights->shape, 1), "biases");
        value = add(value, cast(value->type, load(bias, DIMS(group, i.at[2]))));
    }
    return map(shape, cast(input(call, 0)->type, value));
}

// ---- Det

// One matrix of a batch, which a program changes in place.
typedef struct {
    Code *code;
    Tensor *tensor;
    Dims batch;
    Expr *size;
    Expr *width; // of a row, which may go on beyond the square
} Matrix;

static Expr *entry(Matrix matrix, Expr *row, Expr *column) {
    return load(matrix.tensor, dims_join(matrix.batch, DIMS(row, column)));
}

// Swaps the largest entry on or below the diagonal onto it. Returns whether two rows were swapped.
static Expr *raise_pivot(Matrix matrix, Expr *step) {
    Code *code = matrix.code;
    Expr *best = mutable(code, "best", step);
    Expr *row = begin_for(code, "row", plus(step, 1), matrix.size);
    Expr *is_larger =
        less(unary(OP_ABS, entry(matrix, best, step)), unary(OP_ABS, entry(matrix, row, step)));
    assign(code, best, choose(is_larger, row, best));
    end(code);
    Expr *column = begin_for(code, "column", step, matrix.width);
    Expr *upper = let(code, "upper", entry(matrix, step, column));
    assign(code, entry(matrix, step, column), entry(matrix, best, column));
    assign(code, entry(matrix, best, column), upper);
    end(code);
    return differ(best, step);
}

static void eliminate_below(Matrix matrix, Expr *step, Expr *pivot) {
    Code *code = matrix.code;
    Expr *row = begin_for(code, "row", plus(step, 1), matrix.size);
    Expr *ratio = divide(entry(matrix, row, step), pivot);
    ratio = let(code, "ratio", choose(equal(pivot, like(pivot, 0)), pivot, ratio));
    Expr *column = begin_for(code, "column", plus(step, 1), matrix.width);
    assign(code, entry(matrix, row, column),
           sub(entry(matrix, row, column), mul(ratio, entry(matrix, step, column))));
    end(code);
    end(code);
}

static Tensor *square_matrices(const Call *call) {
    Tensor *x = widened(input_of_rank(call, 0, 2, MAX_RANK));
    if (!is_float(x->type))
        fail("the matrices must hold floats, not %s", type_name(x->type));
    int rows = x->shape.rank - 2;
    Expr *size = same_extent(x->shape.at[rows], x->shape.at[rows + 1], "the rows and the columns");
    return reshape(x, dims_join(dims_slice(x->shape, 0, rows), DIMS(size, size)));
}

static Tensor *inverse_of(Tensor *x);

static Tensor *transposed_matrices(Tensor *x) {
    return move_axis(x, x->shape.rank - 1, x->shape.rank - 2);
}

static Tensor *gradient_of_determinant(const Derivative *it, Tensor *result, Tensor *gradient) {
    Tensor *inverse = transposed_matrices(inverse_of(it->input));
    return map(inverse->shape, mul(mul(element(gradient), element(result)), element(inverse)));
}

static Tensor *gradient_of_inverse(const Derivative *it, Tensor *result, Tensor *gradient) {
    Tensor *turned = transposed_matrices(result);
    return map(it->input->shape, negate(element(matmul(matmul(turned, gradient), turned))));
}

// The product of the pivots of a Gaussian elimination.
static Tensor *build_determinant(Call *call) {
    Tensor *x = square_matrices(call);
    int rows = x->shape.rank - 2;
    Expr *size = x->shape.at[rows];
    Dims shape = dims_slice(x->shape, 0, rows);
    Program *program = begin_program(shape);
    Code *code = &program->code;
    Matrix matrix = {code, program_result_from(program, x), index_over(shape), size, size};
    Tensor *result = program_result(program, x->type, shape);
    Expr *product = mutable(code, "product", number(x->type, 1));
    Expr *step = begin_for(code, "step", integer(0), size);
    Expr *swapped = raise_pivot(matrix, step);
    Expr *pivot = let(code, "pivot", entry(matrix, step, step));
    assign(code, product, mul(product, choose(swapped, negate(pivot), pivot)));
    eliminate_below(matrix, step, pivot);
    end(code);
    store(code, result, matrix.batch, product);
    end_program(program);
    with_derivative(result, (Derivative){gradient_of_determinant, x});
    return cast_tensor(input(call, 0)->type, result);
}

// Solves an upper triangular system for each of the columns that lie beyond it, in place.
static void substitute_back(Matrix matrix) {
    Code *code = matrix.code;
    Expr *row = sub(plus(matrix.size, -1), begin_for(code, "step", integer(0), matrix.size));
    Expr *column = begin_for(code, "column", matrix.size, matrix.width);
    Expr *rest = mutable(code, "rest", entry(matrix, row, column));
    Expr *later = begin_for(code, "later", plus(row, 1), matrix.size);
    assign(code, rest, sub(rest, mul(entry(matrix, row, later), entry(matrix, later, column))));
    end(code);
    assign(code, entry(matrix, row, column), divide(rest, entry(matrix, row, row)));
    end(code);
    end(code);
}

// The same elimination, on each matrix with the identity beside it.
static Tensor *inverse_of(Tensor *x) {
    int rows = x->shape.rank - 2;
    Expr *size = x->shape.at[rows];
    Dims wide = dims_with(x->shape, rows + 1, times(size, 2));
    Dims i = index_over(wide);
    Expr *is_left = less(i.at[rows + 1], size);
    Expr *identity = cast(x->type, equal(i.at[rows + 1], add(size, i.at[rows])));
    Tensor *pair = map(wide, choose(is_left, load_if(is_left, x, i), identity));
    Dims batch = dims_slice(wide, 0, rows);
    Program *program = begin_program(batch);
    Matrix matrix = {&program->code, program_result_from(program, pair), index_over(batch), size,
                     wide.at[rows + 1]};
    Expr *step = begin_for(matrix.code, "step", integer(0), size);
    raise_pivot(matrix, step);
    eliminate_below(matrix, step, let(matrix.code, "pivot", entry(matrix, step, step)));
    end(matrix.code);
    substitute_back(matrix);
    end_program(program);
    return with_derivative(slice_axis(matrix.tensor, rows + 1, size, size),
                           (Derivative){gradient_of_inverse, x});
}

static Tensor *build_inverse(Call *call) {
    return cast_tensor(input(call, 0)->type, inverse_of(square_matrices(call)));
}

const Operator linear_operators[] = {
    {"Det", build_determinant},
    {"Gemm", build_gemm},
    {"GroupedMatMul", build_grouped_matmul},
    {"MatMul", build_matmul},
    {"com.microsoft.Inverse", build_inverse},
    {0},
};
