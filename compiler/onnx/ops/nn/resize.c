// Resizing, one axis at a time.
//
// Scales and coordinates are fractions of integers wherever the model allows it. Ties then fall as
// the specification says, and an integer factor simplifies to a division of the index.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/interpolate.h"

#include <math.h>

// Both parts are int64, or both are float32. The bottom is positive.
typedef struct {
    Expr *top, *bottom;
} Fraction;

typedef struct {
    int axis;
    Expr *from, *to; // the extents
    Fraction scale;
    Expr *crop_start, *crop_end;
} Stretch;

typedef LIST(Stretch) Stretches;

typedef enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    TF_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    CROP,
} Alignment;

static Expr *floor_of(Fraction x) {
    return cast(TYPE_I64, unary(OP_FLOOR, divide(x.top, x.bottom)));
}

static Expr *ceiling_of(Fraction x) {
    return is_float(x.top->type) ? cast(TYPE_I64, unary(OP_CEIL, divide(x.top, x.bottom)))
                                 : ceil_divide(x.top, x.bottom);
}

static Fraction plus_halves(Fraction x, int halves) {
    return (Fraction){add(times(x.top, 2), times(x.bottom, halves)), times(x.bottom, 2)};
}

static Expr *real_value(Type type, Fraction x) {
    return divide(cast(type, x.top), cast(type, x.bottom));
}

// ---- Scales and sizes

// The first convergent of the continued fraction that rounds to `scale`: 0.7f stands for 7/10.
static Fraction scale_as_fraction(Expr *scale) {
    enum { LARGEST_PART = 1 << 16 };
    double top[] = {0, 1};
    double bottom[] = {1, 0};
    for (double rest = is_constant(scale) ? scale->value.real : NAN; rest > 0;) {
        double whole = floor(rest);
        double p = whole * top[1] + top[0];
        double q = whole * bottom[1] + bottom[0];
        if (p > LARGEST_PART || q > LARGEST_PART)
            break;
        if (like(scale, p / q) == scale)
            return (Fraction){integer((int64_t)p), integer((int64_t)q)};
        top[0] = top[1];
        top[1] = p;
        bottom[0] = bottom[1];
        bottom[1] = q;
        rest = 1 / (rest - whole);
    }
    return (Fraction){scale, like(scale, 1)};
}

static Fraction scaled_extent(const Stretch *stretch) {
    Fraction scale = stretch->scale;
    return (Fraction){mul(cast(scale.top->type, stretch->from), scale.top), scale.bottom};
}

static void apply_scales(Stretches stretches, Exprs scales) {
    FOR_EACH (scale, scales) {
        Stretch *stretch = &stretches.at[scale_index];
        require(less(like(scale, 0), scale), "a scale must be positive");
        stretch->scale = scale_as_fraction(cast(TYPE_F32, scale));
        stretch->to = as_extent(floor_of(scaled_extent(stretch)), NULL);
    }
}

static Fraction size_ratio(Expr *to, Expr *from) {
    Expr *whole = divide(to, from);
    return mul(whole, from) == to ? (Fraction){whole, integer(1)} : (Fraction){to, from};
}

static void apply_sizes(const Call *call, Stretches stretches, Exprs sizes) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy = choice_attribute(call, "keep_aspect_ratio_policy",
                                  (const char *[]){"stretch", "not_larger", "not_smaller", NULL});
    Fraction common = {0};
    FOR_EACH (size, sizes) {
        Stretch *stretch = &stretches.at[size_index];
        stretch->to = as_extent(size, NULL);
        Fraction own = stretch->scale = size_ratio(stretch->to, stretch->from);
        common = size_index ? common : own;
        Expr *is_smaller = less(mul(own.top, common.bottom), mul(common.top, own.bottom));
        Expr *rules = policy == NOT_LARGER ? is_smaller : invert(is_smaller);
        common = (Fraction){choose(rules, own.top, common.top),
                            choose(rules, own.bottom, common.bottom)};
    }
    for (int i = 0; policy != STRETCH && i < stretches.count; i++) {
        Stretch *stretch = &stretches.at[i];
        stretch->scale = common;
        stretch->to = as_extent(floor_of(plus_halves(scaled_extent(stretch), 1)), NULL);
    }
}

