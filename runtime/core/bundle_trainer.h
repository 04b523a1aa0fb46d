// What the generated code of a training bundle and its runtime know of each other.
//
// The run function does one action at a time, and the runtime puts a step together from them. All
// parameters lie in one slot, one after another, and their gradients and moments lie likewise in
// others. So one launch updates them all, whatever the model.
#ifndef BUNDLE_TRAINER_H
#define BUNDLE_TRAINER_H

#include "runtime/core/bundle_training.h"

#include <stdbool.h>

enum {
    ACTION_BACKWARD,    // the loss of a batch, and its gradients
    ACTION_MEASURE,     // the gradients' norm
    ACTION_ADD_TO_SUMS, // sums += gradients
    ACTION_ADD_SUMS,    // gradients += sums
    ACTION_UPDATE,
    ACTION_EVALUATE, // the loss of a batch
    ACTION_RUN       // the model's outputs
};

// The first slots of the workspace. The first four are numbered as bundle_aspect is. Running
// statistics follow the learned parameters; among gradients and sums, they are their next values.
enum {
    SLOT_VALUES,
    SLOT_SUMS,
    SLOT_FIRST_MOMENTS,
    SLOT_SECOND_MOMENTS,
    SLOT_GRADIENTS,
    SLOT_RESULTS,
    TRAINING_SLOTS
};

#define PARAMETER(name) (run->slots[SLOT_VALUES] + BUNDLE_PARAMETER_##name)
#define GRADIENT(name) (run->slots[SLOT_GRADIENTS] + BUNDLE_GRADIENT_##name)

// Each result is one float, at the start of a line of its own.
enum { RESULT_LOSS, RESULT_TERMS, RESULT_CORRECT, RESULT_SQUARES, RESULT_LARGEST, RESULT_COUNT };
enum { RESULT_BYTES = 64 };

typedef struct {
    bundle_training_info info;
    bundle_settings defaults;
    bool decouples_decay;               // as AdamW does
    int64_t learned_count, total_count; // of elements, without the statistics and with them
    int64_t initial_values;             // their offset in the weights
} bundle_training_program;

extern const bundle_training_program bundle_compiled_training;

typedef struct {
    // For the generated code.
    int64_t action;
    int64_t first_example; // of this batch, among all of the step
    int64_t updated_lines; // of RESULT_BYTES each
    uint64_t random_key;
    float scale; // of the gradients
    float decay, shrinkage, rate, epsilon;
    float momentum, gradient_share;      // of the first moment and the gradient in the next
    float second_momentum, square_share; // likewise
    float second_correction;

    bool has_sums;
    bundle_settings settings;
    bundle_progress progress;

    struct bundle_exchange *exchange; // if the context has shards
    int64_t absent_moments;           // how many floats of each moment other processes hold
} bundle_trainer;

enum { TRAINER_BYTES = 256 };

#endif
