// Without --isa, a bundle is for the processor that runs dnnc, so it is planned for that one's
// caches. With --isa it is planned for a typical processor, and is the same wherever it is built.
#include "targets/cpu/processor.h"

#include "runtime/cpu/bundle_processor.h"

#include <unistd.h>

#if defined(__x86_64__)
#define HOST_IS(kind) __builtin_cpu_is(kind)
#else
#define HOST_IS(kind) false
#endif

void fit_to_host(Machine *machine) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    long l1_bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
    long l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (l1_bytes > 0 && l2_bytes > 0) {
        machine->l1_bytes = l1_bytes;
        machine->l2_bytes = l2_bytes;
    }
#endif
    // That family is Zen and Zen 2.
    machine->has_one_integer_multiplier = HOST_IS("amdfam17h") && machine->has_saturating_dots;
    // Intel's cores take longer over a dot product of bfloat16 than over two multiply-adds.
    if (HOST_IS("intel") || missing_feature(PROCESSOR_AVX512_BF16))
        machine->dots_bfloat16 = false;
    // Its server cores reach their L3 and their memory over a mesh, at about half of others' rate.
    if (HOST_IS("intel") && machine->lanes >= 16) {
        machine->costs.l3_bytes_per_cycle = 8;
        machine->costs.memory_bytes_per_cycle = 3.5;
    }
}
