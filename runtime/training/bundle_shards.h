// Training in several processes, with the same bits however many they are.
//
// Create the context with the options `shards` and `transport`. A batch is then cut into that many
// shards, whose gradients are added in one fixed tree. Each process computes some of the shards,
// and holds the moments of one slice of the parameters. Without a transport, one process does all.
//
// Such a context takes memory from the heap when it is created, even if it is given its own. It
// takes its steps only with bundle_train_shards. bundle_run and bundle_evaluate work as usual, and
// involve no other process.
//
// After BUNDLE_ERROR_TRANSPORT or BUNDLE_ERROR_DEVICE, end the job with the transport's `abort`.
// Any other status of the calls that all processes make is the same in all of them.
#ifndef BUNDLE_SHARDS_H
#define BUNDLE_SHARDS_H

#include "runtime/core/bundle_training.h"
#include "runtime/transport/bundle_transport.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BUNDLE_MOST_SHARDS 65536

// One step's examples. All processes give the same numbers.
typedef struct bundle_batch {
    int64_t count;
    int64_t full_count; // of a batch that is not cut short, which would leave shards empty
    int64_t unit;       // each shard has a multiple of this many examples
    int64_t most;       // that the context takes at a time

    // Returns the tensors of some examples, as for bundle_train_step_tensors. A process asks only
    // for those of its own shards.
    const bundle_tensor *(*fetch)(void *state, int64_t first, int64_t count);
    void *state;
} bundle_batch;

// The first example of a shard, or the count for shard number `shards`.
int64_t bundle_shard_start(const bundle_batch *batch, int64_t shard, int64_t shards);

// All processes call this. BatchNormalization sees one shard at a time, and the running statistics
// follow the mean of the shards. `result`, which may be NULL, is that of the whole batch.
bundle_status bundle_train_shards(bundle_context *context, const bundle_batch *batch,
                                  bundle_result *result);

// All processes call these, and only process 0 touches the file or the history. The file is an
// ordinary checkpoint. Without `shards`, process 0's context is saved, and every context loads it.
bundle_status bundle_save_job(bundle_context *context, const char *path,
                              const bundle_extras *extras);
bundle_status bundle_load_job(bundle_context *context, const char *path,
                              const bundle_extras *extras);

// One aspect of all the parameters as the context keeps it, for another context of the same build.
// For a moment, that is this process's slice.
int64_t bundle_flat_count(const bundle_context *context, bundle_aspect aspect);
bundle_status bundle_read_flat(bundle_context *context, bundle_aspect aspect, float *values);
bundle_status bundle_write_flat(bundle_context *context, bundle_aspect aspect, const float *values);

#ifdef __cplusplus
}
#endif

#endif
