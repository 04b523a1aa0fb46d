// OpenCL's part of a model and of a context: what each creates on the device, and releases.
#include "runtime/opencl/bundle_opencl.h"

#include <stdlib.h>

const bool bundle_target_has_own_memory = true;

int bundle_target_threads(int wanted) {
    (void)wanted;
    return 1;
}

void bundle_target_share(bundle_function *function, const int64_t *args, int64_t tasks,
                         int threads) {
    (void)threads;
    for (int64_t task = 0; task < tasks; task++)
        function(args, task, NULL);
}

static bundle_status expect_usable(const bundle_cl_device *device, const bundle_options *options) {
    return device->obstacle ? FAIL_CREATION(options, BUNDLE_ERROR_DEVICE, "'%s' cannot be used: %s",
                                            device->about.name, device->obstacle)
                            : BUNDLE_OK;
}

// There are devices, but only such as must be asked for.
static bundle_status explain_no_default(const bundle_options *options) {
    bundle_cl_device best;
    bundle_cl_describe(&best, bundle_cl_choose(""));
    TRY(expect_usable(&best, options));
    return FAIL_CREATION(options, BUNDLE_ERROR_DEVICE,
                         "there is no OpenCL GPU or CPU that can be used; to try the accelerator "
                         "'%s', name it as the device",
                         best.about.name);
}

static bundle_status open_device(bundle_cl_model *model, const bundle_options *options) {
    const char *wish = bundle_cl_setting(options->device, "DNNC_DEVICE");
    cl_device_id id = bundle_cl_choose(wish);
    if (!id && !bundle_device_count())
        return FAIL_CREATION(options, BUNDLE_ERROR_DEVICE,
                             "there is no OpenCL device, %s; install your GPU's driver, or PoCL "
                             "for the CPU",
                             bundle_cl_has_driver() ? "since no installed driver finds one"
                                                    : "since no driver is installed");
    if (!id && !wish)
        return explain_no_default(options);
    if (!id)
        return FAIL_CREATION(
            options, BUNDLE_ERROR_DEVICE,
            "none of the %d OpenCL devices matches '%s'; `dnnc devices` lists them",
            bundle_device_count(), wish);
    bundle_cl_describe(&model->device, id);
    TRY(expect_usable(&model->device, options));
    cl_int error;
    model->context = clCreateContext(NULL, 1, &id, NULL, NULL, &error);
    CREATING(error, "create a context");
    return BUNDLE_OK;
}

static bool queue_has(cl_command_queue queue, cl_command_queue_properties wanted) {
    cl_command_queue_properties properties = 0;
    clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    return properties & wanted;
}

static bundle_status adopt_queue(bundle_cl_model *model, const bundle_options *options) {
    cl_command_queue queue = options->opencl_queue;
    cl_device_id id;
    CREATING(clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL),
             "use the queue");
    if (queue_has(queue, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
        return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT, "the OpenCL queue must be in-order");
    bundle_cl_describe(&model->device, id);
    TRY(expect_usable(&model->device, options));
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &model->context, NULL);
    clRetainContext(model->context);
    clRetainCommandQueue(model->callers_queue = queue);
    return BUNDLE_OK;
}

static bundle_status open_queue(cl_command_queue *queue, const bundle_cl_model *model,
                                const bundle_options *options) {
    cl_int error = CL_SUCCESS;
    if (model->callers_queue)
        clRetainCommandQueue(*queue = model->callers_queue);
    else
        *queue = clCreateCommandQueue(model->context, model->device.id, 0, &error);
    CREATING(error, "create a queue");
    return BUNDLE_OK;
}

static bundle_status expect_memory(const bundle_cl_model *model, int64_t workspace_bytes,
                                   const bundle_options *options) {
    const bundle_device *about = &model->device.about;
    const uint64_t bytes = bundle_compiled.weights_bytes + (uint64_t)workspace_bytes;
    if (bytes <= about->memory_bytes)
        return BUNDLE_OK;
    return FAIL_CREATION(
        options, BUNDLE_ERROR_MEMORY,
        "not enough device memory: the weights%s need %llu bytes, and '%s' has %llu",
        workspace_bytes ? " and the workspace" : "", (unsigned long long)bytes, about->name,
        (unsigned long long)about->memory_bytes);
}

