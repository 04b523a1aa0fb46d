// Each thread is dealt a run of neighbouring tasks, so that it tends to meet the data that it made
// in the kernel before; when that is done, it takes from the far end of the others' runs. The
// caller waits only for tasks, never for threads, so one that the system has paused delays nothing.
#define _GNU_SOURCE
#include "runtime/os/bundle_threads.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SPINS_PER_YIELD = 256, SPINS_BEFORE_SLEEP = 1 << 14, PATH_BYTES = 1024 };

typedef struct {
    uint64_t tasks; // the next in the low half, the end in the high half
    bundle_threads *pool;
    int index;
    pthread_t handle;
} Worker;

_Static_assert(sizeof(Worker) <= THREAD_HEADER_BYTES, "a worker must fit before its scratch");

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
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : MOST_THREADS;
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
    long long limit = hierarchy_limit("/sys/fs/cgroup", unified ? unified + 2 : "", MOST_THREADS);
    for (const char *name = text; (name = strstr(name, "cpu")); name++) {
        const char *group = strchr(name, ':');
        if (group && name > text && strchr(":,", name[-1]) && strchr(":,", name[3])) {
            limit = hierarchy_limit("/sys/fs/cgroup/cpu", group + 1, limit);
            limit = hierarchy_limit("/sys/fs/cgroup/cpu,cpuacct", group + 1, limit);
        }
    }
    return (int)limit;
}

int bundle_usable_threads(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        count = CPU_COUNT(&allowed);
#endif
    const int limit = container_limit();
    return count < 1 ? 1 : count > limit ? limit : (int)count;
}

static Worker *worker_at(const bundle_threads *pool, int index) {
    return (void *)(pool->memory + (size_t)index * pool->stride);
}

// With more threads than processors, the one that is awaited may well need this processor.
static int spin_step(const bundle_threads *pool) {
    return pool->is_crowded ? SPINS_PER_YIELD : 1;
}

static void relax(int spins) {
    if (spins % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// Returns a task, or -1 if the worker has none left.
static int64_t claim(Worker *worker, bool from_end) {
    uint64_t tasks = __atomic_load_n(&worker->tasks, __ATOMIC_RELAXED);
    while ((uint32_t)tasks < tasks >> 32) {
        const uint64_t left = from_end ? tasks - ((uint64_t)1 << 32) : tasks + 1;
        if (__atomic_compare_exchange_n(&worker->tasks, &tasks, left, true, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            return from_end ? (int64_t)(left >> 32) : (uint32_t)tasks;
    }
    return -1;
}

// The child of a fork has none of the workers, and their lock may be taken for good.
static bool has_workers(const bundle_threads *pool) {
    return getpid() == pool->process;
}

static void wake_all(bundle_threads *pool, pthread_cond_t *condition) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(condition);
    pthread_mutex_unlock(&pool->lock);
}

#if defined(__x86_64__)

// MXCSR without its flags, and above it the x87 control word, from which libm reads the rounding.
static void read_float_mode(FloatMode *mode) {
    enum { EXCEPTION_FLAGS = 0x3f };
    uint32_t sse;
    uint16_t x87;
    __asm__ volatile("stmxcsr %0\n\tfnstcw %1" : "=m"(sse), "=m"(x87));
    *mode = (uint64_t)x87 << 32 | (sse & ~(uint32_t)EXCEPTION_FLAGS);
}

// An x87 flag left from an earlier job would trap as soon as it is unmasked, so they are cleared.
static void set_float_mode(const FloatMode *mode) {
    const uint32_t sse = (uint32_t)*mode;
    const uint16_t x87 = (uint16_t)(*mode >> 32);
    __asm__ volatile("ldmxcsr %0\n\tfnclex\n\tfldcw %1" : : "m"(sse), "m"(x87) : "memory");
}

// These are MXCSR's bits FTZ and DAZ. Its flags of exceptions are left as they are.
enum { FLUSHING_BITS = 0x8040 };

static uint32_t swap_flushing_bits(uint32_t wanted) {
    uint32_t mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    const uint32_t changed = (mode & ~(uint32_t)FLUSHING_BITS) | wanted;
    __asm__ volatile("ldmxcsr %0" : : "m"(changed) : "memory");
    return mode & FLUSHING_BITS;
}

#elif defined(__aarch64__)

static void read_float_mode(FloatMode *mode) {
    __asm__ volatile("mrs %0, fpcr" : "=r"(*mode));
}

static void set_float_mode(const FloatMode *mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(*mode) : "memory");
}

enum { FLUSHING_BITS = 1 << 24 }; // FZ

static uint32_t swap_flushing_bits(uint32_t wanted) {
    FloatMode mode;
    read_float_mode(&mode);
    set_float_mode(&(FloatMode){(mode & ~(FloatMode)FLUSHING_BITS) | wanted});
    return mode & FLUSHING_BITS;
}

#else

static void read_float_mode(FloatMode *mode) {
    fegetenv(memset(mode, 0, sizeof *mode));
}

static void set_float_mode(const FloatMode *mode) {
    fesetenv(mode);
}

#endif

// Setting the mode is slow, and it seldom changes.
static void adopt_float_mode(const FloatMode *wanted) {
    FloatMode own;
    read_float_mode(&own);
    if (memcmp(&own, wanted, sizeof own) != 0)
        set_float_mode(wanted);
}

// Only a thread that holds a task may read the job: a late one may find the next job under way.
static void work(Worker *self) {
    bundle_threads *pool = self->pool;
    const bool backwards = __atomic_load_n(&pool->backwards, __ATOMIC_RELAXED);
    int64_t done = 0;
    for (int i = 0; i < pool->count; i++) {
        Worker *owner = worker_at(pool, (self->index + i) % pool->count);
        for (int64_t task; (task = claim(owner, (owner != self) != backwards)) >= 0; done++) {
            if (!done && self->index)
                adopt_float_mode(&pool->float_mode);
            pool->function(pool->args, pool->first_task + task, (char *)self + THREAD_HEADER_BYTES);
        }
    }
    if (done && __atomic_sub_fetch(&pool->unfinished, done, __ATOMIC_SEQ_CST) == 0 &&
        __atomic_load_n(&pool->caller_sleeps, __ATOMIC_SEQ_CST))
        wake_all(pool, &pool->finished);
}

static void await_tasks(bundle_threads *pool) {
    for (int spins = spin_step(pool); spins < SPINS_BEFORE_SLEEP; spins += spin_step(pool)) {
        if (!__atomic_load_n(&pool->unfinished, __ATOMIC_ACQUIRE))
            return;
        relax(spins);
    }
    pthread_mutex_lock(&pool->lock);
    __atomic_store_n(&pool->caller_sleeps, true, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&pool->unfinished, __ATOMIC_SEQ_CST))
        pthread_cond_wait(&pool->finished, &pool->lock);
    __atomic_store_n(&pool->caller_sleeps, false, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&pool->lock);
}

static unsigned await_job(bundle_threads *pool, unsigned seen) {
    for (int spins = spin_step(pool); spins < SPINS_BEFORE_SLEEP; spins += spin_step(pool)) {
        const unsigned generation = __atomic_load_n(&pool->generation, __ATOMIC_ACQUIRE);
        if (generation != seen)
            return generation;
        relax(spins);
    }
    pthread_mutex_lock(&pool->lock);
    __atomic_fetch_add(&pool->sleepers, 1, __ATOMIC_SEQ_CST);
    unsigned generation;
    while ((generation = __atomic_load_n(&pool->generation, __ATOMIC_SEQ_CST)) == seen)
        pthread_cond_wait(&pool->wake, &pool->lock);
    __atomic_fetch_sub(&pool->sleepers, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&pool->lock);
    return generation;
}

static void announce_job(bundle_threads *pool) {
    __atomic_fetch_add(&pool->generation, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&pool->sleepers, __ATOMIC_SEQ_CST) && has_workers(pool))
        wake_all(pool, &pool->wake);
}

