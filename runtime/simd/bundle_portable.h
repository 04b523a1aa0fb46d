// Any processor: plain C99, without vectors.
#ifndef BUNDLE_PORTABLE_H
#define BUNDLE_PORTABLE_H

#include "runtime/simd/bundle_isa.h"

#define KERNEL static EXTERN_KERNEL
#define EXTERN_KERNEL void
#if defined(__GNUC__) || defined(__clang__)
#define STAGE static inline __attribute__((always_inline)) void
#else
#define STAGE static inline void
#endif
#define ALIGNED
#define PREFETCH(address) ((void)0)
#define FMA(a, b, c) ((a) * (b) + (c))

#endif
