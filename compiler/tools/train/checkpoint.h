// Reads what a training bundle has saved, and puts it back into the model.
#pragma once

#include "compiler/onnx/write/rewrite.h"
#include "compiler/support/json.h"

typedef struct {
    const char *path;
    const Json *metadata;
    Tensors tensors; // float32 literals, with their names
    Table by_name;
} Checkpoint;

// Fails unless the file is whole, and was made from this model.
Checkpoint read_checkpoint(const char *path, Model *model);

// The --shards of the run that left this file; 0 if `path` is NULL, or cannot be read.
int64_t saved_shards(const char *path);

// Where the trained model goes, and in which form.
typedef struct {
    const char *path;
    bool is_for_inference;
} Destination;

// Where the external data of a trained model go.
const char *data_path(const char *path);

// Fails if the folder's disk has less room than `path` needs.
void expect_room(const char *path, int64_t bytes);

// Fails early if the trained model could not be written there, or would destroy its sources.
void expect_writable(Model *model, Destination destination);

// The model and its external data appear together or not at all. Returns their bytes.
int64_t write_model_files(RewrittenModel files, const char *path);

// Writes the model with the checkpoint's values, and returns how many initializers have them.
int write_trained_model(Model *model, const Checkpoint *checkpoint, Destination destination);
