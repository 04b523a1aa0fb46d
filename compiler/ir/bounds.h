// Symbolic interval arithmetic on int64 expressions. It proves comparisons, sizes the workspace
// and finds the part of a tensor that a block of a consumer reads.
#pragma once

#include "compiler/ir/expr.h"

typedef struct {
    Expr *lo, *hi; // both inclusive
} Interval;

// Bounds `e` in terms that are free of the variables with any of the `unwanted` flags. Such a
// variable takes its interval from `given`, if that is not NULL and has one, or else its own range.
Interval bounds_of(Expr *e, unsigned unwanted, const Table *given);

// The largest absolute value in an integer's range. Below SAFE_MAGNITUDE, an int64 has room for the
// rounding of such estimates.
double magnitude_of(const Expr *e);
#define SAFE_MAGNITUDE 0x1p62

// False means "not proved".
bool proves_nonnegative(Expr *e);
bool proves_at_most(Expr *a, Expr *b);
bool proves_less(Expr *a, Expr *b);
