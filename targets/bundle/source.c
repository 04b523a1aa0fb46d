// NAME.c: the kernels, the run function, and the tables that describe both to the runtime.
#include "targets/bundle/bundle.h"

#include "targets/bundle/checksum.h"
#include "targets/bundle/freestanding.h"
#include "targets/bundle/kernels.h"
#include "targets/bundle/training.h"
#include "targets/print/wrap.h"

#include <inttypes.h>

static const char *origins_of(const Kernel *kernel) {
    return join(kernel->plan->origins, ", ");
}

// Adds `.name = value` to an initialiser, unless the value is zero.
static void add_number(Strings *fields, const char *name, int64_t value) {
    if (value)
        PUSH(*fields, format(".%s = %" PRId64, name, value));
}

static void add_flag(Strings *fields, const char *name, bool value) {
    if (value)
        PUSH(*fields, format(".%s = true", name));
}

static void print_function(Text *text, const Bundle *bundle, const char *signature,
                           const char *first_line, Stmts body) {
    text_printf(text, "\n%s {\n    %s\n", with_prefix(bundle, signature), first_line);
    Printer printer = new_printer(&(Dialect){"f", 1}, text);
    printer.unstable |= HAS_SYMBOL;
    printer.prefix = bundle->name;
    print_stmts(&printer, body);
}

static void print_steps(Text *text, const Bundle *bundle) {
    Text names = {0};
    text_printf(text, "\nstatic const %s_launch_site sites[] = {\n", bundle->name);
    FOR_EACH (set, bundle->executable->sets) {
        Table positions = {0};
        FOR_EACH (function, set->functions)
            table_set(&positions, function, integer(function_index));
        FOR_EACH (launch, set->launches) {
            const Kernel *kernel = launch->kernel;
            text_printf(text, "    {.step.name = \"%s\",\n     .step.nodes = %s,\n", launch->name,
                        quoted(bundle->executable->target->is_freestanding
                                   ? brief_origins(kernel->plan->origins)
                                   : origins_of(kernel)));
            text_printf(text, "     .step.flops = %.6g, .step.bytes = %.6g, .kernel = %s},\n",
                        launch->trips * kernel->flops, launch->trips * kernel->bytes,
                        expr_text(table_get(&positions, launch->function)));
            text_printf(&names, "    STEP_%s,\n", launch->name);
        }
    }
    text_printf(text, "    {.step.name = NULL},\n};\n\nenum {\n%s    STEP_COUNT\n};\n",
                text_string(&names));
}

// With what a device must have to run it.
static void print_kernel_row(Text *text, const Bundle *bundle, const Function *function) {
    const Kernel *kernel = function->kernel;
    Strings fields = {0};
    PUSH(fields, format(".name = \"%s\"", function->name));
    if (!bundle->executable->target->is_device)
        PUSH(fields, format(".function = %s", kernel_symbol(bundle, function)));
    add_number(&fields, "buffer_count", function->buffer_count);
    add_number(&fields, "scalar_count", kernel->scalars.count);
    add_number(&fields, "group_size", kernel->group_size);
    add_number(&fields, "local_bytes", local_bytes_of(kernel));
    add_flag(&fields, "has_scratch", has_scratch(kernel));
    add_flag(&fields, "needs_float64", kernel->features & KERNEL_FLOAT64);
    text_printf(text, "    {%s},\n", join(fields, ", "));
}

enum { MANY_LAUNCHES = 1000 };

// The table of one machine's kernels, the function that runs them and the one that plans for it.
static void print_kernel_set(Text *text, const Bundle *bundle, const KernelSet *set) {
    text_printf(text, "\nstatic const %s_kernel %skernels[] = {\n", bundle->name, set->prefix);
    FOR_EACH (function, set->functions)
        print_kernel_row(text, bundle, function);
    text_printf(text, "    {.name = NULL},\n};\n");
    print_function(text, bundle,
                   format("static %sbundle_status %snetwork(bundle_context *run)",
                          set->launches.count >= MANY_LAUNCHES ? "UNOPTIMIZED " : "", set->prefix),
                   "(void)run;", set->driver);
    text_printf(text, "    return %s_OK;\n}\n", upper_case(bundle->name));
    print_function(
        text, bundle,
        format("static void %splan(const int64_t *largest, int64_t *bytes)", set->prefix),
        "(void)largest;", set->planner);
    text_printf(text, "}\n");
    if (!bundle->executable->target->is_device)
        return;
    print_function(
        text, bundle,
        format(
            "static void %sscratch_needs(const int64_t *largest, int64_t *bytes, int64_t *tasks)",
            set->prefix),
        "(void)largest, (void)bytes, (void)tasks;", scratch_needs(set));
    text_printf(text, "}\n");
}

