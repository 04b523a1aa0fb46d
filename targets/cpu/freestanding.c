// The CPU without an operating system. A vector instruction set keeps its own machine; without
// one, the machine is a microcontroller, on which bytes are scarcer than cycles.
#include "targets/cpu/processor.h"
#include "targets/target.h"

#include <math.h>

const Target *freestanding_target(const char *isa, bool vectorizes) {
    static const char *const files[] = {"bundle_cpu.c", "bundle_processor.h", "bundle_no_system.c",
                                        "bundle_no_threads.h", NULL};
    Target *target = cpu_target(isa ? isa : "portable", vectorizes);
    target->is_freestanding = true;
    target->runtime_files = files;
    target->libraries = "-lm";
    Backend *backend = target->backends.at;
    if (backend->dialect.lanes == 1) {
        Machine *microcontroller = NEW(Machine);
        *microcontroller = *backend->machine;
        microcontroller->most_program_tasks = 1;
        microcontroller->costs.weight_byte_cycles = INFINITY;
        Planner *planner = processor_planner(vectorizes);
        planner->plan = plan_for_small_memory;
        planner->cycles = NULL; // variants would cost flash
        backend->planner = planner;
        backend->machine = microcontroller;
        backend->dialect.has_short_indices = true;
    }
    return target;
}
