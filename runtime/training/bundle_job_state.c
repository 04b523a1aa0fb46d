// The parameters and moments of a whole job: as flat arrays, and in checkpoints.
//
// Between steps, the slots of gradients and of sums hold nothing. Process 0 lays the whole moments
// out in those two, so saving and loading need no more memory, and the file is an ordinary one.
#include "runtime/training/bundle_exchange.h"

#include <stdlib.h>

int64_t bundle_flat_count(const bundle_context *context, bundle_aspect aspect) {
    const bundle_training_program *program = &bundle_compiled_training;
    const int moment = (int)aspect - BUNDLE_FIRST_MOMENT;
    if (!context || moment < -BUNDLE_FIRST_MOMENT || moment >= program->info.moment_count)
        return 0;
    return moment < 0 ? program->total_count
                      : program->learned_count - context->trainer.absent_moments;
}

bundle_status bundle_read_flat(bundle_context *context, bundle_aspect aspect, float *values) {
    if (!context || !values)
        return BUNDLE_ERROR_ARGUMENT;
    if (aspect == BUNDLE_GRADIENT && !context->trainer.has_sums)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "no gradient has been accumulated");
    return bundle_fetch_span(context, (int)aspect, values,
                             (Span){0, bundle_flat_count(context, aspect)});
}

bundle_status bundle_write_flat(bundle_context *context, bundle_aspect aspect,
                                const float *values) {
    if (!context || !values)
        return BUNDLE_ERROR_ARGUMENT;
    context->trainer.has_sums |= aspect == BUNDLE_GRADIENT;
    return bundle_store_span(context, (int)aspect, values,
                             (Span){0, bundle_flat_count(context, aspect)});
}

// ---- Moments, between their owners and process 0

static int whole_moment_slot(int moment) {
    return moment ? SLOT_SUMS : SLOT_GRADIENTS;
}

static bundle_status move_cells(bundle_context *run, int moment, int bucket, int owner,
                                bool collects) {
    Exchange *exchange = run->trainer.exchange;
    bundle_transport *transport = exchange->transport;
    const Span cells = learned_part(bundle_cells_of(exchange, bucket, owner));
    const size_t bytes = span_bytes(cells);
    const bool owns = owner == transport->rank;
    if (!bytes || (!owns && transport->rank))
        return BUNDLE_OK;
    float *values = exchange->gradients + cells.first;
    const int64_t slice = run->slots[SLOT_FIRST_MOMENTS + moment] +
                          bundle_slice_start(exchange, bucket) * (int64_t)sizeof(float);
    const int peer = owns ? 0 : owner;
    if (owns && collects)
        TRY(bundle_read(run, slice, (int64_t)bytes, values));
    if (owner)
        TRY(bundle_relay(run, owns == collects
                                  ? bundle_send(transport, peer, 0, values, bytes)
                                  : bundle_receive(transport, peer, 0, values, bytes)));
    return owns && !collects ? bundle_write(run, slice, (int64_t)bytes, values) : BUNDLE_OK;
}

// Each moment passes through the host's gradients, so the one that lies there is collected last.
static bundle_status move_moments(bundle_context *run, bool collects) {
    Exchange *exchange = run->trainer.exchange;
    const int count = bundle_compiled_training.info.moment_count;
    const Span whole = {0, exchange->transport->rank ? 0 : bundle_compiled_training.learned_count};
    for (int i = 0; i < count; i++) {
        const int moment = collects ? count - 1 - i : i;
        if (!collects)
            TRY(bundle_fetch_span(run, whole_moment_slot(moment), exchange->gradients, whole));
        for (int bucket = 0; bucket < exchange->bucket_count; bucket++)
            for (int owner = 0; owner < exchange->transport->process_count; owner++)
                TRY(move_cells(run, moment, bucket, owner, collects));
        if (collects)
            TRY(bundle_store_span(run, whole_moment_slot(moment), exchange->gradients, whole));
    }
    return BUNDLE_OK;
}

// ---- Checkpoints

