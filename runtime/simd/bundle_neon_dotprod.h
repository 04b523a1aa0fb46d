// NEON with the dot-product extension, which multiplies signed bytes.
#ifndef BUNDLE_NEON_DOTPROD_H
#define BUNDLE_NEON_DOTPROD_H

#ifdef __aarch64__

#ifdef __clang__
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define DOT_BYTES(sum, data, weights)                                                              \
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(data), "w"(weights))

#else

#define DOT_BYTES(sum, data, weights)                                                              \
    for (int i = 0; i < 4 * LANES; i++)                                                            \
    (sum)[i / 4] += ((const int8_t *)&(data))[i] * ((const int8_t *)&(weights))[i]

#endif

#include "runtime/simd/bundle_neon.h"

#endif
