// How far quantised outputs lie from those of float32.
#pragma once

#include "compiler/tools/quantize/qdq.h"

typedef struct {
    const char *name;
    bool is_float;
    double squared_errors, squares; // of floats
    // The rows of floats, along the last axis, and those whose largest element has moved. Or the
    // elements of another type, and those that have changed.
    int64_t choices, changed_choices;
    int64_t changed_shapes; // in so many runs, which count for nothing else
} OutputError;

typedef LIST(OutputError) OutputErrors;

// The root mean square of the error, over that of the expected values.
double relative_error(OutputError error);

// On the examples that were held out. `model` is the original.
OutputErrors measure_errors(const Model *model, Model *quantized, const Calibration *calibration);

// Sets each quantised layer's `cost`, and returns them from the costliest down.
Layers rank_layers(const Model *model, Layers layers, const Calibration *calibration);
