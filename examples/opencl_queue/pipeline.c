// An application that has an OpenCL queue of its own, and puts the model between two of its
// kernels. The picture and the probabilities stay on the device; only the answer comes back.
#define CL_TARGET_OPENCL_VERSION 120
#include "digits.h"

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static const char *source =
    "kernel void draw_ring(global float *image) {\n"
    "    int i = get_global_id(0);\n"
    "    float radius = length((float2)((i % 8 - 3.5f) / 1.9f, (i / 8 - 3.5f) / 3.1f));\n"
    "    image[i] = clamp(1.2f - 2.5f * fabs(radius - 1), 0.0f, 1.0f);\n"
    "}\n"
    "kernel void pick_best(global const float *probabilities, global int *answer) {\n"
    "    int best = 0;\n"
    "    for (int digit = 1; digit < 10; digit++)\n"
    "        best = probabilities[digit] > probabilities[best] ? digit : best;\n"
    "    *answer = best;\n"
    "}\n";

typedef struct {
    cl_context context;
    cl_command_queue queue;
    cl_program program;
} Application;

static void check(cl_int error, const char *action) {
    if (error == CL_SUCCESS)
        return;
    fprintf(stderr, "OpenCL could not %s: error %d\n", action, (int)error);
    exit(1);
}

static cl_device_id find_device(cl_device_type type) {
    enum { MOST_PLATFORMS = 16 };
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    check(clGetPlatformIDs(MOST_PLATFORMS, platforms, &count), "find a driver");
    cl_device_id device;
    for (cl_uint i = 0; i < count && i < MOST_PLATFORMS; i++)
        if (clGetDeviceIDs(platforms[i], type, 1, &device, NULL) == CL_SUCCESS)
            return device;
    return NULL;
}

static Application start(void) {
    cl_device_id device = find_device(CL_DEVICE_TYPE_GPU);
    device = device ? device : find_device(CL_DEVICE_TYPE_ALL);
    check(device ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "find a device");
    Application app;
    cl_int error;
    app.context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check(error, "make a context");
    app.queue = clCreateCommandQueue(app.context, device, 0, &error);
    check(error, "make a queue");
    app.program = clCreateProgramWithSource(app.context, 1, &source, NULL, &error);
    check(error ? error : clBuildProgram(app.program, 1, &device, "", NULL, NULL), "build kernels");
    return app;
}

static cl_mem make_buffer(const Application *app, size_t bytes) {
    cl_int error;
    cl_mem buffer = clCreateBuffer(app->context, CL_MEM_READ_WRITE, bytes, NULL, &error);
    check(error, "make a buffer");
    return buffer;
}

static void enqueue(const Application *app, const char *name, size_t items, const cl_mem *buffers,
                    cl_uint count) {
    cl_int error;
    cl_kernel kernel = clCreateKernel(app->program, name, &error);
    check(error, "find a kernel");
    for (cl_uint i = 0; i < count; i++)
        check(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]), "set an argument");
    check(clEnqueueNDRangeKernel(app->queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL),
          "launch a kernel");
    clReleaseKernel(kernel);
}

int main(void) {
    const Application app = start();

    // The model takes its device and its context from the queue.
    char message[1024];
    digits_options options = DIGITS_OPTIONS_INIT;
    options.opencl_queue = app.queue;
    options.message = message;
    options.message_bytes = sizeof message;
    digits_context *model;
    if (digits_create(&model, &options) != DIGITS_OK) {
        fprintf(stderr, "%s\n", message);
        return 1;
    }

    const size_t image_bytes = DIGITS_IN_IMAGE_COUNT * sizeof(float);
    const size_t probability_bytes = DIGITS_OUT_PROBABILITIES_COUNT * sizeof(float);
    cl_mem image = make_buffer(&app, image_bytes);
    cl_mem probabilities = make_buffer(&app, probability_bytes);
    cl_mem answer = make_buffer(&app, sizeof(cl_int));
    const digits_tensor input = {.type = DIGITS_FLOAT32,
                                 .rank = 4,
                                 .shape = {1, 1, 8, 8},
                                 .device_buffer = image,
                                 .capacity = image_bytes};
    digits_tensor output = {.device_buffer = probabilities, .capacity = probability_bytes};

    // The queue is in order, so the three steps need no events between them.
    enqueue(&app, "draw_ring", DIGITS_IN_IMAGE_COUNT, &image, 1);
    if (digits_run_tensors(model, &input, &output) != DIGITS_OK) {
        fprintf(stderr, "%s\n", digits_error(model));
        return 1;
    }
    enqueue(&app, "pick_best", 1, (cl_mem[]){probabilities, answer}, 2);

    cl_int digit;
    check(clEnqueueReadBuffer(app.queue, answer, CL_TRUE, 0, sizeof digit, &digit, 0, NULL, NULL),
          "read the answer");
    printf("The ring is a %d, says %s.\n", (int)digit, digits_device_name(model));

    digits_destroy(model);
    clReleaseMemObject(answer);
    clReleaseMemObject(probabilities);
    clReleaseMemObject(image);
    clReleaseProgram(app.program);
    clReleaseCommandQueue(app.queue);
    clReleaseContext(app.context);
    return 0;
}
