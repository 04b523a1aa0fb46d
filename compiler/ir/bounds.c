#include "compiler/ir/bounds.h"

#include "compiler/ir/polynomial.h"

#include <math.h>

typedef struct {
    unsigned unwanted;
    const Table *given;
    Table done;
} Bounder;

static Interval bound(Bounder *bounder, Expr *e);

static Interval own_range(const Expr *e) {
    return (Interval){integer(e->lo), integer(e->hi)};
}

// Arithmetic on such a bound could overflow.
static bool is_huge(Interval interval) {
    const int64_t limit = (int64_t)1 << 40;
    return (is_constant(interval.lo) && interval.lo->lo < -limit) ||
           (is_constant(interval.hi) && interval.hi->lo > limit);
}

static double largest_coefficient(Expr *e) {
    double largest = 0;
    Terms terms = terms_of(e);
    FOR_EACH (term, terms)
        largest = MAX(largest, fabs((double)term.coefficient));
    return largest;
}

static bool would_overflow(Expr *a, Expr *b) {
    return largest_coefficient(a) * largest_coefficient(b) >= 0x1p57;
}

// Returns false if a bound would overflow.
static bool multiply_by(Interval *product, Interval range, bool may_be_negative) {
    Expr *left[] = {product->lo, product->hi, product->lo, product->hi};
    Expr *right[] = {range.lo, range.hi, range.hi, range.lo};
    Expr *corners[4];
    for (int i = 0; i < (may_be_negative ? 4 : 2); i++) {
        if (would_overflow(left[i], right[i]))
            return false;
        corners[i] = mul(left[i], right[i]);
    }
    *product = (Interval){corners[0], corners[1]};
    for (int i = 0; may_be_negative && i < 4; i++)
        *product = (Interval){minimum(product->lo, corners[i]), maximum(product->hi, corners[i])};
    return true;
}

static Interval bound_polynomial(Bounder *bounder, Expr *e) {
    Interval sum = {integer(0), integer(0)};
    Terms terms = terms_of(e);
    FOR_EACH (term, terms) {
        Interval product = {integer(1), integer(1)};
        Exprs factors = factors_of(term.product);
        bool varies = term.product->flags & bounder->unwanted;
        bool may_be_negative = false;
        FOR_EACH (factor, factors) {
            Interval range = bound(bounder, factor);
            may_be_negative = may_be_negative || (varies && factor->lo < 0);
            if (varies && is_huge(range))
                return own_range(e);
            if (!multiply_by(&product, range, may_be_negative && factor_index > 0))
                return own_range(e);
        }
        Expr *coefficient = integer(term.coefficient);
        if (!multiply_by(&product, (Interval){coefficient, coefficient}, false))
            return own_range(e);
        bool flips = term.coefficient < 0;
        sum = (Interval){add(sum.lo, flips ? product.hi : product.lo),
                         add(sum.hi, flips ? product.lo : product.hi)};
    }
    return sum;
}

static Interval bound_variable(Bounder *bounder, Expr *e) {
    const Interval *given = bounder->given ? table_get(bounder->given, e) : NULL;
    if (given)
        return *given;
    Expr *most = e->variable->most;
    return most ? (Interval){integer(e->lo), bound(bounder, most).hi} : own_range(e);
}

static Interval bound_division(Bounder *bounder, Expr *e) {
    Expr *divisor = e->args[1];
    if (divisor->lo < 0)
        return own_range(e);
    if (e->op == OP_MOD)
        return (Interval){integer(0), maximum(plus(bound(bounder, divisor).hi, -1), integer(0))};
    Interval a = bound(bounder, e->args[0]);
    if (is_huge(a) && !is_constant(divisor))
        return own_range(e); // a symbolic quotient would hide how large it is
    if (!(divisor->flags & bounder->unwanted))
        return (Interval){divide(a.lo, divisor), divide(a.hi, divisor)};
    return e->args[0]->lo < 0 ? own_range(e)
                              : (Interval){integer(0), divide(a.hi, integer(MAX(divisor->lo, 1)))};
}

static Interval bound_options(Bounder *bounder, Expr *e) {
    Interval all = bound(bounder, e->args[1]);
    for (int i = 2; i < e->count; i++) {
        Interval option = bound(bounder, e->args[i]);
        all = (Interval){minimum(all.lo, option.lo), maximum(all.hi, option.hi)};
    }
    return all;
}

