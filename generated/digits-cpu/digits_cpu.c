// The CPU's part of the runtime. This file is built for any processor, so that it can refuse one.
#include "digits_processor.h"

#if DIGITS_FREESTANDING
#include "digits_no_threads.h"
#else
#include "digits_threads.h"
#endif

#include <string.h>

_Static_assert(sizeof(digits_threads) <= sizeof(((digits_context *)0)->device_state),
               "no room for the threads");

const bool digits_target_has_own_memory = false;

static digits_threads *threads_of(digits_context *context) {
    return (void *)&context->device_state;
}

int digits_target_threads(int wanted) {
    return wanted && !DIGITS_FREESTANDING ? wanted : digits_usable_threads();
}

digits_status digits_target_load(digits_model *model, const digits_options *options) {
    (void)model;
    const int base = digits_compiled.processor & ~PROCESSOR_DOTS;
    if (processor_has(digits_compiled.processor))
        return DIGITS_OK;
    return FAIL_CREATION(options, DIGITS_ERROR_PROCESSOR,
                         "this processor lacks %s; compile the model with another --isa",
                         processor_has(base)        ? "VNNI or dot products"
                         : base == PROCESSOR_AVX512 ? "AVX-512"
                                                    : "AVX2 or FMA");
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

int digits_device_count(void) {
    return 0;
}

digits_status digits_get_device(int position, digits_device *device) {
    (void)position, (void)device;
    return DIGITS_ERROR_DEVICE;
}

digits_status digits_target_launch(digits_context *run, int step, const int64_t *args, int count) {
    (void)count;
    const int kernel = digits_compiled.sites[step].kernel;
    digits_threads_run(threads_of(run), run->model->set->kernels[kernel].function, args + 1,
                       args[0], run->backwards);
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

digits_status digits_write(digits_context *run, int64_t to, int64_t bytes, const void *from) {
    return digits_read(run, ADDRESS(from), bytes, POINTER(to));
}

digits_status digits_copy(digits_context *run, int64_t to, int64_t from, int64_t bytes) {
    return digits_read(run, from, bytes, POINTER(to));
}
