// Moving elements to places that data decide.
#pragma once

#include "compiler/tensorlib/views.h"

// The row-major positions at which a bool tensor is true, as a vector whose extent the data decide.
Tensor *true_positions(Tensor *mask);

// A copy of `initial` in which each update is combined with the element at `target`, a formula over
// the updates' index. Updates may share a target only along the axes `in_turn`, taken in order.
Tensor *scatter(Op combine, Tensor *initial, Dims target, Tensor *updates, AxisSet in_turn);
