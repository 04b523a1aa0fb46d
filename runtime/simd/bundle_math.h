// Vector functions that are the same for every instruction set. This is both C and OpenCL C.
// The coefficients are minimax fits of the relative error, or plainly those of a Taylor series.
#ifndef BUNDLE_MATH_H
#define BUNDLE_MATH_H

// A stride known only at run time is nearly always that of a plain or a broadcast operand.
VECTOR_FUNCTION vfloat v_load_strided(GLOBAL const float *from, int64_t stride, int64_t count) {
    if (stride == 1)
        return v_load_first(from, count);
    if (stride == 0 && count > 0)
        return v_splat(*from);
#ifdef EACH_LANE
    // A vector that is put together in memory has to wait for each of the stores.
    if (count == LANES)
        return (vfloat){EACH_LANE(STRIDED_LANE, from, stride)};
#endif
    ALIGNED float lanes[LANES] = {0};
    for (int64_t lane = 0; lane < count; lane++)
        lanes[lane] = from[lane * stride];
    return v_load_private(lanes);
}

VECTOR_FUNCTION vfloat v_fabs(vfloat x) {
    return AS_FLOATS(AS_MASK(x) & 0x7fffffff);
}

// As CARRY, where `carried` is the first lane in an array.
#define V_CARRY(carried, sum) ((sum) = v_carry(&(carried), sum))
VECTOR_FUNCTION vfloat v_carry(float *carried, vfloat sum) {
    const vfloat before = v_load_private(carried);
    const vfloat after = before + sum;
    v_store_private(carried, after);
    const vfloat lost = sum - (after - before);
    return v_select(lost * v_splat(0) == v_splat(0), lost, v_splat(0));
}

#ifndef HAS_EXTREMES
// A NaN in either operand wins.
VECTOR_FUNCTION vfloat v_max(vfloat a, vfloat b) {
    return AS_FLOATS(AS_MASK(v_at_least(a, b)) | (vmask)(b != b));
}

VECTOR_FUNCTION vfloat v_min(vfloat a, vfloat b) {
    return AS_FLOATS(AS_MASK(v_at_most(a, b)) | (vmask)(b != b));
}
#endif

VECTOR_FUNCTION vfloat v_clamp(vfloat x, float low, float high) {
    return v_at_most(v_at_least(x, v_splat(low)), v_splat(high));
}

#define STEP_SUM(other) v = v + (other);
#define STEP_PRODUCT(other) v = v * (other);
#define STEP_MIN(other) v = v_min(v, other);
#define STEP_MAX(other) v = v_max(v, other);
#define LANE_FOLD(name, step)                                                                      \
    VECTOR_FUNCTION float name(vfloat v) {                                                         \
        FOLD_STEPS(step)                                                                           \
        return v_lane(v, 0);                                                                       \
    }

LANE_FOLD(v_lane_sum, STEP_SUM)
LANE_FOLD(v_lane_product, STEP_PRODUCT)
LANE_FOLD(v_lane_min, STEP_MIN)
LANE_FOLD(v_lane_max, STEP_MAX)

#ifndef HAS_ANY
VECTOR_FUNCTION bool v_any(vmask mask) {
    return v_lane_sum(v_select(mask, v_splat(1), v_splat(0))) > 0;
}
#endif

// One step of Horner's rule.
VECTOR_FUNCTION vfloat v_horner(vfloat sum, vfloat x, float coefficient) {
    return v_fma(sum, x, v_splat(coefficient));
}

