// Device memory: ranges of addresses over buffers, and the copies in and out of them.
#include "runtime/opencl/bundle_opencl.h"
#include "runtime/os/bundle_os.h"

#include <stdio.h>
#include <stdlib.h>

// A buffer cannot be empty, so each ends with this much that nothing uses.
enum { SPARE_BYTES = 64 };

// Drivers find a buffer's memory when it is first used. A write makes them fail here, not in a run.
static cl_int create_part(bundle_cl_part *part, const bundle_cl_model *model,
                          cl_command_queue queue, size_t bytes, const char *contents) {
    static const char zeros[SPARE_BYTES] = {0};
    if (model->device.is_wide_cpu)
        part->host_memory = bundle_os_allocate_large_pages(bytes + SPARE_BYTES);
    // Without ALLOC_HOST_PTR, some drivers map even unified memory by copying it.
    const bool may_be_mapped = !contents && model->device.memory == MEMORY_UNIFIED;
    const cl_mem_flags flags = (contents ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE) |
                               (part->host_memory ? CL_MEM_USE_HOST_PTR : 0) |
                               (may_be_mapped ? CL_MEM_ALLOC_HOST_PTR : 0);
    cl_int error;
    part->buffer =
        clCreateBuffer(model->context, flags, bytes + SPARE_BYTES, part->host_memory, &error);
    if (error == CL_SUCCESS && contents && bytes)
        error = clEnqueueWriteBuffer(queue, part->buffer, CL_TRUE, 0, bytes, contents + part->start,
                                     0, NULL, NULL);
    if (error == CL_SUCCESS)
        error = clEnqueueWriteBuffer(queue, part->buffer, CL_TRUE, bytes, SPARE_BYTES, zeros, 0,
                                     NULL, NULL);
    return error == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : error;
}

static int64_t end_of_piece(const bundle_cl_contents *contents, int piece) {
    return piece + 1 < contents->piece_count ? contents->starts[piece + 1] : contents->bytes;
}

bundle_status bundle_cl_allocate(bundle_cl_range *range, const bundle_cl_model *model,
                                 cl_command_queue queue, const bundle_cl_contents *contents,
                                 const bundle_options *options) {
    const bundle_device *about = &model->device.about;
    const uint64_t largest = about->buffer_bytes < SIZE_MAX ? about->buffer_bytes : SIZE_MAX;
    range->parts = calloc((size_t)contents->piece_count + 1, sizeof *range->parts);
    if (!range->parts)
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY, "out of memory");
    int64_t start = 0;
    int piece = 0;
    do {
        int64_t end = end_of_piece(contents, piece++);
        while (piece < contents->piece_count &&
               (uint64_t)(end_of_piece(contents, piece) - start) + SPARE_BYTES <= largest)
            end = end_of_piece(contents, piece++);
        if ((uint64_t)(end - start) + SPARE_BYTES > largest)
            return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY,
                                 "%lld bytes of the %s must lie in one buffer, and those of '%s' "
                                 "hold at most %llu",
                                 (long long)(end - start) + SPARE_BYTES, contents->name,
                                 about->name, (unsigned long long)largest);
        char action[96];
        snprintf(action, sizeof action, "allocate %lld bytes for the %s", (long long)(end - start),
                 contents->name);
        bundle_cl_part *part = &range->parts[range->count++];
        part->start = start;
        CREATING(create_part(part, model, queue, (size_t)(end - start), contents->contents),
                 action);
        start = end;
    } while (start < contents->bytes);
    return BUNDLE_OK;
}

void bundle_cl_free(bundle_cl_range *range) {
    for (int i = 0; i < range->count; i++) {
        if (range->parts[i].buffer)
            clReleaseMemObject(range->parts[i].buffer);
        bundle_os_free(range->parts[i].host_memory);
    }
    free(range->parts);
}

bundle_cl_place bundle_cl_locate(const bundle_context *run, int64_t address) {
    const bundle_cl_range *range =
        address >= IN_WEIGHTS ? &cl_model_of(run->model)->weights : &cl_context_of(run)->workspace;
    const int64_t offset = address % IN_WEIGHTS;
    const bundle_cl_part *part = &range->parts[range->count - 1];
    while (part > range->parts && part->start > offset)
        part--;
    return (bundle_cl_place){part->buffer, (size_t)(offset - part->start)};
}

// ---- Copies. Only those of bundle_read and bundle_write wait for the device.

bundle_status bundle_cl_copy(bundle_context *run, bundle_cl_place to, bundle_cl_place from,
                             int64_t bytes) {
    return RUNNING(bytes ? clEnqueueCopyBuffer(bundle_cl_queue(run), from.buffer, to.buffer,
                                               from.offset, to.offset, (size_t)bytes, 0, NULL, NULL)
                         : CL_SUCCESS,
                   "copy a tensor");
}

bundle_status bundle_cl_read(bundle_context *run, int64_t address, int64_t bytes, void *to,
                             cl_bool waits) {
    const bundle_cl_place from = bundle_cl_locate(run, address);
    return RUNNING(bytes ? clEnqueueReadBuffer(bundle_cl_queue(run), from.buffer, waits,
                                               from.offset, (size_t)bytes, to, 0, NULL, NULL)
                         : CL_SUCCESS,
                   "read a tensor");
}

bundle_status bundle_cl_write(bundle_context *run, int64_t address, int64_t bytes, const void *from,
                              cl_bool waits) {
    const bundle_cl_place to = bundle_cl_locate(run, address);
    return RUNNING(bytes ? clEnqueueWriteBuffer(bundle_cl_queue(run), to.buffer, waits, to.offset,
                                                (size_t)bytes, from, 0, NULL, NULL)
                         : CL_SUCCESS,
                   "write a tensor");
}

bundle_status bundle_copy(bundle_context *run, int64_t to, int64_t from, int64_t bytes) {
    return bundle_cl_copy(run, bundle_cl_locate(run, to), bundle_cl_locate(run, from), bytes);
}

bundle_status bundle_read(bundle_context *run, int64_t from, int64_t bytes, void *to) {
    TRY(bundle_cl_read(run, from, bytes, to, CL_TRUE));
    return bundle_cl_check_guard(run);
}

bundle_status bundle_write(bundle_context *run, int64_t to, int64_t bytes, const void *from) {
    return bundle_cl_write(run, to, bytes, from, CL_TRUE);
}
