#include "compiler/tools/quantize/errors.h"

#include "compiler/onnx/write/excerpt.h"
#include "compiler/support/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

double relative_error(OutputError error) {
    return error.squared_errors > 0 ? sqrt(error.squared_errors / error.squares) : 0;
}

static void compare_row(OutputError *error, const Tensor *actual, const Tensor *expected,
                        int64_t first, int64_t count) {
    const Tensor *tensors[] = {actual, expected};
    int64_t best[2] = {0};
    double largest[2] = {-INFINITY, -INFINITY};
    for (int64_t i = first; i < first + count; i++) {
        double values[2];
        for (int side = 0; side < 2; side++) {
            values[side] = scalar_read(tensors[side]->type, tensors[side]->data, i).real;
            best[side] = values[side] > largest[side] ? i : best[side];
            largest[side] = fmax(values[side], largest[side]);
        }
        if (!isfinite(values[1]))
            continue;
        double difference = isnan(values[0]) ? INFINITY : values[0] - values[1];
        error->squared_errors += difference * difference;
        error->squares += values[1] * values[1];
    }
    error->choices += count > 1;
    error->changed_choices += best[0] != best[1];
}

static void compare_output(OutputError *error, const Tensor *actual, const Tensor *expected) {
    if (!dims_equal(actual->shape, expected->shape)) {
        error->changed_shapes++;
        return;
    }
    int64_t count = static_count(expected);
    int64_t row = expected->shape.rank > 1 ? expected->shape.at[expected->shape.rank - 1]->lo : 1;
    for (int64_t i = 0; error->is_float && i < count; i += row)
        compare_row(error, actual, expected, i, row);
    for (int64_t i = 0; !error->is_float && i < count; i++) {
        error->choices++;
        error->changed_choices += scalar_read(actual->type, actual->data, i).whole !=
                                  scalar_read(expected->type, expected->data, i).whole;
    }
}

// The model's own outputs, except sequences and state.
static OutputErrors no_errors(const Model *model, const ExampleProgram *program) {
    OutputErrors errors = {0};
    Strings names = output_names(model);
    Ports ports = passed_ports(program->outputs);
    FOR_EACH (port, ports)
        if (port.role == ROLE_TENSOR && holds_text(names, port.name))
            PUSH(errors, (OutputError){port.name, is_float(port.tensor->type)});
    return errors;
}

typedef struct {
    const ExampleProgram *reference;
    ExampleProgram tested;
    Stretch batch;
    Tensor **expected;
    OutputErrors errors; // to which the next run adds
} Comparison;

static void compare_run(void *context) {
    const Comparison *it = context;
    Tensor **actual = run_batch(&it->tested, it->batch);
    FOR_EACH (error, it->errors) {
        // Its shape belongs to an outer session.
        Tensor expected = *output_named(it->reference, it->expected, error.name);
        for (int axis = 0; axis < expected.shape.rank; axis++)
            expected.shape.at[axis] = integer(expected.shape.at[axis]->lo);
        compare_output(&it->errors.at[error_index], output_named(&it->tested, actual, error.name),
                       &expected);
    }
}

static void compare_batch(Stretch batch, void *context) {
    Comparison *it = context;
    it->batch = batch;
    it->expected = run_batch(it->reference, batch);
    compare_run(it);
}

OutputErrors measure_errors(const Model *model, Model *quantized, const Calibration *calibration) {
    const Examples *examples = calibration->program.examples;
    if (!examples->held_out.count)
        return (OutputErrors){0};
    Comparison it = {&calibration->program, build_for_examples(examples, quantized),
                     .errors = no_errors(model, &calibration->program)};
    for_each_batch(examples, examples->held_out, "measuring the error", compare_batch, &it);
    return it.errors;
}

typedef struct {
    Comparison comparison;
    Layers layers;
    OutputErrors *errors; // for each layer
} Ranking;

static void rank_on_batch(Stretch batch, void *context) {
    Ranking *ranking = context;
    Comparison *it = &ranking->comparison;
    it->batch = batch;
    it->expected = run_batch(it->reference, batch);
    FOR_EACH (layer, ranking->layers) {
        show_progress("finding the costliest layers: %d of %d", layer_index + 1,
                      ranking->layers.count);
        it->tested.layer = layer_index;
        it->errors = ranking->errors[layer_index];
        if (!layer->stays_float)
            in_own_session(compare_run, it);
    }
}

// For integers, the share that has changed stands for the square. Another shape is all error.
static double squared_error(OutputError error) {
    if (error.changed_shapes)
        return 1;
    return error.is_float ? pow(relative_error(error), 2)
                          : (double)error.changed_choices / (double)MAX(error.choices, 1);
}

static double joint_error(OutputErrors errors) {
    double squares = 0;
    FOR_EACH (error, errors)
        squares += squared_error(error);
    return sqrt(squares / MAX(errors.count, 1));
}

static int compare_costs(const void *first, const void *second) {
    const Layer *a = *(const Layer *const *)first;
    const Layer *b = *(const Layer *const *)second;
    return a->cost != b->cost ? (a->cost < b->cost ? 1 : -1) : strcmp(a->name, b->name);
}

Layers rank_layers(const Model *model, Layers layers, const Calibration *calibration) {
    const Examples *examples = calibration->program.examples;
    Ranking ranking = {{&calibration->program,
                        build_for_examples(examples, switched_model(model, layers, calibration))},
                       layers,
                       NEW_ARRAY(OutputErrors, layers.count)};
    for (int i = 0; i < layers.count; i++)
        ranking.errors[i] = no_errors(model, &calibration->program);
    for_each_batch(examples, examples->ranking, "ranking the layers", rank_on_batch, &ranking);
    Layers ranked = {NEW_ARRAY(Layer *, layers.count), 0, layers.count};
    FOR_EACH (layer, layers) {
        layer->cost = joint_error(ranking.errors[layer_index]);
        if (!layer->stays_float)
            PUSH(ranked, layer);
    }
    qsort((void *)ranked.at, (size_t)ranked.count, sizeof(Layer *), compare_costs);
    return ranked;
}
