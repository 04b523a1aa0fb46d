// One run: checking its inputs and outputs, and the services that the generated code calls.
#include "digits_runtime.h"

#include "digits_scalar.h"

#include <string.h>

size_t digits_type_bytes(int32_t type) {
    switch (type) {
    case DIGITS_INT64:
    case DIGITS_UINT64:
    case DIGITS_FLOAT64: return 8;
    case DIGITS_INT32:
    case DIGITS_UINT32:
    case DIGITS_FLOAT32: return 4;
    case DIGITS_INT16:
    case DIGITS_UINT16:
    case DIGITS_FLOAT16:
    case DIGITS_BFLOAT16: return 2;
    default: return 1;
    }
}

int64_t digits_tensor_bytes(const digits_tensor *tensor) {
    int64_t bytes = (int64_t)digits_type_bytes(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes = size_product(bytes, tensor->shape[axis]);
    return bytes;
}

static bool has_room(const digits_tensor *tensor) {
    const int64_t bytes = digits_tensor_bytes(tensor);
    const bool has_memory = tensor->data || (digits_target_has_own_memory && tensor->device_buffer);
    return !bytes || (has_memory && tensor->capacity >= (uint64_t)bytes);
}

static digits_status bind_extent(digits_context *run, const digits_port *port, int axis,
                                 int64_t extent) {
    const int dim = DIGITS_EXTENT_DIM(port->shape[axis] < 0 ? port->shape[axis] : -1);
    const int64_t expected = dim < 0 ? port->shape[axis] : run->dims[dim];
    if (expected >= 0 && extent != expected)
        return FAIL_RUN(run, DIGITS_ERROR_SHAPE,
                        "axis %d of input '%s' must be %lld%s, but is %lld", axis, port->name,
                        (long long)expected,
                        dim < 0                           ? ""
                        : run->held_dims[dim] == expected ? " to match the state"
                                                          : " to match an earlier axis",
                        (long long)extent);
    if (dim < 0)
        return DIGITS_OK;
    const digits_dim *range = &digits_compiled.info.dims[dim];
    if (extent < range->min || extent > run->max_dims[dim])
        return FAIL_RUN(run, DIGITS_ERROR_SHAPE,
                        "'%s' must be from %lld to %lld, but is %lld in input '%s'", range->name,
                        (long long)range->min, (long long)run->max_dims[dim], (long long)extent,
                        port->name);
    run->dims[dim] = extent;
    return DIGITS_OK;
}

digits_status digits_bind_input(digits_context *run, const digits_port *port,
                                const digits_tensor *tensor) {
    if (tensor->type != port->type)
        return FAIL_RUN(run, DIGITS_ERROR_ARGUMENT, "input '%s' must have type %d, but has type %d",
                        port->name, (int)port->type, (int)tensor->type);
    if (tensor->rank != port->rank)
        return FAIL_RUN(run, DIGITS_ERROR_SHAPE, "input '%s' must have %d axes, but has %d",
                        port->name, (int)port->rank, (int)tensor->rank);
    for (int axis = 0; axis < port->rank; axis++)
        TRY(bind_extent(run, port, axis, tensor->shape[axis]));
    if (!has_room(tensor))
        return FAIL_RUN(run, DIGITS_ERROR_ARGUMENT,
                        "input '%s' has less memory than its shape needs", port->name);
    return DIGITS_OK;
}

// An extent that the run has yet to compute is -1.
static void bind_output(digits_tensor *tensor, const digits_port *port,
                        const digits_tensor *given) {
    *tensor = *given;
    tensor->type = port->type;
    tensor->rank = port->rank;
    for (int axis = 0; axis < port->rank; axis++)
        tensor->shape[axis] = port->shape[axis] < 0 ? DIGITS_EXTENT_COMPUTED : port->shape[axis];
}

static digits_status bind_and_run(digits_context *run, const digits_tensor *inputs) {
    const digits_info *info = &digits_compiled.info;
    for (int dim = 0; dim < info->dim_count; dim++)
        run->dims[dim] = run->held_dims[dim];
    for (int i = 0; i < info->input_count; i++)
        TRY(digits_bind_input(run, &info->inputs[i], &inputs[i]));
    TRY(digits_bind_state(run));
    run->inputs = inputs;
    run->backwards = false;
    run->launch_count = 0;
    run->pool_bytes_wanted = 0;
    memset(run->pool_blocks, 0,
           (size_t)digits_compiled.pool_block_count * sizeof *run->pool_blocks);
    // Even after a failure, the device must be done with the caller's memory.
    const digits_status status = run->model->set->run(run);
    const digits_status waited = digits_target_wait(run);
    TRY(status);
    TRY(waited);
    digits_commit_state(run);
    return DIGITS_OK;
}

digits_status digits_run_tensors(digits_context *context, const digits_tensor *inputs,
                                 digits_tensor *outputs) {
    const digits_info *info = &digits_compiled.info;
    if (!context)
        return DIGITS_ERROR_ARGUMENT;
    if ((!outputs && info->output_count) || (!inputs && info->input_count))
        return FAIL_RUN(context, DIGITS_ERROR_ARGUMENT, "the inputs or the outputs are NULL");
    context->message[0] = '\0';
    for (int i = 0; i < info->output_count; i++)
        bind_output(&context->outputs[i], &info->outputs[i], &outputs[i]);
    const digits_status status = bind_and_run(context, inputs);
    for (int i = 0; i < info->output_count; i++)
        outputs[i] = context->outputs[i];
    return status;
}

const digits_tensor *digits_output(const digits_context *context, int position) {
    return position >= 0 && position < digits_compiled.info.output_count
               ? &context->outputs[position]
               : NULL;
}

const char *digits_error(const digits_context *context) {
    return context ? context->message : "there is no context";
}

digits_status digits_check_shape(digits_context *run, bool holds, const char *message) {
    return holds ? DIGITS_OK : FAIL_RUN(run, DIGITS_ERROR_SHAPE, "%s", message);
}

digits_status digits_check_value(digits_context *run, bool holds, const char *message) {
    return holds ? DIGITS_OK : FAIL_RUN(run, DIGITS_ERROR_VALUE, "%s", message);
}

digits_status digits_begin_trip(digits_context *run, int64_t trip) {
    run->backwards = trip % 2;
    return DIGITS_OK;
}

digits_status digits_set_extent(digits_context *run, int output, int axis, int64_t extent) {
    run->outputs[output].shape[axis] = extent;
    return DIGITS_OK;
}

digits_status digits_check_output(digits_context *run, int output) {
    const digits_tensor *tensor = &run->outputs[output];
    if (has_room(tensor))
        return DIGITS_OK;
    return FAIL_RUN(run, DIGITS_ERROR_CAPACITY, "output '%s' needs %lld bytes",
                    digits_compiled.info.outputs[output].name,
                    (long long)digits_tensor_bytes(tensor));
}

digits_status digits_locate_output(digits_context *run, int output, int64_t *address) {
    *address = ADDRESS(run->outputs[output].data);
    return digits_check_output(run, output);
}

// ---- The pool. Each tensor in it has one block, and there are few, so a scan finds a gap.

static int64_t first_gap(const digits_context *run, int64_t bytes) {
    int64_t offset = 0;
    for (int i = 0; i < digits_compiled.pool_block_count; i++) {
        const digits_pool_block *other = &run->pool_blocks[i];
        if (other->bytes && other->offset < offset + bytes &&
            offset < other->offset + other->bytes) {
            offset = other->offset + other->bytes;
            i = -1;
        }
    }
    return offset;
}

digits_status digits_reserve(digits_context *run, int block, int64_t bytes, int64_t kept,
                             int64_t *address) {
    digits_pool_block *own = &run->pool_blocks[block];
    const int64_t pool = run->workspace + run->workspace_bytes - run->pool_bytes;
    if (bytes > own->bytes) {
        // What grows and must be kept gets room to spare, so that it is seldom moved.
        bytes = ((kept ? 2 * bytes : bytes) + 63) / 64 * 64;
        own->bytes = kept ? own->bytes : 0;
        const int64_t offset = first_gap(run, bytes);
        run->pool_bytes_wanted = max_int(run->pool_bytes_wanted, offset + bytes);
        if (offset + bytes > run->pool_bytes)
            return FAIL_RUN(run, DIGITS_ERROR_POOL,
                            "the pool has %lld bytes, and at least %lld are needed",
                            (long long)run->pool_bytes, (long long)run->pool_bytes_wanted);
        TRY(digits_copy(run, pool + offset, pool + own->offset, kept));
        *own = (digits_pool_block){offset, bytes};
    }
    *address = pool + own->offset;
    return DIGITS_OK;
}

digits_status digits_release(digits_context *run, int block) {
    run->pool_blocks[block].bytes = 0;
    return DIGITS_OK;
}

size_t digits_pool_bytes_wanted(const digits_context *context) {
    return (size_t)context->pool_bytes_wanted;
}

// ---- Launches, and their profile

const digits_step *digits_get_step(int position) {
    return position >= 0 && position < digits_compiled.site_count
               ? &digits_compiled.sites[position].step
               : NULL;
}

int digits_uses_step(const digits_context *context, int position) {
    const digits_kernel_set *set = context->model->set;
    return position >= set->first_site && position < set->first_site + set->site_count;
}

const char *digits_schedules(const digits_context *context) {
    return context->model->set->name;
}

int64_t digits_launch_count(const digits_context *context) {
    return context->launch_count;
}

static digits_status launch_timed(digits_context *run, int step, const int64_t *args, int count) {
    TRY(digits_target_wait(run));
    const double start = run->read_clock();
    TRY(digits_target_launch(run, step, args, count));
    TRY(digits_target_wait(run));
    run->profile[step] += run->read_clock() - start;
    return DIGITS_OK;
}

void digits_profile(digits_context *context, double *seconds) {
    context->profile = seconds;
    context->launch_timed = launch_timed;
}

digits_status digits_launch(digits_context *run, int step, const int64_t *args, int count) {
    if (args[0] <= 0)
        return DIGITS_OK;
    run->launch_count++;
    if (!run->profile || run->target_profiles)
        return digits_target_launch(run, step, args, count);
    return run->launch_timed(run, step, args, count);
}
