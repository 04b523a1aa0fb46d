// Tells a network's hidden values from the caller's own numbers, which may be of any size, or
// infinite. Rewrites that count on ordinary sizes ask for them.
#pragma once

#include "compiler/ir/graph.h"

// The set of the tensors that the caller's floats reach only through a layer with weights.
Table find_hidden_tensors(const Graph *graph);

bool reads_only_hidden(const Table *hidden, Expr *e);

bool has_weights(const Node *node); // it is a contraction with a constant operand
