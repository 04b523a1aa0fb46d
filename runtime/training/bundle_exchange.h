// Who holds what, in a context that has shards.
//
// The array of all parameters is cut into buckets, and each bucket into one cell for each shard. A
// process owns the cells of its own shards. So every bucket is spread over all the links, and no
// sum depends on the number of processes.
//
// The shards are the leaves of a binary tree, whose nodes are aligned runs of 1, 2, 4, ... shards.
// A process adds up the largest subtrees that lie within its shards, and sends them to the owners,
// who add up the rest of the tree.
#ifndef BUNDLE_EXCHANGE_H
#define BUNDLE_EXCHANGE_H

#include "runtime/core/bundle_runtime.h"
#include "runtime/training/bundle_shards.h"

// Parameters and cells are made of whole lines.
enum { LINE_FLOATS = RESULT_BYTES / sizeof(float), MOST_SUBTREES = 40 };

typedef struct {
    int64_t first, stop;
} Span;

// The subtrees that cover the shards so far, from left to right.
typedef struct {
    Span subtrees[MOST_SUBTREES];
    int count;
} Forest;

// Appends a subtree. Returns how often the last two were then joined.
int bundle_grow_forest(Forest *forest, Span subtree, int64_t shards);

// The gradient of a subtree that one process has added up.
typedef struct {
    Span shards;
    int process;
    float *values; // this process's own has all parameters, and another's only the owned cells
} Summand;

typedef struct {
    int to, from; // summands
} Addition;

// What all processes learn of each shard. The squares are those of the whole sum, in its cells.
typedef struct {
    bundle_progress sums;
    double gradient_squares, statistic_squares;
    int64_t status, pool_bytes_wanted;
} ShardReport;

typedef struct bundle_exchange {
    bundle_transport *transport, alone;
    int64_t shards, bucket_floats;
    int bucket_count;

    // On the host. For a processor these are the context's own, and for a device, copies.
    float *gradients, *values;
    float *held[MOST_SUBTREES]; // the subtrees before the current shard
    float *earlier_parts;       // of the current shard, summed
    float *memory;

    Summand *summands;
    Addition *additions; // one fewer than the summands
    int summand_count, first_own_summand, own_summand_count;
    ShardReport *reports;

    // Of the current shard.
    int held_count, join_count;
    bool has_earlier_parts, is_last;
    float share;  // of the batch's examples
    int *unready; // for each bucket, the parameters that the backward pass has yet to finish

    bundle_transfer *sends;
    bundle_transfer *receives; // for each bucket and summand
    int send_count, sends_done, receives_done;
} Exchange;

Span bundle_shards_of(const Exchange *exchange, int process);
Span bundle_cells(const Exchange *exchange, int bucket, Span shards);
Span bundle_cells_of(const Exchange *exchange, int bucket, int process);

// Where a bucket's owned cells start, if those of all buckets are laid end to end.
int64_t bundle_slice_start(const Exchange *exchange, int bucket);

static inline size_t span_bytes(Span span) {
    return (size_t)(span.stop - span.first) * sizeof(float);
}

// The part of a span that learns. The rest are running statistics.
static inline Span learned_part(Span span) {
    const int64_t learned = bundle_compiled_training.learned_count;
    return (Span){span.first, span.stop < learned    ? span.stop
                              : span.first < learned ? learned
                                                     : span.first};
}

// These copy between a slot and the same span of an array, unless they are the same memory.
bundle_status bundle_fetch_span(bundle_context *run, int slot, float *array, Span span);
bundle_status bundle_store_span(bundle_context *run, int slot, const float *array, Span span);

// Gives the context the transport's message, if the status is a failure.
bundle_status bundle_relay(bundle_context *run, bundle_status status);

#endif
