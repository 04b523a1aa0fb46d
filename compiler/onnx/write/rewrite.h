// A model's file with other values for some initializers, and all else as it was.
#pragma once

#include "compiler/onnx/read/model.h"

typedef struct {
    Pieces model;
    Pieces data; // none unless the model has external data
} RewrittenModel;

// `values` has Bytes, as raw data, by the names of initializers of the main graph. All external
// data, changed or not, move to one file, which the model calls `data_name`.
RewrittenModel rewrite_model(Model *model, const Table *values, const char *data_name);
