// Turns an ONNX model into a graph of primitives.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/onnx/read/model.h"

// Pins or bounds an input dimension, which is named by its label or as INPUT:AXIS.
typedef struct {
    const char *name;
    int64_t lo, hi;
    bool is_for_a_run; // so a pinned length of a cache only says how full it starts
} DimBound;

typedef LIST(DimBound) DimBounds;

Graph *import_model(Model *model, DimBounds bounds);
