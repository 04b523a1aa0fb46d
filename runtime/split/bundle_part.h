// What the files that make a bundle a part of another share.
#ifndef BUNDLE_PART_H
#define BUNDLE_PART_H

#include "runtime/core/bundle_runtime.h"
#include "runtime/split/bundle_parts.h"

// Micro-batches are in flight in waves of this many.
enum { WAVE = 16 };

// It lies just before its context.
typedef struct {
    _Alignas(64) PartLinks *links;
    int64_t micro_batch;
    int batch_dim;
    bool cuts_outputs;
    char *stash; // for what the waiting micro-batches have in the workspace
    int64_t stashed_bytes;

    // Of the current run.
    const PartOrder *order;
    const bundle_tensor *inputs;
    bundle_tensor *outputs;
    PartReport *report;
    int64_t count, started, finished; // of its micro-batches
    bool has_turned, has_waited;      // of the current one
} Part;

static inline Part *part_of(bundle_context *run) {
    return (Part *)(void *)run - 1;
}

static inline bundle_context *context_of(void *part) {
    return (void *)((Part *)part + 1);
}

extern const PartProgram bundle_as_part;

bundle_status bundle_run_micro_batches(bundle_context *run);

#endif
