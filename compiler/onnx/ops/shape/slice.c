// Cutting tensors apart and joining them.
#include "compiler/onnx/ops/common.h"

#include <inttypes.h>

typedef struct {
    Expr *start, *stop, *step;
} Range;

// Clamps the range's start to the axis, and returns how many elements it takes.
static Expr *fit_range(Range *range, Expr *extent) {
    require(differ(range->step, integer(0)), "a step is zero");
    Expr *backwards = less(range->step, integer(0));
    Expr *shift = cast(TYPE_I64, backwards);
    Expr *last = sub(extent, shift);
    Expr *far = integer(BEYOND_ANY_AXIS);
    Expr *start = wrap_index(clamp(range->start, negate(far), far), extent);
    Expr *stop = wrap_index(clamp(range->stop, negate(far), far), extent);
    range->step = clamp(range->step, negate(far), far);
    range->start = clamp(start, integer(0), last);
    bool reaches_end = range->stop->lo >= MIN(MAX(extent->hi, MAX_EXTENT), BEYOND_ANY_AXIS);
    stop = reaches_end ? last : clamp(stop, negate(shift), last);
    Expr *span = choose(backwards, sub(range->start, stop), sub(stop, range->start));
    return as_extent(maximum(ceil_divide(span, unary(OP_ABS, range->step)), integer(0)), extent);
}

// The variant is the opset from which the ranges are inputs.
static Tensor *build_slice(Call *call) {
    Tensor *x = input(call, 0);
    Dims shape = x->shape;
    Exprs starts, stops, axes, steps;
    int since = call->row->variant;
    fork_on_length(call, 1, shape.rank);
    bool has_starts = integer_list(call, "starts", 1, since, &starts);
    for (int position = 2; position <= 4; position++)
        fix_length(call, position, starts.count);
    if (!has_starts || !integer_list(call, "ends", 2, since, &stops))
        fail("the starts or the ends are missing");
    if (!integer_list(call, "axes", 3, since, &axes))
        axes = every_axis(starts.count);
    bool has_steps = integer_list(call, "steps", 4, since, &steps);
    if (stops.count != starts.count || axes.count != starts.count ||
        (has_steps && steps.count != starts.count))
        fail("the starts, ends, axes and steps differ in length");
    Dims ones = dims_filled(shape.rank, integer(1));
    Dims start = spread_over_axes(axes, starts.at, dims_filled(shape.rank, integer(0)));
    Dims stop = spread_over_axes(axes, stops.at, dims_filled(shape.rank, integer(INT64_MAX)));
    Dims step = has_steps ? spread_over_axes(axes, steps.at, ones) : ones;
    AxisSet sliced = axis_set(axes, shape.rank);
    Dims index = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        Range range = {start.at[axis], stop.at[axis], step.at[axis]};
        if (!is_false(sliced.has[axis]))
            shape.at[axis] = fit_range(&range, shape.at[axis]);
        dims_push(&index, add(range.start, mul(axis_variable(axis, shape.at[axis]), range.step)));
    }
    return map(shape, load(x, index));
}

static Tensor *build_split(Call *call) {
    Tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, x->shape.rank);
    Expr *total = x->shape.at[axis];
    int count = call->outputs.count;
    int64_t declared = int_attribute(call, "num_outputs", count);
    if (declared != count)
        fail("'num_outputs' is %" PRId64 ", but the node has %d outputs", declared, count);
    Exprs sizes;
    fix_length(call, 1, count);
    if (!integer_list(call, "split", 1, optional_input(call, 1) ? 1 : 13, &sizes) || !sizes.count) {
        Expr *size = ceil_divide(total, integer(count));
        for (int i = 0; i < count; i++)
            PUSH(sizes, i < count - 1 ? size : sub(total, times(size, count - 1)));
    }
    if (sizes.count != count)
        fail("%d sizes are given for %d outputs", sizes.count, count);
    Expr *start = integer(0);
    FOR_EACH (size, sizes) {
        Expr *extent = as_extent(size, total);
        set_output(call, size_index, slice_axis(x, axis, start, extent));
        start = add(start, extent);
    }
    same_extent(start, total, "the sum of the sizes and the axis");
    return NULL;
}

static Tensor *build_concat(Call *call) {
    Tensor *first = input(call, 0);
    Tensors parts = {0};
    for (int i = 0; i < call->inputs.count; i++) {
        Tensor *part = input(call, i);
        // PyTorch joins an empty vector with a tensor of any shape.
        if (part->shape.rank != 1 || !tensor_is_empty(part))
            PUSH(parts, part);
    }
    return parts.count ? concat(parts, axis_attribute(call, "axis", 1, parts.at[0]->shape.rank))
                       : first;
}

const Operator slice_operators[] = {
    {"Concat", build_concat},
    {"DynamicSlice", build_slice, 1},
    {"Slice", build_slice, 10},
    {"Split", build_split},
    {0},
};
