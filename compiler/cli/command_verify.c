// Checks a build against test data, or against the -O0 build.
#include "compiler/cli/commands.h"
#include "compiler/onnx/write/excerpt.h"
#include "compiler/support/terminal.h"
#include "compiler/tools/divergence/divergence.h"
#include "compiler/tools/run/data.h"
#include "compiler/tools/run/preparation.h"
#include "compiler/tools/run/runner.h"

#include <math.h>
#include <stdio.h>

// One run of the build, and what it should have given.
typedef struct {
    const Options *options;
    const char *model_path;
    CompileOptions tested, reference;
    Compiled build;
    const char *data_folder; // or NULL
    InputFiles files;
    Tensor **inputs, **actual, **expected;
} Trial;

static CompileOptions unoptimized(CompileOptions options) {
    options.is_unoptimized = true;
    options.split = (SplitOptions){0};
    options.dumped_stage = NULL;
    return options;
}

// Only the options that decide where a build runs and what it takes: none that could lose accuracy.
static CompileOptions exact(CompileOptions options) {
    return (CompileOptions){.name = options.name,
                            .targets_opencl = options.targets_opencl,
                            .is_freestanding = options.is_freestanding,
                            .isa = options.isa,
                            .bounds = options.bounds,
                            .fed_inputs = options.fed_inputs,
                            .input_shapes = options.input_shapes,
                            .assumed_opset = options.assumed_opset,
                            .weights = options.weights,
                            .state_pairs = options.state_pairs,
                            .pairs_caches = options.pairs_caches,
                            .skips_validation = options.skips_validation};
}

static Tolerance tolerance_of(const Trial *trial) {
    const Options *options = trial->options;
    return (Tolerance){options->compares_elements ? 0 : trial->build.tolerance, options->rtol,
                       options->atol};
}

// Returns the names of the outputs that differ. With a `title`, prints a line for each output.
static Strings compare_outputs(const Trial *trial, const char *title, Tensor **actual,
                               Tensor **expected) {
    Ports ports = graph_of(trial->build)->outputs;
    Strings wrong = {0};
    for (int i = 0; i < ports.count; i += value_width(ports, i)) {
        Verdict verdict = compare_values(ports.at + i, value_width(ports, i), actual + i,
                                         expected + i, tolerance_of(trial));
        if (!verdict.passes)
            PUSH(wrong, ports.at[i].name);
        if (title)
            fprintf(
                verdict.passes ? stdout : stderr, "%s\n",
                as_terminal_text(format("%s: %s %s: %s", title, verdict.passes ? "ok" : "MISMATCH",
                                        ports.at[i].name, verdict.text)));
    }
    return wrong;
}

static Tensor **run_reference(const Trial *trial) {
    Compiled plain = compile_to_run(read_model(trial->model_path), trial->reference);
    Runner runner = build_runner(plain.bundle);
    runner.is_quiet = true;
    return run_once(&runner, trial->inputs, trial->options->run.driver_flags);
}

// Four bits promise no accuracy. Their cost is reported, and the build is then held to the -O0
// build with the same rounded weights, unless the user has given a tolerance.
static void allow_for_four_bits(Trial *trial, const char *title) {
    if (trial->options->compile.weight_type != WEIGHT_INT4 || trial->options->compares_elements)
        return;
    Ports ports = graph_of(trial->build)->outputs;
    for (int i = 0; i < ports.count; i += value_width(ports, i)) {
        Verdict cost = compare_values(ports.at + i, value_width(ports, i), trial->actual + i,
                                      trial->expected + i, (Tolerance){INFINITY});
        puts(as_terminal_text(
            format("%s: int4 weights cost %s: %s", title, ports.at[i].name, cost.text)));
    }
    trial->reference = unoptimized(trial->tested);
    trial->expected = run_reference(trial);
}

static void find_divergence(const Trial *trial, Strings wrong) {
    const Model *model = trial->build.model;
    Experiment experiment = {.tested = trial->tested,
                             .reference = trial->reference,
                             .files = trial->files,
                             .driver_flags = trial->options->run.driver_flags,
                             .tolerance = tolerance_of(trial),
                             .strict = output_names(model)};
    const Graph *graph = graph_of(trial->build);
    if (trial->tested.split.parts.count)
        fail("a split model is not searched; verify it without --split");
    FOR_EACH (state, graph->states) {
        StatePair pair = {graph->inputs.at[state.input].name, graph->outputs.at[state.output].name};
        Dims shape = trial->actual[state.output]->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            PUSH(pair.empty_shape, axis == state.axis ? 0 : shape.at[axis]->lo);
        PUSH(experiment.states, pair);
    }
    say("building parts of the model, to find where the difference begins\n");
    say(explain_divergence(&experiment, model, trial->build.bundle->executable, wrong));
}

static void explain_against_reference(void *context) {
    const Trial *trial = context;
    find_divergence(trial, compare_outputs(trial, NULL, trial->actual, trial->expected));
}

