#include "compiler/tools/run/preparation.h"

#include "compiler/ir/training.h"
#include "compiler/tools/run/data.h"
#include "compiler/tools/run/launcher.h"
#include "compiler/tools/run/string_data.h"
#include "targets/bundle/split.h"

#include <inttypes.h>
#include <string.h>

static bool has_string_default(ModelInput input) {
    return input.dense_default && input.dense_default->data_type == ONNX_STRING;
}

static bool repeats_default(Model *model, ModelInput input, const char *path) {
    if (has_string_default(input))
        return false;
    Tensor *usual = read_default(model, input);
    Tensor *given;
    read_value(path, &(Port){.name = input.name, .role = ROLE_TENSOR, .tensor = usual}, 1, &given);
    size_t bytes = (size_t)tensor_bytes(usual)->lo;
    return given->type == usual->type && dims_equal(given->shape, usual->shape) &&
           (!bytes || !memcmp(given->data, usual->data, bytes));
}

void feed_given_inputs(CompileOptions *options, Model *model, InputFiles files) {
    Strings fed = {0}; // a copy, since other options may share the list
    FOR_EACH (name, options->fed_inputs)
        PUSH(fed, name);
    ModelInputs inputs = model_inputs(model);
    FOR_EACH (input, inputs) {
        const char *path = has_default(input) ? path_of_input(files, input.name) : NULL;
        if (path && !holds_text(fed, input.name) && !repeats_default(model, input, path))
            PUSH(fed, input.name);
    }
    options->fed_inputs = fed;
}

static bool names_a_first_axis(const Model *model, const char *name) {
    ModelInputs inputs = model_inputs(model);
    FOR_EACH (input, inputs) {
        const Onnx__TypeProto *type = input.declared->type;
        const Onnx__TensorShapeProto *shape =
            type && type->tensor_type ? type->tensor_type->shape : NULL;
        if (shape && shape->n_dim &&
            (same_text(name, format("%s:0", input.name)) ||
             same_text(name, or_empty(shape->dim[0]->dim_param))))
            return true;
    }
    return false;
}

// Micro-batches need an open batch. So a pinned one is compiled as a bound, and its size is
// returned for the driver; or else 0.
static int64_t open_batch(CompileOptions *options, const Model *model) {
    int64_t size = 0;
    DimBounds bounds = {0};
    FOR_EACH (bound, options->bounds) {
        if (bound.lo == bound.hi && bound.lo > 1 && names_a_first_axis(model, bound.name)) {
            size = bound.lo;
            bound.lo = 1;
        }
        PUSH(bounds, bound);
    }
    options->bounds = bounds;
    return size;
}

Compiled compile_to_run(Model *model, CompileOptions options) {
    options.name = options.name ? options.name : "model";
    for (int i = 0; i < options.bounds.count; i++)
        options.bounds.at[i].is_for_a_run = true;
    int64_t batch = options.split.micro_batch ? open_batch(&options, model) : 0;
    Compiled compiled = compile(model, &options);
    const Split *split = batch ? split_of(compiled.bundle)->split : NULL;
    if (split)
        PUSH(split->whole->seeded_dims, format("%s=%" PRId64, split->batch->variable->name, batch));
    return compiled;
}

Runner build_runner_for(const Bundle *bundle, const RunOptions *run) {
    const SplitBuild *build = split_of(bundle);
    if (!build || !build->split->uses_processes)
        return build_runner(bundle);
    Strings launcher = launcher_command(build->parts.count, run->launcher_options);
    Runner runner = build_mpi_runner(bundle);
    runner.launcher = launcher;
    return runner;
}

const Graph *graph_of(Compiled compiled) {
    return compiled.bundle->executable->graph;
}

Tensor **read_inputs(Compiled compiled, InputFiles files) {
    Ports ports = graph_of(compiled)->inputs;
    ModelInputs declared = model_inputs(compiled.model);
    Tensor **inputs = NEW_ARRAY(Tensor *, ports.count);
    ports = graph_of(compiled)->training ? model_ports(graph_of(compiled)) : ports;
    for (int first = 0; first < ports.count; first += value_width(ports, first)) {
        const char *path = path_of_input(files, ports.at[first].name);
        const ModelInput *input = input_named(declared, ports.at[first].name);
        if (path)
            read_value(path, ports.at + first, value_width(ports, first), inputs + first);
        else if (input && has_string_default(*input))
            fill_string_ports(read_string_array(input->dense_default), inputs + first);
        else if (input && has_default(*input) && !is_state(ports.at[first]))
            inputs[first] = read_default(compiled.model, *input);
    }
    return inputs;
}

PreparedRun prepare_run(const char *model_path, CompileOptions options, const RunOptions *run) {
    Model *model = read_model(model_path);
    InputFiles files = find_input_files(model, run->input_files, run->data_folder);
    feed_given_inputs(&options, model, files);
    Compiled compiled = compile_to_run(model, options);
    return (PreparedRun){compiled, read_inputs(compiled, files)};
}
