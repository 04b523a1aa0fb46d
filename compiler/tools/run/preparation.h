// What the commands that run a model do first: compile it, and read its inputs.
#pragma once

#include "compiler/pipeline.h"
#include "compiler/tools/run/input_files.h"
#include "compiler/tools/run/runner.h"

typedef struct {
    const char *data_folder;      // or NULL
    Strings input_files;          // NAME=FILE
    Strings driver_flags;         // passed on to the bench driver
    const char *launcher_options; // for mpirun
} RunOptions;

// Adds to the options' `fed_inputs` each input whose file holds something other than its default.
// One that only repeats it stays a constant, as the weights in old test data should.
void feed_given_inputs(CompileOptions *options, Model *model, InputFiles files);

// One name for every build lets them all share the runtime's cached objects.
Compiled compile_to_run(Model *model, CompileOptions options);

// For a model that is split among processes, the runner starts an MPI job.
Runner build_runner_for(const Bundle *bundle, const RunOptions *run);

const Graph *graph_of(Compiled compiled);

// One entry for each input port: from its file, or else its default, or else NULL.
Tensor **read_inputs(Compiled compiled, InputFiles files);

typedef struct {
    Compiled compiled;
    Tensor **inputs;
} PreparedRun;

// All of the above, for one set of inputs.
PreparedRun prepare_run(const char *model_path, CompileOptions options, const RunOptions *run);