static Interval bound_operation(Bounder *bounder, Expr *e) {
    if (e->flags & HAS_WRAP)
        return own_range(e);
    switch (e->op) {
    case OP_VARIABLE: return bound_variable(bounder, e);
    case OP_BITCAST:
        return e->args[0]->type == TYPE_I64 ? bound(bounder, e->args[0]) : own_range(e);
    case OP_ADD:
    case OP_MUL: return bound_polynomial(bounder, e);
    case OP_DIV:
    case OP_MOD: return bound_division(bounder, e);
    case OP_SELECT:
    case OP_PICK: return bound_options(bounder, e);
    case OP_MIN:
    case OP_MAX:
    case OP_SIZE_PRODUCT: {
        Interval a = bound(bounder, e->args[0]);
        Interval b = bound(bounder, e->args[1]);
        return (Interval){binary(e->op, a.lo, b.lo), binary(e->op, a.hi, b.hi)};
    }
    default: return own_range(e);
    }
}

static Interval bound(Bounder *bounder, Expr *e) {
    if (!(e->flags & bounder->unwanted))
        return (Interval){e, e};
    Interval *known = table_get(&bounder->done, e);
    if (!known) {
        known = NEW(Interval);
        *known = bound_operation(bounder, e);
        table_set(&bounder->done, e, known);
    }
    return *known;
}

Interval bounds_of(Expr *e, unsigned unwanted, const Table *given) {
    return bound(&(Bounder){unwanted, given, {0}}, e);
}

double magnitude_of(const Expr *e) {
    return MAX(-(double)e->lo, (double)e->hi);
}

// Splits on a lone minimum or maximum in a sum: one case suffices if it can only raise the sum.
static bool proves_by_cases(Expr *e, int depth) {
    if (e->lo >= 0 || e->hi < 0 || depth == 0)
        return e->lo >= 0;
    Terms terms = terms_of(e);
    FOR_EACH (term, terms) {
        Expr *extreme = term.product;
        if (extreme->op != OP_MIN && extreme->op != OP_MAX)
            continue;
        Expr *rest = sub(e, term_value(term));
        bool holds[2];
        for (int i = 0; i < 2; i++) {
            Expr *side = extreme->args[i];
            bool is_tame =
                side->lo > INT64_MIN / 4 && (!is_constant(side) || side->hi < INT64_MAX / 4);
            holds[i] =
                is_tame && proves_by_cases(add(rest, times(side, term.coefficient)), depth - 1);
        }
        bool one_suffices = (extreme->op == OP_MAX) == (term.coefficient > 0);
        return one_suffices ? holds[0] || holds[1] : holds[0] && holds[1];
    }
    return false;
}

bool proves_nonnegative(Expr *e) {
    enum { CASE_DEPTH = 3 };
    if (e->lo >= 0 || e->hi < 0 || e->flags & (HAS_WRAP | HAS_DATA))
        return e->lo >= 0;
    static const char key;
    Table *answers = session_singleton(&key, sizeof(Table));
    if (!table_get(answers, e)) {
        table_set(answers, e, boolean(false)); // a proof that needs itself fails
        bool holds = proves_by_cases(e, CASE_DEPTH) ||
                     (e->flags & HAS_COUNTER &&
                      proves_by_cases(bounds_of(e, HAS_COUNTER, NULL).lo, CASE_DEPTH));
        table_set(answers, e, boolean(holds));
    }
    return is_true(table_get(answers, e));
}

bool proves_at_most(Expr *a, Expr *b) {
    if (a->hi <= b->lo || a == b)
        return true;
    if (a->lo > b->hi || (a->flags | b->flags) & HAS_WRAP)
        return false;
    // The difference from a constant near the end of the range would wrap.
    const int64_t limit = INT64_MAX / 4;
    bool is_extreme = (is_constant(a) && (a->lo < -limit || a->lo > limit)) ||
                      (is_constant(b) && (b->lo < -limit || b->lo > limit));
    // So might that of data, and the wrap would not show if it were in a coefficient.
    if ((a->flags | b->flags) & HAS_DATA)
        is_extreme = magnitude_of(a) + magnitude_of(b) >= SAFE_MAGNITUDE;
    return !is_extreme && proves_nonnegative(sub(b, a));
}

bool proves_less(Expr *a, Expr *b) {
    if (a->hi < b->lo || a->lo >= b->hi)
        return a->hi < b->lo;
    Expr *next = plus(a, 1);
    return !((a->flags | next->flags) & HAS_WRAP) && proves_at_most(next, b);
}
