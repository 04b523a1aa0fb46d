#include "compiler/onnx/ops/nn/slide.h"

Window pointwise_window(Dims image) {
    Dims ones = dims_filled(image.rank, integer(1));
    Dims zeros = dims_filled(image.rank, integer(0));
    return (Window){image, image, ones, ones, ones, zeros, zeros};
}

Expr *share_of(Expr *channels, Expr *groups) {
    Expr *share = divide(channels, groups);
    require(equal(mul(share, groups), channels), "%s channels do not divide into %s groups",
            expr_text(channels), expr_text(groups));
    return share;
}

bool is_depthwise(const Tensor *weights, const Expr *groups) {
    return groups->lo > 1 && is_value(weights->shape.at[1], 1);
}

static Tensor *zero_padded(Tensor *x, const Window *window) {
    Dims shape = x->shape;
    for (int axis = 0; axis < window->input.rank; axis++)
        shape.at[2 + axis] =
            add(shape.at[2 + axis], add(window->before.at[axis], window->after.at[axis]));
    if (dims_equal(shape, x->shape) && dims_equal(window->before, window->after))
        return x;
    Dims index = index_over(shape);
    for (int axis = 0; axis < window->input.rank; axis++)
        index.at[2 + axis] = sub(index.at[2 + axis], window->before.at[axis]);
    return map(shape, load_if(index_within(index, x->shape), x, index));
}

// Each output channel reads one input channel, so there is no matrix product to speak of.
static Tensor *depthwise(Tensor *x, Tensor *weights, const Window *window, Expr *multiplier) {
    Dims shape = dims_join(DIMS(x->shape.at[0], weights->shape.at[0]), window->output);
    Dims i = index_over(shape);
    Dims tap = reduction_over(window->kernel);
    Dims place = input_position(window, dims_from(i, 2), tap);
    Expr *pixel = load_if(index_within(place, window->input), x,
                          dims_join(DIMS(i.at[0], divide(i.at[1], multiplier)), place));
    return reduce(OP_ADD, shape, window->kernel,
                  mul(pixel, load(weights, dims_join(DIMS(i.at[1], integer(0)), tap))));
}

static Tensor *grouped(Tensor *x, Tensor *weights, const Window *window, Expr *groups,
                       Expr *per_group) {
    // The group is an axis of its own, unless there is only one.
    bool is_split = !is_value(groups, 1);
    Dims channels = is_split ? DIMS(groups, per_group) : DIMS(per_group);
    Dims shape = dims_join(dims_join(DIMS(x->shape.at[0]), channels), window->output);
    Dims extents = dims_from(weights->shape, 1);
    Dims i = index_over(shape);
    Dims k = reduction_over(extents);
    Expr *group = is_split ? i.at[1] : integer(0);
    Dims place = padded_position(window, dims_from(i, 1 + channels.rank), dims_from(k, 1));
    Dims pixel = dims_join(DIMS(i.at[0], add(mul(group, extents.at[0]), k.at[0])), place);
    Dims weight = dims_join(DIMS(add(mul(group, per_group), i.at[channels.rank])), k);
    Tensor *sums =
        contract(shape, extents, load(zero_padded(x, window), pixel), load(weights, weight));
    return reshape(sums, dims_join(DIMS(x->shape.at[0], weights->shape.at[0]), window->output));
}

// ---- Windows that mostly cover padding, as widely dilated ones do
//
// Each tap is a pointwise convolution of its own, over just the pixels that it meets.

typedef struct {
    Dims tap;
    Dims first, count; // of the outputs for which it lies in the input
} Reach;

typedef LIST(Reach) Reaches;

static Reach reach_of(const Window *window, Dims tap) {
    Reach reach = {tap};
    Dims start = input_position(window, dims_filled(tap.rank, integer(0)), tap);
    for (int axis = 0; axis < tap.rank; axis++) {
        Expr *stride = window->strides.at[axis];
        Expr *first = maximum(ceil_divide(negate(start.at[axis]), stride), integer(0));
        Expr *stop = minimum(ceil_divide(sub(window->input.at[axis], start.at[axis]), stride),
                             window->output.at[axis]);
        dims_push(&reach.first, first);
        dims_push(&reach.count, maximum(sub(stop, first), integer(0)));
    }
    return reach;
}

// Empty if the ordinary form is as good. Without dilation, that may become Winograd's.
static Reaches sparse_reaches(const Tensor *weights, const Window *window) {
    enum { FEWEST_CHANNELS = 16, MOST_TAPS = 128, MOST_PRODUCTS = 12 };
    Reaches reaches = {0};
    Expr *taps = element_count(window->kernel);
    if (!is_constant(taps) || taps->lo > MOST_TAPS || !dims_are_static(window->input) ||
        weights->shape.at[1]->lo < FEWEST_CHANNELS)
        return reaches;
    double useful = 0;
    for (int64_t i = 0; i < taps->lo; i++) {
        Reach reach = reach_of(window, unflatten_index(integer(i), window->kernel));
        if (is_value(element_count(reach.count), 0))
            continue;
        useful += typical_count(reach.count);
        PUSH(reaches, reach);
    }
    double share = is_value(element_count(window->dilations), 1) ? 0.4 : 0.7;
    bool pays = useful < share * (double)taps->lo * typical_count(window->output);
    return pays && reaches.count <= MOST_PRODUCTS ? reaches : (Reaches){0};
}

