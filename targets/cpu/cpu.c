// The CPU target: a kernel is a C function, which the thread pool calls per task.
#include "targets/cpu/isa.h"
#include "targets/cpu/processor.h"
#include "targets/target.h"

static const char *pointer_type(const KernelBuffer *buffer) {
    return format("%s%s *restrict ", buffer->is_written ? "" : "const ",
                  storage_type(buffer->flat->type));
}

static void print_parameters(Printer *printer, const Kernel *kernel) {
    text_printf(printer->out, "(const int64_t *args, int64_t task, char *scratch) {\n");
    int position = 0;
    FOR_EACH (buffer, kernel->buffers)
        if (is_parameter(&buffer))
            print_line(printer, "%s%s = POINTER(args[%d]);", pointer_type(&buffer),
                       buffer.flat->name, position++);
    FOR_EACH (scalar, kernel->scalars)
        print_scalar_parameter(printer, scalar, format("args[%d]", position++));
    FOR_EACH (buffer, kernel->buffers)
        if (buffer.scratch_offset)
            print_line(printer, "%s%s = (void *)(scratch + %s);", pointer_type(&buffer),
                       buffer.flat->name, scalar_text_of(printer, buffer.scratch_offset));
    print_line(printer, "(void)args, (void)task, (void)scratch;");
}

Target *cpu_target(const char *isa, bool vectorizes) {
    static const char *const files[] = {"bundle_cpu.c",
                                        "bundle_processor.h",
                                        "bundle_threads.c",
                                        "bundle_threads.h",
                                        "bundle_os_threads.h",
                                        "bundle_posix_threads.c",
                                        "bundle_windows_threads.c",
                                        NULL};
    const InstructionSet *set = isa ? find_isa(isa) : native_isa();
    Machine *machine = NEW(Machine);
    *machine = as_processor(set->machine);
    // Most processors load one vector of 512 bits in a cycle, and two of any narrower kind.
    if (machine->lanes >= 16)
        machine->costs.loads_per_cycle = 1;
    if (!isa)
        fit_to_host(machine);
    Target *target = NEW(Target);
    *target = (Target){.name = "cpu",
                       .isa = set->name,
                       .host_isa = set,
                       .runtime_files = files,
                       .libraries = "-lm -lpthread",
                       .print_parameters = print_parameters,
                       .pointer_type = pointer_type,
                       .kernel_qualifiers = "KERNEL"};
    PUSH(target->backends, (Backend){.machine = vectorizes ? machine : scalar_machine(machine),
                                     .planner = processor_planner(vectorizes),
                                     .emit_stage = emit_stage_alone,
                                     .dialect = {"f", machine->lanes}});
    return target;
}
