// bundle_os_threads.h for WebAssembly, on the workers of bundle_wasm_threads.h. A browser forbids a
// page's own thread to sleep, so only workers do, and the caller spins for the little that it
// waits.
#include "runtime/os/bundle_wasm_threads.h"

#include "runtime/os/bundle_os_threads.h"

#include <stddef.h>

#ifndef __wasm_atomics__
#error "Build with -matomics, as the bundle's Makefile does."
#endif

// Pointers are 32 bits wide, so a thread can sleep on one.
static bundle_os_thread *assigned[MOST_LENT_THREADS];
static int lent_count;

static void sleep_while(void *word, const void *value) {
    __builtin_wasm_memory_atomic_wait32(word, (int)(intptr_t)value, -1);
}

static void wake_sleepers(void *word) {
    __builtin_wasm_memory_atomic_notify(word, UINT32_MAX);
}

void bundle_count_lent_threads(int count) {
    lent_count = count;
}

void bundle_serve_threads(int worker) {
    for (;;) {
        const bundle_os_thread *thread;
        while (!(thread = __atomic_load_n(&assigned[worker], __ATOMIC_SEQ_CST)))
            sleep_while((void *)&assigned[worker], NULL);
        thread->function(thread->argument);
        __atomic_store_n(&assigned[worker], NULL, __ATOMIC_SEQ_CST);
    }
}

int64_t bundle_os_processors(void) {
    return 1 + lent_count;
}

bool bundle_os_start_thread(bundle_os_thread *thread) {
    for (int worker = 0; worker < lent_count; worker++) {
        if (__atomic_load_n(&assigned[worker], __ATOMIC_SEQ_CST))
            continue;
        thread->handle = (void *)&assigned[worker];
        __atomic_store_n(&assigned[worker], thread, __ATOMIC_SEQ_CST);
        wake_sleepers(thread->handle);
        return true;
    }
    return false;
}

void bundle_os_join_thread(bundle_os_thread *thread) {
    while (__atomic_load_n((bundle_os_thread **)thread->handle, __ATOMIC_SEQ_CST))
        continue;
}

void bundle_os_yield(void) {
}

int bundle_os_process(void) {
    return 0;
}

void bundle_os_create_monitor(bundle_os_monitor *monitor) {
    *monitor = (bundle_os_monitor){0};
}

void bundle_os_destroy_monitor(bundle_os_monitor *monitor) {
    (void)monitor;
}

void bundle_os_lock(bundle_os_monitor *monitor) {
    while (__atomic_exchange_n(&monitor->mutex, monitor, __ATOMIC_SEQ_CST))
        continue;
}

void bundle_os_unlock(bundle_os_monitor *monitor) {
    __atomic_store_n(&monitor->mutex, NULL, __ATOMIC_SEQ_CST);
}

// A condition counts the times that it was signalled. Only the caller awaits a finished job.
void bundle_os_wait(bundle_os_monitor *monitor, bundle_os_event event) {
    const void *seen = __atomic_load_n(&monitor->conditions[event], __ATOMIC_SEQ_CST);
    bundle_os_unlock(monitor);
    if (event == ON_NEW_JOB)
        sleep_while((void *)&monitor->conditions[event], seen);
    else
        while (__atomic_load_n(&monitor->conditions[event], __ATOMIC_SEQ_CST) == seen)
            continue;
    bundle_os_lock(monitor);
}

void bundle_os_wake_all(bundle_os_monitor *monitor, bundle_os_event event) {
    __atomic_fetch_add((uintptr_t *)&monitor->conditions[event], 1, __ATOMIC_SEQ_CST);
    wake_sleepers((void *)&monitor->conditions[event]);
}
