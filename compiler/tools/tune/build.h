// One build of the model with certain choices: made, checked and timed, each in a job.
#pragma once

#include "compiler/plan/tuning.h"
#include "compiler/tools/run/preparation.h"
#include "compiler/tools/tune/job.h"

typedef struct {
    const char *key;
    Candidate choice;
} Change;

typedef LIST(Change) Changes;

// A launch.
typedef struct {
    const char *name;
    const char *fingerprint; // of its kernel's text
    // How many nodes the steps up to here compute. Builds fuse the same sequence of nodes in
    // different ways, so where two agree on an end, they have done the same work. -1 for a step
    // that not every build has: one that ends by packing data, or a variant for other sizes.
    int end;
    LIST(Decision) decisions;
    double ms; // as last measured
} Step;

typedef struct {
    const char *folder;
    Strings command;
    LIST(Step) steps; // of the set of kernels that the device runs
    double ms;        // as last measured
} Build;

typedef struct {
    const char *model_path;
    CompileOptions compile;
    RunOptions run;
    Workshop workshop;
    int build_count;

    // These come from the untuned build.
    Build *untuned;
    bool seeds_smallest_sizes; // since the model does not run at the planned ones
    const char *device;
    const char *schedules; // NULL for the CPU target
    double patience;       // the seconds after which a job is taken to hang

    double build_seconds, timing_seconds; // of the latest jobs
} Laboratory;

typedef struct {
    double ms;
    double *step_ms;
} Timing;

// Builds and times the model without tuning, and keeps its outputs to check the others against.
JobResult make_untuned_build(Laboratory *lab);

// Fails as FAILURE_BUG if the outputs differ. Only a build that `may_be_kept` is validated, and
// lists its decisions.
JobResult make_build(Laboratory *lab, Tuning *tuning, Changes changes, bool may_be_kept,
                     Build **build);

JobResult time_build(Laboratory *lab, Build *build, Timing *timing);

void discard_build(const Laboratory *lab, const Build *build);
