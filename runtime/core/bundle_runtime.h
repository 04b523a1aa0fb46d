// What the generated code, the common runtime and the target's part of it know of each other.
#ifndef BUNDLE_RUNTIME_H
#define BUNDLE_RUNTIME_H

#include "runtime/core/bundle_api.h"
#include "runtime/core/bundle_config.h"

#ifdef BUNDLE_TRAINS
#include "runtime/core/bundle_trainer.h"
#define OWN_TRAINER_BYTES TRAINER_BYTES
#else
#define OWN_TRAINER_BYTES 0
#endif

#include <stdbool.h>

#ifdef __FAST_MATH__
#error "Build without -ffast-math: models rely on infinities, NaNs and the order of operations."
#elif defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Build without -ffinite-math-only: models rely on infinities and NaNs."
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "This bundle is for a little-endian processor."
#elif defined(_MSC_VER) && !defined(__clang__)
#error "Build these sources with clang-cl. A program built with cl can then link to them."
#endif

#if __STDC_VERSION__ < 201112L && !defined(_Static_assert)
#define _Static_assert(holds, message) extern char bundle_assertion[(holds) ? 1 : -1]
#endif

// An address on the target is an int64: a pointer on the CPU, a buffer and an offset in OpenCL.
#define ADDRESS(pointer) ((int64_t)(intptr_t)(pointer))
#define POINTER(address) ((void *)(intptr_t)(address))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const bundle_status status_ = (call);                                                      \
        if (status_ != BUNDLE_OK)                                                                  \
            return status_;                                                                        \
    } while (0)

// The addresses of tensors, by the names that the generated code defines.
#define INPUT(name) ADDRESS(run->inputs[BUNDLE_INPUT_##name].data)
#define WEIGHT(name) (run->weights + BUNDLE_WEIGHT_##name)
#define BUFFER(name) (run->workspace + BUNDLE_BUFFER_##name)
#define SLOT(name) (run->slots[BUNDLE_SLOT_##name])

// After the step come the number of tasks, then the kernel's buffers and scalars.
#define LAUNCH(step, ...)                                                                          \
    do {                                                                                           \
        const int64_t args_[] = {__VA_ARGS__};                                                     \
        TRY(bundle_launch(run, step, args_, (int)(sizeof args_ / sizeof *args_)));                 \
    } while (0)

// For a very long run function, which would take a compiler seconds to optimise, and gain nothing.
#ifdef __clang__
#define UNOPTIMIZED __attribute__((optnone))
#else
#define UNOPTIMIZED __attribute__((optimize("O0", "fp-contract=off")))
#endif

// The features that a bundle may need of a processor. bundle_processor.h looks for them.
enum {
    PROCESSOR_ANY = 0,
    PROCESSOR_AVX2 = 1 << 0, // with FMA
    PROCESSOR_F16C = 1 << 1,
    PROCESSOR_AVX_VNNI = 1 << 2,
    PROCESSOR_AVX512 = 1 << 3, // F, DQ, VL and BW
    PROCESSOR_AVX512_VNNI = 1 << 4,
    PROCESSOR_DOTPROD = 1 << 5, // Arm's
    PROCESSOR_AVX512_BF16 = 1 << 6,
};

// A weights file is this header, then the weights. Numbers are little-endian.
typedef struct {
    char magic[8];
    uint32_t version, header_bytes;
    uint64_t fingerprint, bytes;
    // These are zero, except in the file of an updatable bundle. That has its own checksum, and
    // after the weights the flags that it was compiled with, each ending in a zero byte.
    uint64_t products;
    uint32_t words, flags_bytes;
    char unused[16]; // zeros
} bundle_weights_header;

#define WEIGHTS_MAGIC "DNNCWGHT"
#define WEIGHTS_VERSION 1
#define UPDATABLE_WEIGHTS_VERSION 2

// The bundle holds this, unless it is updatable. bundle_checksum.h explains it.
typedef struct {
    uint32_t words;
    uint64_t products;
} bundle_checksum;

typedef void bundle_function(const int64_t *args, int64_t task, char *scratch);

