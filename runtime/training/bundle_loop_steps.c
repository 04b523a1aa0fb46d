// The context, and the steps and the validation that the loop takes with it.
#include "runtime/core/bundle_scalar.h"
#include "runtime/training/bundle_checkpoint.h"
#include "runtime/training/bundle_loop.h"

#include <math.h>

void loop_expect(const bundle_context *context, bundle_status status) {
    if (status != BUNDLE_OK)
        loop_stop(1, "%s", bundle_error(context));
}

bundle_context *loop_create_context(const Loop *loop) {
    static char message[4096];
    bundle_options options = loop->options.context;
    options.message = message;
    options.message_bytes = sizeof message;
    options.max_dims = loop->dims;
    options.shards = loop->options.sync == SYNC_STEP && loop->shards > 1 ? loop->shards : 0;
    bundle_context *context;
    if (bundle_create(&context, &options) != BUNDLE_OK)
        loop_stop(1, "%s", message);
    if (bundle_set_settings(context, &loop->options.settings) != BUNDLE_OK)
        loop_stop(2, "%s", bundle_error(context));
    return context;
}

// After a failure, moves the parameters and moments to a context with a larger pool, if that helps.
static bool grow_pool(Loop *loop, bundle_status status) {
    const int64_t wanted = (int64_t)bundle_pool_bytes_wanted(loop->context);
    if (status != BUNDLE_ERROR_POOL || wanted > loop->options.max_memory)
        return false;
    loop->options.context.pool_bytes = (size_t)min_int(2 * wanted, loop->options.max_memory);
    bundle_context *larger = loop_create_context(loop);
    float *values = loop_allocate((size_t)bundle_flat_count(larger, BUNDLE_VALUE), sizeof *values);
    for (int k = 0; k <= bundle_describe_training()->moment_count; k++) {
        const bundle_aspect aspect =
            k ? (bundle_aspect)(BUNDLE_FIRST_MOMENT + k - 1) : BUNDLE_VALUE;
        loop_expect(loop->context, bundle_read_flat(loop->context, aspect, values));
        loop_expect(larger, bundle_write_flat(larger, aspect, values));
    }
    free(values);
    const bundle_progress progress = {.steps = bundle_get_progress(loop->context).steps};
    loop_expect(larger, bundle_set_progress(larger, &progress));
    bundle_destroy(loop->context);
    loop->context = larger;
    return true;
}

// ---- Steps

static const bundle_tensor *fetch_examples(void *state, int64_t first, int64_t count) {
    Loop *loop = state;
    return loop_gather_batch(&loop->examples, loop->order + loop->first_example + first, count);
}

bundle_batch loop_batch_of(Loop *loop, int64_t step) {
    loop->first_example = step % loop->steps_per_epoch * loop->batch;
    return (bundle_batch){.count = min_int(loop->batch, loop->used_count - loop->first_example),
                          .full_count = loop->batch,
                          .unit = loop->unit,
                          .most = loop->micro_batch,
                          .fetch = fetch_examples,
                          .state = loop};
}

bundle_status loop_compute(Loop *loop, int64_t step, int64_t first, int64_t stop,
                           bundle_result *update) {
    const bundle_batch batch = loop_batch_of(loop, step);
    bundle_discard_gradients(loop->context);
    bundle_status status =
        bundle_set_progress(loop->context, &(bundle_progress){.steps = step, .examples = first});
    for (int64_t at = first; status == BUNDLE_OK && at < stop; at += batch.most) {
        const int64_t count = min_int(batch.most, stop - at);
        const bundle_tensor *tensors = fetch_examples(loop, at, count);
        status = update && at + count == stop
                     ? bundle_train_step_tensors(loop->context, tensors, update)
                     : bundle_accumulate_tensors(loop->context, tensors, NULL);
    }
    return grow_pool(loop, status) ? loop_compute(loop, step, first, stop, update) : status;
}

void loop_record(Loop *loop, int64_t step, const bundle_result *result) {
    const int64_t epoch = step / loop->steps_per_epoch + 1;
    const float row[HISTORY_COLUMNS] = {(float)epoch,
                                        (float)result->loss,
                                        (float)result->terms,
                                        (float)result->correct,
                                        (float)result->gradient_norm,
                                        (float)result->learning_rate,
                                        NAN,
                                        NAN};
    memcpy(loop->extras.history + step * HISTORY_COLUMNS, row, sizeof row);
}

int64_t loop_step_together(Loop *loop, int64_t first, int64_t limit) {
    const bundle_batch batch = loop_batch_of(loop, first);
    bundle_result result = {0};
    const bundle_status status = loop->shards > 1
                                     ? bundle_train_shards(loop->context, &batch, &result)
                                     : loop_compute(loop, first, 0, batch.count, &result);
    if (grow_pool(loop, status))
        return loop_step_together(loop, first, limit);
    if (status != BUNDLE_OK)
        loop_give_up(loop, first, status, true);
    loop_record(loop, first, &result);
    return first + 1;
}

// ---- Validation

// The held-out examples are cut into shards too, so the sums do not depend on the processes.
static bundle_status evaluate_shard(Loop *loop, int64_t shard, bundle_progress *sums) {
    const int64_t parts = (loop->held_count + loop->micro_batch - 1) / loop->micro_batch;
    *sums = (bundle_progress){0};
    for (int64_t part = parts * shard / loop->shards; part < parts * (shard + 1) / loop->shards;
         part++) {
        const int64_t at = loop->training_count + part * loop->micro_batch;
        const int64_t count = min_int(loop->micro_batch, loop->examples.count - at);
        bundle_result result;
        const bundle_status status = bundle_evaluate_tensors(
            loop->context, loop_gather_batch(&loop->examples, loop->split + at, count), &result);
        if (status != BUNDLE_OK)
            return grow_pool(loop, status) ? evaluate_shard(loop, shard, sums) : status;
        sums->loss += result.terms ? result.loss * (double)result.terms : 0;
        sums->terms += result.terms;
        sums->correct += result.correct;
    }
    return BUNDLE_OK;
}

void loop_validate(Loop *loop, int64_t step) {
    const int processes = loop_job->process_count;
    bundle_progress *sums = loop_allocate((size_t)loop->shards, sizeof *sums);
    for (int64_t shard = bundle_share_start(loop->shards, loop_job->rank, processes);
         shard < bundle_share_start(loop->shards, loop_job->rank + 1, processes); shard++) {
        const bundle_status status = evaluate_shard(loop, shard, &sums[shard]);
        if (status != BUNDLE_OK)
            loop_give_up(loop, step, status, processes == 1);
    }
    loop_expect_arrival(bundle_gather_shares(loop_job, sums, loop->shards, sizeof *sums));
    for (int64_t shard = 1; shard < loop->shards; shard++) {
        sums->loss += sums[shard].loss;
        sums->terms += sums[shard].terms;
        sums->correct += sums[shard].correct;
    }
    float *row = loop->extras.history + step * HISTORY_COLUMNS;
    row[HISTORY_VALIDATION_LOSS] = (float)(sums->loss / (double)sums->terms);
    if (bundle_describe_training()->has_accuracy)
        row[HISTORY_VALIDATION_ACCURACY] = (float)((double)sums->correct / (double)sums->terms);
    free(sums);
}
