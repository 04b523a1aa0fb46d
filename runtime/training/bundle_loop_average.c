// --sync average:K. Each process takes steps of its own, on its shard of each batch. After K steps
// the parameters become the mean of all. The moments stay each process's own.
#include "runtime/training/bundle_loop.h"

enum { TAG_PARAMETERS, TAG_MEANS };

// A shard may have no examples, or no label that counts. Its process then makes no update.
static bundle_result step_alone(Loop *loop, int64_t step) {
    const bundle_batch batch = loop_batch_of(loop, step);
    const int64_t first = bundle_shard_start(&batch, loop_job->rank, loop->shards);
    const int64_t stop = bundle_shard_start(&batch, loop_job->rank + 1, loop->shards);
    bundle_result result = {0};
    const bundle_status status = loop_compute(loop, step, first, stop, &result);
    if (status == BUNDLE_ERROR_NOT_FINITE &&
        loop_compute(loop, step, first, stop, NULL) == BUNDLE_OK) {
        if (!bundle_get_progress(loop->context).terms)
            return result;
        // Only the sum of the parts is not finite. This fails again, and says so.
        loop_give_up(loop, step, bundle_apply_gradients(loop->context, NULL), false);
    }
    if (status != BUNDLE_OK)
        loop_give_up(loop, step, status, false);
    return result;
}

typedef struct {
    int64_t first, count;
} Slice;

static Slice slice_of(int64_t count, int process) {
    const int64_t first = bundle_share_start(count, process, loop_job->process_count);
    return (Slice){first, bundle_share_start(count, process + 1, loop_job->process_count) - first};
}

// Each process sums one slice, in the order of the processes, and sends its mean to the others.
static void average(float *values, int64_t count) {
    const int processes = loop_job->process_count;
    const Slice own = slice_of(count, loop_job->rank);
    const size_t own_bytes = (size_t)own.count * sizeof(float);
    float *arrived = loop_allocate((size_t)processes, own_bytes);
    bundle_transfer *transfers = loop_allocate(2 * (size_t)processes, sizeof *transfers);
    for (int distance = 1; distance < processes; distance++) {
        const int peer = (loop_job->rank + distance) % processes;
        const Slice theirs = slice_of(count, peer);
        loop_job->receive(loop_job, &transfers[peer], peer, TAG_PARAMETERS,
                          arrived + peer * own.count, own_bytes);
        loop_job->send(loop_job, &transfers[processes + peer], peer, TAG_PARAMETERS,
                       values + theirs.first, (size_t)theirs.count * sizeof(float));
    }
    memcpy(arrived + loop_job->rank * own.count, values + own.first, own_bytes);
    loop_expect_arrival(bundle_await(loop_job, transfers, 2 * processes));
    for (int64_t i = 0; i < own.count; i++) {
        double sum = 0;
        for (int process = 0; process < processes; process++)
            sum += arrived[process * own.count + i];
        values[own.first + i] = (float)(sum / processes);
    }
    for (int distance = 1; distance < processes; distance++) {
        const int peer = (loop_job->rank + distance) % processes;
        const Slice theirs = slice_of(count, peer);
        loop_job->receive(loop_job, &transfers[peer], peer, TAG_MEANS, values + theirs.first,
                          (size_t)theirs.count * sizeof(float));
        loop_job->send(loop_job, &transfers[processes + peer], peer, TAG_MEANS, values + own.first,
                       own_bytes);
    }
    loop_expect_arrival(bundle_await(loop_job, transfers, 2 * processes));
    free(transfers);
    free(arrived);
}

// `results` has `count` for each process. The loss and the norm are means over the terms.
static bundle_result combined(const bundle_result *results, int64_t count) {
    bundle_result total = {0};
    for (int process = 0; process < loop_job->process_count; process++, results += count) {
        total.loss += results->loss * (double)results->terms;
        total.gradient_norm += results->gradient_norm * (double)results->terms;
        total.terms += results->terms;
        total.correct += results->correct;
        total.learning_rate = results->terms ? results->learning_rate : total.learning_rate;
    }
    total.loss /= total.terms ? (double)total.terms : 1;
    total.gradient_norm /= total.terms ? (double)total.terms : 1;
    return total;
}

int64_t loop_step_and_average(Loop *loop, int64_t first, int64_t limit) {
    const int64_t due = (first / loop->options.average_steps + 1) * loop->options.average_steps;
    const int64_t count = (due < limit ? due : limit) - first;
    bundle_result *results =
        loop_allocate((size_t)count * loop_job->process_count, sizeof *results);
    for (int64_t i = 0; i < count; i++)
        results[loop_job->rank * count + i] = step_alone(loop, first + i);

    const int64_t floats = bundle_flat_count(loop->context, BUNDLE_VALUE);
    float *values = loop_allocate((size_t)floats, sizeof *values);
    loop_expect(loop->context, bundle_read_flat(loop->context, BUNDLE_VALUE, values));
    average(values, floats);
    loop_expect(loop->context, bundle_write_flat(loop->context, BUNDLE_VALUE, values));
    loop_expect(loop->context,
                bundle_set_progress(loop->context, &(bundle_progress){.steps = first + count}));
    free(values);

    loop_expect_arrival(bundle_gather_all(loop_job, results, (size_t)count * sizeof *results));
    for (int64_t i = 0; i < count; i++) {
        const bundle_result total = combined(results + i, count);
        loop_record(loop, first + i, &total);
    }
    free(results);
    return first + count;
}
