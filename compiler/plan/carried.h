// How a loop's values pass from one trip to the next without being copied.
#pragma once

#include "compiler/ir/graph.h"

// Whether the yield at `position` is written straight into its stack, and so has no buffer.
bool is_stacked_in_place(const Graph *graph, const Node *loop, int position);

// Whether the carried value at `position` has no buffer, but names the one that was written last:
// at first its operand's, and then its yield's. A yield that is not written into a stack takes
// turns between its own buffer and the operand's.
bool is_carried_in_place(const Graph *graph, const Node *loop, int position);

// The stack in which a yield lies, or NULL.
Tensor *stack_holding(const Graph *graph, const Node *loop, const Tensor *yield);
