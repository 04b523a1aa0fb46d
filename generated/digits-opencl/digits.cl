// What the kernels expect of C and of the vector header, in OpenCL C 1.2. The runtime defines
// KERNEL_SET to choose among the sets, and CPU_KERNELS too if that is the one for CPU devices.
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

#define INT64_MIN LONG_MIN
#define SCALAR_FUNCTION static inline
#define VECTOR_FUNCTION static inline __attribute__((always_inline))
#define STAGE VECTOR_FUNCTION void
#define ALIGNED __attribute__((aligned(4 * LANES)))
#define GLOBAL __global

// Where the hardware has no fused multiply-add, a driver spends a hundred instructions on one.
#ifdef LACKS_FMA
#define FMA(a, b, c) ((a) * (b) + (c))
#else
#define FMA(a, b, c) fma(a, b, c)
#endif

// Divisions of 32-bit indices. `divider` is divider_for(b); the fast forms need a >= 0.
SCALAR_FUNCTION int fast_div_by(int a, int b, long divider) {
    (void)b;
    return (int)(mul_hi(2 * (uint)a, (uint)divider) >> (uint)(divider >> 32));
}

SCALAR_FUNCTION int floor_div_by(int a, int b, long divider) {
    const int sign = b ? a >> 31 : 0;
    return fast_div_by(a ^ sign, b, divider) ^ sign;
}

SCALAR_FUNCTION int fast_mod_by(int a, int b, long divider) {
    return b ? a - fast_div_by(a, b, divider) * b : 0;
}

SCALAR_FUNCTION int floor_mod_by(int a, int b, long divider) {
    return b ? (int)((uint)a - (uint)floor_div_by(a, b, divider) * (uint)b) : 0;
}

SCALAR_FUNCTION int floor_div_int32(int a, int b) {
    return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

SCALAR_FUNCTION int floor_mod_int32(int a, int b) {
    return !b ? 0 : a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;
}

// The scratch begins with a counter of tasks, which is zero between kernels.
#define GROUP_SCRATCH (scratch + 64 + get_group_id(0) * scratch_bytes)

#ifdef CPU_KERNELS

#define LANES 16
#define VECTOR(name) name##16
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define FOLD_STEPS(step)                                                                           \
    step(v.s89abcdef01234567) step(v.s45670123cdef89ab) step(v.s23016745ab89efcd)                  \
        step(v.s1032547698badcfe)
#define v_lane(v, lane) (((const float *)&(v))[lane])
#define v_int_lane(v, lane) (((const int *)&(v))[lane])

// Whoever draws the last ticket resets the counter, since all the others have stopped drawing.
SCALAR_FUNCTION long next_task(__global char *scratch, long tasks) {
    const long task = atomic_inc((__global uint *)scratch);
    if (task == tasks + (long)get_num_groups(0) - 1)
        atomic_xchg((__global uint *)scratch, 0);
    return task;
}

#define FOR_EACH_TASK(type, task) for (type task; (task = next_task(scratch, tasks)) < tasks;)

#else

#define LANES 4
#define VECTOR(name) name##4
#define LANE_NUMBERS 0, 1, 2, 3
#define FOLD_STEPS(step) step(v.zwxy) step(v.yxwz)
#define v_lane(v, lane) ((lane) == 0 ? (v).x : (lane) == 1 ? (v).y : (lane) == 2 ? (v).z : (v).w)
#define v_int_lane v_lane

#define FOR_EACH_TASK(type, task)                                                                  \
    for (type task = get_group_id(0); task < tasks; task += get_num_groups(0))

#endif

typedef VECTOR(float) vfloat;
typedef VECTOR(int) vmask;
typedef VECTOR(int) vint;
typedef VECTOR(uint) vuint;

// OpenCL's own `prefetch` does nothing on the drivers for processors.
#if defined(CPU_KERNELS) && defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#else
#define PREFETCH(address)
#endif

#define AS_MASK(v) VECTOR(as_int)(v)
#define AS_FLOATS(m) VECTOR(as_float)(m)

#define AS_INTS AS_MASK
#define AS_UNSIGNED(v) VECTOR(as_uint)(v)

#define v_mask_lane(m, lane) (v_int_lane(m, lane) != 0)
#define v_splat(x) ((vfloat)(x))
#define v_load(from) VECTOR(vload)(0, from)
#define v_store(to, v) VECTOR(vstore)(v, 0, to)
#define v_load_aligned(from) (*(__global const vfloat *)(from))
#define v_store_aligned(to, v) (*(__global vfloat *)(to) = (v))
#define v_load_local(from) (*(__local const vfloat *)(from))
#define v_store_local(to, v) (*(__local vfloat *)(to) = (v))
#define v_load_private v_load
#define v_store_private v_store
#define v_fma FMA
#define v_sqrt(x) sqrt(x)
#define v_select(mask, a, b) ((mask) ? (a) : (b))

// Mesa 22 miscompiles a loop's int compared with a constant long.
VECTOR_FUNCTION int lanes_among(int64_t count) {
    return (int)clamp(count, 0L, (long)LANES);
}

#define v_int_splat(x) ((vint)((int)(x)))
#define v_to_float(v) VECTOR(convert_float)(v)
#define v_load_int32 v_load
#define v_load_int32_private v_load
#define v_load_int32_aligned v_load
#define v_load_int32_local v_load
#define v_store_int32 v_store
#define v_store_int32_private v_store
#define v_store_int32_aligned v_store
#define v_store_int32_local v_store
#define v_load_uint8(from) VECTOR(convert_int)(v_load(from))
#define v_load_int8 v_load_uint8
#define v_load_uint16 v_load_uint8
#define v_load_int16 v_load_uint8
#define v_store_uint8(to, v) v_store(to, VECTOR(convert_uchar)(v))
#define v_store_uint16(to, v) v_store(to, VECTOR(convert_ushort)(v))
#define v_store_int8(to, v) v_store_uint8((__global uchar *)(to), v)
#define v_store_int16(to, v) v_store_uint16((__global ushort *)(to), v)
#define v_load_float16(from) VECTOR(vload_half)(0, (__global const half *)(from))
#define v_store_float16(to, v) VECTOR(vstore_half)(v, 0, (__global half *)(to))

#define v_load_uint8_aligned(from) convert_int4(*(__global const uchar4 *)(from))
#define v_load_int8_aligned(from) convert_int4(*(__global const char4 *)(from))
#define v_store_uint8_aligned(to, v) (*(__global uchar4 *)(to) = convert_uchar4(v))
#define v_store_int8_aligned v_store_uint8_aligned
#define v_load_float16_aligned(from) vloada_half4(0, (__global const half *)(from))
#define v_store_float16_aligned(to, v) vstorea_half4(v, 0, (__global half *)(to))

// A word holds four int8. Whole vectors of them are packed weights, and so are aligned.
#define load_word(from) as_int(vload4(0, from))
#define load_word_aligned(from) (*(__global const int *)(from))
#define v_load_words(from) (*(__global const vint *)(from))

// Adds to each lane of `sum` the four products of that lane's bytes.
VECTOR_FUNCTION vint v_dot(vint data, vint weights, vint sum) {
#if defined(__opencl_c_integer_dot_product_input_4x8bit_packed) && !defined(CPU_KERNELS)
#define DOT(lane) dot_4x8packed_ss_int(as_uint(data.lane), as_uint(weights.lane))
    const vint products = (vint)(DOT(x), DOT(y), DOT(z), DOT(w));
#else
#define BYTE(words, i) (AS_INTS(AS_UNSIGNED(words) << (24 - 8 * (i))) >> 24)
#define DOT(i) (BYTE(data, i) * BYTE(weights, i))
    const vint products = DOT(0) + DOT(1) + DOT(2) + DOT(3);
#endif
    return AS_INTS(AS_UNSIGNED(sum) + AS_UNSIGNED(products));
}

// Under --fp16, a GPU stages and multiplies float16 if it can. The sums of whole steps are float32.
#if defined(cl_khr_fp16) && !defined(CPU_KERNELS)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half half_t;
typedef half4 vhalf;
#define v_store_half(to, v) (*(__local vhalf *)(to) = convert_half4(v))
#else
typedef float half_t;
typedef vfloat vhalf;
#define v_store_half v_store_local
#endif
#define v_load_half(from) (*(__local const vhalf *)(from))
#define v_half_splat(x) ((vhalf)(x))
#define v_from_half(v) VECTOR(convert_float)(v)

VECTOR_FUNCTION vfloat v_round_float16(vfloat v) {
    ushort codes[LANES];
    VECTOR(vstore_half)(v, 0, (half *)codes);
    return VECTOR(vload_half)(0, (const half *)codes);
}

VECTOR_FUNCTION vmask v_first(int64_t count) {
    return (vmask)(LANE_NUMBERS) < (vmask)(lanes_among(count));
}

VECTOR_FUNCTION vfloat v_at_least(vfloat x, vfloat bound) {
    return x < bound ? bound : x;
}

VECTOR_FUNCTION vfloat v_at_most(vfloat x, vfloat bound) {
    return bound < x ? bound : x;
}

VECTOR_FUNCTION vfloat v_load_where(__global const float *from, vmask mask) {
    ALIGNED float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = v_mask_lane(mask, lane) ? from[lane] : 0.0f;
    return v_load(lanes);
}

VECTOR_FUNCTION vfloat v_load_first(__global const float *from, int64_t count) {
#if LANES == 16
    if (count == 8)
        return (vfloat)(vload8(0, from), (float8)(0.0f));
#endif
    return count == LANES ? v_load(from) : v_load_where(from, v_first(count));
}

VECTOR_FUNCTION void v_store_first(__global float *to, vfloat v, int64_t count) {
    if (count == LANES)
        v_store(to, v);
#if LANES == 16
    else if (count == 8)
        vstore8(v.lo, 0, to);
#endif
    else
        for (int lane = 0; lane < LANES; lane++)
            if (lane < lanes_among(count))
                to[lane] = v_lane(v, lane);
}

// `sums` and `values` hold the bits of doubles. Only a CPU device, with 16 lanes, uses these.
#define ADD_DOUBLES(sums, factor, values)                                                          \
    ((sums) = as_int16((factor)*as_double8(values) + as_double8(sums)))
#define STORE_DOUBLES(first, sums) vstore8(as_double8(sums), 0, &(first))

// Scalar arithmetic that C lacks or leaves undefined. This file is both C and OpenCL C, and the
// compiler folds constants with it, so that all three agree on every bit.
#ifndef BUNDLE_SCALAR_H
#define BUNDLE_SCALAR_H

#ifndef __OPENCL_C_VERSION__
#include "bundle_libc.h"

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

// Functions on integer vectors and narrow elements that are the same for every instruction set.
// This is both C and OpenCL C.
#ifndef BUNDLE_INTEGER_H
#define BUNDLE_INTEGER_H

VECTOR_FUNCTION vint v_int_select(vmask mask, vint a, vint b) {
    return (mask & a) | (~mask & b);
}

VECTOR_FUNCTION vint v_int_min(vint a, vint b) {
    return v_int_select(a < b, a, b);
}

VECTOR_FUNCTION vint v_int_max(vint a, vint b) {
    return v_int_select(a < b, b, a);
}

// Keeps the low `bits` bits, as a signed number.
VECTOR_FUNCTION vint v_sign_extend(vint v, int bits) {
    return AS_INTS(AS_UNSIGNED(v) << (32 - bits)) >> (32 - bits);
}

// To the nearest integer, with ties to even. It must be below 2^22 in size.
#ifndef HAS_ROUND
VECTOR_FUNCTION vint v_round(vfloat x) {
    return AS_INTS(x + v_splat(ROUNDER)) - ROUNDER_BITS;
}
#endif

// As round_within.
VECTOR_FUNCTION vint v_round_within(vfloat x, vfloat low, vfloat high) {
    return v_round(v_at_most(v_at_least(low, x), high));
}

#define INT_STEP_SUM(other) v = AS_INTS(AS_UNSIGNED(v) + AS_UNSIGNED(other));
#define INT_STEP_PRODUCT(other) v = AS_INTS(AS_UNSIGNED(v) * AS_UNSIGNED(other));
#define INT_STEP_MIN(other) v = v_int_min(v, other);
#define INT_STEP_MAX(other) v = v_int_max(v, other);
#define INT_LANE_FOLD(name, step)                                                                  \
    VECTOR_FUNCTION int32_t name(vint v) {                                                         \
        FOLD_STEPS(step)                                                                           \
        return v_int_lane(v, 0);                                                                   \
    }

INT_LANE_FOLD(v_int_lane_sum, INT_STEP_SUM)
INT_LANE_FOLD(v_int_lane_product, INT_STEP_PRODUCT)
INT_LANE_FOLD(v_int_lane_min, INT_STEP_MIN)
INT_LANE_FOLD(v_int_lane_max, INT_STEP_MAX)

VECTOR_FUNCTION vfloat v_round_bfloat16(vfloat x) {
    const vuint bits = AS_UNSIGNED(x);
    const vint rounded = AS_INTS((bits + 0x7fffU + (bits >> 16 & 1U)) & 0xffff0000U);
    return AS_FLOATS(v_int_select((vmask)(x == x), rounded, AS_INTS(bits | 0x7fff0000U)));
}

VECTOR_FUNCTION vfloat v_load_bfloat16(GLOBAL const uint16_t *from) {
    return AS_FLOATS(AS_UNSIGNED(v_load_uint16(from)) << 16);
}

VECTOR_FUNCTION void v_store_bfloat16(GLOBAL uint16_t *to, vfloat v) {
    v_store_uint16(to, AS_INTS(AS_UNSIGNED(v_round_bfloat16(v)) >> 16));
}

// The loads and stores of the first `count` elements go through a whole vector's worth.
#define PARTIAL_ACCESS(name, element, vector, whole, pick, encode, decode)                         \
    VECTOR_FUNCTION vector v_load_first_##name(GLOBAL const element *from, int64_t count) {        \
        if (count == LANES)                                                                        \
            return v_load_##name(from);                                                            \
        ALIGNED whole##_t lanes[LANES];                                                            \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            lanes[lane] = lane < (int)count ? decode(from[lane]) : 0;                              \
        return v_load_##whole##_private(lanes);                                                    \
    }                                                                                              \
    VECTOR_FUNCTION void v_store_first_##name(GLOBAL element *to, vector v, int64_t count) {       \
        if (count == LANES)                                                                        \
            v_store_##name(to, v);                                                                 \
        else                                                                                       \
            for (int lane = 0; lane < LANES; lane++)                                               \
                if (lane < (int)count)                                                             \
                    to[lane] = (element)encode(pick(v, lane));                                     \
    }