static Exprs optional_elements(const Call *call, int position) {
    return optional_input(call, position) ? host_elements(input(call, position)) : (Exprs){0};
}

static Exprs read_scales(Call *call, int count) {
    int position = call->opset < 11 ? 1 : 2;
    if (!optional_input(call, 3)) // or else the scales may be empty
        fix_length(call, position, count);
    if (call->opset >= 9)
        return optional_elements(call, position);
    Reals given = floats_attribute(call, "scales");
    double oldest[] = {1, 1, float_attribute(call, "height_scale", 0),
                       float_attribute(call, "width_scale", 0)};
    if (!given.count)
        given = (Reals){oldest, COUNT_OF(oldest), 0};
    Exprs scales = {0};
    FOR_EACH (scale, given)
        PUSH(scales, number(TYPE_F32, scale));
    return scales;
}

static Stretches read_stretches(Call *call, Dims shape, bool crops) {
    Integers axes = ints_attribute(call, "axes");
    int count = axes.count ? axes.count : shape.rank;
    Exprs scales = read_scales(call, count);
    fix_length(call, 3, scales.count ? 0 : count);
    Exprs sizes = optional_elements(call, 3);
    Exprs roi = crops ? optional_elements(call, 1) : (Exprs){0};
    if ((scales.count && sizes.count) || scales.count + sizes.count != count)
        fail("either the scales or the sizes must be given, one for each of %d axes", count);
    if (roi.count && roi.count != 2 * count)
        fail("'roi' has %d values, but needs %d", roi.count, 2 * count);
    Stretches stretches = {0};
    for (int i = 0; i < count; i++) {
        int axis = axes.count ? normalize_axis(axes.at[i], shape.rank) : i;
        FOR_EACH (earlier, stretches)
            if (earlier.axis == axis)
                fail("axis %d is given twice", axis);
        PUSH(stretches,
             (Stretch){.axis = axis,
                       .from = shape.at[axis],
                       .crop_start = cast(TYPE_F32, roi.count ? roi.at[i] : integer(0)),
                       .crop_end = cast(TYPE_F32, roi.count ? roi.at[count + i] : integer(1))});
    }
    if (scales.count)
        apply_scales(stretches, scales);
    else
        apply_sizes(call, stretches, sizes);
    return stretches;
}

// ---- Coordinates

static Alignment read_alignment(const Call *call) {
    static const char *const names[] = {
        "half_pixel",    "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
        "align_corners", "asymmetric",           "tf_crop_and_resize", NULL};
    return call->opset < 11
               ? ASYMMETRIC
               : (Alignment)choice_attribute(call, "coordinate_transformation_mode", names);
}

static Fraction cropped_coordinate(const Stretch *stretch, Expr *position) {
    // A lone pixel lies halfway.
    Expr *is_lone = equal(stretch->to, integer(1));
    Expr *steps = cast(TYPE_F32, choose(is_lone, integer(2), plus(stretch->to, -1)));
    Expr *step = cast(TYPE_F32, choose(is_lone, integer(1), position));
    Expr *blend = add(mul(stretch->crop_start, sub(steps, step)), mul(stretch->crop_end, step));
    return (Fraction){mul(blend, cast(TYPE_F32, plus(stretch->from, -1))), steps};
}

