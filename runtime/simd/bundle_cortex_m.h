// Cortex-M: plain C99, and the DSP extension's dual multiply where the core has it (M4, M7, M33,
// M55 and M85). Any other processor gets the same results from the C beside each instruction.
#ifndef BUNDLE_CORTEX_M_H
#define BUNDLE_CORTEX_M_H

// With -Os, GCC gives a value in the innermost loop no better claim to a register than any other.
#if defined(__GNUC__) && !defined(__clang__) && defined(__OPTIMIZE__)
#pragma GCC optimize("O2", "no-schedule-insns")
#endif

#include "runtime/simd/bundle_portable.h"

#ifdef __GNUC__
#define DSP_FUNCTION static inline __attribute__((always_inline, unused))
#else
#define DSP_FUNCTION static inline
#endif

// Two aligned words may be loaded at once. Weights always are aligned, but a pair of data may not
// be.
#ifdef __GNUC__
typedef int32_t __attribute__((may_alias)) aligned_word;
typedef int32_t __attribute__((may_alias, aligned(2))) unaligned_word;
#define load_word_aligned(from) (*(const aligned_word *)(from))
#define load_word(from)                                                                            \
    (sizeof *(from) == 1 ? load_word_aligned(from) : *(const unaligned_word *)(from))
#else
#define load_word_aligned load_word
DSP_FUNCTION int32_t load_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word;
}
#endif

// The upper word of a * b + c.
DSP_FUNCTION int32_t multiply_high(int32_t a, int32_t b, int64_t c) {
    return (int32_t)(((int64_t)a * b + c) >> 32);
}

#if defined(__GNUC__) && defined(__ARM_FEATURE_SAT)
#define saturate_int8(x) __builtin_arm_ssat(x, 8)
#define saturate_uint8(x) __builtin_arm_usat(x, 8)
#else
#define saturate_int8(x) min_int32(max_int32(x, INT8_MIN), INT8_MAX)
#define saturate_uint8(x) min_int32(max_int32(x, 0), UINT8_MAX)
#endif

// A pair is two int16 in one word. The first two functions make one of bytes 0 and 2, or 1 and 3.
// The third adds both products of two pairs to a sum.
#if defined(__GNUC__) && defined(__ARM_FEATURE_SIMD32)

// A tile needs every register. `volatile` keeps its steps in order, so that none is spilled.
DSP_FUNCTION int32_t even_bytes(int32_t word) {
    __asm__ volatile("sxtb16 %0, %1" : "=r"(word) : "r"(word));
    return word;
}

DSP_FUNCTION int32_t odd_bytes(int32_t word) {
    __asm__ volatile("sxtb16 %0, %1, ror #8" : "=r"(word) : "r"(word));
    return word;
}

DSP_FUNCTION int32_t dual_multiply_add(int32_t a, int32_t b, int32_t sum) {
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

#else

DSP_FUNCTION int32_t even_bytes(int32_t word) {
    return (int32_t)((uint16_t)(int8_t)word | (uint32_t)(int8_t)(word >> 16) << 16);
}

DSP_FUNCTION int32_t odd_bytes(int32_t word) {
    return even_bytes(word >> 8);
}

DSP_FUNCTION int32_t dual_multiply_add(int32_t a, int32_t b, int32_t sum) {
    return (int32_t)((uint32_t)sum + (uint32_t)((int16_t)a * (int16_t)b) +
                     (uint32_t)((a >> 16) * (b >> 16)));
}

#endif

#endif
