// Turns an ONNX model into a graph of primitives.
#pragma once

#include "compiler/onnx/lower/lower.h"

// Pins or bounds an input dimension, which is named by its label or as INPUT:AXIS.
typedef struct {
    const char *name;
    int64_t lo, hi;
    bool is_for_a_run; // so a pinned length of a cache only says how full it starts
} DimBound;

typedef LIST(DimBound) DimBounds;

Graph *import_model(Model *model, DimBounds bounds);

// Its three parts, for a graph that holds the model more than once. The first defines the inputs
// and initializers in `scope`, and the others work in the current region.
Graph *begin_import(Scope *scope, DimBounds bounds);
void lower_outputs(Scope *scope, Ports *outputs);
void make_outputs(Ports outputs); // replaces their tensors with copies in the caller's memory