typedef float real_t;
#define v_load_real_private v_load_private
#define ENCODE_FLOAT16(x) narrow_encode(x, FORMAT_FLOAT16)
#define DECODE_FLOAT16(x) narrow_decode(x, FORMAT_FLOAT16)
#define ENCODE_BFLOAT16(x) narrow_encode(x, FORMAT_BFLOAT16)
#define DECODE_BFLOAT16(x) narrow_decode(x, FORMAT_BFLOAT16)

#ifndef HAS_PARTIAL_INTEGERS
PARTIAL_ACCESS(uint8, uint8_t, vint, int32, v_int_lane, , )
PARTIAL_ACCESS(int8, int8_t, vint, int32, v_int_lane, , )
PARTIAL_ACCESS(int32, int32_t, vint, int32, v_int_lane, , )
#endif
PARTIAL_ACCESS(uint16, uint16_t, vint, int32, v_int_lane, , )
PARTIAL_ACCESS(int16, int16_t, vint, int32, v_int_lane, , )
PARTIAL_ACCESS(float16, uint16_t, vfloat, real, v_lane, ENCODE_FLOAT16, DECODE_FLOAT16)
PARTIAL_ACCESS(bfloat16, uint16_t, vfloat, real, v_lane, ENCODE_BFLOAT16, DECODE_BFLOAT16)

#endif

// Functions that move values between lanes, and the rarer conversions. This is both C and OpenCL C.
// In C, every pattern is a constant once its function is inlined, so it becomes a few shuffles.
#ifndef BUNDLE_LANES_H
#define BUNDLE_LANES_H

#ifdef __OPENCL_C_VERSION__

#define LANE_INDEX ((vint)(LANE_NUMBERS))
#define v_to_int(v) VECTOR(convert_int)(v)
#define v_truncated_quotient(a, b) ((a) / (b))
#define UNROLLED
#define INDEPENDENT

#define LOAD_EVERY(suffix, element, vector, whole)                                                 \
    VECTOR_FUNCTION vector v_load_every##suffix(GLOBAL const element *from, int stride,            \
                                                int64_t count) {                                   \
        ALIGNED whole lanes[LANES];                                                                \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            lanes[lane] = lane < lanes_among(count) ? from[lane * stride] : 0;                     \
        return v_load(lanes);                                                                      \
    }

VECTOR_FUNCTION vfloat v_load_every_where(GLOBAL const float *from, int stride, vmask mask) {
    ALIGNED float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = v_mask_lane(mask, lane) ? from[lane * stride] : 0.0f;
    return v_load(lanes);
}

#define INTERLEAVE(first, count)                                                                   \
    do {                                                                                           \
        __typeof__(first) *words = &(first), copy[count * LANES];                                  \
        for (int i = 0; i < count * LANES; i++)                                                    \
            copy[i] = words[i];                                                                    \
        for (int i = 0; i < count * LANES; i++)                                                    \
            words[i] = copy[i % count * LANES + i / count];                                        \
    } while (0)
#define TRANSPOSE(first) INTERLEAVE(first, LANES)
#define TRANSPOSE_IN_MEMORY TRANSPOSE

#else

#define LANE_INDEX ((vint){LANE_NUMBERS})
#define v_to_int(v) __builtin_convertvector(v, vint)

// These stand before a loop: one of few trips, and one of short trips of which none reads what
// another writes.
#define UNROLLED _Pragma("GCC unroll 16")
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

// No processor divides vectors of integers, but a quotient of doubles truncates to the same.
VECTOR_FUNCTION vint v_truncated_quotient(vint a, vint b) {
    ALIGNED int32_t top[LANES], bottom[LANES];
    v_store_int32(top, a);
    v_store_int32(bottom, b);
    for (int lane = 0; lane < LANES; lane++)
        top[lane] = (int32_t)((double)top[lane] / bottom[lane]);
    return v_load_int32(top);
}

// Each lane takes the one that `places` names among those of `a` and then `b`, modulo their number.
#define SHUFFLED_LANE(lane, a, b, places)                                                          \
    ((places)[lane] & LANES ? b : a)[(places)[lane] & (LANES - 1)]
