// Matrix products and convolutions of quantised operands. The sums are exact, in int32, and are
// scaled once, at the end.
#include "compiler/onnx/ops/quant/quantize.h"

// Sums of products of codes, and what one unit of them is worth, at `index_over` their shape.
typedef struct {
    Tensor *sums;
    Expr *scale;
} Product;

static Quantized unscaled_input(const Call *call, int position) {
    return (Quantized){input(call, position), NULL, optional_input(call, position + 2)};
}

static Product scaled_product(Tensor *sums, Tensor *a_scale, Tensor *b_scale) {
    if (!a_scale)
        return (Product){sums};
    return (Product){sums,
                     mul(scale_element(a_scale, sums->shape), scale_element(b_scale, sums->shape))};
}

// Parameters that are vectors belong to the rows of `a` and to the columns of `b`.
static Product multiply(Quantized a, Quantized b) {
    a = per_axis(a, -2);
    b = per_axis(b, -1);
    Tensor *rows = centred(a);
    return scaled_product(matmul(rows, centred(b)), a.scale, b.scale);
}

// Weights may have parameters for each output channel. Padding is a centred zero.
static Product convolve_codes(const Call *call, Quantized x, Quantized weights) {
    Tensor *image = centred(per_axis(x, 1));
    Tensor *sums = convolve(call, image, centred(per_axis(weights, 0)));
    return scaled_product(sums, per_axis(x, 0).scale,
                          per_axis((Quantized){sums, weights.scale}, 1).scale);
}

static Product with_bias(Product product, Expr *bias) {
    Tensor *sums = product.sums;
    return (Product){map(sums->shape, add(element(sums), cast(sums->type, bias))), product.scale};
}

static Expr *real_value(Product product) {
    return mul(cast(TYPE_F32, element(product.sums)), product.scale);
}

// The result's scale and zero point are the inputs from `position` on.
static Tensor *requantize(const Call *call, Product product, int position) {
    Quantized y = per_axis(
        (Quantized){product.sums, input(call, position), optional_input(call, position + 1)}, -2);
    Dims shape = product.sums->shape;
    product.scale = divide(product.scale, scale_element(y.scale, shape));
    return to_codes(call, shape, real_value(product), y.zero_point, input(call, 0)->type);
}

// The bias is an optional input, of real values.
static Tensor *real_result(const Call *call, Product product, int bias_position, Type type) {
    Dims shape = product.sums->shape;
    Tensor *bias = optional_input(call, bias_position);
    Expr *value = real_value(product);
    if (bias)
        value = add(value, cast(value->type, broadcast_element(bias, shape)));
    return map(shape, cast(type, value));
}

static Tensor *build_matmul_integer(Call *call) {
    Quantized a = unscaled_input(call, 0);
    return multiply(a, unscaled_input(call, 1)).sums;
}

static Tensor *build_conv_integer(Call *call) {
    input_of_rank(call, 0, 3, MAX_RANK);
    Quantized x = unscaled_input(call, 0);
    return convolve_codes(call, x, unscaled_input(call, 1)).sums;
}

static Tensor *build_quantized_matmul(Call *call) {
    Quantized a = quantized_input(call, 0);
    return requantize(call, multiply(a, quantized_input(call, 3)), 6);
}

static Tensor *build_quantized_conv(Call *call) {
    input_of_rank(call, 0, 3, MAX_RANK);
    Quantized x = quantized_input(call, 0);
    Product product = convolve_codes(call, x, quantized_input(call, 3));
    if (optional_input(call, 8))
        product = with_bias(product, element_along(input(call, 8), product.sums->shape, 1));
    return requantize(call, product, 6);
}

static Quantized quantized_gemm_operand(const Call *call, int position, const char *flag) {
    Quantized matrix = quantized_input(call, position);
    matrix.codes = gemm_operand(call, position, flag);
    return matrix;
}

static Tensor *build_quantized_gemm(Call *call) {
    Quantized a = quantized_gemm_operand(call, 0, "transA");
    Product product = multiply(a, quantized_gemm_operand(call, 3, "transB"));
    Dims shape = product.sums->shape;
    product.scale = mul(product.scale, like(product.scale, float_attribute(call, "alpha", 1)));
    if (optional_input(call, 6))
        product = with_bias(product, broadcast_element(input(call, 6), shape));
    return optional_input(call, 7) ? requantize(call, product, 7) : map(shape, real_value(product));
}

static Tensor *build_matmul_to_float(Call *call) {
    Quantized a = {input(call, 0), input(call, 2), optional_input(call, 4)};
    Quantized b = {input(call, 1), input(call, 3), optional_input(call, 5)};
    return real_result(call, multiply(a, b), 6, a.scale->type);
}

static Tensor *build_dynamic_matmul(Call *call) {
    Quantized a = quantize_dynamically(call, input(call, 0));
    return real_result(call, multiply(a, quantized_input(call, 1)), 4, input(call, 0)->type);
}

const Operator quantized_product_operators[] = {
    {"ConvInteger", build_conv_integer},
    {"MatMulInteger", build_matmul_integer},
    {"QLinearConv", build_quantized_conv},
    {"QLinearMatMul", build_quantized_matmul},
    {"com.microsoft.DynamicQuantizeMatMul", build_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", build_matmul_to_float},
    {"com.microsoft.QGemm", build_quantized_gemm},
    {0},
};
