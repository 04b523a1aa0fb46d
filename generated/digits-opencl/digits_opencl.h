// What the files of the OpenCL runtime know of each other.
#ifndef DIGITS_OPENCL_H
#define DIGITS_OPENCL_H

#include "digits_runtime.h"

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

// ---- digits_opencl_device.c, which needs no other file

typedef struct {
    cl_device_id id;
    digits_device about;
    size_t argument_bytes, pointer_bytes;
    bool is_wide_cpu;     // it runs each work-item's vectors on a core's own
    bool divides_exactly; // if asked to
    bool has_fma, has_timer;
    bool cuts_loops; // see digits_opencl_guard.c
} digits_cl_device;

void digits_cl_describe(digits_cl_device *device, cl_device_id id);

// `wish` is as the option `device`. Returns NULL if there is none.
cl_device_id digits_cl_choose(const char *wish);
bool digits_cl_has_driver(void);

// An option if it is given, or else a variable of the environment. NULL if that is empty.
const char *digits_cl_setting(const char *option, const char *variable);

// ---- digits_opencl_error.c

digits_status digits_cl_judge(cl_int error, const char *action, char *message, size_t bytes);
#define CREATING(error, action)                                                                    \
    TRY(digits_cl_judge(error, action, options->message, options->message_bytes))
#define RUNNING(error, action) digits_cl_judge(error, action, run->message, sizeof run->message)

// ---- The state of a model and of a context

// The workspace and the weights are each a range of addresses, held in as few buffers as the
// device allows. An address is an offset into the workspace, or into the weights plus IN_WEIGHTS.
#define IN_WEIGHTS ((int64_t)1 << 60)

typedef struct {
    int64_t start;
    cl_mem buffer;
    void *host_memory; // behind the buffer, on a CPU device
} digits_cl_part;

typedef struct {
    digits_cl_part *parts;
    int count;
} digits_cl_range;

typedef struct {
    digits_cl_device device;
    cl_context context;
    cl_command_queue callers_queue; // or NULL
    cl_program program;
    digits_cl_range weights;
} digits_cl_model;

// Each launch site has a kernel object of its own, which keeps its arguments from run to run.
typedef struct {
    cl_kernel kernel;
    size_t group_size;
    int64_t *bound; // the launch's arguments, as the kernel object has them
    bool is_bound;
} digits_cl_site;

enum { MOST_PENDING_EVENTS = 256 };

typedef struct {
    cl_command_queue queue;
    bool queue_has_events; // with times
    digits_cl_range workspace, scratch;
    size_t scratch_groups;
    cl_mem guard;
    digits_cl_site *sites;
    int64_t *bound;

    // Launches whose times the profile has yet to get.
    cl_event events[MOST_PENDING_EVENTS];
    int event_steps[MOST_PENDING_EVENTS];
    int event_count;
} digits_cl_context;

static inline digits_cl_model *cl_model_of(const digits_model *model) {
    return model->device_state[0];
}

static inline digits_cl_context *cl_context_of(const digits_context *context) {
    return context->device_state.pointers[0];
}

// ---- digits_opencl_memory.c

// What a range holds. No buffer ends within a piece.
typedef struct {
    const char *name;
    int64_t bytes;
    const int64_t *starts; // of its pieces, rising from 0
    int piece_count;
    const char *contents; // if the kernels only read it; or NULL
} digits_cl_contents;

digits_status digits_cl_allocate(digits_cl_range *range, const digits_cl_model *model,
                                 cl_command_queue queue, const digits_cl_contents *contents,
                                 const digits_options *options);
void digits_cl_free(digits_cl_range *range);

typedef struct {
    cl_mem buffer;
    size_t offset;
} digits_cl_place;

digits_cl_place digits_cl_locate(const digits_context *run, int64_t address);

// ---- digits_opencl_program.c

// Chooses the model's set of kernels, and builds it.
digits_status digits_cl_build(digits_model *model, const digits_options *options);

// ---- digits_opencl_cache.c

enum { CACHE_PATH_BYTES = 4096 };

typedef struct {
    uint64_t key[2];
    char folder[CACHE_PATH_BYTES]; // empty if nothing is cached
} digits_cl_entry;

// `texts` are all that the program is made of, and end with NULL.
void digits_cl_find_entry(digits_cl_entry *entry, const digits_cl_device *device,
                          const char *const *texts, const digits_options *options);

// A program that has yet to be built; NULL if the entry is missing or damaged.
cl_program digits_cl_read_entry(const digits_cl_entry *entry, const digits_cl_model *model);

// A cache that cannot be written is no failure.
void digits_cl_write_entry(const digits_cl_entry *entry, cl_program program, cl_device_id device);

// ---- digits_opencl_guard.c

typedef struct {
    int kernel; // from 1, through both sets
    bool in_signature, in_kernel;
} digits_cl_guard_state;

// Prints the source's next line as snprintf would, with the guard's part of it.
int digits_cl_guard_line(char *to, size_t bytes, const char *line, digits_cl_guard_state *state);
digits_status digits_cl_create_guard(digits_context *context, const digits_options *options);

// Fails if a kernel has been cut short since the last check.
digits_status digits_cl_check_guard(digits_context *run);

// ---- digits_opencl_launch.c

digits_status digits_cl_create_sites(digits_context *context, const digits_options *options);
void digits_cl_free_sites(digits_context *context);

// The context's queue. Its own is exchanged for one that records times when a profile begins.
cl_command_queue digits_cl_queue(digits_context *run);

#endif
