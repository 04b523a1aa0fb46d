// The logging driver's contexts, buffers, programs and commands. One kind of object serves for all,
// and lasts as long as the process. A launch or a buffer beyond the profile's limits is refused, as
// a real driver refuses it.
//
// No kernel runs, so what the host reads is made up: zeros, except that a byte which it waits for
// is true, so that a check holds, and an int64 is LOGGING_COUNT, for a size that data decide.
#include "tests/logging_driver/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A loop whose condition is read from the device would never end.
enum { MOST_ARGUMENTS = 256, MOST_LAUNCHES = 200000 };

typedef struct {
    cl_icd_dispatch *dispatch;
    cl_device_id device;
    int number;
    size_t bytes;   // of a buffer
    char *memory;   // of a buffer that can be mapped
    int is_mapped;  // likewise
    char name[256]; // of a kernel
    long long arguments[MOST_ARGUMENTS];
    cl_uint argument_count;
} Object;

static Object *pinned[64];
static unsigned pinned_count;

static void *create(cl_device_id device, cl_int *error) {
    static int count;
    Object *object = calloc(1, sizeof *object);
    if (object)
        *object = (Object){&dispatch, device, .number = ++count};
    if (error)
        *error = object ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
    return object;
}

#define OBJECT(handle) ((Object *)(handle))

__attribute__((format(printf, 2, 3))) static cl_int note(const char *call, const char *fields,
                                                         ...) {
    static FILE *log;
    const char *path = getenv("LOGGING_LOG");
    if (!log && (!path || !(log = fopen(path, "w"))))
        return CL_SUCCESS;
    va_list values;
    va_start(values, fields);
    fprintf(log, "{\"call\": \"%s\", ", call);
    vfprintf(log, fields, values);
    fputs("}\n", log);
    va_end(values);
    return CL_SUCCESS;
}

// A driver's functions have the signatures that OpenCL gives them, whatever they need.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter,readability-function-size)
#define WAIT_LIST cl_uint wait_count, const cl_event *wait_list, cl_event *event

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *data, cl_int *error) {
    return create(*devices, error);
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *error) {
    return create(device, error);
}

static cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info question, size_t room,
                             void *to, size_t *told) {
    return question == CL_QUEUE_PROPERTIES
               ? answer_number((Reply){room, to, told}, 0, sizeof(cl_command_queue_properties))
               : CL_INVALID_VALUE;
}

// ---- Buffers

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                            cl_int *error) {
    cl_device_id device = OBJECT(context)->device;
    if (!bytes || bytes > profile_number(device, "MAX_MEM_ALLOC_SIZE", 0)) {
        if (error)
            *error = CL_INVALID_BUFFER_SIZE;
        return NULL;
    }
    Object *buffer = create(device, error);
    buffer->bytes = bytes;
    buffer->memory = flags & CL_MEM_USE_HOST_PTR ? host : calloc(bytes, 1);
    if (flags & CL_MEM_ALLOC_HOST_PTR)
        pinned[pinned_count++ % (sizeof pinned / sizeof(Object *))] = buffer;
    note("buffer", "\"buffer\": %d, \"bytes\": %zu, \"memory\": \"%s\"", buffer->number, bytes,
         flags & CL_MEM_USE_HOST_PTR     ? "caller"
         : flags & CL_MEM_ALLOC_HOST_PTR ? "pinned"
                                         : "device");
    return (cl_mem)buffer;
}

static int is_pinned(const char *address) {
    for (size_t i = 0; i < sizeof pinned / sizeof(Object *) && pinned[i]; i++)
        if (pinned[i]->is_mapped &&
            (uintptr_t)address - (uintptr_t)pinned[i]->memory < pinned[i]->bytes)
            return 1;
    return 0;
}

