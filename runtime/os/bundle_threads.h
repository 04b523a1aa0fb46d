// A pool of persistent threads. A kernel's tasks depend on its shapes alone, and threads only
// choose who runs which, so results do not depend on how many there are. For the same reason,
// workers take on the caller's floating-point mode for each job.
#ifndef BUNDLE_THREADS_H
#define BUNDLE_THREADS_H

#include "runtime/core/bundle_runtime.h"
#include "runtime/os/bundle_os_threads.h"

// What decides how a thread's arithmetic rounds, and whether it flushes tiny numbers to zero.
#if defined(__x86_64__) || defined(__aarch64__)
typedef uint64_t FloatMode;
#else
#include <fenv.h>
typedef fenv_t FloatMode;
#endif

typedef struct {
    char *memory; // for each thread, THREAD_HEADER_BYTES and then its scratch
    size_t stride;
    int count, started; // both include the caller
    bundle_os_monitor monitor;
    int process; // that started the workers
    int sleepers;
    bool is_crowded, caller_sleeps, stopping, backwards;
    bool flushes_subnormals; // during each job

    // The current job. These change only when no task is left or running.
    bundle_function *function;
    const int64_t *args;
    int64_t first_task;
    FloatMode float_mode; // the caller's

    // What threads poll is kept in cache lines of its own.
    char gap0[64];
    unsigned generation;
    char gap1[64];
    int64_t unfinished;
    char gap2[64];
} bundle_threads;

int bundle_usable_threads(void);

// A thread that cannot be started only leaves more for the others.
void bundle_threads_start(bundle_threads *pool, int count, char *memory, size_t scratch_bytes);
void bundle_threads_stop(bundle_threads *pool);
void bundle_threads_run(bundle_threads *pool, bundle_function *function, const int64_t *args,
                        int64_t tasks, bool backwards);

#endif
