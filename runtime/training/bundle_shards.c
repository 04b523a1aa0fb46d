// A step of several shards. bundle_exchange.h says who holds what.
//
// 1. Each process computes its shards. During the last one's backward pass, a bucket leaves for
//    its owners as soon as its parameters have their gradients.
// 2. Each adds up its own cells. All then learn every shard's loss, and the squares in its cells.
// 3. If those are finite, each updates its cells, and sends the new values to all.
//
// A process whose shard fails still sends, so that the others reach point 2 and hear of it.
#include "runtime/training/bundle_exchange.h"

#include "runtime/core/bundle_scalar.h"

#include <string.h>

int64_t bundle_shard_start(const bundle_batch *batch, int64_t shard, int64_t shards) {
    return min_int(batch->full_count / batch->unit * shard / shards * batch->unit, batch->count);
}

// The inner loops have a fixed length, so that compilers vectorise them at -O2.
static void add_floats(float *restrict to, const float *restrict from, int64_t count) {
    for (int64_t line = 0; line < count; line += LINE_FLOATS)
        for (int i = 0; i < LINE_FLOATS; i++)
            to[line + i] += from[line + i];
}

// A float's square is exact as a double, so a compiler that fuses these operations changes nothing.
static double sum_of_squares(const float *values, Span span) {
    double lanes[LINE_FLOATS] = {0};
    for (int64_t line = span.first; line < span.stop; line += LINE_FLOATS)
        for (int i = 0; i < LINE_FLOATS; i++)
            lanes[i] += (double)values[line + i] * values[line + i];
    double sum = 0;
    for (int i = 0; i < LINE_FLOATS; i++)
        sum += lanes[i];
    return sum;
}

// ---- Messages. Their tag is the bucket's number.

static void send_span(Exchange *exchange, int peer, int bucket, const float *array, Span span) {
    if (span_bytes(span))
        exchange->transport->send(exchange->transport, &exchange->sends[exchange->send_count++],
                                  peer, bucket, array + span.first, span_bytes(span));
}

static bundle_transfer *receives_of(const Exchange *exchange, int bucket) {
    return exchange->receives + (int64_t)bucket * exchange->summand_count;
}

// Each process starts with the next one, so that they do not all send to one at once.
static int peer_after(const Exchange *exchange, int distance) {
    return (exchange->transport->rank + distance) % exchange->transport->process_count;
}

// MPI moves data only while it is being called, and only a little in each call.
static void keep_moving(Exchange *exchange) {
    enum { LOOKS = 16 };
    bundle_transport *transport = exchange->transport;
    const int receive_count = exchange->bucket_count * exchange->summand_count;
    for (int looks = 0; exchange->send_count && looks < LOOKS;) {
        const bool sends = exchange->sends_done < exchange->send_count;
        int *done = sends ? &exchange->sends_done : &exchange->receives_done;
        if (!sends && *done == receive_count)
            return;
        bundle_transfer *oldest = (sends ? exchange->sends : exchange->receives) + *done;
        if (!oldest->is_pending || transport->wait(transport, oldest, 0))
            ++*done;
        else
            looks++;
    }
}

static bundle_status finish_messages(bundle_context *run, Exchange *exchange) {
    const int send_count = exchange->send_count;
    exchange->send_count = exchange->sends_done = exchange->receives_done = 0;
    TRY(bundle_relay(run, bundle_await(exchange->transport, exchange->receives,
                                       exchange->bucket_count * exchange->summand_count)));
    return bundle_relay(run, bundle_await(exchange->transport, exchange->sends, send_count));
}

// ---- This process's shards

static void expect_summands(Exchange *exchange) {
    bundle_transport *transport = exchange->transport;
    for (int bucket = 0; bucket < exchange->bucket_count; bucket++) {
        const size_t bytes = span_bytes(bundle_cells_of(exchange, bucket, transport->rank));
        for (int i = 0; bytes && i < exchange->summand_count; i++) {
            const Summand *it = &exchange->summands[i];
            if (it->process != transport->rank)
                transport->receive(transport, receives_of(exchange, bucket) + i, it->process,
                                   bucket, it->values + bundle_slice_start(exchange, bucket),
                                   bytes);
        }
    }
}

