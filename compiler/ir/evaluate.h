// Computes constant tensors at compile time.
#pragma once

#include "compiler/ir/graph.h"

// The row-major values of a tensor that `is_constant`, computed when they are first asked for.
const void *tensor_data(Tensor *tensor);

double evaluation_steps(const Node *node);

// Whether a tensor is a constant whose values may be asked for while the model is still being read.
bool is_quick_to_evaluate(Tensor *tensor);
