// What this processor can do. The compiler asks too, to choose its default instruction set.
#ifndef BUNDLE_PROCESSOR_H
#define BUNDLE_PROCESSOR_H

#include "runtime/core/bundle_runtime.h"

// Each `missing_feature` takes PROCESSOR_ bits, and names one that this processor lacks, or returns
// NULL. Another architecture's bits are not looked at: its kernels do not compile here, or use
// plain loops in place of its instructions. Unless KNOWS_PROCESSOR is 1, it always returns NULL.

#if defined(__x86_64__) && (defined(__GNUC__) || defined(__clang__))

#define KNOWS_PROCESSOR 1

typedef struct {
    uint32_t eax, ebx, ecx, edx;
} CpuidLeaf;

static inline CpuidLeaf read_cpuid(uint32_t number, uint32_t subleaf) {
    CpuidLeaf leaf;
    __asm__("cpuid"
            : "=a"(leaf.eax), "=b"(leaf.ebx), "=c"(leaf.ecx), "=d"(leaf.edx)
            : "a"(number), "c"(subleaf));
    return leaf;
}

// The kinds of register that the system saves for each thread, as in XCR0.
static inline uint32_t saved_registers(void) {
#ifdef __APPLE__
    return UINT32_MAX; // macOS begins to save AVX-512's only once a thread has used them
#else
    uint32_t low;
    __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
#endif
}

static inline bool has_bits(uint32_t bits, uint32_t wanted) {
    return (bits & wanted) == wanted;
}

// __builtin_cpu_supports needs a library that clang-cl does not link, and under zig cc finds
// nothing.
static inline const char *missing_feature(int needs) {
    const uint32_t fma = 1U << 12, xgetbv = 1U << 27, avx = 1U << 28, f16c = 1U << 29;
    const uint32_t avx2 = 1U << 5, avx512 = 3U << 16 | 3U << 30; // F and DQ, BW and VL
    const uint32_t avx512_vnni = 1U << 11, avx_vnni = 1U << 4, avx512_bf16 = 1U << 5;
    const uint32_t ymm_registers = 0x06, zmm_registers = 0xe6;
    if (!needs)
        return NULL;
    const CpuidLeaf none = {0, 0, 0, 0};
    const uint32_t basic = read_cpuid(1, 0).ecx;
    const uint32_t saved = has_bits(basic, xgetbv | avx) ? saved_registers() : 0;
    const CpuidLeaf extended = read_cpuid(0, 0).eax >= 7 ? read_cpuid(7, 0) : none;
    const uint32_t newest = extended.eax ? read_cpuid(7, 1).eax : 0;
    if (needs & PROCESSOR_AVX2 &&
        !(has_bits(saved, ymm_registers) && extended.ebx & avx2 && basic & fma))
        return "AVX2 or FMA";
    if (needs & PROCESSOR_F16C && !(basic & f16c))
        return "F16C";
    if (needs & PROCESSOR_AVX512 &&
        !(has_bits(saved, zmm_registers) && has_bits(extended.ebx, avx512)))
        return "AVX-512";
    if (needs & PROCESSOR_AVX512_VNNI && !(extended.ecx & avx512_vnni))
        return "AVX-512 VNNI";
    if (needs & PROCESSOR_AVX_VNNI && !(newest & avx_vnni))
        return "AVX-VNNI";
    if (needs & PROCESSOR_AVX512_BF16 && !(newest & avx512_bf16))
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

#elif defined(__aarch64__) && defined(_WIN32) && !BUNDLE_FREESTANDING

#define KNOWS_PROCESSOR 1

// As <windows.h> declares it.
__declspec(dllimport) int IsProcessorFeaturePresent(unsigned long feature);

static inline const char *missing_feature(int needs) {
    enum { DOTPROD_FEATURE = 43 };
    return needs & PROCESSOR_DOTPROD && !IsProcessorFeaturePresent(DOTPROD_FEATURE) ? "dot products"
                                                                                    : NULL;
}

#else

#define KNOWS_PROCESSOR 0

static inline const char *missing_feature(int needs) {
    (void)needs;
    return NULL;
}

#endif
#endif
