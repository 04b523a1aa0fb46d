#include "compiler/tools/divergence/probe.h"

#include "compiler/onnx/write/excerpt.h"
#include "compiler/tools/run/data.h"
#include "compiler/tools/run/runner.h"

#include <stdio.h>

enum { TEXT_BYTES = 1024 };

// Its results hold no pointers, since they outlive the probe's session.
typedef struct {
    const Experiment *experiment;
    const Model *excerpt;
    Strings judged;
    int position; // of the node to diagnose, or -1

    int wrong;
    char text[TEXT_BYTES], worst_input[TEXT_BYTES];
    bool only_magnifies, condition;
} Probe;

typedef struct {
    Ports ports;
    Tensor **tensors;
} Results;

// A state whose output is cut off becomes an input, which must start as the state did. Other inputs
// give NULL, and are seeded.
static Tensor *former_state(const Experiment *experiment, Port port) {
    FOR_EACH (state, experiment->states) {
        if (is_state(port) || !same_text(state.input, port.name))
            continue;
        Dims shape = {0};
        FOR_EACH (extent, state.empty_shape)
            dims_push(&shape, integer(extent));
        Type type = port.tensor->type;
        return literal(type, shape,
                       allocate((size_t)element_count(shape)->lo, (size_t)type_bytes(type)));
    }
    return NULL;
}

static Results run_excerpt(const Experiment *experiment, const Model *excerpt, bool is_reference,
                           Tensors fed) {
    CompileOptions options = is_reference ? experiment->reference : experiment->tested;
    options.name = options.name ? options.name : "model";
    options.dumped_stage = NULL;
    options.skips_validation = true;
    options.pairs_caches = false;
    options.state_pairs = (Strings){0};
    Strings outputs = output_names(excerpt);
    FOR_EACH (state, experiment->states)
        if (holds_text(outputs, state.output))
            PUSH(options.state_pairs, format("%s=%s", state.input, state.output));
    Model *model = NEW(Model);
    *model = (Model){.proto = excerpt->proto, .path = excerpt->path};
    Compiled compiled = compile_model(model, &options);

    const Graph *graph = graph_of(compiled);
    Tensor **inputs = read_inputs(compiled, experiment->files);
    FOR_EACH (port, graph->inputs)
        if (!inputs[port_index])
            inputs[port_index] = former_state(experiment, port);
    FOR_EACH (tensor, fed)
        inputs[graph->inputs.count - fed.count + tensor_index] = tensor;
    Runner runner = build_runner(compiled.bundle);
    runner.is_quiet = true;
    return (Results){graph->outputs, run_once(&runner, inputs, experiment->driver_flags)};
}

static int port_named(Results results, const char *name) {
    FOR_EACH (port, results.ports)
        if (same_text(port.name, name))
            return port_index;
    fail_as(FAILURE_BUG, "an excerpt lacks its output '%s'", name);
}

static Verdict judge(const Experiment *experiment, Results actual, Results expected,
                     const char *name) {
    Tolerance tolerance = experiment->tolerance;
    tolerance.forgives_rounding = !holds_text(experiment->strict, name);
    int first = port_named(actual, name);
    return compare_values(actual.ports.at + first, value_width(actual.ports, first),
                          actual.tensors + first, expected.tensors + port_named(expected, name),
                          tolerance);
}

static void examine_inputs(Probe *it, Results actual, Results expected) {
    const Experiment *experiment = it->experiment;
    Tensors fed = {0};
    double worst = 0;
    for (int i = 0; i < it->wrong; i++) {
        const char *name = it->judged.at[i];
        Verdict verdict = judge(experiment, actual, expected, name);
        if (verdict.error > worst)
            snprintf(it->worst_input, TEXT_BYTES, "'%s': %s", name, verdict.text);
        worst = MAX(worst, verdict.error);
        int port = port_named(actual, name);
        actual.tensors[port]->name = name;
        if (verdict.error > 0 && actual.ports.at[port].role == ROLE_TENSOR)
            PUSH(fed, actual.tensors[port]);
    }
    if (!fed.count)
        return;
    const char *output = LAST(it->judged);
    Model *node = feed_node(it->excerpt, it->position, fed, output);
    it->only_magnifies =
        judge(experiment, actual, run_excerpt(experiment, node, true, fed), output).passes;
}

static void compare_builds(void *context) {
    Probe *it = context;
    Results actual = run_excerpt(it->experiment, it->excerpt, false, (Tensors){0});
    Results expected = run_excerpt(it->experiment, it->excerpt, true, (Tensors){0});
    FOR_EACH (name, it->judged) {
        Verdict verdict = judge(it->experiment, actual, expected, name);
        if (verdict.passes)
            continue;
        it->wrong = name_index;
        snprintf(it->text, TEXT_BYTES, "%s", verdict.text);
        break;
    }
    if (it->position >= 0 && it->wrong == it->judged.count - 1)
        examine_inputs(it, actual, expected);
}

Diagnosis diagnose(const Experiment *experiment, const Model *excerpt, int position,
                   Strings judged) {
    Probe it = {experiment, excerpt, judged, position, .wrong = -1};
    const Failure *failure = attempt_in_own_session(compare_builds, &it);
    if (failure)
        return (Diagnosis){{PROBE_FAILED, -1, format("%s", failure->message)}};
    return (Diagnosis){
        {it.wrong < 0 ? PROBE_AGREES : PROBE_DIFFERS, it.wrong, format("%s", it.text)},
        *it.worst_input ? format("%s", it.worst_input) : NULL,
        it.only_magnifies};
}

Finding probe(const Experiment *experiment, const Model *excerpt, Strings judged) {
    return diagnose(experiment, excerpt, -1, judged).finding;
}

static void read_condition(void *context) {
    Probe *it = context;
    const Tensor *result = run_excerpt(it->experiment, it->excerpt, true, (Tensors){0}).tensors[0];
    ASSERT(result->type == TYPE_BOOL && static_count(result) == 1);
    it->condition = scalar_read(TYPE_BOOL, result->data, 0).whole;
}

bool probe_condition(const Experiment *experiment, const Model *excerpt) {
    Probe it = {experiment, excerpt};
    in_own_session(read_condition, &it);
    return it.condition;
}