// e^x = 2^n e^r, with n whole and |r| <= ln(2) / 2.
VECTOR_FUNCTION vfloat v_exp(vfloat x) {
    // At the lower bound both factors are zero, which spares masked scores a slow underflow.
    x = v_clamp(x, -176.0f, 90.0f);
    const vfloat shifted = v_horner(x, v_splat(1.44269504f), ROUNDER + 254);
    const vfloat n = shifted - v_splat(ROUNDER + 254);
#ifdef LACKS_FMA
    // The first part of ln(2) has only nine bits, so that its product is exact.
    const vfloat r = v_fma(n, v_splat(2.12194440e-4f), v_fma(n, v_splat(-0.693359375f), x));
#else
    const vfloat r = v_fma(n, v_splat(1.90465430e-9f), v_fma(n, v_splat(-0.693147182f), x));
#endif
    vfloat p = v_horner(v_splat(1.381459889e-3f), r, 8.368715596e-3f);
    p = v_horner(v_horner(v_horner(p, r, 4.166838795e-2f), r, 1.666652064e-1f), r, 4.999999345e-1f);
    p = v_horner(v_horner(p, r, 1.0f), r, 1.0f);
#ifdef HAS_SCALING
    return v_power_times(n, p); // p 2^n, which may be subnormal or infinite
#else
    // Two factors reach the subnormals and infinity. The low bits hold their exponents' sum.
    return p * AS_FLOATS(AS_UNSIGNED(shifted) >> 1 << 23) *
           AS_FLOATS((AS_UNSIGNED(shifted) << 23) - (AS_UNSIGNED(shifted) >> 1 << 23));
#endif
}

// e^x, or 0 where x is below `least`, which is at least -80. Without subnormals, one factor of
// 2^(n - 1) is enough.
VECTOR_FUNCTION vfloat v_exp_above(vfloat x, float least) {
    const vmask is_tiny = (vmask)(x < v_splat(least));
#if defined(LACKS_FMA) || defined(HAS_SCALING)
    return v_exp(v_select(is_tiny, v_splat(-INFINITY), x));
#else
    x = v_at_most(x, v_splat(89.0f));
    const vfloat shifted = v_horner(x, v_splat(1.44269504f), ROUNDER + 126);
    const vfloat r = v_fma(shifted - v_splat(ROUNDER + 126), v_splat(-0.693147182f), x);
    vfloat p = v_horner(v_splat(2.762919778e-3f), r, 1.673743119e-2f);
    p = v_horner(v_horner(p, r, 8.333677590e-2f), r, 3.333304128e-1f);
    p = v_horner(v_horner(v_horner(p, r, 9.999998690e-1f), r, 2.0f), r, 2.0f);
    const vfloat power = p * AS_FLOATS(AS_INTS(AS_UNSIGNED(AS_MASK(shifted)) << 23));
    return AS_FLOATS(AS_MASK(power) & ~is_tiny);
#endif
}

// As 1 / (v_exp(-x) + 1), in two thirds of the instructions. Beside the 1, the power needs no
// subnormals, and one that would give a subnormal result may be infinite.
VECTOR_FUNCTION vfloat v_sigmoid(vfloat x) {
#if defined(LACKS_FMA) || defined(HAS_SCALING)
    return v_splat(1) / (v_exp(-x) + v_splat(1));
#else
    x = v_clamp(x, -89.0f, 88.0f);
    const vfloat shifted = v_horner(x, v_splat(-1.44269504f), ROUNDER + 127);
    const vfloat r = v_fma(shifted - v_splat(ROUNDER + 127), v_splat(0.693147182f), x);
    vfloat p = v_horner(v_splat(1.381459889e-3f), r, -8.368715596e-3f);
    p = v_horner(v_horner(p, r, 4.166838795e-2f), r, -1.666652064e-1f);
    p = v_horner(v_horner(v_horner(p, r, 4.999999345e-1f), r, -1.0f), r, 1.0f);
    return v_splat(1) / v_horner(p, AS_FLOATS(AS_INTS(AS_UNSIGNED(AS_MASK(shifted)) << 23)), 1.0f);
#endif
}

VECTOR_FUNCTION vfloat v_tanh(vfloat x) {
    x = v_clamp(x, -9.0f, 9.0f); // where the fit is exactly 1
    const vfloat z = x * x;
    vfloat p = v_horner(v_splat(1.335445887e-8f), z, 2.060893530e-5f);
    vfloat q = v_horner(v_splat(7.776475286e-7f), z, 3.285620187e-4f);
    p = v_horner(v_horner(v_horner(p, z, 3.495579120e-3f), z, 1.338101774e-1f), z, 1.0f);
    q = v_horner(v_horner(v_horner(q, z, 2.587694861e-2f), z, 4.671433270e-1f), z, 1.0f);
    return v_clamp(x * p / q, -1.0f, 1.0f);
}

