// Chooses a set of kernels, and builds it. A bundle lists its sets for GPUs from the most demanding
// to the least, and a device takes the first that fits its limits. The set for CPUs would run as a
// few work-items, so only a CPU takes that one unasked.
#include "runtime/opencl/bundle_opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A set of kernels on its way to a device.
typedef struct {
    bundle_cl_model *model;
    const bundle_kernel_set *set;
    const bundle_options *options;
    char misfit[MESSAGE_BYTES]; // the limit that the set exceeds, or empty
} Candidate;

#define MISFIT(candidate, ...)                                                                     \
    bundle_explain(BUNDLE_ERROR_DEVICE, (candidate)->misfit, sizeof(candidate)->misfit, __VA_ARGS__)

static bool is_for_cpus(const bundle_kernel_set *set) {
    return !strcmp(set->name, "cpu");
}

static size_t argument_bytes(const bundle_kernel *kernel, const bundle_cl_device *device) {
    const size_t buffers = (size_t)kernel->buffer_count + kernel->has_scratch;
    return (1 + buffers + (size_t)kernel->scalar_count) * sizeof(cl_long) +
           (buffers + device->cuts_loops) * device->pointer_bytes;
}

static bundle_status check_group(Candidate *candidate, const bundle_kernel *kernel,
                                 size_t most_items, uint64_t local_bytes) {
    const uint64_t most_bytes = candidate->model->device.about.local_bytes;
    if ((size_t)kernel->group_size > most_items)
        return MISFIT(candidate, "%s needs work-groups of %d, and the limit is %zu", kernel->name,
                      kernel->group_size, most_items);
    if (local_bytes > most_bytes)
        return MISFIT(candidate, "%s needs %llu bytes of local memory, and the limit is %llu",
                      kernel->name, (unsigned long long)local_bytes,
                      (unsigned long long)most_bytes);
    return BUNDLE_OK;
}

static bundle_status check_declared_needs(Candidate *candidate, const bundle_kernel *kernel) {
    const bundle_cl_device *device = &candidate->model->device;
    if (kernel->needs_float64 && !device->about.has_float64)
        return MISFIT(candidate,
                      "%s computes in float64, which the device lacks (cl_khr_fp64); export the "
                      "model in float32, or choose another device",
                      kernel->name);
    if (argument_bytes(kernel, device) > device->argument_bytes)
        return MISFIT(candidate, "%s needs %zu bytes of arguments, and the limit is %zu",
                      kernel->name, argument_bytes(kernel, device), device->argument_bytes);
    return check_group(candidate, kernel, (size_t)device->about.group_size,
                       (uint64_t)kernel->local_bytes);
}

// A kernel's registers may leave room for fewer work-items than the device's own limit.
static bundle_status check_built_needs(Candidate *candidate, const bundle_kernel *kernel) {
    const bundle_options *options = candidate->options;
    cl_device_id device = candidate->model->device.id;
    size_t most_items = SIZE_MAX;
    cl_ulong local_bytes = 0;
    cl_int error;
    cl_kernel built = clCreateKernel(candidate->model->program, kernel->name, &error);
    CREATING(error, "create a kernel");
    clGetKernelWorkGroupInfo(built, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most_items,
                             &most_items, NULL);
    clGetKernelWorkGroupInfo(built, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes,
                             &local_bytes, NULL);
    clReleaseKernel(built);
    return check_group(candidate, kernel, most_items, local_bytes);
}

