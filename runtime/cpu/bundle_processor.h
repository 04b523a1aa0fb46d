// What this processor can do. The compiler asks too, to choose its default instruction set.
#ifndef BUNDLE_PROCESSOR_H
#define BUNDLE_PROCESSOR_H

#include "runtime/core/bundle_runtime.h"

#if defined(__x86_64__) && defined(__GNUC__)

#include <cpuid.h>

static inline bool processor_has(int needs) {
    unsigned a = 0;
    unsigned other;
    __builtin_cpu_init();
    if (needs & PROCESSOR_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
               (!(needs & PROCESSOR_DOTS) || __builtin_cpu_supports("avx512vnni"));
    if (!(needs & PROCESSOR_AVX2))
        return true;
    // Not every compiler has a name for AVX-VNNI.
    if (needs & PROCESSOR_DOTS && !(__get_cpuid_count(7, 1, &a, &other, &other, &other) && a & 16))
        return false;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

#elif defined(__aarch64__) && defined(__linux__) && !BUNDLE_FREESTANDING

#include <sys/auxv.h>

static inline bool processor_has(int needs) {
    return needs == PROCESSOR_ANY || (needs == PROCESSOR_DOTS && getauxval(AT_HWCAP) >> 20 & 1);
}

#else

// Here there is no way to ask about dot products.
static inline bool processor_has(int needs) {
    return !(needs & ~PROCESSOR_DOTS);
}

#endif
#endif
