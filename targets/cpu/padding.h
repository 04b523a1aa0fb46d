// The guards of a window's loads, which are tested as seldom as their axes allow.
#pragma once

#include "targets/lower/loops.h"

bool changes_nothing(const Job *job, const Expr *term); // if it is accumulated

// Takes out of the term the padding conditions that ignore the given axes, and returns them.
Expr *factor_out_padding(const Job *job, Expr **term, unsigned unrolled_axes);

// Opens the loops over the first `count` reduction axes, for the taps at which `is_needed` holds.
// Where that is only a bound on a tap, as for the bins of a region, the loop stops there.
// Returns how many need an `end`.
int begin_taps(const Job *job, int count, AxisValues *at, Expr *is_needed);

// Adds `taps` of the terms to each sum.
// If only a run knows where the padding is, most tiles still have none, and need no guards.
void add_terms(const Job *job, Expr *const *sums, Exprs terms, int taps);
