// Activations, with the biases and gates that ONNX Runtime fuses into them.
#include "compiler/onnx/ops/microsoft/microsoft.h"

Expr *silu(Expr *x, double alpha) {
    return mul(x, sigmoid(mul(x, like(x, alpha))));
}

static Tensor *build_quick_gelu(Call *call) {
    Tensor *x = float_input(call, 0, 0, MAX_RANK);
    Expr *value = silu(element(widened(x)), float_attribute(call, "alpha", 1.702));
    return map(x->shape, cast(x->type, value));
}

// The row's variant says whether to approximate with tanh.
static Tensor *build_biased_gelu(Call *call) {
    Tensor *x = float_input(call, 0, 0, MAX_RANK);
    return map(x->shape, cast(x->type, gelu(element(plus_input(call, 1, x)), call->row->variant)));
}

// The first half of each row is gated by the second.
static Tensor *build_split_gelu(Call *call) {
    Tensor *x = float_input(call, 0, 3, 3);
    Expr *half = divide(x->shape.at[2], integer(2));
    same_extent(times(half, 2), x->shape.at[2], "a row and its two halves");
    Tensor *biased = plus_input(call, 1, x);
    Tensor *linear = slice_axis(biased, 2, integer(0), half);
    Expr *gate = gelu(element(slice_axis(biased, 2, half, half)), false);
    return map(linear->shape, cast(x->type, mul(element(linear), gate)));
}

static Tensor *build_bias_add(Call *call) {
    Tensor *x = float_input(call, 0, 1, MAX_RANK);
    input(call, 2); // the residual is not optional
    return cast_tensor(x->type, plus_input(call, 2, plus_input(call, 1, x)));
}

static Tensor *build_gated_add(Call *call) {
    if (optional_input(call, 3))
        unsupported("'gate_weight' is not supported; compute the gate with MatMul and Sigmoid");
    Tensor *x = float_input(call, 0, 1, MAX_RANK);
    Expr *y = broadcast_element(cast_tensor(x->type, input(call, 1)), x->shape);
    Expr *gate = broadcast_element(cast_tensor(x->type, input(call, 2)), x->shape);
    return map(x->shape, add(element(x), mul(y, gate)));
}

const Operator activation_operators[] = {
    {"com.microsoft.BiasAdd", build_bias_add},
    {"com.microsoft.BiasGelu", build_biased_gelu, false},
    {"com.microsoft.BiasSplitGelu", build_split_gelu},
    {"com.microsoft.FastGelu", build_biased_gelu, true},
    {"com.microsoft.GatedAdd", build_gated_add, .note = "no 'gate_weight'"},
    {"com.microsoft.Gelu", build_biased_gelu, false},
    {"com.microsoft.QuickGelu", build_quick_gelu},
    {0},
};
