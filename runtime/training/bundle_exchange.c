// The layout of bundle_exchange.h, and the memory for it.
#include "runtime/training/bundle_exchange.h"

#include "runtime/core/bundle_scalar.h"

#include <stdlib.h>
#include <string.h>

int bundle_grow_forest(Forest *forest, Span subtree, int64_t shards) {
    int joins = 0;
    for (; forest->count; forest->count--, joins++) {
        const Span left = forest->subtrees[forest->count - 1];
        const int64_t width = 2 * (left.stop - left.first);
        if (left.first % width || subtree.stop != min_int(left.first + width, shards))
            break;
        subtree.first = left.first;
    }
    forest->subtrees[forest->count++] = subtree;
    return joins;
}

Span bundle_shards_of(const Exchange *exchange, int process) {
    const int count = exchange->transport->process_count;
    return (Span){bundle_share_start(exchange->shards, process, count),
                  bundle_share_start(exchange->shards, process + 1, count)};
}

Span bundle_cells(const Exchange *exchange, int bucket, Span shards) {
    const int64_t start = bucket * exchange->bucket_floats;
    const int64_t lines =
        min_int(exchange->bucket_floats, bundle_compiled_training.total_count - start) /
        LINE_FLOATS;
    return (Span){start + lines * shards.first / exchange->shards * LINE_FLOATS,
                  start + lines * shards.stop / exchange->shards * LINE_FLOATS};
}

Span bundle_cells_of(const Exchange *exchange, int bucket, int process) {
    return bundle_cells(exchange, bucket, bundle_shards_of(exchange, process));
}

int64_t bundle_slice_start(const Exchange *exchange, int bucket) {
    const Span own = bundle_cells_of(exchange, 0, exchange->transport->rank);
    return bucket * (own.stop - own.first);
}

static int64_t slice_floats(const Exchange *exchange, bool with_statistics) {
    int64_t count = 0;
    for (int bucket = 0; bucket < exchange->bucket_count; bucket++) {
        const Span own = bundle_cells_of(exchange, bucket, exchange->transport->rank);
        count += (with_statistics ? own.stop : learned_part(own).stop) - own.first;
    }
    return count;
}

bundle_status bundle_fetch_span(bundle_context *run, int slot, float *array, Span span) {
    if (!span_bytes(span) || (!bundle_target_has_own_memory && ADDRESS(array) == run->slots[slot]))
        return BUNDLE_OK;
    return bundle_read(run, run->slots[slot] + span.first * (int64_t)sizeof(float),
                       (int64_t)span_bytes(span), array + span.first);
}

bundle_status bundle_store_span(bundle_context *run, int slot, const float *array, Span span) {
    if (!span_bytes(span) || (!bundle_target_has_own_memory && ADDRESS(array) == run->slots[slot]))
        return BUNDLE_OK;
    return bundle_write(run, run->slots[slot] + span.first * (int64_t)sizeof(float),
                        (int64_t)span_bytes(span), array + span.first);
}

bundle_status bundle_relay(bundle_context *run, bundle_status status) {
    return status == BUNDLE_OK ? status : FAIL_RUN(run, status, "%s", run->transport->error);
}

// ---- Creation

// A bucket is small, so that it can leave early, but its cells are worth a message each.
static void cut_buckets(Exchange *exchange, const bundle_options *options) {
    enum { LEAST_BUCKET = 1 << 18, LEAST_CELL = 1 << 12 };
    exchange->alone.process_count = 1;
    exchange->transport = options->transport ? options->transport : &exchange->alone;
    exchange->shards = options->shards;
    exchange->bucket_floats = max_int(LEAST_BUCKET, options->shards * LEAST_CELL);
    exchange->bucket_count =
        (int)((bundle_compiled_training.total_count - 1) / exchange->bucket_floats + 1);
}

bundle_status bundle_plan_exchange(bundle_context *context, const bundle_options *options) {
    if (!options->shards)
        return BUNDLE_OK;
    const int processes = options->transport ? options->transport->process_count : 1;
    if (options->shards < processes || options->shards > BUNDLE_MOST_SHARDS)
        return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT,
                             "there must be from %d to %d shards, since each process needs one",
                             processes, BUNDLE_MOST_SHARDS);
    Exchange exchange = {0};
    cut_buckets(&exchange, options);
    const int64_t own = slice_floats(&exchange, false);
    context->trainer.absent_moments = bundle_compiled_training.learned_count - own;
    for (int i = 0; i < bundle_compiled_training.info.moment_count; i++)
        context->slots[SLOT_FIRST_MOMENTS + i] = max_int(own, 1) * (int64_t)sizeof(float);
    return BUNDLE_OK;
}

