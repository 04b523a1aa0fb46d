// How a run's inputs reach the device and its outputs return, from and to the caller's memory.
//
// A discrete GPU copies at full speed, and without stalling the host, only from pinned memory. So
// its tensors pass through a pinned staging buffer, in chunks, and the host fills one while the
// device fetches the last. A GPU that shares the host's memory copies nothing: the host maps a
// large tensor's place in the workspace. Any other transfer is left to the driver.
#include "runtime/opencl/bundle_opencl.h"

#include <string.h>

enum {
    CHUNK_BYTES = 1 << 20,
    MOST_STAGING_BYTES = 32 << 20, // a run that moves more waits for the device in between
    LEAST_MAPPED_BYTES = 64 << 10, // below this, the wait for a map costs more than a copy
    STAGING_ALIGNMENT = 64
};

static size_t padded(size_t bytes) {
    return (bytes + STAGING_ALIGNMENT - 1) / STAGING_ALIGNMENT * STAGING_ALIGNMENT;
}

// At the largest sizes. One whose size the run computes is assumed to take some chunks.
static size_t staging_for(const bundle_context *context, const bundle_port *port) {
    double bytes = (double)bundle_type_bytes(port->type);
    for (int axis = 0; axis < port->rank; axis++) {
        const int64_t extent = port->shape[axis];
        if (extent == BUNDLE_EXTENT_COMPUTED)
            return (size_t)4 * CHUNK_BYTES;
        bytes *= (double)(extent < 0 ? context->max_dims[BUNDLE_EXTENT_DIM(extent)] : extent);
    }
    return padded(bytes < MOST_STAGING_BYTES ? (size_t)bytes : MOST_STAGING_BYTES);
}

// Pinned memory is scarce. A context that gets none only transfers more slowly.
void bundle_cl_create_staging(bundle_context *context) {
    const bundle_cl_model *model = cl_model_of(context->model);
    const bundle_info *info = &bundle_compiled.info;
    bundle_cl_context *own = cl_context_of(context);
    bundle_cl_staging *staging = &own->staging;
    if (model->device.memory != MEMORY_DISCRETE)
        return;
    size_t bytes = STAGING_ALIGNMENT;
    for (int i = 0; i < info->input_count + info->output_count && bytes < MOST_STAGING_BYTES; i++)
        bytes +=
            staging_for(context, i < info->input_count ? &info->inputs[i]
                                                       : &info->outputs[i - info->input_count]);
    staging->bytes = bytes < MOST_STAGING_BYTES ? bytes : MOST_STAGING_BYTES;
    cl_int error;
    staging->buffer =
        clCreateBuffer(model->context, CL_MEM_ALLOC_HOST_PTR, staging->bytes, NULL, &error);
    if (error == CL_SUCCESS)
        staging->memory =
            clEnqueueMapBuffer(own->queue, staging->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               staging->bytes, 0, NULL, NULL, &error);
}

void bundle_cl_free_staging(bundle_context *context) {
    const bundle_cl_context *own = cl_context_of(context);
    if (own->staging.memory)
        clEnqueueUnmapMemObject(own->queue, own->staging.buffer, own->staging.memory, 0, NULL,
                                NULL);
    if (own->staging.buffer)
        clReleaseMemObject(own->staging.buffer);
}

cl_int bundle_cl_deliver(bundle_context *run, cl_int error) {
    bundle_cl_context *own = cl_context_of(run);
    for (int i = 0; i < own->arrival_count; i++) {
        const bundle_cl_arrival *arrival = &own->arrivals[i];
        if (error == CL_SUCCESS)
            memcpy(arrival->to, arrival->from, arrival->bytes);
        const cl_int unmapped =
            arrival->mapped
                ? clEnqueueUnmapMemObject(own->queue, arrival->mapped, arrival->from, 0, NULL, NULL)
                : CL_SUCCESS;
        error = error == CL_SUCCESS ? unmapped : error;
    }
    own->arrival_count = 0;
    own->staging.used = 0;
    return error;
}

// Takes up to `*bytes` of the staging buffer, and tells how many.
static bundle_status take_staging(bundle_context *run, size_t *bytes, char **memory) {
    bundle_cl_context *own = cl_context_of(run);
    bundle_cl_staging *staging = &own->staging;
    if (staging->used == staging->bytes || own->arrival_count == MOST_ARRIVALS)
        TRY(bundle_target_wait(run));
    *bytes = *bytes < staging->bytes - staging->used ? *bytes : staging->bytes - staging->used;
    *memory = staging->memory + staging->used;
    staging->used += padded(*bytes);
    return BUNDLE_OK;
}

