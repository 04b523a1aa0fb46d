// A gradient that a builder states itself. Few need to, since the primitives have rules of their
// own. It is for programs, which have none, and for results whose gradient has a shorter formula
// than their steps would give.
#pragma once

#include "compiler/ir/build.h"

typedef struct Derivative Derivative;

// Builds the gradient of the derivative's input from that of its result.
typedef Tensor *GradientRule(const Derivative *it, Tensor *result, Tensor *gradient);

// A branch or a loop is copied for its backward pass, and all of this with it. So a rule takes
// every tensor and size that it needs from here.
struct Derivative {
    GradientRule *rule; // NULL if no gradient passes
    Tensor *input;
    Expr *formula;
    Dims sizes;
};

#define NO_GRADIENT ((Derivative){0})

// Returns `result`, which must be new.
Tensor *with_derivative(Tensor *result, Derivative derivative);

// The same values, through which no gradient flows.
Tensor *stop_gradient(Tensor *tensor);