#ifdef LACKS_FMA
// Without fused steps, a quotient near 1 is several units off, and GELU's 1 + erf magnifies that.
// So this fits the complement: 1 - erf = (1 + s / 16)^-16, where s is a polynomial in |x|.
VECTOR_FUNCTION vfloat v_erf(vfloat x) {
    const vfloat a = v_at_most(v_fabs(x), v_splat(4.0f)); // where the fit is exactly 1
    vfloat p =
        v_horner(v_horner(v_splat(4.910928328e-5f), a, -2.779152710e-4f), a, 1.205405802e-3f);
    p = v_horner(v_horner(v_horner(p, a, 4.171556327e-3f), a, 2.170820255e-3f), a, 1.486515701e-1f);
    vfloat s = v_horner(v_horner(p, a, 6.764047742e-1f), a, 1.128379226f) * a;
    // (c + s)^2 = c^2 + s (s + 2c). Keeping s apart from c keeps its digits when it is small.
    s = s * (s + v_splat(0x1p5f));
    s = s * (s + v_splat(0x1p9f));
    s = s * (s + v_splat(0x1p17f));
    s = s * (s + v_splat(0x1p33f));
    const vfloat c = v_splat(0x1p64f);
    const vfloat lesser = v_at_most(s, c) / (s + c); // of erf and 1 - erf
    const vfloat y = v_select(s < c, lesser, v_splat(1) - lesser);
    return AS_FLOATS(AS_MASK(y) | (AS_MASK(x) & ~0x7fffffff));
}
#else
VECTOR_FUNCTION vfloat v_erf(vfloat x) {
    x = v_clamp(x, -3.9f, 3.9f); // where the fit is exactly 1
    const vfloat z = x * x;
    vfloat p = v_horner(v_splat(2.300056076e-4f), z, 3.540323582e-3f);
    vfloat q = v_horner(v_splat(-1.134663137e-7f), z, 2.324131310e-5f);
    p = v_horner(v_horner(v_horner(p, z, 5.136977136e-2f), z, 1.886629909e-1f), z, 1.128379107f);
    q = v_horner(v_horner(v_horner(q, z, 1.045233221e-3f), z, 1.434245147e-2f), z, 1.123733371e-1f);
    q = v_horner(v_horner(q, z, 5.005307198e-1f), z, 1.0f);
    return v_clamp(x * p / q, -1.0f, 1.0f);
}
#endif

#ifdef __OPENCL_C_VERSION__

#define v_expm1(x) expm1(x)
#define v_log(x) log(x)
#define v_log1p(x) log1p(x)
#define v_asin(x) asin(x)
#define v_acos(x) acos(x)
#define v_atan(x) atan(x)
#define v_sinh(x) sinh(x)
#define v_cosh(x) cosh(x)
#define v_asinh(x) asinh(x)
#define v_acosh(x) acosh(x)
#define v_atanh(x) atanh(x)
#define v_floor(x) floor(x)
#define v_ceil(x) ceil(x)
#define v_rint(x) rint(x)
#define v_pow(x, y) pow(x, y)
#define v_fmod(x, y) fmod(x, y)

// PoCL 3 gets the small angles of a vector wrong if another of its lanes is huge.
#define PERIODIC_FUNCTION(name, function)                                                          \
    VECTOR_FUNCTION vfloat name(vfloat x) {                                                        \
        if (all(fabs(x) < v_splat(0x1p22f)))                                                       \
            return function(x);                                                                    \
        float lanes[LANES];                                                                        \
        v_store_private(lanes, x);                                                                 \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            lanes[lane] = function(lanes[lane]);                                                   \
        return v_load_private(lanes);                                                              \
    }

PERIODIC_FUNCTION(v_sin, sin)
PERIODIC_FUNCTION(v_cos, cos)
PERIODIC_FUNCTION(v_tan, tan)

#else

