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
    return v_select(v_fabs(after) < v_splat(INFINITY), sum - (after - before), v_splat(0));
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

// One step of Horner's rule.
VECTOR_FUNCTION vfloat v_horner(vfloat sum, vfloat x, float coefficient) {
    return v_fma(sum, x, v_splat(coefficient));
}

// e^x = 2^n e^r, with n whole and |r| <= ln(2) / 2.
VECTOR_FUNCTION vfloat v_exp(vfloat x) {
    // At the lower bound both factors are zero, which spares masked scores a slow underflow.
    x = v_clamp(x, -176.0f, 90.0f);
    const vfloat shifted = v_horner(x, v_splat(1.44269504f), ROUNDER);
    const vfloat n = shifted - v_splat(ROUNDER);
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
    // Two factors reach the subnormals and infinity.
    const vmask biased = (AS_MASK(shifted) & 0x7fffff) - 0x400000 + 254;
    const vmask half_of_it = (biased >> 1) & 255;
    return p * AS_FLOATS(half_of_it << 23) * AS_FLOATS(((biased - half_of_it) & 255) << 23);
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

#ifdef __OPENCL_C_VERSION__

#define v_expm1(x) expm1(x)
#define v_log(x) log(x)
#define v_log1p(x) log1p(x)
#define v_sin(x) sin(x)
#define v_cos(x) cos(x)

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
    if (v_lane_sum(v_select(is_large, v_splat(1), v_splat(0))) > 0)
        for (int lane = 0; lane < LANES; lane++)
            y[lane] = !is_large[lane] ? y[lane] : quarters ? cosf(x[lane]) : sinf(x[lane]);
    return y;
}

#define v_sin(x) v_turned_sine(x, 0)
#define v_cos(x) v_turned_sine(x, 1)

#endif

#endif
