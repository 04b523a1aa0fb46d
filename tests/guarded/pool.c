// Exercises the thread pool by itself. usage: pool SCENARIO NUMBER...
// It is linked with --wrap for `open`, `pthread_create` and `sched_getaffinity`.
#define _GNU_SOURCE
#include "runtime/os/bundle_threads.h"

#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WORKERS = 64, SCRATCH_BYTES = 64, MOST_TASKS = 97, NAP_MICROSECONDS = 1000 };

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

static long startable_threads = MOST_WORKERS;
static long allowed_processors = 2;
static bundle_threads pool;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
int __real_open(const char *path, int flags);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument);

// The working folder stands for the root.
int __wrap_open(const char *path, int flags) {
    return __real_open(path + 1, flags);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    return startable_threads-- > 0 ? __real_pthread_create(thread, attributes, start, argument)
                                   : EAGAIN;
}

int __wrap_sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *set) {
    (void)process;
    CPU_ZERO_S(bytes, set);
    for (long i = 0; i < allowed_processors; i++)
        CPU_SET_S((size_t)i, bytes, set);
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

static void start(long count) {
    static _Alignas(64) char memory[MOST_WORKERS * (THREAD_HEADER_BYTES + SCRATCH_BYTES)];
    bundle_threads_start(&pool, (int)count, memory, SCRATCH_BYTES);
}

// Plain accesses, so that ThreadSanitizer reports any missing order between jobs or threads.
static void add_to_count(const int64_t *args, int64_t task, char *scratch) {
    int64_t *counts = POINTER(args[0]);
    memset(scratch, (int)task, SCRATCH_BYTES);
    if (task == args[2])
        sched_yield();
    counts[task] += scratch[SCRATCH_BYTES - 1] == task ? args[1] : 0;
}

static void run_jobs(long jobs) {
    for (int64_t job = 1; job <= jobs; job++) {
        int64_t counts[MOST_TASKS + 1] = {0};
        const int64_t tasks = 1 + job * 31 % MOST_TASKS;
        const int64_t args[] = {ADDRESS(counts), job, job % 50 ? -1 : tasks / 2};
        bundle_threads_run(&pool, add_to_count, args, tasks, job % 3 == 0);
        for (int task = 0; task <= MOST_TASKS; task++)
            EXPECT(counts[task] == (task < tasks ? job : 0));
    }
}

static void await_sleepers(void) {
    while (__atomic_load_n(&pool.sleepers, __ATOMIC_SEQ_CST) < pool.started - 1)
        usleep(NAP_MICROSECONDS);
}

// It ends only once every thread is inside it, and then only once the caller sleeps.
static void meet_and_outlast_caller(const int64_t *args, int64_t task, char *scratch) {
    (void)task;
    int *arrived = POINTER(args[0]);
    __atomic_fetch_add(arrived, 1, __ATOMIC_SEQ_CST);
    const bool is_caller = scratch == pool.memory + THREAD_HEADER_BYTES;
    while (__atomic_load_n(arrived, __ATOMIC_SEQ_CST) < pool.started ||
           !(is_caller || __atomic_load_n(&pool.caller_sleeps, __ATOMIC_SEQ_CST)))
        usleep(NAP_MICROSECONDS);
}

static void sleep_and_wake(void) {
    for (int round = 0; round < 3; round++) {
        await_sleepers();
        int arrived = 0;
        bundle_threads_run(&pool, meet_and_outlast_caller, (int64_t[]){ADDRESS(&arrived)},
                           pool.started, false);
    }
    await_sleepers();
}

static void flush_to_zero(bool flushes) {
#if defined(__x86_64__)
    const unsigned flags = 0x8040; // for results and for operands
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~flags) | (flushes ? flags : 0));
#elif defined(__aarch64__)
    const uint64_t flag = 1 << 24;
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" : : "r"((mode & ~flag) | (flushes ? flag : 0)));
#endif
}

// The arguments after the first are the results that the caller's mode gives.
static void meet_and_compute(const int64_t *args, int64_t task, char *scratch) {
    volatile float smallest = FLT_MIN;
    volatile float one = 1;
    volatile float half = smallest / 2;
    EXPECT(fegetround() == args[1] && (one + smallest > 1) == (args[1] == FE_UPWARD));
    EXPECT((half == 0) == args[2]);
    meet_and_outlast_caller(args, task, scratch);
}

static void change_float_modes(void) {
    const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_TOWARDZERO};
    for (int job = 1; job <= 6; job++) {
        fesetround(roundings[job % 3]);
        flush_to_zero(job % 2);
        int arrived = 0;
        const int64_t args[] = {ADDRESS(&arrived), roundings[job % 3], job % 2};
        bundle_threads_run(&pool, meet_and_compute, args, pool.started, false);
    }
}

// The test reads the workers' states from outside, and then closes our input.
static void idle(void) {
    await_sleepers();
    puts("idle");
    fflush(stdout);
    getchar();
}

static void run_in_child(void) {
    await_sleepers();
    const pid_t child = fork();
    run_jobs(100);
    if (!child) {
        bundle_threads_stop(&pool);
        _exit(0);
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

int main(int count, char **arguments) {
    EXPECT(count > 2);
    const char *scenario = arguments[1];
    const long number = strtol(arguments[2], NULL, 10);
    if (!strcmp(scenario, "usable")) {
        allowed_processors = number;
        printf("%d\n", bundle_usable_threads());
        return 0;
    }
    if (count > 3)
        startable_threads = strtol(arguments[3], NULL, 10);
    start(number);
    run_jobs(strcmp(scenario, "jobs") ? 10 : 3000);
    if (!strcmp(scenario, "wake"))
        sleep_and_wake();
    else if (!strcmp(scenario, "modes"))
        change_float_modes();
    else if (!strcmp(scenario, "idle"))
        idle();
    else if (!strcmp(scenario, "fork"))
        run_in_child();
    printf("%d\n", pool.started);
    bundle_threads_stop(&pool);
    return 0;
}
