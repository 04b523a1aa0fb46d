// Convolutions.
#include "compiler/tensorlib/convolution.h"
#include "compiler/onnx/ops/common.h"
#include "compiler/onnx/ops/nn/window.h"
#include "compiler/tensorlib/interpolate.h"

static Expr *read_groups(const Call *call, const char *name) {
    int64_t groups = int_attribute(call, name, 1);
    if (groups < 1 || groups > MAX_EXTENT)
        fail("'%s' must be between 1 and %d", name, MAX_EXTENT);
    return integer(groups);
}

static void label_with_kernel(const char *name, Dims kernel) {
    Strings sizes = {0};
    for (int axis = 0; dims_are_static(kernel) && axis < kernel.rank; axis++)
        PUSH(sizes, expr_text(kernel.at[axis]));
    cursor()->label = format("%s%s", name, join(sizes, "x"));
}

Tensor *convolve(const Call *call, Tensor *x, Tensor *weights) {
    Window window = read_window(call, x->shape, dims_from(weights->shape, 2));
    Expr *groups = read_groups(call, "group");
    label_with_kernel(is_depthwise(weights, groups) ? "depthwise" : "conv", window.kernel);
    return convolution(x, weights, &window, groups);
}

static Tensor *add_bias(const Call *call, int position, Tensor *sums) {
    Tensor *bias = optional_input(call, position);
    Expr *value = element(sums);
    if (bias)
        value = add(value, cast(sums->type, element_along(bias, sums->shape, 1)));
    return map(sums->shape, cast(input(call, 0)->type, value));
}

static Tensor *build_conv(Call *call) {
    return add_bias(call, 2, convolve(call, input_of_rank(call, 0, 3, MAX_RANK), input(call, 1)));
}

// ---- Transposed convolution
//
// It is an ordinary convolution whose output channels also count the places, or phases, to which
// one input pixel writes. So nothing is multiplied by the zeros that the definition inserts.

// How the ordinary convolution's output channels split: groups, then phases, then the rest.
static Dims phased_channels(const Tensor *weights, Expr *groups, Dims phases) {
    return dims_join(dims_join(DIMS(groups), phases), DIMS(weights->shape.at[1]));
}

static Expr *phased_channel(Dims channels, Expr *channel, Dims phase) {
    Expr *per_group = channels.at[channels.rank - 1];
    Dims index = dims_join(DIMS(divide(channel, per_group)), phase);
    return flatten_index(dims_join(index, DIMS(modulo(channel, per_group))), channels);
}

// Each phase takes every `phases`-th tap of the kernel, backwards.
static Tensor *phased_weights(Tensor *weights, Dims channels, Dims taps) {
    Expr *inputs = share_of(weights->shape.at[0], channels.at[0]);
    Dims shape = dims_join(DIMS(element_count(channels), inputs), taps);
    Dims i = index_over(shape);
    Dims channel = unflatten_index(i.at[0], channels);
    Dims source = DIMS(add(mul(channel.at[0], inputs), i.at[1]), channel.at[channels.rank - 1]);
    for (int axis = 0; axis < taps.rank; axis++) {
        Expr *tap = sub(plus(taps.at[axis], -1), i.at[2 + axis]);
        dims_push(&source, add(channel.at[1 + axis], mul(tap, channels.at[1 + axis])));
    }
    return map(shape, load(weights, source));
}

static bool has_equal_phases(const Window *window) {
    for (int axis = 0; axis < window->kernel.rank; axis++) {
        Expr *stride = window->strides.at[axis];
        if (!is_value(modulo(window->kernel.at[axis], stride), 0) ||
            !(is_value(stride, 1) || is_value(window->dilations.at[axis], 1)))
            return false;
    }
    return true;
}

// One phase for each position within a stride. The result is a view that interleaves them.
static Tensor *interleave_phases(Tensor *x, Tensor *weights, const Window *window, Expr *groups,
                                 Dims shape) {
    Window inner = pointwise_window(window->output);
    inner.dilations = window->dilations;
    Dims i = index_over(shape);
    Dims place = {0};
    Dims phase = {0};
    for (int axis = 0; axis < window->kernel.rank; axis++) {
        Expr *stride = window->strides.at[axis];
        Expr *offset = modulo(window->before.at[axis], stride);
        inner.kernel.at[axis] = divide(window->kernel.at[axis], stride);
        inner.output.at[axis] = ceil_divide(add(window->input.at[axis], offset), stride);
        Expr *halo = plus(window_span(&inner, axis), -1);
        inner.before.at[axis] = sub(halo, divide(window->before.at[axis], stride));
        inner.after.at[axis] =
            sub(add(inner.output.at[axis], halo), add(inner.input.at[axis], inner.before.at[axis]));
        dims_push(&place, divide(add(i.at[2 + axis], offset), stride));
        dims_push(&phase, modulo(add(i.at[2 + axis], offset), stride));
    }
    Dims channels = phased_channels(weights, groups, window->strides);
    Tensor *sums = convolution(x, phased_weights(weights, channels, inner.kernel), &inner, groups);
    return map(shape, load(sums, dims_join(DIMS(i.at[0], phased_channel(channels, i.at[1], phase)),
                                           place)));
}

