// What a context keeps between runs. State `n` has slots 2n and 2n + 1. A cache lies in the first,
// and a run writes past its length; other state is read from the first and written to the second.
// Only a run that succeeds moves the length or swaps the slots, so a failed one changes nothing.
#include "runtime/core/bundle_runtime.h"

#include "runtime/core/bundle_scalar.h"

#include "runtime/core/bundle_libc.h"

enum { UNDECIDED = -1 };

static const bundle_state *state_at(int position) {
    return &bundle_compiled.info.states[position];
}

static int64_t *slots_of(const bundle_context *context, int state) {
    return context->slots + 2 * (size_t)state;
}

static int start_of(int dim) {
    return bundle_compiled.info.state_count ? bundle_compiled.dim_starts[dim] : START_NOT_STATE;
}

static int length_dim(const bundle_state *state) {
    return BUNDLE_EXTENT_DIM(state->port.shape[state->appended_axis]);
}

// A size that `dims` leave undecided is taken at its largest.
static void describe_state(bundle_tensor *tensor, const bundle_context *context, int state,
                           const int64_t *dims) {
    const bundle_port *port = &state_at(state)->port;
    tensor->type = port->type;
    tensor->rank = port->rank;
    for (int axis = 0; axis < port->rank; axis++) {
        const int dim = BUNDLE_EXTENT_DIM(port->shape[axis]);
        tensor->shape[axis] = port->shape[axis] >= 0   ? port->shape[axis]
                              : dims[dim] == UNDECIDED ? context->max_dims[dim]
                                                       : dims[dim];
    }
}

SHARED_WITH_TRAINING bundle_status bundle_clear(bundle_context *context, int64_t address,
                                                int64_t bytes) {
    static const char zeros[256] = {0};
    int64_t done = min_int(bytes, sizeof zeros);
    TRY(bundle_write(context, address, done, zeros));
    for (; done < bytes; done *= 2)
        TRY(bundle_copy(context, address + done, address, min_int(done, bytes - done)));
    return BUNDLE_OK;
}

bundle_status bundle_reset(bundle_context *context) {
    const bundle_info *info = &bundle_compiled.info;
    if (!context)
        return BUNDLE_ERROR_ARGUMENT;
    for (int dim = 0; dim < info->dim_count; dim++)
        context->held_dims[dim] = start_of(dim) == START_EMPTY     ? info->dims[dim].min
                                  : start_of(dim) == START_LARGEST ? context->max_dims[dim]
                                                                   : UNDECIDED;
    for (int state = 0; state < info->state_count; state++) {
        bundle_tensor largest = {0};
        describe_state(&largest, context, state, context->held_dims);
        if (state_at(state)->appended_axis < 0)
            TRY(bundle_clear(context, *slots_of(context, state), bundle_tensor_bytes(&largest)));
    }
#ifdef BUNDLE_TRAINS
    TRY(bundle_reset_training(context));
#endif
    return BUNDLE_OK;
}

int64_t bundle_cache_length(const bundle_context *context) {
    for (int state = 0; context && state < bundle_compiled.info.state_count; state++)
        if (state_at(state)->appended_axis >= 0)
            return context->held_dims[length_dim(state_at(state))];
    return 0;
}

bundle_status bundle_truncate_cache(bundle_context *context, int64_t length) {
    const int count = bundle_compiled.info.state_count;
    if (!context || (!length && count))
        return bundle_reset(context);
    const int64_t held = bundle_cache_length(context);
    if (length < 0 || length > held)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "a cache of %lld cannot be cut to %lld",
                        (long long)held, (long long)length);
    for (int i = 0; length < held && i < count; i++) {
        const bundle_state *state = state_at(i);
        if (state->appended_axis < 0 || context->held_dims[length_dim(state)] != held)
            return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT,
                            "state '%s' does not grow with the cache, so it cannot be taken back",
                            state->port.name);
    }
    for (int i = 0; length < held && i < count; i++)
        context->held_dims[length_dim(state_at(i))] = length;
    return BUNDLE_OK;
}