static Strings common_names(Strings some, Strings others) {
    Strings common = {0};
    FOR_EACH (name, some)
        if (holds_text(others, name))
            PUSH(common, name);
    return common;
}

static void explain_against_data(void *context) {
    const Trial *trial = context;
    Tensor **plain = run_reference(trial);
    Strings wrong = compare_outputs(trial, NULL, trial->actual, trial->expected);
    Strings shared = common_names(wrong, compare_outputs(trial, NULL, plain, trial->expected));
    Strings diverging = common_names(wrong, compare_outputs(trial, NULL, trial->actual, plain));
    const char *set = path_name(trial->data_folder);
    if (diverging.count) {
        say(format("%s: the -O0 build %s\n", set,
                   shared.count ? "differs both from this build and from the expected outputs"
                                : "gives the expected outputs"));
        find_divergence(trial, diverging);
    } else if (shared.count) {
        say(format("%s: the -O0 build agrees with this build, so optimisation is not the cause; "
                   "either the expected outputs are wrong, or dnnc reads an operator otherwise\n%s",
                   set, explain_shared_mismatch(trial->build.model, shared)));
    } else {
        say(format("%s: the -O0 build is within the tolerance of both this build and the expected "
                   "outputs, so small errors add up and no one node diverges\n",
                   set));
    }
}

// The mismatch is the result, whatever becomes of its explanation.
static void explain(void (*work)(void *), Trial *trial) {
    const Failure *failure = attempt(work, trial);
    if (failure)
        say(format("the mismatch could not be traced to a node: %s\n", failure->message));
}

// One build serves all the data sets, so an input that any of them feeds stays an input. A folder
// may be NULL.
static Trial build_for_data_sets(const Options *options, const char *model_path, Strings folders) {
    Model *model = read_model(model_path);
    Trial trial = {options, model_path, options->compile};
    FOR_EACH (folder, folders)
        feed_given_inputs(&trial.tested, model,
                          find_input_files(model, options->run.input_files, folder));
    trial.build = compile_to_run(model, trial.tested);
    trial.reference = unoptimized(exact(trial.tested));
    return trial;
}

static void read_data_set(Trial *trial, const char *folder) {
    trial->data_folder = folder;
    trial->files = find_input_files(trial->build.model, trial->options->run.input_files, folder);
    trial->inputs = read_inputs(trial->build, trial->files);
}

static Tensor **read_expected_outputs(Ports ports, const char *folder) {
    Tensor **expected = NEW_ARRAY(Tensor *, ports.count);
    int count = read_numbered_values(folder, "output", ports, expected);
    Integers numbers = file_numbers(folder, "output");
    FOR_EACH (number, numbers)
        if (number >= count)
            say(format("warning: %s is not checked, since the model has %d output%s",
                       numbered_path(folder, "output", number), count, plural(count)));
    return expected;
}

static int verify_case(const Options *options) {
    Strings names = list_folder(options->path);
    Strings sets = {0};
    FOR_EACH (name, names)
        if (starts_with(name, "test_data_set_"))
            PUSH(sets, path_join(options->path, name));
    if (options->run.data_folder)
        sets = (Strings){(const char **)&options->run.data_folder, 1, 1};
    if (!sets.count)
        fail("%s: there is no test_data_set_* folder to check against", options->path);
    Trial trial = build_for_data_sets(options, path_join(options->path, "model.onnx"), sets);
    Runner runner = build_runner_for(trial.build.bundle, &options->run);
    Trial first_failed = {0};
    int differing = 0;
    FOR_EACH (folder, sets) {
        trial.expected = read_expected_outputs(graph_of(trial.build)->outputs, folder);
        read_data_set(&trial, folder);
        trial.actual = run_once(&runner, trial.inputs, options->run.driver_flags);
        allow_for_four_bits(&trial, path_name(folder));
        first_failed = differing ? first_failed : trial;
        differing += compare_outputs(&trial, path_name(folder), trial.actual, trial.expected).count;
    }
    if (differing)
        explain(explain_against_data, &first_failed);
    return differing;
}

static int verify_against_unoptimized(const Options *options) {
    const char *folder = options->run.data_folder;
    Trial trial = build_for_data_sets(options, options->path, (Strings){&folder, 1, 1});
    read_data_set(&trial, folder);
    Runner runner = build_runner_for(trial.build.bundle, &options->run);
    trial.actual = run_once(&runner, trial.inputs, options->run.driver_flags);
    trial.expected = run_reference(&trial);
    allow_for_four_bits(&trial, "against -O0");
    int differing = compare_outputs(&trial, "against -O0", trial.actual, trial.expected).count;
    if (differing)
        explain(explain_against_reference, &trial);
    return differing;
}

void command_verify(const Options *options) {
    int differing =
        is_folder(options->path) ? verify_case(options) : verify_against_unoptimized(options);
    if (differing)
        fail("%s: %d output%s differ%s", options->path, differing, plural(differing),
             differing == 1 ? "s" : "");
}
