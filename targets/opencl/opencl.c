// The OpenCL target: sets of kernels for GPUs of three sizes, and one for CPU devices. A buffer is
// passed as a memory object and an offset, so that the whole workspace can be one allocation.
#include "targets/cpu/isa.h"
#include "targets/cpu/processor.h"
#include "targets/gpu/gpu.h"
#include "targets/target.h"

#include <math.h>

// All machines read the same weights. So they share algorithms, and none widens narrow weights
// into a cache, which a GPU does not have.
static Machine *new_device(Machine description) {
    Machine *machine = NEW(Machine);
    *machine = as_processor(description);
    machine->tuning_prefix = "opencl-";
    machine->panel_width = 16;
    machine->dot_group = 4; // as cl_khr_integer_dot_product has it
    machine->dots_signed_bytes = true;
    machine->largest_weight_bytes = 120 << 20; // a device may refuse more than 128 MiB at once
    machine->costs.read_cycles = 20000;
    machine->costs.cache_share.widened = 0;
    machine->costs.weight_transform_cycles = INFINITY;
    return machine;
}

typedef struct {
    const char *name;
    int group_size;
    int64_t local_bytes; // some drivers keep a little for themselves
    const GroupCosts *costs;
} GpuKind;

static const GroupCosts large_gpu = {.compute_units = 132,
                                     .lanes_per_unit = 128,
                                     .busy_items = 32768,
                                     .memory_latency = 500,
                                     .cache_bytes_per_cycle = 2500,
                                     .launch_cycles = 3000};

static const GroupCosts phone_gpu = {.compute_units = 8,
                                     .lanes_per_unit = 64,
                                     .busy_items = 2048,
                                     .memory_latency = 400,
                                     .cache_bytes_per_cycle = 100,
                                     .launch_cycles = 10000};

// Of no particular make. A device takes the first whose kernels it can run.
static const GpuKind gpu_kinds[] = {{"gpu", 256, 31 << 10, &large_gpu},
                                    {"small", 64, 15 << 10, &phone_gpu},
                                    {"direct", 0, 0, &phone_gpu}};

static const Machine *gpu_machine(const GpuKind *kind) {
    Machine *gpu = new_device((Machine){.name = kind->name,
                                        .lanes = 4,
                                        .registers = 20,
                                        .l1_bytes = 32 << 10,
                                        .l2_bytes = 1 << 20,
                                        .address_multiple = 4,
                                        .group_size = kind->group_size,
                                        .local_bytes = kind->local_bytes});
    gpu->most_program_tasks = 0;
    gpu->costs.task_steps = 32;
    gpu->costs.groups = *kind->costs;
    return gpu;
}

// The driver splits a vector of 16 to suit the processor, so eight of them fit AVX2 and NEON too.
static const Machine *cpu_machine(void) {
    return new_device((Machine){
        .name = "cpu", .lanes = 16, .registers = 8, .l1_bytes = 32 << 10, .l2_bytes = 512 << 10});
}

// No two parameters reach the same bytes, though they may name one memory object. A work-group's
// items may pass values through a program's results, which `restrict` would deny.
static const char *restriction(const Kernel *kernel, const KernelBuffer *buffer) {
    return kernel->item && buffer->flat->is_mutable ? "" : "restrict ";
}

static void print_signature(Text *out, const Kernel *kernel) {
    text_printf(out, "(long tasks");
    FOR_EACH (buffer, kernel->buffers)
        if (is_parameter(&buffer))
            text_printf(out, ",\n        __global %schar *%s%s_memory, long %s_offset",
                        buffer.is_written ? "" : "const ", restriction(kernel, &buffer),
                        buffer.flat->name, buffer.flat->name);
    for (int i = 0; i < kernel->scalars.count; i++)
        text_printf(out, ", long argument%d", i);
    if (has_scratch(kernel))
        text_printf(out, ",\n        __global char *scratch, long scratch_bytes");
    text_printf(out, ") {\n");
}

// It has no `restrict`, which would let the compiler move accesses across a stage's barriers.
static const char *pointer_type(const KernelBuffer *buffer) {
    bool holds_halves = buffer->flat->storage == STORAGE_LOCAL_HALVES;
    return format("%s %s%s *",
                  holds_halves || buffer->flat->storage == STORAGE_LOCAL ? "__local" : "__global",
                  buffer->is_written ? "" : "const ",
                  holds_halves ? "half_t" : storage_type(buffer->flat->type));
}

