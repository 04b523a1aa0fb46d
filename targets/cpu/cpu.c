// The CPU target: the machines, and a kernel as a C function that the thread pool calls per task.
#include "target.h"

static const struct {
    Machine machine;
    const char *needs;
} processors[] = {
    {{"avx512", 16, 32, 32 << 10, 1 << 20}, "PROCESSOR_AVX512"},
    {{"avx2", 8, 16, 32 << 10, 512 << 10}, "PROCESSOR_AVX2"},
    {{"neon", 4, 32, 32 << 10, 512 << 10}, "PROCESSOR_ANY"},
    {{"portable", 1, 16, 32 << 10, 256 << 10}, "PROCESSOR_ANY"},
};

static const char *best_isa(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        return "avx512";
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? "avx2" : "portable";
#elif defined(__aarch64__)
    return "neon";
#else
    return "portable";
#endif
}

static void print_parameters(Printer *printer, const Kernel *kernel) {
    text_printf(printer->out, "(const int64_t *args, int64_t task, char *scratch) {\n");
    int position = 0;
    FOR_EACH (buffer, kernel->buffers)
        if (!buffer.scratch_offset)
            print_line(printer, "%s%s *restrict %s = POINTER(args[%d]);",
                       buffer.is_written ? "" : "const ", storage_type(buffer.flat->type),
                       buffer.flat->name, position++);
    FOR_EACH (scalar, kernel->scalars)
        print_scalar_parameter(printer, scalar, format("args[%d]", position++));
    FOR_EACH (buffer, kernel->buffers)
        if (buffer.scratch_offset)
            print_line(printer, "%s *restrict %s = (void *)(scratch + %s);",
                       storage_type(buffer.flat->type), buffer.flat->name,
                       scalar_text_of(printer, buffer.scratch_offset));
    print_line(printer, "(void)args, (void)task, (void)scratch;");
}

const Target *cpu_target(const char *isa, bool vectorizes) {
    static const char *const files[] = {"bundle_cpu.c", "bundle_threads.c", "bundle_threads.h",
                                        NULL};
    isa = isa ? isa : best_isa();
    for (int i = 0; i < COUNT_OF(processors); i++) {
        const Machine *machine = &processors[i].machine;
        if (!same_text(machine->name, isa))
            continue;
        Target *target = NEW(Target);
        *target = (Target){.name = "cpu",
                           .machine = vectorizes ? machine : scalar_machine(machine),
                           .dialect = {"f", machine->lanes},
                           .isa = isa,
                           .needs = processors[i].needs,
                           .runtime_files = files,
                           .libraries = "-lm -lpthread",
                           .print_parameters = print_parameters,
                           .kernel_qualifiers = "KERNEL"};
        return target;
    }
    fail_as(FAILURE_USAGE, "unknown instruction set '%s'; choose avx2, avx512, neon or portable",
            isa);
}
