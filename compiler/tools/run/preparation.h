// What the commands that run a model do first: compile it, and read its inputs.
#pragma once

#include "compiler/pipeline.h"

typedef struct {
    const char *data_folder; // or NULL
    Strings input_files;     // NAME=FILE
    Strings driver_flags;    // passed on to the bench driver
} RunOptions;

// One name for every build lets them all share the runtime's cached objects.
Compiled compile_to_run(const char *path, CompileOptions options);

const Graph *graph_of(Compiled compiled);

// One entry for each input port: from -i, or else from `folder` if there is one, or else NULL.
Tensor **read_inputs(const RunOptions *options, const Graph *graph, const char *folder);
