// x86-64 with AVX2, FMA and F16C.
#ifndef BUNDLE_AVX2_H
#define BUNDLE_AVX2_H

#ifndef __x86_64__
#error "This bundle is for x86-64. Compile the model again with another --isa."
#endif

#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#include "runtime/simd/bundle_vector.h"

#ifndef HAS_FMA
#define HAS_FMA
#define v_fma(a, b, c) __builtin_ia32_vfmaddps256(a, b, c)
#endif

#define HAS_ANY
VECTOR_FUNCTION bool v_any(vmask mask) {
    return __builtin_ia32_movmskps256(AS_FLOATS(mask)) != 0;
}

// There is no v_store_first to match, since a masked store is very slow on some processors.
#define HAS_MASKED
VECTOR_FUNCTION vfloat v_load_where(const float *from, vmask mask) {
    return __builtin_ia32_maskloadps256((const vfloat *)from, mask);
}

VECTOR_FUNCTION int v_share_bits(vint a, vint b) {
    int shares;
    __asm__("vptest %2, %1" : "=@ccnz"(shares) : "x"(a), "x"(b));
    return shares;
}

// A shuffle gathers the low parts within each half of the vector, and the halves are then joined.
#define NARROWING(name, type, order, join)                                                         \
    VECTOR_FUNCTION void name(type *to, vint v) {                                                  \
        const vint low_parts = {order, order};                                                     \
        vint high;                                                                                 \
        __asm__("vpshufb %2, %0, %0\nvextracti128 $1, %0, %x1\n" join " %x1, %x0, %x0"             \
                : "+x"(v), "=x"(high)                                                              \
                : "x"(low_parts));                                                                 \
        __builtin_memcpy(to, &v, LANES * sizeof *to);                                              \
    }

#define HAS_NARROWING
#define LOW_BYTES 0x0c080400, 0, 0, 0
#define LOW_HALVES 0x05040100, 0x0d0c0908, 0, 0
NARROWING(v_store_uint8, uint8_t, LOW_BYTES, "vpunpckldq")
NARROWING(v_store_uint16, uint16_t, LOW_HALVES, "vpunpcklqdq")

#include "runtime/simd/bundle_avx.h"

#endif
