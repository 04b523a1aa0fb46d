// The typed interface: NAME.h, the function NAME_run behind it, and the example that calls it.
#include "targets/bundle/bundle.h"

#include "runtime/core/bundle_runtime.h"
#include "targets/bundle/freestanding.h"
#include "targets/bundle/training.h"

#include <inttypes.h>

// A port or a dimension as a parameter of NAME_run.
typedef struct {
    const char *name;
    const Port *port;
    bool has_capacity;
    bool is_held; // a dimension that only the state has, and so is no parameter
} Parameter;

typedef LIST(Parameter) Parameters;

typedef struct {
    Parameters dims, inputs, outputs;
} Signature;

// The prefix keeps a model's names apart from keywords, and the number from each other.
static const char *unique_name(Table *taken, const char *prefix, const char *text) {
    const char *plain = format("%s_%s", prefix, lower_case(as_identifier(text)));
    const char *name = plain;
    for (int n = 2; table_get_named(taken, name) || ends_with(name, "_capacity"); n++)
        name = format("%s_%d", plain, n);
    table_set_named(taken, name, name);
    return name;
}

static Parameters port_parameters(Table *taken, const char *prefix, Ports ports, bool are_outputs) {
    static const char *const suffixes[] = {"",         "_elements", "_shapes",
                                           "_present", "_bytes",    "_ends"};
    Parameters parameters = {0};
    FOR_EACH (port, ports) {
        // What the model declares decides this, not what dnnc infers, so that it never changes.
        bool has_capacity = are_outputs && !port.declared_count && port.role != ROLE_PRESENT;
        PUSH(parameters,
             (Parameter){unique_name(taken, prefix, format("%s%s", port.name, suffixes[port.role])),
                         &ports.at[port_index], has_capacity});
    }
    return parameters;
}

static Signature signature_with(const Graph *graph, Ports inputs, Ports outputs) {
    Table taken = {0};
    Signature signature = {{0},
                           port_parameters(&taken, "in", inputs, false),
                           port_parameters(&taken, "out", outputs, true)};
    FOR_EACH (dim, graph->dims)
        PUSH(signature.dims, (Parameter){unique_name(&taken, "dim", dim->variable->name),
                                         .is_held = !is_given(&(Graph){.inputs = inputs}, dim)});
    return signature;
}

static Signature signature_of(const Graph *graph) {
    return signature_with(graph, model_ports(graph), passed_ports(graph->outputs));
}

// Of the functions that take a batch with its labels, and give a result.
static Signature batch_signature(const Graph *graph) {
    return signature_with(graph, graph->inputs, (Ports){0});
}

static const char *const batch_functions[] = {"train_step", "accumulate", "evaluate"};

static const char *element_type(Parameter parameter) {
    return storage_type(parameter.port->tensor->type);
}

static Strings leading_parameters(const Bundle *bundle, const Signature *signature) {
    Strings parts = {0};
    PUSH(parts, format("%s_context *context", bundle->name));
    FOR_EACH (dim, signature->dims)
        if (!dim.is_held)
            PUSH(parts, format("int64_t %s", dim.name));
    return parts;
}

static const char *declaration_of_inference(const Bundle *bundle, const Signature *signature) {
    return format("%s_status %s_infer_shapes(\n    %s,\n    %s_shape *shapes)", bundle->name,
                  bundle->name, join(leading_parameters(bundle, signature), ",\n    "),
                  bundle->name);
}

static const char *declaration_of(const Bundle *bundle, const char *function,
                                  const Signature *signature) {
    Strings parts = leading_parameters(bundle, signature);
    FOR_EACH (input, signature->inputs)
        PUSH(parts, format("const %s *%s", element_type(input), input.name));
    FOR_EACH (output, signature->outputs)
        PUSH(parts, format("%s *%s%s", element_type(output), output.name,
                           output.has_capacity ? format(", size_t %s_capacity", output.name) : ""));
    if (!same_text(function, "run"))
        PUSH(parts, format("%s_result *result", bundle->name));
    return format("%s_status %s_%s(\n    %s)", bundle->name, bundle->name, function,
                  join(parts, ",\n    "));
}

