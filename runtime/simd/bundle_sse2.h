// SSE2, which every x86-64 processor has.
#ifndef BUNDLE_SSE2_H
#define BUNDLE_SSE2_H

#ifndef __x86_64__
#error "This bundle is for x86-64. Compile the model again with another --isa."
#endif

#define LANES 4
#define TARGET
#define LACKS_FMA
#include "runtime/simd/bundle_vector.h"

// Each product takes three instructions, so a loop is bound by their number, its own included.
#define FOUR_AT_ONCE _Pragma("GCC unroll 4")

// A build for AVX gets its encoding, since mixing the two is slow on some processors.
#ifdef __AVX__
#define UNARY(mnemonic) "v" mnemonic " %1, %0"
#define BINARY(mnemonic) "v" mnemonic " %1, %0, %0"
#else
#define UNARY(mnemonic) mnemonic " %1, %0"
#define BINARY UNARY
#endif

#define INSTRUCTION(name, type, mnemonic)                                                          \
    VECTOR_FUNCTION type name(type a, type b) {                                                    \
        __asm__(BINARY(mnemonic) : "+x"(a) : "x"(b));                                              \
        return a;                                                                                  \
    }

INSTRUCTION(sse_max, vfloat, "maxps")
INSTRUCTION(sse_min, vfloat, "minps")
INSTRUCTION(sse_interleave_8, vint, "punpcklbw")
INSTRUCTION(sse_interleave_16, vint, "punpcklwd")
INSTRUCTION(sse_pack_to_int16, vint, "packssdw")
INSTRUCTION(sse_pack_to_uint8, vint, "packuswb")
INSTRUCTION(sse_multiply_pairs, vint, "pmaddwd")

// If either operand is a NaN, the instructions give the second.
#define HAS_BOUNDS
#define v_at_least(x, bound) sse_max(bound, x)
#define v_at_most(x, bound) sse_min(bound, x)

#define HAS_SQRT
VECTOR_FUNCTION vfloat v_sqrt(vfloat x) {
    __asm__(UNARY("sqrtps") : "=x"(x) : "x"(x));
    return x;
}

#define HAS_ROUND
VECTOR_FUNCTION vint v_round(vfloat x) {
    vint rounded;
    __asm__(UNARY("cvtps2dq") : "=x"(rounded) : "x"(x));
    return rounded;
}

VECTOR_FUNCTION vint sse_load_8_bytes(const void *from) {
    typedef int64_t vlong __attribute__((vector_size(16)));
    int64_t low;
    __builtin_memcpy(&low, from, sizeof low);
    return (vint)(vlong){low, 0};
}

// An element is repeated until it fills its lane, and a shift then extends it.
#define HAS_WIDENING
VECTOR_FUNCTION vint v_load_int8(const int8_t *from) {
    const vint bytes = {load_word(from), 0, 0, 0};
    const vint doubled = sse_interleave_8(bytes, bytes);
    return sse_interleave_16(doubled, doubled) >> 24;
}

VECTOR_FUNCTION vint v_load_int16(const int16_t *from) {
    const vint halves = sse_load_8_bytes(from);
    return sse_interleave_16(halves, halves) >> 16;
}

VECTOR_FUNCTION vint v_load_uint8(const uint8_t *from) {
    const vint bytes = {load_word(from), 0, 0, 0};
    return sse_interleave_16(sse_interleave_8(bytes, v_int_splat(0)), v_int_splat(0));
}

VECTOR_FUNCTION vint v_load_uint16(const uint16_t *from) {
    return sse_interleave_16(sse_load_8_bytes(from), v_int_splat(0));
}

// Packing saturates, so each lane is first brought into the range that it keeps.
#define HAS_NARROWING
VECTOR_FUNCTION void v_store_uint8(uint8_t *to, vint v) {
    const vint halves = sse_pack_to_int16(v & 255, v & 255);
    const vint bytes = sse_pack_to_uint8(halves, halves);
    __builtin_memcpy(to, &bytes, LANES * sizeof *to);
}

VECTOR_FUNCTION void v_store_uint16(uint16_t *to, vint v) {
    const vint extended = AS_INTS(AS_UNSIGNED(v) << 16) >> 16;
    const vint halves = sse_pack_to_int16(extended, extended);
    __builtin_memcpy(to, &halves, LANES * sizeof *to);
}

#define HAS_PAIRS
VECTOR_FUNCTION vint v_load_pairs(const int8_t *from) {
    const vint bytes = sse_load_8_bytes(from);
    return (vint)((vshort)sse_interleave_8(bytes, bytes) >> 8);
}

VECTOR_FUNCTION vint v_dot_pairs(vint data, vint weights, vint sum) {
    return AS_INTS(AS_UNSIGNED(sum) + AS_UNSIGNED(sse_multiply_pairs(data, weights)));
}

#include "runtime/simd/bundle_fallback.h"

#endif
