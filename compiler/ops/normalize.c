// Softmax and the normalisations.
#include "ops/tensors.h"

Tensor *softmax(Tensor *x, AxisSet axes, bool logarithm) {
    Dims shape = x->shape;
    Expr *value = element(widened(x));
    Expr *shifted = sub(value, broadcast_element(reduce_axes(OP_MAX, shape, axes, value), shape));
    Tensor *powers = map(shape, unary(OP_EXP, shifted));
    Tensor *sums = reduce_axes(OP_ADD, shape, axes, element(powers));
    Tensor *scale = map(sums->shape, logarithm ? unary(OP_LOG, element(sums))
                                               : divide(like(value, 1), element(sums)));
    Expr *result = logarithm ? sub(shifted, broadcast_element(scale, shape))
                             : mul(element(powers), broadcast_element(scale, shape));
    return map(shape, cast(x->type, result));
}

// Before opset 13, all axes from `axis` on count as one.
static Tensor *build_softmax(Call *call) {
    Tensor *x = input(call, 0);
    int rank = x->shape.rank;
    int axis = axis_attribute(call, "axis", call->opset < 13 && rank > 1 ? 1 : -1, rank);
    return softmax(x, axis_range(axis, call->opset < 13 ? rank : axis + 1, rank),
                   call->row->variant);
}

typedef struct {
    Tensor *mean, *variance, *inverse_deviation;
    Expr *value; // the standardised element
} Standardized;

static Expr *inverse_root(Expr *variance, double epsilon) {
    return divide(like(variance, 1), unary(OP_SQRT, add(variance, like(variance, epsilon))));
}

static Standardized standardize(const Call *call, Tensor *x, AxisSet axes) {
    Expr *value = element(widened(x));
    Standardized result = {.mean = mean_over(x->shape, axes, value)};
    Expr *centred = sub(value, broadcast_element(result.mean, x->shape));
    result.variance = mean_over(x->shape, axes, mul(centred, centred));
    result.inverse_deviation =
        map(result.mean->shape,
            inverse_root(element(result.variance), float_attribute(call, "epsilon", 1e-5)));
    result.value = mul(centred, broadcast_element(result.inverse_deviation, x->shape));
    return result;
}

static Tensor *build_layer_norm(Call *call) {
    Tensor *x = input(call, 0);
    int rank = x->shape.rank;
    Standardized standard =
        standardize(call, x, axis_range(axis_attribute(call, "axis", -1, rank), rank, rank));
    Type wide = standard.value->type;
    Expr *value = mul(standard.value, cast(wide, broadcast_element(input(call, 1), x->shape)));
    if (optional_input(call, 2))
        value = add(value, cast(wide, broadcast_element(input(call, 2), x->shape)));
    Type stash = type_attribute(call, "stash_type", TYPE_F32);
    set_output(call, 1, cast_tensor(stash, standard.mean));
    set_output(call, 2, cast_tensor(stash, standard.inverse_deviation));
    return map(x->shape, cast(x->type, value));
}

// One multiplication and one addition per element, which fold into a convolution before it.
static Tensor *build_batch_norm(Call *call) {
    Tensor *x = input_of_rank(call, 0, 2, MAX_RANK);
    Type wide = type_carrier(x->type);
    Dims channels = DIMS(x->shape.at[1]);
    Expr *parameter[5];
    for (int i = 1; i < 5; i++)
        parameter[i] = cast(wide, element_along(input(call, i), channels, 0));
    Tensor *scale =
        map(channels,
            mul(parameter[1], inverse_root(parameter[4], float_attribute(call, "epsilon", 1e-5))));
    Tensor *shift = map(channels, sub(parameter[2], mul(parameter[3], element(scale))));
    Expr *scaled = mul(cast(wide, element(x)), element_along(scale, x->shape, 1));
    return map(x->shape, cast(x->type, add(scaled, element_along(shift, x->shape, 1))));
}

const Operator normalize_operators[] = {
    {"BatchNormalization", build_batch_norm},
    {"LayerNormalization", build_layer_norm},
    {"LogSoftmax", build_softmax, true},
    {"Softmax", build_softmax, false},
    {0},
};
