// Scalar arithmetic that C lacks or leaves undefined. This file is both C and OpenCL C, and the
// compiler folds constants with it, so that all three agree on every bit.
#ifndef BUNDLE_SCALAR_H
#define BUNDLE_SCALAR_H

#ifndef __OPENCL_C_VERSION__
#include "runtime/core/bundle_libc.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#if defined(__GNUC__) || defined(__clang__)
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

// What replaces a division of numbers below 2^31 by d: a multiplier in the low half, and a shift in
// the high. A divisor of zero gives quotients of zero.
SCALAR_FUNCTION int64_t divider_for(int64_t d) {
    int shift = 0;
    while (shift < 31 && ((int64_t)1 << shift) < d)
        shift++;
    return d > 0 ? (int64_t)shift << 32 | (((int64_t)1 << (31 + shift)) + d - 1) / d : 0;
}

// A NaN wins.
#define EXTREMES(type, min_name, max_name, a_is_nan)                                               \
    SCALAR_FUNCTION type min_name(type a, type b) {                                                \
        return a < b || (a_is_nan) ? a : b;                                                        \
    }                                                                                              \
    SCALAR_FUNCTION type max_name(type a, type b) {                                                \
        return a > b || (a_is_nan) ? a : b;                                                        \
    }

EXTREMES(int32_t, min_int32, max_int32, false)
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

// Adding this to a float below 2^22 in size leaves the nearest integer in the low bits.
#define ROUNDER 12582912.0f
#define ROUNDER_BITS 0x4b400000

// The nearest integer from `low` to `high`, with ties to even. NaN gives `low`.
SCALAR_FUNCTION int32_t round_within(float x, float low, float high) {
    x = low < x ? x : low;
    return (int32_t)float_bits((high < x ? high : x) + ROUNDER) - ROUNDER_BITS;
}

SCALAR_FUNCTION int64_t truncate_float(float x) {
    return (float_bits(x) & 0x7fffffff) < float_bits(0x1p63f) ? (int64_t)x : TRUNCATE(x);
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
#define FORMAT_FLOAT6E2M3 2, 3, NARROW_NO_NAN
#define FORMAT_FLOAT6E3M2 3, 2, NARROW_NO_NAN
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

// Compensated summation: adds a partial sum to `carried`, and leaves in it what that rounded off.
#define CARRY(carried, sum) ((sum) = carry_part(&(carried), sum))
SCALAR_FUNCTION float carry_part(float *carried, float sum) {
    const float before = *carried;
    *carried = before + sum;
    const float lost = sum - (*carried - before);
    // That is not finite if the total is not, and would then turn an infinite total into NaN.
    return lost * 0.0f == 0.0f ? lost : 0.0f;
}

#endif
