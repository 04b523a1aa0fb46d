// --shape, which stands in for an input's declaration where that is missing or too strict.
#pragma once

#include "compiler/onnx/read/model.h"

// Each of `shapes` is INPUT=AXES. It changes the model in memory, and may be repeated.
void declare_input_shapes(const Model *model, Strings shapes);
