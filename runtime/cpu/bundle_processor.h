// What this processor can do. The compiler asks too, to choose its default instruction set.
#ifndef BUNDLE_PROCESSOR_H
#define BUNDLE_PROCESSOR_H

#include "runtime/core/bundle_runtime.h"

// Each `missing_feature` takes PROCESSOR_ bits, and names one that this processor lacks, or returns
// NULL. Another architecture's bits are not looked at: its kernels do not compile here, or use
// plain loops in place of its instructions. Unless KNOWS_PROCESSOR is 1, it always returns NULL.

#if defined(__x86_64__) && defined(__GNUC__)

#include <cpuid.h>

#define KNOWS_PROCESSOR 1

// Not every compiler has a name for the features that are read from CPUID here.
static inline const char *missing_feature(int needs) {
    enum { F16C_BIT = 1 << 29, AVX_VNNI_BIT = 1 << 4, AVX512_BF16_BIT = 1 << 5 };
    unsigned a = 0;
    unsigned c = 0;
    unsigned other;
    __builtin_cpu_init();
    if (needs & PROCESSOR_AVX2 &&
        !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")))
        return "AVX2 or FMA";
    if (needs & PROCESSOR_F16C && !(__get_cpuid(1, &other, &other, &c, &other) && c & F16C_BIT))
        return "F16C";
    if (needs & PROCESSOR_AVX512 &&
        !(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
          __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")))
        return "AVX-512";
    if (needs & PROCESSOR_AVX512_VNNI && !__builtin_cpu_supports("avx512vnni"))
        return "AVX-512 VNNI";
    if (needs & PROCESSOR_AVX_VNNI &&
        !(__get_cpuid_count(7, 1, &a, &other, &other, &other) && a & AVX_VNNI_BIT))
        return "AVX-VNNI";
    if (needs & PROCESSOR_AVX512_BF16 &&
        !(__get_cpuid_count(7, 1, &a, &other, &other, &other) && a & AVX512_BF16_BIT))
        return "AVX-512 BF16";
    return NULL;
}

#elif defined(__aarch64__) && defined(__linux__) && !BUNDLE_FREESTANDING

#include <sys/auxv.h>

#define KNOWS_PROCESSOR 1

static inline const char *missing_feature(int needs) {
    enum { DOTPROD_BIT = 1 << 20 };
    return needs & PROCESSOR_DOTPROD && !(getauxval(AT_HWCAP) & DOTPROD_BIT) ? "dot products"
                                                                             : NULL;
}

#elif defined(__aarch64__) && defined(__APPLE__) && !BUNDLE_FREESTANDING

#define KNOWS_PROCESSOR 1

// As <sys/sysctl.h> declares it, which strict C cannot include.
int sysctlbyname(const char *name, void *value, size_t *bytes, void *update, size_t update_bytes);

// Systems before macOS 12 have no such name. Every Mac with an Arm processor has dot products.
static inline const char *missing_feature(int needs) {
#ifdef __ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__
    int has_dots = 1;
#else
    int has_dots = 0;
#endif
    size_t bytes = sizeof has_dots;
    sysctlbyname("hw.optional.arm.FEAT_DotProd", &has_dots, &bytes, NULL, 0);
    return needs & PROCESSOR_DOTPROD && !has_dots ? "dot products" : NULL;
}

#else

#define KNOWS_PROCESSOR 0

static inline const char *missing_feature(int needs) {
    (void)needs;
    return NULL;
}

#endif
#endif
