// What the files of this folder know of each other.
#pragma once

#include "compiler/training/training.h"

// ---- initializers.c

// An initializer of the model's own graph that training changes.
typedef struct {
    const char *name;
    Tensor *stored;
    bool is_statistic;
    bool rows_are_inputs; // for LoRA: its products sum over its first axis
} Learner;

typedef LIST(Learner) Learners;

// Those that the options allow, whether or not a gradient reaches them. Statistics come last.
Learners find_learners(Model *model, const TrainingOptions *options);

// Signs that the model was exported for inference, and other things that a user should know.
Strings export_notes(Model *model);

// ---- lora.c

// A frozen initializer, and the variables that are added to it.
typedef struct {
    Learner learner;
    Tensor *left, *right;
} Adapter;

// The two matrices, as the parameters that they start as. One is zero, so they add nothing yet.
void start_adapter(Learner learner, int rank, Tensor **left, Tensor **right);

// Appends the sum, and notes it in `adapters`.
Tensor *adapted_weight(Adapter adapter, Table *adapters);

// Makes the matrix products of the current region multiply by each part of such a sum in turn.
void distribute_products(const Table *adapters);

// Whether only products read the variable; and if so, along which axis they sum.
bool only_multiplies(const Region *region, const Tensor *variable, bool *rows_are_inputs);

// ---- loss.c

typedef struct {
    Loss kind;
    const char *value_name; // in the model
    const int *class_axis;
    Integers example_labels;
    const Onnx__NodeProto *activation; // a last Softmax or Sigmoid, whose input the loss takes
    Graph *graph;
    Expr *examples;
    Tensor *labels; // made on first use
    Tensor *results[RESULT_COUNT];
} Objective;

// Finds the value to which the loss applies.
Objective choose_objective(const Model *model, const TrainingOptions *options, Strings *notes);

// The value, and the gradient of the summed loss with respect to it.
typedef struct {
    Tensor *value, *seed;
} Seed;

// Appends the checks of the labels, and the writes of the loss's results.
Seed add_loss(Objective *objective, const Scope *scope);

// ---- optimizer.c

// A field of the runtime's bundle_trainer, bound to a symbol in the current region.
Expr *trainer_field(const char *name, Type type);

// Opens the region that runs if the action is one of those from `first` to `last`.
void begin_actions(Expr *action, int first, int last);

Tensor *new_variable_at(Training *training, const char *name, Dims shape, int slot, int64_t offset);
void describe_optimizer(Training *training, const TrainingOptions *options);

// Appends the actions that work on all parameters at once.
void add_optimizer(Training *training, Expr *action, Tensor *const *results);