static bundle_status upload_weights(bundle_cl_model *model, const char *weights,
                                    const bundle_options *options) {
    const bundle_cl_contents contents = {"weights", (int64_t)bundle_compiled.weights_bytes,
                                         bundle_compiled.weight_starts,
                                         bundle_compiled.weight_count, weights};
    cl_command_queue queue;
    TRY(open_queue(&queue, model, options));
    const bundle_status status =
        bundle_cl_allocate(&model->weights, model, queue, &contents, options);
    clReleaseCommandQueue(queue);
    return status;
}

bundle_status bundle_target_load(bundle_model *model, const bundle_options *options) {
    bundle_cl_model *own = model->device_state[0] = calloc(1, sizeof *own);
    if (!own)
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY, "out of memory");
    TRY(options->opencl_queue ? adopt_queue(own, options) : open_device(own, options));
    TRY(expect_memory(own, 0, options));
    TRY(upload_weights(own, model->weights, options));
    bundle_close_weights(model);
    return bundle_cl_build(model, options);
}

void bundle_target_unload(bundle_model *model) {
    bundle_cl_model *own = cl_model_of(model);
    if (!own)
        return;
    bundle_cl_free(&own->weights);
    if (own->program)
        clReleaseProgram(own->program);
    if (own->callers_queue)
        clReleaseCommandQueue(own->callers_queue);
    if (own->context)
        clReleaseContext(own->context);
    free(own);
}

// The tensors of constant size come first, then each slot, then the pool.
static bundle_status allocate_workspace(bundle_context *context, const bundle_options *options) {
    const int slots = context->model->set->slot_count;
    int64_t starts[slots + 2];
    starts[0] = 0;
    for (int slot = 0; slot < slots; slot++)
        starts[1 + slot] = context->slots[slot];
    starts[1 + slots] = context->workspace_bytes - context->pool_bytes;
    const bundle_cl_contents contents = {"workspace", context->workspace_bytes, starts, slots + 2,
                                         NULL};
    bundle_cl_context *own = cl_context_of(context);
    return bundle_cl_allocate(&own->workspace, cl_model_of(context->model), own->queue, &contents,
                              options);
}

bundle_status bundle_target_start(bundle_context *context, char *memory,
                                  const bundle_options *options) {
    (void)memory;
    const bundle_cl_model *model = cl_model_of(context->model);
    bundle_cl_context *own = context->device_state.pointers[0] = calloc(1, sizeof *own);
    if (!own)
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY, "out of memory");
    context->workspace = 0;
    context->weights = IN_WEIGHTS;
    TRY(expect_memory(model, context->workspace_bytes + context->scratch_bytes, options));
    TRY(open_queue(&own->queue, model, options));
    own->queue_has_events = queue_has(own->queue, CL_QUEUE_PROFILING_ENABLE);
    context->target_profiles =
        model->device.has_timer && (own->queue_has_events || !model->callers_queue);
    TRY(allocate_workspace(context, options));
    bundle_cl_create_staging(context);
    TRY(bundle_cl_create_guard(context, options));
    return bundle_cl_create_sites(context, options);
}

void bundle_target_stop(bundle_context *context) {
    bundle_cl_context *own = cl_context_of(context);
    if (!own)
        return;
    if (own->queue) {
        bundle_cl_free_staging(context);
        clFinish(own->queue);
        clReleaseCommandQueue(own->queue);
    }
    bundle_cl_free_sites(context);
    if (own->guard)
        clReleaseMemObject(own->guard);
    bundle_cl_free(&own->scratch);
    bundle_cl_free(&own->workspace);
    free(own);
}

const char *bundle_device_name(const bundle_context *context) {
    return context ? cl_model_of(context->model)->device.about.name : "";
}
