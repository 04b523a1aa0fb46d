// Reading an image at places that data decide: grids of points, and regions.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/interpolate.h"

Filter filter_attribute(const Call *call, Filter fallback) {
    static const char *const names[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
    static const Filter filters[] = {FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC, FILTER_LINEAR,
                                     FILTER_CUBIC};
    return find_attribute(call, "mode") ? filters[choice_attribute(call, "mode", names)] : fallback;
}

// ---- Grids. Their coordinates run from -1 to 1, and list the last axis first.

static Border read_border(const Call *call) {
    Border border = (Border)choice_attribute(
        call, "padding_mode", (const char *[]){"zeros", "border", "reflection", NULL});
    return border == BORDER_MIRROR_AT_EDGE && flag_attribute(call, "align_corners", false)
               ? BORDER_MIRROR_AT_PIXEL
               : border;
}

static Expr *grid_to_pixels(const Call *call, Expr *coordinate, Expr *extent) {
    Expr *size = cast(coordinate->type, extent);
    Expr *twice = flag_attribute(call, "align_corners", false)
                      ? mul(plus(coordinate, 1), plus(size, -1))
                      : plus(mul(plus(coordinate, 1), size), -1);
    return mul(twice, like(twice, 0.5));
}

// A lone pixel has no corners to align, and lies at the centre, as in PyTorch.
static Expr *pixel_to_grid(const Call *call, Type type, Expr *pixel, Expr *extent) {
    Expr *span = flag_attribute(call, "align_corners", false) ? plus(extent, -1) : extent;
    return divide(cast(type, sub(plus(times(pixel, 2), 1), extent)),
                  cast(type, maximum(span, integer(1))));
}

static Tensor *build_grid_sample(Call *call) {
    Tensor *x = input_of_rank(call, 0, 3, MAX_RANK);
    int rank = x->shape.rank - 2;
    Tensor *grid = input_of_rank(call, 1, rank + 2, rank + 2);
    Dims points = dims_slice(grid->shape, 1, 1 + rank);
    expect_shape(grid, dims_join(dims_insert(points, 0, x->shape.at[0]), DIMS(integer(rank))),
                 "grid's points");
    Filter filter = filter_attribute(call, FILTER_LINEAR);
    bool blends = filter != FILTER_NEAREST;
    Sampler sampler = {blends ? cast_tensor(blending_type(x->type), x) : x, filter,
                       read_border(call), OP_ADD};
    Type type = blends ? sampler.image->type : blending_type(grid->type);
    Dims shape = dims_join(dims_slice(x->shape, 0, 2), points);
    Dims i = index_over(shape);
    Dims point = {0};
    for (int axis = 0; axis < rank; axis++) {
        Expr *given = load(grid, dims_join(dims_remove(i, 1), DIMS(integer(rank - 1 - axis))));
        dims_push(&point, grid_to_pixels(call, cast(type, given), x->shape.at[2 + axis]));
    }
    Expr *value = sample(&sampler, dims_slice(i, 0, 2), point);
    return map(shape, blends ? from_blend(x->type, value) : value);
}

static Tensor *build_affine_grid(Call *call) {
    Tensor *theta = widened(input(call, 0));
    Dims size = extents_input(call, 1);
    Dims image = dims_from(size, 2);
    int rank = image.rank;
    expect_shape(theta, DIMS(size.at[0], integer(rank), integer(rank + 1)), "matrices");
    Dims shape = dims_join(dims_insert(image, 0, theta->shape.at[0]), DIMS(integer(rank)));
    Dims i = index_over(shape);
    Expr *value = load(theta, DIMS(i.at[0], i.at[1 + rank], integer(rank)));
    for (int axis = 0; axis < rank; axis++) {
        Expr *factor = load(theta, DIMS(i.at[0], i.at[1 + rank], integer(rank - 1 - axis)));
        value = add(value,
                    mul(factor, pixel_to_grid(call, theta->type, i.at[1 + axis], image.at[axis])));
    }
    return map(shape, cast(input(call, 0)->type, value));
}

// ---- Regions, each cut into bins. The result is [regions, channels, rows, columns].

// A reduction's index, where each bin may have extents of its own.
static Dims steps_over(Dims extents) {
    return reduction_over(
        dims_are_static(extents) ? extents : dims_filled(extents.rank, integer(MAX_EXTENT)));
}

static Tensor *gradient_of_bin_sums(const Derivative *it, Tensor *result, Tensor *gradient) {
    return gradient_of_sum(it->input, result->shape, it->sizes,
                           mul(it->formula, element(gradient)));
}

// The most steps that any bin takes. All channels take the same.
static Expr *most_steps(Dims shape, Expr *own) {
    enum { TYPICAL = 3 };
    Dims bins = dims_with(shape, 1, integer(1));
    Tensor *most = reduce(OP_MAX, NO_DIMS, bins, substitute_index(own, reduction_over(bins)));
    Expr *steps = as_extent(maximum(element(most), integer(0)), NULL);
    if (is_variable(steps, VARIABLE_SYMBOL))
        set_typical_value(steps, TYPICAL);
    return steps;
}

// `term` reads the image `x`. Each bin's own extents become a guard, at which its loops stop. No
// gradient passes to the regions.
static Tensor *reduce_bins(Op combine, Tensor *x, Dims shape, Dims extents, Expr *term) {
    AxisValues steps = {0};
    Expr *inside = boolean(true);
    for (int axis = 0; axis < extents.rank; axis++) {
        Expr *own = extents.at[axis];
        extents.at[axis] = is_constant(own) ? own : most_steps(shape, own);
        steps.at[MAX_RANK + axis] = axis_variable(MAX_RANK + axis, extents.at[axis]);
        inside = both(inside, less(steps.at[MAX_RANK + axis], own));
    }
    term = choose_guarded(inside, substitute(term, &steps), identity_of(combine, term->type));
    GradientRule *rule = combine == OP_ADD ? gradient_of_bin_sums : gradient_of_first_maximum;
    return with_derivative(reduce(combine, shape, extents, term),
                           (Derivative){rule, x, term, extents});
}

// A bin in which nothing falls is zero.
static Tensor *finish_bins(const Call *call, Dims shape, Dims extents, Expr *value) {
    Expr *is_filled = both(less(integer(0), extents.at[0]), less(integer(0), extents.at[1]));
    return map(shape, cast(input(call, 0)->type, choose(is_filled, value, like(value, 0))));
}

static Dims bins_shape(const Tensor *x, const Tensor *regions, int64_t rows, int64_t columns) {
    if (MIN(rows, columns) < 1 || MAX(rows, columns) > MAX_EXTENT)
        fail("the numbers of bins must be between 1 and %d", MAX_EXTENT);
    return DIMS(regions->shape.at[0], x->shape.at[1], integer(rows), integer(columns));
}

// A corner of the current region. A row of `regions` ends with x1, y1, x2, y2.
static Expr *region_corner(const Call *call, Type type, int axis, bool is_end) {
    Tensor *regions = input(call, 1);
    Expr *column = plus(regions->shape.at[1], (is_end ? -1 : -3) - axis);
    Expr *corner = cast(type, load(regions, DIMS(index_over(regions->shape).at[0], column)));
    return mul(corner, like(corner, float_attribute(call, "spatial_scale", 1)));
}

static Expr *samples_per_bin(const Call *call, Expr *bin_size) {
    enum { MOST_SAMPLES = 1 << 12 };
    int64_t given = int_attribute(call, "sampling_ratio", 0);
    Expr *count = given > 0 ? integer(given) : cast(TYPE_I64, unary(OP_CEIL, bin_size));
    Dims regions = dims_slice(input(call, 1)->shape, 0, 1);
    require_all_eventually(
        regions, at_most(substitute_index(count, reduction_over(regions)), integer(MOST_SAMPLES)),
        boolean(true), format("a bin needs more than %d samples along one axis", MOST_SAMPLES));
    return minimum(count, integer(MOST_SAMPLES));
}

static Tensor *build_roi_align(Call *call) {
    Tensor *x = widened(input_of_rank(call, 0, 4, 4));
    Dims shape =
        bins_shape(x, input_of_rank(call, 1, 2, 2), int_attribute(call, "output_height", 1),
                   int_attribute(call, "output_width", 1));
    expect_shape(input(call, 1), DIMS(shape.at[0], integer(4)), "regions");
    expect_shape(input(call, 2), DIMS(shape.at[0]), "batch indices");
    Tensor *batches = checked_indices(input(call, 2), x->shape.at[0]);
    bool is_legacy = choice_attribute(call, "coordinate_transformation_mode",
                                      (const char *[]){"half_pixel", "output_half_pixel", NULL}) ||
                     (call->opset < 16 && !find_attribute(call, "coordinate_transformation_mode"));
    Op combine =
        choice_attribute(call, "mode", (const char *[]){"avg", "max", NULL}) ? OP_MAX : OP_ADD;
    Dims i = index_over(shape);
    Dims counts = {0};
    Dims point = {0};
    Expr *is_near = boolean(true);
    for (int axis = 0; axis < 2; axis++) {
        Expr *shift = number(x->type, is_legacy ? 0 : 0.5);
        Expr *start = sub(region_corner(call, x->type, axis, false), shift);
        Expr *size = sub(sub(region_corner(call, x->type, axis, true), shift), start);
        Expr *bin = divide(is_legacy ? maximum(size, like(size, 1)) : size,
                           cast(x->type, shape.at[2 + axis]));
        dims_push(&counts, samples_per_bin(call, bin));
        Expr *step = add(cast(x->type, steps_over(counts).at[axis]), like(bin, 0.5));
        Expr *at = add(add(start, mul(cast(x->type, i.at[2 + axis]), bin)),
                       divide(mul(step, bin), cast(x->type, counts.at[axis])));
        Expr *extent = cast(x->type, x->shape.at[2 + axis]);
        is_near = both(is_near, both(at_most(like(at, -1), at), at_most(at, extent)));
        dims_push(&point, clamp(at, like(at, 0), plus(extent, -1)));
    }
    Expr *value = sample(&(Sampler){x, FILTER_LINEAR, BORDER_REPEATS, combine},
                         DIMS(load(batches, DIMS(i.at[0])), i.at[1]), point);
    Expr *total =
        element(reduce_bins(combine, x, shape, counts, choose(is_near, value, like(value, 0))));
    Expr *count = cast(x->type, mul(counts.at[0], counts.at[1]));
    return finish_bins(call, shape, counts, combine == OP_ADD ? divide(total, count) : total);
}

static Expr *round_half_away(Expr *x) {
    Expr *magnitude = unary(OP_FLOOR, add(unary(OP_ABS, x), like(x, 0.5)));
    return choose(less(x, like(x, 0)), negate(magnitude), magnitude);
}

static Expr *edge_within(Expr *edge, Expr *extent) {
    return clamp(cast(TYPE_I64, edge), integer(0), extent);
}

static Tensor *build_max_roi_pool(Call *call) {
    Tensor *x = widened(input_of_rank(call, 0, 4, 4));
    Tensor *regions = input_of_rank(call, 1, 2, 2);
    Integers bins = ints_attribute(call, "pooled_shape");
    if (bins.count != 2)
        fail("'pooled_shape' has %d values, but needs 2", bins.count);
    Dims shape = bins_shape(x, regions, bins.at[0], bins.at[1]);
    expect_shape(regions, DIMS(shape.at[0], integer(5)), "regions");
    Tensor *batches =
        checked_indices(cast_tensor(TYPE_I64, take_index(regions, 1, integer(0))), x->shape.at[0]);
    Dims i = index_over(shape);
    Dims counts = {0};
    Dims source = DIMS(load(batches, DIMS(i.at[0])), i.at[1]);
    for (int axis = 0; axis < 2; axis++) {
        Expr *start = round_half_away(region_corner(call, x->type, axis, false));
        Expr *last = round_half_away(region_corner(call, x->type, axis, true));
        Expr *bin = divide(maximum(plus(sub(last, start), 1), like(start, 1)),
                           cast(x->type, shape.at[2 + axis]));
        Expr *place = cast(x->type, i.at[2 + axis]);
        Expr *extent = x->shape.at[2 + axis];
        Expr *from = edge_within(add(start, unary(OP_FLOOR, mul(place, bin))), extent);
        Expr *to = edge_within(add(start, unary(OP_CEIL, mul(plus(place, 1), bin))), extent);
        dims_push(&counts, sub(to, from));
        dims_push(&source, add(from, steps_over(counts).at[axis]));
    }
    return finish_bins(call, shape, counts,
                       element(reduce_bins(OP_MAX, x, shape, counts, load(x, source))));
}

const Operator sample_operators[] = {
    {"AffineGrid", build_affine_grid},
    {"GridSample", build_grid_sample, .note = "cubic in at most 4 dimensions"},
    {"MaxRoiPool", build_max_roi_pool},
    {"RoiAlign", build_roi_align},
    {0},
};
