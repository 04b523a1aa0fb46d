// What the kernels expect of C and of the vector header, in OpenCL C 1.2.
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;
typedef float4 vfloat;
typedef int4 vmask;

#define INT64_MIN LONG_MIN
#define SCALAR_FUNCTION static inline
#define VECTOR_FUNCTION static inline
#define LANES 4
#define ALIGNED
#define GLOBAL __global
#define PREFETCH(address)
#define FMA(a, b, c) fma(a, b, c)
#define AS_MASK(v) as_int4(v)
#define AS_FLOATS(m) as_float4(m)

#define v_splat(x) ((float4)(x))
#define v_load(from) vload4(0, from)
#define v_store(to, v) vstore4(v, 0, to)
#define v_load_private v_load
#define v_store_private v_store
#define v_fma(a, b, c) fma(a, b, c)
#define v_sqrt(x) sqrt(x)
#define v_select(mask, a, b) select(b, a, mask)
#define v_lane(v, lane) ((lane) == 0 ? (v).x : (lane) == 1 ? (v).y : (lane) == 2 ? (v).z : (v).w)
#define v_mask_lane(m, lane) (v_lane(m, lane) != 0)

VECTOR_FUNCTION vmask v_first(int64_t count) {
    return (int4)(0, 1, 2, 3) < (int4)((int)clamp(count, 0L, 4L));
}

VECTOR_FUNCTION vfloat v_at_least(vfloat x, vfloat bound) {
    return select(x, bound, x < bound);
}

VECTOR_FUNCTION vfloat v_at_most(vfloat x, vfloat bound) {
    return select(x, bound, bound < x);
}

VECTOR_FUNCTION vfloat v_load_where(__global const float *from, vmask mask) {
    return (float4)(mask.x ? from[0] : 0.0f, mask.y ? from[1] : 0.0f, mask.z ? from[2] : 0.0f,
                    mask.w ? from[3] : 0.0f);
}

VECTOR_FUNCTION vfloat v_load_first(__global const float *from, int64_t count) {
    return count == LANES ? v_load(from) : v_load_where(from, v_first(count));
}

VECTOR_FUNCTION void v_store_first(__global float *to, vfloat v, int64_t count) {
    if (count == LANES)
        v_store(to, v);
    else
        for (int64_t lane = 0; lane < count; lane++)
            to[lane] = v_lane(v, lane);
}

// Scalar arithmetic that C lacks or leaves undefined. This file is both C and OpenCL C, and the
// compiler folds constants with it, so that all three agree on every bit.
#ifndef BUNDLE_SCALAR_H
#define BUNDLE_SCALAR_H

#ifndef __OPENCL_C_VERSION__
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __GNUC__
#define SCALAR_FUNCTION static inline __attribute__((unused))
#else
#define SCALAR_FUNCTION static inline
#endif
#endif

