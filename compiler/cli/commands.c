#include "cli/commands.h"

#include "cli/compare.h"
#include "cli/data.h"
#include "cli/runner.h"
#include "ops/operator.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *plural(int count) {
    return count == 1 ? "" : "s";
}

static const char *describe_workspace(const Executable *executable) {
    int64_t shared;
    int64_t scratch;
    const char *pool =
        executable->memory->pool_blocks ? ", and a pool for data-dependent sizes" : "";
    if (!bounded_workspace(executable, &shared, &scratch))
        return format("depends on the input sizes%s", pool);
    return format("%s%s%s", format_bytes(shared),
                  scratch ? format(" plus %s per thread", format_bytes(scratch)) : "", pool);
}

void command_compile(const Options *options) {
    CompileOptions compile_options = options->compile;
    if (!compile_options.name)
        compile_options.name = as_identifier(path_stem(options->path));
    Compiled compiled = compile(options->path, &compile_options);
    const Bundle *bundle = compiled.bundle;
    const Executable *executable = bundle->executable;
    const Target *target = executable->target;
    const char *folder = options->output_folder
                             ? options->output_folder
                             : format("generated/%s-%s", bundle->name, target->name);
    write_bundle(bundle, folder);
    FILE *out = compile_options.dumped_stage ? stderr : stdout;
    int launches = executable->launches.count;
    fprintf(out, "%d node%s became %d kernel%s (%d distinct) for %s\n", compiled.node_count,
            plural(compiled.node_count), launches, plural(launches), executable->functions.count,
            target->isa ? target->isa : target->name);
    fprintf(out, "weights:   %s, %s\n", format_bytes(executable->weights.bytes),
            bundle->embeds_weights ? "embedded" : format("in %s.weights", bundle->name));
    fprintf(out, "workspace: %s\n", describe_workspace(executable));
    fprintf(out, "wrote %s; build it there with `make`, and time it with `make bench`\n",
            as_terminal_text(folder));
}

// One name for every build lets them all share the runtime's cached objects.
static Compiled compile_to_run(const char *path, CompileOptions options) {
    options.name = options.name ? options.name : "model";
    return compile(path, &options);
}

static const Graph *graph_of(Compiled compiled) {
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

static Tensor **read_inputs(const Options *options, const Graph *graph, const char *folder) {
    Tensor **inputs = NEW_ARRAY(Tensor *, graph->inputs.count);
    FOR_EACH (argument, options->input_files)
        read_named_input(graph->inputs, argument, inputs);
    if (folder)
        read_numbered_values(folder, "input", graph->inputs, inputs);
    return inputs;
}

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
        else if (value_width(ports, first) == 1)
            write_npy(path, outputs[first]);
        else
            unsupported("'%s' is a sequence or an optional; use --save-format pb",
                        ports.at[first].name);
    }
}

void command_run(const Options *options) {
    Compiled compiled = compile_to_run(options->path, options->compile);
    const Graph *graph = graph_of(compiled);
    Tensor **inputs = read_inputs(options, graph, options->data_folder);
    Runner runner = build_runner(compiled.bundle);
    Tensor **outputs = run_once(&runner, inputs, options->driver_flags);
    if (options->save_folder)
        save_outputs(options, graph->outputs, outputs);
    else
        FOR_EACH (port, graph->outputs)
            puts(summarize(&port, outputs[port_index]));
}

void command_bench(const Options *options) {
    Compiled compiled = compile_to_run(options->path, options->compile);
    Tensor **inputs = read_inputs(options, graph_of(compiled), options->data_folder);
    Runner runner = build_runner(compiled.bundle);
    run_timed(&runner, inputs, options->driver_flags);
}

// Prints a line for each output, and returns how many differ.
static int compare_outputs(const Options *options, Compiled compiled, const char *title,
                           Tensor **actual, Tensor **expected) {
    Tolerance tolerance = {options->compares_elements ? 0 : compiled.tolerance, options->rtol,
                           options->atol};
    Ports ports = graph_of(compiled)->outputs;
    int differing = 0;
    for (int i = 0; i < ports.count; i++) {
        Verdict verdict = compare_tensors(actual[i], expected[i], tolerance);
        differing += !verdict.passes;
        fprintf(verdict.passes ? stdout : stderr, "%s\n",
                as_terminal_text(format("%s: %s %s: %s", title, verdict.passes ? "ok" : "MISMATCH",
                                        ports.at[i].name, verdict.text)));
        if (ports.at[i].role == ROLE_PRESENT && !*(const uint8_t *)expected[i]->data)
            i += value_width(ports, i) - 1;
    }
    return differing;
}

static int verify_case(const Options *options) {
    Strings names = list_folder(options->path);
    Strings sets = {0};
    FOR_EACH (name, names)
        if (starts_with(name, "test_data_set_"))
            PUSH(sets, path_join(options->path, name));
    if (options->data_folder)
        sets = (Strings){(const char **)&options->data_folder, 1, 1};
    if (!sets.count)
        fail("%s: there is no test_data_set_* folder to check against", options->path);
    Compiled compiled = compile_to_run(path_join(options->path, "model.onnx"), options->compile);
    const Graph *graph = graph_of(compiled);
    Runner runner = build_runner(compiled.bundle);
    int differing = 0;
    FOR_EACH (folder, sets) {
        Tensor **expected = NEW_ARRAY(Tensor *, graph->outputs.count);
        read_numbered_values(folder, "output", graph->outputs, expected);
        Tensor **actual =
            run_once(&runner, read_inputs(options, graph, folder), options->driver_flags);
        differing += compare_outputs(options, compiled, path_name(folder), actual, expected);
    }
    return differing;
}

static int verify_against_unoptimized(const Options *options) {
    CompileOptions plain = options->compile;
    plain.is_unoptimized = true;
    plain.dumped_stage = NULL;
    Compiled builds[] = {compile_to_run(options->path, options->compile),
                         compile_to_run(options->path, plain)};
    Tensor **inputs = read_inputs(options, graph_of(builds[0]), options->data_folder);
    Tensor **outputs[2];
    for (int i = 0; i < 2; i++) {
        Runner runner = build_runner(builds[i].bundle);
        outputs[i] = run_once(&runner, inputs, options->driver_flags);
    }
    return compare_outputs(options, builds[0], "against -O0", outputs[0], outputs[1]);
}

void command_verify(const Options *options) {
    int differing =
        is_folder(options->path) ? verify_case(options) : verify_against_unoptimized(options);
    if (differing)
        fail("%s: %d output%s differ%s", options->path, differing, plural(differing),
             differing == 1 ? "s" : "");
}

static int compare_operators(const void *a, const void *b) {
    return strcmp((*(const Operator *const *)a)->name, (*(const Operator *const *)b)->name);
}

void command_operators(void) {
    Operators all = all_operators();
    qsort(all.at, (size_t)all.count, sizeof(const Operator *), compare_operators);
    FOR_EACH (row, all)
        printf("%s%s%s\n", row->name, row->note ? "\t" : "", row->note ? row->note : "");
}