// ---- The steps of a run

static bundle_status expect_room(bundle_context *run, int dim, int64_t extent) {
    const bundle_dim *range = &bundle_compiled.info.dims[dim];
    if (extent >= range->min && extent <= run->max_dims[dim])
        return BUNDLE_OK;
    return FAIL_RUN(run, extent < range->min ? BUNDLE_ERROR_SHAPE : BUNDLE_ERROR_FULL,
                    "the state's '%s' would be %lld, and this context allows %lld to %lld",
                    range->name, (long long)extent, (long long)range->min,
                    (long long)run->max_dims[dim]);
}

bundle_status bundle_bind_state(bundle_context *run) {
    for (int dim = 0; dim < bundle_compiled.info.dim_count; dim++) {
        if (start_of(dim) >= 0 && run->dims[dim] == UNDECIDED) {
            run->dims[dim] = run->dims[start_of(dim)];
            TRY(expect_room(run, dim, run->dims[dim]));
        }
        run->next_dims[dim] = start_of(dim) >= 0 ? run->dims[dim] : UNDECIDED;
    }
    return BUNDLE_OK;
}

bundle_status bundle_set_state_extent(bundle_context *run, int state, int axis, int64_t extent) {
    const bundle_port *port = &state_at(state)->port;
    const int dim = BUNDLE_EXTENT_DIM(port->shape[axis]);
    const int64_t expected = port->shape[axis] >= 0 ? port->shape[axis] : run->next_dims[dim];
    if (expected == UNDECIDED) {
        run->next_dims[dim] = extent;
        return expect_room(run, dim, extent);
    }
    return extent == expected
               ? BUNDLE_OK
               : FAIL_RUN(run, BUNDLE_ERROR_SHAPE,
                          "axis %d of output '%s' must be %lld to become input '%s', but is %lld",
                          axis, state_at(state)->output_name, (long long)expected, port->name,
                          (long long)extent);
}

static void hold_dims(bundle_context *context, const int64_t *dims) {
    memcpy(context->held_dims, dims, (size_t)bundle_compiled.info.dim_count * sizeof *dims);
}

void bundle_commit_state(bundle_context *run) {
    hold_dims(run, run->next_dims);
    for (int state = 0; state < bundle_compiled.info.state_count; state++) {
        int64_t *slots = slots_of(run, state);
        const int64_t past = slots[0];
        if (state_at(state)->appended_axis < 0) {
            slots[0] = slots[1];
            slots[1] = past;
        }
    }
}

// ---- Saving and loading, between row-major tensors and the order in which kernels want a cache

typedef struct {
    bundle_context *context;
    bool saves;
    int64_t element_bytes;
    int64_t length, features; // of one head: along the appended axis, and after it
} Transfer;

static bundle_status move_bytes(const Transfer *it, int64_t address, char *host, int64_t bytes) {
    return it->saves ? bundle_read(it->context, address, bytes, host)
                     : bundle_write(it->context, address, bytes, host);
}

// A panel is [features][STATE_PANEL], and the host has [tokens][features].
static bundle_status move_panel(const Transfer *it, int64_t address, char *host, int64_t tokens) {
    char part[4096] = {0};
    const int64_t size = it->element_bytes;
    const int64_t row_bytes = STATE_PANEL * size;
    const int64_t most = (int64_t)sizeof part / row_bytes;
    for (int64_t first = 0; first < it->features; first += most) {
        const int64_t count = min_int(most, it->features - first);
        if (it->saves)
            TRY(move_bytes(it, address + first * row_bytes, part, count * row_bytes));
        for (int64_t i = 0; i < count * tokens; i++) {
            char *own = part + i / tokens * row_bytes + i % tokens * size;
            char *theirs = host + (i % tokens * it->features + first + i / tokens) * size;
            memcpy(it->saves ? theirs : own, it->saves ? own : theirs, (size_t)size);
        }
        if (!it->saves)
            TRY(move_bytes(it, address + first * row_bytes, part, count * row_bytes));
    }
    return BUNDLE_OK;
}

