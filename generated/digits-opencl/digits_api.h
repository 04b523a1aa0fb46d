// The generic interface of this bundle. Every name starts with the bundle's own, and there are no
// mutable globals, so any number of bundles link into one program.
//
// A model holds the weights and may be shared. A context holds a workspace and threads, and serves
// one run at a time. A run allocates nothing and never aborts; after a failed one, the context is
// still usable.
#ifndef DIGITS_API_H
#define DIGITS_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Whether this bundle was compiled with --freestanding.
#define DIGITS_FREESTANDING 0

// Such a bundle does have mutable globals: in place of a heap, static memory for one model and one
// context. This is its default pool; to change that, define it alike for every file.
#if DIGITS_FREESTANDING && !defined(DIGITS_POOL_BYTES)
#define DIGITS_POOL_BYTES 32768
#endif

typedef enum digits_status {
    DIGITS_OK = 0,
    DIGITS_ERROR_ARGUMENT = 1,  // a null pointer, a wrong element type or an impossible option
    DIGITS_ERROR_SHAPE = 2,     // input shapes that do not fit the model, or exceed max_dims
    DIGITS_ERROR_VALUE = 3,     // input values that the model cannot take, such as a bad index
    DIGITS_ERROR_CAPACITY = 4,  // an output's memory is too small; its shape tells what it needs
    DIGITS_ERROR_POOL = 5,      // the pool is too small; see digits_pool_bytes_wanted
    DIGITS_ERROR_MEMORY = 6,    // memory could not be had, or the caller supplied too little
    DIGITS_ERROR_WEIGHTS = 7,   // the weights are missing, truncated or those of another build
    DIGITS_ERROR_PROCESSOR = 8, // this processor lacks the bundle's instruction set
    DIGITS_ERROR_DEVICE = 9,    // OpenCL has no such device, or reported a failure
    DIGITS_ERROR_FULL = 10      // the state, such as a cache, would outgrow max_dims
} digits_status;

// Numbered as in ONNX. A bool, and each type of under 8 bits, takes one byte per element.
typedef enum digits_type {
    DIGITS_FLOAT32 = 1,
    DIGITS_UINT8 = 2,
    DIGITS_INT8 = 3,
    DIGITS_UINT16 = 4,
    DIGITS_INT16 = 5,
    DIGITS_INT32 = 6,
    DIGITS_INT64 = 7,
    DIGITS_BOOL = 9,
    DIGITS_FLOAT16 = 10,
    DIGITS_FLOAT64 = 11,
    DIGITS_UINT32 = 12,
    DIGITS_UINT64 = 13,
    DIGITS_BFLOAT16 = 16,
    DIGITS_FLOAT8E4M3FN = 17,
    DIGITS_FLOAT8E4M3FNUZ = 18,
    DIGITS_FLOAT8E5M2 = 19,
    DIGITS_FLOAT8E5M2FNUZ = 20,
    DIGITS_UINT4 = 21,
    DIGITS_INT4 = 22,
    DIGITS_FLOAT4E2M1 = 23,
    DIGITS_FLOAT8E8M0 = 24,
    DIGITS_UINT2 = 25,
    DIGITS_INT2 = 26
} digits_type;

#define DIGITS_MAX_RANK 12

// One input or output of a run, in row-major order. Outputs must not overlap each other or inputs.
// For an output, the caller gives the memory and the run fills in the type, rank and shape.
typedef struct digits_tensor {
    int32_t type; // a digits_type
    int32_t rank;
    int64_t shape[DIGITS_MAX_RANK];
    void *data;
    size_t capacity;      // bytes at `data`, or in the device buffer
    void *device_buffer;  // OpenCL only: a cl_mem to use instead of `data`, or NULL
    size_t device_offset; // in bytes
} digits_tensor;

// A sequence or an optional takes several consecutive ports of one name.
typedef enum digits_role {
    DIGITS_ROLE_TENSOR = 0,
    DIGITS_ROLE_ELEMENTS = 1, // a sequence's tensors, flattened, one after another
    DIGITS_ROLE_SHAPES = 2,   // then int64[count][1 + DIGITS_MAX_RANK]: rank, extents, and ones
    DIGITS_ROLE_PRESENT = 3   // a bool before an optional's ports, which are passed either way
} digits_role;

// An extent of a port that is not a number: input dimension `n` is -2 - n.
#define DIGITS_EXTENT_COMPUTED (-1)
#define DIGITS_EXTENT_DIM(extent) ((int)(-2 - (extent)))

typedef struct digits_port {
    const char *name;
    int32_t role; // a digits_role
    int32_t type; // a digits_type
    int32_t rank;
    int64_t shape[DIGITS_MAX_RANK];
    const char *const *labels; // names for the last axis, such as classes; or NULL
    int32_t label_count;
} digits_port;

// A size that the inputs choose anew for each run.
typedef struct digits_dim {
    const char *name;
    int64_t min, max;
} digits_dim;

// An input that the context keeps, and that each run replaces with one of the model's outputs.
typedef struct digits_state {
    digits_port port;
    const char *output_name;
    int32_t appended_axis; // of a cache, which runs only lengthen; otherwise -1
} digits_state;

typedef struct digits_info {
    const char *name;
    const char *target; // "cpu" or "opencl"
    int32_t input_count, output_count, dim_count;
    const digits_port *inputs, *outputs;
    const digits_dim *dims;
    int32_t state_count; // a state is not among the inputs and outputs
    const digits_state *states;
} digits_info;

