// What an ONNX name stands for. The graph knows only tensors, so other values are made of them.
#pragma once

#include "ir/graph.h"

// A row of `shapes` is an element's rank, then its extents, padded with ones.
enum { SHAPE_ROW = 1 + MAX_RANK };

typedef struct {
    Tensor *tensor;  // the value; for a sequence, all its elements, flattened, one after another
    Tensor *shapes;  // only for a sequence: int64[count, SHAPE_ROW]
    Tensor *present; // only for an optional: a bool scalar
    Strings labels;  // names for the last axis, if it came from a map
} Value;

typedef LIST(Value *) Values;

Value *tensor_value(Tensor *tensor);

// Appends one port for each tensor of the value, in the order that the generated API promises.
void append_ports(Ports *ports, const char *name, const Value *value);
