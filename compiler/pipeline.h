// From an ONNX file to a bundle.
#pragma once

#include "bundle/bundle.h"
#include "onnx/import.h"

typedef struct {
    const char *name;
    bool targets_opencl;
    const char *isa; // NULL for the best of this machine
    DimBounds bounds;
    WeightsHome weights;
    bool is_unoptimized, avoids_winograd, skips_validation;
    const char *dumped_stage; // printed to standard output; NULL for none
} CompileOptions;

typedef struct {
    Bundle *bundle;
    int node_count;
    double tolerance; // the accuracy promised for a model of this precision
} Compiled;

// The names that --dump takes, in order; the last entry is NULL.
extern const char *const stage_names[];

Compiled compile(const char *model_path, const CompileOptions *options);

// Parses the generated C and OpenCL C with libclang. Any diagnostic is a bug in dnnc.
void validate_bundle(const Bundle *bundle);
