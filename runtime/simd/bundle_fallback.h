// A plain version of each function that an instruction set's header has not defined, and then all
// that is built on them. The comments here are the functions' contracts; see bundle_isa.h.
#ifndef BUNDLE_FALLBACK_H
#define BUNDLE_FALLBACK_H

// v_fma is FMA in each lane. v_exact_fma never rounds the product, however long that takes.
#ifdef LACKS_FMA
VECTOR_FUNCTION vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    return a * b + c;
}

VECTOR_FUNCTION vfloat v_exact_fma(vfloat a, vfloat b, vfloat c) {
    typedef double vdouble __attribute__((vector_size(8 * LANES)));
    const vdouble product =
        __builtin_convertvector(a, vdouble) * __builtin_convertvector(b, vdouble);
    return __builtin_convertvector(product + __builtin_convertvector(c, vdouble), vfloat);
}
#else
#define v_exact_fma v_fma
#ifndef HAS_FMA
#define FMA_LANE(lane, a, b, c) FMA((a)[lane], (b)[lane], (c)[lane])
VECTOR_FUNCTION vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    return (vfloat){EACH_LANE(FMA_LANE, a, b, c)};
}
#endif
#endif

// a * b + c, rounded once or twice. The last two, and the result, hold the bits of doubles.
#ifndef HAS_DOUBLE_FMA
#define v_double_fma(a, b, c) ((vint)((a) * (vdoubles)(b) + (vdoubles)(c)))
#endif

#define ADD_DOUBLES(sums, factor, values)                                                          \
    ((sums) = v_double_fma((factor) - (vdoubles){0}, values, sums))

// `first` begins a place in a local array. If GCC saw through this, it would take the doubles out
// of `sums` by keeping that in memory all along.
#define STORE_DOUBLES(first, sums) store_doubles(&(first), sums)
VECTOR_FUNCTION void store_doubles(double *to, vint sums) {
    __builtin_memcpy(to, &sums, sizeof sums);
    __asm__("" : "+m"(*(double(*)[LANES / 2]) to));
}

#ifndef HAS_SQRT
#define SQRT_LANE(lane, x) sqrtf((x)[lane])
VECTOR_FUNCTION vfloat v_sqrt(vfloat x) {
    return (vfloat){EACH_LANE(SQRT_LANE, x)};
}
#endif

// These keep a NaN in `x`, and ignore one in `bound`.
#ifndef HAS_BOUNDS
VECTOR_FUNCTION vfloat v_at_least(vfloat x, vfloat bound) {
    return v_select(x < bound, bound, x);
}

VECTOR_FUNCTION vfloat v_at_most(vfloat x, vfloat bound) {
    return v_select(bound < x, bound, x);
}
#endif

// The lanes outside the mask are zero, and their memory is not read.
#ifndef HAS_MASKED
#define MASKED_LANE(lane, from, mask) ((mask)[lane] ? (from)[lane] : 0)
VECTOR_FUNCTION vfloat v_load_where(const float *from, vmask mask) {
    return (vfloat){EACH_LANE(MASKED_LANE, from, mask)};
}
#endif

// These touch only the first `count` elements, from 0 to LANES. A load's other lanes are zero.
#ifndef HAS_PARTIAL
VECTOR_FUNCTION vfloat v_load_first(const float *from, int64_t count) {
    return count == LANES ? v_load(from) : v_load_where(from, v_first(count));
}

VECTOR_FUNCTION void v_store_first(float *to, vfloat v, int64_t count) {
    if (count == LANES) {
        v_store(to, v);
        return;
    }
    float lanes[LANES];
    v_store(lanes, v);
#pragma GCC unroll 4
    for (int size = LANES / 2; size; size /= 2)
        if (count & size)
            __builtin_memcpy(to + (count & (LANES - 2 * size)),
                             lanes + (count & (LANES - 2 * size)), (size_t)size * sizeof *to);
}
#endif

// Each reads LANES elements, one to a lane.
#ifndef HAS_WIDENING
#define PLAIN_WIDENING(name, type)                                                                 \
    VECTOR_FUNCTION vint name(const type *from) {                                                  \
        type narrow __attribute__((vector_size(LANES * sizeof(type))));                            \
        __builtin_memcpy(&narrow, from, sizeof narrow);                                            \
        return __builtin_convertvector(narrow, vint);                                              \
    }

PLAIN_WIDENING(v_load_uint8, uint8_t)
PLAIN_WIDENING(v_load_int8, int8_t)
PLAIN_WIDENING(v_load_uint16, uint16_t)
PLAIN_WIDENING(v_load_int16, int16_t)
#endif

