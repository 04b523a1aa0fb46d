// Measures what an OpenCL device can do at best: arithmetic, memory, transfers and launches. It
// takes the device's number, as `dnnc devices` gives it, and the seconds to spend on each. It
// prints JSON.
#define _DEFAULT_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEPS = 512, CHAINS = 4, LANES = 4, ITEMS_PER_UNIT = 8192, LAUNCHES = 200 };

// Each chain depends on data, so that no compiler can shorten it.
static const char source[] =
    "#define PEAK(name, type) kernel void name(global type *to, global const type *from) { \\\n"
    "    const size_t i = get_global_id(0); \\\n"
    "    const type x = from[i]; \\\n"
    "    type a = x, b = a + x, c = b + x, d = c + x; \\\n"
    "    for (int step = 0; step < STEPS; step += 8) { EIGHT(STEP) } \\\n"
    "    to[i] = a + b + c + d; }\n"
    "#define STEP a = mad(a, x, x); b = mad(b, x, x); c = mad(c, x, x); d = mad(d, x, x);\n"
    "#define EIGHT(step) step step step step step step step step\n"
    "PEAK(fp32, float4)\n"
    "#ifdef cl_khr_fp16\n"
    "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
    "PEAK(fp16, half4)\n"
    "#endif\n"
    "kernel void copy(global float4 *to, global const float4 *from) {\n"
    "    to[get_global_id(0)] = from[get_global_id(0)]; }\n";

typedef struct {
    cl_command_queue queue;
    cl_program program;
    cl_mem to, from;
    size_t bytes; // of each
    double seconds;
} Lab;

static void expect(cl_int error, const char *action) {
    if (error == CL_SUCCESS)
        return;
    fprintf(stderr, "OpenCL could not %s: error %d\n", action, (int)error);
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static cl_device_id find_device(long number) {
    enum { MOST = 64 };
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0;
    expect(clGetPlatformIDs(MOST, platforms, &platform_count), "list the platforms");
    for (cl_uint i = 0; i < platform_count && i < MOST; i++) {
        cl_device_id devices[MOST];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST, devices, &count);
        if (number >= 0 && number < count && number < MOST)
            return devices[number];
        number -= count;
    }
    expect(CL_DEVICE_NOT_FOUND, "find the device");
    return NULL;
}

// The least time of one launch, among batches of `count`. The first batch warms up.
static double time_kernel(const Lab *lab, const char *name, size_t items, int count) {
    cl_int error;
    cl_kernel kernel = clCreateKernel(lab->program, name, &error);
    if (error == CL_INVALID_KERNEL_NAME)
        return 0;
    expect(error, "create a kernel");
    expect(clSetKernelArg(kernel, 0, sizeof(cl_mem), &lab->to), "pass a buffer");
    expect(clSetKernelArg(kernel, 1, sizeof(cl_mem), &lab->from), "pass a buffer");
    double best = 1e9;
    const double stop = now() + lab->seconds;
    for (int batch = 0; batch < 3 || now() < stop; batch++) {
        const double start = now();
        for (int i = 0; i < count; i++)
            expect(clEnqueueNDRangeKernel(lab->queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL),
                   "launch a kernel");
        expect(clFinish(lab->queue), "run a kernel");
        const double each = (now() - start) / count;
        best = batch && each < best ? each : best;
    }
    return best;
}

static double upload_rate(const Lab *lab, const void *from, size_t bytes) {
    double best = 1e9;
    for (int i = 0; i < 4; i++) {
        const double start = now();
        expect(clEnqueueWriteBuffer(lab->queue, lab->from, CL_TRUE, 0, bytes, from, 0, NULL, NULL),
               "write a buffer");
        expect(clFinish(lab->queue), "write a buffer");
        const double took = now() - start;
        best = took < best ? took : best;
    }
    return 1e-9 * (double)bytes / best;
}

