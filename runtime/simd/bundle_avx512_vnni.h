// AVX-512 with VNNI, which multiplies unsigned bytes of data by signed weights.
#ifndef BUNDLE_AVX512_VNNI_H
#define BUNDLE_AVX512_VNNI_H

#define DOT_BYTES(sum, data, weights)                                                              \
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(data), "v"(weights))

#include "runtime/simd/bundle_avx512.h"

#endif