typedef bundle_status FileAction(bundle_context *, const char *, const bundle_extras *);

static bundle_status with_whole_moments(bundle_context *run, FileAction *action, const char *path,
                                        const bundle_extras *extras) {
    const int64_t absent = run->trainer.absent_moments;
    int64_t *moments = run->slots + SLOT_FIRST_MOMENTS;
    const int64_t slices[] = {moments[0], moments[1]};
    run->trainer.absent_moments = 0;
    for (int i = 0; i < 2; i++)
        moments[i] = run->slots[whole_moment_slot(i)];
    const bundle_status status = action(run, path, extras);
    for (int i = 0; i < 2; i++)
        moments[i] = slices[i];
    run->trainer.absent_moments = absent;
    return status;
}

// Process 0 does it, and all get its status, its message and its number of steps.
static bundle_status act_for_all(bundle_context *run, FileAction *action, const char *path,
                                 const bundle_extras *extras) {
    int64_t outcome[2] = {0};
    if (!run->transport->rank) {
        outcome[0] = run->trainer.exchange ? with_whole_moments(run, action, path, extras)
                                           : action(run, path, extras);
        outcome[1] = run->trainer.progress.steps;
    }
    TRY(bundle_relay(run, bundle_broadcast(run->transport, outcome, sizeof outcome)));
    if (outcome[0])
        TRY(bundle_relay(run, bundle_broadcast(run->transport, run->message, sizeof run->message)));
    else
        run->trainer.progress.steps = outcome[1];
    return (bundle_status)outcome[0];
}

static bool is_alone(const bundle_context *context) {
    return !context || !context->transport || context->transport->process_count == 1;
}

bundle_status bundle_save_job(bundle_context *context, const char *path,
                              const bundle_extras *extras) {
    if (is_alone(context))
        return bundle_save_checkpoint(context, path, extras);
    if (context->trainer.exchange)
        TRY(move_moments(context, true));
    return act_for_all(context, bundle_save_checkpoint, path, extras);
}

static bundle_status broadcast_slot(bundle_context *run, int slot) {
    enum { CHUNK = 1 << 18 };
    const int64_t count = bundle_flat_count(run, (bundle_aspect)slot) * (int64_t)sizeof(float);
    const bool is_source = !run->transport->rank;
    char *chunk = malloc(CHUNK);
    bundle_status status =
        chunk ? BUNDLE_OK : FAIL_RUN(run, BUNDLE_ERROR_TRANSPORT, "out of memory");
    for (int64_t at = 0; !status && at < count; at += CHUNK) {
        const int64_t bytes = count - at < CHUNK ? count - at : CHUNK;
        status = is_source ? bundle_read(run, run->slots[slot] + at, bytes, chunk) : BUNDLE_OK;
        if (!status)
            status = bundle_relay(run, bundle_broadcast(run->transport, chunk, (size_t)bytes));
        if (!status && !is_source)
            status = bundle_write(run, run->slots[slot] + at, bytes, chunk);
    }
    free(chunk);
    return status;
}

bundle_status bundle_load_job(bundle_context *context, const char *path,
                              const bundle_extras *extras) {
    if (is_alone(context))
        return bundle_load_checkpoint(context, path, extras);
    const int moment_count = bundle_compiled_training.info.moment_count;
    // A file has nothing for the gaps between parameters, which must be zero.
    if (context->trainer.exchange && !context->transport->rank && moment_count == 2)
        TRY(bundle_clear(context, context->slots[SLOT_SUMS],
                         bundle_compiled_training.learned_count * (int64_t)sizeof(float)));
    TRY(act_for_all(context, bundle_load_checkpoint, path, extras));
    bundle_discard_gradients(context);
    TRY(broadcast_slot(context, SLOT_VALUES));
    if (context->trainer.exchange)
        return move_moments(context, false);
    for (int i = 0; i < moment_count; i++)
        TRY(broadcast_slot(context, SLOT_FIRST_MOMENTS + i));
    return BUNDLE_OK;
}
