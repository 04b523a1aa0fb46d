// What a model holds, as far as that can be told without lowering it.
#pragma once

#include "compiler/onnx/read/model.h"

typedef struct {
    const char *name;
    int64_t count;
    const Onnx__NodeProto *first;
    bool is_supported;
} OperatorUse;

// Nodes in subgraphs count, and those of a function count once for each call.
typedef struct {
    LIST(OperatorUse *) operators; // the most frequent first
    int64_t node_count;
    double parameters, parameter_bytes; // of the initializers and the tensors in attributes
    Strings data_files;                 // that hold external data, as the model names them
} Inventory;

Inventory take_inventory(const Model *model);

// Any type that a model may declare, supported or not.
typedef struct {
    const char *name;                    // "float32", "sequence(int64)", "unknown"
    const Onnx__TensorShapeProto *shape; // of the innermost tensor; NULL if it is not given
} TypeDescription;

TypeDescription describe_type(const Onnx__TypeProto *type);