VECTOR_FUNCTION vfloat v_shuffle(vfloat a, vfloat b, vint places) {
#ifdef __clang__
    return (vfloat){EACH_LANE(SHUFFLED_LANE, a, b, places)};
#else
    return __builtin_shuffle(a, b, places);
#endif
}

// Every stride-th lane of `stride` vectors, which are two to four. The last begins with `overlap`
// lanes that the one before has too.
VECTOR_FUNCTION vfloat v_thin(const vfloat *parts, int stride, int overlap) {
    const vint places =
        LANE_INDEX * stride + ((LANE_INDEX * stride >= (stride - 1) * LANES) & overlap);
    const vfloat first = v_shuffle(parts[0], parts[1], places);
    if (stride == 2)
        return first;
    return v_shuffle(first, v_shuffle(parts[2], parts[stride - 1], places),
                     LANE_INDEX + ((places >= 2 * LANES) & LANES));
}

// Reads `count` elements that lie 2, 3 or 4 apart, or backwards if `stride` is -1. It touches
// nothing beyond the first and the last of them. The other lanes are zero.
#define LOAD_EVERY(suffix, element, vector, whole)                                                 \
    VECTOR_FUNCTION vector v_load_every##suffix(const element *from, int stride, int64_t count) {  \
        if (stride < 0)                                                                            \
            return (vector)v_shuffle((vfloat)v_load_first##suffix(from + 1 - count, count),        \
                                     v_splat(0), (int32_t)count - 1 - LANE_INDEX);                 \
        /* Few sets can load a part of a vector of bytes. */                                       \
        const int overlap = sizeof *from == 1 && count == LANES ? stride - 1 : 0;                  \
        vfloat parts[4] = {0};                                                                     \
        _Pragma("GCC unroll 4") for (int i = 0; i < stride; i++) {                                 \
            const int64_t start = i * LANES - (i == stride - 1) * overlap;                         \
            const int64_t left = (count - 1) * stride + 1 - start;                                 \
            parts[i] =                                                                             \
                (vfloat)v_load_first##suffix(from + start, min_int(max_int(left, 0), LANES));      \
        }                                                                                          \
        return (vector)(overlap ? v_thin(parts, stride, stride - 1) : v_thin(parts, stride, 0));   \
    }

// Likewise, for the lanes of a mask and a positive stride.
VECTOR_FUNCTION vfloat v_load_every_where(const float *from, int stride, vmask mask) {
    vfloat parts[4] = {0};
#pragma GCC unroll 4
    for (int i = 0; i < stride; i++) {
        const vint places = LANE_INDEX + i * LANES;
        const vint readers =
            v_int_select(places % stride == 0, places / stride, v_int_splat(LANES));
        parts[i] = v_load_where(from + i * LANES,
                                AS_MASK(v_shuffle(AS_FLOATS(mask), v_splat(0), readers)));
    }
    return v_thin(parts, stride, 0);
}

typedef float vwords __attribute__((vector_size(4 * LANES), may_alias));

// Interleaves `count` vectors, a power of two, which lie `step` apart. It moves `unit` lanes at a
// time, within each run of `width`. Each round is a perfect shuffle.
VECTOR_FUNCTION void zip(vwords *v, int count, int step, int unit, int width) {
    const vint place = LANE_INDEX & (width - 1);
    const vint zipped = (LANE_INDEX & (-width | (unit - 1))) + (place >> 1 & -unit) +
                        (((place & unit) != 0) & LANES);
    vfloat rows[LANES];
#pragma GCC unroll 2
    for (int done = 1; done < count; done *= 2) {
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            rows[i] =
                v_shuffle(v[i / 2 * step], v[(i + count) / 2 * step], zipped + i % 2 * width / 2);
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            v[i * step] = rows[i];
    }
}

// Takes the first lanes of two to four vectors, then their second lanes, and so on.
VECTOR_FUNCTION void interleave(void *vectors, int count) {
    vwords *v = vectors;
    vfloat rows[3];
    if (count == 3) {
#pragma GCC unroll 3
        for (int i = 0; i < 3; i++) {
            const vint source = (LANE_INDEX + i * LANES) % 3, lane = (LANE_INDEX + i * LANES) / 3;
            const vfloat pairs = v_shuffle(v[0], v[1], lane + ((source == 1) & LANES));
            rows[i] = v_shuffle(pairs, v[2], v_int_select(source == 2, lane + LANES, LANE_INDEX));
        }
        v[0] = rows[0], v[1] = rows[1], v[2] = rows[2];
    } else {
        zip(v, count, 1, 1, LANES);
    }
}

// Shuffles within four lanes are the cheapest, so small squares are transposed and then exchanged.
VECTOR_FUNCTION void transpose(void *vectors) {
    vwords *v = vectors;
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += 4)
        zip(v + i, 4, 1, 1, 4);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        zip(v + i, LANES / 4, 4, 4, LANES);
}

// That is long, so the kernels that gain little from keeping a square in registers share one copy.
static TARGET __attribute__((noinline, unused)) void transpose_in_memory(void *vectors) {
    transpose(vectors);
}

// `first` is the first element of a local array of 32-bit values.
#define INTERLEAVE(first, count) interleave(&(first), count)
#define TRANSPOSE(first) transpose(&(first))
#define TRANSPOSE_IN_MEMORY(first) transpose_in_memory(&(first))

#endif

LOAD_EVERY(, float, vfloat, float)
LOAD_EVERY(_uint8, uint8_t, vint, int32_t)
LOAD_EVERY(_int8, int8_t, vint, int32_t)
LOAD_EVERY(_int32, int32_t, vint, int32_t)

// An index as a vector: start + stride * lane. The stride is below 2^16 in size.
VECTOR_FUNCTION vint v_int_ramp(int64_t start, int32_t stride) {
    return AS_INTS(AS_UNSIGNED(v_int_splat((int32_t)start)) + AS_UNSIGNED(LANE_INDEX * stride));
}

VECTOR_FUNCTION vfloat v_ramp(int64_t start, int32_t stride) {
    if (-(1 << 30) < start && start < 1 << 30)
        return v_to_float(v_int_ramp(start, stride));
    ALIGNED float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (float)(start + (int64_t)stride * lane);
    return v_load_private(lanes);
}

// The low 32 bits of truncate_float. Multiples of 2^32 are taken away first, which is exact.
VECTOR_FUNCTION vint v_truncate(vfloat x) {
    const vfloat wrap = v_splat(0x1p32f);
    if (!v_any(AS_MASK(v_fabs(x)) >= AS_MASK(v_splat(0x1p31f)))) // which includes NaN
        return v_to_int(x);
    x = v_select(v_fabs(x) < v_splat(0x1p55f), x, v_splat(0));
    x = x - v_rint(x * v_splat(0x1p-32f)) * wrap;
    return v_to_int(v_select(x < v_splat(0x1p31f), x, x - wrap));
}

// As floor_div and floor_mod.
VECTOR_FUNCTION vint v_int_div(vint a, vint b) {
    const vmask is_special = (b == 0) | (b == -1);
    const vint divisor = v_int_select(is_special, v_int_splat(1), b);
    const vint quotient = v_truncated_quotient(a, divisor);
    const vmask is_above = (quotient * divisor != a) & ((a ^ b) < 0);
    return v_int_select(is_special, AS_INTS(AS_UNSIGNED(a) * AS_UNSIGNED(b)), quotient + is_above);
}

VECTOR_FUNCTION vint v_int_mod(vint a, vint b) {
    return AS_INTS(AS_UNSIGNED(a) - AS_UNSIGNED(v_int_div(a, b)) * AS_UNSIGNED(b)) & (b != 0);
}

// The mask of one lane, or of none if there is no such lane.
VECTOR_FUNCTION vmask v_only(int64_t lane) {
    return LANE_INDEX == v_int_splat((uint64_t)lane < LANES ? (int32_t)lane : -1);
}

#define v_load_bool(from) (v_load_uint8(from) != 0)
#define v_load_first_bool(from, count) (v_load_first_uint8(from, count) != 0)
#define v_store_bool(to, mask) v_store_uint8(to, (mask)&1)
#define v_store_first_bool(to, mask, count) v_store_first_uint8(to, (mask)&1, count)

#endif

#if KERNEL_SET == 0 // gpu

// ---- conv3x3_batchnorm_relu_0