// One phase for each tap. The result adds up those that land on the same pixel.
static Tensor *overlap_taps(Tensor *x, Tensor *weights, const Window *window, Expr *groups,
                            Dims shape) {
    Window inner = pointwise_window(window->output);
    Dims channels = phased_channels(weights, groups, window->kernel);
    Tensor *products =
        convolution(x, phased_weights(weights, channels, inner.kernel), &inner, groups);
    Dims i = index_over(shape);
    Cover cover = windows_covering(window, dims_from(i, 2));
    Dims source = DIMS(i.at[0], phased_channel(channels, i.at[1], cover.tap));
    return reduce(OP_ADD, shape, cover.extents,
                  load_if(cover.exists, products, dims_join(source, cover.place)));
}

static Tensor *build_conv_transpose(Call *call) {
    Tensor *x = input_of_rank(call, 0, 3, MAX_RANK);
    Tensor *weights = input(call, 1);
    Window window = read_transposed_window(call, x->shape, dims_from(weights->shape, 2));
    Expr *groups = read_groups(call, "group");
    label_with_kernel("conv_transpose", window.kernel);
    Dims shape = dims_join(DIMS(x->shape.at[0], mul(weights->shape.at[1], groups)), window.input);
    return add_bias(call, 2,
                    has_equal_phases(&window)
                        ? interleave_phases(x, weights, &window, groups, shape)
                        : overlap_taps(x, weights, &window, groups, shape));
}

static Tensor *build_col2im(Call *call) {
    Tensor *columns = input_of_rank(call, 0, 3, 3);
    Dims block = extents_input(call, 2);
    Expr *taps = element_count(block);
    Expr *channels = as_extent(divide(columns->shape.at[1], taps), columns->shape.at[1]);
    same_extent(columns->shape.at[1], mul(channels, taps), "a column and the channels' blocks");
    Dims shape = dims_join(DIMS(columns->shape.at[0], channels), extents_input(call, 1));
    Window window = read_window(call, shape, block);
    same_extent(columns->shape.at[2], element_count(window.output),
                "the numbers of columns and of blocks");
    Dims i = index_over(shape);
    Cover cover = windows_covering(&window, dims_from(i, 2));
    Dims source = DIMS(i.at[0], add(mul(i.at[1], taps), flatten_index(cover.tap, block)),
                       flatten_index(cover.place, window.output));
    return reduce(OP_ADD, shape, cover.extents, load_if(cover.exists, columns, source));
}

// ---- Deformable convolution

// What each window reads, with its taps as extra channels: [batch, channels * taps, output...].
static Tensor *displaced_taps(const Call *call, const Window *window) {
    Tensor *x = widened(input(call, 0));
    Tensor *offsets = input(call, 2);
    Tensor *mask = optional_input(call, 4);
    Expr *groups = read_groups(call, "offset_group");
    Expr *taps = element_count(window->kernel);
    Dims shape = dims_join(DIMS(x->shape.at[0], mul(x->shape.at[1], taps)), window->output);
    int rank = window->kernel.rank;
    expect_shape(offsets, dims_with(shape, 1, times(mul(groups, taps), rank)), "offsets");
    if (mask)
        expect_shape(mask, dims_with(shape, 1, mul(groups, taps)), "mask values");
    // The channels of one group share their offsets, so they get an axis of their own.
    Expr *share = share_of(x->shape.at[1], groups);
    Dims split = dims_join(DIMS(shape.at[0], groups, share, taps), window->output);
    Dims i = index_over(split);
    Expr *entry = add(mul(i.at[1], taps), i.at[3]);
    Dims place = dims_join(DIMS(i.at[0], entry), dims_from(i, 4));
    Dims point = input_position(window, dims_from(i, 4), unflatten_index(i.at[3], window->kernel));
    for (int axis = 0; axis < rank; axis++) {
        Expr *offset = load(offsets, dims_with(place, 1, plus(times(entry, rank), axis)));
        point.at[axis] = add(cast(x->type, point.at[axis]), cast(x->type, offset));
    }
    Expr *value = sample(&(Sampler){x, FILTER_LINEAR, BORDER_ZEROS, OP_ADD},
                         DIMS(i.at[0], add(mul(i.at[1], share), i.at[2])), point);
    return reshape(map(split, mask ? mul(value, cast(x->type, load(mask, place))) : value), shape);
}

static Tensor *build_deform_conv(Call *call) {
    Tensor *weights = input_of_rank(call, 1, 3, MAX_RANK);
    Window window = read_window(call, input(call, 0)->shape, dims_from(weights->shape, 2));
    Window inner = pointwise_window(window.output);
    Dims rows = DIMS(weights->shape.at[0], element_count(dims_from(weights->shape, 1)));
    return add_bias(call, 3,
                    convolution(displaced_taps(call, &window),
                                reshape(weights, dims_join(rows, inner.kernel)), &inner,
                                read_groups(call, "group")));
}

const Operator convolution_operators[] = {
    {"Col2Im", build_col2im},
    {"Conv", build_conv},
    {"ConvTranspose", build_conv_transpose},
    {"DeformConv", build_deform_conv},
    {0},
};