// Start from DIGITS_OPTIONS_INIT. Zero always means the default, and NULL options mean all of them.
typedef struct digits_options {
    size_t size; // sizeof(digits_options), so that fields can be added

    // Where creation writes the cause of a failure.
    char *message;
    size_t message_bytes;

    // For the model.
    const char *weights_path; // by default the bundle's weights file, in the working folder
    const void *weights;      // or that file's contents, 64-byte aligned, kept by the caller
    size_t weights_bytes;
    const char *device; // OpenCL: "gpu", "cpu", a number or part of a name; by default
                        // $DNNC_DEVICE, or else a GPU if there is one
    void *opencl_queue; // or the caller's in-order cl_command_queue, with its context and device
    void *model_memory; // DIGITS_MODEL_BYTES, 64-byte aligned, for digits_model_load

    // For a context.
    int32_t threads;         // by default, as many as the process may use
    const int64_t *max_dims; // the largest value of each dimension; needed unless all are bounded
    size_t pool_bytes;       // for tensors whose size only data decide; 16 MiB by default
    void *context_memory;    // 64-byte aligned; see digits_context_bytes
    size_t context_bytes;
    double (*read_clock)(void); // in seconds, for digits_profile; by default the system's, if any

    // For an OpenCL model.
    const char *schedules; // "gpu" or "cpu"; by default $DNNC_SCHEDULES, or what suits the device
    const char *program_cache; // a folder for compiled kernels, or "off"; by default
                               // $DNNC_PROGRAM_CACHE, or else one in the user's cache folder
} digits_options;

#ifdef __cplusplus
#define DIGITS_OPTIONS_INIT digits_default_options()
#else
#define DIGITS_OPTIONS_INIT                                                                        \
    { .size = sizeof(digits_options) }
#endif
#define DIGITS_MODEL_BYTES 256

typedef struct digits_model digits_model;
typedef struct digits_context digits_context;

const digits_info *digits_describe(void);
const char *digits_status_text(digits_status status);
size_t digits_type_bytes(int32_t type);

// Loads the model and makes a context that owns it. On failure, `*context` is NULL.
digits_status digits_create(digits_context **context, const digits_options *options);
void digits_destroy(digits_context *context);

// For several contexts on one copy of the weights. The model must outlive them.
digits_status digits_model_load(digits_model **model, const digits_options *options);
void digits_model_free(digits_model *model);
digits_status digits_context_create(digits_context **context, const digits_model *model,
                                    const digits_options *options);

// The host memory that a context with these options needs; 0 if they are not valid.
size_t digits_context_bytes(const digits_options *options);

// Takes one tensor for each of the ports that digits_describe lists.
digits_status digits_run_tensors(digits_context *context, const digits_tensor *inputs,
                                 digits_tensor *outputs);

// Of the last run: an output with its actual shape; the cause of a failure; the pool that it
// needed.
const digits_tensor *digits_output(const digits_context *context, int position);
const char *digits_error(const digits_context *context);
size_t digits_pool_bytes_wanted(const digits_context *context);

// Puts the state back as it was at creation: a cache is empty, and all else is zeros. A run that
// fails leaves the state as it was.
digits_status digits_reset(digits_context *context);

// How many tokens the cache holds. The most is that dimension's entry in max_dims.
int64_t digits_cache_length(const digits_context *context);

// Keeps only the first `length` tokens, at no cost. 0 is a reset. Any other cut is refused if there
// is also state that is not a cache.
digits_status digits_truncate_cache(digits_context *context, int64_t length);

// These copy all the state to or from the host: one row-major tensor for each that digits_describe
// lists. Saving fills in the types and shapes, even when it returns DIGITS_ERROR_CAPACITY.
digits_status digits_save_state(digits_context *context, digits_tensor *tensors);
digits_status digits_load_state(digits_context *context, const digits_tensor *tensors);

int digits_thread_count(const digits_context *context);
const char *digits_device_name(const digits_context *context);

// The set of kernels that a context runs: in OpenCL "gpu" or "cpu", and else the instruction set.
const char *digits_schedules(const digits_context *context);

// How many kernels the last run launched.
int64_t digits_launch_count(const digits_context *context);

// An OpenCL device. The caller sets `size`, so that fields can be added.
typedef struct digits_device {
    size_t size;
    const char *kind;      // "gpu", "cpu" or "accelerator"
    const char *schedules; // that suit it
    char name[256], platform[128], version[128], driver[128];
    uint64_t memory_bytes, buffer_bytes, local_bytes; // in all, in one buffer, in a work-group
    int32_t compute_units, group_size;
    int32_t has_float64, has_float16;
    int32_t is_default; // it is chosen if the options name no device
} digits_device;

// A position is also a value for the option `device`. A bundle for the CPU target lists none.
int digits_device_count(void);
digits_status digits_get_device(int position, digits_device *device);

// One place in the model where a kernel is launched.
typedef struct digits_step {
    const char *name;
    const char *nodes;   // the ONNX nodes behind it
    double flops, bytes; // in one run; with open sizes at their typical values
} digits_step;

// Step 0, 1, ... or NULL past the last.
const digits_step *digits_get_step(int position);

// An OpenCL bundle lists the steps of both its sets of kernels, and a context uses those of one.
int digits_uses_step(const digits_context *context, int position);

// From now on, runs add the seconds that each step takes to seconds[step]. NULL stops that.
void digits_profile(digits_context *context, double *seconds);

#ifdef __cplusplus
static inline digits_options digits_default_options(void) {
    digits_options options = digits_options();
    options.size = sizeof options;
    return options;
}
}
#endif

#endif