// Returns how many subtrees this process has to hold while it computes a shard.
static int list_summands(Exchange *exchange) {
    int most_held = 0;
    for (int process = 0; process < exchange->transport->process_count; process++) {
        const bool is_own = process == exchange->transport->rank;
        const Span shards = bundle_shards_of(exchange, process);
        Forest forest = {0};
        for (int64_t shard = shards.first; shard < shards.stop; shard++) {
            most_held = is_own && forest.count > most_held ? forest.count : most_held;
            bundle_grow_forest(&forest, (Span){shard, shard + 1}, exchange->shards);
        }
        if (is_own) {
            exchange->first_own_summand = exchange->summand_count;
            exchange->own_summand_count = forest.count;
        }
        for (int i = 0; i < forest.count; i++)
            exchange->summands[exchange->summand_count++] =
                (Summand){.shards = forest.subtrees[i], .process = process};
    }
    return most_held;
}

// The total ends in this process's last summand, which is the context's gradient.
static void list_additions(Exchange *exchange) {
    const int total = exchange->first_own_summand + exchange->own_summand_count - 1;
    Addition *next = exchange->additions;
    Forest forest = {0};
    int holders[MOST_SUBTREES] = {0};
    for (int i = 0; i < exchange->summand_count; i++) {
        const int joins =
            bundle_grow_forest(&forest, exchange->summands[i].shards, exchange->shards);
        int right = i;
        for (int left = forest.count + joins - 2; left >= forest.count - 1; left--) {
            *next = right == total ? (Addition){right, holders[left]}
                                   : (Addition){holders[left], right};
            right = next++->to;
        }
        holders[forest.count - 1] = right;
    }
}

static float *take_floats(float **next, int64_t count) {
    *next += count;
    return *next - count;
}

// A context with shards accumulates nothing in its slot of sums, so what arrives may lie there. A
// system gives `earlier_parts` no memory unless a shard is taken in parts.
static bool allocate_arrays(bundle_context *context, Exchange *exchange, int held_count) {
    const bool is_device = bundle_target_has_own_memory;
    const int64_t whole = bundle_compiled_training.total_count;
    const int64_t slice = slice_floats(exchange, true);
    const int64_t arriving = slice * (exchange->summand_count - exchange->own_summand_count);
    const bool uses_sums = !is_device && arriving <= whole;
    const int64_t count = whole * (1 + held_count + 2 * is_device) + (uses_sums ? 0 : arriving);
    float *next = exchange->memory = (uint64_t)count < SIZE_MAX / sizeof(float)
                                         ? bundle_allocate_context((size_t)count * sizeof(float))
                                         : NULL;
    if (!next)
        return false;
    exchange->gradients =
        is_device ? take_floats(&next, whole) : POINTER(context->slots[SLOT_GRADIENTS]);
    exchange->values = is_device ? take_floats(&next, whole) : POINTER(context->slots[SLOT_VALUES]);
    for (int i = 0; i < held_count; i++)
        exchange->held[i] = take_floats(&next, whole);
    float *inbox = uses_sums ? POINTER(context->slots[SLOT_SUMS]) : take_floats(&next, arriving);
    exchange->earlier_parts = next;
    for (int i = 0; i < exchange->summand_count; i++) {
        const int own = i - exchange->first_own_summand;
        exchange->summands[i].values =
            own < 0 || own >= exchange->own_summand_count ? take_floats(&inbox, slice)
            : own + 1 < exchange->own_summand_count       ? exchange->held[own]
                                                          : exchange->gradients;
    }
    return true;
}

static bool fill_exchange(bundle_context *context, Exchange *exchange) {
    const size_t shards = (size_t)exchange->shards;
    const size_t buckets = (size_t)exchange->bucket_count;
    exchange->summands = calloc(shards, sizeof(Summand));
    exchange->additions = calloc(shards, sizeof(Addition));
    exchange->reports = calloc(shards, sizeof(ShardReport));
    exchange->unready = calloc(buckets, sizeof(int));
    if (!exchange->summands || !exchange->additions || !exchange->reports || !exchange->unready)
        return false;
    const int held_count = list_summands(exchange);
    list_additions(exchange);
    const size_t sends = (size_t)exchange->own_summand_count * exchange->transport->process_count;
    exchange->sends = calloc(buckets * sends + 1, sizeof(bundle_transfer));
    exchange->receives = calloc(buckets * exchange->summand_count + 1, sizeof(bundle_transfer));
    return exchange->sends && exchange->receives && allocate_arrays(context, exchange, held_count);
}

bundle_status bundle_start_exchange(bundle_context *context, const bundle_options *options) {
    if (!options->shards)
        return BUNDLE_OK;
    Exchange *exchange = context->trainer.exchange = calloc(1, sizeof *exchange);
    if (exchange)
        cut_buckets(exchange, options);
    if (!exchange || !fill_exchange(context, exchange))
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY, "out of memory for the shards' sums");
    context->transport = exchange->transport;
    return BUNDLE_OK;
}

void bundle_stop_exchange(bundle_context *context) {
    Exchange *exchange = context->trainer.exchange;
    if (!exchange)
        return;
    bundle_deallocate(exchange->memory);
    free(exchange->summands);
    free(exchange->additions);
    free(exchange->reports);
    free(exchange->unready);
    free(exchange->sends);
    free(exchange->receives);
    free(exchange);
}
