// Building blocks whose steps depend on one another.
#pragma once

#include "compiler/tensorlib/views.h"

// Running totals along an axis in [0, rank), which may be known only at run time.
Tensor *scan(Op combine, Tensor *x, Expr *axis, bool exclusive, bool reverse);

// A stable sort of each row of keys[rows..., items, width], which are compared column by column
// with NaN as the largest. Returns the positions of the first `count` items: int64[rows..., count].
Tensor *first_in_order(Tensor *keys, Expr *count, bool descending);

// The row-major positions at which a bool tensor is true, as a vector whose extent the data decide.
Tensor *true_positions(Tensor *mask);

// A copy of `initial` in which each update is combined with the element at `target`, a formula over
// the updates' index. Updates may share a target only along the axes `in_turn`, taken in order.
#define REPLACE OP_CONST // as `combine`
Tensor *scatter(Op combine, Tensor *initial, Dims target, Tensor *updates, AxisSet in_turn);