static const char *documented_shape(const Tensor *tensor) {
    Strings extents = {0};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const Expr *extent = spelled_out(tensor->shape.at[axis]);
        PUSH(extents, extent->flags & HAS_SYMBOL ? "decided by the data" : expr_text(extent));
    }
    return join(extents, ", ");
}

static void document_ports(Text *text, Parameters parameters) {
    FOR_EACH (parameter, parameters) {
        const Tensor *tensor = parameter.port->tensor;
        text_printf(text, "//   %-24s %s\n", parameter.name,
                    as_comment(format("%s[%s], \"%s\"", type_name(tensor->type),
                                      documented_shape(tensor), parameter.port->name)));
    }
}

// How many elements an output without a capacity parameter must have room for.
static int64_t fixed_count(const Port *port) {
    return static_count(port->tensor) >= 0 ? static_count(port->tensor) : port->declared_count->lo;
}

static void define_counts(Text *text, const char *prefix, Parameters parameters) {
    FOR_EACH (parameter, parameters)
        if (static_count(parameter.port->tensor) >= 0 || parameter.port->declared_count)
            text_printf(text, "#define %s_%s_COUNT %" PRId64 "\n", prefix,
                        upper_case(parameter.name), fixed_count(parameter.port));
}

static void define_context_bytes(Text *text, const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    int slots = 0;
    int blocks = 0;
    FOR_EACH (set, executable->sets) {
        slots = MAX(slots, set->memory->slot_bytes.count);
        blocks = MAX(blocks, set->memory->pool_blocks);
    }
    int64_t shared;
    int64_t scratch;
    if (executable->target->is_device || executable->split ||
        !largest_workspace(executable, &shared, &scratch))
        return;
    shared += BOOKKEEPING_BYTES((int64_t)executable->graph->dims.count, slots, blocks,
                                passed_ports(executable->graph->outputs).count);
    shared += training_of(bundle) ? TRAINER_BYTES : 0;
    if (executable->target->is_freestanding) {
        define_static_context_bytes(text, bundle,
                                    shared - CONTEXT_HEADER_BYTES + FREESTANDING_HEADER_BYTES +
                                        round_up(scratch, BUFFER_ALIGNMENT));
        return;
    }
    text_printf(text, "\n// Enough for `context_memory`%s.\n",
                blocks ? ", with the default pool" : "");
    text_printf(
        text, "#define %s_CONTEXT_BYTES(threads) (%" PRId64 " + (size_t)(threads) * %" PRId64 ")\n",
        upper_case(bundle->name), shared + (blocks ? DEFAULT_POOL_BYTES : 0),
        THREAD_HEADER_BYTES + round_up(scratch, BUFFER_ALIGNMENT));
}

static void document_state(Text *text, const Bundle *bundle) {
    const Graph *graph = bundle->executable->graph;
    if (graph->states.count)
        text_printf(text, "\n// The context keeps these from run to run, until %s_reset.\n",
                    bundle->name);
    FOR_EACH (state, graph->states) {
        Port port = graph->inputs.at[state.input];
        text_printf(text, "//   %s\n",
                    as_comment(format("%s[%s], \"%s\" from \"%s\", %s",
                                      type_name(port.tensor->type), documented_shape(port.tensor),
                                      port.name, graph->outputs.at[state.output].name,
                                      state.axis < 0 ? "written anew" : "appended in place")));
    }
}

static void declare_training(Text *text, const Bundle *bundle) {
    const Training *training = training_of(bundle);
    Signature signature = batch_signature(bundle->executable->graph);
    text_printf(
        text,
        "\n// Training, by %s on the loss \"%s\". These take a batch as %s_run takes its\n"
        "// inputs. %s_training.h explains them, and has the settings and the parameters.\n",
        training->program.info.optimizer, training->program.info.loss, bundle->name, bundle->name);
    if (training->takes_labels)
        document_ports(text, (Parameters){&LAST(signature.inputs), 1});
    for (int i = 0; i < COUNT_OF(batch_functions); i++)
        text_printf(text, "%s%s;\n", i ? "\n" : "",
                    declaration_of(bundle, batch_functions[i], &signature));
}