// Division rounds down, and gives zero for a zero divisor.
SCALAR_FUNCTION int64_t floor_div(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return b ? (int64_t)(0 - (uint64_t)a) : 0;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

SCALAR_FUNCTION int64_t floor_mod(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return 0;
    return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;
}

SCALAR_FUNCTION uint64_t unsigned_div(uint64_t a, uint64_t b) {
    return b ? a / b : 0;
}

SCALAR_FUNCTION uint64_t unsigned_mod(uint64_t a, uint64_t b) {
    return b ? a % b : 0;
}

// A NaN wins.
#define EXTREMES(type, min_name, max_name, a_is_nan)                                               \
    SCALAR_FUNCTION type min_name(type a, type b) {                                                \
        return a < b || (a_is_nan) ? a : b;                                                        \
    }                                                                                              \
    SCALAR_FUNCTION type max_name(type a, type b) {                                                \
        return a > b || (a_is_nan) ? a : b;                                                        \
    }

EXTREMES(int64_t, min_int, max_int, false)
EXTREMES(uint64_t, min_unsigned, max_unsigned, false)
EXTREMES(float, min_float, max_float, a != a)

// Multiplies sizes. The result stops at 2^48, which no machine can supply, so sums cannot wrap.
SCALAR_FUNCTION int64_t size_product(int64_t a, int64_t b) {
    const int64_t most = (int64_t)1 << 48;
    return a <= 0 || b <= 0 ? 0 : a > most / b ? most : a * b;
}

// Truncates. Values from 2^63 up wrap, for uint64's sake; NaN and the rest give INT64_MIN.
#define TRUNCATE(x)                                                                                \
    (!((x) >= -0x1p63f && (x) < 0x1p64f) ? INT64_MIN                                               \
     : (x) >= 0x1p63f                    ? (int64_t)(uint64_t)(x)                                  \
                                         : (int64_t)(x))

#define REINTERPRET(name, from_type, to_type)                                                      \
    SCALAR_FUNCTION to_type name(from_type value) {                                                \
        union {                                                                                    \
            from_type from;                                                                        \
            to_type to;                                                                            \
        } both = {value};                                                                          \
        return both.to;                                                                            \
    }

REINTERPRET(float_bits, float, uint32_t)
REINTERPRET(float_from_bits, uint32_t, float)

SCALAR_FUNCTION int64_t truncate_float(float x) {
    return TRUNCATE(x);
}

#if !defined(__OPENCL_C_VERSION__) || defined(cl_khr_fp64)
EXTREMES(double, min_double, max_double, a != a)
REINTERPRET(double_bits, double, uint64_t)
REINTERPRET(double_from_bits, uint64_t, double)

SCALAR_FUNCTION int64_t truncate_double(double x) {
    return TRUNCATE(x);
}
#endif

// How a float format of under 32 bits spends its special codes.
enum {
    NARROW_IEEE,          // the top exponent holds infinities and NaNs
    NARROW_FINITE,        // no infinity; all ones is NaN
    NARROW_UNSIGNED_ZERO, // no infinity; the code of negative zero is NaN
    NARROW_NO_NAN,        // every code is a number
    NARROW_POWER_OF_TWO,  // an exponent alone; all ones is NaN
};

// Each format's exponent bits, mantissa bits and special codes, as arguments.
#define FORMAT_FLOAT16 5, 10, NARROW_IEEE
#define FORMAT_BFLOAT16 8, 7, NARROW_IEEE
#define FORMAT_FLOAT8E4M3FN 4, 3, NARROW_FINITE
#define FORMAT_FLOAT8E4M3FNUZ 4, 3, NARROW_UNSIGNED_ZERO
#define FORMAT_FLOAT8E5M2 5, 2, NARROW_IEEE
#define FORMAT_FLOAT8E5M2FNUZ 5, 2, NARROW_UNSIGNED_ZERO
#define FORMAT_FLOAT4E2M1 2, 1, NARROW_NO_NAN
#define FORMAT_FLOAT8E8M0 8, 0, NARROW_POWER_OF_TWO

SCALAR_FUNCTION int narrow_bias(int exponent_bits, int codes) {
    return (1 << (exponent_bits - 1)) - (codes != NARROW_UNSIGNED_ZERO);
}

SCALAR_FUNCTION float narrow_decode(uint32_t code, int exponent_bits, int mantissa_bits,
                                    int codes) {
    if (codes == NARROW_POWER_OF_TWO)
        return code == 255 ? NAN : float_from_bits(code ? code << 23 : 1U << 22);
    if (exponent_bits == 8)
        return float_from_bits(code << (23 - mantissa_bits));
    const uint32_t sign_bit = 1U << (exponent_bits + mantissa_bits);
    const uint32_t infinity = sign_bit - (1U << mantissa_bits);
    const uint32_t magnitude = code & (sign_bit - 1);
    const uint32_t rebias = (uint32_t)(127 - narrow_bias(exponent_bits, codes));
    float value = float_from_bits((magnitude << (23 - mantissa_bits)) + (rebias << 23));
    if (magnitude >> mantissa_bits == 0)
        value = (float)magnitude * float_from_bits((rebias + 1 - (uint32_t)mantissa_bits) << 23);
    if (codes == NARROW_IEEE && magnitude >= infinity)
        value = magnitude == infinity ? INFINITY : NAN;
    if ((codes == NARROW_FINITE && magnitude == sign_bit - 1) ||
        (codes == NARROW_UNSIGNED_ZERO && code == sign_bit))
        value = NAN;
    return code & sign_bit ? -value : value;
}

// Rounds to nearest even. What is too large becomes infinity, or else NaN, or else the largest.
SCALAR_FUNCTION uint32_t narrow_encode(float x, int exponent_bits, int mantissa_bits, int codes) {
    const uint32_t bits = float_bits(x) & 0x7fffffff;
    const bool is_nan = bits > 0x7f800000;
    if (codes == NARROW_POWER_OF_TWO)
        return is_nan ? 255 : bits >> 23;
    const uint32_t sign_bit = 1U << (exponent_bits + mantissa_bits);
    const uint32_t sign = float_bits(x) >> 31 ? sign_bit : 0;
    const int source_exponent = (int)(bits >> 23);
    const int exponent =
        (source_exponent ? source_exponent : 1) - 127 + narrow_bias(exponent_bits, codes);
    const uint32_t significand = (bits & 0x7fffff) | (source_exponent ? 0x800000 : 0);
    int dropped = 23 - mantissa_bits + (exponent < 1 ? 1 - exponent : 0);
    dropped = dropped > 25 ? 25 : dropped;
    uint32_t code =
        (significand + (1U << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    code += exponent > 1 ? (uint32_t)(exponent - 1) << mantissa_bits : 0;
    if (codes == NARROW_UNSIGNED_ZERO)
        return code >= sign_bit ? sign_bit : code ? sign | code : 0;
    if (codes == NARROW_NO_NAN && is_nan)
        return sign ^ sign_bit;
    const uint32_t top =
        codes == NARROW_IEEE && !is_nan ? sign_bit - (1U << mantissa_bits) : sign_bit - 1;
    return sign | (is_nan || code > top ? top : code);
}

SCALAR_FUNCTION float narrow_round(float x, int exponent_bits, int mantissa_bits, int codes) {
    const uint32_t code = narrow_encode(x, exponent_bits, mantissa_bits, codes);
    return narrow_decode(code, exponent_bits, mantissa_bits, codes);
}

#endif

// Vector functions that are the same for every instruction set. This is both C and OpenCL C.
// The coefficients are minimax fits of the relative error.
#ifndef BUNDLE_MATH_H
#define BUNDLE_MATH_H

// A stride known only at run time is nearly always that of a plain or a broadcast operand.
VECTOR_FUNCTION vfloat v_load_strided(GLOBAL const float *from, int64_t stride, int64_t count) {
    if (stride == 1)
        return v_load_first(from, count);
    if (stride == 0 && count > 0)
        return v_splat(*from);
    ALIGNED float lanes[LANES] = {0};
    for (int64_t lane = 0; lane < count; lane++)
        lanes[lane] = from[lane * stride];
    return v_load_private(lanes);
}

VECTOR_FUNCTION vfloat v_fabs(vfloat x) {
    return AS_FLOATS(AS_MASK(x) & 0x7fffffff);
}

#if LANES < 16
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

// The vector with its lanes `distance` apart exchanged.
#if defined(__OPENCL_C_VERSION__)
#define FOLD_STEPS(step) step(v.zwxy) step(v.yxwz)
#else
#if LANES == 16
#define LANES_XOR(d)                                                                               \
    0 ^ d, 1 ^ d, 2 ^ d, 3 ^ d, 4 ^ d, 5 ^ d, 6 ^ d, 7 ^ d, 8 ^ d, 9 ^ d, 10 ^ d, 11 ^ d, 12 ^ d,  \
        13 ^ d, 14 ^ d, 15 ^ d
#define FOLD_STEPS(step) step(SWAPPED(8)) step(SWAPPED(4)) step(SWAPPED(2)) step(SWAPPED(1))
#elif LANES == 8
#define LANES_XOR(d) 0 ^ d, 1 ^ d, 2 ^ d, 3 ^ d, 4 ^ d, 5 ^ d, 6 ^ d, 7 ^ d
#define FOLD_STEPS(step) step(SWAPPED(4)) step(SWAPPED(2)) step(SWAPPED(1))
#else
#define LANES_XOR(d) 0 ^ d, 1 ^ d, 2 ^ d, 3 ^ d
#define FOLD_STEPS(step) step(SWAPPED(2)) step(SWAPPED(1))
#endif
#ifdef __clang__
#define SWAPPED(distance) __builtin_shufflevector(v, v, LANES_XOR(distance))
#else
#define SWAPPED(distance) __builtin_shuffle(v, (vmask){LANES_XOR(distance)})
#endif
#endif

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
    const float rounder = 12582912.0f; // adding it leaves the nearest integer in the low bits
    x = v_clamp(x, -110.0f, 90.0f);
    const vfloat shifted = v_horner(x, v_splat(1.44269504f), rounder);
    const vfloat n = shifted - v_splat(rounder);
    const vfloat r = v_fma(n, v_splat(1.90465430e-9f), v_fma(n, v_splat(-0.693147182f), x));
    vfloat p = v_horner(v_splat(1.381459889e-3f), r, 8.368715596e-3f);
    p = v_horner(v_horner(v_horner(p, r, 4.166838795e-2f), r, 1.666652064e-1f), r, 4.999999345e-1f);
    p = v_horner(v_horner(p, r, 1.0f), r, 1.0f);
#if LANES == 16
    return v_power_times(n, p);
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

#endif

// Conv '/conv1/Conv': [1, 1, 8, 8] -> [1, 1, 10, 10]
__kernel void copy_0(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    const int64_t block0 = task / 3;
    const int64_t block1 = task % 3;
    const int64_t t0 = block1 * 4;
    const int64_t stop0 = min_int(t0 + 4, 10);
    for (int64_t c0 = t0; c0 < stop0; c0 += 4) {
        const int64_t count0 = min_int(max_int(min_int(t0 + 4, 10) + c0 * (-1), 0), 4);
        const int64_t t1 = block0 - 1;
        const vmask t2 = v_first(((0 <= t1) && (t1 < 8)) ? LANES : 0) & ((~v_first(c0 * (-1) + 1)) & v_first(c0 * (-1) + 9));
        v_store_first(out0 + (block0 * 10 + c0), v_load_where(in0 + (block0 * 8 + c0 - 9), t2 & v_first(count0)), count0);
    }
}

// Conv '/conv1/Conv', BatchNormalization '/norm1/BatchNormalization', Relu '/relu1/Relu': [1, 1, 10, 10] -> [1, 8, 8, 8]
__kernel void conv3x3_batchnorm_relu_1(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *weights0_memory, long weights0_offset,
        __global char *weights1_memory, long weights1_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *restrict weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *restrict weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    const int64_t block0 = task;
    const int64_t base0 = block0 * 10;
    vfloat sum0 = v_splat(0.0f);
    vfloat sum1 = v_splat(0.0f);
    vfloat sum2 = v_splat(0.0f);
    vfloat sum3 = v_splat(0.0f);
    vfloat sum4 = v_splat(0.0f);
    vfloat sum5 = v_splat(0.0f);
    vfloat sum6 = v_splat(0.0f);
    vfloat sum7 = v_splat(0.0f);
    vfloat sum8 = v_splat(0.0f);
    vfloat sum9 = v_splat(0.0f);
    vfloat sum10 = v_splat(0.0f);
    vfloat sum11 = v_splat(0.0f);
    vfloat sum12 = v_splat(0.0f);
    vfloat sum13 = v_splat(0.0f);
    vfloat sum14 = v_splat(0.0f);
    vfloat sum15 = v_splat(0.0f);
    for (int64_t k0 = 0; k0 < 3; k0++) {
        for (int64_t k1 = 0; k1 < 3; k1++) {
            const int64_t t0 = base0 + k0 * 10 + k1;
            const float t1 = in0[t0];
            const vfloat t2 = v_load(weights0 + (k0 * 24 + k1 * 8));
            sum0 = v_fma(v_splat(t1), t2, sum0);
            const vfloat t3 = v_load(weights0 + (k0 * 24 + k1 * 8 + 4));
            sum1 = v_fma(v_splat(t1), t3, sum1);
            const float t4 = in0[t0 + 1];
            sum2 = v_fma(v_splat(t4), t2, sum2);
            sum3 = v_fma(v_splat(t4), t3, sum3);
            const float t5 = in0[t0 + 2];
            sum4 = v_fma(v_splat(t5), t2, sum4);
            sum5 = v_fma(v_splat(t5), t3, sum5);
            const float t6 = in0[t0 + 3];
            sum6 = v_fma(v_splat(t6), t2, sum6);
            sum7 = v_fma(v_splat(t6), t3, sum7);
            const float t7 = in0[t0 + 4];
            sum8 = v_fma(v_splat(t7), t2, sum8);
            sum9 = v_fma(v_splat(t7), t3, sum9);
            const float t8 = in0[t0 + 5];
            sum10 = v_fma(v_splat(t8), t2, sum10);
            sum11 = v_fma(v_splat(t8), t3, sum11);
            const float t9 = in0[t0 + 6];
            sum12 = v_fma(v_splat(t9), t2, sum12);
            sum13 = v_fma(v_splat(t9), t3, sum13);
            const float t10 = in0[t0 + 7];
            sum14 = v_fma(v_splat(t10), t2, sum14);
            sum15 = v_fma(v_splat(t10), t3, sum15);
        }
    }
    const vfloat t11 = v_load(weights1);
    v_store(out0 + (block0 * 64), v_at_least(sum0 + t11, v_splat(0.0f)));
    const vfloat t12 = v_load(weights1 + 4);
    v_store(out0 + (block0 * 64 + 4), v_at_least(sum1 + t12, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 8), v_at_least(sum2 + t11, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 12), v_at_least(sum3 + t12, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 16), v_at_least(sum4 + t11, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 20), v_at_least(sum5 + t12, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 24), v_at_least(sum6 + t11, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 28), v_at_least(sum7 + t12, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 32), v_at_least(sum8 + t11, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 36), v_at_least(sum9 + t12, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 40), v_at_least(sum10 + t11, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 44), v_at_least(sum11 + t12, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 48), v_at_least(sum12 + t11, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 52), v_at_least(sum13 + t12, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 56), v_at_least(sum14 + t11, v_splat(0.0f)));
    v_store(out0 + (block0 * 64 + 60), v_at_least(sum15 + t12, v_splat(0.0f)));
}

// Conv '/conv2/Conv', BatchNormalization '/norm2/BatchNormalization', Relu '/relu2/Relu': [1, 8, 8, 8] -> [1, 2, 2, 6, 6, 8]
__kernel void winograd_2(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    const int64_t block0 = task / 4;
    const int64_t block1 = (task / 2) % 2;
    const int64_t block2 = task % 2;
    const int64_t t0 = block2 * 4;
    const int64_t t1 = block0 * 4;
    const bool t2 = 0 <= (t1 - 1);
    const int64_t t3 = block1 * 4;
    const bool t4 = 0 <= (t3 - 1);
    const vfloat t5 = (t2 && t4) ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 - 72)) : v_splat(0.0f);
    const vfloat t6 = t2 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 - 56)) : v_splat(0.0f);
    const vfloat t7 = t2 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 - 40)) : v_splat(0.0f);
    const vfloat t8 = t7 - t6;
    const vfloat t9 = t4 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 56)) : v_splat(0.0f);
    const vfloat t10 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 72));
    const vfloat t11 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 88));
    const vfloat t12 = t11 - t10;
    const vfloat t13 = v_fma(t9 - t10, v_splat(4.0f), t12);
    const vfloat t14 = t4 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 184)) : v_splat(0.0f);
    const vfloat t15 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 200));
    const vfloat t16 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 216));
    const vfloat t17 = t16 - t15;
    const vfloat t18 = v_fma(t14 - t15, v_splat(4.0f), t17);
    const vfloat t19 = t18 - t13;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0), v_fma(v_fma(t5 - t6, v_splat(4.0f), t8) - t13, v_splat(4.0f), t19));
    const vfloat t20 = v_fma(t6, v_splat(-4.0f), t7);
    const vfloat t21 = t2 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 - 64)) : v_splat(0.0f);
    const vfloat t22 = t2 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 - 48)) : v_splat(0.0f);
    const vfloat t23 = v_fma(t21, v_splat(-4.0f), t22);
    const vfloat t24 = v_fma(t10, v_splat(-4.0f), t11);
    const vfloat t25 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 64));
    const vfloat t26 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 80));
    const vfloat t27 = v_fma(t25, v_splat(-4.0f), t26);
    const vfloat t28 = t24 + t27;
    const vfloat t29 = v_fma(t15, v_splat(-4.0f), t16);
    const vfloat t30 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 192));
    const vfloat t31 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 208));
    const vfloat t32 = v_fma(t30, v_splat(-4.0f), t31);
    const vfloat t33 = t29 + t32;
    const vfloat t34 = t33 - t28;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 8), v_fma((t20 + t23) - t28, v_splat(4.0f), t34));
    const vfloat t35 = t24 - t27;
    const vfloat t36 = t29 - t32;
    const vfloat t37 = t36 - t35;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 16), v_fma((t20 - t23) - t35, v_splat(4.0f), t37));
    const vfloat t38 = t22 - t21;
    const vfloat t39 = t26 - t25;
    const vfloat t40 = v_fma(t39, v_splat(2.0f), t12);
    const vfloat t41 = t31 - t30;
    const vfloat t42 = v_fma(t41, v_splat(2.0f), t17);
    const vfloat t43 = t42 - t40;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 24), v_fma(v_fma(t38, v_splat(2.0f), t8) - t40, v_splat(4.0f), t43));
    const vfloat t44 = v_fma(t39, v_splat(-2.0f), t12);
    const vfloat t45 = v_fma(t41, v_splat(-2.0f), t17);
    const vfloat t46 = t45 - t44;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 32), v_fma(v_fma(t38, v_splat(-2.0f), t8) - t44, v_splat(4.0f), t46));
    const bool t47 = (t3 + 4) < 8;
    const vfloat t48 = (t2 && t47) ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 - 32)) : v_splat(0.0f);
    const vfloat t49 = t47 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 96)) : v_splat(0.0f);
    const vfloat t50 = v_fma(t39, v_splat(-4.0f), t49 - t26);
    const vfloat t51 = t47 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 224)) : v_splat(0.0f);
    const vfloat t52 = v_fma(t41, v_splat(-4.0f), t51 - t31);
    const vfloat t53 = t52 - t50;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 40), v_fma(v_fma(t38, v_splat(-4.0f), t48 - t22) - t50, v_splat(4.0f), t53));
    const vfloat t54 = v_fma(t13, v_splat(-4.0f), t18);
    const vfloat t55 = t4 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 - 8)) : v_splat(0.0f);
    const vfloat t56 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 8));
    const vfloat t57 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 24));
    const vfloat t58 = t57 - t56;
    const vfloat t59 = v_fma(t55 - t56, v_splat(4.0f), t58);
    const vfloat t60 = t4 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 120)) : v_splat(0.0f);
    const vfloat t61 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 136));
    const vfloat t62 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 152));
    const vfloat t63 = t62 - t61;
    const vfloat t64 = v_fma(t60 - t61, v_splat(4.0f), t63);
    const vfloat t65 = v_fma(t59, v_splat(-4.0f), t64);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 48), t54 + t65);
    const vfloat t66 = v_fma(t28, v_splat(-4.0f), t33);
    const vfloat t67 = v_fma(t56, v_splat(-4.0f), t57);
    const vfloat t68 = v_load(in0 + (block0 * 256 + block1 * 32 + t0));
    const vfloat t69 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 16));
    const vfloat t70 = v_fma(t68, v_splat(-4.0f), t69);
    const vfloat t71 = t67 + t70;
    const vfloat t72 = v_fma(t61, v_splat(-4.0f), t62);
    const vfloat t73 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 128));
    const vfloat t74 = v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 144));
    const vfloat t75 = v_fma(t73, v_splat(-4.0f), t74);
    const vfloat t76 = t72 + t75;
    const vfloat t77 = v_fma(t71, v_splat(-4.0f), t76);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 56), t66 + t77);
    const vfloat t78 = v_fma(t35, v_splat(-4.0f), t36);
    const vfloat t79 = t67 - t70;
    const vfloat t80 = t72 - t75;
    const vfloat t81 = v_fma(t79, v_splat(-4.0f), t80);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 64), t78 + t81);
    const vfloat t82 = v_fma(t40, v_splat(-4.0f), t42);
    const vfloat t83 = t69 - t68;
    const vfloat t84 = v_fma(t83, v_splat(2.0f), t58);
    const vfloat t85 = t74 - t73;
    const vfloat t86 = v_fma(t85, v_splat(2.0f), t63);
    const vfloat t87 = v_fma(t84, v_splat(-4.0f), t86);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 72), t82 + t87);
    const vfloat t88 = v_fma(t44, v_splat(-4.0f), t45);
    const vfloat t89 = v_fma(t83, v_splat(-2.0f), t58);
    const vfloat t90 = v_fma(t85, v_splat(-2.0f), t63);
    const vfloat t91 = v_fma(t89, v_splat(-4.0f), t90);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 80), t88 + t91);
    const vfloat t92 = v_fma(t50, v_splat(-4.0f), t52);
    const vfloat t93 = t47 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 32)) : v_splat(0.0f);
    const vfloat t94 = v_fma(t83, v_splat(-4.0f), t93 - t69);
    const vfloat t95 = t47 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 160)) : v_splat(0.0f);
    const vfloat t96 = v_fma(t85, v_splat(-4.0f), t95 - t74);
    const vfloat t97 = v_fma(t94, v_splat(-4.0f), t96);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 88), t92 + t97);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 96), t54 - t65);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 104), t66 - t77);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 112), t78 - t81);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 120), t82 - t87);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 128), t88 - t91);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 136), t92 - t97);
    const vfloat t98 = t64 - t59;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 144), v_fma(t98, v_splat(2.0f), t19));
    const vfloat t99 = t76 - t71;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 152), v_fma(t99, v_splat(2.0f), t34));
    const vfloat t100 = t80 - t79;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 160), v_fma(t100, v_splat(2.0f), t37));
    const vfloat t101 = t86 - t84;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 168), v_fma(t101, v_splat(2.0f), t43));
    const vfloat t102 = t90 - t89;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 176), v_fma(t102, v_splat(2.0f), t46));
    const vfloat t103 = t96 - t94;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 184), v_fma(t103, v_splat(2.0f), t53));
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 192), v_fma(t98, v_splat(-2.0f), t19));
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 200), v_fma(t99, v_splat(-2.0f), t34));
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 208), v_fma(t100, v_splat(-2.0f), t37));
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 216), v_fma(t101, v_splat(-2.0f), t43));
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 224), v_fma(t102, v_splat(-2.0f), t46));
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 232), v_fma(t103, v_splat(-2.0f), t53));
    const bool t104 = (t1 + 4) < 8;
    const vfloat t105 = (t104 && t4) ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 248)) : v_splat(0.0f);
    const vfloat t106 = t104 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 264)) : v_splat(0.0f);
    const vfloat t107 = t104 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 280)) : v_splat(0.0f);
    const vfloat t108 = t107 - t106;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 240), v_fma(t98, v_splat(-4.0f), v_fma(t105 - t106, v_splat(4.0f), t108) - t64));
    const vfloat t109 = v_fma(t106, v_splat(-4.0f), t107);
    const vfloat t110 = t104 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 256)) : v_splat(0.0f);
    const vfloat t111 = t104 ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 272)) : v_splat(0.0f);
    const vfloat t112 = v_fma(t110, v_splat(-4.0f), t111);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 248), v_fma(t99, v_splat(-4.0f), (t109 + t112) - t76));
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 256), v_fma(t100, v_splat(-4.0f), (t109 - t112) - t80));
    const vfloat t113 = t111 - t110;
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 264), v_fma(t101, v_splat(-4.0f), v_fma(t113, v_splat(2.0f), t108) - t86));
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 272), v_fma(t102, v_splat(-4.0f), v_fma(t113, v_splat(-2.0f), t108) - t90));
    const vfloat t114 = (t104 && t47) ? v_load(in0 + (block0 * 256 + block1 * 32 + t0 + 288)) : v_splat(0.0f);
    v_store(out0 + (block0 * 576 + block1 * 288 + t0 + 280), v_fma(t103, v_splat(-4.0f), v_fma(t113, v_splat(-4.0f), t114 - t111) - t96));
}