static bundle_status move_state(Transfer it, int state, const bundle_tensor *tensor) {
    const int axis = state_at(state)->appended_axis;
    const int64_t address = *slots_of(it.context, state);
    const int64_t bytes = bundle_tensor_bytes(tensor);
    if (axis < 0 || !bytes)
        return move_bytes(&it, address, tensor->data, bytes);
    it.element_bytes = (int64_t)bundle_type_bytes(tensor->type);
    it.length = tensor->shape[axis];
    it.features = 1;
    for (int inner = axis + 1; inner < tensor->rank; inner++)
        it.features *= tensor->shape[inner];
    const int64_t token_bytes = it.features * it.element_bytes;
    const int64_t capacity = it.context->max_dims[length_dim(state_at(state))];
    const int64_t room = (capacity + STATE_PANEL - 1) / STATE_PANEL * STATE_PANEL;
    const bool has_panels = bundle_compiled.state_has_panels[state];
    for (int64_t head = 0; head < bytes / (it.length * token_bytes); head++) {
        const int64_t own = address + head * room * token_bytes;
        char *theirs = (char *)tensor->data + head * it.length * token_bytes;
        if (!has_panels)
            TRY(move_bytes(&it, own, theirs, it.length * token_bytes));
        for (int64_t token = 0; has_panels && token < it.length; token += STATE_PANEL)
            TRY(move_panel(&it, own + token * token_bytes, theirs + token * token_bytes,
                           min_int(STATE_PANEL, it.length - token)));
    }
    return BUNDLE_OK;
}

static bundle_status expect_host_memory(bundle_context *context, int state,
                                        const bundle_tensor *tensor, bundle_status otherwise) {
    const int64_t bytes = bundle_tensor_bytes(tensor);
    if (!bytes || (tensor->data && tensor->capacity >= (uint64_t)bytes))
        return BUNDLE_OK;
    return FAIL_RUN(context, otherwise, "state '%s' needs %lld bytes of host memory",
                    state_at(state)->port.name, (long long)bytes);
}

static bundle_status expect_arguments(bundle_context *context, const bundle_tensor *tensors) {
    if (!context)
        return BUNDLE_ERROR_ARGUMENT;
    return tensors || !bundle_compiled.info.state_count
               ? BUNDLE_OK
               : FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "the state's tensors are NULL");
}

bundle_status bundle_save_state(bundle_context *context, bundle_tensor *tensors) {
    const int count = bundle_compiled.info.state_count;
    TRY(expect_arguments(context, tensors));
    for (int state = 0; state < count; state++)
        describe_state(&tensors[state], context, state, context->held_dims);
    for (int state = 0; state < count; state++)
        TRY(expect_host_memory(context, state, &tensors[state], BUNDLE_ERROR_CAPACITY));
    for (int state = 0; state < count; state++)
        TRY(move_state((Transfer){.context = context, .saves = true}, state, &tensors[state]));
    return BUNDLE_OK;
}

bundle_status bundle_load_state(bundle_context *context, const bundle_tensor *tensors) {
    const bundle_info *info = &bundle_compiled.info;
    TRY(expect_arguments(context, tensors));
    for (int dim = 0; dim < info->dim_count; dim++)
        context->dims[dim] = UNDECIDED;
    for (int state = 0; state < info->state_count; state++) {
        TRY(bundle_bind_input(context, &state_at(state)->port, &tensors[state]));
        TRY(expect_host_memory(context, state, &tensors[state], BUNDLE_ERROR_ARGUMENT));
    }
    for (int state = 0; state < info->state_count; state++)
        TRY(move_state((Transfer){.context = context}, state, &tensors[state]));
    hold_dims(context, context->dims);
    return BUNDLE_OK;
}
