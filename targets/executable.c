// The kernels and the weights of an executable.
#include "targets/executable.h"

#include "compiler/ir/evaluate.h"
#include "targets/kernel_text.h"

#include <inttypes.h>
#include <string.h>

static Function *find_or_add_function(Executable *executable, Table *by_text,
                                      const Launch *launch) {
    const char *text = print_unnamed_kernel(executable->target, launch->kernel);
    Function *function = table_get_named(by_text, text);
    if (!function) {
        function = NEW(Function);
        *function = (Function){launch->name, text, launch->kernel};
        function->stage_tag = format("%sk%d_", executable->prefix, executable->launches.count);
        FOR_EACH (buffer, launch->kernel->buffers)
            function->buffer_count += is_parameter(&buffer);
        table_set_named(by_text, text, function);
        PUSH(executable->functions, function);
    }
    function->uses++;
    return function;
}

static void add_launch(Executable *executable, Table *by_text, const KernelPlan *kernel,
                       double trips) {
    const Target *target = executable->target;
    Launch *launch = NEW(Launch);
    launch->name = format("%s%s_%d", executable->prefix, kernel->label ? kernel->label : "copy",
                          executable->launches.count);
    launch->trips = trips;
    launch->kernel = lower_kernel(kernel, target->machine, target->emit_stage);
    launch->function = find_or_add_function(executable, by_text, launch);
    PUSH(executable->launches, launch);
    table_set(&executable->launch_of, root_of(kernel), launch);
    Expr *scratch = largest_bytes(executable->graph, launch->kernel->scratch_bytes);
    ASSERT(scratch);
    executable->scratch_bytes = maximum(executable->scratch_bytes, scratch);
}

static void add_region(Executable *executable, Table *by_text, const Region *region, double trips) {
    Nodes steps = steps_of(executable->plan, region);
    FOR_EACH (node, steps) {
        if (is_kernel(node))
            add_launch(executable, by_text, table_get(&executable->plan->kernel_of, node), trips);
        bool is_counted = node->kind == NODE_LOOP && typical_value(node->loop.limit) < MAX_EXTENT;
        FOR_EACH (inner, regions_of(node))
            add_region(executable, by_text, inner,
                       is_counted ? trips * (double)typical_value(node->loop.limit) : trips);
    }
}

void add_kernels(Executable *executable) {
    executable->scratch_bytes = integer(0);
    add_region(executable, &(Table){0}, executable->graph->body, 1);
}

static void verify_function(const Function *function) {
    const Kernel *kernel = function->kernel;
    Table given = {0};
    table_add(&given, kernel->task);
    if (kernel->item)
        table_add(&given, kernel->item);
    FOR_EACH (buffer, kernel->buffers)
        table_add(&given, buffer.flat);
    FOR_EACH (scalar, kernel->scalars)
        table_add(&given, scalar);
    verify_stmts(function->name, kernel->body, &given, kernel->item);
}

void verify_executable(const Executable *executable) {
    FOR_EACH (function, executable->functions)
        verify_function(function);
    verify_stmts("the run function", executable->driver, &(Table){0}, NULL);
}

Expr *weight_offset(Weights *weights, Tensor *tensor) {
    static const uint8_t padding[BUFFER_ALIGNMENT];
    if (table_get(&weights->offsets, tensor))
        return table_get(&weights->offsets, tensor);
    Bytes data = {tensor_data(tensor), (size_t)tensor_bytes(tensor)->lo};
    uint64_t hash = hash_bytes(0, data.at, data.count);
    const char *key = format("%" PRIx64 " %zu", hash, data.count);
    const Tensor *twin = table_get_named(&weights->by_content, key);
    Expr *offset = twin && !memcmp(twin->data, data.at, data.count)
                       ? table_get(&weights->offsets, twin)
                       : NULL;
    if (!offset) {
        offset = integer(weights->bytes);
        int64_t padded = round_up((int64_t)data.count, BUFFER_ALIGNMENT);
        PUSH(weights->pieces, data);
        PUSH(weights->pieces, (Bytes){padding, (size_t)padded - data.count});
        weights->bytes += padded;
        weights->fingerprint = hash_word(weights->fingerprint, hash);
        table_set_named(&weights->by_content, key, tensor);
    }
    table_set(&weights->offsets, tensor, offset);
    return offset;
}

bool bounded_workspace(const Executable *executable, int64_t *shared, int64_t *per_thread) {
    Rewriter at_bounds = {.wanted = HAS_INPUT_DIM};
    FOR_EACH (dim, executable->graph->dims) {
        if (dim->hi == MAX_EXTENT)
            return false;
        table_set(&at_bounds.done, dim, integer(dim->hi));
    }
    *shared = executable->memory->fixed_bytes;
    FOR_EACH (bytes, executable->memory->slot_bytes)
        *shared += round_up(rewrite(&at_bounds, bytes)->lo, BUFFER_ALIGNMENT);
    *per_thread = rewrite(&at_bounds, executable->scratch_bytes)->lo;
    return true;
}
