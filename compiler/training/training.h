// Builds the graph of a bundle that trains: the model, its loss, its gradients and the update.
#pragma once

#include "compiler/ir/training.h"
#include "compiler/onnx/lower/import.h"
#include "compiler/passes/passes.h"

typedef enum { LOSS_NONE, LOSS_CROSS_ENTROPY, LOSS_BCE, LOSS_MSE, LOSS_L1, LOSS_OUTPUT } Loss;
typedef enum { OPTIMIZER_DEFAULT, OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_ADAMW } Optimizer;

Strings loss_names(void); // from LOSS_CROSS_ENTROPY on

typedef struct {
    Loss loss;
    const char *output;      // NULL for the first
    const int *class_axis;   // NULL for the default
    Integers example_labels; // the shape of one example's labels, if it is known
    Optimizer optimizer;
    Strings only, frozen; // patterns
    int lora_rank;

    // What a new context's settings are. NULL leaves the optimiser's default.
    const double *learning_rate, *momentum, *weight_decay, *clip;
} TrainingOptions;

Graph *import_for_training(Model *model, DimBounds bounds, const TrainingOptions *options);

// Gives one part of a split graph the `parameters` at those positions, and an optimiser for them.
void share_training(Graph *part, const Training *whole, Integers parameters, bool takes_labels,
                    bool adds_micro_batches);

// Once layouts are chosen: gives each parameter that of its gradient, so that the update can run
// through all of them as one array, and puts their first values in that order.
void lay_out_parameters(Graph *graph, const PassSettings *settings);

// Whether a BatchNormalization or a Dropout of it is asked to train.
bool is_in_training_mode(Model *model);

// Of the nodes and the initializers. It tells whether a checkpoint belongs to a model.
uint64_t model_fingerprint(Model *model);

// The suffixes of the two matrices whose product LoRA adds to an initializer.
#define LORA_LEFT ".lora_left"
#define LORA_RIGHT ".lora_right"

const float *as_floats(const Tensor *literal);
