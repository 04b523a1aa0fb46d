#include "compiler/tools/run/preparation.h"

#include "compiler/tools/run/data.h"

#include <string.h>

Compiled compile_to_run(const char *path, CompileOptions options) {
    options.name = options.name ? options.name : "model";
    for (int i = 0; i < options.bounds.count; i++)
        options.bounds.at[i].is_for_a_run = true;
    return compile(path, &options);
}

const Graph *graph_of(Compiled compiled) {
    return compiled.bundle->executable->graph;
}

static void read_named_input(Ports ports, const char *argument, Tensor **inputs) {
    Strings names = {0};
    for (int first = 0; first < ports.count; first += value_width(ports, first)) {
        const char *prefix = format("%s=", ports.at[first].name);
        if (starts_with(argument, prefix)) {
            read_value(argument + strlen(prefix), ports.at + first, value_width(ports, first),
                       inputs + first);
            return;
        }
        PUSH(names, ports.at[first].name);
    }
    fail("-i %s: the model has no such input; it has: %s", argument,
         names.count ? join(names, ", ") : "none");
}

Tensor **read_inputs(const RunOptions *options, const Graph *graph, const char *folder) {
    Tensor **inputs = NEW_ARRAY(Tensor *, graph->inputs.count);
    FOR_EACH (argument, options->input_files)
        read_named_input(graph->inputs, argument, inputs);
    if (folder)
        read_numbered_values(folder, "input", graph->inputs, inputs);
    return inputs;
}