typedef struct {
    const char *name;
    bundle_function *function; // on the CPU
    int buffer_count;

    // In OpenCL, a task is a work-group of `group_size` work-items, or one work-item if that is 0.
    // A kernel with scratch instead runs as any number of work-groups, which share out the tasks.
    int group_size;
    bool has_scratch;
    int scalar_count, local_bytes;
    bool needs_float64;
} bundle_kernel;

typedef struct {
    bundle_step step;
    int kernel;
} bundle_launch_site;

// The model as compiled for one kind of machine. An OpenCL bundle has "gpu". Unless it is
// unoptimised, "small" and "direct" follow where they would differ, and then "cpu". A CPU bundle
// has its instruction sets, from the best to the worst.
typedef struct {
    const char *name;
    int processor; // the PROCESSOR_ bits that it needs
    const bundle_kernel *kernels;
    int kernel_count;
    int first_site, site_count;
    int64_t fixed_bytes;
    int slot_count;
    void (*plan)(const int64_t *largest, int64_t *bytes); // of a thread's scratch, then each slot
    bundle_status (*run)(bundle_context *run);
    // In OpenCL, for each site with scratch: the bytes of one task, and the most tasks.
    void (*scratch_needs)(const int64_t *largest, int64_t *bytes, int64_t *tasks);
} bundle_kernel_set;

enum { MOST_KERNEL_SETS = 5 }; // the rules for CMake and Meson count on this number

// What a reset makes of a dimension of the state. A position instead means that the next run sets
// it to that dimension of its inputs.
enum { START_NOT_STATE = -1, START_EMPTY = -2, START_LARGEST = -3 };

// A cache with panels is [heads..., tokens / STATE_PANEL, features..., STATE_PANEL].
enum { STATE_PANEL = 16 };

// All that the compiler tells the runtime.
typedef struct {
    bundle_info info;
    const bundle_launch_site *sites;
    int site_count;
    const char *const *source; // OpenCL C, as lines that end with NULL

    const void *weights; // NULL if they are in a file
    const char *weights_file;
    uint64_t weights_bytes, fingerprint;
    bool is_updatable;            // the fingerprint is then of the code, and not of the weights
    bundle_checksum checksum;     // of the weights in a file
    const int64_t *weight_starts; // in OpenCL, of each tensor: where a buffer may end
    int weight_count;

    const bool *state_has_panels;
    const int *dim_starts; // NULL without state

    bundle_kernel_set sets[BUNDLE_FREESTANDING ? 1 : MOST_KERNEL_SETS];
    int set_count;
    int slot_count, pool_block_count; // the most of any set
} bundle_program;

extern const bundle_program bundle_compiled;

// Sets the extents that `dims` decide, and the `elements` that they bound.
bundle_status bundle_compute_shapes(bundle_context *run, bundle_shape *shapes);
#define OUTPUT_EXTENT(output, axis, extent) (shapes[output].shape[axis] = (extent))
#define OUTPUT_BOUND(output, most) (shapes[output].elements = (most))

typedef struct {
    int64_t offset, bytes;
} bundle_pool_block;

enum { MOST_THREADS = 1024, FREESTANDING_HEADER_BYTES = 384 };

#if BUNDLE_FREESTANDING
enum {
    MESSAGE_BYTES = 128,
    TARGET_STATE_WORDS = 2,
    CONTEXT_HEADER_BYTES = FREESTANDING_HEADER_BYTES + OWN_TRAINER_BYTES,
    THREAD_HEADER_BYTES = 0
};
#define DEFAULT_POOL_BYTES (((int64_t)(BUNDLE_POOL_BYTES) + 63) / 64 * 64)
#else
enum {
    MESSAGE_BYTES = 512,
    TARGET_STATE_WORDS = 64,
    CONTEXT_HEADER_BYTES = 2048 + OWN_TRAINER_BYTES,
    THREAD_HEADER_BYTES = 128, // for a thread's own state, before its scratch
    DEFAULT_POOL_BYTES = 16 << 20
};
#endif

// A context's bytes before its workspace. The generated header repeats this as a constant.
#define BOOKKEEPING_BYTES(dims, slots, blocks, outputs)                                            \
    ((CONTEXT_HEADER_BYTES + 8 * (4 * (dims) + (slots) + 1 + 2 * (blocks) + 17 * (outputs)) +      \
      63) /                                                                                        \
     64 * 64)

