// The interface of the thread pool, for a freestanding bundle: the caller runs every task.
#ifndef BUNDLE_NO_THREADS_H
#define BUNDLE_NO_THREADS_H

#include "runtime/core/bundle_runtime.h"

typedef struct {
    char *scratch;
    uint8_t started;         // so that all of this fits in two 32-bit words
    bool flushes_subnormals; // never
} bundle_threads;

static inline int bundle_usable_threads(void) {
    return 1;
}

static inline void bundle_threads_start(bundle_threads *pool, int count, char *memory,
                                        size_t scratch_bytes) {
    (void)count, (void)scratch_bytes;
    pool->scratch = memory;
    pool->started = 1;
}

static inline void bundle_threads_stop(bundle_threads *pool) {
    (void)pool;
}

static inline void bundle_threads_run(bundle_threads *pool, bundle_function *function,
                                      const int64_t *args, int64_t tasks, bool backwards) {
    (void)backwards;
    for (int64_t task = 0; task < tasks; task++)
        function(args, task, pool->scratch);
}

#endif
