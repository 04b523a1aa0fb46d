// What the files of this folder share.
#pragma once

#include "compiler/gradient/gradient.h"
#include "compiler/gradient/stores.h"
#include "compiler/tensorlib/views.h"

// One walk through a region's nodes, from the last to the first.
typedef struct {
    // The float tensors that depend on a source; and for a symbol that does, the load behind it.
    // All sweeps of one `differentiate` share it.
    Table *active;

    Table sums;      // tensor -> the gradient that it has got so far
    Tensors reached; // the tensors that have one, in order
    Table built;     // see stores.h

    // In a loop's body, the stores to tensors that are older than `mark` wait for the loop's end.
    int mark;
    Stores deferred;
} Sweep;

// ---- sweep.c

bool is_active(const Sweep *sweep, const Tensor *tensor);
void mark_active(Table *active, Nodes nodes);

// What a gradient of the node's results may flow to, with what its regions read from outside.
Tensors differentiable_inputs(const Node *node);

void sweep_nodes(Sweep *sweep, Nodes nodes);

Tensor *zero_gradient(const Tensor *tensor);

// A view with another spelling of the same shape.
Tensor *with_shape(Tensor *tensor, Dims shape);

// ---- accumulate.c

void add_store(Sweep *sweep, Store store);
void add_gradient(Sweep *sweep, Tensor *target, Tensor *gradient);

// The sum of all that has been added for a tensor, or NULL.
Tensor *gradient_of(Sweep *sweep, Tensor *tensor);
bool has_masked_gradient(const Sweep *sweep, const Tensor *tensor);

// Turns the stores that wait to be joined with their neighbours into deferred ones.
void finish_deferred(Sweep *sweep);

// ---- The rules

// Adds the stores for `seed` times the derivative of a formula over `shape` and `extents`.
void pull_back(Sweep *sweep, Dims shape, Dims extents, Expr *formula, Expr *seed);

void apply_stated_rule(Sweep *sweep, Tensor *result, Tensor *gradient);
void differentiate_primitive(Sweep *sweep, const Node *node);
void differentiate_branch(Sweep *sweep, const Node *node);
void differentiate_loop(Sweep *sweep, Node *node);

// ---- recompute.c

// Makes the region's nodes from `first_backward` on compute again what is not worth keeping.
void recompute_cheap_tensors(Region *region, const Node *first_backward);

// ---- convolution.c

// The gradient of a convolution's input, or NULL if its window is not known well enough.
Tensor *convolution_input_gradient(const struct Convolution *it, Tensor *gradient);
