#include "compiler/tools/quantize/examples.h"

#include "compiler/support/terminal.h"
#include "compiler/tools/run/data.h"
#include "compiler/tools/train/sizes.h"
#include "runtime/training/bundle_npy.h"

#include <inttypes.h>

// Plain data, which the session of a batch may read.
static NpyArray *open_array(const char *path) {
    Bytes file = read_file(path);
    NpyArray *array = NEW(NpyArray);
    const char *fault = view_npy(file.at, file.count, array);
    if (fault || !array->rank)
        fail("%s: %s", path, fault ? fault : "its first axis must count the examples");
    if (array->is_big_endian || array->is_column_major)
        array->data = decode_npy(file)->data;
    return array;
}

static int64_t example_bytes(const NpyArray *array) {
    int64_t bytes = type_bytes(type_from_number(array->type));
    for (int axis = 1; axis < array->rank; axis++)
        bytes *= array->shape[axis];
    return bytes;
}

// Each batch starts a process, so a small model takes many examples at a time.
static int64_t wanted_batch(const Model *model, int64_t input_bytes) {
    enum { BUDGET = 16 << 20, ACTIVATIONS_FOR_INPUT = 64, MOST = 32 };
    int64_t bytes = (int64_t)model->file.count + ACTIVATIONS_FOR_INPUT * input_bytes;
    return model->data_files.count ? 1 : MAX(MIN(BUDGET / bytes, MOST), 1);
}

static void fit_batch(Examples *examples, Port port, const char *path) {
    const NpyArray *array = table_get_named(&examples->arrays, port.name);
    if (port.role != ROLE_TENSOR)
        unsupported("input '%s' is no tensor of numbers, so a .npy file cannot hold its examples",
                    port.name);
    if (!array) // it is no state either
        fail_as(FAILURE_USAGE, "give the examples of input '%s' as -i %s=FILE.npy", port.name,
                port.name);
    Type type = type_from_number(array->type);
    if (type != port.tensor->type)
        fail("%s holds %s, but input '%s' takes %s", path, type_name(type), port.name,
             type_name(port.tensor->type));
    const Expr *first =
        array->rank > port.tensor->shape.rank ? integer(1) : port.tensor->shape.at[0];
    examples->least_batch = MAX(examples->least_batch, first->lo);
    examples->batch = MAX(MIN(examples->batch, first->hi), examples->least_batch);
}

static void divide_examples(Examples *examples, int64_t count, double validation, int64_t few) {
    int64_t least = examples->least_batch;
    int64_t held = round_up(held_out_count(count, validation), least);
    if (count - held < least)
        fail("%" PRId64 " example%s too few: a run takes %" PRId64 ", and %" PRId64
             " would be held out; give more, or --validate 0",
             count, count == 1 ? " is" : "s are", least, held);
    examples->calibrating = (Stretch){0, (count - held) / least * least};
    examples->held_out = (Stretch){count - held, held};
    examples->ranking = (Stretch){0, MIN(round_up(few, least), examples->calibrating.count)};
}

Examples open_examples(Model *model, CompileOptions options, const RunOptions *run,
                       double validation) {
    InputFiles files = find_input_files(model, run->input_files, NULL);
    if (!files.count)
        fail_as(FAILURE_USAGE, "give examples for each input, as -i NAME=FILE.npy");
    Examples examples = {.driver_flags = run->driver_flags, .least_batch = 1};
    PUSH(examples.driver_flags, "--skip-weights-check");
    int64_t count = 0;
    int64_t bytes = 0;
    FOR_EACH (file, files) {
        const NpyArray *array = open_array(file.path);
        if (file_index && array->shape[0] != count)
            fail("%s has %" PRId64 " examples, but %s has %" PRId64, file.path, array->shape[0],
                 files.at[0].path, count);
        count = array->shape[0];
        bytes += example_bytes(array);
        table_set_named(&examples.arrays, file.input, array);
    }
    int64_t wanted = examples.batch = wanted_batch(model, bytes);
    fit_to_examples(&options, model, files, (Batching){.batch = wanted, .validation = validation});
    options.name = "model";
    examples.options = options;
    Ports ports = passed_ports(import_with_state(model, &options)->inputs);
    FOR_EACH (port, ports)
        if (table_get_named(&examples.arrays, port.name) ||
            !holds_text(options.fed_inputs, port.name))
            fit_batch(&examples, port, path_of_input(files, port.name));
    divide_examples(&examples, count, validation, MAX(wanted, 2));
    return examples;
}

ExampleProgram build_for_examples(const Examples *examples, Model *model) {
    Compiled compiled = compile(model, &examples->options);
    ExampleProgram program = {examples, build_runner(compiled.bundle), graph_of(compiled)->outputs};
    program.runner.is_quiet = program.runner.shows_no_progress = true;
    return program;
}

static Tensor *batch_of(const NpyArray *array, int rank, Stretch batch) {
    Dims shape = array->rank > rank ? NO_DIMS : DIMS(integer(batch.count));
    for (int axis = 1; axis < array->rank; axis++)
        dims_push(&shape, integer(array->shape[axis]));
    return literal(type_from_number(array->type), shape,
                   array->data + batch.first * example_bytes(array));
}

Tensor **run_batch(const ExampleProgram *program, Stretch batch) {
    Ports ports = program->runner.bundle->executable->graph->inputs;
    Tensor **inputs = NEW_ARRAY(Tensor *, ports.count);
    FOR_EACH (port, ports) {
        const NpyArray *array = table_get_named(&program->examples->arrays, port.name);
        if (array)
            inputs[port_index] = batch_of(array, port.tensor->shape.rank, batch);
        else if (same_text(port.name, LAYER_INPUT))
            inputs[port_index] = literal(TYPE_I64, NO_DIMS, &program->layer);
    }
    return run_once(&program->runner, inputs, program->examples->driver_flags);
}

const Tensor *output_named(const ExampleProgram *program, Tensor *const *outputs,
                           const char *name) {
    FOR_EACH (port, program->outputs)
        if (port.role == ROLE_TENSOR && same_text(port.name, name))
            return outputs[port_index];
    return NULL;
}

typedef struct {
    void (*visit)(Stretch batch, void *context);
    void *context;
    Stretch batch;
} Visit;

static void visit_batch(void *argument) {
    const Visit *it = argument;
    it->visit(it->batch, it->context);
}

void for_each_batch(const Examples *examples, Stretch stretch, const char *doing,
                    void (*visit)(Stretch batch, void *context), void *context) {
    for (int64_t done = 0; stretch.count - done >= examples->least_batch; done += examples->batch) {
        show_progress("%s: example %" PRId64 " of %" PRId64, doing, done + 1, stretch.count);
        Stretch batch = {stretch.first + done, MIN(examples->batch, stretch.count - done)};
        in_own_session(visit_batch, &(Visit){visit, context, batch});
    }
    clear_progress();
}