static Tensor *tap_by_tap(Tensor *x, Tensor *weights, const Window *window, Expr *groups,
                          Reaches reaches) {
    Dims shape = dims_join(DIMS(x->shape.at[0], weights->shape.at[0]), window->output);
    Expr *sum = NULL;
    FOR_EACH (reach, reaches) {
        Window inner = pointwise_window(reach.count);
        Dims met = dims_join(dims_slice(x->shape, 0, 2), reach.count);
        Dims filter = dims_join(dims_slice(weights->shape, 0, 2), inner.kernel);
        Dims place = dims_from(index_over(met), 2);
        Dims at = index_over(shape);
        for (int axis = 0; axis < place.rank; axis++) {
            place.at[axis] = add(place.at[axis], reach.first.at[axis]);
            at.at[2 + axis] = sub(at.at[2 + axis], reach.first.at[axis]);
        }
        Tensor *pixels = map(met, load(x, dims_join(dims_slice(index_over(met), 0, 2),
                                                    input_position(window, place, reach.tap))));
        Tensor *matrix =
            map(filter, load(weights, dims_join(dims_slice(index_over(filter), 0, 2), reach.tap)));
        Tensor *part = grouped(pixels, matrix, &inner, groups, divide(shape.at[1], groups));
        Expr *term = load_if(index_within(at, part->shape), part, at);
        sum = sum ? add(sum, term) : term;
    }
    return map(shape, sum);
}

// ---- Wide windows with few output channels, such as an image's colours
//
// The channels would fill only part of a vector. So the taps along the last axis count as channels
// too, and each output then adds up its share of its neighbours' results.

static bool has_few_outputs(const Tensor *weights, const Window *window, const Expr *groups) {
    enum { FEW = 4, WIDE = 5, DEEP = 32 };
    int last = window->kernel.rank - 1;
    Dims shape = weights->shape;
    return is_value(groups, 1) && dims_are_static(shape) && shape.at[0]->lo > 1 &&
           shape.at[0]->lo <= FEW && window->kernel.at[last]->lo >= WIDE &&
           is_value(window->strides.at[last], 1) &&
           element_count(dims_slice(shape, 1, 2 + last))->lo >= DEEP;
}

static Tensor *taps_as_channels(Tensor *x, Tensor *weights, const Window *window) {
    int last = window->kernel.rank - 1;
    Expr *channels = weights->shape.at[0];
    Dims taps = dims_from(window->kernel, last);
    Window inner = *window;
    inner.kernel.at[last] = integer(1);
    inner.before.at[last] = inner.after.at[last] = integer(0);
    inner.output.at[last] = inner.input.at[last];
    Dims filter = dims_join(DIMS(mul(taps.at[0], channels), weights->shape.at[1]), inner.kernel);
    Dims source = index_over(filter);
    source.at[2 + last] = divide(source.at[0], channels);
    source.at[0] = modulo(source.at[0], channels);
    Tensor *parts =
        grouped(x, map(filter, load(weights, source)), &inner, integer(1), filter.at[0]);

    Dims shape = dims_join(DIMS(x->shape.at[0], channels), window->output);
    Dims i = index_over(shape);
    Expr *tap = reduction_over(taps).at[0];
    i.at[1] = add(mul(tap, channels), i.at[1]);
    i.at[2 + last] =
        sub(add(i.at[2 + last], mul(tap, window->dilations.at[last])), window->before.at[last]);
    return reduce(OP_ADD, shape, taps,
                  load_if(within(i.at[2 + last], inner.input.at[last]), parts, i));
}

Tensor *slide(Tensor *x, Tensor *weights, const Window *window, Expr *groups) {
    Expr *per_group = share_of(weights->shape.at[0], groups);
    same_extent(x->shape.at[1], mul(weights->shape.at[1], groups),
                "the input's channels and the weights'");
    x = contraction_operand(x);
    weights = contraction_operand(weights);
    if (is_depthwise(weights, groups))
        return depthwise(x, weights, window, per_group);
    Reaches reaches = sparse_reaches(weights, window);
    if (reaches.count)
        return tap_by_tap(x, weights, window, groups, reaches);
    return has_few_outputs(weights, window, groups)
               ? taps_as_channels(x, weights, window)
               : grouped(x, weights, window, groups, per_group);
}
