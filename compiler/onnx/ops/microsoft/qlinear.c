// The QLinear operators of ONNX Runtime's quantiser. Each dequantises its operands, applies the
// standard operator of the same name, and quantises the result.
#include "compiler/onnx/ops/microsoft/microsoft.h"
#include "compiler/onnx/ops/quant/quantize.h"

#include <string.h>

#define PREFIX "com.microsoft.QLinear"

static Tensor *operand_at(const Call *call, int position) {
    return dequantized(per_axis(quantized_input(call, position), 1));
}

// The node's attributes are the standard operator's, as of opset 13 unless they say otherwise.
static Tensor *apply_standard(const Call *call, Tensors operands) {
    return apply_operator(call, call->row->name + strlen(PREFIX),
                          int_attribute(call, "opset", 13) < 13 ? 12 : 13, operands);
}

// The result's scale and zero point are the inputs from `position` on.
static Tensor *quantize_result(const Call *call, Tensor *y, int position, Type type) {
    Quantized result =
        per_axis((Quantized){y, input(call, position), optional_input(call, position + 1)}, 1);
    Expr *steps = divide(element(y), scale_element(result.scale, y->shape));
    return to_codes(call, y->shape, steps, result.zero_point, type);
}

// The row's variant is the number of operands.
static Tensor *build_qlinear(Call *call) {
    int count = call->row->variant;
    Tensors operands = {0};
    for (int i = 0; i < count; i++)
        PUSH(operands, operand_at(call, 3 * i));
    return quantize_result(call, apply_standard(call, operands), 3 * count, input(call, 0)->type);
}

// ONNX Runtime's kernel multiplies by the whole part of the scale's reciprocal.
static Tensor *build_qlinear_softmax(Call *call) {
    enum { SCALE = 3, ZERO_POINT };
    Tensor *y = apply_standard(call, OPERANDS(operand_at(call, 0)));
    Expr *scale = cast(TYPE_F32, scalar_input(call, SCALE, NULL));
    Expr *steps = mul(element(y), unary(OP_FLOOR, divide(like(scale, 1), scale)));
    return to_codes(call, y->shape, steps, optional_input(call, ZERO_POINT), input(call, 0)->type);
}

static Tensor *in_either_layout(Call *call, Builder *build, bool has_channels_last) {
    int last = input_of_rank(call, 0, 3, MAX_RANK)->shape.rank - 1;
    int channels = has_channels_last ? last : 1;
    call->inputs.at[0] = tensor_value(move_axis(input(call, 0), channels, 1));
    return move_axis(build(call), 1, channels);
}

static Tensor *build_qlinear_pool(Call *call) {
    ignore_attributes(call, "ceil_mode"); // with automatic padding
    return in_either_layout(call, build_qlinear, flag_attribute(call, "channels_last", false));
}

static Tensor *build_qlinear_conv(Call *call) {
    return in_either_layout(call, find_operator("QLinearConv")->build,
                            flag_attribute(call, "channels_last", false));
}

static Tensor *build_max_pool(Call *call) {
    ignore_attributes(call, "ceil_mode"); // with automatic padding
    return apply_operator(call, "MaxPool", 12, OPERANDS(input(call, 0)));
}

static Tensor *build_channels_last_max_pool(Call *call) {
    return in_either_layout(call, build_max_pool, true);
}

static Tensor *build_qlinear_concat(Call *call) {
    Type type = input(call, 2)->type;
    Tensors operands = {0};
    for (int position = 2; position < call->inputs.count; position += 3)
        PUSH(operands, operand_at(call, position));
    return quantize_result(call, apply_standard(call, operands), 0, type);
}

static Tensor *build_qlinear_where(Call *call) {
    Tensors operands = {0};
    PUSH(operands, input(call, 0));
    PUSH(operands, operand_at(call, 1));
    PUSH(operands, operand_at(call, 4));
    return quantize_result(call, apply_standard(call, operands), 7, input(call, 1)->type);
}

const Operator qlinear_operators[] = {
    {"com.microsoft.NhwcMaxPool", build_channels_last_max_pool},
    {PREFIX "Add", build_qlinear, 2},
    {PREFIX "AveragePool", build_qlinear_pool, 1},
    {PREFIX "Concat", build_qlinear_concat},
    {PREFIX "Conv", build_qlinear_conv},
    {PREFIX "GlobalAveragePool", build_qlinear_pool, 1},
    {PREFIX "LeakyRelu", build_qlinear, 1},
    {PREFIX "Mul", build_qlinear, 2},
    {PREFIX "ReduceMean", build_qlinear, 1},
    {PREFIX "Sigmoid", build_qlinear, 1},
    {PREFIX "Softmax", build_qlinear_softmax},
    {PREFIX "Where", build_qlinear_where},
    {0},
};