struct bundle_model {
    const bundle_kernel_set *set; // the first, unless the target chooses another when it loads
    const char *weights;          // on the host
    const char *mapping;          // of the weights file, if the model made one
    size_t mapping_bytes;
    void *allocation;
    void *device_state[BUNDLE_FREESTANDING ? 1 : 8];
};

struct bundle_context {
    // For the generated code.
    int64_t workspace, weights;
    int64_t *dims, *slots;
    const bundle_tensor *inputs;
    bundle_tensor *outputs;
    // Set on a loop's odd trips: tasks run in reverse, and so begin with what is still in cache.
    bool backwards;

    const bundle_model *model;
    bundle_model own_model;
    void *allocation;
    int64_t *max_dims;
    int64_t *held_dims, *next_dims; // of the state, before and after a run; -1 if undecided
    int64_t workspace_bytes;        // with the pool, which comes last
    int64_t pool_bytes, pool_bytes_wanted;
    bundle_pool_block *pool_blocks;
    int threads;
    bool target_profiles; // its launches add to the profile themselves
    int64_t launch_count;
    int64_t scratch_bytes;
    double *profile;
    double (*read_clock)(void);
    // A pointer, so that firmware which never profiles links no double-precision arithmetic.
    bundle_status (*launch_timed)(bundle_context *run, int step, const int64_t *args, int count);
    char message[MESSAGE_BYTES];
    union {
        void *pointers[TARGET_STATE_WORDS];
        int64_t words[BUNDLE_FREESTANDING ? 1 : TARGET_STATE_WORDS]; // as much on 32 bits as on 64
    } device_state;
#if !BUNDLE_FREESTANDING
    struct bundle_transport *transport; // or NULL
#endif
#ifdef BUNDLE_TRAINS
    bundle_trainer trainer;
#endif
};

#define FAIL_CREATION(options, status, ...)                                                        \
    bundle_explain(status, (options)->message, (options)->message_bytes, __VA_ARGS__)
#define FAIL_RUN(run, status, ...)                                                                 \
    bundle_explain(status, (run)->message, sizeof(run)->message, __VA_ARGS__)

int64_t bundle_tensor_bytes(const bundle_tensor *tensor);

// Checks a tensor against its port, and sets or checks the context's `dims`. The first does not
// look at the tensor's memory.
bundle_status bundle_bind_shape(bundle_context *run, const bundle_port *port,
                                const bundle_tensor *tensor);
bundle_status bundle_bind_input(bundle_context *run, const bundle_port *port,
                                const bundle_tensor *tensor);
bundle_status bundle_bind_state(bundle_context *run); // once the inputs are bound
void bundle_commit_state(bundle_context *run);

#ifdef BUNDLE_TRAINS
#define SHARED_WITH_TRAINING
bundle_status bundle_execute(bundle_context *run, const bundle_tensor *inputs);
bundle_status bundle_clear(bundle_context *context, int64_t address, int64_t bytes);
bundle_status bundle_act(bundle_context *run, int action, const bundle_tensor *given);
bundle_status bundle_reset_training(bundle_context *context);

// The parts of a step. A backward pass takes the running statistics from the slot `statistics`, and
// adds its batch to `sums`. An update's moments start at `first_moment`.
bundle_status bundle_begin_call(bundle_context *run, bool has_arguments);
bundle_status bundle_backward(bundle_context *run, const bundle_tensor *batch,
                              int64_t first_example, int statistics, bundle_progress *sums);
bundle_status bundle_prepare_update(bundle_context *run, const bundle_progress *sums, double norm,
                                    double statistics_size, bundle_result *result);
bundle_status bundle_update(bundle_context *run, int64_t first, int64_t stop, int64_t first_moment);

// For shards, which a freestanding bundle cannot have. Planning shortens the slots of the moments.
#define BUNDLE_CAN_SHARD (!BUNDLE_FREESTANDING)
bundle_status bundle_plan_exchange(bundle_context *context, const bundle_options *options);
bundle_status bundle_start_exchange(bundle_context *context, const bundle_options *options);
void bundle_stop_exchange(bundle_context *context);
bundle_status bundle_gradient_is_ready(bundle_context *run, int position);

