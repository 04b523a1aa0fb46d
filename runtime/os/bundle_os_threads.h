// What the pool of threads asks of an operating system. bundle_posix_threads.c and
// bundle_windows_threads.c give it.
#ifndef BUNDLE_OS_THREADS_H
#define BUNDLE_OS_THREADS_H

#include <stdbool.h>
#include <stdint.h>

// WASI has threads only if the program is built for them.
#if defined(_WIN32) || (defined(__wasi__) && !defined(_REENTRANT))
#define HAS_POSIX_THREADS 0
typedef void *bundle_os_handle, *bundle_os_mutex, *bundle_os_condition;
#else
#define HAS_POSIX_THREADS 1
#include <pthread.h>
typedef pthread_t bundle_os_handle;
typedef pthread_mutex_t bundle_os_mutex;
typedef pthread_cond_t bundle_os_condition;
#endif

// Kernels keep only a few tiles on the stack, but some systems give a thread as little as 128 KiB.
enum { THREAD_STACK_BYTES = 1 << 20 };

typedef struct {
    void (*function)(void *argument);
    void *argument;
    bundle_os_handle handle;
} bundle_os_thread;

// Calls the thread's function, unless it returns false. `thread` must stay where it is.
bool bundle_os_start_thread(bundle_os_thread *thread);
void bundle_os_join_thread(bundle_os_thread *thread);
void bundle_os_yield(void);

// How many threads the process can really run at once, within its affinity and its CPU quota.
int64_t bundle_os_processors(void);

// A number that is another in the child of a fork.
int bundle_os_process(void);

// A lock, and what its holder can wait for.
typedef enum { ON_NEW_JOB, ON_FINISHED_JOB, MONITORED_EVENTS } bundle_os_event;

typedef struct {
    bundle_os_mutex mutex;
    bundle_os_condition conditions[MONITORED_EVENTS];
} bundle_os_monitor;

void bundle_os_create_monitor(bundle_os_monitor *monitor);
void bundle_os_destroy_monitor(bundle_os_monitor *monitor);
void bundle_os_lock(bundle_os_monitor *monitor);
void bundle_os_unlock(bundle_os_monitor *monitor);
void bundle_os_wait(bundle_os_monitor *monitor, bundle_os_event event); // it may return early
void bundle_os_wake_all(bundle_os_monitor *monitor, bundle_os_event event);

#endif