// Takes one bucket of a shard's gradient into the tree. A statistic's gradient is its next value,
// and what is added up is each shard's share of the change.
static bundle_status finish_bucket(bundle_context *run, Exchange *exchange, int bucket) {
    const Span all = bundle_cells(exchange, bucket, (Span){0, exchange->shards});
    const int64_t learned_stop = learned_part(all).stop;
    float *gradients = exchange->gradients;
    exchange->unready[bucket] = 0;
    TRY(bundle_fetch_span(run, SLOT_GRADIENTS, gradients, all));
    if (exchange->has_earlier_parts)
        add_floats(gradients + all.first, exchange->earlier_parts + all.first,
                   learned_stop - all.first);
    for (int64_t i = learned_stop; i < all.stop; i++)
        gradients[i] = (gradients[i] - exchange->values[i]) * exchange->share;
    if (exchange->share == 0)
        memset(gradients + all.first, 0, span_bytes(all));
    const int kept = exchange->held_count - exchange->join_count;
    for (int i = exchange->held_count - 1; i >= kept; i--)
        add_floats(gradients + all.first, exchange->held[i] + all.first, all.stop - all.first);
    if (!exchange->is_last) {
        memcpy(exchange->held[kept] + all.first, gradients + all.first, span_bytes(all));
        return BUNDLE_OK;
    }
    for (int distance = 1; distance < exchange->transport->process_count; distance++) {
        const int peer = peer_after(exchange, distance);
        for (int i = 0; i < exchange->own_summand_count; i++)
            send_span(exchange, peer, bucket,
                      exchange->summands[exchange->first_own_summand + i].values,
                      bundle_cells_of(exchange, bucket, peer));
    }
    return BUNDLE_OK;
}

static Span buckets_of(const Exchange *exchange, int position) {
    const bundle_parameter *it = &bundle_compiled_training.info.parameters[position];
    const int64_t first = it->offset / exchange->bucket_floats;
    return (Span){first,
                  it->count ? (it->offset + it->count - 1) / exchange->bucket_floats + 1 : first};
}

bundle_status bundle_gradient_is_ready(bundle_context *run, int position) {
    Exchange *exchange = run->trainer.exchange;
    if (!exchange)
        return BUNDLE_OK;
    const Span buckets = buckets_of(exchange, position);
    for (int bucket = (int)buckets.first; bucket < buckets.stop; bucket++)
        if (exchange->unready[bucket] && !--exchange->unready[bucket])
            TRY(finish_bucket(run, exchange, bucket));
    keep_moving(exchange);
    return BUNDLE_OK;
}

// Until this is called, no bucket has anything unready, so a backward pass finishes none.
static void await_gradients(Exchange *exchange) {
    for (int i = 0; i < bundle_compiled_training.info.parameter_count; i++) {
        const Span buckets = buckets_of(exchange, i);
        for (int64_t bucket = buckets.first; bucket < buckets.stop; bucket++)
            exchange->unready[bucket]++;
    }
}

static bundle_status keep_part(bundle_context *run, Exchange *exchange) {
    const Span learned = {0, bundle_compiled_training.learned_count};
    const bool is_first = !exchange->has_earlier_parts;
    exchange->has_earlier_parts = true;
    TRY(bundle_fetch_span(run, SLOT_GRADIENTS,
                          is_first ? exchange->earlier_parts : exchange->gradients, learned));
    if (!is_first)
        add_floats(exchange->earlier_parts, exchange->gradients, learned.stop);
    return BUNDLE_OK;
}

