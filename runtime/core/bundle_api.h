// The generic interface of this bundle. Every name starts with the bundle's own, and there are no
// mutable globals, so any number of bundles link into one program.
//
// A model holds the weights and may be shared. A context holds a workspace and threads, and serves
// one run at a time. A run allocates nothing and never aborts; after a failed one, the context is
// still usable.
//
// Given a NULL context or model, a function that returns a status gives BUNDLE_ERROR_ARGUMENT, and
// the others give 0, NULL or an empty name, or do nothing.
#ifndef BUNDLE_API_H
#define BUNDLE_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum bundle_status {
    BUNDLE_OK = 0,
    BUNDLE_ERROR_ARGUMENT = 1,    // a null pointer, a wrong element type or an impossible option
    BUNDLE_ERROR_SHAPE = 2,       // input shapes that do not fit the model, or exceed max_dims
    BUNDLE_ERROR_VALUE = 3,       // input values that the model cannot take, such as a bad index
    BUNDLE_ERROR_CAPACITY = 4,    // an output's memory is too small; its shape tells what it needs
    BUNDLE_ERROR_POOL = 5,        // the pool is too small; see bundle_pool_bytes_wanted
    BUNDLE_ERROR_MEMORY = 6,      // memory could not be had, or the caller supplied too little
    BUNDLE_ERROR_WEIGHTS = 7,     // the weights are missing, damaged or those of another build
    BUNDLE_ERROR_PROCESSOR = 8,   // this processor lacks the bundle's instruction set
    BUNDLE_ERROR_DEVICE = 9,      // OpenCL has no such device, or reported a failure
    BUNDLE_ERROR_FULL = 10,       // the state, such as a cache, would outgrow max_dims
    BUNDLE_ERROR_NOT_FINITE = 11, // in training: the loss or the gradient
    BUNDLE_ERROR_FILE = 12,       // in training: a checkpoint cannot be written, read or used
    BUNDLE_ERROR_TRANSPORT = 13   // another process has stalled, or was started differently
} bundle_status;

// Numbered as in ONNX. A bool, and each type of under 8 bits, takes one byte per element.
typedef enum bundle_type {
    BUNDLE_FLOAT32 = 1,
    BUNDLE_UINT8 = 2,
    BUNDLE_INT8 = 3,
    BUNDLE_UINT16 = 4,
    BUNDLE_INT16 = 5,
    BUNDLE_INT32 = 6,
    BUNDLE_INT64 = 7,
    BUNDLE_BOOL = 9,
    BUNDLE_FLOAT16 = 10,
    BUNDLE_FLOAT64 = 11,
    BUNDLE_UINT32 = 12,
    BUNDLE_UINT64 = 13,
    BUNDLE_BFLOAT16 = 16,
    BUNDLE_FLOAT8E4M3FN = 17,
    BUNDLE_FLOAT8E4M3FNUZ = 18,
    BUNDLE_FLOAT8E5M2 = 19,
    BUNDLE_FLOAT8E5M2FNUZ = 20,
    BUNDLE_UINT4 = 21,
    BUNDLE_INT4 = 22,
    BUNDLE_FLOAT4E2M1 = 23,
    BUNDLE_FLOAT8E8M0 = 24,
    BUNDLE_UINT2 = 25,
    BUNDLE_INT2 = 26,
    BUNDLE_FLOAT6E2M3 = 27,
    BUNDLE_FLOAT6E3M2 = 28
} bundle_type;

#define BUNDLE_MAX_RANK 12

// One input or output of a run, in row-major order. Outputs must not overlap each other or inputs.
// For an output, the caller gives the memory and the run fills in the type, rank and shape.
typedef struct bundle_tensor {
    int32_t type; // a bundle_type
    int32_t rank;
    int64_t shape[BUNDLE_MAX_RANK];
    void *data;
    size_t capacity;      // bytes at `data`, or in the device buffer
    void *device_buffer;  // OpenCL only: a cl_mem to use instead of `data`, or NULL
    size_t device_offset; // in bytes
} bundle_tensor;

typedef enum bundle_shape_kind {
    BUNDLE_SHAPE_EXACT = 0,    // the input sizes decide it
    BUNDLE_SHAPE_BOUNDED = 1,  // data decide it, and `elements` is the most that it can have
    BUNDLE_SHAPE_UNBOUNDED = 2 // data decide it, with no limit; `elements` is 0
} bundle_shape_kind;

// What is known of an output before a run.
typedef struct bundle_shape {
    int32_t kind; // a bundle_shape_kind
    int32_t rank;
    int64_t shape[BUNDLE_MAX_RANK]; // BUNDLE_EXTENT_COMPUTED where data decide
    int64_t elements;
} bundle_shape;

