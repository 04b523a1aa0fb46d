// The rows of data that a layer multiplies by its matrix. A convolution's are its windows.
#pragma once

#include "compiler/tools/quantize/layers.h"

// At most `most` of them, from all over `data`, each filled up with zeros to `depth`.
Matrix sample_rows(const Layer *layer, const Tensor *data, int64_t most, int64_t depth);
