// AArch64's NEON. On another processor the fallbacks stand in, so that the same kernels can be
// checked there.
#ifndef BUNDLE_NEON_H
#define BUNDLE_NEON_H

#define LANES 4
#ifndef TARGET
#define TARGET
#endif
#include "runtime/simd/bundle_vector.h"

#ifdef __aarch64__

#ifndef HAS_FMA
#define HAS_FMA
VECTOR_FUNCTION vfloat v_fma(vfloat a, vfloat b, vfloat c) {
#ifdef __clang__
    typedef signed char vbytes __attribute__((vector_size(16)));
    return (vfloat)__builtin_neon_vfmaq_v((vbytes)c, (vbytes)a, (vbytes)b, 41); // 41: four floats
#else
    return __builtin_aarch64_fmav4sf(a, b, c);
#endif
}
#endif

#define HAS_SQRT
VECTOR_FUNCTION vfloat v_sqrt(vfloat x) {
    __asm__("fsqrt %0.4s, %1.4s" : "=w"(x) : "w"(x));
    return x;
}

#define HAS_FLOAT16
VECTOR_FUNCTION vfloat v_load_float16(const uint16_t *from) {
    vfloat v;
    __asm__("ldr %d0, %1\nfcvtl %0.4s, %0.4h" : "=w"(v) : "Q"(*(const uint16_t(*)[LANES])from));
    return v;
}

VECTOR_FUNCTION void v_store_float16(uint16_t *to, vfloat v) {
    __asm__("fcvtn %1.4h, %1.4s\nstr %d1, %0" : "=Q"(*(uint16_t(*)[LANES])to), "+w"(v));
}

#define HAS_PAIRS
VECTOR_FUNCTION vint v_load_pairs(const int8_t *from) {
    int8_t narrow __attribute__((vector_size(2 * LANES)));
    __builtin_memcpy(&narrow, from, sizeof narrow);
    return (vint) __builtin_convertvector(narrow, vshort);
}

// A product of a centred byte and a weight fits in 16 bits.
VECTOR_FUNCTION vint v_dot_pairs(vint data, vint weights, vint sum) {
    const vshort products = (vshort)data * (vshort)weights;
    __asm__("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products));
    return sum;
}

#endif

#include "runtime/simd/bundle_fallback.h"

#endif
