// The types of vectors, and what GCC's and Clang's vector extensions give on every instruction set.
// The set's header has defined LANES and TARGET; bundle_isa.h describes the whole contract.
#ifndef BUNDLE_VECTOR_H
#define BUNDLE_VECTOR_H

// Kernels come vectorised, scheduled, and with their common parts named. Without the passes that
// would look for more, GCC takes much less time, and spills fewer sums. Its CSE passes must stay
// on: they remove the copies around inline assembly, for which integer tiles have no registers.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-tree-slp-vectorize", "no-tree-pre", "no-gcse", "no-code-hoisting")
#pragma GCC optimize("no-tree-vrp", "no-thread-jumps", "no-crossjumping", "no-tree-tail-merge")
#pragma GCC optimize("no-dse", "no-tree-dse", "no-store-merging", "no-optimize-strlen")
#pragma GCC optimize("no-tree-bit-ccp", "no-ipa-sra", "no-ipa-icf", "no-partial-inlining")
#pragma GCC optimize("no-peephole2", "no-predictive-commoning")
#ifdef __x86_64__
#pragma GCC optimize("no-schedule-insns2")
#endif
#endif

// After the options, since GCC does not inline a function that has others.
#include "runtime/simd/bundle_isa.h"

#define VECTOR_FUNCTION static inline TARGET __attribute__((always_inline, unused))
#define KERNEL static EXTERN_KERNEL
#define EXTERN_KERNEL TARGET void
#define STAGE VECTOR_FUNCTION void
#define ALIGNED __attribute__((aligned(4 * LANES)))
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define GLOBAL

#ifdef LACKS_FMA
#define FMA(a, b, c) ((a) * (b) + (c))
#else
#define FMA(a, b, c) __builtin_fmaf(a, b, c)
#endif

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vmask __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef int16_t vshort __attribute__((vector_size(4 * LANES)));
typedef uint16_t vushort __attribute__((vector_size(4 * LANES)));
typedef double vdoubles __attribute__((vector_size(4 * LANES), aligned(8))); // half as many
typedef float vfloat_unaligned __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t vint_unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

#define AS_MASK(v) ((vmask)(v))
#define AS_FLOATS(m) ((vfloat)(m))
#define AS_INTS(v) ((vint)(v))
#define AS_UNSIGNED(v) ((vuint)(v))
#define v_lane(v, lane) ((v)[lane])
#define v_int_lane v_lane
#define v_mask_lane(m, lane) ((m)[lane] != 0)
#define v_to_float(v) __builtin_convertvector(v, vfloat)
#define v_load_private v_load
#define v_store_private v_store
#define v_load_int32_private v_load_int32
#define v_store_int32_private v_store_int32

// The list f(0, ...), f(1, ...) and so on, for a vector's initialiser.
#define FOUR_LANES(f, i, ...)                                                                      \
    f((i), __VA_ARGS__), f((i + 1), __VA_ARGS__), f((i + 2), __VA_ARGS__), f((i + 3), __VA_ARGS__)
#define EIGHT_LANES(f, i, ...) FOUR_LANES(f, i, __VA_ARGS__), FOUR_LANES(f, i + 4, __VA_ARGS__)
#if LANES == 16
#define EACH_LANE(f, ...) EIGHT_LANES(f, 0, __VA_ARGS__), EIGHT_LANES(f, 8, __VA_ARGS__)
#define FOLD_STEPS(step) step(SWAPPED(8)) step(SWAPPED(4)) step(SWAPPED(2)) step(SWAPPED(1))
#elif LANES == 8
#define EACH_LANE(f, ...) EIGHT_LANES(f, 0, __VA_ARGS__)
#define FOLD_STEPS(step) step(SWAPPED(4)) step(SWAPPED(2)) step(SWAPPED(1))
#else
#define EACH_LANE(f, ...) FOUR_LANES(f, 0, __VA_ARGS__)
#define FOLD_STEPS(step) step(SWAPPED(2)) step(SWAPPED(1))
#endif

#define SAME_LANE(lane, x) (x)
#define XOR_LANE(lane, distance) ((lane) ^ (distance))
#define STRIDED_LANE(lane, from, stride) (from)[(lane) * (stride)]
#define LANE_NUMBERS EACH_LANE(XOR_LANE, 0)

// The vector `v` with its lanes `distance` apart exchanged.
#ifdef __clang__
#define SWAPPED(distance) __builtin_shufflevector(v, v, EACH_LANE(XOR_LANE, distance))
#else
#define SWAPPED(distance) __builtin_shuffle(v, (vmask){EACH_LANE(XOR_LANE, distance)})
#endif

// The commonest are macros, since inlining so many calls would take a third of the compiler's time.
#define v_splat(x) ((float)(x) - (vfloat){0})
#define v_load(from) ((vfloat)(*(const vfloat_unaligned *)(from)))
#define v_store(to, v) ((void)(*(vfloat_unaligned *)(to) = (v)))

VECTOR_FUNCTION vint v_int_splat(int32_t x) {
    return (vint){EACH_LANE(SAME_LANE, x)};
}

VECTOR_FUNCTION vint v_load_int32(const int32_t *from) {
    return *(const vint_unaligned *)from;
}

VECTOR_FUNCTION void v_store_int32(int32_t *to, vint v) {
    *(vint_unaligned *)to = v;
}

VECTOR_FUNCTION int32_t load_word(const void *from) {
    int32_t word;
    __builtin_memcpy(&word, from, sizeof word);
    return word;
}

// The mask of the lanes below `count`, which may be any number.
VECTOR_FUNCTION vmask v_first(int64_t count) {
    return (vmask){LANE_NUMBERS} < v_int_splat((int32_t)min_int(max_int(count, 0), LANES));
}

VECTOR_FUNCTION vfloat v_select(vmask mask, vfloat a, vfloat b) {
    return AS_FLOATS((mask & AS_MASK(a)) | (~mask & AS_MASK(b)));
}

#if defined(__has_builtin) && !defined(LACKS_FMA)
#if __has_builtin(__builtin_elementwise_fma)
#define HAS_FMA
#define v_fma __builtin_elementwise_fma
#endif
#endif

#endif
