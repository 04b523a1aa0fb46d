#include "compiler/tools/run/preparation.h"

#include "compiler/ir/training.h"
#include "compiler/tools/run/data.h"
#include "compiler/tools/run/string_data.h"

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

Compiled compile_to_run(Model *model, CompileOptions options) {
    options.name = options.name ? options.name : "model";
    for (int i = 0; i < options.bounds.count; i++)
        options.bounds.at[i].is_for_a_run = true;
    return compile(model, &options);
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
