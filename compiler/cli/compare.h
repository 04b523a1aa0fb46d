// Judges outputs against expected ones. Types, shapes, integers, NaNs and infinities must match.
#pragma once

#include "ir/graph.h"

typedef struct {
    // The largest error may be this share of the largest expected magnitude...
    double of_largest;

    // ...or, if that is zero, each element's may be atol + rtol * |expected|.
    double rtol, atol;
} Tolerance;

typedef struct {
    bool passes;
    const char *text;
} Verdict;

Verdict compare_tensors(const Tensor *actual, const Tensor *expected, Tolerance tolerance);
