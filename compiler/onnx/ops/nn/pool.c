// Pooling over windows, and over whole images.
#include "compiler/onnx/ops/common.h"
#include "compiler/onnx/ops/nn/window.h"

typedef struct {
    Window window;
    Dims shape;     // of the result
    Dims source;    // the input's index, for the result's index and the tap
    Expr *inside;   // whether that is not padding
    Expr *value;    // the input there, or zero
    bool overhangs; // a last window may reach beyond the padding
} Pool;

// Whether a place along the axis is not padding. The simplifier cannot tell that an open size
// leaves room for the last window.
static Expr *is_in_input(const Pool *pool, int axis, Expr *place) {
    const Window *window = &pool->window;
    bool may_pass_end = pool->overhangs || !is_value(window->after.at[axis], 0);
    return both(at_most(integer(0), place),
                may_pass_end ? less(place, window->input.at[axis]) : boolean(true));
}

static Pool read_pool(const Call *call) {
    Tensor *x = input_of_rank(call, 0, 3, MAX_RANK);
    required_attribute(call, "kernel_shape");
    Pool pool = {.window = read_window(call, x->shape,
                                       spatial_attribute(call, "kernel_shape", x->shape.rank - 2))};
    pool.shape = dims_join(dims_slice(x->shape, 0, 2), pool.window.output);
    Dims i = index_over(pool.shape);
    Dims place = input_position(&pool.window, dims_from(i, 2), reduction_over(pool.window.kernel));
    pool.source = dims_join(dims_slice(i, 0, 2), place);
    pool.overhangs = flag_attribute(call, "ceil_mode", false);
    pool.inside = boolean(true);
    for (int axis = 0; axis < place.rank; axis++)
        pool.inside = both(pool.inside, is_in_input(&pool, axis, place.at[axis]));
    pool.value = load_if(pool.inside, x, pool.source);
    return pool;
}

// Whether a pass along each axis in turn reads far less than whole windows do.
static bool pays_to_separate(const Pool *pool, Dims shape) {
    enum { SHORTEST_SIDE = 5, LEAST_GAIN = 2 };
    Dims kernel = pool->window.kernel;
    bool is_large = false;
    double reads = 0;
    for (int axis = 0; axis < kernel.rank; axis++) {
        is_large |= kernel.at[axis]->lo >= SHORTEST_SIDE;
        shape.at[2 + axis] = pool->shape.at[2 + axis];
        reads += typical_count(shape) * (double)kernel.at[axis]->lo;
    }
    return is_large && LEAST_GAIN * reads < typical_count(shape) * typical_count(kernel);
}

// The maximum or the sum of each window, one axis at a time.
static Tensor *pool_by_axes(const Pool *pool, Op combine, Tensor *x) {
    const Window *window = &pool->window;
    for (int axis = 0; axis < window->kernel.rank; axis++) {
        Dims shape = dims_with(x->shape, 2 + axis, window->output.at[axis]);
        Dims i = index_over(shape);
        Dims taps = DIMS(window->kernel.at[axis]);
        Dims tap = dims_filled(window->kernel.rank, reduction_over(taps).at[0]);
        Expr *place = input_position(window, dims_from(i, 2), tap).at[axis];
        Expr *inside = is_in_input(pool, axis, place);
        Expr *value = load_if(inside, x, dims_with(i, 2 + axis, place));
        x = reduce(combine, shape, taps,
                   combine == OP_MAX ? choose(inside, value, lowest(x->type)) : value);
    }
    return x;
}

static Dims with_spatial_axes_reversed(Dims dims) {
    Dims reversed = dims;
    for (int axis = 2; axis < dims.rank; axis++)
        reversed.at[axis] = dims.at[dims.rank + 1 - axis];
    return reversed;
}

// The position in the input of each window's first largest element.
static Tensor *positions_of_largest(const Call *call, const Pool *pool, Tensor *largest) {
    Dims from = input(call, 0)->shape;
    Expr *is_largest = both(pool->inside, either(equal(pool->value, element(largest)),
                                                 differ(pool->value, pool->value)));
    Expr *candidate = choose(is_largest, flatten_index(pool->source, from), highest(TYPE_I64));
    Tensor *first = reduce(OP_MIN, pool->shape, pool->window.kernel, candidate);
    if (!flag_attribute(call, "storage_order", false))
        return first;
    Dims index = unflatten_index(element(first), from);
    return map(pool->shape,
               flatten_index(with_spatial_axes_reversed(index), with_spatial_axes_reversed(from)));
}

// In a pool, the first of equal elements gets the whole gradient.
static Tensor *with_first_as_winner(Tensor *largest, Tensor *x, Dims window, Expr *term) {
    return with_derivative(largest, (Derivative){gradient_of_first_maximum, x, term, window});
}

