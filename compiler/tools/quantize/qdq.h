// Writes the rounded layers into a copy of the model, with QuantizeLinear and DequantizeLinear.
#pragma once

#include "compiler/tools/quantize/calibration.h"

Model *quantized_model(const Model *model, Layers layers, const Calibration *calibration);

// It has one more input, LAYER_INPUT: the position of the only layer that is quantised in a run.
Model *switched_model(const Model *model, Layers layers, const Calibration *calibration);
