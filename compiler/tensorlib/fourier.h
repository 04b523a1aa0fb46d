// The discrete Fourier transform, in O(n log n) for every length.
#pragma once

#include "compiler/tensorlib/views.h"

// The cosine of `part / whole` of a turn. The angle is reduced in integers, so the result is as
// accurate for any part, and exact at every quarter.
Expr *cosine_of_turns(Type type, Expr *part, Expr *whole);

// What the compiler computes itself may as well be computed in float64.
Type precision_for(Type type, Expr *length);

typedef struct {
    Expr *length;
    int direction;      // of rotation: -1 forwards, 1 for the inverse
    Expr *bins, *parts; // how many of each are wanted
} Transform;

// Transforms the last axis but one, unscaled. Samples that it lacks are zero. The last axis holds
// the real part, and the imaginary part if there is one.
Tensor *fourier_transform(Tensor *x, Transform transform);
