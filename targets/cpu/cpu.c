// The CPU target: the machines, and a kernel as a C function that the thread pool calls per task.
#include "targets/target.h"

#include "runtime/cpu/bundle_processor.h"

#include <string.h>

static const struct {
    Machine machine;
    const char *needs;
    const char *extension; // with dot products of bytes
} processors[] = {
    {{"avx512", 16, 32, 32 << 10, 1 << 20, 2, .splits_rows = true}, "PROCESSOR_AVX512", "+vnni"},
    {{"avx2", 8, 16, 32 << 10, 512 << 10, 2, .splits_rows = true}, "PROCESSOR_AVX2", "+vnni"},
    {{"neon", 4, 32, 32 << 10, 512 << 10, 2, true}, "PROCESSOR_ANY", "+dotprod"},
    {{"portable", 1, 16, 32 << 10, 256 << 10}, "PROCESSOR_ANY", ""},
};

static const char *best_isa(void) {
    if (processor_has(PROCESSOR_AVX512))
        return processor_has(PROCESSOR_AVX512 | PROCESSOR_DOTS) ? "avx512+vnni" : "avx512";
    if (processor_has(PROCESSOR_AVX2))
        return processor_has(PROCESSOR_AVX2 | PROCESSOR_DOTS) ? "avx2+vnni" : "avx2";
#ifdef __aarch64__
    return processor_has(PROCESSOR_DOTS) ? "neon+dotprod" : "neon";
#else
    return "portable";
#endif
}

static void print_parameters(Printer *printer, const Kernel *kernel) {
    text_printf(printer->out, "(const int64_t *args, int64_t task, char *scratch) {\n");
    int position = 0;
    FOR_EACH (buffer, kernel->buffers)
        if (is_parameter(&buffer))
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
    static const char *const files[] = {"bundle_cpu.c", "bundle_processor.h", "bundle_threads.c",
                                        "bundle_threads.h", NULL};
    isa = isa ? isa : best_isa();
    for (int i = 0; i < COUNT_OF(processors); i++) {
        Machine *machine = NEW(Machine);
        *machine = processors[i].machine;
        if (!same_text(isa, machine->name) &&
            !same_text(isa, format("%s%s", machine->name, processors[i].extension)))
            continue;
        machine->dot_group = strchr(isa, '+') ? 4 : machine->dot_group;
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
    fail_as(FAILURE_USAGE,
            "unknown instruction set '%s'; choose avx2, avx512, neon or portable, or avx2+vnni, "
            "avx512+vnni or neon+dotprod",
            isa);
}