// Conv '/conv2/Conv', BatchNormalization '/norm2/BatchNormalization', Relu '/relu2/Relu': [1, 2, 2, 6, 6, 8] -> [1, 2, 2, 6, 6, 16]
__kernel void products_3(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *weights0_memory, long weights0_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *restrict weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    const int64_t block0 = task / 12;
    const int64_t block1 = (task / 2) % 6;
    const int64_t block2 = task % 2;
    const int64_t base0 = block0 * 48 + block1 * 8;
    const int64_t base1 = block0 * 768 + block1 * 128 + block2 * 64;
    vfloat sum0 = v_splat(0.0f);
    vfloat sum1 = v_splat(0.0f);
    vfloat sum2 = v_splat(0.0f);
    vfloat sum3 = v_splat(0.0f);
    vfloat sum4 = v_splat(0.0f);
    vfloat sum5 = v_splat(0.0f);
    vfloat sum6 = v_splat(0.0f);
    vfloat sum7 = v_splat(0.0f);
    for (int64_t k0 = 0; k0 < 8; k0++) {
        const int64_t t0 = base0 + k0;
        const float t1 = in0[t0];
        const vfloat t2 = v_load(weights0 + (base1 + k0 * 8));
        sum0 = v_fma(v_splat(t1), t2, sum0);
        const vfloat t3 = v_load(weights0 + (base1 + k0 * 8 + 4));
        sum1 = v_fma(v_splat(t1), t3, sum1);
        const float t4 = in0[t0 + 288];
        sum2 = v_fma(v_splat(t4), t2, sum2);
        sum3 = v_fma(v_splat(t4), t3, sum3);
        const float t5 = in0[t0 + 576];
        sum4 = v_fma(v_splat(t5), t2, sum4);
        sum5 = v_fma(v_splat(t5), t3, sum5);
        const float t6 = in0[t0 + 864];
        sum6 = v_fma(v_splat(t6), t2, sum6);
        sum7 = v_fma(v_splat(t6), t3, sum7);
    }
    v_store(out0 + (block0 * 96 + block1 * 16 + block2 * 8), sum0);
    v_store(out0 + (block0 * 96 + block1 * 16 + block2 * 8 + 4), sum1);
    v_store(out0 + (block0 * 96 + block1 * 16 + block2 * 8 + 576), sum2);
    v_store(out0 + (block0 * 96 + block1 * 16 + block2 * 8 + 580), sum3);
    v_store(out0 + (block0 * 96 + block1 * 16 + block2 * 8 + 1152), sum4);
    v_store(out0 + (block0 * 96 + block1 * 16 + block2 * 8 + 1156), sum5);
    v_store(out0 + (block0 * 96 + block1 * 16 + block2 * 8 + 1728), sum6);
    v_store(out0 + (block0 * 96 + block1 * 16 + block2 * 8 + 1732), sum7);
}

