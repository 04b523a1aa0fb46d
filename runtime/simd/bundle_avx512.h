// x86-64 with AVX-512 F, DQ, VL and BW.
#ifndef BUNDLE_AVX512_H
#define BUNDLE_AVX512_H

#ifndef __x86_64__
#error "This bundle is for x86-64. Compile the model again with another --isa."
#endif

#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,avx2,fma")))
#include "runtime/simd/bundle_vector.h"

#ifndef HAS_FMA
#define HAS_FMA
#define v_fma(a, b, c) __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4)
#endif

#define HAS_ANY
VECTOR_FUNCTION bool v_any(vmask mask) {
    return __builtin_ia32_cvtd2mask512(mask) != 0;
}

#define HAS_MASKED
VECTOR_FUNCTION vfloat v_load_where(const float *from, vmask mask) {
    return __builtin_ia32_loadups512_mask(from, v_splat(0), __builtin_ia32_cvtd2mask512(mask));
}

#define HAS_PARTIAL
VECTOR_FUNCTION vfloat v_load_first(const float *from, int64_t count) {
    return __builtin_ia32_loadups512_mask(from, v_splat(0), (uint16_t)((1U << count) - 1));
}

VECTOR_FUNCTION void v_store_first(float *to, vfloat v, int64_t count) {
    __builtin_ia32_storeups512_mask(to, v, (uint16_t)((1U << count) - 1));
}

#define PARTIAL_INTEGERS(name, element, load, store)                                               \
    VECTOR_FUNCTION vint v_load_first_##name(const element *from, int64_t count) {                 \
        vint v;                                                                                    \
        __asm__(load " %1, %0%{%2%}%{z%}"                                                          \
                : "=v"(v)                                                                          \
                : "m"(*(const element(*)[LANES])from), "Yk"((uint16_t)((1U << count) - 1)));       \
        return v;                                                                                  \
    }                                                                                              \
    VECTOR_FUNCTION void v_store_first_##name(element *to, vint v, int64_t count) {                \
        __asm__(store " %1, %0%{%2%}"                                                              \
                : "+m"(*(element(*)[LANES])to)                                                     \
                : "v"(v), "Yk"((uint16_t)((1U << count) - 1)));                                    \
    }

#define HAS_PARTIAL_INTEGERS
PARTIAL_INTEGERS(uint8, uint8_t, "vpmovzxbd", "vpmovdb")
PARTIAL_INTEGERS(int8, int8_t, "vpmovsxbd", "vpmovdb")
PARTIAL_INTEGERS(int32, int32_t, "vmovdqu32", "vmovdqu32")

#define EXTREME(name, mnemonic)                                                                    \
    VECTOR_FUNCTION vfloat name(vfloat a, vfloat b) {                                              \
        __asm__("vcmpordps %0, %0, %%k1\n" mnemonic " %1, %0, %0%{%%k1%}"                          \
                : "+v"(b)                                                                          \
                : "v"(a)                                                                           \
                : "k1");                                                                           \
        return b;                                                                                  \
    }

#define HAS_EXTREMES
EXTREME(v_max, "vmaxps")
EXTREME(v_min, "vminps")

#define HAS_SCALING
VECTOR_FUNCTION vfloat v_power_times(vfloat power, vfloat x) {
    __asm__("vscalefps %1, %2, %0" : "=v"(power) : "v"(power), "v"(x));
    return power;
}

VECTOR_FUNCTION int v_share_bits(vint a, vint b) {
    int shares;
    __asm__("vptestmd %2, %1, %%k1\nkortestw %%k1, %%k1"
            : "=@ccnz"(shares)
            : "v"(a), "v"(b)
            : "k1");
    return shares;
}

#define HAS_NARROWING
VECTOR_FUNCTION void v_store_uint8(uint8_t *to, vint v) {
    __asm__("vpmovdb %1, %0" : "=m"(*(uint8_t(*)[LANES])to) : "v"(v));
}

VECTOR_FUNCTION void v_store_uint16(uint16_t *to, vint v) {
    __asm__("vpmovdw %1, %0" : "=m"(*(uint16_t(*)[LANES])to) : "v"(v));
}

// Adds to each lane of `sum` the products of that lane's two bfloat16 in `data` and in `weights`.
// Subnormal operands and sums count as zero. Only a bundle that calls this needs AVX-512 BF16.
VECTOR_FUNCTION vfloat v_dot_bfloat16(vint data, vint weights, vfloat sum) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(data), "v"(weights));
    return sum;
}

#include "runtime/simd/bundle_avx.h"

#endif
