// OpenCL's part of the runtime. The workspace is one buffer and the weights another; an address
// is an offset into the first, or one into the second plus IN_WEIGHTS.
#define CL_TARGET_OPENCL_VERSION 120
#include "digits_runtime.h"

#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IN_WEIGHTS ((int64_t)1 << 60)

enum { MOST_DEVICES = 64, NAME_BYTES = 256, GPU_GROUP_SIZE = 64 };

typedef struct {
    cl_device_id device;
    cl_context context;
    cl_program program;
    cl_mem weights;
    cl_command_queue queue; // the caller's, if it gave one
} Shared;

typedef struct {
    cl_kernel handle;
    size_t group_size;
} Kernel;

typedef struct {
    cl_command_queue queue;
    cl_mem workspace;
    Kernel *kernels;
    char device_name[NAME_BYTES];
} Private;

_Static_assert(sizeof(Shared) <= sizeof(((digits_model *)0)->device_state), "no room in the model");
_Static_assert(sizeof(Private) <= sizeof(((digits_context *)0)->device_state),
               "no room in the context");

const bool digits_target_has_own_memory = true;

static Shared *shared_of(const digits_model *model) {
    return (void *)model->device_state;
}

static Private *private_of(const digits_context *context) {
    return (void *)&context->device_state;
}

static digits_status judge(cl_int error, const char *action, char *message, size_t bytes) {
    if (error == CL_SUCCESS)
        return DIGITS_OK;
    const bool is_memory = error == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                           error == CL_OUT_OF_HOST_MEMORY || error == CL_INVALID_BUFFER_SIZE;
    return digits_explain(is_memory ? DIGITS_ERROR_MEMORY : DIGITS_ERROR_DEVICE, message, bytes,
                          "OpenCL could not %s: %serror %d", action,
                          is_memory ? "not enough device memory, " : "", (int)error);
}

#define CREATING(error, action) TRY(judge(error, action, options->message, options->message_bytes))
#define RUNNING(error, action) judge(error, action, run->message, sizeof run->message)

static cl_uint list_devices(cl_device_id *devices) {
    cl_platform_id platforms[MOST_DEVICES];
    cl_uint platform_count = 0;
    cl_uint count = 0;
    if (clGetPlatformIDs(MOST_DEVICES, platforms, &platform_count) != CL_SUCCESS)
        return 0;
    for (cl_uint i = 0; i < platform_count && i < MOST_DEVICES && count < MOST_DEVICES; i++) {
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES - count, devices + count,
                           &found) == CL_SUCCESS)
            count += found;
    }
    return count < MOST_DEVICES ? count : MOST_DEVICES;
}

static bool has_type(cl_device_id device, cl_device_type wanted) {
    cl_device_type type = 0;
    clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    return type & wanted;
}

static bool matches(cl_device_id device, cl_uint position, const char *wish) {
    char *rest;
    const unsigned long number = strtoul(wish, &rest, 10);
    if (!*rest)
        return number == position;
    if (!strcmp(wish, "gpu") || !strcmp(wish, "cpu"))
        return has_type(device, *wish == 'g' ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU);
    char name[NAME_BYTES] = "";
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    return strstr(name, wish);
}

static digits_status choose_device(Shared *shared, const digits_options *options) {
    cl_device_id devices[MOST_DEVICES];
    const cl_uint count = list_devices(devices);
    if (!count)
        return FAIL_CREATION(
            options, DIGITS_ERROR_DEVICE,
            "there is no OpenCL device; install your GPU's driver, or PoCL for the CPU");
    const char *wish = options->device ? options->device : getenv("DNNC_DEVICE");
    const bool has_wish = wish && *wish;
    shared->device = has_wish ? NULL : devices[0];
    for (cl_uint i = count; i-- > 0;)
        if (matches(devices[i], i, has_wish ? wish : "gpu"))
            shared->device = devices[i];
    if (!shared->device)
        return FAIL_CREATION(options, DIGITS_ERROR_DEVICE,
                             "none of the %u OpenCL devices matches '%s'", (unsigned)count, wish);
    cl_int error;
    shared->context = clCreateContext(NULL, 1, &shared->device, NULL, NULL, &error);
    CREATING(error, "create a context");
    return DIGITS_OK;
}