static cl_int transfer(const char *call, cl_command_queue queue, cl_mem buffer, cl_bool waits,
                       size_t offset, size_t bytes, const void *host, cl_event *event) {
    if (!bytes || offset + bytes > OBJECT(buffer)->bytes)
        return CL_INVALID_VALUE;
    if (event)
        *event = create(OBJECT(queue)->device, NULL);
    return note(call, "\"buffer\": %d, \"bytes\": %zu, \"waits\": %s, \"pinned\": %s",
                OBJECT(buffer)->number, bytes, waits ? "true" : "false",
                is_pinned(host) ? "true" : "false");
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset,
                           size_t bytes, const void *from, WAIT_LIST) {
    return transfer("write", queue, buffer, waits, offset, bytes, from, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset,
                          size_t bytes, void *to, WAIT_LIST) {
    const char *text = getenv("LOGGING_COUNT");
    const cl_long count = text ? strtoll(text, NULL, 10) : 1;
    memset(to, waits && bytes == 1, bytes);
    if (waits && bytes == sizeof count)
        memcpy(to, &count, sizeof count);
    return transfer("read", queue, buffer, waits, offset, bytes, to, event);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                          size_t to_offset, size_t bytes, WAIT_LIST) {
    if (from_offset + bytes > OBJECT(from)->bytes)
        return CL_INVALID_VALUE;
    return transfer("copy", queue, to, CL_FALSE, to_offset, bytes, NULL, event);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                          size_t pattern_bytes, size_t offset, size_t bytes, WAIT_LIST) {
    return transfer("fill", queue, buffer, CL_FALSE, offset, bytes, NULL, event);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, cl_map_flags flags,
                        size_t offset, size_t bytes, WAIT_LIST, cl_int *error) {
    const cl_int status = transfer("map", queue, buffer, waits, offset, bytes, NULL, event);
    if (error)
        *error = status;
    OBJECT(buffer)->is_mapped += !status;
    return status ? NULL : OBJECT(buffer)->memory + offset;
}

static cl_int unmap_buffer(cl_command_queue queue, cl_mem buffer, void *mapped, WAIT_LIST) {
    if (!OBJECT(buffer)->is_mapped)
        return CL_INVALID_VALUE;
    OBJECT(buffer)->is_mapped--;
    return note("unmap", "\"buffer\": %d", OBJECT(buffer)->number);
}

// ---- Programs and kernels

static cl_program create_program(cl_context context, cl_uint count, const char **texts,
                                 const size_t *lengths, cl_int *error) {
    const char *log = getenv("LOGGING_LOG");
    char path[4096];
    snprintf(path, sizeof path, "%s.cl", log ? log : "");
    FILE *file = log ? fopen(path, "w") : NULL;
    for (cl_uint i = 0; file && i < count; i++)
        fwrite(texts[i], 1, lengths && lengths[i] ? lengths[i] : strlen(texts[i]), file);
    if (file)
        fclose(file);
    return create(OBJECT(context)->device, error);
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices,
                            const char *flags, void (*notify)(cl_program, void *), void *data) {
    return note("build", "\"flags\": \"%s\"", flags ? flags : "");
}

// It has no binary to give to a cache.
static cl_int get_program_info(cl_program program, cl_program_info question, size_t room, void *to,
                               size_t *told) {
    return CL_INVALID_VALUE;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *error) {
    Object *kernel = create(OBJECT(program)->device, error);
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    return (cl_kernel)kernel;
}

static cl_int get_kernel_group_info(cl_kernel kernel, cl_device_id device,
                                    cl_kernel_work_group_info question, size_t room, void *to,
                                    size_t *told) {
    const Reply reply = {room, to, told};
    const size_t items = profile_number(device, "MAX_WORK_GROUP_SIZE", 1);
    if (question == CL_KERNEL_WORK_GROUP_SIZE)
        return answer_number(reply, profile_number(device, "KERNEL_WORK_GROUP_SIZE", items),
                             sizeof items);
    return question == CL_KERNEL_LOCAL_MEM_SIZE
               ? answer_number(reply, profile_number(device, "KERNEL_LOCAL_MEM_SIZE", 0),
                               sizeof(cl_ulong))
               : CL_INVALID_VALUE;
}

// Only the kernel's source says which arguments are buffers, so each is logged as a number.
static cl_int set_argument(cl_kernel kernel, cl_uint position, size_t bytes, const void *value) {
    Object *own = OBJECT(kernel);
    if (position >= MOST_ARGUMENTS)
        return CL_INVALID_ARG_INDEX;
    own->arguments[position] = 0;
    if (value)
        memcpy(&own->arguments[position], value, bytes < sizeof(cl_long) ? bytes : sizeof(cl_long));
    if (position >= own->argument_count)
        own->argument_count = position + 1;
    return CL_SUCCESS;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset,
                     const size_t *items, const size_t *group, WAIT_LIST) {
    static int launches;
    const Object *own = OBJECT(kernel);
    if (axes != 1 || !*items)
        return CL_INVALID_GLOBAL_WORK_SIZE;
    if (!group || *items % *group || *group > profile_number(own->device, "MAX_WORK_GROUP_SIZE", 1))
        return CL_INVALID_WORK_GROUP_SIZE;
    if (++launches > MOST_LAUNCHES)
        return CL_OUT_OF_RESOURCES;
    char arguments[MOST_ARGUMENTS * 24] = "";
    for (size_t i = 0, length = 0; i < own->argument_count; i++)
        length += (size_t)snprintf(arguments + length, sizeof arguments - length, "%s%lld",
                                   i ? ", " : "", own->arguments[i]);
    if (event)
        *event = create(own->device, NULL);
    return note("launch",
                "\"kernel\": \"%s\", \"site\": %d, \"groups\": %zu, \"group_size\": %zu, "
                "\"arguments\": [%s]",
                own->name, own->number, *items / *group, *group, arguments);
}

static cl_int finish(cl_command_queue queue) {
    return note("finish", "\"queue\": %d", OBJECT(queue)->number);
}

static cl_int wait_for_events(cl_uint count, const cl_event *events) {
    return note("wait", "\"events\": %u", count);
}

static cl_int do_nothing(void *object) {
    return CL_SUCCESS;
}
// NOLINTEND(misc-unused-parameters,readability-non-const-parameter,readability-function-size)

#define IGNORE(function) dispatch.function = (__typeof__(dispatch.function))do_nothing

void add_commands(void) {
    dispatch.clCreateContext = create_context;
    dispatch.clCreateCommandQueue = create_queue;
    dispatch.clGetCommandQueueInfo = get_queue_info;
    dispatch.clCreateBuffer = create_buffer;
    dispatch.clEnqueueWriteBuffer = write_buffer;
    dispatch.clEnqueueReadBuffer = read_buffer;
    dispatch.clEnqueueCopyBuffer = copy_buffer;
    dispatch.clEnqueueFillBuffer = fill_buffer;
    dispatch.clEnqueueMapBuffer = map_buffer;
    dispatch.clEnqueueUnmapMemObject = unmap_buffer;
    dispatch.clCreateProgramWithSource = create_program;
    dispatch.clBuildProgram = build_program;
    dispatch.clGetProgramInfo = get_program_info;
    dispatch.clCreateKernel = create_kernel;
    dispatch.clGetKernelWorkGroupInfo = get_kernel_group_info;
    dispatch.clSetKernelArg = set_argument;
    dispatch.clEnqueueNDRangeKernel = launch;
    dispatch.clFinish = finish;
    dispatch.clWaitForEvents = wait_for_events;
    IGNORE(clFlush);
    IGNORE(clReleaseEvent);
    IGNORE(clReleaseKernel);
    IGNORE(clReleaseProgram);
    IGNORE(clReleaseMemObject);
    IGNORE(clReleaseCommandQueue);
    IGNORE(clReleaseContext);
}