// Conv '/conv2/Conv', BatchNormalization '/norm2/BatchNormalization', Relu '/relu2/Relu': [1, 2, 2, 6, 6, 16] -> [1, 16, 8, 8]
__kernel void conv3x3_batchnorm_relu_4(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *weights0_memory, long weights0_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *restrict weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    const int64_t block0 = task / 8;
    const int64_t block1 = (task / 4) % 2;
    const int64_t block2 = task % 4;
    const int64_t t0 = block2 * 4;
    const vfloat t1 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 336));
    const vfloat t2 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 352));
    const vfloat t3 = t1 + t2;
    const vfloat t4 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 304));
    const vfloat t5 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 320));
    const vfloat t6 = t4 + t5;
    const vfloat t7 = (t3 + t6) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 288));
    const vfloat t8 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 432));
    const vfloat t9 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 448));
    const vfloat t10 = t8 + t9;
    const vfloat t11 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 400));
    const vfloat t12 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 416));
    const vfloat t13 = t11 + t12;
    const vfloat t14 = (t10 + t13) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 384));
    const vfloat t15 = t7 + t14;
    const vfloat t16 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 144));
    const vfloat t17 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 160));
    const vfloat t18 = t16 + t17;
    const vfloat t19 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 112));
    const vfloat t20 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 128));
    const vfloat t21 = t19 + t20;
    const vfloat t22 = (t18 + t21) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 96));
    const vfloat t23 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 240));
    const vfloat t24 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 256));
    const vfloat t25 = t23 + t24;
    const vfloat t26 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 208));
    const vfloat t27 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 224));
    const vfloat t28 = t26 + t27;
    const vfloat t29 = (t25 + t28) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 192));
    const vfloat t30 = t22 + t29;
    const vfloat t31 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 48));
    const vfloat t32 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 64));
    const vfloat t33 = t31 + t32;
    const vfloat t34 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 16));
    const vfloat t35 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 32));
    const vfloat t36 = t34 + t35;
    const vfloat t37 = (t15 + t30) + ((t33 + t36) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0)));
    const vfloat t38 = v_load(weights0 + t0);
    v_store(out0 + (block0 * 512 + block1 * 64 + t0), v_at_least(t37 + t38, v_splat(0.0f)));
    const vfloat t39 = t1 - t2;
    const vfloat t40 = t4 - t5;
    const vfloat t41 = v_fma(t39, v_splat(2.0f), t40);
    const vfloat t42 = t8 - t9;
    const vfloat t43 = t11 - t12;
    const vfloat t44 = v_fma(t42, v_splat(2.0f), t43);
    const vfloat t45 = t41 + t44;
    const vfloat t46 = t16 - t17;
    const vfloat t47 = t19 - t20;
    const vfloat t48 = v_fma(t46, v_splat(2.0f), t47);
    const vfloat t49 = t23 - t24;
    const vfloat t50 = t26 - t27;
    const vfloat t51 = v_fma(t49, v_splat(2.0f), t50);
    const vfloat t52 = t48 + t51;
    const vfloat t53 = t31 - t32;
    const vfloat t54 = t34 - t35;
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 16), v_at_least(((t45 + t52) + v_fma(t53, v_splat(2.0f), t54)) + t38, v_splat(0.0f)));
    const vfloat t55 = v_fma(t3, v_splat(4.0f), t6);
    const vfloat t56 = v_fma(t10, v_splat(4.0f), t13);
    const vfloat t57 = t55 + t56;
    const vfloat t58 = v_fma(t18, v_splat(4.0f), t21);
    const vfloat t59 = v_fma(t25, v_splat(4.0f), t28);
    const vfloat t60 = t58 + t59;
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 32), v_at_least(((t57 + t60) + v_fma(t33, v_splat(4.0f), t36)) + t38, v_splat(0.0f)));
    const vfloat t61 = v_fma(t39, v_splat(8.0f), t40) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 368));
    const vfloat t62 = v_fma(t42, v_splat(8.0f), t43) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 464));
    const vfloat t63 = t61 + t62;
    const vfloat t64 = v_fma(t46, v_splat(8.0f), t47) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 176));
    const vfloat t65 = v_fma(t49, v_splat(8.0f), t50) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 272));
    const vfloat t66 = t64 + t65;
    const vfloat t67 = v_fma(t53, v_splat(8.0f), t54) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 80));
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 48), v_at_least(((t63 + t66) + t67) + t38, v_splat(0.0f)));
    const vfloat t68 = t7 - t14;
    const vfloat t69 = t22 - t29;
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 128), v_at_least(v_fma(t68, v_splat(2.0f), t69) + t38, v_splat(0.0f)));
    const vfloat t70 = t41 - t44;
    const vfloat t71 = t48 - t51;
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 144), v_at_least(v_fma(t70, v_splat(2.0f), t71) + t38, v_splat(0.0f)));
    const vfloat t72 = t55 - t56;
    const vfloat t73 = t58 - t59;
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 160), v_at_least(v_fma(t72, v_splat(2.0f), t73) + t38, v_splat(0.0f)));
    const vfloat t74 = t61 - t62;
    const vfloat t75 = t64 - t65;
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 176), v_at_least(v_fma(t74, v_splat(2.0f), t75) + t38, v_splat(0.0f)));
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 256), v_at_least(v_fma(t15, v_splat(4.0f), t30) + t38, v_splat(0.0f)));
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 272), v_at_least(v_fma(t45, v_splat(4.0f), t52) + t38, v_splat(0.0f)));
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 288), v_at_least(v_fma(t57, v_splat(4.0f), t60) + t38, v_splat(0.0f)));
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 304), v_at_least(v_fma(t63, v_splat(4.0f), t66) + t38, v_splat(0.0f)));
    const vfloat t76 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 528));
    const vfloat t77 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 544));
    const vfloat t78 = t76 + t77;
    const vfloat t79 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 496));
    const vfloat t80 = v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 512));
    const vfloat t81 = t79 + t80;
    const vfloat t82 = v_fma(t68, v_splat(8.0f), t69) + ((t78 + t81) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 480)));
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 384), v_at_least(t82 + t38, v_splat(0.0f)));
    const vfloat t83 = t76 - t77;
    const vfloat t84 = t79 - t80;
    const vfloat t85 = (v_fma(t70, v_splat(8.0f), t71) + v_fma(t83, v_splat(2.0f), t84)) + t38;
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 400), v_at_least(t85, v_splat(0.0f)));
    const vfloat t86 = (v_fma(t72, v_splat(8.0f), t73) + v_fma(t78, v_splat(4.0f), t81)) + t38;
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 416), v_at_least(t86, v_splat(0.0f)));
    const vfloat t87 = v_fma(t83, v_splat(8.0f), t84) + v_load(in0 + (block0 * 1152 + block1 * 576 + t0 + 560));
    v_store(out0 + (block0 * 512 + block1 * 64 + t0 + 432), v_at_least((v_fma(t74, v_splat(8.0f), t75) + t87) + t38, v_splat(0.0f)));
}

