// What the files about loops share.
#pragma once

#include "compiler/gradient/clone.h"
#include "compiler/gradient/sweep.h"
#include "compiler/tensorlib/invariants.h"

// ---- segments.c

bool is_long_loop(const Node *loop);

// Replaces the loop with one over segments, each of which is a loop over some of its trips.
// Returns the new nodes.
Nodes cut_into_segments(Node *loop);

// The value that a carried one starts from.
Tensor *initial_value(const Node *loop, int position);

// ---- loop.c

// How many trips a loop has taken, once it is over.
Expr *trip_count(Node *loop);

// Makes a loop also stack a formula of its body. The shape must be the same in every trip.
Tensor *stack_formula(Node *loop, Dims shape, Expr *value);

// The tensor's elements, and zeros around them.
Expr *padded_element(Tensor *tensor, Dims shape);

// ---- loop_stores.c

// Adds to `outer` the stores that each trip of a backward loop makes to tensors outside it. The
// loop is the last node at the cursor. With `saves_memory`, it stacks nothing that it can avoid.
void finish_loop_stores(Sweep *outer, Sweep *inner, Node *loop, bool saves_memory);
