// The CPU's part of the runtime. This file is built for any processor, so that it can refuse one.
#include "digits_threads.h"

#include <string.h>

_Static_assert(sizeof(digits_threads) <= sizeof(((digits_context *)0)->device_state),
               "no room for the threads");

const bool digits_target_has_own_memory = false;

static digits_threads *threads_of(digits_context *context) {
    return (void *)&context->device_state;
}

static bool processor_suffices(void) {
#if defined(__x86_64__) && defined(__GNUC__)
    __builtin_cpu_init();
    if (digits_compiled.processor == PROCESSOR_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    if (digits_compiled.processor == PROCESSOR_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
    return digits_compiled.processor == PROCESSOR_ANY;
}

int digits_target_threads(int wanted) {
    return wanted ? wanted : digits_usable_threads();
}

digits_status digits_target_load(digits_model *model, const digits_options *options) {
    (void)model;
    if (processor_suffices())
        return DIGITS_OK;
    return FAIL_CREATION(options, DIGITS_ERROR_PROCESSOR,
                         "this processor lacks %s; compile the model with another --isa",
                         digits_compiled.processor == PROCESSOR_AVX512 ? "AVX-512" : "AVX2 or FMA");
}

void digits_target_unload(digits_model *model) {
    (void)model;
}

digits_status digits_target_start(digits_context *context, char *memory,
                                  const digits_options *options) {
    (void)options;
    context->workspace = ADDRESS(memory);
    context->weights = ADDRESS(context->model->weights);
    digits_threads_start(threads_of(context), context->threads, memory + context->workspace_bytes,
                         (size_t)context->scratch_bytes);
    context->threads = threads_of(context)->started;
    return DIGITS_OK;
}

void digits_target_stop(digits_context *context) {
    digits_threads_stop(threads_of(context));
}

const char *digits_device_name(const digits_context *context) {
    (void)context;
    return "cpu";
}

digits_status digits_target_launch(digits_context *run, int kernel, const int64_t *args,
                                   int count) {
    (void)count;
    digits_threads_run(threads_of(run), digits_compiled.kernels[kernel].function, args + 1, args[0],
                       run->backwards);
    return DIGITS_OK;
}

digits_status digits_target_wait(digits_context *run) {
    (void)run;
    return DIGITS_OK;
}

digits_status digits_read(digits_context *run, int64_t from, int64_t bytes, void *to) {
    (void)run;
    if (bytes)
        memcpy(to, POINTER(from), (size_t)bytes);
    return DIGITS_OK;
}

digits_status digits_copy(digits_context *run, int64_t to, int64_t from, int64_t bytes) {
    return digits_read(run, from, bytes, POINTER(to));
}