// Where in the input the result's pixel `position` lies.
static Fraction source_coordinate(const Call *call, const Stretch *stretch, Expr *position) {
    Expr *up = stretch->scale.top;
    Expr *down = stretch->scale.bottom;
    Expr *x = cast(up->type, position);
    Expr *from = cast(up->type, stretch->from);
    Expr *to = cast(up->type, stretch->to);
    Expr *has_many = less(integer(1), stretch->to);
    Expr *middle = mul(plus(times(x, 2), 1), down);
    switch (read_alignment(call)) {
    case HALF_PIXEL: return (Fraction){sub(middle, up), times(up, 2)};
    case HALF_PIXEL_SYMMETRIC:
        return (Fraction){add(sub(middle, up), sub(mul(from, up), mul(to, down))), times(up, 2)};
    case PYTORCH_HALF_PIXEL:
        return (Fraction){choose(has_many, sub(middle, up), like(x, 0)), times(up, 2)};
    case TF_HALF_PIXEL: return (Fraction){middle, times(up, 2)};
    case ALIGN_CORNERS:
        return (Fraction){mul(x, plus(from, -1)), choose(has_many, plus(to, -1), like(x, 1))};
    case ASYMMETRIC: return (Fraction){mul(x, down), up};
    default: return cropped_coordinate(stretch, position);
    }
}

