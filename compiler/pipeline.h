// From an ONNX file to a bundle.
#pragma once

#include "compiler/onnx/lower/import.h"
#include "compiler/passes/passes.h"
#include "compiler/split/split.h"
#include "compiler/training/training.h"
#include "targets/bundle/bundle.h"

typedef struct {
    const char *name;
    bool targets_opencl, is_freestanding;
    const char *isa; // one set, a family or a list; NULL for the best of this machine
    int cores;       // that tasks are sized for; 0 for a mix
    DimBounds bounds;
    int assumed_opset;    // 0 for none
    Strings fed_inputs;   // they stay inputs, even if they have a default
    Strings input_shapes; // each is INPUT=AXES
    WeightsHome weights;
    bool is_updatable;
    Strings flags; // that shape the code, as the user gave them; for an updatable bundle's file
    Strings state_pairs; // each is INPUT=OUTPUT
    bool pairs_caches;
    WeightType weight_type;
    bool halves_activations, allows_bfloat16;
    bool is_unoptimized, avoids_winograd, skips_validation;
    TrainingOptions training; // without a loss, the bundle only runs the model
    SplitOptions split;
    struct Tuning *tuning;    // NULL for none
    const char *dumped_stage; // printed to standard output; NULL for none
} CompileOptions;

bool targets_webassembly(const CompileOptions *options); // with an ES module

typedef struct {
    Model *model;
    Bundle *bundle;
    int node_count;
    double tolerance; // the accuracy promised for a model of this precision
} Compiled;

// The names that --dump takes, in order.
Strings dump_names(void);

Compiled compile(Model *model, const CompileOptions *options);
Compiled compile_model(Model *model, const CompileOptions *options); // failures name no file

bool has_several_sets(const CompileOptions *options); // of instructions, for the CPU

// The first stage alone.
Graph *import_with_state(Model *model, const CompileOptions *options);

// Of a bundle that is given no --name.
const char *default_name(const char *model_path, const CompileOptions *options);