// Returns only what ends the job. Other failures go into the report, and skip the later shards.
static bundle_status compute_shard(bundle_context *run, const bundle_batch *batch, Span examples,
                                   ShardReport *report) {
    Exchange *exchange = run->trainer.exchange;
    bundle_status status = (bundle_status)report->status;
    bool awaits = false;
    exchange->has_earlier_parts = false;
    exchange->share = (float)((double)(examples.stop - examples.first) / (double)batch->count);
    for (int64_t at = examples.first; !status && at < examples.stop; at += batch->most) {
        awaits = at + batch->most >= examples.stop;
        if (awaits)
            await_gradients(exchange);
        const bundle_tensor *tensors =
            batch->fetch(batch->state, at, min_int(batch->most, examples.stop - at));
        status = bundle_backward(
            run, tensors, at, at == examples.first ? SLOT_VALUES : SLOT_GRADIENTS, &report->sums);
        if (!status && !awaits)
            status = keep_part(run, exchange);
    }
    if (status == BUNDLE_ERROR_DEVICE)
        return status;
    report->status = status;
    report->pool_bytes_wanted = run->pool_bytes_wanted;
    for (int bucket = exchange->bucket_count - 1; bucket >= 0; bucket--)
        if (!awaits || exchange->unready[bucket])
            TRY(finish_bucket(run, exchange, bucket));
    return BUNDLE_OK;
}

static bundle_status compute_shards(bundle_context *run, const bundle_batch *batch) {
    Exchange *exchange = run->trainer.exchange;
    const int64_t shards = exchange->shards;
    const Span own = bundle_shards_of(exchange, exchange->transport->rank);
    const Span statistics = {bundle_compiled_training.learned_count,
                             bundle_compiled_training.total_count};
    Forest forest = {0};
    TRY(bundle_fetch_span(run, SLOT_VALUES, exchange->values, statistics));
    for (int64_t shard = own.first; shard < own.stop; shard++) {
        ShardReport *report = &exchange->reports[shard];
        *report = (ShardReport){.status = shard > own.first ? report[-1].status : BUNDLE_OK};
        exchange->held_count = forest.count;
        exchange->join_count = bundle_grow_forest(&forest, (Span){shard, shard + 1}, shards);
        exchange->is_last = shard + 1 == own.stop;
        const Span examples = {bundle_shard_start(batch, shard, shards),
                               bundle_shard_start(batch, shard + 1, shards)};
        TRY(compute_shard(run, batch, examples, report));
    }
    return BUNDLE_OK;
}

// ---- The owned cells

// Goes through a cell in chunks that stay in the cache.
static void add_up_cell(Exchange *exchange, int bucket, int64_t shard) {
    enum { CHUNK = 2048 };
    const int rank = exchange->transport->rank;
    const Span cell = bundle_cells(exchange, bucket, (Span){shard, shard + 1});
    const int64_t shift =
        bundle_slice_start(exchange, bucket) - bundle_cells_of(exchange, bucket, rank).first;
    ShardReport *report = &exchange->reports[shard];
    for (int64_t at = cell.first; at < cell.stop; at += CHUNK) {
        const Span chunk = {at, min_int(at + CHUNK, cell.stop)};
        for (int i = 0; i + 1 < exchange->summand_count; i++) {
            const Summand *to = &exchange->summands[exchange->additions[i].to];
            const Summand *from = &exchange->summands[exchange->additions[i].from];
            add_floats(to->values + (to->process == rank ? at : at + shift),
                       from->values + (from->process == rank ? at : at + shift), chunk.stop - at);
        }
        const Span learned = learned_part(chunk);
        report->gradient_squares += sum_of_squares(exchange->gradients, learned);
        report->statistic_squares +=
            sum_of_squares(exchange->gradients, (Span){learned.stop, chunk.stop});
    }
}

// The last layers' gradients are the first to arrive.
static bundle_status add_up_cells(bundle_context *run, Exchange *exchange) {
    const Span own = bundle_shards_of(exchange, exchange->transport->rank);
    for (int bucket = exchange->bucket_count - 1; bucket >= 0; bucket--) {
        TRY(bundle_relay(run, bundle_await(exchange->transport, receives_of(exchange, bucket),
                                           exchange->summand_count)));
        for (int64_t shard = own.first; shard < own.stop; shard++)
            add_up_cell(exchange, bucket, shard);
    }
    return finish_messages(run, exchange);
}

