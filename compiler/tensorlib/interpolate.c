#include "compiler/tensorlib/interpolate.h"

Expr *filter_weight(Filter filter, Expr *distance, double sharpness) {
    Expr *d = minimum(unary(OP_ABS, distance), like(distance, filter));
    Expr *to_one = sub(like(d, 1), d);
    if (filter == FILTER_LINEAR)
        return to_one;
    // Keys' cubics, factored so that they are exactly zero at the other pixels.
    Expr *to_two = sub(like(d, 2), d);
    Expr *inner = sub(plus(d, 1), mul(like(d, sharpness + 2), mul(d, d)));
    Expr *outer = mul(like(d, -sharpness), mul(to_two, to_two));
    return mul(to_one, choose(less(d, like(d, 1)), inner, outer));
}

Type blending_type(Type type) {
    return is_float(type) ? type_carrier(type) : type_bits(type) < 32 ? TYPE_F32 : TYPE_F64;
}

Expr *from_blend(Type type, Expr *value) {
    if (is_float(type))
        return cast(type, value);
    value = unary(OP_RINT, value);
    return choose(at_most(cast(value->type, highest(type)), value), highest(type),
                  cast(type, maximum(value, cast(value->type, lowest(type)))));
}

// Pixels are counted in 32 bits, which vectors can hold.
enum { FARTHEST = 1 << 30 };

static Expr *pixel_inside(Border border, Expr *pixel, Expr *extent) {
    Expr *last = plus(extent, -1);
    if (border == BORDER_ZEROS || border == BORDER_REPEATS)
        return clamp(pixel, like(pixel, 0), last);
    bool doubles_ends = border == BORDER_MIRROR_AT_EDGE;
    Expr *period = times(doubles_ends ? extent : last, 2);
    Expr *phase = modulo(pixel, period);
    return minimum(phase, sub(plus(period, -doubles_ends), phase));
}

// Blends along the first axis of `point`, and recurses for the others.
static Expr *blend(const Sampler *sampler, Dims index, Expr *has_pixels, Expr *is_inside,
                   Dims point) {
    const double sharpness = -0.75;
    if (!point.rank) {
        // A pixel is read even for a point outside, so that no lane needs a test of its own.
        Expr *pixel = load_if(has_pixels, sampler->image, index);
        return choose(is_inside, pixel, like(pixel, 0));
    }
    int reach = (int)sampler->filter;
    Expr *x = clamp(point.at[0], like(point.at[0], -FARTHEST), like(point.at[0], FARTHEST));
    Expr *base = unary(reach ? OP_FLOOR : OP_RINT, x);
    Expr *extent = cast(TYPE_I32, sampler->image->shape.at[index.rank]);
    Expr *total = NULL;
    for (int tap = MIN(1 - reach, 0); tap <= reach; tap++) {
        Expr *pixel = plus(cast(TYPE_I32, base), tap);
        Expr *is_on_axis = sampler->border == BORDER_ZEROS
                               ? both(at_most(like(pixel, 0), pixel), less(pixel, extent))
                               : boolean(true);
        Expr *place = cast(TYPE_I64, pixel_inside(sampler->border, pixel, extent));
        Expr *term = blend(sampler, dims_join(index, DIMS(place)), has_pixels,
                           both(is_inside, is_on_axis), dims_from(point, 1));
        if (reach)
            term = mul(term, filter_weight(sampler->filter, plus(sub(x, base), -tap), sharpness));
        total = total ? binary(sampler->combine, total, term) : term;
    }
    return total;
}

Expr *sample(const Sampler *sampler, Dims index, Dims point) {
    enum { MOST_PIXELS_LOG2 = 8 };
    if ((int)sampler->filter * point.rank > MOST_PIXELS_LOG2)
        unsupported("one sample would blend more than %d pixels", 1 << MOST_PIXELS_LOG2);
    Dims shape = sampler->image->shape;
    for (int axis = index.rank; axis < shape.rank; axis++)
        require(less(shape.at[axis], integer(FARTHEST)), "an image has over 2^30 pixels on a side");
    return blend(sampler, index, less(integer(0), element_count(dims_from(shape, index.rank))),
                 boolean(true), point);
}
