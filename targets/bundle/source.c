// NAME.c: the kernels, the run function, and the tables that describe both to the runtime.
#include "targets/bundle/bundle.h"

#include "targets/bundle/checksum.h"
#include "targets/bundle/freestanding.h"

#include <inttypes.h>
#include <string.h>

static const char *origins_of(const Node *node) {
    return join(node->origins, ", ");
}

static const char *describe_function(const Function *function) {

    const Node *node = function->kernel->node;
    Strings inputs = {0};
    FOR_EACH (buffer, function->kernel->buffers)
        if (!buffer.is_written && buffer.owner->storage != STORAGE_WEIGHTS)
            PUSH(inputs, dims_text(buffer.owner->shape));
    const char *others =
        function->uses > 1 ? format(" (and %d more like it)", function->uses - 1) : "";
    return as_comment(format("%s%s%s -> %s%s", origins_of(node), node->origins.count ? ": " : "",
                             join(inputs, ", "), dims_text(result_of(node)->shape), others));
}

const char *print_kernels(const Executable *executable) {
    Text text = {0};
    FOR_EACH (function, executable->functions) {
        text_printf(&text, "\n// %s\n", describe_function(function));
        // A driver that knows the size shares out the registers so that a whole work-group fits.
        if (function->kernel->group_size)
            text_printf(&text, "__attribute__((reqd_work_group_size(%d, 1, 1)))\n",
                        function->kernel->group_size);
        text_printf(&text, "%s %s%s", executable->target->kernel_qualifiers, function->name,
                    function->text);
    }
    return text_string(&text);
}

static void print_function(Text *text, const Bundle *bundle, const char *signature,
                           const char *first_line, Stmts body) {
    text_printf(text, "\nstatic %s {\n    %s\n", with_prefix(bundle, signature), first_line);
    Printer printer = new_printer(&(Dialect){"f", 1}, text);
    printer.unstable |= HAS_SYMBOL;
    printer.prefix = bundle->name;
    print_stmts(&printer, body);
}

static void print_steps(Text *text, const Bundle *bundle) {
    Text names = {0};
    text_printf(text, "\nstatic const %s_launch_site sites[] = {\n", bundle->name);
    for (const Executable *set = bundle->executable; set; set = set->alternative) {
        Table positions = {0};
        FOR_EACH (function, set->functions)
            table_set(&positions, function, integer(function_index));
        FOR_EACH (launch, set->launches) {
            text_printf(text, "    {{\"%s\", %s, %.6g, %.6g}, %s},\n", launch->name,
                        quoted(set->target->is_freestanding ? brief_origins(launch->kernel->node)
                                                            : origins_of(launch->kernel->node)),
                        launch->trips * launch->kernel->flops,
                        launch->trips * launch->kernel->bytes,
                        expr_text(table_get(&positions, launch->function)));
            text_printf(&names, "    STEP_%s,\n", launch->name);
        }
    }
    text_printf(text, "    {{NULL, NULL, 0, 0}, 0},\n};\n\nenum {\n%s    STEP_COUNT\n};\n",
                text_string(&names));
}

static int64_t local_bytes_of(const Kernel *kernel) {
    int64_t bytes = 0;
    FOR_EACH (buffer, kernel->buffers)
        if (buffer.flat->storage == STORAGE_LOCAL)
            bytes += buffer.local_count * type_bytes(buffer.flat->type);
    return bytes;
}

// A dimension's name may hold the word too, but only as part of a longer identifier.
static bool uses_float64(const Function *function) {
    static const char word[] = "double";
    for (const char *at = function->text; (at = strstr(at + 1, word));)
        if (strchr(" (", at[-1]) && strchr(" )", at[strlen(word)]))
            return true;
    return false;
}

// With what a device must have to run it.
static void print_kernel_row(Text *text, const Function *function, bool is_device) {
    const Kernel *kernel = function->kernel;
    text_printf(text, "    {\"%s\", %s, %d, %d, %s, %d, %" PRId64 ", %s},\n", function->name,
                is_device ? "NULL" : function->name, function->buffer_count, kernel->group_size,
                has_scratch(kernel) ? "true" : "false", kernel->scalars.count,
                local_bytes_of(kernel), uses_float64(function) ? "true" : "false");
}

// The table of one machine's kernels, the function that runs them and the one that plans for it.
static void print_kernel_set(Text *text, const Bundle *bundle, const Executable *set) {
    text_printf(text, "\nstatic const %s_kernel %skernels[] = {\n", bundle->name, set->prefix);
    FOR_EACH (function, set->functions)
        print_kernel_row(text, function, set->target->machine->is_device);
    text_printf(text, "    {NULL, NULL, 0, 0, false, 0, 0, false},\n};\n");
    print_function(text, bundle,
                   format("bundle_status %snetwork(bundle_context *run)", set->prefix),
                   "(void)run;", set->driver);
    text_printf(text, "    return %s_OK;\n}\n", upper_case(bundle->name));
    print_function(text, bundle,
                   format("void %splan(const int64_t *largest, int64_t *bytes)", set->prefix),
                   "(void)largest;", set->planner);
    text_printf(text, "}\n");
}

