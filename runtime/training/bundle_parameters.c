// Parameters and their moments: their first values, and copies between row-major tensors and the
// order that the kernels have chosen.
#include "runtime/core/bundle_runtime.h"

#include "runtime/core/bundle_scalar.h"

#include "runtime/core/bundle_libc.h"

enum { FLOAT_BYTES = sizeof(float) };

// The sums are left alone until they are needed, so a system gives them no memory before that.
bundle_status bundle_reset_training(bundle_context *context) {
    const bundle_training_program *program = &bundle_compiled_training;
    const int64_t *slots = context->slots;
    if (!context->trainer.settings.size)
        context->trainer.settings = program->defaults;
    context->trainer.progress.steps = 0;
    bundle_discard_gradients(context);
    TRY(bundle_copy(context, slots[SLOT_VALUES], context->weights + program->initial_values,
                    program->total_count * FLOAT_BYTES));
#if !BUNDLE_FREESTANDING
    bundle_evict_weights(context->model, program->initial_values,
                         program->total_count * FLOAT_BYTES);
#endif
    for (int i = 0; i < program->info.moment_count; i++)
        TRY(bundle_clear(context, slots[SLOT_FIRST_MOMENTS + i],
                         (program->learned_count - context->trainer.absent_moments) * FLOAT_BYTES));
    // No kernel writes the gaps between gradients, but the norm reads them.
    TRY(bundle_clear(context, slots[SLOT_GRADIENTS], program->total_count * FLOAT_BYTES));
    return bundle_clear(context, slots[SLOT_RESULTS], (int64_t)RESULT_COUNT * RESULT_BYTES);
}

int bundle_find_parameter(const char *name) {
    for (int i = 0; name && i < bundle_compiled_training.info.parameter_count; i++) {
        const char *own = bundle_compiled_training.info.parameters[i].name;
        size_t same = 0;
        while (own[same] && own[same] == name[same])
            same++;
        if (own[same] == name[same])
            return i;
    }
    return -1;
}

// Walks a parameter in the order of its memory, and keeps the row-major position.
typedef struct {
    int rank;
    int64_t extents[BUNDLE_MAX_RANK], strides[BUNDLE_MAX_RANK], index[BUNDLE_MAX_RANK];
    int64_t position;
} Walk;

// Returns whether the two orders differ.
static bool begin_walk(Walk *walk, const bundle_parameter *parameter) {
    bool is_permuted = false;
    *walk = (Walk){.rank = parameter->rank};
    for (int i = 0; i < parameter->rank; i++) {
        walk->extents[i] = parameter->shape[parameter->order[i]];
        walk->strides[i] = 1;
        for (int axis = parameter->order[i] + 1; axis < parameter->rank; axis++)
            walk->strides[i] *= parameter->shape[axis];
        is_permuted = is_permuted || parameter->order[i] != i;
    }
    return is_permuted;
}

static void advance_walk(Walk *walk) {
    for (int i = walk->rank - 1; i >= 0; i--) {
        walk->position += walk->strides[i];
        if (++walk->index[i] < walk->extents[i])
            return;
        walk->position -= walk->extents[i] * walk->strides[i];
        walk->index[i] = 0;
    }
}

static bundle_status move_parameter(bundle_context *context, const bundle_parameter *parameter,
                                    int slot, float *values, bool reads) {
    enum { CHUNK = BUNDLE_FREESTANDING ? 64 : 8192 };
    const int64_t address = context->slots[slot] + parameter->offset * FLOAT_BYTES;
    Walk walk;
    if (!begin_walk(&walk, parameter))
        return reads ? bundle_read(context, address, parameter->count * FLOAT_BYTES, values)
                     : bundle_write(context, address, parameter->count * FLOAT_BYTES, values);
    float chunk[CHUNK];
    for (int64_t done = 0; done < parameter->count; done += CHUNK) {
        const int64_t count = min_int(CHUNK, parameter->count - done);
        if (reads)
            TRY(bundle_read(context, address + done * FLOAT_BYTES, count * FLOAT_BYTES, chunk));
        for (int64_t i = 0; i < count; i++, advance_walk(&walk)) {
            if (reads)
                values[walk.position] = chunk[i];
            else
                chunk[i] = values[walk.position];
        }
        if (!reads)
            TRY(bundle_write(context, address + done * FLOAT_BYTES, count * FLOAT_BYTES, chunk));
    }
    return BUNDLE_OK;
}

static bundle_status expect_aspect(bundle_context *context, int position, int aspect,
                                   const float *values, size_t count) {
    const bundle_training_info *info = &bundle_compiled_training.info;
    if (!context)
        return BUNDLE_ERROR_ARGUMENT;
    if (position < 0 || position >= info->parameter_count)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "there is no parameter %d", position);
    const bundle_parameter *parameter = &info->parameters[position];
    if (aspect < 0 ||
        aspect >= BUNDLE_FIRST_MOMENT + (parameter->is_statistic ? 0 : info->moment_count))
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "'%s' has no such moment", parameter->name);
    if (aspect >= BUNDLE_FIRST_MOMENT && context->trainer.absent_moments)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "other processes hold some of the moments");
    if (!values || count != (uint64_t)parameter->count)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "'%s' needs memory for %lld floats",
                        parameter->name, (long long)parameter->count);
    return BUNDLE_OK;
}

bundle_status bundle_read_parameter(bundle_context *context, int position, bundle_aspect aspect,
                                    float *values, size_t count) {
    TRY(expect_aspect(context, position, (int)aspect, values, count));
    if (aspect == BUNDLE_GRADIENT && !context->trainer.has_sums)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "no gradient has been accumulated");
    return move_parameter(context, &bundle_compiled_training.info.parameters[position], (int)aspect,
                          values, true);
}

// Sums that would change nothing: no gradient, and the statistics as they are.
static bundle_status start_sums(bundle_context *context) {
    const int64_t learned = bundle_compiled_training.learned_count * FLOAT_BYTES;
    const int64_t sums = context->slots[SLOT_SUMS];
    TRY(bundle_clear(context, sums, learned));
    TRY(bundle_copy(context, sums + learned, context->slots[SLOT_VALUES] + learned,
                    bundle_compiled_training.total_count * FLOAT_BYTES - learned));
    context->trainer.has_sums = true;
    return BUNDLE_OK;
}

bundle_status bundle_write_parameter(bundle_context *context, int position, bundle_aspect aspect,
                                     const float *values, size_t count) {
    TRY(expect_aspect(context, position, (int)aspect, values, count));
    if (aspect == BUNDLE_GRADIENT && !context->trainer.has_sums)
        TRY(start_sums(context));
    return move_parameter(context, &bundle_compiled_training.info.parameters[position], (int)aspect,
                          (float *)values, false);
}
