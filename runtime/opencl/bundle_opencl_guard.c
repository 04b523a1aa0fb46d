// Mesa's llvmpipe allows a work-item 65535 loop iterations in all. After those it ends every loop
// at its first trip, and tells nobody. So there, each kernel gets one more buffer, and ends with a
// short loop. If that loop ends early, the kernel leaves its number in the buffer.
#include "runtime/opencl/bundle_opencl.h"

#include <stdio.h>
#include <string.h>

// The buffer holds GUARD_TRIPS ones, a zero that ends the loop, and the number.
enum { GUARD_TRIPS = 8, GUARD_CULPRIT = GUARD_TRIPS + 1 };

int bundle_cl_guard_line(char *to, size_t bytes, const char *line, bundle_cl_guard_state *state) {
    if (!strncmp(line, "__kernel", strlen("__kernel"))) {
        state->kernel++;
        state->in_signature = state->in_kernel = true;
    }
    const char *brace = state->in_signature ? strstr(line, ") {") : NULL;
    if (brace) {
        state->in_signature = false;
        return snprintf(to, bytes, "%.*s, __global int *loop_guard) {\n", (int)(brace - line),
                        line);
    }
    if (!state->in_kernel || *line != '}')
        return snprintf(to, bytes, "%s", line);
    state->in_kernel = false;
    return snprintf(to, bytes,
                    "int guard_trips = 0; while (loop_guard[guard_trips]) guard_trips++; "
                    "if (guard_trips != %d) loop_guard[%d] = %d; }\n",
                    GUARD_TRIPS, GUARD_CULPRIT, state->kernel);
}

bundle_status bundle_cl_create_guard(bundle_context *context, const bundle_options *options) {
    const bundle_cl_model *model = cl_model_of(context->model);
    cl_int numbers[GUARD_CULPRIT + 1] = {0};
    for (int i = 0; i < GUARD_TRIPS; i++)
        numbers[i] = 1;
    cl_int error = CL_SUCCESS;
    if (model->device.cuts_loops)
        cl_context_of(context)->guard =
            clCreateBuffer(model->context, CL_MEM_COPY_HOST_PTR, sizeof numbers, numbers, &error);
    CREATING(error, "allocate a buffer");
    return BUNDLE_OK;
}

bundle_status bundle_cl_check_guard(bundle_context *run) {
    cl_mem guard = cl_context_of(run)->guard;
    const size_t offset = GUARD_CULPRIT * sizeof(cl_int);
    const cl_int none = 0;
    cl_int culprit = none;
    if (guard)
        TRY(RUNNING(clEnqueueReadBuffer(bundle_cl_queue(run), guard, CL_TRUE, offset,
                                        sizeof culprit, &culprit, 0, NULL, NULL),
                    "finish the run"));
    const bundle_kernel_set *set = run->model->set;
    int kernel = culprit - 1;
    for (const bundle_kernel_set *earlier = bundle_compiled.sets; earlier < set; earlier++)
        kernel -= earlier->kernel_count;
    if (kernel < 0 || kernel >= set->kernel_count)
        return BUNDLE_OK;
    clEnqueueWriteBuffer(bundle_cl_queue(run), guard, CL_TRUE, offset, sizeof none, &none, 0, NULL,
                         NULL);
    return FAIL_RUN(run, BUNDLE_ERROR_DEVICE,
                    "llvmpipe cut %s short, since it allows a work-item only 65535 loop "
                    "iterations; use another device, such as PoCL's",
                    set->kernels[kernel].name);
}
