// bundle_os_threads.h for Linux, macOS, Android and WASI.
#define _GNU_SOURCE
#include "runtime/os/bundle_os_threads.h"

#if HAS_POSIX_THREADS

#include <sched.h>
#include <unistd.h>

#ifdef __linux__

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 1024 };

// Empty if the file cannot be read.
static char *read_text(char *text, size_t capacity, const char *folder, const char *name) {
    char path[PATH_BYTES];
    const bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_BYTES;
    const int file = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    const ssize_t length = file < 0 ? 0 : read(file, text, capacity - 1);
    if (file >= 0)
        close(file);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

// The processors that one control group's quota amounts to, rounded up.
static long long group_limit(const char *folder) {
    char text[64];
    char *rest;
    long long quota = strtoll(read_text(text, sizeof text, folder, "cpu.max"), &rest, 10);
    if (!*text) { // version 1
        quota = strtoll(read_text(text, sizeof text, folder, "cpu.cfs_quota_us"), NULL, 10);
        rest = read_text(text, sizeof text, folder, "cpu.cfs_period_us");
    }
    const long long period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

// Every group above ours limits us too. A container may see only the last few, at the mount.
static long long hierarchy_limit(const char *mount, const char *group, long long limit) {
    char folder[PATH_BYTES];
    snprintf(folder, sizeof folder, "%s%.*s", mount, (int)strcspn(group, "\n"), group);
    for (;;) {
        const long long own = group_limit(folder);
        limit = own < limit ? own : limit;
        char *slash = strrchr(folder + strlen(mount), '/');
        if (!slash)
            return limit;
        *slash = '\0';
    }
}

// The lines of /proc/self/cgroup read NUMBER:CONTROLLERS:GROUP. Version 2 names no controllers.
static int container_limit(void) {
    char text[4 * PATH_BYTES];
    read_text(text, sizeof text, "/proc/self", "cgroup");
    const char *unified = strstr(text, "::/");
    long long limit = hierarchy_limit("/sys/fs/cgroup", unified ? unified + 2 : "", INT_MAX);
    for (const char *name = text; (name = strstr(name, "cpu")); name++) {
        const char *group = strchr(name, ':');
        if (group && name > text && strchr(":,", name[-1]) && strchr(":,", name[3])) {
            limit = hierarchy_limit("/sys/fs/cgroup/cpu", group + 1, limit);
            limit = hierarchy_limit("/sys/fs/cgroup/cpu,cpuacct", group + 1, limit);
        }
    }
    return (int)limit;
}

int64_t bundle_os_processors(void) {
    cpu_set_t allowed;
    const long count = sched_getaffinity(0, sizeof allowed, &allowed)
                           ? sysconf(_SC_NPROCESSORS_ONLN)
                           : CPU_COUNT(&allowed);
    const int limit = container_limit();
    return count > limit ? limit : count;
}

#else

int64_t bundle_os_processors(void) {
    return sysconf(_SC_NPROCESSORS_ONLN);
}

#endif

static void *enter_posix_thread(void *argument) {
    const bundle_os_thread *thread = argument;
    thread->function(thread->argument);
    return NULL;
}

bool bundle_os_start_thread(bundle_os_thread *thread) {
    pthread_attr_t attributes;
    size_t bytes = 0;
    if (pthread_attr_init(&attributes))
        return false;
    if (!pthread_attr_getstacksize(&attributes, &bytes) && bytes < THREAD_STACK_BYTES)
        pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    const int error = pthread_create(&thread->handle, &attributes, enter_posix_thread, thread);
    pthread_attr_destroy(&attributes);
    return !error;
}

void bundle_os_join_thread(bundle_os_thread *thread) {
    pthread_join(thread->handle, NULL);
}

void bundle_os_yield(void) {
    sched_yield();
}

int bundle_os_process(void) {
#ifdef __wasi__
    return 0;
#else
    return getpid();
#endif
}

void bundle_os_create_monitor(bundle_os_monitor *monitor) {
    pthread_mutex_init(&monitor->mutex, NULL);
    for (int i = 0; i < MONITORED_EVENTS; i++)
        pthread_cond_init(&monitor->conditions[i], NULL);
}

void bundle_os_destroy_monitor(bundle_os_monitor *monitor) {
    for (int i = 0; i < MONITORED_EVENTS; i++)
        pthread_cond_destroy(&monitor->conditions[i]);
    pthread_mutex_destroy(&monitor->mutex);
}

void bundle_os_lock(bundle_os_monitor *monitor) {
    pthread_mutex_lock(&monitor->mutex);
}

void bundle_os_unlock(bundle_os_monitor *monitor) {
    pthread_mutex_unlock(&monitor->mutex);
}

void bundle_os_wait(bundle_os_monitor *monitor, bundle_os_event event) {
    pthread_cond_wait(&monitor->conditions[event], &monitor->mutex);
}

void bundle_os_wake_all(bundle_os_monitor *monitor, bundle_os_event event) {
    pthread_cond_broadcast(&monitor->conditions[event]);
}

#elif !defined(_WIN32)

// No thread starts, so the caller runs every task, and nothing ever waits.

int64_t bundle_os_processors(void) {
    return 1;
}

bool bundle_os_start_thread(bundle_os_thread *thread) {
    (void)thread;
    return false;
}

void bundle_os_join_thread(bundle_os_thread *thread) {
    (void)thread;
}

void bundle_os_yield(void) {
}

int bundle_os_process(void) {
    return 0;
}

void bundle_os_create_monitor(bundle_os_monitor *monitor) {
    (void)monitor;
}

void bundle_os_destroy_monitor(bundle_os_monitor *monitor) {
    (void)monitor;
}

void bundle_os_lock(bundle_os_monitor *monitor) {
    (void)monitor;
}

void bundle_os_unlock(bundle_os_monitor *monitor) {
    (void)monitor;
}

void bundle_os_wait(bundle_os_monitor *monitor, bundle_os_event event) {
    (void)monitor, (void)event;
}

void bundle_os_wake_all(bundle_os_monitor *monitor, bundle_os_event event) {
    (void)monitor, (void)event;
}

#endif