// No table points to it, so firmware that never asks for shapes does not link it.
static void print_output_shapes(Text *text, const Bundle *bundle) {
    print_function(text, bundle,
                   "bundle_status bundle_compute_shapes(bundle_context *run, bundle_shape *shapes)",
                   "(void)run, (void)shapes;",
                   output_shapes(main_set(bundle->executable)->plan->graph));
    text_printf(text, "    return %s_OK;\n}\n", upper_case(bundle->name));
}

static const char *processor_needs(const KernelSet *set) {
    const InstructionSet *isa = isa_of_set(set);
    unsigned features = 0;
    FOR_EACH (function, set->functions)
        features |= function->kernel->features;
    Strings needs = {0};
    PUSH(needs, isa->needs.text);
    if (features & KERNEL_BYTE_DOTS)
        PUSH(needs, isa->byte_dots_need.text);
    if (features & KERNEL_BFLOAT16_DOTS)
        PUSH(needs, isa->bfloat16_need.text);
    return join(needs, " | ");
}

static void describe_kernel_sets(Text *text, const Executable *executable) {
    int sites = 0;
    int slots = 0;
    int blocks = 0;
    text_printf(text, "    .sets = {\n");
    FOR_EACH (set, executable->sets) {
        Strings fields = {0};
        PUSH(fields,
             format(".name = \"%s\", .kernels = %skernels, .plan = %splan, .run = %snetwork",
                    name_of_set(set), set->prefix, set->prefix, set->prefix));
        if (executable->target->is_device)
            PUSH(fields, format(".scratch_needs = %sscratch_needs", set->prefix));
        else
            PUSH(fields, format(".processor = %s", processor_needs(set)));
        add_number(&fields, "kernel_count", set->functions.count);
        add_number(&fields, "first_site", sites);
        add_number(&fields, "site_count", set->launches.count);
        add_number(&fields, "fixed_bytes", set->memory->fixed_bytes);
        add_number(&fields, "slot_count", set->memory->slot_bytes.count);
        text_printf(text, "        {%s},\n", join(fields, ", "));
        sites += set->launches.count;
        slots = MAX(slots, set->memory->slot_bytes.count);
        blocks = MAX(blocks, set->memory->pool_blocks);
    }
    text_printf(
        text, "    },\n    .set_count = %d,\n    .slot_count = %d,\n    .pool_block_count = %d,\n",
        executable->sets.count, slots, blocks);
}

static const char *port_shape(const Tensor *tensor) {
    Strings extents = {0};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const Expr *extent = tensor->shape.at[axis];
        PUSH(extents, format("%" PRId64, is_constant(extent) ? extent->lo
                                         : is_variable(extent, VARIABLE_INPUT_DIM)
                                             ? -2 - extent->variable->position
                                             : -1));
    }
    return extents.count ? join(extents, ", ") : "0";
}

// All but its labels.
static const char *port_fields(const Bundle *bundle, Port port) {
    static const char *const roles[] = {"TENSOR", "ELEMENTS", "SHAPES", "PRESENT", "BYTES", "ENDS"};
    const char *prefix = upper_case(bundle->name);
    return format(".name = %s, .role = %s_ROLE_%s, .type = %s_%s, .rank = %d, .shape = {%s}",
                  quoted(port.name), prefix, roles[port.role], prefix,
                  upper_case(type_name(port.tensor->type)), port.tensor->shape.rank,
                  port_shape(port.tensor));
}

static void print_ports(Text *text, const Bundle *bundle, const char *array, Ports ports) {
    FOR_EACH (port, ports) {
        Strings labels = {0};
        FOR_EACH (label, port.labels)
            PUSH(labels, quoted(label));
        if (labels.count)
            text_printf(text, "\nstatic const char *const %s_labels%d[] = {%s};\n", array,
                        port_index, join(labels, ", "));
    }
    text_printf(text, "\nstatic const %s_port %s[] = {\n", bundle->name, array);
    FOR_EACH (port, ports)
        text_printf(text, "    {%s%s},\n", port_fields(bundle, port),
                    port.labels.count ? format(", .labels = %s_labels%d, .label_count = %d", array,
                                               port_index, port.labels.count)
                                      : "");
    text_printf(text, "    {.name = NULL},\n};\n");
}

static void print_states(Text *text, const Bundle *bundle) {
    const Graph *graph = bundle->executable->graph;
    Strings panels = {0};
    Strings starts = {0};
    text_printf(text, "\nstatic const %s_state states[] = {\n", bundle->name);
    FOR_EACH (state, graph->states) {
        Port port = graph->inputs.at[state.input];
        port.role = ROLE_TENSOR;
        text_printf(text, "    {.port = {%s},\n     .output_name = %s, .appended_axis = %d},\n",
                    port_fields(bundle, port), quoted(graph->outputs.at[state.output].name),
                    state.axis);
        PUSH(panels, tensor_owner(port.tensor)->layout.has_panels ? "true" : "false");
    }
    FOR_EACH (start, graph->dim_starts)
        PUSH(starts, format("%" PRId64, start));
    text_printf(text, "};\n\nstatic const bool state_has_panels[] = {%s};\n", join(panels, ", "));
    text_printf(text, "static const int dim_starts[] = {%s};\n",
                starts.count ? join(starts, ", ") : "0");
}