static void print_buffer(Printer *printer, const KernelBuffer *buffer) {
    const char *name = buffer->flat->name;
    const char *element = storage_type(buffer->flat->type);
    const char *type = pointer_type(buffer);
    const char *passed =
        buffer->scratch_offset ? table_get(&printer->variables, buffer->scratch_offset) : NULL;
    if (buffer->flat->storage == STORAGE_LOCAL_HALVES)
        print_line(printer, "__local half_t *%s = (__local half_t *)shared_float32;", name);
    else if (buffer->flat->storage == STORAGE_LOCAL)
        print_line(printer, "__local ALIGNED %s %s[%d];", element, name, (int)buffer->local_count);
    else if (is_parameter(buffer))
        print_line(printer, "%s%s = (%s)(%s_memory + %s_offset);", type, name, type, name, name);
    else
        print_line(printer, "%s%s = (%s)(GROUP_SCRATCH + %s);", type, name, type,
                   passed ? passed : scalar_text_of(printer, buffer->scratch_offset));
}

// A kernel with scratch runs as a fixed number of work-groups, which take tasks in turn.
static void print_task(Printer *printer, const Kernel *kernel) {
    const char *type = index_type(printer, kernel->task);
    if (kernel->item)
        print_line(printer, "const %s item = get_local_id(0);", index_type(printer, kernel->item));
    if (has_scratch(kernel)) {
        print_line(printer, "FOR_EACH_TASK(%s, task) {", type);
        printer->indent++;
    } else if (kernel->item) {
        print_line(printer, "const %s task = get_group_id(0);", type);
        print_line(printer, "(void)tasks, (void)task;");
    } else {
        print_line(printer, "if (get_global_id(0) >= (size_t)tasks)");
        print_line(printer, "    return;");
        print_line(printer, "const %s task = get_global_id(0);", type);
        print_line(printer, "(void)task;");
    }
}

static void print_parameters(Printer *printer, const Kernel *kernel) {
    print_signature(printer->out, kernel);
    FOR_EACH (scalar, kernel->scalars)
        print_scalar_parameter(printer, scalar, format("argument%d", scalar_index));
    FOR_EACH (buffer, kernel->buffers)
        print_buffer(printer, &buffer);
    print_task(printer, kernel);
}

static Backend gpu_backend(const GpuKind *kind, bool vectorizes) {
    const Machine *machine = gpu_machine(kind);
    return (Backend){.machine = vectorizes ? machine : scalar_machine(machine),
                     .planner = vectorizes ? &gpu_planner : work_item_planner(),
                     .emit_stage = emit_gpu_stage,
                     .is_fallback = kind != gpu_kinds,
                     .dialect = {"", machine->lanes, .has_short_indices = true,
                                 .shortens_open_indices = true, .tells_alignment = true,
                                 .unrolls_lanes = true}};
}

static Backend cpu_backend(void) {
    const Machine *machine = cpu_machine();
    return (Backend){machine, processor_planner(true), emit_stage_alone, {"", machine->lanes}};
}

const Target *opencl_target(bool vectorizes) {
    static const char *const files[] = {"bundle_opencl.h",
                                        "bundle_opencl.c",
                                        "bundle_opencl_cache.c",
                                        "bundle_opencl_device.c",
                                        "bundle_opencl_error.c",
                                        "bundle_opencl_guard.c",
                                        "bundle_opencl_launch.c",
                                        "bundle_opencl_memory.c",
                                        "bundle_opencl_program.c",
                                        "bundle_opencl_scratch.c",
                                        "bundle_opencl_transfer.c",
                                        "bundle_opencl_api.h",
                                        NULL};
    Target *target = NEW(Target);
    *target = (Target){.name = "opencl",
                       .is_device = true,
                       .host_isa = find_isa("portable"),
                       .runtime_files = files,
                       .libraries = "-lm -lOpenCL",
                       .print_parameters = print_parameters,
                       .pointer_type = pointer_type,
                       .kernel_qualifiers = "__kernel void"};
    for (int i = 0; i < (vectorizes ? COUNT_OF(gpu_kinds) : 1); i++)
        PUSH(target->backends, gpu_backend(&gpu_kinds[i], vectorizes));
    if (vectorizes)
        PUSH(target->backends, cpu_backend());
    return target;
}
