// What a context keeps between runs. State `n` has slots 2n and 2n + 1. A cache lies in the first,
// and a run writes past its length; other state is read from the first and written to the second.
// Only a run that succeeds moves the length or swaps the slots, so a failed one changes nothing.
#include "digits_runtime.h"

#include "digits_scalar.h"

#include <string.h>

enum { UNDECIDED = -1 };

static const digits_state *state_at(int position) {
    return &digits_compiled.info.states[position];
}

static int64_t *slots_of(const digits_context *context, int state) {
    return context->slots + 2 * (size_t)state;
}

static int start_of(int dim) {
    return digits_compiled.info.state_count ? digits_compiled.dim_starts[dim] : START_NOT_STATE;
}

static int length_dim(const digits_state *state) {
    return DIGITS_EXTENT_DIM(state->port.shape[state->appended_axis]);
}

// A size that `dims` leave undecided is taken at its largest.
static void describe_state(digits_tensor *tensor, const digits_context *context, int state,
                           const int64_t *dims) {
    const digits_port *port = &state_at(state)->port;
    tensor->type = port->type;
    tensor->rank = port->rank;
    for (int axis = 0; axis < port->rank; axis++) {
        const int dim = DIGITS_EXTENT_DIM(port->shape[axis]);
        tensor->shape[axis] = port->shape[axis] >= 0   ? port->shape[axis]
                              : dims[dim] == UNDECIDED ? context->max_dims[dim]
                                                       : dims[dim];
    }
}

static digits_status clear(digits_context *context, int64_t address, int64_t bytes) {
    static const char zeros[256] = {0};
    int64_t done = min_int(bytes, sizeof zeros);
    TRY(digits_write(context, address, done, zeros));
    for (; done < bytes; done *= 2)
        TRY(digits_copy(context, address + done, address, min_int(done, bytes - done)));
    return DIGITS_OK;
}

digits_status digits_reset(digits_context *context) {
    const digits_info *info = &digits_compiled.info;
    if (!context)
        return DIGITS_ERROR_ARGUMENT;
    for (int dim = 0; dim < info->dim_count; dim++)
        context->held_dims[dim] = start_of(dim) == START_EMPTY     ? info->dims[dim].min
                                  : start_of(dim) == START_LARGEST ? context->max_dims[dim]
                                                                   : UNDECIDED;
    for (int state = 0; state < info->state_count; state++) {
        digits_tensor largest = {0};
        describe_state(&largest, context, state, context->held_dims);
        if (state_at(state)->appended_axis < 0)
            TRY(clear(context, *slots_of(context, state), digits_tensor_bytes(&largest)));
    }
    return DIGITS_OK;
}

int64_t digits_cache_length(const digits_context *context) {
    for (int state = 0; context && state < digits_compiled.info.state_count; state++)
        if (state_at(state)->appended_axis >= 0)
            return context->held_dims[length_dim(state_at(state))];
    return 0;
}

digits_status digits_truncate_cache(digits_context *context, int64_t length) {
    const int count = digits_compiled.info.state_count;
    if (!context || !length)
        return digits_reset(context);
    const int64_t held = digits_cache_length(context);
    if (length < 0 || length > held)
        return FAIL_RUN(context, DIGITS_ERROR_ARGUMENT, "a cache of %lld cannot be cut to %lld",
                        (long long)held, (long long)length);
    for (int i = 0; length < held && i < count; i++) {
        const digits_state *state = state_at(i);
        if (state->appended_axis < 0 || context->held_dims[length_dim(state)] != held)
            return FAIL_RUN(context, DIGITS_ERROR_ARGUMENT,
                            "state '%s' does not grow with the cache, so it cannot be taken back",
                            state->port.name);
    }
    for (int i = 0; length < held && i < count; i++)
        context->held_dims[length_dim(state_at(i))] = length;
    return DIGITS_OK;
}

// ---- The steps of a run

static digits_status expect_room(digits_context *run, int dim, int64_t extent) {
    const digits_dim *range = &digits_compiled.info.dims[dim];
    if (extent >= range->min && extent <= run->max_dims[dim])
        return DIGITS_OK;
    return FAIL_RUN(run, extent < range->min ? DIGITS_ERROR_SHAPE : DIGITS_ERROR_FULL,
                    "the state's '%s' would be %lld, and this context allows %lld to %lld",
                    range->name, (long long)extent, (long long)range->min,
                    (long long)run->max_dims[dim]);
}

digits_status digits_bind_state(digits_context *run) {
    for (int dim = 0; dim < digits_compiled.info.dim_count; dim++) {
        if (start_of(dim) >= 0 && run->dims[dim] == UNDECIDED) {
            run->dims[dim] = run->dims[start_of(dim)];
            TRY(expect_room(run, dim, run->dims[dim]));
        }
        run->next_dims[dim] = start_of(dim) >= 0 ? run->dims[dim] : UNDECIDED;
    }
    return DIGITS_OK;
}

