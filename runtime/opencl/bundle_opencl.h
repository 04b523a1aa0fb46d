// What the files of the OpenCL runtime know of each other.
#ifndef BUNDLE_OPENCL_H
#define BUNDLE_OPENCL_H

#include "runtime/core/bundle_runtime.h"
#include "runtime/opencl/bundle_opencl_api.h"

// ---- bundle_opencl_device.c, which needs no other file

typedef enum {
    MEMORY_HOST,    // a CPU's
    MEMORY_UNIFIED, // a GPU's, which the host can reach too
    MEMORY_DISCRETE
} bundle_cl_memory;

typedef struct {
    cl_device_id id;
    bundle_device about;
    const char *obstacle; // why it can run no bundle; or NULL
    bundle_cl_memory memory;
    size_t argument_bytes, pointer_bytes;
    bool is_wide_cpu;     // it runs each work-item's vectors on a core's own
    bool divides_exactly; // if asked to
    bool has_fma, has_timer;
    bool misreports_kernels; // their limits, once they are built
    bool cuts_loops;         // see bundle_opencl_guard.c
} bundle_cl_device;

void bundle_cl_describe(bundle_cl_device *device, cl_device_id id);

// `wish` is as the option `device`. Returns NULL if none matches. Without a wish, only a CPU or a
// GPU that has no obstacle does. The wish "" matches all.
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
    size_t slices; // of the scratch, and so the most work-groups of a kernel that has any
    int64_t slice_bytes;
    int64_t *bound; // the launch's arguments, as the kernel object has them
    bool is_bound;
} bundle_cl_site;

typedef struct {
    cl_mem buffer;
    char *memory; // NULL if transfers are not staged
    size_t bytes, used;
} bundle_cl_staging;

// Bytes of an output that the host can copy to the caller once the queue has finished.
typedef struct {
    void *to, *from;
    size_t bytes;
    cl_mem mapped; // the buffer of which `from` is a mapping; or NULL
} bundle_cl_arrival;

enum { MOST_PENDING_EVENTS = 256, MOST_ARRIVALS = 256 };

typedef struct {
    cl_command_queue queue;
    bool queue_has_events; // with times
    bundle_cl_range workspace, scratch;
    cl_mem guard;
    bundle_cl_site *sites;
    int64_t *bound;

    // Launches whose times the profile has yet to get.
    cl_event events[MOST_PENDING_EVENTS];
    int event_steps[MOST_PENDING_EVENTS];
    int event_count;

    bundle_cl_staging staging;
    bundle_cl_arrival arrivals[MOST_ARRIVALS];
    int arrival_count;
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

bundle_status bundle_cl_copy(bundle_context *run, bundle_cl_place to, bundle_cl_place from,
                             int64_t bytes);
bundle_status bundle_cl_read(bundle_context *run, int64_t address, int64_t bytes, void *to,
                             cl_bool waits);
bundle_status bundle_cl_write(bundle_context *run, int64_t address, int64_t bytes, const void *from,
                              cl_bool waits);

// ---- bundle_opencl_scratch.c

// Also cuts it for each of the context's sites.
bundle_status bundle_cl_allocate_scratch(bundle_context *context, const bundle_options *options);

// ---- bundle_opencl_transfer.c

void bundle_cl_create_staging(bundle_context *context);
void bundle_cl_free_staging(bundle_context *context);

// Completes the outputs' transfers, after the queue has finished with `error`. Returns the first
// error.
cl_int bundle_cl_deliver(bundle_context *run, cl_int error);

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
    int kernel; // from 1, through all sets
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