VECTOR_FUNCTION vfloat v_expm1(vfloat x) {
    vfloat p = v_horner(v_horner(v_splat(1.0f / 5040), x, 1.0f / 720), x, 1.0f / 120);
    p = v_horner(v_horner(v_horner(p, x, 1.0f / 24), x, 1.0f / 6), x, 0.5f);
    return v_select(v_fabs(x) < v_splat(0.4f), v_fma(p * x, x, x), v_exp(x) - v_splat(1));
}

// x = 2^n m, with m between the roots of 1/2 and 2, and log m = 2 atanh((m - 1) / (m + 1)).
VECTOR_FUNCTION vfloat v_log(vfloat x) {
    const vmask is_subnormal = x < v_splat(0x1p-126f);
    const vmask bits =
        AS_MASK(v_fabs(v_select(is_subnormal, x * v_splat(0x1p23f), x))) - 0x3f3504f3;
    const vfloat n =
        AS_FLOATS((bits >> 23) - (is_subnormal & 23) + ROUNDER_BITS) - v_splat(ROUNDER);
    const vfloat m = AS_FLOATS((bits & 0x7fffff) + 0x3f3504f3);
    const vfloat s = (m - v_splat(1)) / (m + v_splat(1));
    const vfloat z = s * s;
    vfloat p = v_horner(v_horner(v_splat(2.0f / 9), z, 2.0f / 7), z, 2.0f / 5);
    p = v_fma(n, v_splat(0.693147182f), v_fma(v_horner(p, z, 2.0f / 3) * z, s, s + s));
    const vfloat edge = v_select(x == v_splat(0), v_splat(-INFINITY), v_splat(NAN));
    return v_select(x > v_splat(0), v_select(x < v_splat(INFINITY), p, x), edge);
}

// What rounding takes from 1 + x is added back, times the slope there.
VECTOR_FUNCTION vfloat v_log1p(vfloat x) {
    const vfloat sum = x + v_splat(1);
    const vfloat lost = (x - (sum - v_splat(1))) / sum;
    return v_log(sum) + v_select(v_fabs(lost) < v_splat(INFINITY), lost, v_splat(0));
}

// sin(x + quarters pi/2), with x = n pi/2 + r. Large arguments need more of pi than is kept here.
VECTOR_FUNCTION vfloat v_turned_sine(vfloat x, int quarters) {
    const vfloat shifted = v_horner(x, v_splat(0.636619772f), ROUNDER);
    const vfloat n = shifted - v_splat(ROUNDER);
    vfloat r = v_exact_fma(n, v_splat(4.37113883e-8f), v_exact_fma(n, v_splat(-1.57079637f), x));
    r = v_fma(n, v_splat(1.71512451e-15f), r);
    const vfloat z = r * r;
    vfloat odd = v_horner(v_horner(v_splat(1.0f / 362880), z, -1.0f / 5040), z, 1.0f / 120);
    odd = v_fma(v_horner(odd, z, -1.0f / 6) * z, r, r);
    vfloat even = v_horner(v_horner(v_splat(-1.0f / 3628800), z, 1.0f / 40320), z, -1.0f / 720);
    even = v_horner(v_horner(v_horner(even, z, 1.0f / 24), z, -0.5f), z, 1.0f);
    const vmask quadrant = (AS_MASK(shifted) & 3) + quarters;
    vfloat y = v_select((quadrant & 1) == 0, odd, even);
    y = v_select((quadrant & 2) == 0, y, -y);
    const vmask is_large = v_fabs(x) > v_splat(0x1p17f);
    if (v_any(is_large))
        for (int lane = 0; lane < LANES; lane++)
            y[lane] = !is_large[lane] ? y[lane] : quarters ? cosf(x[lane]) : sinf(x[lane]);
    return y;
}

#define v_sin(x) v_turned_sine(x, 0)
#define v_cos(x) v_turned_sine(x, 1)

// An odd function at `x`, from its value `y` at |x|.
VECTOR_FUNCTION vfloat v_odd(vfloat y, vfloat x) {
    return AS_FLOATS(AS_MASK(y) ^ (AS_MASK(x) & INT32_MIN));
}

VECTOR_FUNCTION vfloat v_tan(vfloat x) {
    return v_odd(v_sin(v_fabs(x)) / v_cos(v_fabs(x)), x);
}

