// What the files of the OpenCL runtime know of each other.
#ifndef BUNDLE_OPENCL_H
#define BUNDLE_OPENCL_H

#include "runtime/core/bundle_runtime.h"

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#ifdef __has_include
#if !__has_include(<CL/cl.h>)
#error "Install OpenCL's headers and ICD loader; on Debian and Ubuntu, ocl-icd-opencl-dev."
#endif
#endif
#include <CL/cl.h>
#endif

// ---- bundle_opencl_device.c, which needs no other file

typedef struct {
    cl_device_id id;
    bundle_device about;
    size_t argument_bytes, pointer_bytes;
    bool is_wide_cpu;     // it runs each work-item's vectors on a core's own
    bool divides_exactly; // if asked to
    bool has_fma, has_timer;
    bool cuts_loops; // see bundle_opencl_guard.c
} bundle_cl_device;

void bundle_cl_describe(bundle_cl_device *device, cl_device_id id);

// `wish` is as the option `device`. Returns NULL if there is none.
cl_device_id bundle_cl_choose(const char *wish);
bool bundle_cl_has_driver(void);

// An option if it is given, or else a variable of the environment. NULL if that is empty.
const char *bundle_cl_setting(const char *option, const char *variable);

// ---- bundle_opencl_error.c

bundle_status bundle_cl_judge(cl_int error, const char *action, char *message, size_t bytes);
#define CREATING(error, action)                                                                    \
    TRY(bundle_cl_judge(error, action, options->message, options->message_bytes))
#define RUNNING(error, action) bundle_cl_judge(error, action, run->message, sizeof run->message)

// ---- The state of a model and of a context

// The workspace and the weights are each a range of addresses, held in as few buffers as the
// device allows. An address is an offset into the workspace, or into the weights plus IN_WEIGHTS.
#define IN_WEIGHTS ((int64_t)1 << 60)

typedef struct {
    int64_t start;
    cl_mem buffer;
    void *host_memory; // behind the buffer, on a CPU device
} bundle_cl_part;

typedef struct {
    bundle_cl_part *parts;
    int count;
} bundle_cl_range;

typedef struct {
    bundle_cl_device device;
    cl_context context;
    cl_command_queue callers_queue; // or NULL
    cl_program program;
    bundle_cl_range weights;
} bundle_cl_model;

// Each launch site has a kernel object of its own, which keeps its arguments from run to run.
typedef struct {
    cl_kernel kernel;
    size_t group_size;
    int64_t *bound; // the launch's arguments, as the kernel object has them
    bool is_bound;
} bundle_cl_site;

enum { MOST_PENDING_EVENTS = 256 };

typedef struct {
    cl_command_queue queue;
    bool queue_has_events; // with times
    bundle_cl_range workspace, scratch;
    size_t scratch_groups;
    cl_mem guard;
    bundle_cl_site *sites;
    int64_t *bound;

    // Launches whose times the profile has yet to get.
    cl_event events[MOST_PENDING_EVENTS];
    int event_steps[MOST_PENDING_EVENTS];
    int event_count;
} bundle_cl_context;

static inline bundle_cl_model *cl_model_of(const bundle_model *model) {
    return model->device_state[0];
}

static inline bundle_cl_context *cl_context_of(const bundle_context *context) {
    return context->device_state.pointers[0];
}

// ---- bundle_opencl_memory.c

// What a range holds. No buffer ends within a piece.
typedef struct {
    const char *name;
    int64_t bytes;
    const int64_t *starts; // of its pieces, rising from 0
    int piece_count;
    const char *contents; // if the kernels only read it; or NULL
} bundle_cl_contents;

bundle_status bundle_cl_allocate(bundle_cl_range *range, const bundle_cl_model *model,
                                 cl_command_queue queue, const bundle_cl_contents *contents,
                                 const bundle_options *options);
void bundle_cl_free(bundle_cl_range *range);

typedef struct {
    cl_mem buffer;
    size_t offset;
} bundle_cl_place;

bundle_cl_place bundle_cl_locate(const bundle_context *run, int64_t address);

// ---- bundle_opencl_program.c

// Chooses the model's set of kernels, and builds it.
bundle_status bundle_cl_build(bundle_model *model, const bundle_options *options);

// ---- bundle_opencl_cache.c

enum { CACHE_PATH_BYTES = 4096 };

typedef struct {
    uint64_t key[2];
    char folder[CACHE_PATH_BYTES]; // empty if nothing is cached
} bundle_cl_entry;

// `texts` are all that the program is made of, and end with NULL.
void bundle_cl_find_entry(bundle_cl_entry *entry, const bundle_cl_device *device,
                          const char *const *texts, const bundle_options *options);

// A program that has yet to be built; NULL if the entry is missing or damaged.
cl_program bundle_cl_read_entry(const bundle_cl_entry *entry, const bundle_cl_model *model);

// A cache that cannot be written is no failure.
void bundle_cl_write_entry(const bundle_cl_entry *entry, cl_program program, cl_device_id device);

// ---- bundle_opencl_guard.c

typedef struct {
    int kernel; // from 1, through both sets
    bool in_signature, in_kernel;
} bundle_cl_guard_state;

// Prints the source's next line as snprintf would, with the guard's part of it.
int bundle_cl_guard_line(char *to, size_t bytes, const char *line, bundle_cl_guard_state *state);
bundle_status bundle_cl_create_guard(bundle_context *context, const bundle_options *options);

// Fails if a kernel has been cut short since the last check.
bundle_status bundle_cl_check_guard(bundle_context *run);

// ---- bundle_opencl_launch.c

bundle_status bundle_cl_create_sites(bundle_context *context, const bundle_options *options);
void bundle_cl_free_sites(bundle_context *context);

// The context's queue. Its own is exchanged for one that records times when a profile begins.
cl_command_queue bundle_cl_queue(bundle_context *run);

#endif
