// The bench driver's handling of state. Every run starts from the same one, so that all do the
// same work: the state that was given, or else that of a new context.
#include "bench/driver/bundle_bench.h"
#include "runtime/core/bundle_scalar.h"

#include <stdlib.h>

const bundle_port *bench_port(int position) {
    const bundle_info *info = bundle_describe();
    return position < info->input_count ? &info->inputs[position]
                                        : &info->states[position - info->input_count].port;
}

static int length_dim(const bundle_state *state) {
    return state->appended_axis < 0 ? -1
                                    : BUNDLE_EXTENT_DIM(state->port.shape[state->appended_axis]);
}

void bench_empty_caches(int64_t *dims) {
    const bundle_info *info = bundle_describe();
    for (int i = 0; i < info->state_count; i++)
        if (length_dim(&info->states[i]) >= 0)
            dims[length_dim(&info->states[i])] = 0;
}

bool bench_has_state(const bundle_tensor *states, const int64_t *dims) {
    const bundle_info *info = bundle_describe();
    for (int i = 0; i < info->state_count; i++) {
        const int length = length_dim(&info->states[i]);
        if (states[i].data || (length >= 0 && dims[length]))
            return true;
    }
    return false;
}

static bool is_state_dim(int dim, bool only_lengths) {
    const bundle_info *info = bundle_describe();
    for (int i = 0; i < info->state_count; i++) {
        const bundle_state *state = &info->states[i];
        for (int axis = 0; axis < state->port.rank; axis++)
            if (BUNDLE_EXTENT_DIM(state->port.shape[axis]) == dim &&
                (!only_lengths || axis == state->appended_axis))
                return true;
    }
    return false;
}

bool bench_make_room(int64_t *largest, bool only_caches) {
    const bundle_info *info = bundle_describe();
    int64_t more = 1;
    bool grew = false;
    for (int dim = 0; dim < info->dim_count; dim++)
        more = max_int(more, largest[dim]);
    for (int dim = 0; dim < info->dim_count; dim++) {
        if (!is_state_dim(dim, only_caches) || largest[dim] >= info->dims[dim].max)
            continue;
        largest[dim] = min_int(largest[dim] + more, info->dims[dim].max);
        grew = true;
    }
    return grew;
}

void bench_load_state(bundle_context *context, const bundle_tensor *states) {
    const bool is_given = bundle_describe()->state_count && states->data;
    if ((is_given ? bundle_load_state(context, states) : bundle_reset(context)) != BUNDLE_OK)
        bench_stop(1, "%s", bundle_error(context));
}

void bench_rewind_state(bundle_context *context, const bundle_tensor *states) {
    const bundle_info *info = bundle_describe();
    const bool is_cache = info->state_count && states->data && info->states->appended_axis >= 0;
    const int64_t length = is_cache ? states->shape[info->states->appended_axis] : 0;
    if (!length || length == bundle_cache_length(context) ||
        bundle_truncate_cache(context, length) != BUNDLE_OK)
        bench_load_state(context, states);
}

void bench_save_state(bundle_context *context, bundle_tensor *states) {
    bundle_save_state(context, states); // only to learn the shapes
    for (int i = 0; i < bundle_describe()->state_count; i++) {
        states[i].capacity = (size_t)bench_tensor_bytes(&states[i]);
        states[i].data = bench_allocate(states[i].capacity);
    }
    if (bundle_save_state(context, states) != BUNDLE_OK)
        bench_stop(1, "%s", bundle_error(context));
}