// atan(top / bottom), for top and bottom >= 0, as 0, pi/4 or pi/2 plus an angle of at most pi/8.
VECTOR_FUNCTION vfloat v_angle(vfloat top, vfloat bottom) {
    const vmask is_flat = top <= bottom * v_splat(0.414213562f);
    const vmask is_steep = top > bottom * v_splat(2.41421356f);
    const vfloat t = v_select(is_flat, top, v_select(is_steep, -bottom, top - bottom)) /
                     v_select(is_flat, bottom, v_select(is_steep, top, top + bottom));
    const vfloat z = t * t;
    vfloat p = v_horner(v_horner(v_splat(1.0f / 17), z, -1.0f / 15), z, 1.0f / 13);
    p = v_horner(v_horner(v_horner(p, z, -1.0f / 11), z, 1.0f / 9), z, -1.0f / 7);
    p = v_fma(v_horner(v_horner(p, z, 1.0f / 5), z, -1.0f / 3) * z, t, t);
    return v_select(is_flat, p,
                    p + v_select(is_steep, v_splat(1.57079637f), v_splat(0.785398185f)));
}

VECTOR_FUNCTION vfloat v_atan(vfloat x) {
    return v_odd(v_angle(v_fabs(x), v_splat(1)), x);
}

VECTOR_FUNCTION vfloat v_asin(vfloat x) {
    return v_odd(v_angle(v_fabs(x), v_sqrt((v_splat(1) - x) * (v_splat(1) + x))), x);
}

VECTOR_FUNCTION vfloat v_acos(vfloat x) {
    const vfloat y = v_angle(v_sqrt((v_splat(1) - x) * (v_splat(1) + x)), v_fabs(x));
    return v_select(x < v_splat(0), v_splat(3.14159274f) - y, y);
}

// e^|x| / 2, which stays finite a little longer than e^|x|.
VECTOR_FUNCTION vfloat v_half_exp(vfloat x) {
    const vfloat a = v_fabs(x);
    const vmask is_large = a > v_splat(64);
    return v_exp(v_select(is_large, a - v_splat(1), a)) *
           v_select(is_large, v_splat(1.35914091f), v_splat(0.5f));
}

VECTOR_FUNCTION vfloat v_sinh(vfloat x) {
    const vfloat a = v_fabs(x);
    const vfloat z = a * a;
    const vfloat rising = v_half_exp(x);
    vfloat p = v_horner(v_horner(v_splat(1.0f / 362880), z, 1.0f / 5040), z, 1.0f / 120);
    p = v_fma(v_horner(p, z, 1.0f / 6) * z, a, a);
    return v_odd(v_select(a < v_splat(1), p, rising - v_splat(0.25f) / rising), x);
}

VECTOR_FUNCTION vfloat v_cosh(vfloat x) {
    const vfloat rising = v_half_exp(x);
    return rising + v_splat(0.25f) / rising;
}

// log(1 + a + rest). Where `a` is so large that `rest` may have overflowed, the two are equal.
VECTOR_FUNCTION vfloat v_log1p_of_sum(vfloat a, vfloat rest) {
    const vmask is_large = a > v_splat(0x1p30f);
    return v_log1p(v_select(is_large, a, a + rest)) +
           v_select(is_large, v_splat(0.693147182f), v_splat(0));
}

VECTOR_FUNCTION vfloat v_asinh(vfloat x) {
    const vfloat z = x * x;
    return v_odd(v_log1p_of_sum(v_fabs(x), z / (v_splat(1) + v_sqrt(v_splat(1) + z))), x);
}

VECTOR_FUNCTION vfloat v_acosh(vfloat x) {
    const vfloat a = x - v_splat(1);
    return v_select(a < v_splat(0), v_splat(NAN), v_log1p_of_sum(a, v_sqrt(a * (x + v_splat(1)))));
}

VECTOR_FUNCTION vfloat v_atanh(vfloat x) {
    const vfloat a = v_fabs(x);
    return v_odd(v_splat(0.5f) * v_log1p((a + a) / (v_splat(1) - a)), x);
}

