// Models and contexts: their options, and the layout of a context's memory.
#include "digits_runtime.h"

#include <string.h>

_Static_assert(sizeof(digits_model) <= DIGITS_MODEL_BYTES, "the header promises less");
_Static_assert(sizeof(digits_context) <= CONTEXT_HEADER_BYTES, "the header promises less");
_Static_assert(sizeof(digits_tensor) <= 17 * sizeof(int64_t), "BOOKKEEPING_BYTES allows less");

const char *digits_status_text(digits_status status) {
    static const char *const texts[] = {"success",
                                        "invalid argument",
                                        "input shapes do not fit the model",
                                        "input values do not fit the model",
                                        "an output's memory is too small",
                                        "the pool is too small",
                                        "out of memory",
                                        "missing or wrong weights",
                                        "the processor lacks the bundle's instruction set",
                                        "OpenCL failure",
                                        "the state is full"};
    return (size_t)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}

const digits_info *digits_describe(void) {
    return &digits_compiled.info;
}

// Options from an older header are shorter; the fields that they lack take their defaults.
static digits_status read_options(digits_options *options, const digits_options *given) {
    memset(options, 0, sizeof *options);
    if (given && given->size < offsetof(digits_options, weights_path))
        return DIGITS_ERROR_ARGUMENT;
    if (given)
        memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return FAIL_CREATION(options, DIGITS_ERROR_ARGUMENT, "threads must be from 0 to %d",
                             MOST_THREADS);
    if (((uintptr_t)options->model_memory | (uintptr_t)options->context_memory |
         (uintptr_t)options->weights) %
        64)
        return FAIL_CREATION(options, DIGITS_ERROR_ARGUMENT, "memory must be aligned to 64 bytes");
    return DIGITS_OK;
}

static digits_status open_model(digits_model *model, const digits_options *options) {
    model->set = digits_compiled.sets;
    TRY(digits_open_weights(model, options));
    return digits_target_load(model, options);
}

void digits_model_free(digits_model *model) {
    if (!model)
        return;
    digits_target_unload(model);
    digits_close_weights(model);
    digits_deallocate(model->allocation);
}

digits_status digits_model_load(digits_model **model, const digits_options *options) {
    if (!model)
        return DIGITS_ERROR_ARGUMENT;
    *model = NULL;
    digits_options settings;
    TRY(read_options(&settings, options));
    digits_model *loaded = settings.model_memory ? settings.model_memory : digits_allocate_model();
    if (!loaded)
        return FAIL_CREATION(&settings, DIGITS_ERROR_MEMORY, "out of memory");
    *loaded = (digits_model){.allocation = settings.model_memory ? NULL : loaded};
    const digits_status status = open_model(loaded, &settings);
    if (status == DIGITS_OK)
        *model = loaded;
    else
        digits_model_free(loaded);
    return status;
}

static int64_t aligned(int64_t bytes) {
    return (bytes + 63) / 64 * 64;
}

static int64_t bookkeeping_bytes(void) {
    const digits_program *program = &digits_compiled;
    return BOOKKEEPING_BYTES((int64_t)program->info.dim_count, program->slot_count,
                             program->pool_block_count, program->info.output_count);
}

static digits_status read_max_dims(int64_t *largest, const digits_options *options) {
    for (int i = 0; i < digits_compiled.info.dim_count; i++) {
        const digits_dim *dim = &digits_compiled.info.dims[i];
        if (!options->max_dims && dim->max == INT32_MAX)
            return FAIL_CREATION(options, DIGITS_ERROR_ARGUMENT,
                                 "max_dims must give the largest '%s'", dim->name);
        largest[i] = options->max_dims ? options->max_dims[i] : dim->max;
        if (largest[i] < dim->min || largest[i] > dim->max)
            return FAIL_CREATION(options, DIGITS_ERROR_ARGUMENT,
                                 "the largest '%s' must be from %lld to %lld", dim->name,
                                 (long long)dim->min, (long long)dim->max);
    }
    return DIGITS_OK;
}

// Fills in the context's sizes. Its slots hold offsets into the workspace afterwards.
static digits_status plan_context(digits_context *context, const digits_kernel_set *set,
                                  const digits_options *options) {
    const digits_program *program = &digits_compiled;
    const int64_t too_large = (int64_t)1 << 47;
    TRY(read_max_dims(context->max_dims, options));
    set->plan(context->max_dims, context->slots);
    context->scratch_bytes = aligned(*context->slots++);
    context->workspace_bytes = set->fixed_bytes;
    for (int slot = 0; slot < set->slot_count && context->workspace_bytes < too_large; slot++) {
        const int64_t bytes = aligned(context->slots[slot]);
        context->slots[slot] = context->workspace_bytes;
        context->workspace_bytes += bytes;
    }
    if (context->workspace_bytes >= too_large || context->scratch_bytes >= too_large ||
        options->pool_bytes >= (uint64_t)too_large)
        return FAIL_CREATION(options, DIGITS_ERROR_MEMORY,
                             "these sizes need more memory than any machine has");
    if (program->pool_block_count)
        context->pool_bytes =
            options->pool_bytes ? aligned((int64_t)options->pool_bytes) : DEFAULT_POOL_BYTES;
    context->workspace_bytes += context->pool_bytes;
    context->threads = digits_target_threads(options->threads);
    return DIGITS_OK;
}