static bundle_status write_staged(bundle_context *run, int64_t to, const char *from, size_t bytes) {
    for (size_t done = 0, count; done < bytes; done += count) {
        char *memory;
        count = bytes - done < CHUNK_BYTES ? bytes - done : CHUNK_BYTES;
        TRY(take_staging(run, &count, &memory));
        memcpy(memory, from + done, count);
        TRY(bundle_cl_write(run, to + (int64_t)done, (int64_t)count, memory, CL_FALSE));
        if (done + count < bytes)
            clFlush(bundle_cl_queue(run));
    }
    return BUNDLE_OK;
}

static bundle_status read_staged(bundle_context *run, int64_t from, void *to, size_t bytes) {
    bundle_cl_context *own = cl_context_of(run);
    for (size_t done = 0, count; done < bytes; done += count) {
        char *memory;
        count = bytes - done;
        TRY(take_staging(run, &count, &memory));
        TRY(bundle_cl_read(run, from + (int64_t)done, (int64_t)count, memory, CL_FALSE));
        own->arrivals[own->arrival_count++] =
            (bundle_cl_arrival){(char *)to + done, memory, count, NULL};
    }
    return BUNDLE_OK;
}

static bundle_status write_mapped(bundle_context *run, int64_t to, const void *from, size_t bytes) {
    const bundle_cl_place place = bundle_cl_locate(run, to);
    cl_command_queue queue = bundle_cl_queue(run);
    cl_int error;
    void *memory = clEnqueueMapBuffer(queue, place.buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION,
                                      place.offset, bytes, 0, NULL, NULL, &error);
    TRY(RUNNING(error, "map an input"));
    memcpy(memory, from, bytes);
    return RUNNING(clEnqueueUnmapMemObject(queue, place.buffer, memory, 0, NULL, NULL),
                   "unmap an input");
}

// No kernel may run while it is mapped, and none does: outputs are fetched last.
static bundle_status read_mapped(bundle_context *run, int64_t from, void *to, size_t bytes) {
    bundle_cl_context *own = cl_context_of(run);
    if (own->arrival_count == MOST_ARRIVALS)
        TRY(bundle_target_wait(run));
    const bundle_cl_place place = bundle_cl_locate(run, from);
    cl_int error;
    void *memory = clEnqueueMapBuffer(bundle_cl_queue(run), place.buffer, CL_FALSE, CL_MAP_READ,
                                      place.offset, bytes, 0, NULL, NULL, &error);
    TRY(RUNNING(error, "map an output"));
    own->arrivals[own->arrival_count++] = (bundle_cl_arrival){to, memory, bytes, place.buffer};
    return BUNDLE_OK;
}

static bool is_mapped(const bundle_context *run, int64_t bytes) {
    return cl_model_of(run->model)->device.memory == MEMORY_UNIFIED && bytes >= LEAST_MAPPED_BYTES;
}

static bundle_cl_place callers_place(const bundle_tensor *tensor) {
    return (bundle_cl_place){tensor->device_buffer, tensor->device_offset};
}

bundle_status bundle_upload(bundle_context *run, int input, int64_t to) {
    const bundle_tensor *tensor = &run->inputs[input];
    const int64_t bytes = bundle_tensor_bytes(tensor);
    if (tensor->device_buffer)
        return bundle_cl_copy(run, bundle_cl_locate(run, to), callers_place(tensor), bytes);
    if (cl_context_of(run)->staging.memory)
        return write_staged(run, to, tensor->data, (size_t)bytes);
    return is_mapped(run, bytes) ? write_mapped(run, to, tensor->data, (size_t)bytes)
                                 : bundle_cl_write(run, to, bytes, tensor->data, CL_FALSE);
}

bundle_status bundle_download(bundle_context *run, int output, int64_t from) {
    const bundle_tensor *tensor = &run->outputs[output];
    const int64_t bytes = bundle_tensor_bytes(tensor);
    if (tensor->device_buffer)
        return bundle_cl_copy(run, callers_place(tensor), bundle_cl_locate(run, from), bytes);
    if (cl_context_of(run)->staging.memory)
        return read_staged(run, from, tensor->data, (size_t)bytes);
    return is_mapped(run, bytes) ? read_mapped(run, from, tensor->data, (size_t)bytes)
                                 : bundle_cl_read(run, from, bytes, tensor->data, CL_FALSE);
}
