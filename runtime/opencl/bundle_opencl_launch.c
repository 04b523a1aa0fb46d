// Launches, and their times. A kernel takes the number of tasks, a memory object and an offset for
// each buffer, its scalars, and last, if it has scratch, that buffer and a work-group's share of
// it.
#include "runtime/opencl/bundle_opencl.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    LONE_ITEM_GROUP_SIZE = 64, // for work-items that do not cooperate
    LAUNCHES_PER_FLUSH = 16    // some drivers start nothing until they are told to
};

static const bundle_kernel *kernel_of_step(const bundle_context *context, int step) {
    return &context->model->set->kernels[bundle_compiled.sites[step].kernel];
}

static int launch_argument_count(const bundle_kernel *kernel) {
    return 1 + kernel->buffer_count + kernel->scalar_count;
}

// One size for all launches spares drivers that compile a kernel anew for each.
static size_t group_size_for(cl_kernel handle, const bundle_kernel *kernel,
                             const bundle_cl_device *device) {
    if (kernel->group_size)
        return (size_t)kernel->group_size;
    size_t most = 1;
    if (!kernel->has_scratch && !device->is_wide_cpu)
        clGetKernelWorkGroupInfo(handle, device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most,
                                 NULL);
    most = most < (size_t)device->about.group_size ? most : (size_t)device->about.group_size;
    return most < LONE_ITEM_GROUP_SIZE ? most : LONE_ITEM_GROUP_SIZE;
}

static bundle_status create_site(bundle_cl_site *site, const bundle_context *context,
                                 const bundle_kernel *kernel, const bundle_options *options) {
    const bundle_cl_model *model = cl_model_of(context->model);
    const bundle_cl_context *own = cl_context_of(context);
    cl_int error;
    site->kernel = clCreateKernel(model->program, kernel->name, &error);
    CREATING(error, "create a kernel");
    site->group_size = group_size_for(site->kernel, kernel, &model->device);
    cl_uint position = (cl_uint)(launch_argument_count(kernel) + kernel->buffer_count);
    if (kernel->has_scratch) {
        const cl_long bytes = site->slice_bytes;
        CREATING(
            clSetKernelArg(site->kernel, position++, sizeof(cl_mem), &own->scratch.parts->buffer),
            "pass a buffer");
        CREATING(clSetKernelArg(site->kernel, position++, sizeof bytes, &bytes), "pass a number");
    }
    if (own->guard)
        CREATING(clSetKernelArg(site->kernel, position, sizeof(cl_mem), &own->guard),
                 "pass a buffer");
    return BUNDLE_OK;
}

bundle_status bundle_cl_create_sites(bundle_context *context, const bundle_options *options) {
    const bundle_kernel_set *set = context->model->set;
    bundle_cl_context *own = cl_context_of(context);
    size_t arguments = 0;
    for (int i = 0; i < set->site_count; i++)
        arguments += (size_t)launch_argument_count(kernel_of_step(context, set->first_site + i));
    own->sites = calloc((size_t)set->site_count + 1, sizeof *own->sites);
    own->bound = calloc(arguments + 1, sizeof *own->bound);
    if (!own->sites || !own->bound)
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY, "out of memory");
    TRY(bundle_cl_allocate_scratch(context, options));
    int64_t *bound = own->bound;
    for (int i = 0; i < set->site_count; i++) {
        const bundle_kernel *kernel = kernel_of_step(context, set->first_site + i);
        own->sites[i].bound = bound;
        bound += launch_argument_count(kernel);
        TRY(create_site(&own->sites[i], context, kernel, options));
    }
    return BUNDLE_OK;
}

void bundle_cl_free_sites(bundle_context *context) {
    const bundle_cl_context *own = cl_context_of(context);
    for (const bundle_cl_site *site = own->sites; site && site->kernel; site++)
        clReleaseKernel(site->kernel);
    free(own->sites);
    free(own->bound);
}

