// A part takes a batch in micro-batches, so that it works on one while later parts have another.
//
// The run function calls `turn` where a micro-batch has gone forwards, and would next wait for its
// outputs or its gradients to come back. The turn starts the next micro-batch, from within that
// call. So all go forwards in order, and then backwards from the last to the first: GPipe's
// schedule, without threads. What a waiting one still needs of the workspace lies in the stash.
#include "runtime/split/bundle_part.h"

#include "runtime/core/bundle_scalar.h"

#include <string.h>

#ifdef BUNDLE_TRAINS

_Static_assert((int)RESULT_COUNT == (int)PART_RESULTS, "a report has each result");
_Static_assert(sizeof(bundle_trainer) <= PART_TRAINER_BYTES, "an order has the trainer");

static int64_t begin_action(bundle_context *run, int64_t first_example) {
    memcpy(&run->trainer, part_of(run)->order->trainer, sizeof run->trainer);
    run->trainer.first_example += first_example;
    run->trainer.updated_lines =
        bundle_compiled_training.learned_count / (int64_t)(RESULT_BYTES / sizeof(float));
    return run->trainer.action;
}

static bundle_status add_results(bundle_context *run) {
    float lines[RESULT_COUNT][RESULT_BYTES / sizeof(float)];
    TRY(bundle_read(run, run->slots[SLOT_RESULTS], sizeof lines, lines));
    for (int i = 0; i < RESULT_COUNT; i++)
        part_of(run)->report->results[i] += lines[i][0];
    return BUNDLE_OK;
}

// The gradients add up behind the context's own sums, and the last brings the total back.
static bundle_status add_gradients(bundle_context *run) {
    Part *part = part_of(run);
    const bundle_training_program *program = &bundle_compiled_training;
    const int64_t behind = program->total_count * (int64_t)sizeof(float);
    if (part->count == 1 || begin_action(run, 0) != ACTION_BACKWARD)
        return BUNDLE_OK;
    if (!part->finished++)
        return bundle_copy(run, run->slots[SLOT_SUMS] + behind, run->slots[SLOT_GRADIENTS],
                           program->learned_count * (int64_t)sizeof(float));
    run->slots[SLOT_SUMS] += behind;
    const bundle_status status =
        bundle_act(run, part->finished < part->count ? ACTION_ADD_TO_SUMS : ACTION_ADD_SUMS, NULL);
    run->slots[SLOT_SUMS] -= behind;
    return status;
}

#define MAKES_OUTPUTS(run, first_example) (begin_action(run, first_example) == ACTION_RUN)
#define LABEL_PORTS (bundle_compiled_training.info.labels != NULL)

#else

#define MAKES_OUTPUTS(run, first_example) true
#define LABEL_PORTS 0
#define add_results(run) BUNDLE_OK
#define add_gradients(run) BUNDLE_OK

#endif

static bundle_tensor examples_of(bundle_tensor tensor, int64_t first, int64_t count) {
    if (!tensor.rank || tensor.shape[0] <= 0)
        return tensor;
    const int64_t skipped = bundle_tensor_bytes(&tensor) / tensor.shape[0] * first;
    tensor.data = POINTER(ADDRESS(tensor.data) + skipped);
    tensor.shape[0] = count;
    return tensor;
}

static bundle_status execute(bundle_context *run, const bundle_tensor *inputs) {
    run->inputs = inputs;
    run->backwards = part_of(run)->has_turned = false;
    memset(run->pool_blocks, 0,
           (size_t)bundle_compiled.pool_block_count * sizeof *run->pool_blocks);
    const bundle_status status = run->model->set->run(run);
    const bundle_status waited = bundle_target_wait(run);
    TRY(status != BUNDLE_OK ? status : waited);
    if (!part_of(run)->has_turned)
        TRY(add_results(run));
    return add_gradients(run);
}

static bundle_status run_next(bundle_context *run) {
    const bundle_info *info = &bundle_compiled.info;
    Part *part = part_of(run);
    const int64_t first = part->started++ * part->micro_batch;
    const bool makes_outputs = MAKES_OUTPUTS(run, first);
    memcpy(run->dims, part->order->dims, (size_t)info->dim_count * sizeof *run->dims);
    if (part->count == 1) {
        run->outputs = part->outputs;
        return execute(run, part->inputs);
    }
    if (makes_outputs && !part->cuts_outputs)
        return FAIL_RUN(run, BUNDLE_ERROR_SHAPE,
                        "the outputs do not list the examples, so a run takes one micro-batch");
    int64_t *count = &run->dims[part->batch_dim];
    *count = min_int(*count - first, part->micro_batch);
    bundle_tensor inputs[info->input_count + 1];
    bundle_tensor outputs[info->output_count + 1];
    for (int i = 0; i < info->input_count + LABEL_PORTS; i++)
        inputs[i] = examples_of(part->inputs[i], first, *count);
    for (int i = 0; makes_outputs && i < info->output_count; i++)
        outputs[i] = examples_of(part->outputs[i], first, *count);
    run->outputs = outputs;
    return execute(run, inputs);
}

bundle_status bundle_run_micro_batches(bundle_context *run) {
    Part *part = part_of(run);
    const int64_t examples = part->micro_batch ? part->order->dims[part->batch_dim] : 0;
    part->count = examples ? (examples - 1) / part->micro_batch + 1 : 1;
    part->started = part->finished = part->stashed_bytes = 0;
    while (part->started < part->count)
        TRY(run_next(run));
    return BUNDLE_OK;
}

static bool will_wait(const Part *part) {
    return part->started < part->count && part->started % WAVE;
}

bundle_status bundle_stash(bundle_context *run, int64_t from, int64_t bytes) {
    Part *part = part_of(run);
    if (!will_wait(part))
        return BUNDLE_OK;
    part->stashed_bytes += bytes;
    return bundle_read(run, from, bytes, part->stash + part->stashed_bytes - bytes);
}

bundle_status bundle_turn(bundle_context *run) {
    Part *part = part_of(run);
    const bool waits = will_wait(part);
    TRY(add_results(run));
    if (waits) {
        const bundle_tensor *inputs = run->inputs;
        bundle_tensor *outputs = run->outputs;
        bundle_pool_block blocks[bundle_compiled.pool_block_count + 1];
        memcpy(blocks, run->pool_blocks, sizeof blocks - sizeof *blocks);
        TRY(run_next(run));
        memcpy(run->pool_blocks, blocks, sizeof blocks - sizeof *blocks);
        run->inputs = inputs;
        run->outputs = outputs;
    }
    part->has_turned = true;
    part->has_waited = waits;
    return BUNDLE_OK;
}

bundle_status bundle_unstash(bundle_context *run, int64_t to, int64_t bytes) {
    Part *part = part_of(run);
    if (!part->has_waited)
        return BUNDLE_OK;
    part->stashed_bytes -= bytes;
    return bundle_write(run, to, bytes, part->stash + part->stashed_bytes);
}
