// A model's file with other values for some initializers, and all else as it was.
#pragma once

#include "compiler/onnx/read/model.h"

typedef struct {
    Pieces model;
    Pieces data; // none unless the model has external data
} RewrittenModel;

typedef struct {
    Table values;          // Bytes, as raw data, by the names of the main graph's initializers
    const char *data_name; // the one file to which all external data move, changed or not
    bool ends_training;    // takes BatchNormalization and Dropout out of training mode
} ModelChanges;

RewrittenModel rewrite_model(Model *model, ModelChanges changes);
