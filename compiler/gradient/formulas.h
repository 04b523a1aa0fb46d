// The chain rule within one formula.
#pragma once

#include "compiler/ir/tensor.h"

typedef struct {
    Expr *load, *value;
    bool is_masked; // a choice may leave the load unused, and the value is then zero
} Partial;

typedef LIST(Partial) Partials;

// `seed` times the derivative of `formula`, for each of its loads from an `active` tensor. They are
// computed in the carrier of each type. `stored`, if not NULL, loads the formula's own value.
Partials partial_derivatives(Expr *formula, Expr *seed, Expr *stored, const Table *active);
