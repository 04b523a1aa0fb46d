// Models and contexts: their options, and the layout of a context's memory.
#include "runtime/core/bundle_runtime.h"

#include "runtime/core/bundle_libc.h"

_Static_assert(sizeof(bundle_model) <= BUNDLE_MODEL_BYTES, "the header promises less");
_Static_assert(sizeof(bundle_context) <= CONTEXT_HEADER_BYTES, "the header promises less");
_Static_assert(sizeof(bundle_tensor) <= 17 * sizeof(int64_t), "BOOKKEEPING_BYTES allows less");

const char *bundle_status_text(bundle_status status) {
    static const char *const texts[] = {
        "success",
        "invalid argument",
        "input shapes do not fit the model",
        "input values do not fit the model",
        "an output's memory is too small",
        "the pool is too small",
        "out of memory",
        "missing or wrong weights",
        "the processor lacks the bundle's instruction set",
        "OpenCL failure",
        "the state is full",
#if defined(BUNDLE_TRAINS) || !BUNDLE_FREESTANDING
        "not finite",
        "unusable checkpoint",
        "another process has failed",
#endif
    };
    return (size_t)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}

const bundle_info *bundle_describe(void) {
    return &bundle_compiled.info;
}

// Options from an older header are shorter; the fields that they lack take their defaults.
static bundle_status read_options(bundle_options *options, const bundle_options *given) {
    memset(options, 0, sizeof *options);
    if (given && given->size < offsetof(bundle_options, weights_path))
        return BUNDLE_ERROR_ARGUMENT;
    if (given)
        memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT, "threads must be from 0 to %d",
                             MOST_THREADS);
    if (options->flush_subnormals && (bundle_target_has_own_memory || !CAN_FLUSH_SUBNORMALS))
        return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT,
                             "only a hosted CPU bundle for x86-64 or AArch64 can flush subnormals");
    if (((uintptr_t)options->model_memory | (uintptr_t)options->context_memory |
         (uintptr_t)options->weights) %
        64)
        return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT, "memory must be aligned to 64 bytes");
    return BUNDLE_OK;
}

static bundle_status open_model(bundle_model *model, const bundle_options *options) {
    model->set = bundle_compiled.sets;
    TRY(bundle_open_weights(model, options));
    return bundle_target_load(model, options);
}

void bundle_model_free(bundle_model *model) {
    if (!model)
        return;
    bundle_target_unload(model);
    bundle_close_weights(model);
    bundle_deallocate(model->allocation);
}

bundle_status bundle_model_load(bundle_model **model, const bundle_options *options) {
    if (!model)
        return BUNDLE_ERROR_ARGUMENT;
    *model = NULL;
    bundle_options settings;
    TRY(read_options(&settings, options));
    bundle_model *loaded = settings.model_memory ? settings.model_memory : bundle_allocate_model();
    if (!loaded)
        return FAIL_CREATION(&settings, BUNDLE_ERROR_MEMORY, "out of memory");
    *loaded = (bundle_model){.allocation = settings.model_memory ? NULL : loaded};
    const bundle_status status = open_model(loaded, &settings);
    if (status == BUNDLE_OK)
        *model = loaded;
    else
        bundle_model_free(loaded);
    return status;
}

static int64_t aligned(int64_t bytes) {
    return (bytes + 63) / 64 * 64;
}

static int64_t bookkeeping_bytes(void) {
    const bundle_program *program = &bundle_compiled;
    return BOOKKEEPING_BYTES((int64_t)program->info.dim_count, program->slot_count,
                             program->pool_block_count, program->info.output_count);
}

static bundle_status read_max_dims(int64_t *largest, const bundle_options *options) {
    for (int i = 0; i < bundle_compiled.info.dim_count; i++) {
        const bundle_dim *dim = &bundle_compiled.info.dims[i];
        if (!options->max_dims && dim->max == INT32_MAX)
            return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT,
                                 "max_dims must give the largest '%s'", dim->name);
        largest[i] = options->max_dims ? options->max_dims[i] : dim->max;
        if (largest[i] < dim->min || largest[i] > dim->max)
            return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT,
                                 "the largest '%s' must be from %lld to %lld", dim->name,
                                 (long long)dim->min, (long long)dim->max);
    }
    return BUNDLE_OK;
}

// Fills in the context's sizes. Its slots hold offsets into the workspace afterwards.
static bundle_status plan_context(bundle_context *context, const bundle_kernel_set *set,
                                  const bundle_options *options) {
    const bundle_program *program = &bundle_compiled;
    const int64_t too_large = (int64_t)1 << 47;
    TRY(read_max_dims(context->max_dims, options));
    set->plan(context->max_dims, context->slots);
    context->scratch_bytes = aligned(*context->slots++);
#if BUNDLE_CAN_SHARD
    TRY(bundle_plan_exchange(context, options));
#endif
    context->workspace_bytes = set->fixed_bytes;
    for (int slot = 0; slot < set->slot_count && context->workspace_bytes < too_large; slot++) {
        const int64_t bytes = aligned(context->slots[slot]);
        context->slots[slot] = context->workspace_bytes;
        context->workspace_bytes += bytes;
    }
    if (context->workspace_bytes >= too_large || context->scratch_bytes >= too_large ||
        options->pool_bytes >= (uint64_t)too_large)
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY,
                             "these sizes need more memory than any machine has");
    if (program->pool_block_count)
        context->pool_bytes =
            options->pool_bytes ? aligned((int64_t)options->pool_bytes) : DEFAULT_POOL_BYTES;
    context->workspace_bytes += context->pool_bytes;
    context->threads = bundle_target_threads(options->threads);
    return BUNDLE_OK;
}

