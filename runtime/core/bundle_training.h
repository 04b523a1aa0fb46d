// What a bundle that was compiled with --loss adds to the generic interface.
//
// Each context holds its own parameters, gradients and optimiser. They start as the model's, and
// bundle_reset puts them back. bundle_run computes the model's outputs with the current parameters,
// without dropout and with the running statistics.
//
// None of these functions allocates, except those for checkpoints. One that returns another status
// than BUNDLE_OK has changed nothing, unless a device has failed.
#ifndef BUNDLE_TRAINING_H
#define BUNDLE_TRAINING_H

#include "runtime/core/bundle_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// Cross-entropy leaves out a place that has this label.
#define BUNDLE_IGNORED_LABEL (-100)

// A tensor that training changes. It is float32, whatever type the model stores it in.
typedef struct bundle_parameter {
    const char *name;     // the initializer's, or that with ".lora_left" or ".lora_right"
    int32_t is_statistic; // a running mean or variance, which has no gradient and no moments
    int32_t rank;
    int64_t shape[BUNDLE_MAX_RANK];
    int64_t count; // of its elements

    // For the runtime: its first element among those of all, and its axes in the order of memory.
    int64_t offset;
    uint8_t order[BUNDLE_MAX_RANK];
} bundle_parameter;

typedef struct bundle_training_info {
    const char *loss, *optimizer; // as --loss and --optimizer name them
    const bundle_port *labels;    // NULL if the loss takes none
    int64_t class_count;          // for cross-entropy, if it is fixed; otherwise 0
    int32_t has_accuracy;         // the loss counts correct predictions
    int32_t moment_count;         // of each parameter: 1 for SGD, and 2 for Adam
    int32_t parameter_count;
    const bundle_parameter *parameters;
    uint64_t fingerprint; // of the ONNX model's nodes and initializers
} bundle_training_info;

const bundle_training_info *bundle_describe_training(void);

// Start from what bundle_get_settings gives. They may change between any two steps.
typedef struct bundle_settings {
    size_t size; // sizeof(bundle_settings), so that fields can be added
    double learning_rate;
    double momentum;        // SGD's, or Adam's first beta
    double second_momentum; // Adam's second beta
    double epsilon;         // Adam's
    double weight_decay;
    double clip;          // the largest norm of the whole gradient; 0 for no limit
    int64_t warmup_steps; // the rate rises in equal parts over this many first steps
    int64_t
        cosine_steps; // after that it falls along a cosine, to reach 0 here; 0 keeps it constant
    uint64_t seed;    // of dropout
} bundle_settings;

bundle_settings bundle_get_settings(const bundle_context *context);
bundle_status bundle_set_settings(bundle_context *context, const bundle_settings *settings);

typedef struct bundle_result {
    double loss;          // the mean over the terms
    int64_t terms;        // the labels that count; for the loss "output", the examples
    int64_t correct;      // how many of them the model predicts, if the loss has an accuracy
    double gradient_norm; // of the mean loss, before clipping; 0 for an evaluation
    double learning_rate; // that the update used; 0 if there was none
} bundle_result;

// In these three, `batch` has a tensor for each of the model's inputs, and then the labels if the
// loss takes any. `result` may be NULL. A label out of range gives BUNDLE_ERROR_VALUE, and in the
// first two a loss or a gradient that is not finite gives BUNDLE_ERROR_NOT_FINITE.

// Updates the parameters by the gradient of this batch, and of any that were accumulated before it.
bundle_status bundle_train_step_tensors(bundle_context *context, const bundle_tensor *batch,
                                        bundle_result *result);

// Only adds this batch's gradient to the sums. Its examples follow those of the earlier batches, so
// dropout draws what it would for one large batch.
bundle_status bundle_accumulate_tensors(bundle_context *context, const bundle_tensor *batch,
                                        bundle_result *result);

// The loss as bundle_run would compute the outputs.
bundle_status bundle_evaluate_tensors(bundle_context *context, const bundle_tensor *batch,
                                      bundle_result *result);

// The update by the accumulated gradients alone. It empties the sums, as a step does.
bundle_status bundle_apply_gradients(bundle_context *context, bundle_result *result);
void bundle_discard_gradients(bundle_context *context);

typedef struct bundle_progress {
    int64_t steps; // the updates so far

    // Sums over the accumulated batches. An update divides the gradients by `terms`.
    int64_t examples, terms, correct;
    double loss;
} bundle_progress;

bundle_progress bundle_get_progress(const bundle_context *context);
bundle_status bundle_set_progress(bundle_context *context, const bundle_progress *progress);

typedef enum bundle_aspect {
    BUNDLE_VALUE = 0,
    // Summed over the accumulated terms. For a statistic, the value that the update will give it.
    BUNDLE_GRADIENT = 1,
    BUNDLE_FIRST_MOMENT = 2, // or SGD's momentum
    BUNDLE_SECOND_MOMENT = 3
} bundle_aspect;

// The position of the parameter with this name, or -1.
int bundle_find_parameter(const char *name);

// These copy one aspect of a parameter to or from the host, in row-major order. `count` must be the
// parameter's.
bundle_status bundle_read_parameter(bundle_context *context, int position, bundle_aspect aspect,
                                    float *values, size_t count);
bundle_status bundle_write_parameter(bundle_context *context, int position, bundle_aspect aspect,
                                     const float *values, size_t count);

// Permutes `items`. The order depends on the seed and the epoch alone.
void bundle_shuffle(int64_t *items, int64_t count, uint64_t seed, int64_t epoch);

// ---- Checkpoints: safetensors files with the parameters, the moments and the number of steps.
// A freestanding bundle has none.

typedef struct bundle_note {
    const char *key, *value;
} bundle_note;

// What a training loop keeps with a checkpoint.
typedef struct bundle_extras {
    const bundle_note *notes; // loading refuses a file whose notes differ from these
    int32_t note_count;
    int32_t history_columns;
    float *history;       // a row for each step so far, or NULL
    int64_t history_rows; // that there is room for; loading refuses a file with more steps
} bundle_extras;

// The file appears whole or not at all. `extras` may be NULL. Failures give BUNDLE_ERROR_FILE.
bundle_status bundle_save_checkpoint(bundle_context *context, const char *path,
                                     const bundle_extras *extras);
bundle_status bundle_load_checkpoint(bundle_context *context, const char *path,
                                     const bundle_extras *extras);

#ifdef __cplusplus
}
#endif

#endif