// Returns how many there are. The pieces are each tensor and its padding.
static int print_weight_starts(Text *text, const Weights *weights) {
    enum { PER_LINE = 8 };
    int count = 0;
    int64_t start = 0;
    text_printf(text, "\nstatic const int64_t weight_starts[] = {");
    FOR_EACH (piece, weights->pieces) {
        if (piece_index % 2 == 0)
            text_printf(text, "%s%" PRId64 ",", count++ % PER_LINE ? " " : "\n    ", start);
        start += (int64_t)piece.count;
    }
    text_printf(text, "%s};\n", count ? "\n" : "0");
    return count;
}

static void print_description(Text *text, const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    const Graph *graph = executable->graph;
    const char *name = bundle->name;
    Ports inputs = model_ports(graph);
    Ports outputs = passed_ports(graph->outputs);
    print_ports(text, bundle, "inputs", inputs);
    print_ports(text, bundle, "outputs", outputs);
    if (graph->states.count)
        print_states(text, bundle);
    int weight_count =
        executable->target->is_device ? print_weight_starts(text, executable->weights) : 0;
    text_printf(text, "\nstatic const %s_dim dims[] = {\n", name);
    FOR_EACH (dim, graph->dims)
        text_printf(text, "    {.name = %s, .min = %" PRId64 ", .max = %" PRId64 "},\n",
                    quoted(dim->variable->name), dim->lo, dim->hi);
    text_printf(text, "    {.name = NULL},\n};\n");
    if (bundle->embeds_weights)
        text_printf(text, "\nextern const %s %s_weights[];\n",
                    executable->target->is_freestanding ? "uint64_t" : "char", name);
    if (executable->target->is_device)
        text_printf(text, "\nextern const char *const %s_source[];\n", name);
    text_printf(text, "\nconst %s_program %s_compiled = {\n", name, name);
    text_printf(text, "    .info.name = \"%s\",\n    .info.target = \"%s\",\n", name,
                executable->target->name);
    text_printf(text, "    .info.inputs = inputs, .info.input_count = %d,\n", inputs.count);
    text_printf(text, "    .info.outputs = outputs, .info.output_count = %d,\n", outputs.count);
    text_printf(text, "    .info.dims = dims, .info.dim_count = %d,\n", graph->dims.count);
    if (graph->states.count)
        text_printf(text,
                    "    .info.states = states, .info.state_count = %d,\n"
                    "    .state_has_panels = state_has_panels,\n    .dim_starts = dim_starts,\n",
                    graph->states.count);
    text_printf(text, "    .sites = sites,\n    .site_count = STEP_COUNT,\n");
    if (executable->target->is_device)
        text_printf(text,
                    "    .source = %s_source,\n    .weight_starts = weight_starts,\n    "
                    ".weight_count = %d,\n",
                    name, weight_count);
    text_printf(text,
                bundle->embeds_weights ? "    .weights = %s_weights,\n"
                                       : "    .weights_file = \"%s.weights\",\n",
                name);
    text_printf(text, "    .weights_bytes = %" PRId64 ",\n    .fingerprint = 0x%016" PRIx64 "U,\n",
                executable->weights->bytes, executable->weights->fingerprint);
    if (executable->weights->is_updatable) {
        text_printf(text, "    .is_updatable = true,\n");
    } else if (!bundle->embeds_weights) {
        bundle_checksum checksum = checksum_of(executable->weights->pieces);
        text_printf(text,
                    "    .checksum = {.words = 0x%08" PRIx32 "U, .products = 0x%016" PRIx64 "U},\n",
                    checksum.words, checksum.products);
    }
    describe_kernel_sets(text, executable);
    text_printf(text, "};\n");
    if (graph->training)
        print_training_tables(
            text, bundle,
            graph->training->takes_labels ? port_fields(bundle, LAST(graph->inputs)) : NULL);
}

const char *print_model_source(const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    const char *name = bundle->name;
    Text text = {0};
    text_printf(&text, "// Generated by dnnc: the model's kernels, and the function `network`, "
                       "which runs them.\n");
    text_printf(&text, "#include \"%s.h\"\n\n#include \"%s_runtime.h\"\n#include \"%s\"\n", name,
                name, isa_header(bundle));
    text_printf(&text, "%s", print_kernel_section(bundle));
    print_steps(&text, bundle);
    text_printf(&text, "%s", print_addresses(executable->addresses, name));
    FOR_EACH (set, executable->sets)
        print_kernel_set(&text, bundle, set);
    print_output_shapes(&text, bundle);
    print_description(&text, bundle);
    text_printf(&text, "%s", print_typed_run(bundle));
    return wrap_lines(text_string(&text));
}
