// Softmax and the normalisations.
#include "compiler/ir/training.h"
#include "compiler/onnx/lower/training_mode.h"
#include "compiler/onnx/ops/common.h"

typedef enum { PLAIN, LOGARITHMIC, MASKED } SoftmaxKind;

// The largest element's power is 1, beside which the others may be too small to show. So it is left
// out of the sum; any that ties with it is counted apart.
static Tensor *log_of_sum(Dims shape, AxisSet axes, Expr *shifted) {
    Expr *is_largest = equal(shifted, like(shifted, 0));
    Tensor *largest = reduce_axes(OP_ADD, shape, axes, cast(shifted->type, is_largest));
    Tensor *rest = reduce_axes(OP_ADD, shape, axes,
                               choose(is_largest, like(shifted, 0), unary(OP_EXP, shifted)));
    return map(rest->shape, unary(OP_LOG1P, add(element(rest), plus(element(largest), -1))));
}

static Tensor *softmax_of_kind(Tensor *x, AxisSet axes, SoftmaxKind kind) {
    Dims shape = x->shape;
    Expr *value = element(widened(x));
    Expr *zero = like(value, 0);
    Tensor *largest = reduce_axes(OP_MAX, shape, axes, value);
    if (kind == MASKED)
        largest = map(largest->shape,
                      choose(equal(element(largest), lowest(zero->type)), zero, element(largest)));
    Expr *shifted = sub(value, broadcast_element(largest, shape));
    if (kind == LOGARITHMIC) {
        Tensor *offset = log_of_sum(shape, axes, shifted);
        return map(shape, cast(x->type, sub(shifted, broadcast_element(offset, shape))));
    }
    Tensor *powers = map(shape, unary(OP_EXP, shifted));
    Tensor *sums = reduce_axes(OP_ADD, shape, axes, element(powers));
    // Only a row that is masked whole can sum to less than 1.
    Expr *sum = kind == MASKED ? maximum(element(sums), like(zero, 1)) : element(sums);
    Tensor *scale = map(sums->shape, divide(like(zero, 1), sum));
    return map(shape, cast(x->type, mul(element(powers), broadcast_element(scale, shape))));
}

// Both gradients need only the result, and none passes through the maximum that was subtracted.
static Tensor *gradient_of_softmax(const Derivative *it, Tensor *result, Tensor *gradient) {
    Expr *g = element(gradient);
    Expr *y = cast(g->type, element(result));
    Tensor *sums = reduce_axes(OP_ADD, result->shape, sizes_as_axes(it->sizes), mul(g, y));
    return map(result->shape, mul(y, sub(g, broadcast_element(sums, result->shape))));
}

static Tensor *gradient_of_log_softmax(const Derivative *it, Tensor *result, Tensor *gradient) {
    Expr *g = element(gradient);
    Expr *chance = unary(OP_EXP, cast(g->type, element(result)));
    Tensor *sums = reduce_axes(OP_ADD, result->shape, sizes_as_axes(it->sizes), g);
    return map(result->shape, sub(g, mul(chance, broadcast_element(sums, result->shape))));
}

static Tensor *differentiable_softmax(Tensor *x, AxisSet axes, SoftmaxKind kind) {
    GradientRule *rule = kind == LOGARITHMIC ? gradient_of_log_softmax : gradient_of_softmax;
    return with_derivative(softmax_of_kind(x, axes, kind),
                           (Derivative){rule, x, .sizes = axes_as_sizes(axes, x->shape.rank)});
}

Tensor *softmax(Tensor *x, AxisSet axes, bool logarithm) {
    return differentiable_softmax(x, axes, logarithm ? LOGARITHMIC : PLAIN);
}

