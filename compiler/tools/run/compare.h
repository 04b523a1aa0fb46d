// Judges outputs against expected ones. Types, shapes, integers, NaNs and infinities must match.
#pragma once

#include "compiler/ir/graph.h"

typedef struct {
    // The largest error may be this share of the largest expected magnitude...
    double of_largest;

    // ...or, if that is zero, each element's may be atol + rtol * |expected|.
    double rtol, atol;

    // Integers of up to 8 bits are quantised measures: they may be a step off, or as far as floats.
    bool forgives_rounding;
} Tolerance;

typedef struct {
    bool passes;
    const char *text;
    double error; // if it passes: the largest, over the largest expected magnitude
} Verdict;

Verdict compare_tensors(const Tensor *actual, const Tensor *expected, Tolerance tolerance);

// For the `width` ports of one input or output: the first verdict that fails, or
// else the worst.
Verdict compare_values(const Port *ports, int width, Tensor *const *actual, Tensor *const *expected,
                       Tolerance tolerance);
