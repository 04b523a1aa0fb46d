// AVX2 with AVX-VNNI, which multiplies unsigned bytes of data by signed weights.
#ifndef BUNDLE_AVX2_VNNI_H
#define BUNDLE_AVX2_VNNI_H

#define DOT_BYTES(sum, data, weights)                                                              \
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(data), "x"(weights))

#include "runtime/simd/bundle_avx2.h"

#endif
