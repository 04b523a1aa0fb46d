// What a graph that trains has besides its nodes: the parameters, and the variables that hold them.
//
// A variable is a tensor in the context's memory that no node produces. A node whose result is a
// piece of it overwrites it. Such a node is never dropped or moved, and later loads see what it
// wrote. runtime/core/bundle_trainer.h has the slots in which variables lie.
#pragma once

#include "compiler/ir/graph.h"
#include "runtime/core/bundle_trainer.h"

// Several variables may share memory, if no region uses more than one of them.
typedef struct {
    Tensor *tensor;
    int slot;
    int64_t offset; // in bytes
} Placement;

typedef struct {
    const char *name;
    bool is_statistic;
    const Tensor *initial; // a literal
    int64_t offset;        // in elements, in each slot
    Tensor *value;
    Tensor *gradient; // or a statistic's next value
} Learnable;

typedef LIST(Learnable) Learnables;

typedef struct Training {
    Learnables parameters; // the statistics come last
    LIST(Placement) placements;
    int64_t slot_bytes[TRAINING_SLOTS];
    Tensor *initial_values; // a weight, once the parameters have their layouts
    bool takes_labels;      // as the graph's last input
    Expr *action;           // the symbol that the branches test
    Tensor *const *results; // RESULT_COUNT variables
    Strings notes;          // for the user

    bundle_training_program program; // without its pointers to tables, and its offset
} Training;

// The ports that a run of the model takes.
Ports model_ports(const Graph *graph);

// Appends a map that writes `value` over a variable. It may read the element that it replaces.
Node *overwrite(Tensor *variable, Expr *value);
