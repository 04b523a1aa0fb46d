// What the command line asks for.
#pragma once

#include "compiler/tools/run/preparation.h"
#include "compiler/tools/train/checkpoint.h"
#include "compiler/tools/train/sizes.h"

typedef struct {
    Batching batching;
    bool counts_epochs, counts_steps;
    int processes; // 0 if it is not given
    enum { SYNC_STEP, SYNC_AVERAGE, SYNC_SERVER } sync;
    Destination trained;
    const char *checkpoint_path, *chart_path;
} TrainOptions;

typedef struct {
    const char *path;
    bool has_four_bits;
    const double *validation; // NULL for the default, as is the next
    const int *listed;
    Strings kept;
    const int *kept_count;
} QuantizeOptions;

typedef struct {
    const char *path; // of the model or the case
    CompileOptions compile;
    const char *tuning_path; // the parser reads it into `compile`
    const char *output_folder;
    bool amalgamates, builds_shared;
    const char *depfile;
    const char *old_weights_path, *new_weights_path;

    RunOptions run;
    TrainOptions train;
    QuantizeOptions quantize;

    const char *save_folder;
    bool saves_protobuf;

    bool compares_elements; // with `rtol` and `atol`, instead of the whole-model measure
    double rtol, atol;

    const char *new_tuning_path;
    double budget; // in seconds; 0 for the default

    bool prints_json, reads_declarations;
    const char *page_path, *profile_path;
} Options;

// Refuses flags that contradict each other.
void check_options(const Options *options);