static digits_status adopt_queue(Shared *shared, const digits_options *options) {
    cl_command_queue queue = options->opencl_queue;
    cl_command_queue_properties properties = 0;
    CREATING(
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL),
        "use the queue");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return FAIL_CREATION(options, DIGITS_ERROR_ARGUMENT, "the OpenCL queue must be in-order");
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &shared->device, NULL);
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &shared->context, NULL);
    clRetainContext(shared->context);
    clRetainCommandQueue(shared->queue = queue);
    return DIGITS_OK;
}

static digits_status build_program(Shared *shared, const digits_options *options) {
    cl_uint lines = 0;
    while (digits_compiled.source[lines])
        lines++;
    cl_int error;
    shared->program = clCreateProgramWithSource(
        shared->context, lines, (const char **)digits_compiled.source, NULL, &error);
    CREATING(error, "load the kernels");
    cl_device_fp_config floats = 0;
    clGetDeviceInfo(shared->device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL);
    const char *flags = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                            ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
                            : "-w";
    error = clBuildProgram(shared->program, 1, &shared->device, flags, NULL, NULL);
    if (error == CL_SUCCESS)
        return DIGITS_OK;
    size_t bytes = 0;
    clGetProgramBuildInfo(shared->program, shared->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (log)
        clGetProgramBuildInfo(shared->program, shared->device, CL_PROGRAM_BUILD_LOG, bytes, log,
                              NULL);
    FAIL_CREATION(options, DIGITS_ERROR_DEVICE, "OpenCL could not build the kernels: error %d\n%s",
                  (int)error, log ? log : "");
    free(log);
    return DIGITS_ERROR_DEVICE;
}

int digits_target_threads(int wanted) {
    (void)wanted;
    return 1;
}

digits_status digits_target_load(digits_model *model, const digits_options *options) {
    Shared *shared = shared_of(model);
    TRY(options->opencl_queue ? adopt_queue(shared, options) : choose_device(shared, options));
    if (digits_compiled.kernel_count)
        TRY(build_program(shared, options));
    cl_int error = CL_SUCCESS;
    if (digits_compiled.weights_bytes)
        shared->weights =
            clCreateBuffer(shared->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                           (size_t)digits_compiled.weights_bytes, (void *)model->weights, &error);
    CREATING(error, "store the weights");
    digits_close_weights(model);
    return DIGITS_OK;
}

void digits_target_unload(digits_model *model) {
    const Shared *shared = shared_of(model);
    if (shared->weights)
        clReleaseMemObject(shared->weights);
    if (shared->program)
        clReleaseProgram(shared->program);
    if (shared->queue)
        clReleaseCommandQueue(shared->queue);
    if (shared->context)
        clReleaseContext(shared->context);
}

static digits_status create_kernel(Kernel *kernel, const char *name, const Shared *shared,
                                   const digits_options *options) {
    cl_int error;
    kernel->handle = clCreateKernel(shared->program, name, &error);
    CREATING(error, "create a kernel");
    // One fixed size spares drivers that compile a kernel anew for each.
    size_t most = 1;
    if (!has_type(shared->device, CL_DEVICE_TYPE_CPU))
        clGetKernelWorkGroupInfo(kernel->handle, shared->device, CL_KERNEL_WORK_GROUP_SIZE,
                                 sizeof most, &most, NULL);
    kernel->group_size = most < GPU_GROUP_SIZE ? most : GPU_GROUP_SIZE;
    return DIGITS_OK;
}

digits_status digits_target_start(digits_context *context, char *memory,
                                  const digits_options *options) {
    (void)memory;
    const Shared *shared = shared_of(context->model);
    Private *own = private_of(context);
    context->workspace = 0;
    context->weights = IN_WEIGHTS;
    clGetDeviceInfo(shared->device, CL_DEVICE_NAME, sizeof own->device_name - 1, own->device_name,
                    NULL);
    cl_int error = CL_SUCCESS;
    if (shared->queue)
        clRetainCommandQueue(own->queue = shared->queue);
    else
        own->queue = clCreateCommandQueue(shared->context, shared->device, 0, &error);
    CREATING(error, "create a queue");
    // A buffer cannot be empty.
    own->workspace = clCreateBuffer(shared->context, CL_MEM_READ_WRITE,
                                    (size_t)context->workspace_bytes + 64, NULL, &error);
    CREATING(error, "allocate the workspace");
    own->kernels = calloc((size_t)digits_compiled.kernel_count + 1, sizeof *own->kernels);
    if (!own->kernels)
        return FAIL_CREATION(options, DIGITS_ERROR_MEMORY, "out of memory");
    for (int i = 0; i < digits_compiled.kernel_count; i++)
        TRY(create_kernel(&own->kernels[i], digits_compiled.kernels[i].name, shared, options));
    return DIGITS_OK;
}

void digits_target_stop(digits_context *context) {
    const Private *own = private_of(context);
    for (int i = 0; own->kernels && own->kernels[i].handle; i++)
        clReleaseKernel(own->kernels[i].handle);
    free(own->kernels);
    if (own->workspace)
        clReleaseMemObject(own->workspace);
    if (own->queue)
        clReleaseCommandQueue(own->queue);
}

const char *digits_device_name(const digits_context *context) {
    return private_of(context)->device_name;
}

static cl_mem buffer_at(const digits_context *run, int64_t address) {
    return address >= IN_WEIGHTS ? shared_of(run->model)->weights : private_of(run)->workspace;
}

static size_t offset_of(int64_t address) {
    return (size_t)(address % IN_WEIGHTS);
}

digits_status digits_target_launch(digits_context *run, int kernel, const int64_t *args,
                                   int count) {
    const Kernel *chosen = &private_of(run)->kernels[kernel];
    cl_uint position = 0;
    for (int i = 0; i < count; i++) {
        cl_long number = args[i];
        if (i >= 1 && i <= digits_compiled.kernels[kernel].buffer_count) {
            cl_mem buffer = buffer_at(run, args[i]);
            TRY(RUNNING(clSetKernelArg(chosen->handle, position++, sizeof(cl_mem), &buffer),
                        "pass a buffer"));
            number = (cl_long)offset_of(args[i]);
        }
        TRY(RUNNING(clSetKernelArg(chosen->handle, position++, sizeof number, &number),
                    "pass an argument"));
    }
    const size_t items =
        ((size_t)args[0] + chosen->group_size - 1) / chosen->group_size * chosen->group_size;
    return RUNNING(clEnqueueNDRangeKernel(private_of(run)->queue, chosen->handle, 1, NULL, &items,
                                          &chosen->group_size, 0, NULL, NULL),
                   "launch a kernel");
}

digits_status digits_target_wait(digits_context *run) {
    return RUNNING(clFinish(private_of(run)->queue), "finish the run");
}

static digits_status copy_buffer(digits_context *run, cl_mem to, size_t to_offset, cl_mem from,
                                 size_t from_offset, size_t bytes) {
    return RUNNING(bytes ? clEnqueueCopyBuffer(private_of(run)->queue, from, to, from_offset,
                                               to_offset, bytes, 0, NULL, NULL)
                         : CL_SUCCESS,
                   "copy a tensor");
}

static digits_status read_buffer(digits_context *run, int64_t from, size_t bytes, void *to,
                                 cl_bool waits) {
    return RUNNING(bytes ? clEnqueueReadBuffer(private_of(run)->queue, buffer_at(run, from), waits,
                                               offset_of(from), bytes, to, 0, NULL, NULL)
                         : CL_SUCCESS,
                   "read a tensor");
}

digits_status digits_copy(digits_context *run, int64_t to, int64_t from, int64_t bytes) {
    return copy_buffer(run, buffer_at(run, to), offset_of(to), buffer_at(run, from),
                       offset_of(from), (size_t)bytes);
}

digits_status digits_read(digits_context *run, int64_t from, int64_t bytes, void *to) {
    return read_buffer(run, from, (size_t)bytes, to, CL_TRUE);
}

digits_status digits_upload(digits_context *run, int input, int64_t to) {
    const digits_tensor *tensor = &run->inputs[input];
    const size_t bytes = (size_t)digits_tensor_bytes(tensor);
    if (tensor->device_buffer || !bytes)
        return copy_buffer(run, buffer_at(run, to), offset_of(to), tensor->device_buffer,
                           tensor->device_offset, bytes);
    return RUNNING(clEnqueueWriteBuffer(private_of(run)->queue, buffer_at(run, to), CL_FALSE,
                                        offset_of(to), bytes, tensor->data, 0, NULL, NULL),
                   "write an input");
}

digits_status digits_download(digits_context *run, int output, int64_t from) {
    const digits_tensor *tensor = &run->outputs[output];
    const size_t bytes = (size_t)digits_tensor_bytes(tensor);
    if (tensor->device_buffer)
        return copy_buffer(run, tensor->device_buffer, tensor->device_offset, buffer_at(run, from),
                           offset_of(from), bytes);
    return read_buffer(run, from, bytes, tensor->data, CL_FALSE);
}