// Gives all processes the first failure's status and message, and the largest pool that any wants.
static bundle_status share_failure(bundle_context *run, Exchange *exchange) {
    bundle_transport *transport = exchange->transport;
    int64_t failed = -1;
    for (int64_t shard = exchange->shards - 1; shard >= 0; shard--) {
        const ShardReport *report = &exchange->reports[shard];
        failed = report->status ? shard : failed;
        run->pool_bytes_wanted = max_int(run->pool_bytes_wanted, report->pool_bytes_wanted);
    }
    if (failed < 0)
        return BUNDLE_OK;
    int process = 0;
    while (bundle_shards_of(exchange, process).stop <= failed)
        process++;
    if (process && transport->rank == process)
        TRY(bundle_relay(run, bundle_send(transport, 0, 0, run->message, sizeof run->message)));
    if (process && !transport->rank)
        TRY(bundle_relay(run,
                         bundle_receive(transport, process, 0, run->message, sizeof run->message)));
    TRY(bundle_relay(run, bundle_broadcast(transport, run->message, sizeof run->message)));
    return (bundle_status)exchange->reports[failed].status;
}

static bundle_status update_cells(bundle_context *run, Exchange *exchange) {
    bundle_transport *transport = exchange->transport;
    for (int bucket = 0; bucket < exchange->bucket_count; bucket++) {
        for (int distance = 1; distance < transport->process_count; distance++) {
            const int peer = peer_after(exchange, distance);
            const Span theirs = bundle_cells_of(exchange, bucket, peer);
            if (span_bytes(theirs))
                transport->receive(transport, receives_of(exchange, bucket) + peer, peer, bucket,
                                   exchange->values + theirs.first, span_bytes(theirs));
        }
    }
    for (int bucket = 0; bucket < exchange->bucket_count; bucket++) {
        const Span own = bundle_cells_of(exchange, bucket, transport->rank);
        const Span learned = learned_part(own);
        TRY(bundle_store_span(run, SLOT_GRADIENTS, exchange->gradients, learned));
        TRY(bundle_update(run, learned.first, learned.stop, bundle_slice_start(exchange, bucket)));
        TRY(bundle_fetch_span(run, SLOT_VALUES, exchange->values, learned));
        for (int64_t i = learned.stop; i < own.stop; i++)
            exchange->values[i] += exchange->gradients[i];
        for (int distance = 1; distance < transport->process_count; distance++)
            send_span(exchange, peer_after(exchange, distance), bucket, exchange->values, own);
        keep_moving(exchange);
    }
    TRY(finish_messages(run, exchange));
    return bundle_store_span(run, SLOT_VALUES, exchange->values,
                             (Span){0, bundle_compiled_training.total_count});
}

bundle_status bundle_train_shards(bundle_context *context, const bundle_batch *batch,
                                  bundle_result *result) {
    TRY(bundle_begin_call(context, batch != NULL));
    Exchange *exchange = context->trainer.exchange;
    if (!exchange)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "the context was created without shards");
    if (!batch->fetch || batch->unit < 1 || batch->most < 1 || batch->count < 1 ||
        batch->count > batch->full_count || batch->full_count > INT32_MAX ||
        batch->full_count % batch->unit)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT,
                        "a batch needs `fetch`, and counts above 0 that fit each other");
    expect_summands(exchange);
    TRY(compute_shards(context, batch));
    TRY(add_up_cells(context, exchange));
    TRY(bundle_relay(context, bundle_gather_shares(exchange->transport, exchange->reports,
                                                   exchange->shards, sizeof(ShardReport))));
    TRY(share_failure(context, exchange));
    ShardReport total = {0};
    for (const ShardReport *it = exchange->reports; it < exchange->reports + exchange->shards;
         it++) {
        total.sums.terms += it->sums.terms;
        total.sums.correct += it->sums.correct;
        total.sums.loss += it->sums.loss;
        total.gradient_squares += it->gradient_squares;
        total.statistic_squares += it->statistic_squares;
    }
    const double norm = sqrt(total.gradient_squares) / (double)max_int(total.sums.terms, 1);
    TRY(bundle_prepare_update(context, &total.sums, norm, total.statistic_squares, result));
    TRY(update_cells(context, exchange));
    context->trainer.progress.steps++;
    return BUNDLE_OK;
}