Tensor *masked_softmax(Tensor *x, AxisSet axes) {
    return differentiable_softmax(x, axes, MASKED);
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

static Expr *inverse_root(const Call *call, Expr *variance) {
    Expr *epsilon = like(variance, float_attribute(call, "epsilon", 1e-5));
    return divide(like(variance, 1), unary(OP_SQRT, add(variance, epsilon)));
}

// The deviations add up to zero, so nothing passes through their mean. That spares a sum.
static Tensor *gradient_of_variance(const Derivative *it, Tensor *variance, Tensor *gradient) {
    Dims shape = it->input->shape;
    Expr *count = integer(1);
    for (int axis = 0; axis < shape.rank; axis++)
        count = mul(count, choose(it->sizes.at[axis], shape.at[axis], integer(1)));
    Expr *g = element(gradient);
    Tensor *slope = map(variance->shape, divide(add(g, g), cast(g->type, count)));
    return map(shape, mul(it->formula, broadcast_element(slope, shape)));
}

static Standardized standardize(const Call *call, Tensor *x, AxisSet axes) {
    Expr *value = element(widened(x));
    Standardized result = {.mean = mean_over(x->shape, axes, value)};
    Expr *centred = sub(value, broadcast_element(result.mean, x->shape));
    result.variance = mean_over(x->shape, axes, mul(centred, centred));
    with_derivative(result.variance, (Derivative){gradient_of_variance, x, centred,
                                                  axes_as_sizes(axes, x->shape.rank)});
    result.inverse_deviation =
        map(result.mean->shape, inverse_root(call, element(result.variance)));
    result.value = mul(centred, broadcast_element(result.inverse_deviation, x->shape));
    return result;
}

// The bias may be NULL.
static Tensor *scale_and_shift(Type type, Dims shape, Expr *value, Tensor *scale, Tensor *bias) {
    value = mul(value, cast(value->type, broadcast_element(scale, shape)));
    if (bias)
        value = add(value, cast(value->type, broadcast_element(bias, shape)));
    return map(shape, cast(type, value));
}

static AxisSet trailing_axes(const Call *call, int rank) {
    return axis_range(axis_attribute(call, "axis", -1, rank), rank, rank);
}

static Tensor *build_layer_norm(Call *call) {
    Tensor *x = input(call, 0);
    Standardized standard = standardize(call, x, trailing_axes(call, x->shape.rank));
    Type stash = type_attribute(call, "stash_type", TYPE_F32);
    set_output(call, 1, cast_tensor(stash, standard.mean));
    set_output(call, 2, cast_tensor(stash, standard.inverse_deviation));
    return scale_and_shift(x->type, x->shape, standard.value, input(call, 1),
                           optional_input(call, 2));
}

static Tensor *build_rms_norm(Call *call) {
    Dims shape = input(call, 0)->shape;
    Expr *value = element(widened(input(call, 0)));
    Tensor *power = mean_over(shape, trailing_axes(call, shape.rank), mul(value, value));
    Tensor *inverse = map(power->shape, inverse_root(call, element(power)));
    return scale_and_shift(input(call, 1)->type, shape,
                           mul(value, broadcast_element(inverse, shape)), input(call, 1), NULL);
}

// An input that has one value for each index of `extents`, which are the axes of `shape` from 1 on.
static Tensor *channel_input(const Call *call, int position, Dims shape, Dims extents) {
    return reshape(input(call, position),
                   dims_join(extents, dims_filled(shape.rank - 1 - extents.rank, integer(1))));
}

// Applies inputs 1 and 2, which cover `parameter_rank` axes, to the standardised element of `x`.
static Tensor *normalize_channels(const Call *call, Tensor *x, Expr *value, int parameter_rank) {
    Dims extents = dims_slice(x->shape, 1, 1 + parameter_rank);
    Tensor *scale = channel_input(call, 1, x->shape, extents);
    return scale_and_shift(x->type, x->shape, value, scale,
                           channel_input(call, 2, x->shape, extents));
}

static Tensor *build_instance_norm(Call *call) {
    Tensor *x = input_of_rank(call, 0, 2, MAX_RANK);
    AxisSet image = axis_range(2, x->shape.rank, x->shape.rank);
    return normalize_channels(call, x, standardize(call, x, image).value, 1);
}

// Before opset 21, there was a scale and a bias for each group, not for each channel.
static Tensor *build_group_norm(Call *call) {
    Dims shape = input_of_rank(call, 0, 2, MAX_RANK)->shape;
    Expr *groups = size_attribute(call, "num_groups");
    Dims channels = DIMS(shape.at[0], groups, divide(shape.at[1], groups));
    Tensor *x = reshape(input(call, 0), dims_join(channels, dims_from(shape, 2)));
    Expr *value = standardize(call, x, axis_range(2, x->shape.rank, x->shape.rank)).value;
    return reshape(normalize_channels(call, x, value, call->opset < 21 ? 1 : 2), shape);
}

enum { SCALE = 1, BIAS, MEAN, VARIANCE }; // the inputs of BatchNormalization

// One multiplication and one addition per element, which fold into a convolution before it.
static Tensor *apply_running_statistics(const Call *call, Tensor *x, Dims extents) {
    Type wide = type_carrier(x->type);
    Expr *parameter[VARIANCE + 1];
    for (int i = SCALE; i <= VARIANCE; i++)
        parameter[i] = cast(wide, element(reshape(input(call, i), extents)));
    Tensor *scale = map(extents, mul(parameter[SCALE], inverse_root(call, parameter[VARIANCE])));
    Tensor *shift = map(extents, sub(parameter[BIAS], mul(parameter[MEAN], element(scale))));
    Dims channel = dims_slice(index_over(x->shape), 1, 1 + extents.rank);
    Expr *scaled = mul(cast(wide, element(x)), load(scale, channel));
    return map(x->shape, cast(x->type, add(scaled, load(shift, channel))));
}

// The variable in which training keeps a running statistic, perhaps in another type; or NULL.
static Tensor *variable_behind(const Call *call, const Tensor *running) {
    const TrainingMode *mode = call->scope->model->training;
    return mode ? table_get(&mode->statistics, running) : NULL;
}

// Outputs 1 and 2 are the running mean and variance. Before opset 14, the batch's own followed.
static void update_statistic(Call *call, int position, Tensor *of_batch) {
    Tensor *running = input(call, position);
    of_batch = reshape(of_batch, running->shape);
    double momentum = float_attribute(call, "momentum", 0.9);
    Tensor *variable = variable_behind(call, running);
    Expr *old = cast(of_batch->type, element(variable ? variable : running));
    Expr *value =
        add(mul(old, like(old, momentum)), mul(element(of_batch), like(old, 1 - momentum)));
    if (variable) {
        overwrite(variable, value);
        value = element(variable);
    }
    set_output(call, position - 2, map(running->shape, cast(running->type, value)));
    set_output(call, position, cast_tensor(running->type, of_batch));
}

static Tensor *apply_batch_statistics(Call *call, Tensor *x, int parameter_rank) {
    AxisSet axes = axis_range(1 + parameter_rank, x->shape.rank, x->shape.rank);
    axes.has[0] = boolean(true);
    axes.count++;
    Standardized standard = standardize(call, x, axes);
    update_statistic(call, MEAN, standard.mean);
    update_statistic(call, VARIANCE, standard.variance);
    return normalize_channels(call, x, standard.value, parameter_rank);
}

static Tensor *build_batch_norm(Call *call) {
    Dims shape = input_of_rank(call, 0, 1, MAX_RANK)->shape;
    Tensor *x = reshape(input(call, 0), shape.rank > 1 ? shape : DIMS(shape.at[0], integer(1)));
    // Before opset 9, each place in a channel could have parameters of its own.
    bool is_per_place =
        !flag_attribute(call, "spatial", true) && input(call, SCALE)->shape.rank > 1;
    Dims extents = dims_slice(x->shape, 1, is_per_place ? x->shape.rank : 2);
    bool trains =
        call->opset < 14 ? wants_output(call, 1) : int_attribute(call, "training_mode", 0);
    if (trains && call->scope->model->training && call->scope->model->training->evaluates) {
        trains = false;
        for (int output = 1; output <= VARIANCE; output++)
            set_output(call, output, input(call, output % 2 ? MEAN : VARIANCE));
    }
    return reshape(trains ? apply_batch_statistics(call, x, extents.rank)
                          : apply_running_statistics(call, x, extents),
                   shape);
}

// Before opset 9 the operator was experimental, and had two flags instead of its axes.
static AxisSet statistic_axes(const Call *call, int rank) {
    Exprs axes;
    if (!integer_list(call, "axes", 0, INT32_MAX, &axes))
        for (int axis = 0; axis < 4; axis++)
            if (axis != 1 || flag_attribute(call, "across_channels", false))
                PUSH(axes, integer(axis));
    return axes.count ? axis_set(axes, rank) : axis_range(0, rank, rank);
}

static Tensor *build_mean_variance_norm(Call *call) {
    Tensor *x = input(call, 0);
    Standardized standard = standardize(call, x, statistic_axes(call, x->shape.rank));
    Expr *centred = sub(element(widened(x)), broadcast_element(standard.mean, x->shape));
    if (!flag_attribute(call, "normalize_variance", true))
        return map(x->shape, cast(x->type, centred));
    Expr *deviation = unary(OP_SQRT, element(standard.variance));
    Expr *epsilon = like(deviation, float_attribute(call, "epsilon", 1e-9));
    Tensor *divisor = map(standard.mean->shape, add(deviation, epsilon));
    return map(x->shape, cast(x->type, divide(centred, broadcast_element(divisor, x->shape))));
}

static Tensor *build_lp_norm(Call *call) {
    Tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", -1, x->shape.rank);
    int64_t order = int_attribute(call, "p", 2);
    if (order != 1 && order != 2)
        fail("'p' must be 1 or 2");
    Expr *value = element(widened(x));
    Tensor *sums = reduce_axes(OP_ADD, x->shape, axis_range(axis, axis + 1, x->shape.rank),
                               order == 1 ? unary(OP_ABS, value) : mul(value, value));
    Tensor *norms = order == 1 ? sums : map(sums->shape, unary(OP_SQRT, element(sums)));
    Expr *norm = broadcast_element(norms, x->shape);
    return map(x->shape,
               cast(x->type, choose(equal(norm, like(norm, 0)), norm, divide(value, norm))));
}

// The usual exponents need only square roots, which are far faster than a general power.
static Expr *to_power(Expr *base, double exponent) {
    Expr *root = unary(OP_SQRT, base);
    if (exponent == 0.75)
        return mul(root, unary(OP_SQRT, root));
    return exponent == 0.5 ? root : binary(OP_POW, base, like(base, exponent));
}

static Tensor *build_local_response_norm(Call *call) {
    Tensor *x = widened(input_of_rank(call, 0, 2, MAX_RANK));
    Expr *size = size_attribute(call, "size");
    // With the padding in memory, the window needs no test for the ends.
    Dims padded = dims_with(x->shape, 1, add(x->shape.at[1], plus(size, -1)));
    Dims source = index_over(padded);
    source.at[1] = plus(source.at[1], -((size->lo - 1) / 2));
    Expr *neighbour = load_if(within(source.at[1], x->shape.at[1]), x, source);
    Tensor *squares = map(padded, mul(neighbour, neighbour));
    Dims i = index_over(x->shape);
    Expr *channel = add(i.at[1], reduction_over(DIMS(size)).at[0]);
    Expr *sum =
        element(reduce(OP_ADD, x->shape, DIMS(size), load(squares, dims_with(i, 1, channel))));
    Expr *base =
        multiply_add(sum, like(sum, float_attribute(call, "alpha", 1e-4) / (double)size->lo),
                     like(sum, float_attribute(call, "bias", 1)));
    Expr *value = divide(element(x), to_power(base, float_attribute(call, "beta", 0.75)));
    return map(x->shape, cast(input(call, 0)->type, value));
}

const Operator normalize_operators[] = {
    {"BatchNormalization", build_batch_norm},
    {"GroupNormalization", build_group_norm},
    {"InstanceNormalization", build_instance_norm},
    {"LRN", build_local_response_norm},
    {"LayerNormalization", build_layer_norm},
    {"LogSoftmax", build_softmax, true},
    {"LpNormalization", build_lp_norm},
    {"MeanVarianceNormalization", build_mean_variance_norm},
    {"RMSNormalization", build_rms_norm},
    {"Softmax", build_softmax, false},
    {0},
};
