// The logging driver's entry points, and its answers about platforms and devices. A profile's lines
// are `KEY VALUE`, and CL_DEVICE_X is answered from the last line whose key is X.
#include "tests/logging_driver/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 8, TEXT_BYTES = 1024 };

cl_icd_dispatch dispatch;
static struct _cl_device_id devices[MOST_DEVICES]; // each is its own platform too
static cl_uint device_count;

static void profile_text(cl_device_id device, const char *key, char *text) {
    char pattern[64];
    const int length = snprintf(pattern, sizeof pattern, "\n%s ", key);
    *text = '\0';
    for (const char *line = device->profile; (line = strstr(line, pattern));) {
        line += length;
        snprintf(text, TEXT_BYTES, "%.*s", (int)strcspn(line, "\n"), line);
    }
}

unsigned long long profile_number(cl_device_id device, const char *key,
                                  unsigned long long otherwise) {
    char text[TEXT_BYTES];
    profile_text(device, key, text);
    return *text ? strtoull(text, NULL, 0) : otherwise;
}

cl_int answer(Reply reply, const void *value, size_t bytes) {
    if (reply.told)
        *reply.told = bytes;
    if (reply.to && reply.room < bytes)
        return CL_INVALID_VALUE;
    if (reply.to)
        memcpy(reply.to, value, bytes);
    return CL_SUCCESS;
}

cl_int answer_number(Reply reply, unsigned long long number, size_t bytes) {
    const cl_uint narrow = (cl_uint)number;
    return answer(reply, bytes == sizeof narrow ? (const void *)&narrow : &number, bytes);
}

static cl_int answer_from_profile(Reply reply, cl_device_id device, const char *key, size_t bytes) {
    char text[TEXT_BYTES];
    profile_text(device, key, text);
    if (!bytes)
        return answer(reply, text, strlen(text) + 1);
    return *text ? answer_number(reply, strtoull(text, NULL, 0), bytes) : CL_INVALID_VALUE;
}

#define NUMBER(name, type)                                                                         \
    case CL_DEVICE_##name:                                                                         \
        return answer_from_profile(reply, device, #name, sizeof(type))
#define TEXT(question, key)                                                                        \
    case question: return answer_from_profile(reply, device, key, 0)

static cl_int get_device_info(cl_device_id device, cl_device_info question, size_t room, void *to,
                              size_t *told) {
    const Reply reply = {room, to, told};
    const size_t items = profile_number(device, "MAX_WORK_GROUP_SIZE", 1);
    switch (question) {
        TEXT(CL_DEVICE_NAME, "NAME");
        TEXT(CL_DEVICE_VERSION, "VERSION");
        TEXT(CL_DEVICE_OPENCL_C_VERSION, "OPENCL_C_VERSION");
        TEXT(CL_DEVICE_PROFILE, "PROFILE");
        TEXT(CL_DEVICE_EXTENSIONS, "EXTENSIONS");
        TEXT(CL_DRIVER_VERSION, "DRIVER");
        NUMBER(TYPE, cl_device_type);
        NUMBER(AVAILABLE, cl_bool);
        NUMBER(COMPILER_AVAILABLE, cl_bool);
        NUMBER(ENDIAN_LITTLE, cl_bool);
        NUMBER(HOST_UNIFIED_MEMORY, cl_bool);
        NUMBER(ADDRESS_BITS, cl_uint);
        NUMBER(MEM_BASE_ADDR_ALIGN, cl_uint);
        NUMBER(MAX_COMPUTE_UNITS, cl_uint);
        NUMBER(NATIVE_VECTOR_WIDTH_FLOAT, cl_uint);
        NUMBER(LOCAL_MEM_TYPE, cl_device_local_mem_type);
        NUMBER(GLOBAL_MEM_SIZE, cl_ulong);
        NUMBER(MAX_MEM_ALLOC_SIZE, cl_ulong);
        NUMBER(LOCAL_MEM_SIZE, cl_ulong);
        NUMBER(MAX_PARAMETER_SIZE, size_t);
        NUMBER(MAX_WORK_GROUP_SIZE, size_t);
        NUMBER(PROFILING_TIMER_RESOLUTION, size_t);
        NUMBER(SINGLE_FP_CONFIG, cl_device_fp_config);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
        return answer(reply, (size_t[]){items, items, items}, 3 * sizeof items);
    case CL_DEVICE_PLATFORM: return answer(reply, &device, sizeof(cl_platform_id));
    default: return CL_INVALID_VALUE;
    }
}

static cl_int get_platform_info(cl_platform_id platform, cl_platform_info question, size_t room,
                                void *to, size_t *told) {
    const Reply reply = {room, to, told};
    cl_device_id device = (cl_device_id)platform;
    switch (question) {
        TEXT(CL_PLATFORM_VERSION, "VERSION");
        TEXT(CL_PLATFORM_PROFILE, "PROFILE");
    case CL_PLATFORM_EXTENSIONS: return answer(reply, "cl_khr_icd", sizeof "cl_khr_icd");
    case CL_PLATFORM_ICD_SUFFIX_KHR: return answer(reply, "LOG", sizeof "LOG");
    default: return answer_from_profile(reply, device, "PLATFORM", 0);
    }
}

static cl_int get_device_ids(cl_platform_id platform, cl_device_type type, cl_uint room,
                             cl_device_id *found, cl_uint *count) {
    cl_device_id device = (cl_device_id)platform;
    if (!(type & profile_number(device, "TYPE", 0)))
        return CL_DEVICE_NOT_FOUND;
    if (room)
        *found = device;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

static void read_profiles(const char *paths) {
    while (paths && *paths && device_count < MOST_DEVICES) {
        char path[TEXT_BYTES];
        const int length = (int)strcspn(paths, ":");
        snprintf(path, sizeof path, "%.*s", length, paths);
        paths += length + (paths[length] == ':');
        cl_device_id device = &devices[device_count++];
        *device = (struct _cl_device_id){&dispatch, "\n"};
        FILE *file = fopen(path, "r");
        if (!file || !fread(device->profile + 1, 1, sizeof device->profile - 2, file)) {
            fprintf(stderr, "the logging driver cannot read %s\n", path);
            exit(1);
        }
        fclose(file);
    }
}

static cl_int get_platform_ids(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    if (!device_count)
        read_profiles(getenv("LOGGING_PROFILES"));
    dispatch.clGetPlatformInfo = get_platform_info;
    dispatch.clGetDeviceIDs = get_device_ids;
    dispatch.clGetDeviceInfo = get_device_info;
    add_commands();
    for (cl_uint i = 0; i < room && i < device_count; i++)
        platforms[i] = (cl_platform_id)&devices[i];
    if (count)
        *count = device_count;
    return device_count ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

void *clGetExtensionFunctionAddress(const char *func_name) {
    if (!strcmp(func_name, "clGetPlatformInfo"))
        return (void *)get_platform_info;
    return strcmp(func_name, "clIcdGetPlatformIDsKHR") ? NULL : (void *)get_platform_ids;
}