// Each writes the low bits of every lane, and does not saturate.
#ifndef HAS_NARROWING
#define PLAIN_NARROWING(name, type)                                                                \
    VECTOR_FUNCTION void name(type *to, vint v) {                                                  \
        typedef type vnarrow __attribute__((vector_size(LANES * sizeof(type))));                   \
        const vnarrow narrow = __builtin_convertvector(v, vnarrow);                                \
        __builtin_memcpy(to, &narrow, sizeof narrow);                                              \
    }

PLAIN_NARROWING(v_store_uint8, uint8_t)
PLAIN_NARROWING(v_store_uint16, uint16_t)
#endif

#define v_store_int8(to, v) v_store_uint8((uint8_t *)(to), v)
#define v_store_int16(to, v) v_store_uint16((uint16_t *)(to), v)

// As narrow_decode and narrow_encode, except that a NaN may become any NaN.
#ifndef HAS_FLOAT16
VECTOR_FUNCTION vfloat v_load_float16(const uint16_t *from) {
    enum { REBIAS = (127 - 15) << 23 };
    const vint code = v_load_uint16(from);
    const vint magnitude = code & 0x7fff;
    const vint normal = (magnitude << 13) + REBIAS + ((magnitude >= 0x7c00) & REBIAS);
    const vfloat value =
        v_select(magnitude < 0x400, v_to_float(magnitude) * v_splat(0x1p-24f), AS_FLOATS(normal));
    return AS_FLOATS(AS_UNSIGNED(value) | AS_UNSIGNED(code ^ magnitude) << 16);
}

VECTOR_FUNCTION void v_store_float16(uint16_t *to, vfloat v) {
    const vuint bits = AS_UNSIGNED(v) & 0x7fffffffU;
    const vfloat magnitude = v_at_most(AS_FLOATS(bits), v_splat(0x1p16f)); // which is infinity
    const vuint clamped = AS_UNSIGNED(magnitude);
    const vuint normal = (clamped - ((127U - 15) << 23) + 0xfffU + (clamped >> 13 & 1U)) >> 13;
    // Beside one half, a float's last bit is worth as much as that of a subnormal float16.
    const vuint subnormal = AS_UNSIGNED(magnitude + v_splat(0.5f)) - 0x3f000000U;
    const vfloat code =
        v_select(magnitude < v_splat(0x1p-14f), AS_FLOATS(subnormal), AS_FLOATS(normal));
    const vint finite_or_nan = (AS_INTS(code) | (AS_INTS(bits) > 0x7f800000)) & 0x7fff;
    v_store_uint16(to, finite_or_nan | AS_INTS((AS_UNSIGNED(v) ^ bits) >> 16));
}
#endif

VECTOR_FUNCTION vfloat v_round_float16(vfloat v) {
    uint16_t codes[LANES];
    v_store_float16(codes, v);
    return v_load_float16(codes);
}

// v_load_pairs widens 2 * LANES weights to int16. v_dot_pairs adds to each lane of `sum` the
// products of that lane's two int16 in `data`, each from -255 to 255, with its two weights.
#ifndef HAS_PAIRS
VECTOR_FUNCTION vint v_load_pairs(const int8_t *from) {
    int8_t narrow __attribute__((vector_size(2 * LANES)));
    __builtin_memcpy(&narrow, from, sizeof narrow);
    return (vint) __builtin_convertvector(narrow, vshort);
}

VECTOR_FUNCTION vint v_dot_pairs(vint data, vint weights, vint sum) {
    const vuint products = (vuint)((vshort)data * (vshort)weights);
    const vint pairs = (AS_INTS(products << 16) >> 16) + (AS_INTS(products) >> 16);
    return AS_INTS(AS_UNSIGNED(sum) + AS_UNSIGNED(pairs));
}
#endif

// The even or the odd bytes of a vector, widened to int16.
#define v_even_uint8(v) AS_INTS((vushort)(v)&0xff)
#define v_odd_uint8(v) AS_INTS((vushort)(v) >> 8)
#define v_even_int8(v) v_odd_int8((vushort)(v) << 8)
#define v_odd_int8(v) AS_INTS((vshort)(v) >> 8)

VECTOR_FUNCTION vint v_load_words(const void *from) {
    vint words;
    __builtin_memcpy(&words, from, sizeof words);
    return words;
}

// The kernels' integer products. Each lane of `data` holds one word of a row: four bytes if the
// set can multiply bytes, and otherwise two int16.
#ifdef DOT_BYTES
VECTOR_FUNCTION vint v_dot(vint data, vint weights, vint sum) {
    DOT_BYTES(sum, data, weights);
    return sum;
}
#else
#define v_dot v_dot_pairs
#endif

// These are OpenCL C too. They have the fallbacks for HAS_EXTREMES, HAS_SCALING and HAS_ROUND.
#include "runtime/simd/bundle_math.h"

#include "runtime/simd/bundle_integer.h"

#include "runtime/simd/bundle_lanes.h"

#endif