// From 2^23 up, every float is whole.
VECTOR_FUNCTION vfloat v_rint(vfloat x) {
    const vfloat a = v_fabs(x);
    const vfloat limit = v_splat(0x1p23f);
    return v_odd(v_select(a < limit, (a + limit) - limit, a), x);
}

VECTOR_FUNCTION vfloat v_floor(vfloat x) {
    const vfloat nearest = v_rint(x);
    return v_select(nearest > x, nearest - v_splat(1), nearest);
}

VECTOR_FUNCTION vfloat v_ceil(vfloat x) {
    return -v_floor(-x);
}

// Exact, like libm's, which gets the large quotients. A rounded one is at most 1 too large.
VECTOR_FUNCTION vfloat v_fmod(vfloat x, vfloat y) {
    const vfloat a = v_fabs(x);
    const vfloat b = v_fabs(y);
    const vfloat quotient = a / b;
    vfloat rest = v_exact_fma(-v_rint(quotient), b, a);
    rest = v_odd(v_select(rest < v_splat(0), rest + b, rest), x);
    const vmask is_usual = (quotient < v_splat(0x1p22f)) & (b < v_splat(0x1p126f));
    if (v_any(~is_usual))
        for (int lane = 0; lane < LANES; lane++)
            rest[lane] = is_usual[lane] ? rest[lane] : fmodf(x[lane], y[lane]);
    return rest;
}

// 2^(y log2 |x|), as in v_log and v_exp. In double precision, the result is all but correctly
// rounded, and so exact wherever a float can hold it. Rare operands go to libm.
VECTOR_FUNCTION vfloat v_pow(vfloat x, vfloat y) {
    typedef double vwide __attribute__((vector_size(8 * LANES)));
    const vfloat a = v_fabs(x);
    const vmask bits = AS_MASK(a) - 0x3f3504f3;
    const vwide m = __builtin_convertvector(AS_FLOATS((bits & 0x7fffff) + 0x3f3504f3), vwide);
    const vwide s = (m - 1.0) / (m + 1.0);
    const vwide z = s * s;
    // The terms are summed in pairs, as Estrin does, since one long chain would wait on itself.
    const vwide z2 = z * z;
    vwide p = (z * (1.0 / 11) + 1.0 / 9) + z2 * (1.0 / 13);
    p = (z * (1.0 / 3) + 1.0) + z2 * (z * (1.0 / 7) + 1.0 / 5) + z2 * z2 * p;
    p = p * (s * 2.8853900817779268);
    const vwide t =
        (p + __builtin_convertvector(bits >> 23, vwide)) * __builtin_convertvector(y, vwide);
    const vfloat rough = __builtin_convertvector(t, vfloat);
    const vfloat shifted = rough + v_splat(ROUNDER);
    const vwide r =
        (t - __builtin_convertvector(shifted - v_splat(ROUNDER), vwide)) * 0.6931471805599453;
    const vwide r2 = r * r;
    const vwide r4 = r2 * r2;
    p = (r * (1.0 / 120) + 1.0 / 24) + r2 * (r * (1.0 / 5040) + 1.0 / 720);
    p = (r + 1.0) + r2 * (r * (1.0 / 6) + 0.5) + r4 * (p + r4 * (r * (1.0 / 362880) + 1.0 / 40320));
    vfloat power = __builtin_convertvector(p, vfloat) *
                   AS_FLOATS((((AS_MASK(shifted) & 255) + 127) & 255) << 23);

    const vmask is_zero = (a == v_splat(0)) & (y > v_splat(0));
    const vmask is_whole = v_rint(y) == y;
    const vfloat halved = y * v_splat(0.5f);
    power = v_select(is_zero, v_splat(0), power);
    power = v_select(is_whole & (v_rint(halved) != halved), v_odd(power, x), power);
    const vmask is_usual =
        is_zero | ((a >= v_splat(0x1p-126f)) & (a < v_splat(INFINITY)) &
                   (v_fabs(rough) < v_splat(125)) & (is_whole | (x > v_splat(0))));
    if (v_any(~is_usual))
        for (int lane = 0; lane < LANES; lane++)
            power[lane] = is_usual[lane] ? power[lane] : powf(x[lane], y[lane]);
    return power;
}

#endif

#endif