digits_status digits_set_state_extent(digits_context *run, int state, int axis, int64_t extent) {
    const digits_port *port = &state_at(state)->port;
    const int dim = DIGITS_EXTENT_DIM(port->shape[axis]);
    const int64_t expected = port->shape[axis] >= 0 ? port->shape[axis] : run->next_dims[dim];
    if (expected == UNDECIDED) {
        run->next_dims[dim] = extent;
        return expect_room(run, dim, extent);
    }
    return extent == expected
               ? DIGITS_OK
               : FAIL_RUN(run, DIGITS_ERROR_SHAPE,
                          "axis %d of output '%s' must be %lld to become input '%s', but is %lld",
                          axis, state_at(state)->output_name, (long long)expected, port->name,
                          (long long)extent);
}

static void hold_dims(digits_context *context, const int64_t *dims) {
    memcpy(context->held_dims, dims, (size_t)digits_compiled.info.dim_count * sizeof *dims);
}

void digits_commit_state(digits_context *run) {
    hold_dims(run, run->next_dims);
    for (int state = 0; state < digits_compiled.info.state_count; state++) {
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
    digits_context *context;
    bool saves;
    int64_t element_bytes;
    int64_t length, features; // of one head: along the appended axis, and after it
} Transfer;

static digits_status move_bytes(const Transfer *it, int64_t address, char *host, int64_t bytes) {
    return it->saves ? digits_read(it->context, address, bytes, host)
                     : digits_write(it->context, address, bytes, host);
}

// A panel is [features][STATE_PANEL], and the host has [tokens][features].
static digits_status move_panel(const Transfer *it, int64_t address, char *host, int64_t tokens) {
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
    return DIGITS_OK;
}

static digits_status move_state(Transfer it, int state, const digits_tensor *tensor) {
    const int axis = state_at(state)->appended_axis;
    const int64_t address = *slots_of(it.context, state);
    const int64_t bytes = digits_tensor_bytes(tensor);
    if (axis < 0 || !bytes)
        return move_bytes(&it, address, tensor->data, bytes);
    it.element_bytes = (int64_t)digits_type_bytes(tensor->type);
    it.length = tensor->shape[axis];
    it.features = 1;
    for (int inner = axis + 1; inner < tensor->rank; inner++)
        it.features *= tensor->shape[inner];
    const int64_t token_bytes = it.features * it.element_bytes;
    const int64_t capacity = it.context->max_dims[length_dim(state_at(state))];
    const int64_t room = (capacity + STATE_PANEL - 1) / STATE_PANEL * STATE_PANEL;
    const bool has_panels = digits_compiled.state_has_panels[state];
    for (int64_t head = 0; head < bytes / (it.length * token_bytes); head++) {
        const int64_t own = address + head * room * token_bytes;
        char *theirs = (char *)tensor->data + head * it.length * token_bytes;
        if (!has_panels)
            TRY(move_bytes(&it, own, theirs, it.length * token_bytes));
        for (int64_t token = 0; has_panels && token < it.length; token += STATE_PANEL)
            TRY(move_panel(&it, own + token * token_bytes, theirs + token * token_bytes,
                           min_int(STATE_PANEL, it.length - token)));
    }
    return DIGITS_OK;
}

static digits_status expect_host_memory(digits_context *context, int state,
                                        const digits_tensor *tensor, digits_status otherwise) {
    const int64_t bytes = digits_tensor_bytes(tensor);
    if (!bytes || (tensor->data && tensor->capacity >= (uint64_t)bytes))
        return DIGITS_OK;
    return FAIL_RUN(context, otherwise, "state '%s' needs %lld bytes of host memory",
                    state_at(state)->port.name, (long long)bytes);
}

static digits_status expect_arguments(digits_context *context, const digits_tensor *tensors) {
    if (!context)
        return DIGITS_ERROR_ARGUMENT;
    return tensors || !digits_compiled.info.state_count
               ? DIGITS_OK
               : FAIL_RUN(context, DIGITS_ERROR_ARGUMENT, "the state's tensors are NULL");
}

digits_status digits_save_state(digits_context *context, digits_tensor *tensors) {
    const int count = digits_compiled.info.state_count;
    TRY(expect_arguments(context, tensors));
    for (int state = 0; state < count; state++)
        describe_state(&tensors[state], context, state, context->held_dims);
    for (int state = 0; state < count; state++)
        TRY(expect_host_memory(context, state, &tensors[state], DIGITS_ERROR_CAPACITY));
    for (int state = 0; state < count; state++)
        TRY(move_state((Transfer){.context = context, .saves = true}, state, &tensors[state]));
    return DIGITS_OK;
}

digits_status digits_load_state(digits_context *context, const digits_tensor *tensors) {
    const digits_info *info = &digits_compiled.info;
    TRY(expect_arguments(context, tensors));
    for (int dim = 0; dim < info->dim_count; dim++)
        context->dims[dim] = UNDECIDED;
    for (int state = 0; state < info->state_count; state++) {
        TRY(digits_bind_input(context, &state_at(state)->port, &tensors[state]));
        TRY(expect_host_memory(context, state, &tensors[state], DIGITS_ERROR_ARGUMENT));
    }
    for (int state = 0; state < info->state_count; state++)
        TRY(move_state((Transfer){.context = context}, state, &tensors[state]));
    hold_dims(context, context->dims);
    return DIGITS_OK;
}
