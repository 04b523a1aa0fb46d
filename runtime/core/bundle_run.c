// One run: checking its inputs and outputs, and the services that the generated code calls.
#include "runtime/core/bundle_runtime.h"

#include "runtime/core/bundle_scalar.h"

#include "runtime/core/bundle_libc.h"

size_t bundle_type_bytes(int32_t type) {
    switch (type) {
    case BUNDLE_INT64:
    case BUNDLE_UINT64:
    case BUNDLE_FLOAT64: return 8;
    case BUNDLE_INT32:
    case BUNDLE_UINT32:
    case BUNDLE_FLOAT32: return 4;
    case BUNDLE_INT16:
    case BUNDLE_UINT16:
    case BUNDLE_FLOAT16:
    case BUNDLE_BFLOAT16: return 2;
    default: return 1;
    }
}

int64_t bundle_tensor_bytes(const bundle_tensor *tensor) {
    int64_t bytes = (int64_t)bundle_type_bytes(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes = size_product(bytes, tensor->shape[axis]);
    return bytes;
}

static bool has_room(const bundle_tensor *tensor) {
    const int64_t bytes = bundle_tensor_bytes(tensor);
    const bool has_memory = tensor->data || (bundle_target_has_own_memory && tensor->device_buffer);
    return !bytes || (has_memory && tensor->capacity >= (uint64_t)bytes);
}

static bundle_status bind_extent(bundle_context *run, const bundle_port *port, int axis,
                                 int64_t extent) {
    const int dim = BUNDLE_EXTENT_DIM(port->shape[axis] < 0 ? port->shape[axis] : -1);
    const int64_t expected = dim < 0 ? port->shape[axis] : run->dims[dim];
    if (expected >= 0 && extent != expected)
        return FAIL_RUN(run, BUNDLE_ERROR_SHAPE,
                        "axis %d of input '%s' must be %lld%s, but is %lld", axis, port->name,
                        (long long)expected,
                        dim < 0                           ? ""
                        : run->held_dims[dim] == expected ? " to match the state"
                                                          : " to match an earlier axis",
                        (long long)extent);
    if (dim < 0)
        return BUNDLE_OK;
    const bundle_dim *range = &bundle_compiled.info.dims[dim];
    if (extent < range->min || extent > run->max_dims[dim])
        return FAIL_RUN(run, BUNDLE_ERROR_SHAPE,
                        "'%s' must be from %lld to %lld, but is %lld in input '%s'", range->name,
                        (long long)range->min, (long long)run->max_dims[dim], (long long)extent,
                        port->name);
    run->dims[dim] = extent;
    return BUNDLE_OK;
}

bundle_status bundle_bind_shape(bundle_context *run, const bundle_port *port,
                                const bundle_tensor *tensor) {
    if (tensor->type != port->type)
        return FAIL_RUN(run, BUNDLE_ERROR_ARGUMENT, "input '%s' must have type %d, but has type %d",
                        port->name, (int)port->type, (int)tensor->type);
    if (tensor->rank != port->rank)
        return FAIL_RUN(run, BUNDLE_ERROR_SHAPE, "input '%s' must have %d axes, but has %d",
                        port->name, (int)port->rank, (int)tensor->rank);
    for (int axis = 0; axis < port->rank; axis++)
        TRY(bind_extent(run, port, axis, tensor->shape[axis]));
    return BUNDLE_OK;
}

bundle_status bundle_bind_input(bundle_context *run, const bundle_port *port,
                                const bundle_tensor *tensor) {
    TRY(bundle_bind_shape(run, port, tensor));
    if (!has_room(tensor))
        return FAIL_RUN(run, BUNDLE_ERROR_ARGUMENT,
                        "input '%s' has less memory than its shape needs", port->name);
    return BUNDLE_OK;
}

// An extent that the run has yet to compute is -1.
static void bind_output(bundle_tensor *tensor, const bundle_port *port,
                        const bundle_tensor *given) {
    *tensor = *given;
    tensor->type = port->type;
    tensor->rank = port->rank;
    for (int axis = 0; axis < port->rank; axis++)
        tensor->shape[axis] = port->shape[axis] < 0 ? BUNDLE_EXTENT_COMPUTED : port->shape[axis];
}

// Calls the run function, once the dimensions are bound.
SHARED_WITH_TRAINING bundle_status bundle_execute(bundle_context *run,
                                                  const bundle_tensor *inputs) {
    run->inputs = inputs;
    run->backwards = false;
    memset(run->pool_blocks, 0,
           (size_t)bundle_compiled.pool_block_count * sizeof *run->pool_blocks);
    // Even after a failure, the device must be done with the caller's memory.
    const bundle_status status = run->model->set->run(run);
    const bundle_status waited = bundle_target_wait(run);
    return status != BUNDLE_OK ? status : waited;
}

static bundle_status bind_and_run(bundle_context *run, const bundle_tensor *inputs) {
    run->launch_count = 0;
    run->pool_bytes_wanted = 0;
#ifdef BUNDLE_TRAINS
    return bundle_act(run, ACTION_RUN, inputs);
#else
    const bundle_info *info = &bundle_compiled.info;
    for (int dim = 0; dim < info->dim_count; dim++)
        run->dims[dim] = run->held_dims[dim];
    for (int i = 0; i < info->input_count; i++)
        TRY(bundle_bind_input(run, &info->inputs[i], &inputs[i]));
    TRY(bundle_bind_state(run));
    TRY(bundle_execute(run, inputs));
    bundle_commit_state(run);
    return BUNDLE_OK;
#endif
}

bundle_status bundle_run_tensors(bundle_context *context, const bundle_tensor *inputs,
                                 bundle_tensor *outputs) {
    const bundle_info *info = &bundle_compiled.info;
    if (!context)
        return BUNDLE_ERROR_ARGUMENT;
    if ((!outputs && info->output_count) || (!inputs && info->input_count))
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "the inputs or the outputs are NULL");
    context->message[0] = '\0';
    for (int i = 0; i < info->output_count; i++)
        bind_output(&context->outputs[i], &info->outputs[i], &outputs[i]);
    const bundle_status status = bind_and_run(context, inputs);
    for (int i = 0; i < info->output_count; i++)
        outputs[i] = context->outputs[i];
    return status;
}

