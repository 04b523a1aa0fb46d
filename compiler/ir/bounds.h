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

// False means "not proved".
bool proves_nonnegative(Expr *e);
bool proves_at_most(Expr *a, Expr *b);
bool proves_less(Expr *a, Expr *b);
