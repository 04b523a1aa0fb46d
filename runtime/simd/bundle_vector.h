// Vectors of float32 for one instruction set. Functions enable that set themselves, so a plain
// `cc -O2` builds them. <immintrin.h> is avoided because it takes longer to parse than a model.
#ifndef BUNDLE_VECTOR_H
#define BUNDLE_VECTOR_H

#define ISA_PORTABLE 1
#define ISA_NEON 2
#define ISA_AVX2 3
#define ISA_AVX512 4

// The kernels' tiles and the packed weights were made for this one.
#ifndef ISA
#define ISA ISA_PORTABLE
#endif
#define DOT_PRODUCTS 0 // whether it has VNNI, or on Arm, sdot

// Multiply-adds are fused exactly where the code says so, under every compiler.
#if defined(__clang__)
#pragma clang fp contract(off)
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#endif

#include "runtime/core/bundle_scalar.h"

#if ISA == ISA_PORTABLE

#define KERNEL static void
#define ALIGNED
#define PREFETCH(address) ((void)0)
#define FMA(a, b, c) ((a) * (b) + (c))

#else

#if ISA == ISA_AVX512
#define LANES 16
#define HAS_AVX512
#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,avx2,fma")))
#elif ISA == ISA_AVX2
#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#else
#define LANES 4
#if DOT_PRODUCTS && defined(__aarch64__) && defined(__clang__)
#define TARGET __attribute__((target("dotprod")))
#elif DOT_PRODUCTS && defined(__aarch64__)
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#else
#define TARGET
#endif
#endif

#if LANES > 4 && !defined(__x86_64__)
#error "This bundle is for x86-64. Compile the model again with another --isa."
#endif

#define KERNEL static TARGET void
#define VECTOR_FUNCTION static inline TARGET __attribute__((always_inline, unused))
#define ALIGNED __attribute__((aligned(4 * LANES)))
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define FMA(a, b, c) __builtin_fmaf(a, b, c)
#define GLOBAL

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vmask __attribute__((vector_size(4 * LANES)));
typedef float vfloat_unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

#define AS_MASK(v) ((vmask)(v))
#define AS_FLOATS(m) ((vfloat)(m))
#define v_load_private v_load
#define v_store_private v_store
#define v_lane(v, lane) ((v)[lane])
#define v_mask_lane(m, lane) ((m)[lane] != 0)

#define FOUR_LANES(p, s, i)                                                                        \
    (p)[(i) * (s)], (p)[((i) + 1) * (s)], (p)[((i) + 2) * (s)], (p)[((i) + 3) * (s)]

#if LANES == 16
#define STRIDED_LANES(p, s)                                                                        \
    FOUR_LANES(p, s, 0), FOUR_LANES(p, s, 4), FOUR_LANES(p, s, 8), FOUR_LANES(p, s, 12)
#define EACH_LANE(x) x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#elif LANES == 8
#define STRIDED_LANES(p, s) FOUR_LANES(p, s, 0), FOUR_LANES(p, s, 4)
#define EACH_LANE(x) x, x, x, x, x, x, x, x
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#else
#define STRIDED_LANES(p, s) FOUR_LANES(p, s, 0)
#define EACH_LANE(x) x, x, x, x
#define LANE_NUMBERS 0, 1, 2, 3
#endif

VECTOR_FUNCTION vfloat v_splat(float x) {
    return (vfloat){EACH_LANE(x)};
}

VECTOR_FUNCTION vfloat v_load(const float *from) {
    return *(const vfloat_unaligned *)from;
}

VECTOR_FUNCTION void v_store(float *to, vfloat v) {
    *(vfloat_unaligned *)to = v;
}

// The mask of the lanes below `count`, which may be any number.
VECTOR_FUNCTION vmask v_first(int64_t count) {
    const int32_t limit = (int32_t)min_int(max_int(count, 0), LANES);
    return (vmask){LANE_NUMBERS} < (vmask){EACH_LANE(limit)};
}

VECTOR_FUNCTION vfloat v_select(vmask mask, vfloat a, vfloat b) {
    return AS_FLOATS((mask & AS_MASK(a)) | (~mask & AS_MASK(b)));
}

#if LANES > 4

// The compilers' builtins for these differ; the instructions do not.
#define INSTRUCTION(name, mnemonic)                                                                \
    VECTOR_FUNCTION vfloat name(vfloat x, vfloat y) {                                              \
        __asm__(mnemonic " %1, %2, %0" : "=v"(x) : "v"(x), "v"(y));                                \
        return x;                                                                                  \
    }

