// Between the evaluator's two files.
#pragma once

#include "compiler/ir/graph.h"

// The row-major values of a formula over `index_over(shape)`.
void *evaluate_formula(Dims shape, Expr *value);

// Those of a concat, a scan, a scatter or a sort, whose operands have been evaluated.
const void *evaluate_steps(const Node *node);