// A sequence, an optional or a tensor of strings takes several consecutive ports of one name.
typedef enum bundle_role {
    BUNDLE_ROLE_TENSOR = 0,
    BUNDLE_ROLE_ELEMENTS = 1, // a sequence's tensors, flattened, one after another
    BUNDLE_ROLE_SHAPES = 2,   // then int64[count][1 + BUNDLE_MAX_RANK]: rank, extents, and ones
    BUNDLE_ROLE_PRESENT = 3,  // a bool before an optional's ports, which are passed either way
    BUNDLE_ROLE_BYTES = 4,    // uint8: the UTF-8 of strings, one after another, with no terminators
    BUNDLE_ROLE_ENDS = 5      // then int64, in the strings' shape: the offset at which each ends
} bundle_role;

// An extent of a port that is not a number: input dimension `n` is -2 - n.
#define BUNDLE_EXTENT_COMPUTED (-1)
#define BUNDLE_EXTENT_DIM(extent) ((int)(-2 - (extent)))

typedef struct bundle_port {
    const char *name;
    int32_t role; // a bundle_role
    int32_t type; // a bundle_type
    int32_t rank;
    int64_t shape[BUNDLE_MAX_RANK];
    const char *const *labels; // names for the last axis, such as classes; or NULL
    int32_t label_count;
} bundle_port;

// A size that the inputs choose anew for each run.
typedef struct bundle_dim {
    const char *name;
    int64_t min, max;
} bundle_dim;

// An input that the context keeps, and that each run replaces with one of the model's outputs.
typedef struct bundle_state {
    bundle_port port;
    const char *output_name;
    int32_t appended_axis; // of a cache, which runs only lengthen; otherwise -1
} bundle_state;

typedef struct bundle_info {
    const char *name;
    const char *target; // "cpu" or "opencl"
    int32_t input_count, output_count, dim_count;
    const bundle_port *inputs, *outputs;
    const bundle_dim *dims;
    int32_t state_count; // a state is not among the inputs and outputs
    const bundle_state *states;
} bundle_info;

// One of the model's `metadata_props`, such as its class names or its vocabulary.
typedef struct bundle_property {
    const char *key, *value;
    size_t value_bytes; // a zero byte follows them, but they may hold others
} bundle_property;

// What the model's file says about itself, byte for byte. An absent text is empty, never NULL.
typedef struct bundle_metadata {
    const char *producer_name, *producer_version, *domain, *description;
    const char *graph_name, *graph_description;
    int64_t version;
    int32_t property_count;
    const bundle_property *properties;
} bundle_metadata;

// Start from BUNDLE_OPTIONS_INIT. Zero always means the default, and NULL options mean all of them.
typedef struct bundle_options {
    size_t size; // sizeof(bundle_options), so that fields can be added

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
    void *model_memory; // BUNDLE_MODEL_BYTES, 64-byte aligned, for bundle_model_load

    // For a context.
    int32_t threads;         // by default, as many as the process may use
    const int64_t *max_dims; // the largest value of each dimension; needed unless all are bounded
    size_t pool_bytes;       // for tensors whose size only data decide; 16 MiB by default
    void *context_memory;    // 64-byte aligned; see bundle_context_bytes
    size_t context_bytes;
    double (*read_clock)(void); // in seconds, for bundle_profile; by default the system's, if any

    // For a model: which of the bundle's sets of kernels it runs. On the CPU, one of those that
    // --isa named, such as "sse2"; by default the best that the processor has. In OpenCL, "gpu",
    // "small", "direct" or "cpu"; by default $DNNC_SCHEDULES, or what suits the device.
    const char *schedules;

    // For an OpenCL model: a folder for compiled kernels, or "off"; by default $DNNC_PROGRAM_CACHE,
    // or else one in the user's cache folder.
    const char *program_cache;

    // For a model whose weights are in a file or in `weights`. Loading reads them all once, on up
    // to `threads` threads, to check that they are intact. With 1 it checks only their header.
    int32_t skip_weights_check;

    // For a context on an x86-64 or AArch64 processor; creation refuses it elsewhere. With 1, the
    // kernels take and give zero for subnormal floats, on which many processors are slow. The
    // calling thread keeps its own floating-point mode.
    int64_t flush_subnormals;

    // For a context that works with other processes, in a bundle that has bundle_transport.h. It
    // must outlive the context.
    struct bundle_transport *transport;

    // For a context that trains: into how many shards it cuts each batch. See bundle_shards.h.
    int64_t shards;
} bundle_options;