// Gives back the memory behind a part of a mapped file of weights, which stays readable.
void bundle_evict_weights(const bundle_model *model, int64_t offset, int64_t bytes);
#else
#define SHARED_WITH_TRAINING static
#define BUNDLE_CAN_SHARD 0
#endif

// ---- The system's part. The rest of the runtime is C99, and of the C library uses only memcpy,
// memmove, memset and mathematics, so that a freestanding bundle replaces nothing else.

bundle_model *bundle_allocate_model(void);
void *bundle_allocate_context(size_t bytes); // 64-byte aligned
void bundle_deallocate(void *memory);
double bundle_seconds(void);

bundle_status bundle_open_weights(bundle_model *model, const bundle_options *options);
void bundle_close_weights(bundle_model *model);

// Without a system, the only conversions are %s, %d and %lld.
#if defined(__GNUC__) && !defined(_WIN32)
__attribute__((format(printf, 4, 5)))
#endif
bundle_status
bundle_explain(bundle_status status, char *message, size_t bytes, const char *format, ...);

// ---- Called by the generated code

bundle_status bundle_check_shape(bundle_context *run, bool holds, const char *message);
bundle_status bundle_check_value(bundle_context *run, bool holds, const char *message);
bundle_status bundle_begin_trip(bundle_context *run, int64_t trip);
bundle_status bundle_set_extent(bundle_context *run, int output, int axis, int64_t extent);
bundle_status bundle_set_state_extent(bundle_context *run, int state, int axis, int64_t extent);
bundle_status bundle_check_output(bundle_context *run, int output);
bundle_status bundle_locate_output(bundle_context *run, int output, int64_t *address);
bundle_status bundle_reserve(bundle_context *run, int block, int64_t bytes, int64_t kept,
                             int64_t *address);
bundle_status bundle_release(bundle_context *run, int block);
bundle_status bundle_launch(bundle_context *run, int step, const int64_t *args, int count);

// In a split bundle, and in its parts.
bundle_status bundle_run_parts(bundle_context *run);
bundle_status bundle_send_tensor(bundle_context *run, int peer, int64_t from, int64_t bytes);
bundle_status bundle_receive_tensor(bundle_context *run, int peer, int64_t to, int64_t bytes);
void bundle_deliver_tensors(bundle_context *run); // before each launch
bundle_status bundle_stash(bundle_context *run, int64_t from, int64_t bytes);
bundle_status bundle_turn(bundle_context *run);
bundle_status bundle_unstash(bundle_context *run, int64_t to, int64_t bytes);

// ---- The target's part

extern const bool bundle_target_has_own_memory;

#if !BUNDLE_FREESTANDING && (defined(__x86_64__) || defined(__aarch64__))
#define CAN_FLUSH_SUBNORMALS 1
#else
#define CAN_FLUSH_SUBNORMALS 0
#endif

int bundle_target_threads(int wanted);

// Runs tasks that need no scratch, before there is a context, on at most `threads` threads.
void bundle_target_share(bundle_function *function, const int64_t *args, int64_t tasks,
                         int threads);

bundle_status bundle_target_load(bundle_model *model, const bundle_options *options);
void bundle_target_unload(bundle_model *model);

// `memory` is the context's host memory after its bookkeeping. A failed start is stopped too.
bundle_status bundle_target_start(bundle_context *context, char *memory,
                                  const bundle_options *options);
void bundle_target_stop(bundle_context *context);
bundle_status bundle_target_launch(bundle_context *run, int step, const int64_t *args, int count);
bundle_status bundle_target_wait(bundle_context *run);

bundle_status bundle_copy(bundle_context *run, int64_t to, int64_t from, int64_t bytes);
bundle_status bundle_read(bundle_context *run, int64_t from, int64_t bytes, void *to);
bundle_status bundle_write(bundle_context *run, int64_t to, int64_t bytes, const void *from);

// Only a target with memory of its own has these.
bundle_status bundle_upload(bundle_context *run, int input, int64_t to);
bundle_status bundle_download(bundle_context *run, int output, int64_t from);

#endif
