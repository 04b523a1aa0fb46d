// Reads a sliding window from the attributes of a convolution or a pool.
#pragma once

#include "compiler/onnx/lower/operator.h"
#include "compiler/tensorlib/window.h"

// One positive number for each spatial axis; all 1 if the attribute is absent.
Dims spatial_attribute(const Call *call, const char *name, int rank);

// `input` is the whole shape, with its batch and channels.
Window read_window(const Call *call, Dims input, Dims kernel);

// The window that a transposed operator undoes: `output` is the whole shape that the operator is
// given, and the window's `input` is what it makes.
Window read_transposed_window(const Call *call, Dims output, Dims kernel);