static bundle_status explain_build(const bundle_cl_model *model, cl_int error,
                                   const bundle_options *options) {
    size_t bytes = 0;
    clGetProgramBuildInfo(model->program, model->device.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (log && bytes)
        clGetProgramBuildInfo(model->program, model->device.id, CL_PROGRAM_BUILD_LOG, bytes, log,
                              NULL);
    char cause[MESSAGE_BYTES];
    const bundle_status status = bundle_cl_judge(error, "build the kernels", cause, sizeof cause);
    FAIL_CREATION(options, status, "%s; the log of '%s' is%s%s", cause, model->device.about.name,
                  log && *log ? ":\n" : " empty", log ? log : "");
    free(log);
    return status;
}

static void release_program(bundle_cl_model *model) {
    if (model->program)
        clReleaseProgram(model->program);
    model->program = NULL;
}

static bundle_status build_from(bundle_cl_model *model, const char *source, const char *flags,
                                const bundle_options *options) {
    bundle_cl_entry entry;
    bundle_cl_find_entry(&entry, &model->device, (const char *[]){flags, source, NULL}, options);
    model->program = bundle_cl_read_entry(&entry, model);
    if (model->program &&
        clBuildProgram(model->program, 1, &model->device.id, flags, NULL, NULL) == CL_SUCCESS)
        return BUNDLE_OK;
    release_program(model);
    cl_int error;
    model->program = clCreateProgramWithSource(model->context, 1, &source, NULL, &error);
    CREATING(error, "load the kernels");
    error = clBuildProgram(model->program, 1, &model->device.id, flags, NULL, NULL);
    if (error != CL_SUCCESS)
        return explain_build(model, error, options);
    bundle_cl_write_entry(&entry, model->program, model->device.id);
    return BUNDLE_OK;
}

// Returns the length of the whole, as snprintf does. `to` is NULL or has room for it.
static size_t print_source(char *to, size_t bytes, const bundle_cl_device *device) {
    bundle_cl_guard_state guard = {0};
    size_t length = 0;
    for (const char *const *line = bundle_compiled.source; *line; line++) {
        char *end = to ? to + length : NULL;
        const size_t room = to ? bytes - length : 0;
        length += (size_t)(device->cuts_loops ? bundle_cl_guard_line(end, room, *line, &guard)
                                              : snprintf(end, room, "%s", *line));
    }
    return length;
}

static bundle_status build_set(const Candidate *candidate) {
    const bundle_cl_device *device = &candidate->model->device;
    char flags[128];
    snprintf(flags, sizeof flags, "-w -DKERNEL_SET=%d%s%s%s",
             (int)(candidate->set - bundle_compiled.sets), device->has_fma ? "" : " -DLACKS_FMA",
             device->divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
             is_for_cpus(candidate->set) ? " -DCPU_KERNELS" : "");
    const size_t bytes = print_source(NULL, 0, device) + 1;
    char *source = calloc(bytes, 1);
    if (!source)
        return FAIL_CREATION(candidate->options, BUNDLE_ERROR_MEMORY, "out of memory");
    print_source(source, bytes, device);
    const bundle_status status = build_from(candidate->model, source, flags, candidate->options);
    free(source);
    return status;
}

static bundle_status check_declared_set(Candidate *candidate, const bundle_kernel_set *set) {
    candidate->set = set;
    *candidate->misfit = '\0';
    for (int i = 0; i < set->kernel_count; i++)
        TRY(check_declared_needs(candidate, &set->kernels[i]));
    return BUNDLE_OK;
}

static bundle_status try_set(Candidate *candidate, const bundle_kernel_set *set) {
    release_program(candidate->model);
    TRY(check_declared_set(candidate, set));
    if (set->kernel_count)
        TRY(build_set(candidate));
    for (int i = 0; i < set->kernel_count && !candidate->model->device.misreports_kernels; i++)
        if (set->kernels[i].group_size)
            TRY(check_built_needs(candidate, &set->kernels[i]));
    return BUNDLE_OK;
}

static const bundle_kernel_set *find_set(const char *name) {
    for (int i = 0; i < bundle_compiled.set_count; i++)
        if (!strcmp(bundle_compiled.sets[i].name, name))
            return &bundle_compiled.sets[i];
    return NULL;
}

// A bundle leaves out a set for GPUs if the one before it is as modest. An unoptimised bundle has
// one set, which serves for any.
static const bundle_kernel_set *set_for_name(const char *name) {
    if (bundle_compiled.set_count == 1)
        return bundle_compiled.sets;
    const bundle_kernel_set *set = find_set(name);
    const bool is_direct = !strcmp(name, "direct");
    if (!set && is_direct)
        set = find_set("small");
    return !set && (is_direct || !strcmp(name, "small")) ? bundle_compiled.sets : set;
}

static bundle_status take_named_set(Candidate *candidate, const char *wish) {
    const bundle_kernel_set *set = set_for_name(wish);
    if (!set)
        return FAIL_CREATION(candidate->options, BUNDLE_ERROR_ARGUMENT,
                             "the schedules must be small, direct, gpu or cpu, not '%s'", wish);
    const bundle_status status = try_set(candidate, set);
    return *candidate->misfit
               ? FAIL_CREATION(candidate->options, status, "'%s' cannot run the %s kernels: %s",
                               candidate->model->device.about.name, wish, candidate->misfit)
               : status;
}

static bundle_status take_fitting_set(Candidate *candidate) {
    const bundle_cl_device *device = &candidate->model->device;
    const bundle_kernel_set *for_cpus = find_set("cpu");
    const bundle_kernel_set *order[sizeof bundle_compiled.sets / sizeof *bundle_compiled.sets];
    int count = 0;
    if (for_cpus && device->is_wide_cpu)
        order[count++] = for_cpus;
    for (int i = 0; i < bundle_compiled.set_count; i++)
        if (&bundle_compiled.sets[i] != for_cpus)
            order[count++] = &bundle_compiled.sets[i];
    if (for_cpus && !device->is_wide_cpu && device->memory == MEMORY_HOST)
        order[count++] = for_cpus;
    for (int i = 0; i < count; i++) {
        const bundle_status status = try_set(candidate, order[i]);
        if (!*candidate->misfit)
            return status;
    }
    Candidate other = *candidate;
    const bool could_crawl = for_cpus && device->memory != MEMORY_HOST &&
                             check_declared_set(&other, for_cpus) == BUNDLE_OK;
    return FAIL_CREATION(candidate->options, BUNDLE_ERROR_DEVICE,
                         "'%s' cannot run the kernels: %s%s", device->about.name, candidate->misfit,
                         could_crawl ? "; the cpu schedules would fit, but leave a GPU almost idle"
                                     : "");
}

bundle_status bundle_cl_build(bundle_model *model, const bundle_options *options) {
    const char *wish = bundle_cl_setting(options->schedules, "DNNC_SCHEDULES");
    Candidate candidate = {cl_model_of(model), bundle_compiled.sets, options, ""};
    const bundle_status status =
        wish ? take_named_set(&candidate, wish) : take_fitting_set(&candidate);
    model->set = candidate.set;
    return status;
}