static bundle_status bind_arguments(bundle_context *run, bundle_cl_site *site, int buffer_count,
                                    const int64_t *args, int count) {
    const bool was_bound = site->is_bound;
    site->is_bound = false;
    for (int i = 0; i < count; i++) {
        if (was_bound && site->bound[i] == args[i])
            continue;
        const cl_uint position = (cl_uint)(i + (i < buffer_count ? i : buffer_count));
        cl_long number = site->bound[i] = args[i];
        if (i >= 1 && i <= buffer_count) {
            const bundle_cl_place place = bundle_cl_locate(run, args[i]);
            TRY(RUNNING(clSetKernelArg(site->kernel, position - 1, sizeof(cl_mem), &place.buffer),
                        "pass a buffer"));
            number = (cl_long)place.offset;
        }
        TRY(RUNNING(clSetKernelArg(site->kernel, position, sizeof number, &number),
                    "pass a number"));
    }
    site->is_bound = true;
    return BUNDLE_OK;
}

// Recording times slows some drivers, so a queue does not until it must.
cl_command_queue bundle_cl_queue(bundle_context *run) {
    bundle_cl_context *own = cl_context_of(run);
    if (run->profile && run->target_profiles && !own->queue_has_events) {
        const bundle_cl_model *model = cl_model_of(run->model);
        cl_command_queue timed =
            clCreateCommandQueue(model->context, model->device.id, CL_QUEUE_PROFILING_ENABLE, NULL);
        run->target_profiles = own->queue_has_events = timed;
        if (timed) {
            clFinish(own->queue);
            clReleaseCommandQueue(own->queue);
            own->queue = timed;
        }
    }
    return own->queue;
}

static cl_int add_event_time(cl_event event, double *seconds) {
    cl_ulong start = 0;
    cl_ulong end = 0;
    cl_int error =
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    if (error == CL_SUCCESS)
        error = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    *seconds += end > start ? 1e-9 * (double)(end - start) : 0;
    return error;
}

bundle_status bundle_target_wait(bundle_context *run) {
    bundle_cl_context *own = cl_context_of(run);
    cl_int error = bundle_cl_deliver(run, clFinish(own->queue));
    for (int i = 0; i < own->event_count; i++) {
        if (error == CL_SUCCESS)
            error = add_event_time(own->events[i], &run->profile[own->event_steps[i]]);
        clReleaseEvent(own->events[i]);
    }
    own->event_count = 0;
    TRY(RUNNING(error, "finish the run"));
    return bundle_cl_check_guard(run);
}

static size_t groups_for(const bundle_cl_site *site, const bundle_kernel *kernel, size_t tasks) {
    if (kernel->has_scratch)
        return tasks < site->slices ? tasks : site->slices;
    return kernel->group_size ? tasks : (tasks + site->group_size - 1) / site->group_size;
}

bundle_status bundle_target_launch(bundle_context *run, int step, const int64_t *args, int count) {
    bundle_cl_context *own = cl_context_of(run);
    bundle_cl_site *site = &own->sites[step - run->model->set->first_site];
    const bundle_kernel *kernel = kernel_of_step(run, step);
    TRY(bind_arguments(run, site, kernel->buffer_count, args, count));
    if (own->event_count == MOST_PENDING_EVENTS)
        TRY(bundle_target_wait(run));
    cl_command_queue queue = bundle_cl_queue(run);
    cl_event *event = run->profile && run->target_profiles ? &own->events[own->event_count] : NULL;
    const size_t items = groups_for(site, kernel, (size_t)args[0]) * site->group_size;
    const cl_int error = clEnqueueNDRangeKernel(queue, site->kernel, 1, NULL, &items,
                                                &site->group_size, 0, NULL, event);
    if (error != CL_SUCCESS) {
        char action[MESSAGE_BYTES / 2];
        snprintf(action, sizeof action, "launch %s", bundle_compiled.sites[step].step.name);
        return RUNNING(error, action);
    }
    if (event)
        own->event_steps[own->event_count++] = step;
    if (run->launch_count % LAUNCHES_PER_FLUSH == 1)
        clFlush(queue);
    return BUNDLE_OK;
}
