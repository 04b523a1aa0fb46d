// Turns OpenCL's error codes into statuses and words.
#include "runtime/opencl/bundle_opencl.h"

#define NAMED(code)                                                                                \
    case code: return #code

static const char *error_name(cl_int error) {
    switch (error) {
        NAMED(CL_DEVICE_NOT_AVAILABLE);
        NAMED(CL_COMPILER_NOT_AVAILABLE);
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAMED(CL_OUT_OF_RESOURCES);
        NAMED(CL_OUT_OF_HOST_MEMORY);
        NAMED(CL_PROFILING_INFO_NOT_AVAILABLE);
        NAMED(CL_BUILD_PROGRAM_FAILURE);
        NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        NAMED(CL_INVALID_VALUE);
        NAMED(CL_INVALID_DEVICE);
        NAMED(CL_INVALID_CONTEXT);
        NAMED(CL_INVALID_COMMAND_QUEUE);
        NAMED(CL_INVALID_MEM_OBJECT);
        NAMED(CL_INVALID_BUILD_OPTIONS);
        NAMED(CL_INVALID_KERNEL_NAME);
        NAMED(CL_INVALID_KERNEL_ARGS);
        NAMED(CL_INVALID_WORK_GROUP_SIZE);
        NAMED(CL_INVALID_GLOBAL_WORK_SIZE);
        NAMED(CL_INVALID_OPERATION);
        NAMED(CL_INVALID_BUFFER_SIZE);
    default: return "error";
    }
}

bundle_status bundle_cl_judge(cl_int error, const char *action, char *message, size_t bytes) {
    if (error == CL_SUCCESS)
        return BUNDLE_OK;
    const char *lack =
        error == CL_OUT_OF_HOST_MEMORY ? "not enough host memory, "
        : error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_INVALID_BUFFER_SIZE
            ? "not enough device memory, "
            : "";
    return bundle_explain(*lack ? BUNDLE_ERROR_MEMORY : BUNDLE_ERROR_DEVICE, message, bytes,
                          "OpenCL could not %s: %s%s %d", action, lack, error_name(error),
                          (int)error);
}
