// An OpenCL bundle runs on the caller's queue, from and to places in the caller's device buffer.
#define CL_TARGET_OPENCL_VERSION 120
#include "user.h"

#include <CL/cl.h>

typedef struct {
    float before[3];
    float image[DIGITS_IN_IMAGE_COUNT];
    float probabilities[DIGITS_OUT_PROBABILITIES_COUNT];
    float after;
} Layout;

static cl_device_id first_device(void) {
    cl_platform_id platforms[8];
    cl_uint count = 0;
    cl_device_id device = NULL;
    clGetPlatformIDs(8, platforms, &count);
    for (cl_uint i = 0; !device && i < count && i < 8; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    EXPECT(device);
    return device;
}

int main(void) {
    cl_device_id device = first_device();
    cl_context owner = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(owner, device, 0, NULL);
    Layout host = {.after = 42};
    read_sample(host.image);
    cl_mem buffer = clCreateBuffer(owner, CL_MEM_COPY_HOST_PTR, sizeof host, &host, NULL);
    EXPECT(queue && buffer);

    digits_options options = DIGITS_OPTIONS_INIT;
    options.opencl_queue = queue;
    digits_context *context;
    EXPECT(digits_create(&context, &options) == DIGITS_OK);
    digits_tensor input = {.type = DIGITS_FLOAT32,
                           .rank = 4,
                           .shape = {1, 1, 8, 8},
                           .capacity = sizeof host.image,
                           .device_buffer = buffer,
                           .device_offset = offsetof(Layout, image)};
    digits_tensor output = {.capacity = sizeof host.probabilities,
                            .device_buffer = buffer,
                            .device_offset = offsetof(Layout, probabilities)};
    EXPECT(digits_run_tensors(context, &input, &output) == DIGITS_OK);
    EXPECT(classifies_sample(context));
    digits_destroy(context);

    // The queue outlives the bundle's use of it.
    EXPECT(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof host, &host, 0, NULL, NULL));
    EXPECT(says_seven(host.probabilities) && host.after == 42);
    EXPECT(!clReleaseMemObject(buffer) && !clReleaseCommandQueue(queue) &&
           !clReleaseContext(owner));

    options = (digits_options){.size = sizeof options, .device = "no such device"};
    EXPECT(digits_create(&context, &options) == DIGITS_ERROR_DEVICE);
    return 0;
}
