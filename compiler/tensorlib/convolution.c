#include "compiler/tensorlib/convolution.h"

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

// A window of codes must stay a window, to be found and multiplied as float32.
static Tensor *sum_of_taps(Dims shape, const Window *window, Expr *term) {
    bool has_several = element_count(window->kernel)->lo > 1;
    return (has_several ? reduce_in_loop : reduce)(OP_ADD, shape, window->kernel, term);
}

// Each output channel reads one input channel, so there is no matrix product to speak of.
static Tensor *depthwise(Tensor *x, Tensor *weights, const Window *window) {
    Dims shape = dims_join(DIMS(x->shape.at[0], weights->shape.at[0]), window->output);
    Dims i = index_over(shape);
    Dims tap = reduction_over(window->kernel);
    Dims place = input_position(window, dims_from(i, 2), tap);
    Expr *pixel =
        load_if(index_within(place, window->input), x, dims_join(dims_slice(i, 0, 2), place));
    return sum_of_taps(shape, window,
                       mul(pixel, load(weights, dims_join(DIMS(i.at[1], integer(0)), tap))));
}

// The several outputs of each input channel get an axis of their own, so that vectors can still run
// along the input's channels. The weights are copied to suit that.
static Tensor *multiplied(Tensor *x, Tensor *weights, const Window *window, Expr *multiplier) {
    Dims stored = dims_join(dims_join(DIMS(multiplier), window->kernel), DIMS(x->shape.at[1]));
    Dims j = index_over(stored);
    Expr *channel = add(mul(j.at[j.rank - 1], multiplier), j.at[0]);
    Tensor *filters = map(
        stored, load(weights, dims_join(DIMS(channel, integer(0)), dims_slice(j, 1, j.rank - 1))));
    filters->layout.is_fixed = true;

    Dims shape = dims_join(DIMS(x->shape.at[0], x->shape.at[1], multiplier), window->output);
    Dims i = index_over(shape);
    Dims tap = reduction_over(window->kernel);
    Dims place = input_position(window, dims_from(i, 3), tap);
    Expr *pixel =
        load_if(index_within(place, window->input), x, dims_join(dims_slice(i, 0, 2), place));
    Expr *weight = load(filters, dims_join(dims_join(DIMS(i.at[2]), tap), DIMS(i.at[1])));
    return reshape(sum_of_taps(shape, window, mul(pixel, weight)),
                   dims_join(DIMS(x->shape.at[0], weights->shape.at[0]), window->output));
}

Tensor *direct_convolution(Tensor *x, Tensor *weights, const Window *window, Expr *groups) {
    Expr *per_group = divide(weights->shape.at[0], groups);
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
    if (sums->producer->kind == NODE_CONTRACT) {
        Convolution *remembered = NEW(Convolution);
        *remembered = (Convolution){x, weights, *window, groups, shape, i};
        sums->producer->convolution = remembered;
    }
    return reshape(sums, dims_join(DIMS(x->shape.at[0], weights->shape.at[0]), window->output));
}

const Convolution *reindexed_convolution(const Convolution *it, Dims index) {
    if (!it)
        return NULL;
    Convolution *moved = NEW(Convolution);
    *moved = *it;
    for (int axis = 0; axis < it->index.rank; axis++)
        moved->index.at[axis] = substitute_index(it->index.at[axis], index);
    return moved;
}

Tensor *convolution(Tensor *x, Tensor *weights, const Window *window, Expr *groups) {
    Expr *per_group = share_of(weights->shape.at[0], groups);
    same_extent(x->shape.at[1], mul(weights->shape.at[1], groups),
                "the input's channels and the weights'");
    x = contraction_operand(x);
    weights = contraction_operand(weights);
    if (!is_depthwise(weights, groups) || per_group->lo > groups->lo)
        return direct_convolution(x, weights, window, groups);
    return is_value(per_group, 1) ? depthwise(x, weights, window)
                                  : multiplied(x, weights, window, per_group);
}
