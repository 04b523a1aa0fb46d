// Float formulas of integers, rewritten so that no float is computed when the model runs.
#pragma once

#include "compiler/passes/passes.h"

// `e`, a formula of the node's axes, with each rounding of a float to a code done in integers. A
// rounding whose operand is not piecewise linear in integers stays as it is.
Expr *in_fixed_point(const Node *node, Expr *e);

// Whether a formula of constants is above zero everywhere.
bool is_positive(const Node *node, Expr *e);