// Small positive numbers, as float32 and as float16. Zeros would run faster on some GPUs.
static void fill(cl_uint *words, size_t bytes) {
    cl_uint state = 1;
    for (size_t i = 0; i < bytes / sizeof *words; i++) {
        state = state * 1664525 + 1013904223;
        words[i] = 0x34003400 | (state >> 4 & 0x03ff03ff);
    }
}

static void measure_transfers(const Lab *lab, cl_context context) {
    enum { PINNED_BYTES = 16 << 20 };
    cl_uint *pageable = malloc(lab->bytes);
    expect(pageable ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, "allocate");
    fill(pageable, lab->bytes);
    expect(clEnqueueWriteBuffer(lab->queue, lab->from, CL_TRUE, 0, lab->bytes, pageable, 0, NULL,
                                NULL),
           "write a buffer");
    printf("\"pageable_upload_gbytes_per_s\": %.4g, ", upload_rate(lab, pageable, PINNED_BYTES));
    free(pageable);
    cl_int error;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, PINNED_BYTES, NULL, &error);
    expect(error, "allocate pinned memory");
    cl_uint *pinned = clEnqueueMapBuffer(lab->queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, PINNED_BYTES,
                                         0, NULL, NULL, &error);
    expect(error, "map pinned memory");
    fill(pinned, PINNED_BYTES);
    printf("\"pinned_upload_gbytes_per_s\": %.4g, ", upload_rate(lab, pinned, PINNED_BYTES));
}

static void measure_kernels(const Lab *lab, cl_uint units) {
    const size_t vectors = lab->bytes / sizeof(cl_float4);
    const size_t wanted = (size_t)units * ITEMS_PER_UNIT;
    const size_t items = wanted < vectors ? wanted : vectors;
    const double operations = 2.0 * (double)items * STEPS * CHAINS * LANES;
    printf("\"fp32_gflops\": %.4g, ", 1e-9 * operations / time_kernel(lab, "fp32", items, 4));
    const double half_seconds = time_kernel(lab, "fp16", items, 4);
    if (half_seconds > 0)
        printf("\"fp16_gflops\": %.4g, ", 1e-9 * operations / half_seconds);
    printf("\"memory_gbytes_per_s\": %.4g, ",
           2e-9 * (double)lab->bytes / time_kernel(lab, "copy", vectors, 2));
    printf("\"launch_us\": %.4g, ", 1e6 * time_kernel(lab, "copy", 1, LAUNCHES));
    printf("\"round_trip_us\": %.4g", 1e6 * time_kernel(lab, "copy", 1, 1));
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: peak DEVICE SECONDS\n", stderr);
        return 2;
    }
    cl_device_id device = find_device(strtol(arguments[1], NULL, 10));
    cl_uint units = 1;
    cl_ulong most_bytes = 0;
    clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof most_bytes, &most_bytes, NULL);
    // Larger than any cache.
    Lab lab = {.bytes = (size_t)(units > 16 ? 512 : 128) << 20,
               .seconds = strtod(arguments[2], NULL)};
    while (lab.bytes > most_bytes / 2)
        lab.bytes /= 2;
    cl_int error;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    expect(error, "create a context");
    lab.queue = clCreateCommandQueue(context, device, 0, &error);
    expect(error, "create a queue");
    lab.to = clCreateBuffer(context, CL_MEM_READ_WRITE, lab.bytes, NULL, &error);
    expect(error, "allocate");
    lab.from = clCreateBuffer(context, CL_MEM_READ_WRITE, lab.bytes, NULL, &error);
    expect(error, "allocate");
    lab.program = clCreateProgramWithSource(context, 1, (const char *[]){source}, NULL, &error);
    expect(error, "load the kernels");
    char flags[32];
    snprintf(flags, sizeof flags, "-DSTEPS=%d", STEPS);
    expect(clBuildProgram(lab.program, 1, &device, flags, NULL, NULL), "build the kernels");
    putchar('{');
    measure_transfers(&lab, context);
    measure_kernels(&lab, units);
    puts("}");
    return 0;
}
