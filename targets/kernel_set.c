// One machine's kernels: lowered, printed and merged.
#include "targets/executable.h"

#include "compiler/ir/profiles.h"
#include "targets/kernel_text.h"
#include "targets/lower/short_indices.h"

static Function *find_or_add_function(KernelSet *set, Table *by_text, const Launch *launch) {
    const char *text =
        print_unnamed_kernel(set->executable->target, &set->backend->dialect, launch->kernel);
    Function *function = table_get_named(by_text, text);
    if (!function) {
        function = NEW(Function);
        *function = (Function){launch->name, text, launch->kernel};
        function->stage_tag = format("%sk%d_", set->prefix, set->launches.count);
        FOR_EACH (buffer, launch->kernel->buffers)
            function->buffer_count += is_parameter(&buffer);
        table_set_named(by_text, text, function);
        PUSH(set->functions, function);
    }
    function->uses++;
    return function;
}

static Launch *add_launch(KernelSet *set, Table *by_text, const KernelPlan *kernel, double trips) {
    Launch *launch = NEW(Launch);
    launch->name =
        format("%s%s_%d", set->prefix, kernel->label ? kernel->label : "copy", set->launches.count);
    launch->trips = trips;
    assume_profile(kernel->profile);
    Kernel *lowered = lower_kernel(kernel, set->backend->machine, set->backend->emit_stage);
    assume_profile(NULL);
    if (set->backend->dialect.shortens_open_indices)
        shorten_indices(lowered, set->plan->graph);
    launch->kernel = lowered;
    launch->function = find_or_add_function(set, by_text, launch);
    PUSH(set->launches, launch);
    Expr *scratch = largest_bytes(set->plan->graph, launch->kernel->scratch_bytes);
    ASSERT(scratch);
    set->scratch_bytes = maximum(set->scratch_bytes, scratch);
    return launch;
}

// What the input sizes alone decide is checked once, before the run does any work.
static Expr *check_for(KernelSet *set, const Launch *launch, const Region *region) {
    Expr *fits = launch->kernel->fits_32_bits ? launch->kernel->fits_32_bits : boolean(true);
    Expr *holds = spelled_out(either(invert(launch->condition), fits));
    if (region->outer || holds->flags & HAS_SYMBOL)
        return fits;
    if (!expr_contains(set->index_check, holds))
        set->index_check = both(set->index_check, holds);
    return boolean(true);
}

static void add_step(KernelSet *set, Table *by_text, const Node *node, double trips) {
    Variants variants = variants_of(table_get(&set->plan->kernel_of, node));
    Launch *previous = NULL;
    FOR_EACH (variant, variants) {
        FOR_EACH (kernel, variant.kernels) {
            Launch *launch = add_launch(set, by_text, kernel, trips);
            launch->condition = variant.condition;
            launch->check = check_for(set, launch, node->region);
            launch->is_typical = typical_value(variant.condition);
            if (previous)
                previous->next = launch;
            else
                table_set(&set->launch_of, node, launch);
            previous = launch;
        }
    }
}

static void add_region(KernelSet *set, Table *by_text, const Region *region, double trips) {
    Nodes steps = steps_of(set->plan, region);
    FOR_EACH (node, steps) {
        if (is_kernel(node))
            add_step(set, by_text, node, trips);
        bool is_counted = node->kind == NODE_LOOP && typical_value(node->loop.limit) < MAX_EXTENT;
        FOR_EACH (inner, regions_of(node))
            add_region(set, by_text, inner,
                       is_counted ? trips * (double)typical_value(node->loop.limit) : trips);
    }
}

void add_kernels(KernelSet *set) {
    set->scratch_bytes = integer(0);
    set->index_check = boolean(true);
    add_region(set, &(Table){0}, set->plan->graph->body, 1);
}

bool fits_machine(const KernelSet *set, const Machine *machine) {
    FOR_EACH (function, set->functions)
        if (function->kernel->group_size > machine->group_size ||
            local_bytes_of(function->kernel) > machine->local_bytes)
            return false;
    return true;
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

void verify_kernel_set(const KernelSet *set) {
    FOR_EACH (function, set->functions)
        verify_function(function);
    verify_stmts("the run function", set->driver, &(Table){0}, NULL);
}

bool bounded_workspace(const KernelSet *set, int64_t *shared, int64_t *per_thread) {
    Rewriter at_bounds = {.wanted = HAS_INPUT_DIM};
    FOR_EACH (dim, set->plan->graph->dims) {
        if (dim->hi == MAX_EXTENT)
            return false;
        table_set(&at_bounds.done, dim, integer(dim->hi));
    }
    *shared = set->memory->fixed_bytes;
    FOR_EACH (bytes, set->memory->slot_bytes)
        *shared += round_up(rewrite(&at_bounds, bytes)->lo, BUFFER_ALIGNMENT);
    *per_thread = rewrite(&at_bounds, set->scratch_bytes)->lo;
    return true;
}
