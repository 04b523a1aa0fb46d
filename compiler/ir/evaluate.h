// Computes constant tensors at compile time.
#pragma once

#include "ir/graph.h"

// The row-major values of a tensor that `is_constant`, computed when they are first asked for.
const void *tensor_data(Tensor *tensor);
