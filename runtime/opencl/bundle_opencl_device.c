// Lists OpenCL devices, tells their limits, and chooses one.
#include "runtime/opencl/bundle_opencl.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 64 };

const char *bundle_cl_setting(const char *option, const char *variable) {
    const char *value = option && *option ? option : getenv(variable);
    return value && *value ? value : NULL;
}

bool bundle_cl_has_driver(void) {
    cl_uint count = 0;
    return clGetPlatformIDs(0, NULL, &count) == CL_SUCCESS && count;
}

static int list_devices(cl_device_id *devices) {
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
    return count < MOST_DEVICES ? (int)count : MOST_DEVICES;
}

// What a driver does not tell is left as it was.
#define ASK(id, question, answer) clGetDeviceInfo(id, question, sizeof(answer), &(answer), NULL)

static bool has_flag(cl_device_id id, cl_device_info question, bool otherwise) {
    cl_bool flag = otherwise;
    ASK(id, question, flag);
    return flag;
}

// From malloc, or NULL.
static char *device_text(cl_device_id id, cl_device_info question) {
    size_t bytes = 0;
    clGetDeviceInfo(id, question, 0, NULL, &bytes);
    char *text = calloc(bytes + 1, 1);
    if (text && bytes)
        clGetDeviceInfo(id, question, bytes, text, NULL);
    return text;
}

static void copy_device_text(char *to, size_t bytes, cl_device_id id, cl_device_info question) {
    char *text = device_text(id, question);
    strncat(to, text ? text : "", bytes - 1);
    free(text);
}

static void describe_names(bundle_device *about, cl_device_id id) {
    copy_device_text(about->name, sizeof about->name, id, CL_DEVICE_NAME);
    copy_device_text(about->version, sizeof about->version, id, CL_DEVICE_VERSION);
    copy_device_text(about->driver, sizeof about->driver, id, CL_DRIVER_VERSION);
    cl_platform_id platform = NULL;
    if (ASK(id, CL_DEVICE_PLATFORM, platform) == CL_SUCCESS)
        clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof about->platform - 1, about->platform,
                          NULL);
    char *extensions = device_text(id, CL_DEVICE_EXTENSIONS);
    about->has_float64 = extensions && strstr(extensions, "cl_khr_fp64");
    about->has_float16 = extensions && strstr(extensions, "cl_khr_fp16");
    free(extensions);
}

static void describe_limits(bundle_cl_device *device, cl_device_id id) {
    enum { MOST_AXES = 16 };
    bundle_device *about = &device->about;
    ASK(id, CL_DEVICE_MAX_COMPUTE_UNITS, about->compute_units);
    ASK(id, CL_DEVICE_GLOBAL_MEM_SIZE, about->memory_bytes);
    ASK(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, about->buffer_bytes);
    ASK(id, CL_DEVICE_LOCAL_MEM_SIZE, about->local_bytes);
    ASK(id, CL_DEVICE_MAX_PARAMETER_SIZE, device->argument_bytes);
    size_t items = 1;
    ASK(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, items);
    size_t along[MOST_AXES] = {items};
    ASK(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, along);
    about->group_size = (int32_t)(along[0] < items ? along[0] : items);
    cl_uint address_bits = 64;
    ASK(id, CL_DEVICE_ADDRESS_BITS, address_bits);
    device->pointer_bytes = address_bits / 8;
}

static bool device_tells(cl_device_id id, cl_device_info question, const char *part) {
    char *text = device_text(id, question);
    const bool tells = text && strstr(text, part);
    free(text);
    return tells;
}

