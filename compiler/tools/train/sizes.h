// Compiles a model for the examples that it will train on: sizes that never change are pinned,
// since that makes the best kernels.
#pragma once

#include "compiler/pipeline.h"
#include "compiler/tools/run/input_files.h"

typedef struct {
    const char *labels_path;    // or NULL
    int64_t batch, micro_batch; // 0 for the default
    int64_t shards;             // into which a batch is cut first; 0 for none
    double validation;
} Batching;

// Bounds what --dim has left open, and notes the shape of the labels.
void fit_to_examples(CompileOptions *options, const Model *model, InputFiles files,
                     Batching batching);

// For a run without files: pins the first axis of each input that leaves it open.
void pin_batch(CompileOptions *options, const Model *model, int64_t batch);
