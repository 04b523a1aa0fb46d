// The gradient of a convolution's input is a convolution too: of the result's gradient, with the
// filters reversed and their two kinds of channel swapped. With a stride, the input's pixels fall
// into phases, and each phase is reached by only some taps. So each gets a convolution of its own,
// and nothing is multiplied by the zeros that a transposed convolution would insert.
#include "compiler/tensorlib/convolution.h"
#include "compiler/gradient/sweep.h"

// The convolution for one phase. Its tap m is the original's `last - m * step`.
typedef struct {
    Window window;
    Dims last, step;
} Phase;

// Adds an axis, for the pixels at `offset` within a stride. Returns false if no tap reaches them.
static bool add_axis(Phase *phase, const Window *forward, int64_t offset) {
    int axis = phase->last.rank;
    int64_t stride = forward->strides.at[axis]->lo;
    int64_t dilation = forward->dilations.at[axis]->lo;
    int64_t padded = offset + forward->before.at[axis]->lo;
    Integers taps = {0};
    for (int64_t tap = 0; tap < forward->kernel.at[axis]->lo; tap++)
        if ((padded - tap * dilation) % stride == 0)
            PUSH(taps, tap);
    if (!taps.count)
        return false;
    int64_t step = taps.count > 1 ? taps.at[1] - taps.at[0] : stride;
    dims_push(&phase->last, integer(LAST(taps)));
    dims_push(&phase->step, integer(step));
    Window *window = &phase->window;
    window->kernel.at[axis] = integer(taps.count);
    window->dilations.at[axis] = integer(taps.count > 1 ? step * dilation / stride : 1);
    window->output.at[axis] = ceil_divide(plus(forward->input.at[axis], -offset), integer(stride));
    window->before.at[axis] = integer((LAST(taps) * dilation - padded) / stride);
    window->after.at[axis] = sub(add(window->output.at[axis], plus(window_span(window, axis), -1)),
                                 add(window->input.at[axis], window->before.at[axis]));
    return true;
}

static Tensor *reversed_filters(const Convolution *it, const Phase *phase) {
    Expr *inputs = it->weights->shape.at[1];
    Expr *outputs = divide(it->weights->shape.at[0], it->groups);
    Dims shape = dims_join(DIMS(mul(inputs, it->groups), outputs), phase->window.kernel);
    Dims i = index_over(shape);
    Dims source =
        DIMS(add(mul(divide(i.at[0], inputs), outputs), i.at[1]), modulo(i.at[0], inputs));
    for (int axis = 0; axis < phase->last.rank; axis++)
        dims_push(&source, sub(phase->last.at[axis], mul(i.at[2 + axis], phase->step.at[axis])));
    return map(shape, load(it->weights, source));
}

// One element of the input's gradient, for the phases that begin with the axes that `phase` has.
static Expr *interleave(const Convolution *it, Tensor *gradient, Phase phase) {
    const Window *forward = &it->window;
    Dims i = index_over(it->x->shape);
    int axis = phase.last.rank;
    if (axis == forward->kernel.rank) {
        Tensor *sums =
            convolution(gradient, reversed_filters(it, &phase), &phase.window, it->groups);
        Expr *inside = boolean(true);
        for (int a = 0; a < axis; a++) {
            i.at[2 + a] = divide(i.at[2 + a], forward->strides.at[a]);
            if (mul(sums->shape.at[2 + a], forward->strides.at[a]) != it->x->shape.at[2 + a])
                inside = both(inside, less(i.at[2 + a], sums->shape.at[2 + a]));
        }
        return load_if(inside, sums, i);
    }
    Exprs options = {0};
    for (int64_t offset = 0; offset < forward->strides.at[axis]->lo; offset++) {
        Phase longer = phase;
        PUSH(options, add_axis(&longer, forward, offset) ? interleave(it, gradient, longer)
                                                         : number(gradient->type, 0));
    }
    return pick(modulo(i.at[2 + axis], forward->strides.at[axis]), options);
}

Tensor *convolution_input_gradient(const Convolution *it, Tensor *gradient) {
    enum { MOST_PHASES = 16 };
    const Window *forward = &it->window;
    if (!dims_are_static(it->weights->shape) || !dims_are_static(forward->before) ||
        !dims_are_static(forward->strides) || !dims_are_static(forward->dilations) ||
        element_count(forward->strides)->lo > MOST_PHASES)
        return NULL;
    Dims shape = dims_join(DIMS(it->x->shape.at[0], it->weights->shape.at[0]), forward->output);
    Phase start = {pointwise_window(forward->output)};
    return shared_map(&(Table){0}, it->x->shape, interleave(it, reshape(gradient, shape), start));
}
