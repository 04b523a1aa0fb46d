// Matrix products.
#include "ops/tensors.h"

Tensor *contraction_operand(Tensor *tensor) {
    Type type = type_carrier(tensor->type);
    return cast_tensor(type_bits(type) < 32 ? TYPE_I32 : type, tensor);
}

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

static Tensor *gemm_operand(const Call *call, int position, const char *flag) {
    Tensor *matrix = input_of_rank(call, position, 2, 2);
    return int_attribute(call, flag, 0) ? move_axis(matrix, 0, 1) : matrix;
}

static Tensor *build_gemm(Call *call) {
    Tensor *product = matmul(gemm_operand(call, 0, "transA"), gemm_operand(call, 1, "transB"));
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

const Operator linear_operators[] = {
    {"Gemm", build_gemm},
    {"MatMul", build_matmul},
    {0},
};
