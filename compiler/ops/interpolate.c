#include "ops/interpolate.h"

Filter filter_attribute(const Call *call, Filter fallback) {
    static const char *const names[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
    static const Filter filters[] = {FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC, FILTER_LINEAR,
                                     FILTER_CUBIC};
    return find_attribute(call, "mode") ? filters[choice_attribute(call, "mode", names)] : fallback;
}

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
