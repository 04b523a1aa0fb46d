// The QLinear operators of ONNX Runtime's quantiser. Each dequantises its operands, applies the
// standard operator of the same name, and quantises the result.
#include "compiler/onnx/ops/quant/quantize.h"

#include <string.h>

#define PREFIX "com.microsoft.QLinear"

static void add_operand(Values *operands, const Call *call, int position) {
    PUSH(*operands, tensor_value(dequantized(per_axis(quantized_input(call, position), 1))));
}

// The node's attributes are the standard operator's, as of opset 13 unless they say otherwise.
static Tensor *apply_standard(const Call *call, Values operands) {
    Call standard = {.scope = call->scope,
                     .node = call->node,
                     .row = find_operator(call->row->name + strlen(PREFIX)),
                     .opset = int_attribute(call, "opset", 13) < 13 ? 12 : 13,
                     .inputs = operands};
    return standard.row->build(&standard);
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
    Values operands = {0};
    for (int i = 0; i < count; i++)
        add_operand(&operands, call, 3 * i);
    return quantize_result(call, apply_standard(call, operands), 3 * count, input(call, 0)->type);
}

static Tensor *build_qlinear_pool(Call *call) {
    ignore_attributes(call, "ceil_mode"); // with automatic padding
    int last = input_of_rank(call, 0, 3, MAX_RANK)->shape.rank - 1;
    int channels = int_attribute(call, "channels_last", 0) ? last : 1;
    call->inputs.at[0] = tensor_value(move_axis(input(call, 0), channels, 1));
    return move_axis(build_qlinear(call), 1, channels);
}

static Tensor *build_qlinear_concat(Call *call) {
    Type type = input(call, 2)->type;
    Values operands = {0};
    for (int position = 2; position < call->inputs.count; position += 3)
        add_operand(&operands, call, position);
    return quantize_result(call, apply_standard(call, operands), 0, type);
}

static Tensor *build_qlinear_where(Call *call) {
    Values operands = {0};
    PUSH(operands, input_value(call, 0));
    add_operand(&operands, call, 1);
    add_operand(&operands, call, 4);
    return quantize_result(call, apply_standard(call, operands), 7, input(call, 1)->type);
}

const Operator qlinear_operators[] = {
    {PREFIX "Add", build_qlinear, 2},
    {PREFIX "AveragePool", build_qlinear_pool, 1},
    {PREFIX "Concat", build_qlinear_concat},
    {PREFIX "GlobalAveragePool", build_qlinear_pool, 1},
    {PREFIX "LeakyRelu", build_qlinear, 1},
    {PREFIX "Mul", build_qlinear, 2},
    {PREFIX "ReduceMean", build_qlinear, 1},
    {PREFIX "Sigmoid", build_qlinear, 1},
    {PREFIX "Softmax", build_qlinear, 1},
    {PREFIX "Where", build_qlinear_where},
    {0},
};
