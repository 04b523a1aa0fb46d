// Shorthands for the constructors in simplify.c, so that formulas read as formulas.
#include "compiler/ir/expr.h"

#define BINARY(name, op)                                                                           \
    Expr *name(Expr *a, Expr *b) {                                                                 \
        return binary(op, a, b);                                                                   \
    }

BINARY(add, OP_ADD)
BINARY(sub, OP_SUB)
BINARY(mul, OP_MUL)
BINARY(divide, OP_DIV)
BINARY(modulo, OP_MOD)
BINARY(minimum, OP_MIN)
BINARY(maximum, OP_MAX)
BINARY(less, OP_LESS)
BINARY(at_most, OP_AT_MOST)
BINARY(equal, OP_EQUAL)
BINARY(both, OP_AND)
BINARY(either, OP_OR)

Expr *negate(Expr *a) {
    return unary(OP_NEGATE, a);
}

Expr *invert(Expr *a) {
    return unary(OP_NOT, a);
}

Expr *differ(Expr *a, Expr *b) {
    return invert(equal(a, b));
}

Expr *plus(Expr *a, int64_t n) {
    return add(a, cast(a->type, integer(n)));
}

Expr *times(Expr *a, int64_t n) {
    return mul(a, cast(a->type, integer(n)));
}

Expr *ceil_divide(Expr *a, Expr *b) {
    return divide(plus(add(a, b), -1), b);
}

Expr *clamp(Expr *x, Expr *low, Expr *high) {
    return minimum(maximum(x, low), high);
}

Expr *within(Expr *index, Expr *extent) {
    return both(at_most(like(index, 0), index), less(index, extent));
}