const bundle_tensor *bundle_output(const bundle_context *context, int position) {
    return context && position >= 0 && position < bundle_compiled.info.output_count
               ? &context->outputs[position]
               : NULL;
}

const char *bundle_error(const bundle_context *context) {
    return context ? context->message : "there is no context";
}

bundle_status bundle_check_shape(bundle_context *run, bool holds, const char *message) {
    return holds ? BUNDLE_OK : FAIL_RUN(run, BUNDLE_ERROR_SHAPE, "%s", message);
}

bundle_status bundle_check_value(bundle_context *run, bool holds, const char *message) {
    return holds ? BUNDLE_OK : FAIL_RUN(run, BUNDLE_ERROR_VALUE, "%s", message);
}

bundle_status bundle_begin_trip(bundle_context *run, int64_t trip) {
    run->backwards = trip % 2;
    return BUNDLE_OK;
}

bundle_status bundle_set_extent(bundle_context *run, int output, int axis, int64_t extent) {
    run->outputs[output].shape[axis] = extent;
    return BUNDLE_OK;
}

bundle_status bundle_check_output(bundle_context *run, int output) {
    const bundle_tensor *tensor = &run->outputs[output];
    if (has_room(tensor))
        return BUNDLE_OK;
    return FAIL_RUN(run, BUNDLE_ERROR_CAPACITY, "output '%s' needs %lld bytes",
                    bundle_compiled.info.outputs[output].name,
                    (long long)bundle_tensor_bytes(tensor));
}

bundle_status bundle_locate_output(bundle_context *run, int output, int64_t *address) {
    *address = ADDRESS(run->outputs[output].data);
    return bundle_check_output(run, output);
}

// ---- The pool. Each tensor in it has one block, and there are few, so a scan finds a gap.

static int64_t first_gap(const bundle_context *run, int64_t bytes) {
    int64_t offset = 0;
    for (int i = 0; i < bundle_compiled.pool_block_count; i++) {
        const bundle_pool_block *other = &run->pool_blocks[i];
        if (other->bytes && other->offset < offset + bytes &&
            offset < other->offset + other->bytes) {
            offset = other->offset + other->bytes;
            i = -1;
        }
    }
    return offset;
}

bundle_status bundle_reserve(bundle_context *run, int block, int64_t bytes, int64_t kept,
                             int64_t *address) {
    bundle_pool_block *own = &run->pool_blocks[block];
    const int64_t pool = run->workspace + run->workspace_bytes - run->pool_bytes;
    if (bytes > own->bytes) {
        // What grows and must be kept gets room to spare, so that it is seldom moved.
        bytes = ((kept ? 2 * bytes : bytes) + 63) / 64 * 64;
        own->bytes = kept ? own->bytes : 0;
        const int64_t offset = first_gap(run, bytes);
        run->pool_bytes_wanted = max_int(run->pool_bytes_wanted, offset + bytes);
        if (offset + bytes > run->pool_bytes)
            return FAIL_RUN(run, BUNDLE_ERROR_POOL,
                            "the pool has %lld bytes, and at least %lld are needed",
                            (long long)run->pool_bytes, (long long)run->pool_bytes_wanted);
        TRY(bundle_copy(run, pool + offset, pool + own->offset, kept));
        *own = (bundle_pool_block){offset, bytes};
    }
    *address = pool + own->offset;
    return BUNDLE_OK;
}

bundle_status bundle_release(bundle_context *run, int block) {
    run->pool_blocks[block].bytes = 0;
    return BUNDLE_OK;
}

size_t bundle_pool_bytes_wanted(const bundle_context *context) {
    return context ? (size_t)context->pool_bytes_wanted : 0;
}

// ---- Launches, and their profile

const bundle_step *bundle_get_step(int position) {
    return position >= 0 && position < bundle_compiled.site_count
               ? &bundle_compiled.sites[position].step
               : NULL;
}

int bundle_uses_step(const bundle_context *context, int position) {
    const bundle_kernel_set *set = context ? context->model->set : NULL;
    return set && position >= set->first_site && position < set->first_site + set->site_count;
}

const char *bundle_schedules(const bundle_context *context) {
    return context ? context->model->set->name : "";
}

int64_t bundle_launch_count(const bundle_context *context) {
    return context ? context->launch_count : 0;
}

static bundle_status launch_timed(bundle_context *run, int step, const int64_t *args, int count) {
    TRY(bundle_target_wait(run));
    const double start = run->read_clock();
    TRY(bundle_target_launch(run, step, args, count));
    TRY(bundle_target_wait(run));
    run->profile[step] += run->read_clock() - start;
    return BUNDLE_OK;
}

void bundle_profile(bundle_context *context, double *seconds) {
    if (!context)
        return;
    context->profile = seconds;
    context->launch_timed = launch_timed;
}

bundle_status bundle_launch(bundle_context *run, int step, const int64_t *args, int count) {
    if (args[0] <= 0)
        return BUNDLE_OK;
#ifdef BUNDLE_IS_PART
    bundle_deliver_tensors(run);
#endif
    run->launch_count++;
    if (!run->profile || run->target_profiles)
        return bundle_target_launch(run, step, args, count);
    return run->launch_timed(run, step, args, count);
}
