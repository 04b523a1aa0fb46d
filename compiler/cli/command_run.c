// Runs a model once, or times it.
#include "compiler/cli/commands.h"
#include "compiler/tools/run/data.h"
#include "compiler/tools/run/preparation.h"
#include "compiler/tools/run/runner.h"
#include "compiler/tools/run/string_data.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static const char *summarize(const Port *port, const Tensor *tensor) {
    enum { SHOWN = 10 };
    int64_t count = static_count(tensor);
    Text text = {0};
    text_printf(&text, "%s: %s%s\n ", port->name, type_name(tensor->type),
                dims_text(tensor->shape));
    int64_t best = 0;
    double least = INFINITY;
    double most = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        Scalar element = scalar_read(tensor->type, tensor->data, i);
        double value = scalar_cast(TYPE_F64, tensor->type, element).real;
        if (i <= SHOWN)
            text_printf(&text, " %s", i < SHOWN ? scalar_text(tensor->type, element) : "...");
        best = value > most ? i : best;
        least = fmin(least, value);
        most = fmax(most, value);
        sum += value;
    }
    if (count > 1)
        text_printf(&text, "\n  mean %g, smallest %g, largest %g at index %" PRId64,
                    sum / (double)count, least, most, best);
    if (count > 1 && is_float(tensor->type) && port->labels.count == count)
        text_printf(&text, " (%s)", port->labels.at[best]);
    return as_terminal_text(text_string(&text));
}

static void save_outputs(const Options *options, Ports ports, Tensor **outputs) {
    make_folders(options->save_folder);
    for (int first = 0, number = 0; first < ports.count;
         first += value_width(ports, first), number++) {
        const char *path =
            path_join(options->save_folder,
                      format("output_%d.%s", number, options->saves_protobuf ? "pb" : "npy"));
        if (options->saves_protobuf)
            write_value(path, ports.at + first, value_width(ports, first), outputs + first);
        else if (ports.at[first].role == ROLE_BYTES)
            write_npy_strings(path, strings_in_ports(outputs + first));
        else if (value_width(ports, first) == 1)
            write_npy(path, outputs[first]);
        else
            unsupported("'%s' is a sequence or an optional; use --save-format pb",
                        ports.at[first].name);
    }
}

void command_run(const Options *options) {
    PreparedRun run = prepare_run(options->path, options->compile, &options->run);
    const Graph *graph = graph_of(run.compiled);
    Runner runner = build_runner_for(run.compiled.bundle, &options->run);
    Tensor **outputs = run_once(&runner, run.inputs, options->run.driver_flags);
    if (options->save_folder) {
        save_outputs(options, graph->outputs, outputs);
        return;
    }
    FOR_EACH (port, graph->outputs) {
        if (port.role == ROLE_BYTES)
            puts(summarize_strings(port.name, strings_in_ports(outputs + port_index)));
        else if (port.role != ROLE_ENDS)
            puts(summarize(&port, outputs[port_index]));
    }
}

void command_bench(const Options *options) {
    CompileOptions compiling = options->compile;
    if (options->train.batching.batch)
        pin_batch(&compiling, read_model(options->path), options->train.batching.batch);
    PreparedRun run = prepare_run(options->path, compiling, &options->run);
    Runner runner = build_runner_for(run.compiled.bundle, &options->run);
    run_timed(&runner, run.inputs, options->run.driver_flags);
}
