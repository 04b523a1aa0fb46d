// What changes from one trip of a loop to the next, and moving the rest out of it.
#pragma once

#include "compiler/ir/graph.h"

// Whether a loop's carried value may change its extent along an axis.
bool changes_extent(const Node *loop, int position, int axis);

// The symbols that the loop or its body binds, as a set; and whether something is free of them.
Table symbols_of_loop(const Node *loop);
bool is_free_of(const Table *symbols, Expr *e);
bool are_free_of(const Table *symbols, Dims dims);

void insert_before_loop(Node *loop, Nodes nodes, bool keeps_loop);

// Moves before the loop the formulas of its body that no trip changes, and returns their nodes.
Nodes hoist_invariants(Node *loop, bool (*may_move)(const Tensor *result));