// It is enough for whichever set the model chooses.
static bundle_status measure_context(int64_t *bytes, const bundle_options *options) {
    const bundle_program *program = &bundle_compiled;
    int64_t numbers[program->info.dim_count + program->slot_count + 1];
    int64_t most = 0;
    for (int i = 0; i < (bundle_target_has_own_memory ? 1 : program->set_count); i++) {
        bundle_context sizes = {.max_dims = numbers, .slots = numbers + program->info.dim_count};
        TRY(plan_context(&sizes, &program->sets[i], options));
        const int64_t own =
            sizes.workspace_bytes + sizes.threads * (THREAD_HEADER_BYTES + sizes.scratch_bytes);
        most = own > most ? own : most;
    }
    *bytes = bookkeeping_bytes() + (bundle_target_has_own_memory ? 0 : most);
    if ((uint64_t)*bytes > SIZE_MAX / 2)
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY,
                             "these sizes need more memory than can be addressed");
    return BUNDLE_OK;
}

size_t bundle_context_bytes(const bundle_options *options) {
    bundle_options settings;
    int64_t bytes = 0;
    return read_options(&settings, options) == BUNDLE_OK &&
                   measure_context(&bytes, &settings) == BUNDLE_OK
               ? (size_t)bytes
               : 0;
}

static bundle_context *lay_out_context(char *memory) {
    const bundle_program *program = &bundle_compiled;
    memset(memory, 0, (size_t)bookkeeping_bytes());
    bundle_context *context = (void *)memory;
    context->dims = (void *)(memory + CONTEXT_HEADER_BYTES);
    context->max_dims = context->dims + program->info.dim_count;
    context->held_dims = context->max_dims + program->info.dim_count;
    context->next_dims = context->held_dims + program->info.dim_count;
    context->slots = context->next_dims + program->info.dim_count;
    context->pool_blocks = (void *)(context->slots + 1 + program->slot_count);
    context->outputs = (void *)(context->pool_blocks + program->pool_block_count);
    return context;
}

static bundle_status start_context(bundle_context *context, const bundle_model *model,
                                   const bundle_options *options) {
    context->model = model ? model : &context->own_model;
    context->read_clock = options->read_clock ? options->read_clock : bundle_seconds;
#if !BUNDLE_FREESTANDING
    context->transport = options->transport;
#endif
    if (!model)
        TRY(open_model(&context->own_model, options));
    TRY(plan_context(context, context->model->set, options));
    TRY(bundle_target_start(context, (char *)context + bookkeeping_bytes(), options));
    for (int slot = 0; slot < bundle_compiled.slot_count; slot++)
        context->slots[slot] += context->workspace;
#if BUNDLE_CAN_SHARD
    TRY(bundle_start_exchange(context, options));
#endif
    const bundle_status status = bundle_reset(context);
    return status == BUNDLE_OK ? status : FAIL_CREATION(options, status, "%s", context->message);
}

static bundle_status create(bundle_context **result, const bundle_model *model,
                            const bundle_options *given) {
    if (!result)
        return BUNDLE_ERROR_ARGUMENT;
    *result = NULL;
    bundle_options options;
    int64_t bytes = 0;
    TRY(read_options(&options, given));
    options.threads = bundle_target_threads(options.threads);
    TRY(measure_context(&bytes, &options));
    char *memory =
        options.context_memory ? options.context_memory : bundle_allocate_context((size_t)bytes);
    if (!memory || (options.context_memory && options.context_bytes < (size_t)bytes))
        return FAIL_CREATION(
            &options, BUNDLE_ERROR_MEMORY, "the context needs %lld bytes%s", (long long)bytes,
            BUNDLE_FREESTANDING && !memory
                ? ", and the static memory is in use or too small; give context_memory"
                : "");
    bundle_context *context = lay_out_context(memory);
    context->allocation = options.context_memory ? NULL : memory;
    const bundle_status status = start_context(context, model, &options);
    if (status == BUNDLE_OK)
        *result = context;
    else
        bundle_destroy(context);
    return status;
}

bundle_status bundle_create(bundle_context **context, const bundle_options *options) {
    return create(context, NULL, options);
}

bundle_status bundle_context_create(bundle_context **context, const bundle_model *model,
                                    const bundle_options *options) {
    if (context && !model)
        *context = NULL;
    return model ? create(context, model, options) : BUNDLE_ERROR_ARGUMENT;
}

void bundle_destroy(bundle_context *context) {
    if (!context)
        return;
#if BUNDLE_CAN_SHARD
    bundle_stop_exchange(context);
#endif
    bundle_target_stop(context);
    if (context->model == &context->own_model)
        bundle_model_free(&context->own_model);
    bundle_deallocate(context->allocation);
}

int bundle_thread_count(const bundle_context *context) {
    return context ? context->threads : 0;
}
