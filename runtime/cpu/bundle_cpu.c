// The CPU's part of the runtime. This file is built for any processor, so that it can refuse one.
#include "runtime/cpu/bundle_processor.h"

#if BUNDLE_FREESTANDING
#include "runtime/os/bundle_no_threads.h"
#else
#include "runtime/os/bundle_threads.h"
#endif

#include "runtime/core/bundle_libc.h"

_Static_assert(sizeof(bundle_threads) <= sizeof(((bundle_context *)0)->device_state),
               "no room for the threads");

const bool bundle_target_has_own_memory = false;

static bundle_threads *threads_of(bundle_context *context) {
    return (void *)&context->device_state;
}

int bundle_target_threads(int wanted) {
    return wanted && !BUNDLE_FREESTANDING ? wanted : bundle_usable_threads();
}

#if !BUNDLE_FREESTANDING
void bundle_target_share(bundle_function *function, const int64_t *args, int64_t tasks,
                         int threads) {
    enum { MOST_SHARING = 8 }; // enough to use up the bandwidth of most memory
    _Alignas(64) char memory[MOST_SHARING * THREAD_HEADER_BYTES];
    bundle_threads pool;
    bundle_threads_start(&pool, threads < MOST_SHARING ? threads : MOST_SHARING, memory, 0);
    bundle_threads_run(&pool, function, args, tasks, false);
    bundle_threads_stop(&pool);
}
#endif

#if !BUNDLE_FREESTANDING
// A model that has no use for an extension, such as "+vnni", has only the set without it.
static const bundle_kernel_set *set_for_name(const char *wish) {
    for (int i = 0; i < bundle_compiled.set_count; i++) {
        const char *name = bundle_compiled.sets[i].name;
        if (!strcmp(wish, name) ||
            (!strncmp(wish, name, strlen(name)) && wish[strlen(name)] == '+'))
            return &bundle_compiled.sets[i];
    }
    return NULL;
}

// One program may give the same options to bundles of both targets.
static bool is_for_opencl(const char *wish) {
    return !strcmp(wish, "gpu") || !strcmp(wish, "small") || !strcmp(wish, "direct") ||
           !strcmp(wish, "cpu");
}

static bundle_status take_named_set(bundle_model *model, const bundle_options *options) {
    model->set = set_for_name(options->schedules);
    if (!model->set)
        return FAIL_CREATION(
            options, BUNDLE_ERROR_ARGUMENT,
            "this bundle has no kernels for '%s'; its --isa does not name that set",
            options->schedules);
    const char *missing = missing_feature(model->set->processor);
    return missing ? FAIL_CREATION(options, BUNDLE_ERROR_PROCESSOR,
                                   "this processor lacks %s, so it cannot run the %s kernels",
                                   missing, model->set->name)
                   : BUNDLE_OK;
}
#endif

bundle_status bundle_target_load(bundle_model *model, const bundle_options *options) {
#if !BUNDLE_FREESTANDING
    if (options->schedules && *options->schedules && !is_for_opencl(options->schedules))
        return take_named_set(model, options);
#endif
    const char *missing = NULL;
    for (int i = KNOWS_PROCESSOR ? 0 : bundle_compiled.set_count - 1; i < bundle_compiled.set_count;
         i++) {
        model->set = &bundle_compiled.sets[i];
        missing = missing_feature(model->set->processor);
        if (!missing)
            return BUNDLE_OK;
    }
    return FAIL_CREATION(options, BUNDLE_ERROR_PROCESSOR,
                         "this processor lacks %s; compile the model with another --isa", missing);
}

void bundle_target_unload(bundle_model *model) {
    (void)model;
}

bundle_status bundle_target_start(bundle_context *context, char *memory,
                                  const bundle_options *options) {
    context->workspace = ADDRESS(memory);
    context->weights = ADDRESS(context->model->weights);
    bundle_threads_start(threads_of(context), context->threads, memory + context->workspace_bytes,
                         (size_t)context->scratch_bytes);
    context->threads = threads_of(context)->started;
    threads_of(context)->flushes_subnormals = options->flush_subnormals;
    return BUNDLE_OK;
}

void bundle_target_stop(bundle_context *context) {
    bundle_threads_stop(threads_of(context));
}

const char *bundle_device_name(const bundle_context *context) {
    return context ? "cpu" : "";
}

int bundle_device_count(void) {
    return 0;
}

bundle_status bundle_get_device(int position, bundle_device *device) {
    (void)position, (void)device;
    return BUNDLE_ERROR_DEVICE;
}

bundle_status bundle_target_launch(bundle_context *run, int step, const int64_t *args, int count) {
    (void)count;
    const int kernel = bundle_compiled.sites[step].kernel;
    bundle_threads_run(threads_of(run), run->model->set->kernels[kernel].function, args + 1,
                       args[0], run->backwards);
    return BUNDLE_OK;
}

bundle_status bundle_target_wait(bundle_context *run) {
    (void)run;
    return BUNDLE_OK;
}

bundle_status bundle_read(bundle_context *run, int64_t from, int64_t bytes, void *to) {
    (void)run;
    if (bytes)
        memcpy(to, POINTER(from), (size_t)bytes);
    return BUNDLE_OK;
}

bundle_status bundle_write(bundle_context *run, int64_t to, int64_t bytes, const void *from) {
    return bundle_read(run, ADDRESS(from), bytes, POINTER(to));
}

bundle_status bundle_copy(bundle_context *run, int64_t to, int64_t from, int64_t bytes) {
    return bundle_read(run, from, bytes, POINTER(to));
}
