// Decides which values become 8-bit codes: the data of each quantised layer, and what lies between
// two such layers if only simple steps do. All else stays float32, as a transformer's norms,
// attention and residual sums need to.
#pragma once

#include "compiler/tools/quantize/layers.h"

typedef struct {
    Table ranges;       // a quantised value's name -> the name of the value whose range it takes
    Table readers;      // the nodes that read the codes, and not the float32 value
    Strings sampled;    // the values whose ranges are taken
    Table after_layers; // the names of those that a layer gives, or simple steps after one
} Activations;

Activations choose_activations(const Model *model, Layers layers);
