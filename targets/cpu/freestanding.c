// The CPU without an operating system. A vector instruction set keeps its own machine; without
// one, the machine is a microcontroller, on which bytes are scarcer than cycles.
#include "targets/cpu/processor.h"
#include "targets/target.h"

#include <math.h>

static const Machine *as_microcontroller(const Machine *processor) {
    Machine *machine = NEW(Machine);
    *machine = *processor;

    machine->most_program_tasks = 1;
    CostModel *costs = &machine->costs;
    costs->weight_byte_cycles = INFINITY;
    if (!machine->is_single_issue)
        return machine;
    // Every instruction takes the same time, and no other thread is waited for.
    costs->multiply_add_latency = 0;
    costs->exposed_load_share = 1;
    costs->rendezvous_cycles = 0;
    costs->thread_mix[0].threads = 0;
    return machine;
}

const Target *freestanding_target(const char *isa, bool vectorizes) {
    static const char *const files[] = {"bundle_cpu.c", "bundle_processor.h", "bundle_no_system.c",
                                        "bundle_no_threads.h", NULL};
    Target *target = cpu_target(isa ? isa : "portable", vectorizes);
    target->is_freestanding = true;
    target->runtime_files = files;
    target->libraries = "-lm";
    Backend *backend = target->backends.at;
    if (backend->dialect.lanes == 1) {
        Planner *planner = processor_planner(vectorizes);
        planner->plan = plan_for_small_memory;
        planner->cycles = NULL; // variants would cost flash
        backend->planner = planner;
        backend->machine = as_microcontroller(backend->machine);
        backend->dialect.has_short_indices = backend->dialect.tells_alignment = true;
    }
    return target;
}
