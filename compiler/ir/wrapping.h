// Keeps a model's int64 arithmetic apart from index arithmetic.
//
// Indices and sizes describe memory that exists, so the simplifier assumes that arithmetic on them
// never overflows. A model's own arithmetic wraps. It starts out as a formula of loads, for which
// nothing is assumed; but once a Range or a Shape has been inlined, it looks like an index. So
// wherever that inlining could hide an overflow, the operands are marked with `as_data`.
#pragma once

#include "compiler/ir/expr.h"

// What a model's arithmetic is wanted for.
typedef enum {
    FOR_VALUES, // nothing is assumed
    FOR_SIZES,  // a product of open sizes is taken to be a number of elements, so that it cancels
} Purpose;

// Whether `result`, which is what the simplifier made of a model's operation on `args`, may wrap
// in a part that the simplifier takes for an index.
bool hides_overflow(Expr *result, Exprs args, Purpose purpose);

// As `expr_rebuild`, whose purpose is FOR_VALUES.
Expr *expr_rebuild_for(Purpose purpose, Expr *e, Expr **args);

// `start + index * step`, where the model chose the start and the step.
Expr *progression(Expr *start, Expr *index, Expr *step);
