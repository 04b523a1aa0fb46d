// Without --isa, a bundle is for the processor that runs dnnc, so it is planned for that one's
// caches. With --isa it is planned for a typical processor, and is the same wherever it is built.
#include "targets/cpu/processor.h"

#include <unistd.h>

// Intel's server cores reach their L3 and their memory over a mesh, at about half of others' rate.
static bool is_on_a_mesh(const Machine *machine) {
#if defined(__x86_64__)
    return machine->lanes >= 16 && __builtin_cpu_is("intel");
#else
    (void)machine;
    return false;
#endif
}

void fit_to_host(Machine *machine) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    long l1_bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
    long l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (l1_bytes > 0 && l2_bytes > 0) {
        machine->l1_bytes = l1_bytes;
        machine->l2_bytes = l2_bytes;
    }
#endif
    if (is_on_a_mesh(machine)) {
        machine->costs.l3_bytes_per_cycle = 8;
        machine->costs.memory_bytes_per_cycle = 3.5;
    }
}