// MaxPool '/pool/MaxPool': [1, 16, 8, 8] -> [1, 16, 4, 4]
__kernel void maxpool_5(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    const int64_t block0 = task / 4;
    const int64_t block1 = task % 4;
    vfloat sum0 = v_splat(-INFINITY);
    vfloat sum1 = v_splat(-INFINITY);
    vfloat sum2 = v_splat(-INFINITY);
    vfloat sum3 = v_splat(-INFINITY);
    for (int64_t k0 = 0; k0 < 2; k0++) {
        sum0 = v_max(sum0, v_load(in0 + (block0 * 256 + block1 * 4 + k0 * 128)));
        sum0 = v_max(sum0, v_load(in0 + (block0 * 256 + block1 * 4 + k0 * 128 + 16)));
        sum1 = v_max(sum1, v_load(in0 + (block0 * 256 + block1 * 4 + k0 * 128 + 32)));
        sum1 = v_max(sum1, v_load(in0 + (block0 * 256 + block1 * 4 + k0 * 128 + 48)));
        sum2 = v_max(sum2, v_load(in0 + (block0 * 256 + block1 * 4 + k0 * 128 + 64)));
        sum2 = v_max(sum2, v_load(in0 + (block0 * 256 + block1 * 4 + k0 * 128 + 80)));
        sum3 = v_max(sum3, v_load(in0 + (block0 * 256 + block1 * 4 + k0 * 128 + 96)));
        sum3 = v_max(sum3, v_load(in0 + (block0 * 256 + block1 * 4 + k0 * 128 + 112)));
    }
    const vfloat total0 = sum0;
    v_store(out0 + (block0 * 64 + block1 * 4), total0);
    const vfloat total1 = sum1;
    v_store(out0 + (block0 * 64 + block1 * 4 + 16), total1);
    const vfloat total2 = sum2;
    v_store(out0 + (block0 * 64 + block1 * 4 + 32), total2);
    const vfloat total3 = sum3;
    v_store(out0 + (block0 * 64 + block1 * 4 + 48), total3);
}