static void describe_kernel_sets(Text *text, const Executable *first) {
    int count = 0;
    int sites = 0;
    int slots = 0;
    int blocks = 0;
    text_printf(text, "    .sets = {\n");
    for (const Executable *set = first; set; set = set->alternative, count++) {
        text_printf(
            text, "        {\"%s\", %skernels, %d, %d, %d, %" PRId64 ", %d, %splan, %snetwork},\n",
            set->target->machine->name, set->prefix, set->functions.count, sites,
            set->launches.count, set->memory->fixed_bytes, set->memory->slot_bytes.count,
            set->prefix, set->prefix);
        sites += set->launches.count;
        slots = MAX(slots, set->memory->slot_bytes.count);
        blocks = MAX(blocks, set->memory->pool_blocks);
    }
    text_printf(
        text, "    },\n    .set_count = %d,\n    .slot_count = %d,\n    .pool_block_count = %d,\n",
        count, slots, blocks);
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

static void print_ports(Text *text, const Bundle *bundle, const char *array, Ports ports) {
    static const char *const roles[] = {"TENSOR", "ELEMENTS", "SHAPES", "PRESENT"};
    const char *prefix = upper_case(bundle->name);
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
        text_printf(text, "    {%s, %s_ROLE_%s, %s_%s, %d, {%s}, %s, %d},\n", quoted(port.name),
                    prefix, roles[port.role], prefix, upper_case(type_name(port.tensor->type)),
                    port.tensor->shape.rank, port_shape(port.tensor),
                    port.labels.count ? format("%s_labels%d", array, port_index) : "NULL",
                    port.labels.count);
    text_printf(text, "    {NULL, 0, 0, 0, {0}, NULL, 0},\n};\n");
}

static void print_states(Text *text, const Bundle *bundle) {
    const Graph *graph = bundle->executable->graph;
    const char *prefix = upper_case(bundle->name);
    Strings panels = {0};
    Strings starts = {0};
    text_printf(text, "\nstatic const %s_state states[] = {\n", bundle->name);
    FOR_EACH (state, graph->states) {
        Port port = graph->inputs.at[state.input];
        text_printf(text, "    {{%s, %s_ROLE_TENSOR, %s_%s, %d, {%s}, NULL, 0}, %s, %d},\n",
                    quoted(port.name), prefix, prefix, upper_case(type_name(port.tensor->type)),
                    port.tensor->shape.rank, port_shape(port.tensor),
                    quoted(graph->outputs.at[state.output].name), state.axis);
        PUSH(panels, tensor_owner(port.tensor)->has_panels ? "true" : "false");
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

static const char *processor_needs(const Executable *executable) {
    const InstructionSet *set = executable->target->host_isa;
    FOR_EACH (function, executable->functions)
        if (function->kernel->multiplies_bytes)
            return format("%s | %s", set->needs.text, set->byte_dots_need.text);
    return set->needs.text;
}

static void print_description(Text *text, const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    const Graph *graph = executable->graph;
    const char *name = bundle->name;
    Ports inputs = passed_ports(graph->inputs);
    Ports outputs = passed_ports(graph->outputs);
    print_ports(text, bundle, "inputs", inputs);
    print_ports(text, bundle, "outputs", outputs);
    if (graph->states.count)
        print_states(text, bundle);
    int weight_count =
        executable->target->machine->is_device ? print_weight_starts(text, executable->weights) : 0;
    text_printf(text, "\nstatic const %s_dim dims[] = {\n", name);
    FOR_EACH (dim, graph->dims)
        text_printf(text, "    {%s, %" PRId64 ", %" PRId64 "},\n", quoted(dim->variable->name),
                    dim->lo, dim->hi);
    text_printf(text, "    {NULL, 0, 0},\n};\n\n");
    if (bundle->embeds_weights)
        text_printf(text, "extern const %s %s_weights[];\n",
                    executable->target->is_freestanding ? "uint64_t" : "char", name);
    if (executable->target->machine->is_device)
        text_printf(text, "extern const char *const %s_source[];\n", name);
    text_printf(text, "\nconst %s_program %s_compiled = {\n", name, name);
    text_printf(text, "    .info = {\"%s\", \"%s\", %d, %d, %d, inputs, outputs, dims, %d, %s},\n",
                name, executable->target->name, inputs.count, outputs.count, graph->dims.count,
                graph->states.count, graph->states.count ? "states" : "NULL");
    if (graph->states.count)
        text_printf(text,
                    "    .state_has_panels = state_has_panels,\n    .dim_starts = dim_starts,\n");
    text_printf(text, "    .processor = %s,\n    .sites = sites,\n    .site_count = STEP_COUNT,\n",
                processor_needs(executable));
    if (executable->target->machine->is_device)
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
    if (!bundle->embeds_weights) {
        bundle_checksum checksum = checksum_of(executable->weights->pieces);
        text_printf(text,
                    "    .checksum = {.words = 0x%08" PRIx32 "U, .products = 0x%016" PRIx64 "U},\n",
                    checksum.words, checksum.products);
    }
    describe_kernel_sets(text, executable);
    text_printf(text, "};\n");
}

const char *print_model_source(const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    const char *name = bundle->name;
    Text text = {0};
    text_printf(&text, "// Generated by dnnc: the model's kernels, and the function `network`, "
                       "which runs them.\n");
    text_printf(&text, "#include \"%s.h\"\n\n#include \"%s_runtime.h\"\n#include \"%s\"\n", name,
                name, isa_header(bundle));
    if (!executable->target->machine->is_device)
        text_printf(&text, "%s", print_kernels(executable));
    print_steps(&text, bundle);
    for (const Executable *set = executable; set; set = set->alternative)
        print_kernel_set(&text, bundle, set);
    print_description(&text, bundle);
    text_printf(&text, "%s", print_typed_run(bundle));
    return text_string(&text);
}