static Tensor *build_max_pool(Call *call) {
    Pool pool = read_pool(call);
    Expr *term = choose(pool.inside, pool.value, lowest(pool.value->type));
    Tensor *largest = pays_to_separate(&pool, input(call, 0)->shape)
                          ? pool_by_axes(&pool, OP_MAX, input(call, 0))
                          : reduce(OP_MAX, pool.shape, pool.window.kernel, term);
    with_first_as_winner(largest, input(call, 0), pool.window.kernel, term);
    if (wants_output(call, 1))
        set_output(call, 1, positions_of_largest(call, &pool, largest));
    return largest;
}

// How many of a window's taps along an axis fall in the input, or in the input and its padding.
static Expr *count_taps(const Pool *pool, int axis, bool with_padding) {
    const Window *window = &pool->window;
    Expr *before = window->before.at[axis];
    Expr *after = window->after.at[axis];
    if (!pool->overhangs && (with_padding || (is_value(before, 0) && is_value(after, 0))))
        return cast(TYPE_F32, window->kernel.at[axis]);
    Dims line = DIMS(window->output.at[axis]);
    Expr *start = sub(mul(index_over(line).at[0], window->strides.at[axis]), before);
    Expr *low = with_padding ? negate(before) : integer(0);
    Expr *high = add(window->input.at[axis], with_padding ? after : integer(0));
    Expr *dilation = window->dilations.at[axis];
    Expr *first = maximum(ceil_divide(sub(low, start), dilation), integer(0));
    Expr *stop = minimum(ceil_divide(sub(high, start), dilation), window->kernel.at[axis]);
    Expr *count = cast(TYPE_F32, sub(stop, first));
    // A table, since vectors cannot do this arithmetic.
    return is_constant(count) ? count
                              : load(map(line, count), DIMS(index_over(pool->shape).at[2 + axis]));
}

static Tensor *build_average_pool(Call *call) {
    Pool pool = read_pool(call);
    Type type = pool.value->type;
    Tensor *sums =
        pays_to_separate(&pool, input(call, 0)->shape)
            ? pool_by_axes(&pool, OP_ADD, widened(input(call, 0)))
            : reduce(OP_ADD, pool.shape, pool.window.kernel, cast(type_carrier(type), pool.value));
    Expr *count = number(TYPE_F32, 1);
    for (int axis = 0; axis < pool.window.kernel.rank; axis++)
        count =
            mul(count, count_taps(&pool, axis, flag_attribute(call, "count_include_pad", false)));
    return map(pool.shape, cast(type, divide(element(sums), cast(sums->type, count))));
}

static Tensor *build_global_pool(Call *call) {
    Tensor *x = input_of_rank(call, 0, 2, MAX_RANK);
    AxisSet image = axis_range(2, x->shape.rank, x->shape.rank);
    if (call->row->variant == OP_ADD)
        return mean_over(x->shape, image, element(x));
    Dims window = dims_from(x->shape, 2);
    Dims source = dims_join(dims_slice(index_over(x->shape), 0, 2), reduction_over(window));
    return with_first_as_winner(reduce_axes(OP_MAX, x->shape, image, element(x)), x, window,
                                load(x, source));
}

static Expr *lp_exponent(const Call *call, Type type) {
    double p = float_attribute(call, "p", 2);
    if (!(p > 0))
        fail("'p' must be positive");
    return number(type_carrier(type), p);
}

static Expr *lp_term(const Call *call, Expr *x) {
    Expr *p = lp_exponent(call, x->type);
    return binary(OP_POW, unary(OP_ABS, cast(p->type, x)), p);
}

static Tensor *lp_root(const Call *call, Tensor *sums) {
    return cast_tensor(input(call, 0)->type, pth_root(sums, lp_exponent(call, sums->type)));
}

static Tensor *build_lp_pool(Call *call) {
    Pool pool = read_pool(call);
    return lp_root(call, reduce(OP_ADD, pool.shape, pool.window.kernel, lp_term(call, pool.value)));
}

static Tensor *build_global_lp_pool(Call *call) {
    Tensor *x = input_of_rank(call, 0, 2, MAX_RANK);
    AxisSet image = axis_range(2, x->shape.rank, x->shape.rank);
    return lp_root(call, reduce_axes(OP_ADD, x->shape, image, lp_term(call, element(x))));
}

const Operator pool_operators[] = {
    {"AveragePool", build_average_pool},
    {"GlobalAveragePool", build_global_pool, OP_ADD},
    {"GlobalLpPool", build_global_lp_pool},
    {"GlobalMaxPool", build_global_pool, OP_MAX},
    {"LpPool", build_lp_pool},
    {"MaxPool", build_max_pool},
    {0},
};