// Gemm '/dense/Gemm': [1, 16, 4, 4] -> [1, 10]
__kernel void gemm_6(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *weights0_memory, long weights0_offset,
        __global char *weights1_memory, long weights1_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *restrict weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *restrict weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    vfloat sum0 = v_splat(0.0f);
    vfloat sum1 = v_splat(0.0f);
    vfloat sum2 = v_splat(0.0f);
    for (int64_t k0 = 0; k0 < 4; k0++) {
        for (int64_t k1 = 0; k1 < 4; k1++) {
            for (int64_t k2 = 0; k2 < 16; k2++) {
                const float t0 = in0[k0 * 64 + k1 * 16 + k2];
                sum0 = v_fma(v_splat(t0), v_load(weights0 + (k0 * 768 + k1 * 192 + k2 * 12)), sum0);
                sum1 = v_fma(v_splat(t0), v_load(weights0 + (k0 * 768 + k1 * 192 + k2 * 12 + 4)), sum1);
                sum2 = v_fma(v_splat(t0), v_load(weights0 + (k0 * 768 + k1 * 192 + k2 * 12 + 8)), sum2);
            }
        }
    }
    v_store(out0, sum0 + v_load(weights1));
    v_store(out0 + 4, sum1 + v_load(weights1 + 4));
    v_store_first(out0 + 8, sum2 + v_load_first(weights1 + 8, 2), 2);
}