static Expr *nearest_pixel(const Call *call, const Stretch *stretch, Fraction at) {
    enum { HALF_DOWN, HALF_UP, DOWN, UP };
    if (call->opset < 11)
        return choose(less(stretch->scale.top, stretch->scale.bottom), ceiling_of(at),
                      floor_of(at));
    switch (choice_attribute(
        call, "nearest_mode",
        (const char *[]){"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL})) {
    case HALF_DOWN: return ceiling_of(plus_halves(at, -1));
    case HALF_UP: return floor_of(plus_halves(at, 1));
    case DOWN: return floor_of(at);
    default: return ceiling_of(at);
    }
}

static Expr *clamp_to_input(const Stretch *stretch, Expr *pixel) {
    return clamp(pixel, integer(0), plus(stretch->from, -1));
}

// ---- One axis

static Tensor *resize_nearest(const Call *call, Tensor *x, const Stretch *stretch) {
    Dims line = DIMS(stretch->to);
    Fraction at = source_coordinate(call, stretch, index_over(line).at[0]);
    Tensor *sources = map(line, clamp_to_input(stretch, nearest_pixel(call, stretch, at)));
    // Only a whole factor makes an index that is as quick as a table.
    Fraction scale = stretch->scale;
    if (at.bottom->type != TYPE_I64 || !dims_are_static(DIMS(at.bottom, scale.top, scale.bottom)) ||
        !(is_value(modulo(scale.top, scale.bottom), 0) ||
          is_value(modulo(scale.bottom, scale.top), 0)))
        return take_along(x, stretch->axis, sources);
    Dims shape = dims_with(x->shape, stretch->axis, stretch->to);
    Dims i = index_over(shape);
    Expr *source = element_at(sources, DIMS(i.at[stretch->axis]));
    return map(shape, load(x, dims_with(i, stretch->axis, source)));
}

// Both are [result's extent, taps].
typedef struct {
    Tensor *sources, *weights;
} Taps;

static Taps filter_taps(const Call *call, Filter filter, const Stretch *stretch, Type type) {
    Fraction scale = stretch->scale;
    Expr *reach = integer(filter);
    Expr *narrowing = number(type, 1);
    bool antialiases = flag_attribute(call, "antialias", false);
    if (antialiases) {
        reach = maximum(reach, ceiling_of((Fraction){times(scale.bottom, filter), scale.top}));
        narrowing = minimum(real_value(type, scale), narrowing);
    }
    Dims shape = DIMS(stretch->to, as_extent(times(reach, 2), NULL));
    Dims i = index_over(shape);
    Fraction at = source_coordinate(call, stretch, i.at[0]);
    Expr *pixel = add(floor_of(at), plus(sub(i.at[1], reach), 1));
    Fraction distance = {sub(mul(cast(at.top->type, pixel), at.bottom), at.top), at.bottom};
    Expr *weight = filter_weight(filter, mul(real_value(type, distance), narrowing),
                                 float_attribute(call, "cubic_coeff_a", -0.75));
    bool excludes = flag_attribute(call, "exclude_outside", false);
    if (excludes)
        weight = choose(within(pixel, stretch->from), weight, like(weight, 0));
    if (excludes || antialiases) {
        Expr *sum =
            broadcast_element(reduce_axes(OP_ADD, shape, axis_range(1, 2, 2), weight), shape);
        weight = divide(weight, choose(equal(sum, like(sum, 0)), like(sum, 1), sum));
    }
    return (Taps){map(shape, clamp_to_input(stretch, pixel)), map(shape, weight)};
}

static Tensor *resize_filtered(const Call *call, Filter filter, Tensor *x, const Stretch *stretch) {
    enum { MOST_UNROLLED = 4 };
    x = cast_tensor(blending_type(x->type), x);
    Taps taps = filter_taps(call, filter, stretch, x->type);
    Dims shape = dims_with(x->shape, stretch->axis, stretch->to);
    Dims extents = dims_from(taps.weights->shape, 1);
    Dims i = index_over(shape);
    Dims tap = DIMS(i.at[stretch->axis], reduction_over(extents).at[0]);
    Expr *term =
        mul(load(x, dims_with(i, stretch->axis, load(taps.sources, tap))), load(taps.weights, tap));
    if (!is_constant(extents.at[0]) || extents.at[0]->lo > MOST_UNROLLED)
        return reduce(OP_ADD, shape, extents, term);
    Expr *sum = substitute_axis(term, MAX_RANK, integer(0));
    for (int t = 1; t < extents.at[0]->lo; t++)
        sum = add(sum, substitute_axis(term, MAX_RANK, integer(t)));
    return map(shape, sum);
}

static Tensor *fill_outside(const Call *call, Tensor *x, const Stretch *stretch) {
    Fraction at = cropped_coordinate(stretch, index_over(x->shape).at[stretch->axis]);
    Expr *last = mul(at.bottom, cast(TYPE_F32, plus(stretch->from, -1)));
    Expr *is_outside = either(less(at.top, like(last, 0)), less(last, at.top));
    Expr *fill = number(x->type, float_attribute(call, "extrapolation_value", 0));
    return map(x->shape, choose(is_outside, fill, element(x)));
}

static bool changes_nothing(const Stretch *stretch) {
    return stretch->scale.top == stretch->scale.bottom && is_value(stretch->crop_start, 0) &&
           is_value(stretch->crop_end, 1);
}

// An open batch that is resized to a given size seldom changes, yet it takes a pass. If the whole
// result has a given size, that pass goes last, where its cost does not grow with the input.
static void postpone_open_batch(Stretches stretches) {
    FOR_EACH (stretch, stretches)
        if (!is_constant(stretch.to))
            return;
    if (stretches.count < 3 || stretches.at[0].axis != 0 || is_constant(stretches.at[0].from))
        return;
    Stretch batch = stretches.at[0];
    for (int i = 1; i < stretches.count; i++)
        stretches.at[i - 1] = stretches.at[i];
    LAST(stretches) = batch;
}

static Tensor *build_resize(Call *call) {
    if (call->row->variant) // Upsample has not changed since it was deprecated
        call->opset = MIN(call->opset, 10);
    Tensor *x = input(call, 0);
    Filter filter = filter_attribute(call, FILTER_NEAREST);
    bool crops = read_alignment(call) == CROP;
    Stretches stretches = read_stretches(call, x->shape, crops);
    if (filter != FILTER_NEAREST)
        postpone_open_batch(stretches);
    FOR_EACH (stretch, stretches) {
        if (changes_nothing(&stretch))
            continue;
        require(either(less(integer(0), stretch.from), equal(stretch.to, integer(0))),
                "an empty axis cannot be enlarged");
        x = filter == FILTER_NEAREST ? resize_nearest(call, x, &stretch)
                                     : resize_filtered(call, filter, x, &stretch);
        if (crops)
            x = fill_outside(call, x, &stretch);
    }
    Type type = input(call, 0)->type;
    return x->type == type ? x : map(x->shape, from_blend(type, element(x)));
}

const Operator resize_operators[] = {
    {"Resize", build_resize},
    {"Upsample", build_resize, true},
    {0},
};
