// The OpenCL target: one task, which is one register tile, for each work-item. A buffer is passed
// as a memory object and an offset, so that the whole workspace can be one allocation.
#include "target.h"

static void print_parameters(Printer *printer, const Kernel *kernel) {
    Text *out = printer->out;
    text_printf(out, "(long tasks");
    FOR_EACH (buffer, kernel->buffers)
        text_printf(out, ",\n        __global char *%s_memory, long %s_offset", buffer.flat->name,
                    buffer.flat->name);
    for (int i = 0; i < kernel->scalars.count; i++)
        text_printf(out, ", long argument%d", i);
    text_printf(out, ") {\n");
    print_line(printer, "const int64_t task = get_global_id(0);");
    print_line(printer, "if (task >= tasks)");
    print_line(printer, "    return;");
    FOR_EACH (buffer, kernel->buffers) {
        const char *type = format("__global %s%s *", buffer.is_written ? "" : "const ",
                                  storage_type(buffer.flat->type));
        const char *name = buffer.flat->name;
        print_line(printer, "%srestrict %s = (%s)(%s_memory + %s_offset);", type, name, type, name,
                   name);
    }
    FOR_EACH (scalar, kernel->scalars)
        print_scalar_parameter(printer, scalar, format("argument%d", scalar_index));
}

const Target *opencl_target(bool vectorizes) {
    static const Machine machine = {"opencl", 4, 20, 32 << 10, 1 << 20, .is_device = true};
    static const char *const files[] = {"bundle_opencl.c", NULL};
    Target *target = NEW(Target);
    *target = (Target){.name = "opencl",
                       .machine = vectorizes ? &machine : scalar_machine(&machine),
                       .dialect = {"", machine.lanes},
                       .needs = "PROCESSOR_ANY",
                       .runtime_files = files,
                       .libraries = "-lm -lOpenCL",
                       .print_parameters = print_parameters,
                       .kernel_qualifiers = "__kernel void"};
    return target;
}
