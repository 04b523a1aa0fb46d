// What `dnnc quantize` says of its work, as text or as JSON.
#pragma once

#include "compiler/support/json.h"
#include "compiler/tools/quantize/errors.h"

typedef struct {
    const char *path;
    int64_t bytes;
    const Examples *examples;
    WeightType type;
    Layers layers;
    Layers ranked; // none if that was not asked for
    int listed;    // how many of those the text shows
    OutputErrors errors;
} Quantization;

const char *describe_quantization(const Quantization *it);
Json *quantization_report(const Quantization *it);