// These keep a NaN in the first operand, and ignore one in the second.
INSTRUCTION(v_at_least, "vmaxps")
INSTRUCTION(v_at_most, "vminps")

VECTOR_FUNCTION vfloat v_sqrt(vfloat x) {
    __asm__("vsqrtps %1, %0" : "=v"(x) : "v"(x));
    return x;
}

#if defined(__has_builtin)
#if __has_builtin(__builtin_elementwise_fma)
#define v_fma __builtin_elementwise_fma
#endif
#endif

#endif

#if LANES == 16

#ifndef v_fma
VECTOR_FUNCTION vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
}
#endif

VECTOR_FUNCTION vfloat v_load_where(const float *from, vmask mask) {
    return __builtin_ia32_loadups512_mask(from, v_splat(0), __builtin_ia32_cvtd2mask512(mask));
}

VECTOR_FUNCTION vfloat v_load_first(const float *from, int64_t count) {
    return __builtin_ia32_loadups512_mask(from, v_splat(0), (uint16_t)((1U << count) - 1));
}

VECTOR_FUNCTION void v_store_first(float *to, vfloat v, int64_t count) {
    __builtin_ia32_storeups512_mask(to, v, (uint16_t)((1U << count) - 1));
}

// A NaN in either operand wins.
#define EXTREME(name, mnemonic)                                                                    \
    VECTOR_FUNCTION vfloat name(vfloat a, vfloat b) {                                              \
        __asm__("vcmpordps %0, %0, %%k1\n" mnemonic " %1, %0, %0%{%%k1%}"                          \
                : "+v"(b)                                                                          \
                : "v"(a)                                                                           \
                : "k1");                                                                           \
        return b;                                                                                  \
    }

EXTREME(v_max, "vmaxps")
EXTREME(v_min, "vminps")

// The second operand times 2 to the power of the first.
INSTRUCTION(v_power_times, "vscalefps")

#else

#if LANES == 8

#ifndef v_fma
VECTOR_FUNCTION vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    return __builtin_ia32_vfmaddps256(a, b, c);
}
#endif

VECTOR_FUNCTION vfloat v_load_where(const float *from, vmask mask) {
    return __builtin_ia32_maskloadps256((const vfloat *)from, mask);
}

#else

// One NEON instruction each. The plain loops let another machine's compiler check the code.
VECTOR_FUNCTION vfloat v_fma(vfloat a, vfloat b, vfloat c) {
#if defined(__aarch64__) && !defined(__clang__)
    return __builtin_aarch64_fmav4sf(a, b, c);
#elif defined(__aarch64__) && __clang_major__ >= 17
    return __builtin_elementwise_fma(a, b, c);
#elif defined(__aarch64__)
    typedef signed char vbytes __attribute__((vector_size(16)));
    return (vfloat)__builtin_neon_vfmaq_v((vbytes)c, (vbytes)a, (vbytes)b, 41); // 41: four floats
#else
    return (vfloat){FMA(a[0], b[0], c[0]), FMA(a[1], b[1], c[1]), FMA(a[2], b[2], c[2]),
                    FMA(a[3], b[3], c[3])};
#endif
}

VECTOR_FUNCTION vfloat v_sqrt(vfloat x) {
#ifdef __aarch64__
    __asm__("fsqrt %0.4s, %1.4s" : "=w"(x) : "w"(x));
    return x;
#else
    return (vfloat){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

VECTOR_FUNCTION vfloat v_at_least(vfloat x, vfloat bound) {
    return v_select(x < bound, bound, x);
}

VECTOR_FUNCTION vfloat v_at_most(vfloat x, vfloat bound) {
    return v_select(bound < x, bound, x);
}

VECTOR_FUNCTION vfloat v_load_where(const float *from, vmask mask) {
    return (vfloat){mask[0] ? from[0] : 0, mask[1] ? from[1] : 0, mask[2] ? from[2] : 0,
                    mask[3] ? from[3] : 0};
}

#endif

VECTOR_FUNCTION vfloat v_load_first(const float *from, int64_t count) {
    return count == LANES ? v_load(from) : v_load_where(from, v_first(count));
}

// A masked store is very slow on some processors with AVX2.
VECTOR_FUNCTION void v_store_first(float *to, vfloat v, int64_t count) {
    if (count == LANES)
        v_store(to, v);
    else
        for (int64_t lane = 0; lane < count; lane++)
            to[lane] = v[lane];
}

#endif

#include "runtime/simd/bundle_math.h"
#include "runtime/simd/bundle_narrow.h"

#include "runtime/simd/bundle_integer.h"

#endif
#endif