const char *print_header(const Bundle *bundle) {
    const Target *target = bundle->executable->target;
    const Graph *graph = bundle->executable->graph;
    const char *name = bundle->name;
    const char *prefix = upper_case(name);
    Signature signature = signature_of(graph);
    Text text = {0};
    text_printf(&text,
                "// Generated by dnnc for %s. Call %s_create, then %s_run as often as you like,\n"
                "// then %s_destroy; %s_example.c shows how, and %s_api.h has the rest.\n",
                target->isa                 ? format("the CPU (%s)", target->isa)
                : bundle->executable->split ? "several parts"
                                            : "OpenCL",
                name, name, name, name, name);
    if (bundle->executable->split)
        text_printf(&text, "// %s_split.h tells how the parts run, and where their weights are.\n",
                    name);
    if (!bundle->embeds_weights)
        text_printf(
            &text,
            "// Creation reads %s.weights; `weights_path` in the options tells where it is.\n",
            name);
    text_printf(&text, "#ifndef %s_MODEL_H\n#define %s_MODEL_H\n\n#include \"%s_%s.h\"\n\n", prefix,
                prefix, name, graph->training ? "training" : "api");
    text_printf(&text, "%s\n", print_public_settings(bundle));
    text_printf(&text, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    if (signature.dims.count)
        text_printf(&text, "// Positions in the options' `max_dims`.\n");
    FOR_EACH (dim, signature.dims)
        text_printf(&text, "#define %s_%s %d\n", prefix, upper_case(dim.name), dim_index);
    text_printf(&text, "#define %s_DIMS %d\n\n// Numbers of elements, where they are fixed.\n",
                prefix, signature.dims.count);
    define_counts(&text, prefix, signature.inputs);
    define_counts(&text, prefix, signature.outputs);
    define_context_bytes(&text, bundle);
    document_state(&text, bundle);
    text_printf(&text,
                "\n// Runs the model once. Tensors are row-major, and a capacity counts elements. "
                "Afterwards\n"
                "// %s_output gives each output's shape, and %s_error the cause of a failure.\n",
                name, name);
    FOR_EACH (dim, graph->dims)
        if (!signature.dims.at[dim_index].is_held)
            text_printf(&text, "//   %-24s \"%s\", from %" PRId64 " to %s\n",
                        signature.dims.at[dim_index].name, as_comment(dim->variable->name), dim->lo,
                        dim->hi == MAX_EXTENT ? "its entry in max_dims"
                                              : format("%" PRId64, dim->hi));
    document_ports(&text, signature.inputs);
    document_ports(&text, signature.outputs);
    text_printf(&text, "%s;\n", declaration_of(bundle, "run", &signature));
    text_printf(&text,
                "\n// Gives the shape that each output above would have in such a run.\n"
                "#define %s_OUTPUTS %d\n%s;\n",
                prefix, signature.outputs.count, declaration_of_inference(bundle, &signature));
    if (graph->training)
        declare_training(&text, bundle);
    text_printf(&text, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return text_string(&text);
}

static Strings input_extents(const Signature *signature, const Tensor *tensor) {
    Strings extents = {0};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const Expr *extent = tensor->shape.at[axis];
        PUSH(extents, is_constant(extent) ? expr_text(extent)
                                          : signature->dims.at[extent->variable->position].name);
    }
    return extents;
}

// Declares the array `given`, unless it would be empty.
static void print_given(Text *text, const Bundle *bundle, const Signature *signature,
                        bool has_data) {
    if (!signature->inputs.count)
        return;
    text_printf(text, "    const %s_tensor given[] = {\n", bundle->name);
    FOR_EACH (input, signature->inputs) {
        const Tensor *tensor = input.port->tensor;
        text_printf(
            text, "        {.type = %s_%s, .rank = %d, .shape = {%s}%s},\n",
            upper_case(bundle->name), upper_case(type_name(tensor->type)), tensor->shape.rank,
            tensor->shape.rank ? join(input_extents(signature, tensor), ", ") : "0",
            has_data ? format(", .data = (void *)%s, .capacity = SIZE_MAX", input.name) : "");
    }
    text_printf(text, "    };\n");
}

static const char *definition_of_inference(const Bundle *bundle, Signature signature) {
    Text text = {0};
    text_printf(&text, "\n%s {\n", declaration_of_inference(bundle, &signature));
    print_given(&text, bundle, &signature, false);
    text_printf(&text, "    return %s_infer_shapes_tensors(context, %s, shapes);\n}\n",
                bundle->name, signature.inputs.count ? "given" : "NULL");
    return text_string(&text);
}

static const char *definition_of(const Bundle *bundle, const char *function, Signature signature) {
    Text text = {0};
    text_printf(&text, "\n%s {\n", declaration_of(bundle, function, &signature));
    print_given(&text, bundle, &signature, true);
    if (signature.outputs.count)
        text_printf(&text, "    %s_tensor wanted[] = {\n", bundle->name);
    FOR_EACH (output, signature.outputs)
        text_printf(&text, "        {.data = %s, .capacity = %s * sizeof *%s},\n", output.name,
                    output.has_capacity ? format("%s_capacity", output.name)
                                        : format("%" PRId64, fixed_count(output.port)),
                    output.name);
    text_printf(&text, "%s    return %s_%s_tensors(context, %s, %s);\n}\n",
                signature.outputs.count ? "    };\n" : "", bundle->name, function,
                signature.inputs.count ? "given" : "NULL",
                !same_text(function, "run") ? "result"
                : signature.outputs.count   ? "wanted"
                                            : "NULL");
    return text_string(&text);
}

const char *print_typed_run(const Bundle *bundle) {
    const Graph *graph = bundle->executable->graph;
    Strings functions = {0};
    PUSH(functions, definition_of(bundle, "run", signature_of(graph)));
    PUSH(functions, definition_of_inference(bundle, signature_of(graph)));
    for (int i = 0; graph->training && i < COUNT_OF(batch_functions); i++)
        PUSH(functions, definition_of(bundle, batch_functions[i], batch_signature(graph)));
    return join(functions, "");
}

const char *print_example(const Bundle *bundle) {
    const Graph *graph = bundle->executable->graph;
    Signature signature = signature_of(graph);
    Text setup = {0};
    Text cleanup = {0};
    Strings arguments = {0};
    Strings dims = {0};
    PUSH(arguments, "context");
    FOR_EACH (dim, signature.dims) {
        text_printf(&setup, "    const int64_t %s = count > %d ? atoll(words[%d]) : %" PRId64 ";\n",
                    dim.name, dim_index + 1, dim_index + 1, MAX(graph->dims.at[dim_index]->lo, 1));
        if (!dim.is_held)
            PUSH(arguments, dim.name);
        PUSH(dims, dim.name);
    }
    text_printf(&setup,
                dims.count
                    ? "    const int64_t max_dims[] = {%s};\n    options.max_dims = max_dims;\n"
                    : "    (void)count, (void)words;%s\n",
                join(dims, ", "));
    const char *sizes = join(arguments, ", ");
    FOR_EACH (input, signature.inputs) {
        Strings extents = input_extents(&signature, input.port->tensor);
        text_printf(&setup, "    %s *%s = calloc((size_t)%s, sizeof *%s);\n", element_type(input),
                    input.name, extents.count ? join(extents, " * ") : "1", input.name);
        text_printf(&cleanup, "    free(%s);\n", input.name);
        PUSH(arguments, input.name);
    }
    FOR_EACH (output, signature.outputs) {
        PUSH(arguments, format("outputs[%d]", output_index));
        if (output.has_capacity)
            PUSH(arguments, format("room[%d]", output_index));
        else
            text_printf(&setup, "    room[%d] = %s_%s_COUNT;\n", output_index,
                        upper_case(bundle->name), upper_case(output.name));
    }
    const char *text = with_prefix(bundle, embedded_file("example.c.in"));
    text = replace_all(replace_all(text, "@NAME@", bundle->name), "@ARGUMENTS@",
                       join(arguments, ", "));
    text = replace_all(text, "@SIZES@", sizes);
    return replace_all(replace_all(text, "@SETUP@\n", text_string(&setup)), "@CLEANUP@\n",
                       text_string(&cleanup));
}
