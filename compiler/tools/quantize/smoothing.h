// A product's data have one scale for all channels, and a transformer has a few channels that dwarf
// the others. As in SmoothQuant (arXiv 2211.10438), those are made smaller before they are rounded,
// and their weights larger.
#pragma once

#include "compiler/tools/quantize/activations.h"
#include "compiler/tools/quantize/examples.h"

// Changes the layers' matrices. Returns, by a value's name, the literal that is to multiply it.
// `program` must have each layer's data among its outputs.
Table smooth_layers(Layers layers, const Activations *activations, const ExampleProgram *program);

// A copy of `data`, times those factors along its last axis.
const Tensor *smoothed(const Tensor *data, const float *factors);
