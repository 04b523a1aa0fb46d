// The normal form of int64 arithmetic: a sorted sum of monomials, whose factors are whatever is
// not a sum or a product. It lets a reshape's divisions cancel against the strides around them.
#pragma once

#include "compiler/ir/expr.h"

// A coefficient times a sorted product of factors. The constant term's `product` is 1.
typedef struct {
    int64_t coefficient;
    Expr *product;
} Term;

typedef LIST(Term) Terms;

Terms terms_of(Expr *e);
Exprs factors_of(Expr *product);
Expr *term_value(Term term);

Expr *polynomial_add(Expr *a, Expr *b, int64_t b_scale);
Expr *polynomial_mul(Expr *a, Expr *b);
Expr *polynomial_div(Expr *a, Expr *d);
Expr *polynomial_mod(Expr *a, Expr *d);

// Writes `e` as stride * variable + rest, and returns the stride; or NULL if that is impossible.
Expr *stride_of(Expr *e, Expr *variable);

// The sum of the terms that depend on none of these axes, the constant term aside.
Expr *terms_without_axes(Expr *e, unsigned axes);
