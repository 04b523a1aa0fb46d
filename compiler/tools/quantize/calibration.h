// Runs the float32 model on the examples, and rounds its layers to suit what they were given.
#pragma once

#include "compiler/tools/quantize/activations.h"
#include "compiler/tools/quantize/examples.h"
#include "compiler/tools/quantize/histogram.h"

typedef struct {
    WeightType type;
    ExampleProgram program; // the float32 model, with more outputs
    Table grids;            // for int8: the ByteGrid of each value that is sampled, by its name
    Table factors; // likewise, the literal that smooths a value before it is rounded, if any
} Calibration;

// Sets each layer's `rounded` and `rounded_bias`, or `stays_float` if its data cannot be
// calibrated.
Calibration calibrate(Model *model, Layers layers, WeightType type, const Examples *examples);