static void *serve(void *argument) {
    Worker *self = argument;
    for (unsigned seen = 0;;) {
        seen = await_job(self->pool, seen);
        if (__atomic_load_n(&self->pool->stopping, __ATOMIC_ACQUIRE))
            return NULL;
        work(self);
    }
}

void bundle_threads_start(bundle_threads *pool, int count, char *memory, size_t scratch_bytes) {
    *pool = (bundle_threads){
        .count = count, .started = 1, .stride = THREAD_HEADER_BYTES + scratch_bytes};
    pool->memory = memory;
    pool->process = getpid();
    pool->is_crowded = count > 1 && count > bundle_usable_threads();
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    pthread_cond_init(&pool->finished, NULL);
    for (int i = 0; i < count; i++)
        *worker_at(pool, i) = (Worker){.pool = pool, .index = i};
    while (pool->started < count) {
        Worker *worker = worker_at(pool, pool->started);
        if (pthread_create(&worker->handle, NULL, serve, worker))
            break;
        pool->started++;
    }
}

void bundle_threads_stop(bundle_threads *pool) {
    if (!pool->started || !has_workers(pool))
        return;
    __atomic_store_n(&pool->stopping, true, __ATOMIC_RELEASE);
    announce_job(pool);
    for (int i = 1; i < pool->started; i++)
        pthread_join(worker_at(pool, i)->handle, NULL);
    pthread_cond_destroy(&pool->finished);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
}

static void run_job(bundle_threads *pool, bundle_function *function, const int64_t *args,
                    int64_t tasks, bool backwards) {
    if (tasks == 1 || pool->started == 1) {
        for (int64_t task = 0; task < tasks; task++)
            function(args, backwards ? tasks - 1 - task : task, pool->memory + THREAD_HEADER_BYTES);
        return;
    }
    for (int64_t first = 0; first < tasks; first += INT32_MAX) {
        const int64_t count = tasks - first < INT32_MAX ? tasks - first : INT32_MAX;
        pool->function = function;
        pool->args = args;
        pool->first_task = first;
        read_float_mode(&pool->float_mode);
        __atomic_store_n(&pool->backwards, backwards, __ATOMIC_RELAXED);
        __atomic_store_n(&pool->unfinished, count, __ATOMIC_RELAXED);
        for (int i = 0; i < pool->started; i++) {
            const uint64_t start = (uint64_t)((count * i + pool->started - 1) / pool->started);
            const uint64_t stop = (uint64_t)((count * (i + 1) + pool->started - 1) / pool->started);
            __atomic_store_n(&worker_at(pool, i)->tasks, stop << 32 | start, __ATOMIC_RELEASE);
        }
        announce_job(pool);
        work(worker_at(pool, 0));
        await_tasks(pool);
    }
}

void bundle_threads_run(bundle_threads *pool, bundle_function *function, const int64_t *args,
                        int64_t tasks, bool backwards) {
#if CAN_FLUSH_SUBNORMALS
    if (pool->flushes_subnormals) {
        const uint32_t callers_bits = swap_flushing_bits(FLUSHING_BITS);
        run_job(pool, function, args, tasks, backwards);
        swap_flushing_bits(callers_bits);
        return;
    }
#endif
    run_job(pool, function, args, tasks, backwards);
}
