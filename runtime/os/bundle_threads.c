// Each thread is dealt a run of neighbouring tasks, so that it tends to meet the data that it made
// in the kernel before; when that is done, it takes from the far end of the others' runs. The
// caller waits only for tasks, never for threads, so one that the system has paused delays nothing.
#include "runtime/os/bundle_threads.h"

#include <string.h>

enum { SPINS_PER_YIELD = 256, SPINS_BEFORE_SLEEP = 1 << 14 };

typedef struct {
    uint64_t tasks; // the next in the low half, the end in the high half
    bundle_threads *pool;
    int index;
    bundle_os_thread thread;
} Worker;

_Static_assert(sizeof(Worker) <= THREAD_HEADER_BYTES, "a worker must fit before its scratch");

int bundle_usable_threads(void) {
    const int64_t count = bundle_os_processors();
    return count < 1 ? 1 : count > MOST_THREADS ? MOST_THREADS : (int)count;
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
        bundle_os_yield();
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
    return bundle_os_process() == pool->process;
}

static void wake_all(bundle_threads *pool, bundle_os_event event) {
    bundle_os_lock(&pool->monitor);
    bundle_os_wake_all(&pool->monitor, event);
    bundle_os_unlock(&pool->monitor);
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
        wake_all(pool, ON_FINISHED_JOB);
}

static void await_tasks(bundle_threads *pool) {
    for (int spins = spin_step(pool); spins < SPINS_BEFORE_SLEEP; spins += spin_step(pool)) {
        if (!__atomic_load_n(&pool->unfinished, __ATOMIC_ACQUIRE))
            return;
        relax(spins);
    }
    bundle_os_lock(&pool->monitor);
    __atomic_store_n(&pool->caller_sleeps, true, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&pool->unfinished, __ATOMIC_SEQ_CST))
        bundle_os_wait(&pool->monitor, ON_FINISHED_JOB);
    __atomic_store_n(&pool->caller_sleeps, false, __ATOMIC_SEQ_CST);
    bundle_os_unlock(&pool->monitor);
}

static unsigned await_job(bundle_threads *pool, unsigned seen) {
    for (int spins = spin_step(pool); spins < SPINS_BEFORE_SLEEP; spins += spin_step(pool)) {
        const unsigned generation = __atomic_load_n(&pool->generation, __ATOMIC_ACQUIRE);
        if (generation != seen)
            return generation;
        relax(spins);
    }
    bundle_os_lock(&pool->monitor);
    __atomic_fetch_add(&pool->sleepers, 1, __ATOMIC_SEQ_CST);
    unsigned generation;
    while ((generation = __atomic_load_n(&pool->generation, __ATOMIC_SEQ_CST)) == seen)
        bundle_os_wait(&pool->monitor, ON_NEW_JOB);
    __atomic_fetch_sub(&pool->sleepers, 1, __ATOMIC_SEQ_CST);
    bundle_os_unlock(&pool->monitor);
    return generation;
}

static void announce_job(bundle_threads *pool) {
    __atomic_fetch_add(&pool->generation, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&pool->sleepers, __ATOMIC_SEQ_CST) && has_workers(pool))
        wake_all(pool, ON_NEW_JOB);
}

static void serve(void *argument) {
    Worker *self = argument;
    for (unsigned seen = 0;;) {
        seen = await_job(self->pool, seen);
        if (__atomic_load_n(&self->pool->stopping, __ATOMIC_ACQUIRE))
            return;
        work(self);
    }
}

void bundle_threads_start(bundle_threads *pool, int count, char *memory, size_t scratch_bytes) {
    *pool = (bundle_threads){
        .count = count, .started = 1, .stride = THREAD_HEADER_BYTES + scratch_bytes};
    pool->memory = memory;
    pool->process = bundle_os_process();
    pool->is_crowded = count > 1 && count > bundle_usable_threads();
    bundle_os_create_monitor(&pool->monitor);
    for (int i = 0; i < count; i++)
        *worker_at(pool, i) = (Worker){.pool = pool, .index = i};
    while (pool->started < count) {
        Worker *worker = worker_at(pool, pool->started);
        worker->thread = (bundle_os_thread){.function = serve, .argument = worker};
        if (!bundle_os_start_thread(&worker->thread))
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
        bundle_os_join_thread(&worker_at(pool, i)->thread);
    bundle_os_destroy_monitor(&pool->monitor);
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
