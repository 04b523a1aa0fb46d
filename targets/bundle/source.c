// NAME.c: the kernels, the run function, and the tables that describe both to the runtime.
#include "bundle/bundle.h"

#include <inttypes.h>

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
    FOR_EACH (function, executable->functions)
        text_printf(&text, "\n// %s\n%s %s%s", describe_function(function),
                    executable->target->kernel_qualifiers, function->name, function->text);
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
    const Executable *executable = bundle->executable;
    Table positions = {0};
    text_printf(text, "\nstatic const %s_kernel kernels[] = {\n", bundle->name);
    FOR_EACH (function, executable->functions) {
        text_printf(text, "    {\"%s\", %s, %d},\n", function->name,
                    executable->target->machine->is_device ? "NULL" : function->name,
                    function->buffer_count);
        table_set(&positions, function, integer(function_index));
    }
    text_printf(text, "    {NULL, NULL, 0},\n};\n\nstatic const %s_launch_site sites[] = {\n",
                bundle->name);
    FOR_EACH (launch, executable->launches)
        text_printf(text, "    {{\"%s\", %s, %.6g, %.6g}, %s},\n", launch->name,
                    quoted(origins_of(launch->kernel->node)), launch->trips * launch->kernel->flops,
                    launch->trips * launch->kernel->bytes,
                    expr_text(table_get(&positions, launch->function)));
    text_printf(text, "    {{NULL, NULL, 0, 0}, 0},\n};\n\nenum {\n");
    FOR_EACH (launch, executable->launches)
        text_printf(text, "    STEP_%s,\n", launch->name);
    text_printf(text, "    STEP_COUNT\n};\n");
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

static void print_description(Text *text, const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    const Graph *graph = executable->graph;
    const char *name = bundle->name;
    print_ports(text, bundle, "inputs", graph->inputs);
    print_ports(text, bundle, "outputs", graph->outputs);
    text_printf(text, "\nstatic const %s_dim dims[] = {\n", name);
    FOR_EACH (dim, graph->dims)
        text_printf(text, "    {%s, %" PRId64 ", %" PRId64 "},\n", quoted(dim->variable->name),
                    dim->lo, dim->hi);
    text_printf(text, "    {NULL, 0, 0},\n};\n\n");
    if (bundle->embeds_weights)
        text_printf(text, "extern const char %s_weights[];\n", name);
    if (executable->target->machine->is_device)
        text_printf(text, "extern const char *const %s_source[];\n", name);
    text_printf(text, "\nconst %s_program %s_compiled = {\n", name, name);
    text_printf(text, "    .info = {\"%s\", \"%s\", %d, %d, %d, inputs, outputs, dims},\n", name,
                executable->target->name, graph->inputs.count, graph->outputs.count,
                graph->dims.count);
    text_printf(text, "    .processor = %s,\n    .kernels = kernels,\n    .sites = sites,\n",
                executable->target->needs);
    text_printf(text, "    .kernel_count = %d,\n    .site_count = STEP_COUNT,\n",
                executable->functions.count);
    if (executable->target->machine->is_device)
        text_printf(text, "    .source = %s_source,\n", name);
    text_printf(text,
                bundle->embeds_weights ? "    .weights = %s_weights,\n"
                                       : "    .weights_file = \"%s.weights\",\n",
                name);
    text_printf(text, "    .weights_bytes = %" PRId64 ",\n    .fingerprint = 0x%016" PRIx64 "U,\n",
                executable->weights.bytes, executable->weights.fingerprint);
    text_printf(text,
                "    .fixed_bytes = %" PRId64
                ",\n    .slot_count = %d,\n    .pool_block_count = %d,\n",
                executable->memory->fixed_bytes, executable->memory->slot_bytes.count,
                executable->memory->pool_blocks);
    text_printf(text, "    .plan = plan,\n    .run = network,\n};\n");
}

const char *print_model_source(const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    const char *name = bundle->name;
    Text text = {0};
    text_printf(&text, "// Generated by dnnc: the model's kernels, and the function `network`, "
                       "which runs them.\n");
    text_printf(&text, "#include \"%s.h\"\n\n#include \"%s_runtime.h\"\n#include \"%s_vector.h\"\n",
                name, name, name);
    if (!executable->target->machine->is_device)
        text_printf(&text, "%s", print_kernels(executable));
    print_steps(&text, bundle);
    print_function(&text, bundle, "bundle_status network(bundle_context *run)", "(void)run;",
                   executable->driver);
    text_printf(&text, "    return %s_OK;\n}\n", upper_case(name));
    print_function(&text, bundle, "void plan(const int64_t *largest, int64_t *bytes)",
                   "(void)largest;", executable->planner);
    text_printf(&text, "}\n");
    print_description(&text, bundle);
    text_printf(&text, "%s", print_typed_run(bundle));
    return text_string(&text);
}
