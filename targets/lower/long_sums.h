// Keeps float32 sums accurate however many terms they turn out to have.
#pragma once

#include "compiler/ir/stmt.h"

// Adding n terms in turn loses at most n / 2^25 of their sum. That is within the promised 2e-4 for
// LONG_SUM of them. A longer sum is carried into a second variable after every SUM_CHUNK.
enum { LONG_SUM = 6144, SUM_CHUNK = 2048 };

// Adds `sum` to `carried`, and leaves in `sum` what rounding kept out of that. For a vector,
// `carried` is the first of its lanes in an array.
void carry_sum(Code *code, Expr *carried, Expr *sum);

// Does so in every loop that may add too many terms to a variable that `is_sum`. `lanes` is the
// width of those that are vectors.
Stmts with_carried_sums(Stmts stmts, int lanes);