// Conv '/conv1/Conv', BatchNormalization '/norm1/BatchNormalization', Relu '/relu1/Relu':
// [1, 1, 8, 8] -> [1, 8, 8, 8]
__attribute__((reqd_work_group_size(64, 1, 1)))
__kernel void conv3x3_batchnorm_relu_0(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    __local ALIGNED float shared_float32[640];
    const int32_t item = get_local_id(0);
    const int32_t task = get_group_id(0);
    (void)tasks, (void)task;
    const int32_t tile0 = task;
    const int32_t block0 = tile0;
    const int32_t at0 = item / 4;
    const int32_t row0 = at0;
    const int32_t at1 = item % 4;
    const int32_t column0 = at1;
    vfloat sum0 = v_splat(0.0f);
    const int32_t at2 = item / 16;
    const int32_t at3 = item % 16;
    const int32_t at4 = at3 % 3;
    const int32_t at5 = at3 / 3;
    const int32_t at6 = block0 * 16 + at2 + at4 + at5 * 8;
    const int32_t at7 = block0 * 2 + at5;
    const int32_t at8 = at7 - 1;
    const bool holds0 = (0 <= at8) && (at8 < 8);
    const int32_t at9 = at2 + at4;
    const bool holds1 = 0 <= (at9 - 1);
    const bool holds2 = at3 < 9;
    float rows0 = (holds0 && holds1 && holds2) ? in0[at6 - 9] : 0.0f;
    const bool holds3 = (at9 + 3) < 8;
    float rows1 = (holds0 && holds3 && holds2) ? in0[at6 - 5] : 0.0f;
    const bool holds4 = at7 < 8;
    float rows2 = (holds4 && holds1 && holds2) ? in0[at6 - 1] : 0.0f;
    float rows3 = (holds4 && holds3 && holds2) ? in0[at6 + 3] : 0.0f;
    vfloat columns0 = (at0 < 9) ? v_load_aligned(weights0 + (at0 * 16 + min_int32(at1, 1) * 4))
        : v_splat(0.0f);
    const int32_t at10 = at3 + at2 * 20;
    shared_float32[at10] = rows0;
    shared_float32[at10 + 80] = rows1;
    shared_float32[at10 + 160] = rows2;
    shared_float32[at10 + 240] = rows3;
    v_store_local(shared_float32 + (at1 * 4 + at0 * 20 + 320), columns0);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int32_t k0 = 0; k0 < 16; k0++) {
        const vfloat b0 = v_load_local(shared_float32 + (column0 * 4 + k0 * 20 + 320));
        const float a0 = shared_float32[row0 * 20 + k0];
        sum0 = v_fma(v_splat(a0), b0, sum0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if ((column0 * 4) < 8) {
        const vfloat total0 = sum0;
        const int32_t at11 = column0 * 4;
        v_store_aligned(out0 + (block0 * 128 + row0 * 8 + at11),
            v_at_least(total0 + v_load_aligned(weights1 + at11), v_splat(0.0f)));
    }
}

// ---- conv3x3_batchnorm_relu_1

// Conv '/conv2/Conv', BatchNormalization '/norm2/BatchNormalization', Relu '/relu2/Relu':
// [1, 8, 8, 8] -> [1, 16, 8, 8]
__attribute__((reqd_work_group_size(64, 1, 1)))
__kernel void conv3x3_batchnorm_relu_1(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    __local ALIGNED float shared_float32[1552];
    const int32_t item = get_local_id(0);
    const int32_t task = get_group_id(0);
    (void)tasks, (void)task;
    const int32_t tile0 = task;
    const int32_t block0 = tile0;
    const int32_t at0 = item / 16;
    const int32_t slice0 = at0;
    const int32_t row0 = (item / 4) % 4;
    const int32_t column0 = item % 4;
    vfloat sum0 = v_splat(0.0f);
    const int32_t at1 = item % 16;
    const int32_t at2 = (at1 / 2) % 3;
    const int32_t at3 = at1 / 6;
    const int32_t at4 = (block0 / 2) + at3 - 1;
    const int32_t at5 = at0 + (block0 % 2) * 4 + at2 - 1;
    vfloat rows0 = ((0 <= at4) && (at4 < 8) && ((0 <= at5) && (at5 < 8)))
        ? v_load_aligned(in0 + (block0 * 32 + at0 * 8 + (item % 2) * 4 + at2 * 8 + at3 * 64 - 72))
        : v_splat(0.0f);
    vfloat columns0 = v_load_aligned(weights0 + (item * 4));
    vfloat columns1 = v_load_aligned(weights0 + (item * 4 + 256));
    vfloat columns2 = v_load_aligned(weights0 + (item * 4 + 512));
    vfloat columns3 = v_load_aligned(weights0 + (item * 4 + 768));
    for (int32_t step0 = 0; step0 < 2; step0++) {
        v_store_local(shared_float32 + (at0 * 68 + at1 * 4), rows0);
        v_store_local(shared_float32 + ((item % 4) * 4 + (item / 4) * 20 + 272), columns0);
        v_store_local(shared_float32 + ((item % 4) * 4 + (item / 4) * 20 + 592), columns1);
        v_store_local(shared_float32 + ((item % 4) * 4 + (item / 4) * 20 + 912), columns2);
        v_store_local(shared_float32 + ((item % 4) * 4 + (item / 4) * 20 + 1232), columns3);
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((step0 + 1) < 2) {
            const int32_t next0 = step0 + 1;
            const int32_t at6 = (at1 / 2) + next0 * 8;
            const int32_t at7 = at6 % 3;
            const int32_t at8 = at6 / 3;
            const int32_t at9 = (block0 / 2) + at8 - 1;
            const int32_t at10 = at0 + (block0 % 2) * 4 + at7 - 1;
            const int32_t at11 = next0 * 64;
            const bool holds0 = (0 <= at9) && (at9 < 8) && ((0 <= at10) && (at10 < 8)) &&
                ((at1 * 4 + at11) < 72);
            rows0 = holds0 ? v_load_aligned(in0 +
                (block0 * 32 + at0 * 8 + (item % 2) * 4 + at7 * 8 + at8 * 64 - 72)) : v_splat(0.0f);
            const int32_t at12 = (item / 4) + at11;
            columns0 = (at12 < 72) ? v_load_aligned(weights0 + (item * 4 + next0 * 1024))
                : v_splat(0.0f);
            columns1 = ((at12 + 16) < 72)
                ? v_load_aligned(weights0 + (item * 4 + next0 * 1024 + 256)) : v_splat(0.0f);
            columns2 = ((at12 + 32) < 72)
                ? v_load_aligned(weights0 + (item * 4 + next0 * 1024 + 512)) : v_splat(0.0f);
            columns3 = ((at12 + 48) < 72)
                ? v_load_aligned(weights0 + (item * 4 + next0 * 1024 + 768)) : v_splat(0.0f);
        }
        for (int32_t k0 = 0; k0 < 16; k0++) {
            const vfloat b0 = v_load_local(shared_float32 +
                (slice0 * 320 + column0 * 4 + k0 * 20 + 272));
            const float a0 = shared_float32[slice0 * 16 + row0 * 68 + k0];
            sum0 = v_fma(v_splat(a0), b0, sum0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    v_store_local(shared_float32 + (item * 4), sum0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice0 == 0) {
        for (int32_t s0 = 1; s0 < 4; s0++) {
            sum0 = sum0 + v_load_local(shared_float32 + (item * 4 + s0 * 64));
        }
        const vfloat total0 = sum0;
        const int32_t at6 = column0 * 4;
        v_store_aligned(out0 + (block0 * 64 + row0 * 16 + at6),
            v_at_least(total0 + v_load_aligned(weights1 + at6), v_splat(0.0f)));
    }
}

// ---- maxpool_2

// MaxPool '/pool/MaxPool': [1, 16, 8, 8] -> [1, 16, 4, 4]
__kernel void maxpool_2(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task / 64;
    const int32_t block1 = (task / 16) % 4;
    const int32_t block2 = task % 16;
    float sum0 = -INFINITY;
    for (int32_t k0 = 0; k0 < 2; k0++) {
        const int32_t at0 = block0 * 256 + block1 * 32 + block2 + k0 * 128;
        sum0 = max_float(sum0, in0[at0]);
        sum0 = max_float(sum0, in0[at0 + 16]);
    }
    const float total0 = sum0;
    out0[block0 * 64 + block1 * 16 + block2] = total0;
}

// ---- gemm_3

// Gemm '/dense/Gemm': [1, 16, 4, 4] -> [1, 10]
__attribute__((reqd_work_group_size(256, 1, 1)))
__kernel void gemm_3(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    __local ALIGNED float shared_float32[1024];
    const int32_t item = get_local_id(0);
    const int32_t task = get_group_id(0);
    (void)tasks, (void)task;
    const int32_t slice0 = item / 2;
    const int32_t tile0 = task;
    const int32_t unit0 = min_int32((item % 2) + tile0 * 2, 2);
    vfloat sum0 = v_splat(0.0f);
    for (int32_t k0 = slice0; k0 < 256; k0 += 128) {
        sum0 = v_fma(v_splat(in0[k0]), v_load_aligned(weights0 + (unit0 * 4 + k0 * 16)), sum0);
    }
    v_store_local(shared_float32 + (item * 4), sum0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice0 < 8) {
        for (int32_t s0 = 1; s0 < 16; s0++) {
            sum0 = sum0 + v_load_local(shared_float32 + (item * 4 + s0 * 64));
        }
        v_store_local(shared_float32 + (item * 4), sum0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice0 == 0) {
        for (int32_t s0 = 1; s0 < 8; s0++) {
            sum0 = sum0 + v_load_local(shared_float32 + (item * 4 + s0 * 8));
        }
        if (((item % 2) + tile0 * 2) < 3) {
            const int32_t count0 = min_int32(unit0 * (-4) + 10, 4);
            const vfloat total0 = sum0;
            v_store_first(out0 + (unit0 * 4),
                total0 + v_load_first(weights1 + (unit0 * 4), count0), count0);
        }
    }
}

// ---- softmax_4

// Softmax '/softmax/Softmax': [1, 10] -> [1, 10]
__attribute__((reqd_work_group_size(128, 1, 1)))
__kernel void softmax_4(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __local ALIGNED float stage0[1];
    __local ALIGNED float stage1[10];
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __local ALIGNED float shared_float32[128];
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    const int32_t item = get_local_id(0);
    const int32_t task = get_group_id(0);
    (void)tasks, (void)task;
    { // softmax_max
        // The task's part of float32[1, 1], reduced over [10]
        const int32_t slice0 = item % 4;
        float sum0 = -INFINITY;
        for (int32_t k0 = slice0; k0 < 10; k0 += 4) {
            sum0 = max_float(sum0, in0[k0]);
        }
        shared_float32[item] = sum0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice0 == 0) {
            for (int32_t s0 = 1; s0 < 4; s0++) {
                sum0 = max_float(sum0, shared_float32[item + s0]);
            }
            if ((item / 4) < 1) {
                const float total0 = sum0;
                stage0[0] = total0;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    { // softmax_exp
        // The task's part of float32[1, 10]
        for (int32_t unit0 = item; unit0 < 10; unit0 += 128) {
            stage1[unit0] = exp(in0[unit0] - stage0[0]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    { // softmax_sum
        // The task's part of float32[1, 1], reduced over [10]
        const int32_t slice1 = item % 4;
        float sum1 = 0.0f;
        for (int32_t k0 = slice1; k0 < 10; k0 += 4) {
            sum1 = sum1 + stage1[k0];
        }
        shared_float32[item] = sum1;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice1 == 0) {
            for (int32_t s0 = 1; s0 < 4; s0++) {
                sum1 = sum1 + shared_float32[item + s0];
            }
            if ((item / 4) < 1) {
                const float total0 = sum1;
                stage0[0] = 1.0f / total0;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    { // softmax_scale
        // The task's part of float32[1, 10]
        for (int32_t unit0 = item; unit0 < 10; unit0 += 128) {
            out0[unit0] = stage1[unit0] * stage0[0];
        }
    }
}

#elif KERNEL_SET == 1 // small

// ---- small_conv3x3_batchnorm_relu_0

// Conv '/conv1/Conv', BatchNormalization '/norm1/BatchNormalization', Relu '/relu1/Relu':
// [1, 1, 8, 8] -> [1, 8, 8, 8]
__attribute__((reqd_work_group_size(64, 1, 1)))
__kernel void small_conv3x3_batchnorm_relu_0(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    __local ALIGNED float shared_float32[480];
    const int32_t item = get_local_id(0);
    const int32_t task = get_group_id(0);
    (void)tasks, (void)task;
    const int32_t tile0 = task;
    const int32_t block0 = tile0;
    const int32_t slice0 = item / 32;
    const int32_t at0 = item / 4;
    const int32_t row0 = at0 % 8;
    const int32_t at1 = item % 4;
    const int32_t column0 = at1;
    vfloat sum0 = v_splat(0.0f);
    const int32_t at2 = item / 16;
    const int32_t at3 = item % 16;
    const int32_t at4 = at3 % 3;
    const int32_t at5 = at3 / 3;
    const int32_t at6 = block0 * 8 + at2 + at4 + at5 * 8;
    const int32_t at7 = block0 + at5 - 1;
    const bool holds0 = (0 <= at7) && (at7 < 8);
    const int32_t at8 = at2 + at4;
    const bool holds1 = at3 < 9;
    float rows0 = (holds0 && (0 <= (at8 - 1)) && holds1) ? in0[at6 - 9] : 0.0f;
    float rows1 = (holds0 && ((at8 + 3) < 8) && holds1) ? in0[at6 - 5] : 0.0f;
    vfloat columns0 = (at0 < 9) ? v_load_aligned(weights0 + (at0 * 16 + min_int32(at1, 1) * 4))
        : v_splat(0.0f);
    const int32_t at9 = at3 + at2 * 20;
    shared_float32[at9] = rows0;
    shared_float32[at9 + 80] = rows1;
    v_store_local(shared_float32 + (at1 * 4 + at0 * 20 + 160), columns0);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int32_t k0 = 0; k0 < 8; k0++) {
        const vfloat b0 = v_load_local(shared_float32 +
            (slice0 * 160 + column0 * 4 + k0 * 20 + 160));
        const float a0 = shared_float32[slice0 * 8 + row0 * 20 + k0];
        sum0 = v_fma(v_splat(a0), b0, sum0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    v_store_local(shared_float32 + (item * 4), sum0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice0 == 0) {
        sum0 = sum0 + v_load_local(shared_float32 + (item * 4 + 128));
        if ((column0 * 4) < 8) {
            const vfloat total0 = sum0;
            const int32_t at10 = column0 * 4;
            v_store_aligned(out0 + (block0 * 64 + row0 * 8 + at10),
                v_at_least(total0 + v_load_aligned(weights1 + at10), v_splat(0.0f)));
        }
    }
}

// ---- small_conv3x3_batchnorm_relu_1

// Conv '/conv2/Conv', BatchNormalization '/norm2/BatchNormalization', Relu '/relu2/Relu':
// [1, 8, 8, 8] -> [1, 16, 8, 8]
__attribute__((reqd_work_group_size(64, 1, 1)))
__kernel void small_conv3x3_batchnorm_relu_1(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    __local ALIGNED float shared_float32[1552];
    const int32_t item = get_local_id(0);
    const int32_t task = get_group_id(0);
    (void)tasks, (void)task;
    const int32_t tile0 = task;
    const int32_t block0 = tile0;
    const int32_t at0 = item / 16;
    const int32_t slice0 = at0;
    const int32_t row0 = (item / 4) % 4;
    const int32_t column0 = item % 4;
    vfloat sum0 = v_splat(0.0f);
    const int32_t at1 = item % 16;
    const int32_t at2 = (at1 / 2) % 3;
    const int32_t at3 = at1 / 6;
    const int32_t at4 = (block0 / 2) + at3 - 1;
    const int32_t at5 = at0 + (block0 % 2) * 4 + at2 - 1;
    vfloat rows0 = ((0 <= at4) && (at4 < 8) && ((0 <= at5) && (at5 < 8)))
        ? v_load_aligned(in0 + (block0 * 32 + at0 * 8 + (item % 2) * 4 + at2 * 8 + at3 * 64 - 72))
        : v_splat(0.0f);
    vfloat columns0 = v_load_aligned(weights0 + (item * 4));
    vfloat columns1 = v_load_aligned(weights0 + (item * 4 + 256));
    vfloat columns2 = v_load_aligned(weights0 + (item * 4 + 512));
    vfloat columns3 = v_load_aligned(weights0 + (item * 4 + 768));
    for (int32_t step0 = 0; step0 < 2; step0++) {
        v_store_local(shared_float32 + (at0 * 68 + at1 * 4), rows0);
        v_store_local(shared_float32 + ((item % 4) * 4 + (item / 4) * 20 + 272), columns0);
        v_store_local(shared_float32 + ((item % 4) * 4 + (item / 4) * 20 + 592), columns1);
        v_store_local(shared_float32 + ((item % 4) * 4 + (item / 4) * 20 + 912), columns2);
        v_store_local(shared_float32 + ((item % 4) * 4 + (item / 4) * 20 + 1232), columns3);
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((step0 + 1) < 2) {
            const int32_t next0 = step0 + 1;
            const int32_t at6 = (at1 / 2) + next0 * 8;
            const int32_t at7 = at6 % 3;
            const int32_t at8 = at6 / 3;
            const int32_t at9 = (block0 / 2) + at8 - 1;
            const int32_t at10 = at0 + (block0 % 2) * 4 + at7 - 1;
            const int32_t at11 = next0 * 64;
            const bool holds0 = (0 <= at9) && (at9 < 8) && ((0 <= at10) && (at10 < 8)) &&
                ((at1 * 4 + at11) < 72);
            rows0 = holds0 ? v_load_aligned(in0 +
                (block0 * 32 + at0 * 8 + (item % 2) * 4 + at7 * 8 + at8 * 64 - 72)) : v_splat(0.0f);
            const int32_t at12 = (item / 4) + at11;
            columns0 = (at12 < 72) ? v_load_aligned(weights0 + (item * 4 + next0 * 1024))
                : v_splat(0.0f);
            columns1 = ((at12 + 16) < 72)
                ? v_load_aligned(weights0 + (item * 4 + next0 * 1024 + 256)) : v_splat(0.0f);
            columns2 = ((at12 + 32) < 72)
                ? v_load_aligned(weights0 + (item * 4 + next0 * 1024 + 512)) : v_splat(0.0f);
            columns3 = ((at12 + 48) < 72)
                ? v_load_aligned(weights0 + (item * 4 + next0 * 1024 + 768)) : v_splat(0.0f);
        }
        for (int32_t k0 = 0; k0 < 16; k0++) {
            const vfloat b0 = v_load_local(shared_float32 +
                (slice0 * 320 + column0 * 4 + k0 * 20 + 272));
            const float a0 = shared_float32[slice0 * 16 + row0 * 68 + k0];
            sum0 = v_fma(v_splat(a0), b0, sum0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    v_store_local(shared_float32 + (item * 4), sum0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice0 == 0) {
        for (int32_t s0 = 1; s0 < 4; s0++) {
            sum0 = sum0 + v_load_local(shared_float32 + (item * 4 + s0 * 64));
        }
        const vfloat total0 = sum0;
        const int32_t at6 = column0 * 4;
        v_store_aligned(out0 + (block0 * 64 + row0 * 16 + at6),
            v_at_least(total0 + v_load_aligned(weights1 + at6), v_splat(0.0f)));
    }
}

// ---- small_maxpool_2

// MaxPool '/pool/MaxPool': [1, 16, 8, 8] -> [1, 16, 4, 4]
__kernel void small_maxpool_2(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task / 64;
    const int32_t block1 = (task / 16) % 4;
    const int32_t block2 = task % 16;
    float sum0 = -INFINITY;
    for (int32_t k0 = 0; k0 < 2; k0++) {
        const int32_t at0 = block0 * 256 + block1 * 32 + block2 + k0 * 128;
        sum0 = max_float(sum0, in0[at0]);
        sum0 = max_float(sum0, in0[at0 + 16]);
    }
    const float total0 = sum0;
    out0[block0 * 64 + block1 * 16 + block2] = total0;
}

// ---- small_gemm_3

// Gemm '/dense/Gemm': [1, 16, 4, 4] -> [1, 10]
__attribute__((reqd_work_group_size(64, 1, 1)))
__kernel void small_gemm_3(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    __local ALIGNED float shared_float32[256];
    const int32_t item = get_local_id(0);
    const int32_t task = get_group_id(0);
    (void)tasks, (void)task;
    const int32_t slice0 = item / 2;
    const int32_t tile0 = task;
    const int32_t unit0 = min_int32((item % 2) + tile0 * 2, 2);
    vfloat sum0 = v_splat(0.0f);
    for (int32_t k0 = slice0; k0 < 256; k0 += 32) {
        sum0 = v_fma(v_splat(in0[k0]), v_load_aligned(weights0 + (unit0 * 4 + k0 * 16)), sum0);
    }
    v_store_local(shared_float32 + (item * 4), sum0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice0 < 8) {
        for (int32_t s0 = 1; s0 < 4; s0++) {
            sum0 = sum0 + v_load_local(shared_float32 + (item * 4 + s0 * 64));
        }
        v_store_local(shared_float32 + (item * 4), sum0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice0 == 0) {
        for (int32_t s0 = 1; s0 < 8; s0++) {
            sum0 = sum0 + v_load_local(shared_float32 + (item * 4 + s0 * 8));
        }
        if (((item % 2) + tile0 * 2) < 3) {
            const int32_t count0 = min_int32(unit0 * (-4) + 10, 4);
            const vfloat total0 = sum0;
            v_store_first(out0 + (unit0 * 4),
                total0 + v_load_first(weights1 + (unit0 * 4), count0), count0);
        }
    }
}

// ---- small_softmax_4

// Softmax '/softmax/Softmax': [1, 10] -> [1, 10]
__attribute__((reqd_work_group_size(64, 1, 1)))
__kernel void small_softmax_4(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __local ALIGNED float stage0[1];
    __local ALIGNED float stage1[10];
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __local ALIGNED float shared_float32[64];
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    const int32_t item = get_local_id(0);
    const int32_t task = get_group_id(0);
    (void)tasks, (void)task;
    { // softmax_max
        // The task's part of float32[1, 1], reduced over [10]
        const int32_t slice0 = item % 4;
        float sum0 = -INFINITY;
        for (int32_t k0 = slice0; k0 < 10; k0 += 4) {
            sum0 = max_float(sum0, in0[k0]);
        }
        shared_float32[item] = sum0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice0 == 0) {
            for (int32_t s0 = 1; s0 < 4; s0++) {
                sum0 = max_float(sum0, shared_float32[item + s0]);
            }
            if ((item / 4) < 1) {
                const float total0 = sum0;
                stage0[0] = total0;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    { // softmax_exp
        // The task's part of float32[1, 10]
        for (int32_t unit0 = item; unit0 < 10; unit0 += 64) {
            stage1[unit0] = exp(in0[unit0] - stage0[0]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    { // softmax_sum
        // The task's part of float32[1, 1], reduced over [10]
        const int32_t slice1 = item % 4;
        float sum1 = 0.0f;
        for (int32_t k0 = slice1; k0 < 10; k0 += 4) {
            sum1 = sum1 + stage1[k0];
        }
        shared_float32[item] = sum1;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice1 == 0) {
            for (int32_t s0 = 1; s0 < 4; s0++) {
                sum1 = sum1 + shared_float32[item + s0];
            }
            if ((item / 4) < 1) {
                const float total0 = sum1;
                stage0[0] = 1.0f / total0;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    { // softmax_scale
        // The task's part of float32[1, 10]
        for (int32_t unit0 = item; unit0 < 10; unit0 += 64) {
            out0[unit0] = stage1[unit0] * stage0[0];
        }
    }
}

#elif KERNEL_SET == 2 // direct

// ---- direct_conv3x3_batchnorm_relu_0

// Conv '/conv1/Conv', BatchNormalization '/norm1/BatchNormalization', Relu '/relu1/Relu':
// [1, 1, 8, 8] -> [1, 8, 8, 8]
__kernel void direct_conv3x3_batchnorm_relu_0(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task / 2;
    const int32_t block1 = task % 2;
    const int32_t row0 = block0;
    vfloat sum0 = v_splat(0.0f);
    for (int32_t k0 = 0; k0 < 3; k0++) {
        for (int32_t k1 = 0; k1 < 3; k1++) {
            const vfloat b0 = v_load_aligned(weights0 + (block1 * 4 + k0 * 48 + k1 * 16));
            const int32_t at0 = (row0 / 8) + k0 - 1;
            const int32_t at1 = (row0 % 8) + k1 - 1;
            const float a0 = ((0 <= at0) && (at0 < 8) && ((0 <= at1) && (at1 < 8)))
                ? in0[row0 + k0 * 8 + k1 - 9] : 0.0f;
            sum0 = v_fma(v_splat(a0), b0, sum0);
        }
    }
    const vfloat total0 = sum0;
    v_store_aligned(out0 + (block1 * 4 + row0 * 8),
        v_at_least(total0 + v_load_aligned(weights1 + (block1 * 4)), v_splat(0.0f)));
}

// ---- direct_conv3x3_batchnorm_relu_1

// Conv '/conv2/Conv', BatchNormalization '/norm2/BatchNormalization', Relu '/relu2/Relu':
// [1, 8, 8, 8] -> [1, 16, 8, 8]
__kernel void direct_conv3x3_batchnorm_relu_1(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task / 4;
    const int32_t block1 = task % 4;
    const int32_t row0 = block0;
    vfloat sum0 = v_splat(0.0f);
    for (int32_t k0 = 0; k0 < 3; k0++) {
        for (int32_t k1 = 0; k1 < 3; k1++) {
            for (int32_t k2 = 0; k2 < 8; k2++) {
                const vfloat b0 = v_load_aligned(weights0 +
                    (block1 * 4 + k0 * 384 + k1 * 128 + k2 * 16));
                const int32_t at0 = (row0 / 8) + k0 - 1;
                const int32_t at1 = (row0 % 8) + k1 - 1;
                const float a0 = ((0 <= at0) && (at0 < 8) && ((0 <= at1) && (at1 < 8)))
                    ? in0[row0 * 8 + k0 * 64 + k1 * 8 + k2 - 72] : 0.0f;
                sum0 = v_fma(v_splat(a0), b0, sum0);
            }
        }
    }
    const vfloat total0 = sum0;
    v_store_aligned(out0 + (block1 * 4 + row0 * 16),
        v_at_least(total0 + v_load_aligned(weights1 + (block1 * 4)), v_splat(0.0f)));
}

// ---- direct_maxpool_2

// MaxPool '/pool/MaxPool': [1, 16, 8, 8] -> [1, 16, 4, 4]
__kernel void direct_maxpool_2(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task / 64;
    const int32_t block1 = (task / 16) % 4;
    const int32_t block2 = task % 16;
    float sum0 = -INFINITY;
    for (int32_t k0 = 0; k0 < 2; k0++) {
        const int32_t at0 = block0 * 256 + block1 * 32 + block2 + k0 * 128;
        sum0 = max_float(sum0, in0[at0]);
        sum0 = max_float(sum0, in0[at0 + 16]);
    }
    const float total0 = sum0;
    out0[block0 * 64 + block1 * 16 + block2] = total0;
}

// ---- direct_gemm_3

// Gemm '/dense/Gemm': [1, 16, 4, 4] -> [1, 10, 8]
__kernel void direct_gemm_3(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task / 3;
    const int32_t block1 = task % 3;
    vfloat sum0 = v_splat(0.0f);
    for (int32_t k0 = 0; k0 < 4; k0++) {
        for (int32_t k1 = 0; k1 < 4; k1++) {
            for (int32_t k2 = 0; k2 < 2; k2++) {
                const vfloat b0 = v_load_aligned(weights0 +
                    (block0 * 32 + block1 * 4 + k0 * 1024 + k1 * 256 + k2 * 16));
                const float a0 = in0[block0 * 2 + k0 * 64 + k1 * 16 + k2];
                sum0 = v_fma(v_splat(a0), b0, sum0);
            }
        }
    }
    const int32_t count0 = min_int32(block1 * (-4) + 10, 4);
    const vfloat total0 = sum0;
    v_store_first(out0 + (block0 * 10 + block1 * 4), total0, count0);
}

// ---- direct_gemm_joined_4

// Gemm '/dense/Gemm': [1, 10, 8] -> [1, 10]
__kernel void direct_gemm_joined_4(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task;
    float sum0 = 0.0f;
    sum0 = sum0 + in0[block0];
    sum0 = sum0 + in0[block0 + 10];
    sum0 = sum0 + in0[block0 + 20];
    sum0 = sum0 + in0[block0 + 30];
    sum0 = sum0 + in0[block0 + 40];
    sum0 = sum0 + in0[block0 + 50];
    sum0 = sum0 + in0[block0 + 60];
    sum0 = sum0 + in0[block0 + 70];
    const float total0 = sum0;
    out0[block0] = total0 + weights0[block0];
}

// ---- direct_softmax_5

// Softmax '/softmax/Softmax': [1, 10] -> [1, 1]
__kernel void direct_softmax_5(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    float sum0 = -INFINITY;
    sum0 = max_float(sum0, in0[0]);
    sum0 = max_float(sum0, in0[1]);
    sum0 = max_float(sum0, in0[2]);
    sum0 = max_float(sum0, in0[3]);
    sum0 = max_float(sum0, in0[4]);
    sum0 = max_float(sum0, in0[5]);
    sum0 = max_float(sum0, in0[6]);
    sum0 = max_float(sum0, in0[7]);
    sum0 = max_float(sum0, in0[8]);
    sum0 = max_float(sum0, in0[9]);
    const float total0 = sum0;
    out0[0] = total0;
}

// ---- direct_softmax_6

// Softmax '/softmax/Softmax': [1, 10], [1, 1] -> [1, 10]
__kernel void direct_softmax_6(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict in1_memory, long in1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *in1 = (__global const float *)(in1_memory + in1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task;
    out0[block0] = exp(in0[block0] - in1[0]);
}

// ---- direct_softmax_7

// Softmax '/softmax/Softmax': [1, 10] -> [1, 1]
__kernel void direct_softmax_7(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    float sum0 = 0.0f;
    sum0 = sum0 + in0[0];
    sum0 = sum0 + in0[1];
    sum0 = sum0 + in0[2];
    sum0 = sum0 + in0[3];
    sum0 = sum0 + in0[4];
    sum0 = sum0 + in0[5];
    sum0 = sum0 + in0[6];
    sum0 = sum0 + in0[7];
    sum0 = sum0 + in0[8];
    sum0 = sum0 + in0[9];
    const float total0 = sum0;
    out0[0] = 1.0f / total0;
}

// ---- direct_softmax_8

// Softmax '/softmax/Softmax': [1, 10], [1, 1] -> [1, 10]
__kernel void direct_softmax_8(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict in1_memory, long in1_offset,
        __global char *restrict out0_memory, long out0_offset) {
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *in1 = (__global const float *)(in1_memory + in1_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    if (get_global_id(0) >= (size_t)tasks)
        return;
    const int32_t task = get_global_id(0);
    (void)task;
    const int32_t block0 = task;
    out0[block0] = in0[block0] * in1[0];
}

#elif KERNEL_SET == 3 // cpu

// ---- cpu_conv3x3_batchnorm_relu_maxpool_gemm_0

// The task's part of float32[1, 1, 10, 10]
STAGE cpu_k0_pad(__global const float *in0, __global float *out0) {
    for (int64_t i0 = 0; i0 < 10; i0++) {
        const int64_t at0 = i0 - 1;
        const vmask mask0 = v_first(((0 <= at0) && (at0 < 8)) ? LANES : 0) &
            ((~v_first(1)) & v_first(9));
        v_store_first(out0 + (i0 * 10), v_load_where(in0 + (i0 * 8 - 9), mask0 & v_first(10)), 10);
    }
}

// The task's part of float32[1, 8, 8, 8], reduced over [3, 3]
STAGE cpu_k0_conv3x3_batchnorm_relu(__global const float *in0, __global const float *weights0,
        __global const float *weights1, __global float *out0) {
    for (int64_t y0 = 0; y0 < 8; y0++) {
        const int64_t at0 = y0 * 10;
        const int64_t base0 = at0;
        vfloat sum0 = v_splat(0.0f);
        vfloat sum1 = v_splat(0.0f);
        vfloat sum2 = v_splat(0.0f);
        vfloat sum3 = v_splat(0.0f);
        vfloat sum4 = v_splat(0.0f);
        vfloat sum5 = v_splat(0.0f);
        for (int64_t k0 = 0; k0 < 3; k0++) {
            for (int64_t k1 = 0; k1 < 3; k1++) {
                const int64_t at1 = base0 + k0 * 10 + k1;
                const vfloat w0 = v_load(weights0 + (k0 * 48 + k1 * 16));
                sum0 = v_fma(v_splat(in0[at1]), w0, sum0);
                sum1 = v_fma(v_splat(in0[at1 + 1]), w0, sum1);
                sum2 = v_fma(v_splat(in0[at1 + 2]), w0, sum2);
                sum3 = v_fma(v_splat(in0[at1 + 3]), w0, sum3);
                sum4 = v_fma(v_splat(in0[at1 + 4]), w0, sum4);
                sum5 = v_fma(v_splat(in0[at1 + 5]), w0, sum5);
            }
        }
        const vfloat w0 = v_load_first(weights1, 8);
        v_store_first(out0 + (y0 * 64), v_at_least(sum0 + w0, v_splat(0.0f)), 8);
        v_store_first(out0 + (y0 * 64 + 8), v_at_least(sum1 + w0, v_splat(0.0f)), 8);
        v_store_first(out0 + (y0 * 64 + 16), v_at_least(sum2 + w0, v_splat(0.0f)), 8);
        v_store_first(out0 + (y0 * 64 + 24), v_at_least(sum3 + w0, v_splat(0.0f)), 8);
        v_store_first(out0 + (y0 * 64 + 32), v_at_least(sum4 + w0, v_splat(0.0f)), 8);
        v_store_first(out0 + (y0 * 64 + 40), v_at_least(sum5 + w0, v_splat(0.0f)), 8);
        const int64_t base1 = at0;
        vfloat sum6 = v_splat(0.0f);
        vfloat sum7 = v_splat(0.0f);
        for (int64_t k0 = 0; k0 < 3; k0++) {
            for (int64_t k1 = 0; k1 < 3; k1++) {
                const int64_t at1 = base1 + k0 * 10 + k1;
                const vfloat w1 = v_load(weights0 + (k0 * 48 + k1 * 16));
                sum6 = v_fma(v_splat(in0[at1 + 6]), w1, sum6);
                sum7 = v_fma(v_splat(in0[at1 + 7]), w1, sum7);
            }
        }
        v_store_first(out0 + (y0 * 64 + 48), v_at_least(sum6 + w0, v_splat(0.0f)), 8);
        v_store_first(out0 + (y0 * 64 + 56), v_at_least(sum7 + w0, v_splat(0.0f)), 8);
    }
}

// The task's part of float32[1, 8, 10, 10]
STAGE cpu_k0_pad_2(__global const float *in0, __global float *out0) {
    for (int64_t i0 = 0; i0 < 10; i0++) {
        for (int64_t i1 = 0; i1 < 10; i1++) {
            const int64_t at0 = i1 * 8;
            const int64_t at1 = i0 - 1;
            const int64_t at2 = i1 - 1;
            v_store_first(out0 + (i0 * 80 + at0),
                ((0 <= at1) && (at1 < 8) && ((0 <= at2) && (at2 < 8)))
                ? v_load_first(in0 + (i0 * 64 + at0 - 72), 8) : v_splat(0.0f), 8);
        }
    }
}

// The task's part of float32[1, 16, 8, 8], reduced over [3, 3, 8]
STAGE cpu_k0_conv3x3_batchnorm_relu_2(__global const float *in0, __global const float *weights0,
        __global const float *weights1, __global float *out0) {
    for (int64_t m0 = 0; m0 < 10; m0++) {
        const int64_t at0 = m0 * 3;
        const int64_t base0 = (at0 % 4) * 16 + (at0 / 4) * 80;
        const int64_t at1 = at0 + 1;
        const int64_t base1 = (at1 % 4) * 16 + (at1 / 4) * 80;
        const int64_t at2 = at0 + 2;
        const int64_t base2 = (at2 % 4) * 16 + (at2 / 4) * 80;
        vfloat sum0 = v_splat(0.0f);
        vfloat sum1 = v_splat(0.0f);
        vfloat sum2 = v_splat(0.0f);
        vfloat sum3 = v_splat(0.0f);
        vfloat sum4 = v_splat(0.0f);
        vfloat sum5 = v_splat(0.0f);
        for (int64_t k0 = 0; k0 < 3; k0++) {
            for (int64_t k1 = 0; k1 < 3; k1++) {
                for (int64_t k2 = 0; k2 < 8; k2++) {
                    const int64_t at3 = k0 * 80;
                    const int64_t at4 = k1 * 8;
                    const int64_t at5 = base0 + at3 + at4 + k2;
                    const vfloat w0 = v_load(weights0 + (k0 * 384 + k1 * 128 + k2 * 16));
                    sum0 = v_fma(v_splat(in0[at5]), w0, sum0);
                    sum1 = v_fma(v_splat(in0[at5 + 8]), w0, sum1);
                    const int64_t at6 = base1 + at3 + at4 + k2;
                    sum2 = v_fma(v_splat(in0[at6]), w0, sum2);
                    sum3 = v_fma(v_splat(in0[at6 + 8]), w0, sum3);
                    const int64_t at7 = base2 + at3 + at4 + k2;
                    sum4 = v_fma(v_splat(in0[at7]), w0, sum4);
                    sum5 = v_fma(v_splat(in0[at7 + 8]), w0, sum5);
                }
            }
        }
        const vfloat w0 = v_load(weights1);
        v_store(out0 + (m0 * 96), v_at_least(sum0 + w0, v_splat(0.0f)));
        v_store(out0 + (m0 * 96 + 16), v_at_least(sum1 + w0, v_splat(0.0f)));
        v_store(out0 + (m0 * 96 + 32), v_at_least(sum2 + w0, v_splat(0.0f)));
        v_store(out0 + (m0 * 96 + 48), v_at_least(sum3 + w0, v_splat(0.0f)));
        v_store(out0 + (m0 * 96 + 64), v_at_least(sum4 + w0, v_splat(0.0f)));
        v_store(out0 + (m0 * 96 + 80), v_at_least(sum5 + w0, v_splat(0.0f)));
    }
    vfloat sum0 = v_splat(0.0f);
    vfloat sum1 = v_splat(0.0f);
    vfloat sum2 = v_splat(0.0f);
    vfloat sum3 = v_splat(0.0f);
    for (int64_t k0 = 0; k0 < 3; k0++) {
        for (int64_t k1 = 0; k1 < 3; k1++) {
            for (int64_t k2 = 0; k2 < 8; k2++) {
                const int64_t at0 = k0 * 80 + k1 * 8 + k2;
                const vfloat w0 = v_load(weights0 + (k0 * 384 + k1 * 128 + k2 * 16));
                sum0 = v_fma(v_splat(in0[at0 + 592]), w0, sum0);
                sum1 = v_fma(v_splat(in0[at0 + 600]), w0, sum1);
                sum2 = v_fma(v_splat(in0[at0 + 608]), w0, sum2);
                sum3 = v_fma(v_splat(in0[at0 + 616]), w0, sum3);
            }
        }
    }
    const vfloat w0 = v_load(weights1);
    v_store(out0 + 960, v_at_least(sum0 + w0, v_splat(0.0f)));
    v_store(out0 + 976, v_at_least(sum1 + w0, v_splat(0.0f)));
    v_store(out0 + 992, v_at_least(sum2 + w0, v_splat(0.0f)));
    v_store(out0 + 1008, v_at_least(sum3 + w0, v_splat(0.0f)));
}

// The task's part of float32[1, 16, 4, 4], reduced over [2, 2]
STAGE cpu_k0_maxpool(__global const float *in0, __global float *out0) {
    for (int64_t i0 = 0; i0 < 4; i0++) {
        vfloat sum0 = v_splat(-INFINITY);
        vfloat sum1 = v_splat(-INFINITY);
        vfloat sum2 = v_splat(-INFINITY);
        vfloat sum3 = v_splat(-INFINITY);
        for (int64_t k0 = 0; k0 < 2; k0++) {
            sum0 = v_max(sum0, v_load(in0 + (i0 * 256 + k0 * 128)));
            sum0 = v_max(sum0, v_load(in0 + (i0 * 256 + k0 * 128 + 16)));
            sum1 = v_max(sum1, v_load(in0 + (i0 * 256 + k0 * 128 + 32)));
            sum1 = v_max(sum1, v_load(in0 + (i0 * 256 + k0 * 128 + 48)));
            sum2 = v_max(sum2, v_load(in0 + (i0 * 256 + k0 * 128 + 64)));
            sum2 = v_max(sum2, v_load(in0 + (i0 * 256 + k0 * 128 + 80)));
            sum3 = v_max(sum3, v_load(in0 + (i0 * 256 + k0 * 128 + 96)));
            sum3 = v_max(sum3, v_load(in0 + (i0 * 256 + k0 * 128 + 112)));
        }
        const vfloat total0 = sum0;
        v_store(out0 + (i0 * 64), total0);
        const vfloat total1 = sum1;
        v_store(out0 + (i0 * 64 + 16), total1);
        const vfloat total2 = sum2;
        v_store(out0 + (i0 * 64 + 32), total2);
        const vfloat total3 = sum3;
        v_store(out0 + (i0 * 64 + 48), total3);
    }
}

// The task's part of float32[1, 10], reduced over [4, 4, 16]
STAGE cpu_k0_gemm(__global const float *in0, __global const float *weights0,
        __global const float *weights1, __global float *out0) {
    vfloat sum0 = v_splat(0.0f);
    for (int64_t k0 = 0; k0 < 4; k0++) {
        for (int64_t k1 = 0; k1 < 4; k1++) {
            for (int64_t k2 = 0; k2 < 16; k2++) {
                sum0 = v_fma(v_splat(in0[k0 * 64 + k1 * 16 + k2]),
                    v_load(weights0 + (k0 * 1024 + k1 * 256 + k2 * 16)), sum0);
            }
        }
    }
    v_store_first(out0, sum0 + v_load_first(weights1, 10), 10);
}

// The task's part of float32[1, 1], reduced over [10]
STAGE cpu_k0_softmax_max(__global const float *in0, __global float *out0) {
    vfloat sum0 = v_splat(-INFINITY);
    sum0 = v_max(sum0, v_select(v_first(10), v_load_first(in0, 10), v_splat(-INFINITY)));
    const float total0 = v_lane_max(sum0);
    out0[0] = total0;
}

// The task's part of float32[1, 10]
STAGE cpu_k0_softmax_exp(__global const float *in0, __global const float *in1,
        __global float *out0) {
    v_store_first(out0, v_exp(v_load_first(in0, 10) - v_splat(in1[0])), 10);
}

// The task's part of float32[1, 1], reduced over [10]
STAGE cpu_k0_softmax_sum(__global const float *in0, __global float *out0) {
    vfloat sum0 = v_splat(0.0f);
    sum0 = sum0 + v_select(v_first(10), v_load_first(in0, 10), v_splat(0.0f));
    const float total0 = v_lane_sum(sum0);
    out0[0] = 1.0f / total0;
}

// The task's part of float32[1, 10]
STAGE cpu_k0_softmax_scale(__global const float *in0, __global const float *in1,
        __global float *out0) {
    v_store_first(out0, v_load_first(in0, 10) * v_splat(in1[0]), 10);
}

// Conv '/conv1/Conv', BatchNormalization '/norm1/BatchNormalization', Relu '/relu1/Relu',
// Conv '/conv2/Conv', BatchNormalization '/norm2/BatchNormalization', Relu '/relu2/Relu',
// MaxPool '/pool/MaxPool', Gemm '/dense/Gemm', Softmax '/softmax/Softmax': [1, 1, 8, 8] -> [1, 10]
__kernel void cpu_conv3x3_batchnorm_relu_maxpool_gemm_0(long tasks,
        __global const char *restrict in0_memory, long in0_offset,
        __global const char *restrict weights0_memory, long weights0_offset,
        __global const char *restrict weights1_memory, long weights1_offset,
        __global const char *restrict weights2_memory, long weights2_offset,
        __global const char *restrict weights3_memory, long weights3_offset,
        __global const char *restrict weights4_memory, long weights4_offset,
        __global const char *restrict weights5_memory, long weights5_offset,
        __global char *restrict out0_memory, long out0_offset,
        __global char *scratch, long scratch_bytes) {
    __global float *pad_result = (__global float *)(GROUP_SCRATCH + 0);
    __global float *conv3x3_batchnorm_relu_result = (__global float *)(GROUP_SCRATCH + 448);
    __global float *pad_2_result = (__global float *)(GROUP_SCRATCH + 2496);
    __global float *conv3x3_batchnorm_relu_2_result = (__global float *)(GROUP_SCRATCH + 5696);
    __global float *maxpool_result = (__global float *)(GROUP_SCRATCH + 9792);
    __global float *gemm_result = (__global float *)(GROUP_SCRATCH + 10816);
    __global float *softmax_max_result = (__global float *)(GROUP_SCRATCH + 10880);
    __global float *softmax_exp_result = (__global float *)(GROUP_SCRATCH + 10944);
    __global float *softmax_sum_result = (__global float *)(GROUP_SCRATCH + 11008);
    __global const float *in0 = (__global const float *)(in0_memory + in0_offset);
    __global const float *weights0 = (__global const float *)(weights0_memory + weights0_offset);
    __global const float *weights1 = (__global const float *)(weights1_memory + weights1_offset);
    __global const float *weights2 = (__global const float *)(weights2_memory + weights2_offset);
    __global const float *weights3 = (__global const float *)(weights3_memory + weights3_offset);
    __global const float *weights4 = (__global const float *)(weights4_memory + weights4_offset);
    __global const float *weights5 = (__global const float *)(weights5_memory + weights5_offset);
    __global float *out0 = (__global float *)(out0_memory + out0_offset);
    FOR_EACH_TASK(int64_t, task) {
        cpu_k0_pad(in0, pad_result);
        cpu_k0_conv3x3_batchnorm_relu(pad_result, weights0, weights1,
            conv3x3_batchnorm_relu_result);
        cpu_k0_pad_2(conv3x3_batchnorm_relu_result, pad_2_result);
        cpu_k0_conv3x3_batchnorm_relu_2(pad_2_result, weights2, weights3,
            conv3x3_batchnorm_relu_2_result);
        cpu_k0_maxpool(conv3x3_batchnorm_relu_2_result, maxpool_result);
        cpu_k0_gemm(maxpool_result, weights4, weights5, gemm_result);
        cpu_k0_softmax_max(gemm_result, softmax_max_result);
        cpu_k0_softmax_exp(gemm_result, softmax_max_result, softmax_exp_result);
        cpu_k0_softmax_sum(softmax_exp_result, softmax_sum_result);
        cpu_k0_softmax_scale(softmax_exp_result, softmax_sum_result, out0);
    }
}

#endif
