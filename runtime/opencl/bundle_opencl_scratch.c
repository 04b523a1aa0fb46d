// The scratch: one buffer, which each launch cuts into a slice for each of its work-groups. A
// launch gets as many groups as fill the device, but no more than it can have tasks.
#include "runtime/opencl/bundle_opencl.h"

#include <stdlib.h>

// The buffer begins with a counter of tasks, which is zero between kernels.
enum { COUNTER_BYTES = 64, SLICE_ALIGNMENT = 64 };

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

// A core runs one work-group at a time, and a GPU's unit needs many to hide its latency. Where
// loops are cut, each task gets a work-group if it can.
static uint64_t groups_that_fill(const bundle_cl_device *device) {
    enum { PER_CORE = 2, PER_UNIT = 32 };
    return device->cuts_loops ? UINT16_MAX
                              : (uint64_t)device->about.compute_units *
                                    (device->is_wide_cpu ? PER_CORE : PER_UNIT);
}

static uint64_t scratch_budget(const bundle_context *context) {
    enum { MOST_BYTES = 512 << 20 };
    const bundle_device *about = &cl_model_of(context->model)->device.about;
    const uint64_t unused =
        about->memory_bytes - bundle_compiled.weights_bytes - (uint64_t)context->workspace_bytes;
    return lesser(lesser(unused / 8, about->buffer_bytes / 2), MOST_BYTES);
}

// Returns the bytes of all its slices.
static int64_t cut_slices(bundle_cl_site *site, const bundle_context *context, int64_t bytes,
                          int64_t tasks) {
    site->slice_bytes = (bytes + SLICE_ALIGNMENT - 1) / SLICE_ALIGNMENT * SLICE_ALIGNMENT;
    const uint64_t wanted =
        lesser(groups_that_fill(&cl_model_of(context->model)->device), (uint64_t)tasks);
    const uint64_t groups =
        lesser(wanted, scratch_budget(context) / ((uint64_t)site->slice_bytes + 1));
    site->slices = groups ? (size_t)groups : 1;
    return (int64_t)site->slices * site->slice_bytes;
}

bundle_status bundle_cl_allocate_scratch(bundle_context *context, const bundle_options *options) {
    static const char zeros[COUNTER_BYTES] = {0};
    const bundle_kernel_set *set = context->model->set;
    bundle_cl_context *own = cl_context_of(context);
    int64_t *bytes = calloc(2 * (size_t)set->site_count + 1, sizeof *bytes);
    if (!bytes)
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY, "out of memory");
    int64_t *tasks = bytes + set->site_count;
    set->scratch_needs(context->max_dims, bytes, tasks);
    int64_t most = 0;
    for (int i = 0; i < set->site_count; i++) {
        const int64_t needed = cut_slices(&own->sites[i], context, bytes[i], tasks[i]);
        most = needed > most ? needed : most;
    }
    free(bytes);
    const bundle_cl_contents contents = {"scratch", COUNTER_BYTES + most, NULL, 1, NULL};
    TRY(bundle_cl_allocate(&own->scratch, cl_model_of(context->model), own->queue, &contents,
                           options));
    CREATING(clEnqueueWriteBuffer(own->queue, own->scratch.parts->buffer, CL_TRUE, 0, sizeof zeros,
                                  zeros, 0, NULL, NULL),
             "clear the scratch");
    return BUNDLE_OK;
}