#ifdef __cplusplus
#define BUNDLE_OPTIONS_INIT bundle_default_options()
#else
#define BUNDLE_OPTIONS_INIT                                                                        \
    { .size = sizeof(bundle_options) }
#endif
#define BUNDLE_MODEL_BYTES 256

typedef struct bundle_model bundle_model;
typedef struct bundle_context bundle_context;

const bundle_info *bundle_describe(void);
const bundle_metadata *bundle_get_metadata(void);
const char *bundle_status_text(bundle_status status);
size_t bundle_type_bytes(int32_t type);

// Loads the model and makes a context that owns it. On failure, `*context` is NULL.
bundle_status bundle_create(bundle_context **context, const bundle_options *options);
void bundle_destroy(bundle_context *context);

// For several contexts on one copy of the weights. The model must outlive them.
bundle_status bundle_model_load(bundle_model **model, const bundle_options *options);
void bundle_model_free(bundle_model *model);
bundle_status bundle_context_create(bundle_context **context, const bundle_model *model,
                                    const bundle_options *options);

// The host memory that a context with these options needs; 0 if they are not valid.
size_t bundle_context_bytes(const bundle_options *options);

// Takes one tensor for each of the ports that bundle_describe lists.
bundle_status bundle_run_tensors(bundle_context *context, const bundle_tensor *inputs,
                                 bundle_tensor *outputs);

// Gives one shape for each output of the next run, and launches nothing. It reads only the types
// and shapes of the inputs, and refuses those that cannot fit the model or the context.
bundle_status bundle_infer_shapes_tensors(bundle_context *context, const bundle_tensor *inputs,
                                          bundle_shape *shapes);

// Of the last run: an output with its actual shape; the cause of a failure; the pool that it
// needed.
const bundle_tensor *bundle_output(const bundle_context *context, int position);
const char *bundle_error(const bundle_context *context);
size_t bundle_pool_bytes_wanted(const bundle_context *context);

// Puts the state back as it was at creation: a cache is empty, and all else is zeros. A run that
// fails leaves the state as it was.
bundle_status bundle_reset(bundle_context *context);

// How many tokens the cache holds. The most is that dimension's entry in max_dims.
int64_t bundle_cache_length(const bundle_context *context);

// Keeps only the first `length` tokens, at no cost. 0 is a reset. Any other cut is refused if there
// is also state that is not a cache.
bundle_status bundle_truncate_cache(bundle_context *context, int64_t length);

// These copy all the state to or from the host: one row-major tensor for each that bundle_describe
// lists. Saving fills in the types and shapes, even when it returns BUNDLE_ERROR_CAPACITY.
bundle_status bundle_save_state(bundle_context *context, bundle_tensor *tensors);
bundle_status bundle_load_state(bundle_context *context, const bundle_tensor *tensors);

int bundle_thread_count(const bundle_context *context);
const char *bundle_device_name(const bundle_context *context);

// The set of kernels that a context runs, as the option `schedules` spells it.
const char *bundle_schedules(const bundle_context *context);

// How many kernels the last run launched.
int64_t bundle_launch_count(const bundle_context *context);

// An OpenCL device. The caller sets `size`, so that fields can be added.
typedef struct bundle_device {
    size_t size;
    const char *kind;      // "gpu", "cpu" or "accelerator"
    const char *schedules; // that suit it
    char name[256], platform[128], version[128], driver[128];
    uint64_t memory_bytes, buffer_bytes, local_bytes; // in all, in one buffer, in a work-group
    int32_t compute_units, group_size;
    int32_t has_float64, has_float16;
    int32_t is_default; // it is chosen if the options name no device
} bundle_device;

// A position is also a value for the option `device`. A bundle for the CPU target lists none.
int bundle_device_count(void);
bundle_status bundle_get_device(int position, bundle_device *device);

// One place in the model where a kernel is launched.
typedef struct bundle_step {
    const char *name;
    const char *nodes;   // the ONNX nodes behind it
    double flops, bytes; // in one run; with open sizes at their typical values
} bundle_step;

// Step 0, 1, ... or NULL past the last.
const bundle_step *bundle_get_step(int position);

// A bundle lists the steps of all its sets of kernels, and a context uses those of one.
int bundle_uses_step(const bundle_context *context, int position);

// From now on, runs add the seconds that each step takes to seconds[step]. NULL stops that.
void bundle_profile(bundle_context *context, double *seconds);

#ifdef __cplusplus
static inline bundle_options bundle_default_options(void) {
    bundle_options options = bundle_options();
    options.size = sizeof options;
    return options;
}
}
#endif

#endif
