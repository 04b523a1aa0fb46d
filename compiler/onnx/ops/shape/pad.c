// Operators that add a border to a tensor, or take one away.
#include "compiler/onnx/ops/common.h"

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

// How much each axis grows at either end. A negative amount crops.
typedef struct {
    Dims before, after;
} Margins;

static Dims bordered_shape(Dims shape, Margins border) {
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = as_extent(
            add(shape.at[axis], add(border.before.at[axis], border.after.at[axis])), NULL);
    return shape;
}

// With a filler of zero this is one guarded load, and so a view.
static Tensor *pad_with(Tensor *x, Dims shape, Dims before, Expr *filler) {
    Dims source = index_over(shape);
    for (int axis = 0; axis < shape.rank; axis++)
        source.at[axis] = sub(source.at[axis], before.at[axis]);
    Expr *inside = index_within(source, x->shape);
    return map(shape, choose(inside, load_if(inside, x, source), filler));
}

// Brings a position that is at most `reach` outside an axis back onto it.
static Expr *fold_position(PadMode mode, Expr *position, Expr *extent, Expr *reach) {
    Expr *last = plus(extent, -1);
    if (mode == PAD_EDGE)
        return clamp(position, integer(0), last);
    if (mode == PAD_WRAP)
        return modulo(position, extent);
    bool bounces_once = is_true(less(reach, extent));
    Expr *unfolded = bounces_once ? unary(OP_ABS, position)
                                  : modulo(position, maximum(times(last, 2), integer(1)));
    return minimum(unfolded, sub(times(last, 2), unfolded));
}

// Cropping comes first, so a border repeats only what is kept.
static Tensor *pad_from_within(Tensor *x, Dims shape, Margins border, PadMode mode) {
    Dims source = index_over(shape);
    Expr *zero = integer(0);
    for (int axis = 0; axis < shape.rank; axis++) {
        Expr *before = border.before.at[axis];
        Expr *after = border.after.at[axis];
        Expr *first = maximum(negate(before), zero);
        Expr *kept = add(sub(x->shape.at[axis], first), minimum(after, zero));
        Expr *reach = maximum(maximum(before, after), zero);
        Expr *position = sub(source.at[axis], maximum(before, zero));
        if (reach != zero) {
            require(either(less(zero, kept), equal(element_count(shape), zero)),
                    "axis %d has no elements to make a border from", axis);
            position = fold_position(mode, position, kept, reach);
        }
        source.at[axis] = add(first, position);
    }
    return map(shape, load(x, source));
}

static Margins read_border(Call *call, int rank) {
    Exprs pads, axes;
    fork_on_length(call, 3, rank);
    if (!integer_list(call, "axes", 3, 18, &axes))
        axes = every_axis(rank);
    fix_length(call, 1, 2 * axes.count);
    if (!integer_list(call, call->opset < 2 ? "paddings" : "pads", 1, 11, &pads))
        fail("the pads are missing");
    if (pads.count != 2 * axes.count)
        fail("%d pads are given for %d axes, which need two each", pads.count, axes.count);
    Dims none = dims_filled(rank, integer(0));
    if (!axes.count)
        return (Margins){none, none};
    return (Margins){spread_over_axes(axes, pads.at, none),
                     spread_over_axes(axes, pads.at + axes.count, none)};
}

static Tensor *build_pad(Call *call) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    Tensor *x = input(call, 0);
    Margins border = read_border(call, x->shape.rank);
    Dims shape = bordered_shape(x->shape, border);
    PadMode mode = (PadMode)choice_attribute(call, "mode", modes);
    if (mode != PAD_CONSTANT)
        return pad_from_within(x, shape, border, mode);
    Expr *filler = scalar_input(call, 2, number(x->type, float_attribute(call, "value", 0)));
    return pad_with(x, shape, border.before, cast(x->type, filler));
}

// An odd element is added to, or taken from, the far end.
static Tensor *build_center_crop_pad(Call *call) {
    Tensor *x = input(call, 0);
    Exprs axes;
    if (!integer_list(call, "axes", 0, INT32_MAX, &axes))
        axes = every_axis(x->shape.rank);
    fix_length(call, 1, axes.count);
    Exprs extents = host_elements(input(call, 1));
    if (extents.count != axes.count)
        fail("%d sizes are given for %d axes", extents.count, axes.count);
    Dims shape = spread_over_axes(axes, extents.at, x->shape);
    Dims before = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] = as_extent(shape.at[axis], NULL);
        Expr *growth = sub(shape.at[axis], x->shape.at[axis]);
        dims_push(&before,
                  divide(add(growth, cast(TYPE_I64, less(growth, integer(0)))), integer(2)));
    }
    return pad_with(x, shape, before, number(x->type, 0));
}

const Operator pad_operators[] = {
    {"CenterCropPad", build_center_crop_pad},
    {"Pad", build_pad},
    {0},
};