// Softmax '/softmax/Softmax': [1, 10] -> [1, 1]
__kernel void softmax_7(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    vfloat sum0 = v_splat(-INFINITY);
    vfloat sum1 = v_splat(-INFINITY);
    sum0 = v_max(sum0, v_load(in0));
    sum1 = v_max(sum1, v_load(in0 + 4));
    sum0 = v_max(sum0, v_select(v_first(2), v_load_first(in0 + 8, 2), v_splat(-INFINITY)));
    const float total0 = v_lane_max(v_max(sum0, sum1));
    out0[0] = total0;
}

// Softmax '/softmax/Softmax': [1, 10], [1, 1] -> [1, 10]
__kernel void softmax_8(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *in1_memory, long in1_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *restrict in1 = (__global const float *)(in1_memory + in1_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    const int64_t block0 = task;
    const int64_t t0 = block0 * 4;
    const int64_t stop0 = min_int(t0 + 4, 10);
    for (int64_t c0 = t0; c0 < stop0; c0 += 4) {
        const int64_t count0 = min_int(max_int(min_int(t0 + 4, 10) + c0 * (-1), 0), 4);
        v_store_first(out0 + c0, v_exp(v_load_first(in0 + c0, count0) - v_splat(in1[0])), count0);
    }
}

// Softmax '/softmax/Softmax': [1, 10] -> [1, 1]
__kernel void softmax_9(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    vfloat sum0 = v_splat(0.0f);
    vfloat sum1 = v_splat(0.0f);
    sum0 = sum0 + v_load(in0);
    sum1 = sum1 + v_load(in0 + 4);
    sum0 = sum0 + v_select(v_first(2), v_load_first(in0 + 8, 2), v_splat(0.0f));
    const float total0 = v_lane_sum(sum0 + sum1);
    out0[0] = 1.0f / total0;
}

// Softmax '/softmax/Softmax': [1, 10], [1, 1] -> [1, 10]
__kernel void softmax_10(long tasks,
        __global char *in0_memory, long in0_offset,
        __global char *in1_memory, long in1_offset,
        __global char *out0_memory, long out0_offset) {
    const int64_t task = get_global_id(0);
    if (task >= tasks)
        return;
    __global const float *restrict in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *restrict in1 = (__global const float *)(in1_memory + in1_offset);
    __global float *restrict out0 = (__global float *)(out0_memory + out0_offset);
    const int64_t block0 = task;
    const int64_t t0 = block0 * 4;
    const int64_t stop0 = min_int(t0 + 4, 10);
    for (int64_t c0 = t0; c0 < stop0; c0 += 4) {
        const int64_t count0 = min_int(max_int(min_int(t0 + 4, 10) + c0 * (-1), 0), 4);
        v_store_first(out0 + c0, v_load_first(in0 + c0, count0) * v_splat(in1[0]), count0);
    }
}