static bool is_before_1_2(cl_device_id id) {
    return device_tells(id, CL_DEVICE_VERSION, "OpenCL 1.0") ||
           device_tells(id, CL_DEVICE_VERSION, "OpenCL 1.1") ||
           device_tells(id, CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.0") ||
           device_tells(id, CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.1");
}

static const char *find_obstacle(cl_device_id id, cl_device_fp_config floats) {
    if (!has_flag(id, CL_DEVICE_AVAILABLE, true))
        return "it is not available";
    if (!has_flag(id, CL_DEVICE_COMPILER_AVAILABLE, true))
        return "its driver has no compiler";
    if (is_before_1_2(id))
        return "its driver is older than OpenCL 1.2";
    if (!has_flag(id, CL_DEVICE_ENDIAN_LITTLE, true))
        return "it is big-endian";
    // What the full profile promises, the embedded one may leave out.
    if (!device_tells(id, CL_DEVICE_PROFILE, "EMBEDDED_PROFILE"))
        return NULL;
    if (!device_tells(id, CL_DEVICE_EXTENSIONS, "cles_khr_int64"))
        return "it has no 64-bit integers (cles_khr_int64)";
    if (!(floats & CL_FP_INF_NAN))
        return "its floats have no infinities and NaNs";
    return floats & CL_FP_ROUND_TO_NEAREST ? NULL : "its floats do not round to the nearest";
}

// The first set for GPUs that fits the device's limits, whatever the model.
static const char *gpu_set_within(const bundle_device *about) {
    if (about->group_size >= 256 && about->local_bytes >= 31 << 10)
        return "gpu";
    return about->group_size >= 64 && about->local_bytes >= 15 << 10 ? "small" : "direct";
}

void bundle_cl_describe(bundle_cl_device *device, cl_device_id id) {
    *device = (bundle_cl_device){.id = id, .about.size = sizeof device->about};
    describe_names(&device->about, id);
    describe_limits(device, id);
    cl_device_type type = 0;
    cl_uint lanes = 1;
    cl_device_fp_config floats = 0;
    size_t tick = 0;
    ASK(id, CL_DEVICE_TYPE, type);
    ASK(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, lanes);
    ASK(id, CL_DEVICE_SINGLE_FP_CONFIG, floats);
    ASK(id, CL_DEVICE_PROFILING_TIMER_RESOLUTION, tick);
    device->about.kind = type & CL_DEVICE_TYPE_GPU   ? "gpu"
                         : type & CL_DEVICE_TYPE_CPU ? "cpu"
                                                     : "accelerator";
    // llvmpipe spends a processor's lanes on work-items, as a GPU does.
    device->cuts_loops = strstr(device->about.name, "llvmpipe");
    device->is_wide_cpu = !strcmp(device->about.kind, "cpu") && lanes >= 4 && !device->cuts_loops;
    device->about.schedules = device->is_wide_cpu ? "cpu" : gpu_set_within(&device->about);
    device->divides_exactly = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    device->has_fma = floats & CL_FP_FMA;
    device->has_timer = tick;
    device->obstacle = find_obstacle(id, floats);
    device->memory = !strcmp(device->about.kind, "cpu")                   ? MEMORY_HOST
                     : has_flag(id, CL_DEVICE_HOST_UNIFIED_MEMORY, false) ? MEMORY_UNIFIED
                                                                          : MEMORY_DISCRETE;
    // Rusticl 22 tells a subgroup's size as a kernel's limit, and counts its local memory twice.
    device->misreports_kernels =
        !strcmp(device->about.platform, "rusticl") && !strncmp(device->about.driver, "22.", 3);
}

// An accelerator is usually an FPGA, which cannot build kernels from source, or its emulator.
enum { UNUSABLE, ACCELERATOR, NARROW_CPU, WIDE_CPU, INTEGRATED_GPU, DISCRETE_GPU };

static int preference(const bundle_cl_device *device) {
    if (device->obstacle)
        return UNUSABLE;
    if (!strcmp(device->about.kind, "gpu"))
        return device->memory == MEMORY_UNIFIED ? INTEGRATED_GPU : DISCRETE_GPU;
    if (!strcmp(device->about.kind, "cpu"))
        return device->is_wide_cpu ? WIDE_CPU : NARROW_CPU;
    return ACCELERATOR;
}

static bool device_matches(const bundle_device *about, int position, const char *wish) {
    if (!wish || !*wish)
        return true;
    char *rest;
    const long number = strtol(wish, &rest, 10);
    if (!*rest && number < MOST_DEVICES) // a larger one, such as 4090, is part of a name
        return number == position;
    if (!strcmp(wish, "gpu") || !strcmp(wish, "cpu"))
        return !strcmp(wish, about->kind);
    return strstr(about->name, wish) || strstr(about->platform, wish);
}

cl_device_id bundle_cl_choose(const char *wish) {
    cl_device_id ids[MOST_DEVICES];
    const int count = list_devices(ids);
    cl_device_id chosen = NULL;
    int best = wish ? UNUSABLE - 1 : ACCELERATOR;
    for (int i = 0; i < count; i++) {
        bundle_cl_device device;
        bundle_cl_describe(&device, ids[i]);
        if (device_matches(&device.about, i, wish) && preference(&device) > best) {
            best = preference(&device);
            chosen = ids[i];
        }
    }
    return chosen;
}

int bundle_device_count(void) {
    cl_device_id ids[MOST_DEVICES];
    return list_devices(ids);
}

bundle_status bundle_get_device(int position, bundle_device *device) {
    cl_device_id ids[MOST_DEVICES];
    if (!device || device->size < offsetof(bundle_device, kind))
        return BUNDLE_ERROR_ARGUMENT;
    if (position < 0 || position >= list_devices(ids))
        return BUNDLE_ERROR_DEVICE;
    bundle_cl_device found;
    bundle_cl_describe(&found, ids[position]);
    found.about.is_default = found.id == bundle_cl_choose(bundle_cl_setting(NULL, "DNNC_DEVICE"));
    found.about.size = device->size;
    memcpy(device, &found.about, device->size < sizeof *device ? device->size : sizeof *device);
    return BUNDLE_OK;
}