static digits_status measure_context(int64_t *bytes, const digits_options *options) {
    int64_t numbers[digits_compiled.info.dim_count + digits_compiled.slot_count + 1];
    digits_context sizes = {.max_dims = numbers, .slots = numbers + digits_compiled.info.dim_count};
    TRY(plan_context(&sizes, digits_compiled.sets, options));
    *bytes = bookkeeping_bytes();
    if (!digits_target_has_own_memory)
        *bytes +=
            sizes.workspace_bytes + sizes.threads * (THREAD_HEADER_BYTES + sizes.scratch_bytes);
    if ((uint64_t)*bytes > SIZE_MAX / 2)
        return FAIL_CREATION(options, DIGITS_ERROR_MEMORY,
                             "these sizes need more memory than can be addressed");
    return DIGITS_OK;
}

size_t digits_context_bytes(const digits_options *options) {
    digits_options settings;
    int64_t bytes = 0;
    return read_options(&settings, options) == DIGITS_OK &&
                   measure_context(&bytes, &settings) == DIGITS_OK
               ? (size_t)bytes
               : 0;
}

static digits_context *lay_out_context(char *memory) {
    const digits_program *program = &digits_compiled;
    memset(memory, 0, (size_t)bookkeeping_bytes());
    digits_context *context = (void *)memory;
    context->dims = (void *)(memory + CONTEXT_HEADER_BYTES);
    context->max_dims = context->dims + program->info.dim_count;
    context->held_dims = context->max_dims + program->info.dim_count;
    context->next_dims = context->held_dims + program->info.dim_count;
    context->slots = context->next_dims + program->info.dim_count;
    context->pool_blocks = (void *)(context->slots + 1 + program->slot_count);
    context->outputs = (void *)(context->pool_blocks + program->pool_block_count);
    return context;
}

static digits_status start_context(digits_context *context, const digits_model *model,
                                   const digits_options *options) {
    context->model = model ? model : &context->own_model;
    context->read_clock = options->read_clock ? options->read_clock : digits_seconds;
    if (!model)
        TRY(open_model(&context->own_model, options));
    TRY(plan_context(context, context->model->set, options));
    TRY(digits_target_start(context, (char *)context + bookkeeping_bytes(), options));
    for (int slot = 0; slot < digits_compiled.slot_count; slot++)
        context->slots[slot] += context->workspace;
    const digits_status status = digits_reset(context);
    return status == DIGITS_OK ? status : FAIL_CREATION(options, status, "%s", context->message);
}

static digits_status create(digits_context **result, const digits_model *model,
                            const digits_options *given) {
    if (!result)
        return DIGITS_ERROR_ARGUMENT;
    *result = NULL;
    digits_options options;
    int64_t bytes = 0;
    TRY(read_options(&options, given));
    options.threads = digits_target_threads(options.threads);
    TRY(measure_context(&bytes, &options));
    char *memory =
        options.context_memory ? options.context_memory : digits_allocate_context((size_t)bytes);
    if (!memory || (options.context_memory && options.context_bytes < (size_t)bytes))
        return FAIL_CREATION(
            &options, DIGITS_ERROR_MEMORY, "the context needs %lld bytes%s", (long long)bytes,
            DIGITS_FREESTANDING && !memory
                ? ", and the static memory is in use or too small; give context_memory"
                : "");
    digits_context *context = lay_out_context(memory);
    context->allocation = options.context_memory ? NULL : memory;
    const digits_status status = start_context(context, model, &options);
    if (status == DIGITS_OK)
        *result = context;
    else
        digits_destroy(context);
    return status;
}

digits_status digits_create(digits_context **context, const digits_options *options) {
    return create(context, NULL, options);
}

digits_status digits_context_create(digits_context **context, const digits_model *model,
                                    const digits_options *options) {
    if (context && !model)
        *context = NULL;
    return model ? create(context, model, options) : DIGITS_ERROR_ARGUMENT;
}

void digits_destroy(digits_context *context) {
    if (!context)
        return;
    digits_target_stop(context);
    if (context->model == &context->own_model)
        digits_model_free(&context->own_model);
    digits_deallocate(context->allocation);
}

int digits_thread_count(const digits_context *context) {
    return context->threads;
}
