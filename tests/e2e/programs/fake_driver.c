// Preloaded between a bundle and PoCL, to make that a smaller or a failing device, and to log
// calls.
//   FAKE_X=NUMBER            the answer to CL_DEVICE_X; see `questions`
//   FAKE_KERNEL_GROUP=NUMBER the largest work-group of every kernel
//   FAKE_GPU=TEXT            a device with this in its name is a GPU
//   FAKE_EXTENSIONS=TEXT, FAKE_DRIVER=TEXT
//   FAKE_ERROR_function=CODE the function fails
//   FAKE_LOG=FILE            gets the name of each function called
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

// Returns the error that the function is to give, if any.
static cl_int called(const char *function) {
    const char *path = getenv("FAKE_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%s\n", function);
        fclose(log);
    }
    char variable[64];
    snprintf(variable, sizeof variable, "FAKE_ERROR_%s", function);
    const char *code = getenv(variable);
    return code ? (cl_int)strtol(code, NULL, 10) : CL_SUCCESS;
}

static cl_int answer(const void *value, size_t bytes, size_t room, void *to, size_t *told) {
    if (told)
        *told = bytes;
    if (to && room < bytes)
        return CL_INVALID_VALUE;
    if (to)
        memcpy(to, value, bytes);
    return CL_SUCCESS;
}

static cl_int answer_number(const char *text, size_t bytes, size_t room, void *to, size_t *told) {
    const cl_ulong number = strtoull(text, NULL, 10);
    return answer(&number, bytes, room, to, told);
}

#define QUESTION(name, type)                                                                       \
    { CL_DEVICE_##name, "FAKE_" #name, sizeof(type) }

static const struct {
    cl_device_info question;
    const char *variable;
    size_t bytes; // 0 for text
} questions[] = {
    QUESTION(GLOBAL_MEM_SIZE, cl_ulong),    QUESTION(MAX_MEM_ALLOC_SIZE, cl_ulong),
    QUESTION(LOCAL_MEM_SIZE, cl_ulong),     QUESTION(MAX_WORK_GROUP_SIZE, size_t),
    QUESTION(MAX_PARAMETER_SIZE, size_t),   QUESTION(NATIVE_VECTOR_WIDTH_FLOAT, cl_uint),
    QUESTION(HOST_UNIFIED_MEMORY, cl_bool), {CL_DEVICE_EXTENSIONS, "FAKE_EXTENSIONS", 0},
    {CL_DRIVER_VERSION, "FAKE_DRIVER", 0}};

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void *param_value, size_t *param_value_size_ret) {
    for (size_t i = 0; i < sizeof questions / sizeof *questions; i++) {
        const char *text = getenv(questions[i].variable);
        if (param_name != questions[i].question || !text)
            continue;
        if (questions[i].bytes)
            return answer_number(text, questions[i].bytes, param_value_size, param_value,
                                 param_value_size_ret);
        return answer(text, strlen(text) + 1, param_value_size, param_value, param_value_size_ret);
    }
    char name[256] = "";
    const char *gpu = getenv("FAKE_GPU");
    REAL(clGetDeviceInfo)(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    if (param_name == CL_DEVICE_TYPE && gpu && strstr(name, gpu))
        return answer(&(cl_device_type){CL_DEVICE_TYPE_GPU}, sizeof(cl_device_type),
                      param_value_size, param_value, param_value_size_ret);
    return REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                                 param_value_size_ret);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info param_name, size_t param_value_size,
                                void *param_value, size_t *param_value_size_ret) {
    const char *text = getenv("FAKE_KERNEL_GROUP");
    if (text && param_name == CL_KERNEL_WORK_GROUP_SIZE)
        return answer_number(text, sizeof(size_t), param_value_size, param_value,
                             param_value_size_ret);
    return REAL(clGetKernelWorkGroupInfo)(kernel, device, param_name, param_value_size, param_value,
                                          param_value_size_ret);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host_ptr,
                      cl_int *errcode_ret) {
    const char *most = getenv("FAKE_MAX_MEM_ALLOC_SIZE");
    *errcode_ret =
        most && size > strtoull(most, NULL, 10) ? CL_INVALID_BUFFER_SIZE : called(__func__);
    return *errcode_ret ? NULL : REAL(clCreateBuffer)(context, flags, size, host_ptr, errcode_ret);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *errcode_ret) {
    called(__func__);
    return REAL(clCreateProgramWithSource)(context, count, strings, lengths, errcode_ret);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint num_devices,
                                     const cl_device_id *device_list, const size_t *lengths,
                                     const unsigned char **binaries, cl_int *binary_status,
                                     cl_int *errcode_ret) {
    return called(__func__)
               ? NULL
               : REAL(clCreateProgramWithBinary)(context, num_devices, device_list, lengths,
                                                 binaries, binary_status, errcode_ret);
}

#define PASS_ON(function, ...)                                                                     \
    const cl_int error = called(#function);                                                        \
    return error ? error : REAL(function)(__VA_ARGS__)

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type device_type, cl_uint num_entries,
                      cl_device_id *devices, cl_uint *num_devices) {
    PASS_ON(clGetDeviceIDs, platform, device_type, num_entries, devices, num_devices);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint arg_index, size_t arg_size, const void *arg_value) {
    PASS_ON(clSetKernelArg, kernel, arg_index, arg_size, arg_value);
}

cl_int clFinish(cl_command_queue command_queue) {
    PASS_ON(clFinish, command_queue);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info param_name,
                               size_t param_value_size, void *param_value,
                               size_t *param_value_size_ret) {
    PASS_ON(clGetEventProfilingInfo, event, param_name, param_value_size, param_value,
            param_value_size_ret);
}

cl_int clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write,
                            size_t offset, size_t size, const void *ptr,
                            cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                            cl_event *event) {
    if (blocking_write)
        called("wait");
    PASS_ON(clEnqueueWriteBuffer, command_queue, buffer, blocking_write, offset, size, ptr,
            num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_read,
                           size_t offset, size_t size, void *ptr, cl_uint num_events_in_wait_list,
                           const cl_event *event_wait_list, cl_event *event) {
    if (blocking_read)
        called("wait");
    PASS_ON(clEnqueueReadBuffer, command_queue, buffer, blocking_read, offset, size, ptr,
            num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t *global_work_offset, const size_t *global_work_size,
                              const size_t *local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event *event_wait_list, cl_event *event) {
    PASS_ON(clEnqueueNDRangeKernel, command_queue, kernel, work_dim, global_work_offset,
            global_work_size, local_work_size, num_events_in_wait_list, event_wait_list, event);
}
