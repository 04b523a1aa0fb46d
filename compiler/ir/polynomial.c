#include "compiler/ir/polynomial.h"

#include "compiler/ir/bounds.h"
#include "runtime/core/bundle_scalar.h"

#include <stdlib.h>

// Products of sums are left unexpanded past this size, so that the normal form cannot explode.
enum { MAX_TERMS = 64, MAX_FACTORS = 16 };

static int64_t wrapping_mul(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static Expr *raw(Op op, Expr *a, Expr *b) {
    return expr_make(op, TYPE_I64, 2, (Expr *[]){a, b});
}

static void append_terms(Terms *terms, Expr *e, int64_t scale) {
    if (e->op == OP_ADD) {
        append_terms(terms, e->args[0], scale);
        append_terms(terms, e->args[1], scale);
    } else if (e->op == OP_MUL && is_constant(e->args[1])) {
        PUSH(*terms, (Term){wrapping_mul(e->args[1]->lo, scale), e->args[0]});
    } else if (!is_constant(e)) {
        PUSH(*terms, (Term){scale, e});
    } else if (e->lo) {
        PUSH(*terms, (Term){wrapping_mul(e->lo, scale), integer(1)});
    }
}

Terms terms_of(Expr *e) {
    Terms terms = {0};
    append_terms(&terms, e, 1);
    return terms;
}

Exprs factors_of(Expr *product) {
    Exprs factors = product->op == OP_MUL ? factors_of(product->args[0]) : (Exprs){0};
    if (!is_constant(product))
        PUSH(factors, product->op == OP_MUL ? product->args[1] : product);
    return factors;
}

static int compare_factors(const void *a, const void *b) {
    return (*(Expr *const *)a)->id - (*(Expr *const *)b)->id;
}

static Expr *product_of(Exprs factors) {
    if (!factors.count)
        return integer(1);
    qsort(factors.at, (size_t)factors.count, sizeof(Expr *), compare_factors);
    Expr *product = factors.at[0];
    for (int i = 1; i < factors.count; i++)
        product = raw(OP_MUL, product, factors.at[i]);
    return product;
}

Expr *term_value(Term term) {
    if (is_constant(term.product))
        return integer(term.coefficient);
    return term.coefficient == 1 ? term.product
                                 : raw(OP_MUL, term.product, integer(term.coefficient));
}

// The constant term comes last.
static int compare_terms(const void *a, const void *b) {
    const Expr *x = ((const Term *)a)->product;
    const Expr *y = ((const Term *)b)->product;
    return is_constant(x) != is_constant(y) ? is_constant(x) - is_constant(y) : x->id - y->id;
}

static Terms gather_like_terms(Terms terms) {
    if (terms.count > 1)
        qsort(terms.at, (size_t)terms.count, sizeof(Term), compare_terms);
    int kept = 0;
    FOR_EACH (term, terms) {
        if (kept && terms.at[kept - 1].product == term.product)
            term.coefficient =
                (int64_t)((uint64_t)term.coefficient + (uint64_t)terms.at[--kept].coefficient);
        if (term.coefficient)
            terms.at[kept++] = term;
    }
    terms.count = kept;
    return terms;
}

static Expr *plain_sum(Terms terms) {
    terms = gather_like_terms(terms);
    Expr *sum = terms.count ? term_value(terms.at[0]) : integer(0);
    for (int i = 1; i < terms.count; i++)
        sum = raw(OP_ADD, sum, term_value(terms.at[i]));
    return sum;
}

static void append_product(Terms *terms, Expr *a, Expr *b, int64_t scale) {
    Terms left = terms_of(a);
    Terms right = terms_of(b);
    FOR_EACH (x, left)
        FOR_EACH (y, right) {
            Exprs factors = factors_of(x.product);
            Exprs more = factors_of(y.product);
            FOR_EACH (factor, more)
                PUSH(factors, factor);
            int64_t coefficient = wrapping_mul(wrapping_mul(x.coefficient, y.coefficient), scale);
            PUSH(*terms, (Term){coefficient, product_of(factors)});
        }
}

// `product` with the factors of `divisor` taken out, or NULL if it lacks one.
static Expr *without_factors(Expr *product, Expr *divisor) {
    Exprs have = factors_of(product);
    Exprs remove = factors_of(divisor);
    Exprs left = {0};
    int removed = 0;
    FOR_EACH (factor, have) {
        if (removed < remove.count && factor == remove.at[removed])
            removed++;
        else
            PUSH(left, factor);
    }
    return removed == remove.count ? product_of(left) : NULL;
}

static int count_divisions(Terms terms) {
    int count = 0;
    FOR_EACH (term, terms) {
        for (const Expr *rest = term.product;; rest = rest->args[0]) {
            const Expr *factor = rest->op == OP_MUL ? rest->args[1] : rest;
            count += factor->op == OP_DIV || factor->op == OP_MOD;
            if (rest->op != OP_MUL)
                break;
        }
    }
    return count;
}

// Tries x % d = x - x / d * d on one term, which pays if the sum also holds x / d * d.
static bool recombine(Terms *terms, int position, Expr *remainder) {
    Term term = terms->at[position];
    Expr *x = remainder->args[0];
    Expr *d = remainder->args[1];
    Expr *cofactor = without_factors(term.product, remainder);
    Terms candidate = {0};
    FOR_EACH (other, *terms)
        if (other_index != position)
            PUSH(candidate, other);
    Terms multiple = {0};
    Expr *quotient = polynomial_div(x, d);
    append_product(&multiple, quotient, d, 1);
    append_product(&candidate, plain_sum(multiple), cofactor, wrapping_mul(term.coefficient, -1));
    append_product(&candidate, x, cofactor, term.coefficient);
    candidate = gather_like_terms(candidate);
    if (count_divisions(candidate) >= count_divisions(*terms) ||
        (quotient->op == OP_DIV && expr_contains(plain_sum(candidate), quotient)))
        return false;
    *terms = candidate;
    return true;
}

static bool recombine_any(Terms *terms) {
    if (count_divisions(*terms) < 2)
        return false;
    FOR_EACH (term, *terms) {
        Exprs factors = factors_of(term.product);
        FOR_EACH (factor, factors)
            if (factor->op == OP_MOD && !(factor->flags & HAS_DATA) &&
                recombine(terms, term_index, factor))
                return true;
    }
    return false;
}

static Expr *sum_of(Terms terms) {
    terms = gather_like_terms(terms);
    while (recombine_any(&terms))
        continue;
    return plain_sum(terms);
}

Expr *polynomial_add(Expr *a, Expr *b, int64_t b_scale) {
    Terms terms = terms_of(a);
    append_terms(&terms, b, b_scale);
    return sum_of(terms);
}

// An operand that the normal form treats as a single factor.
static Expr *sealed(Expr *e) {
    return expr_make(OP_BITCAST, TYPE_I64, 1, &e);
}

static int degree(Terms terms) {
    int most = 0;
    FOR_EACH (term, terms)
        most = MAX(most, factors_of(term.product).count);
    return most;
}

Expr *polynomial_mul(Expr *a, Expr *b) {
    Terms terms = {0};
    if (is_constant(a) || is_constant(b)) {
        append_terms(&terms, is_constant(a) ? b : a, is_constant(a) ? a->lo : b->lo);
        return plain_sum(terms);
    }
    Terms left = terms_of(a);
    Terms right = terms_of(b);
    bool too_large = (MIN(left.count, right.count) > 1 && left.count * right.count > MAX_TERMS) ||
                     degree(left) + degree(right) > MAX_FACTORS;
    append_product(&terms, too_large ? sealed(a) : a, too_large ? sealed(b) : b, 1);
    return sum_of(terms);
}

typedef struct {
    Expr *quotient, *rest;
} Split;

// The polynomials agree modulo 2^64. With data in them, a part may wrap where the whole does not.
static bool is_exact_split(Split split, Expr *d) {
    return !((split.quotient->flags | split.rest->flags) & HAS_WRAP) &&
           magnitude_of(split.quotient) * magnitude_of(d) + magnitude_of(split.rest) <
               SAFE_MAGNITUDE;
}

// Writes a as quotient * d + rest, taking the terms that d plainly divides.
static Split split_multiples(Expr *a, Expr *d) {
    Terms divisor = terms_of(d);
    Terms terms = terms_of(a);
    // A term of lower degree would also divide the multiples of the divisor's other terms.
    Term leading = divisor.at[0];
    FOR_EACH (term, divisor)
        if (factors_of(term.product).count > factors_of(leading.product).count)
            leading = term;
    Terms quotient = {0};
    FOR_EACH (term, terms) {
        Expr *cofactor = without_factors(term.product, leading.product);
        if (cofactor && floor_mod(term.coefficient, leading.coefficient) == 0)
            PUSH(quotient, (Term){floor_div(term.coefficient, leading.coefficient), cofactor});
        else if (is_constant(d) && is_constant(term.product) && term.coefficient > d->lo)
            PUSH(quotient, (Term){term.coefficient / d->lo, term.product});
    }
    Expr *whole = plain_sum(quotient);
    Terms rest = terms_of(a);
    append_product(&rest, whole, d, -1);
    rest = gather_like_terms(rest);
    if (rest.count > terms.count)
        return (Split){integer(0), a};
    Split split = {whole, plain_sum(rest)};
    return !((a->flags | d->flags) & HAS_DATA) || is_exact_split(split, d) ? split
                                                                           : (Split){integer(0), a};
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    return b ? greatest_common_divisor(b, floor_mod(a, b)) : a;
}

// Finds a factor of the constant d that splits a with no carry: a = quotient * factor + rest, and
// 0 <= rest < factor. Returns 0 if there is none.
static int64_t find_inner_factor(Expr *a, int64_t d, Split *split) {
    Terms terms = terms_of(a);
    FOR_EACH (term, terms) {
        int64_t factor = greatest_common_divisor(term.coefficient, d);
        if (factor <= 1 || factor == d || is_constant(term.product))
            continue;
        *split = split_multiples(a, integer(factor));
        if (split->rest->lo >= 0 && split->rest->hi < factor)
            return factor;
    }
    return 0;
}

static bool can_reason_about_division(const Expr *a, const Expr *d) {
    return !((a->flags | d->flags) & HAS_WRAP) && d->hi > 0 &&
           (d->lo >= 0 || !(d->flags & HAS_DATA));
}

static bool is_below(Expr *a, Expr *d) {
    return proves_nonnegative(a) && proves_less(a, d);
}

// Whether x / inner / d is x / (inner * d). Open sizes that divide an index have a product that
// fits.
static bool can_join_divisors(const Expr *quotient, const Expr *d) {
    const Expr *inner = quotient->args[1];
    if (inner->lo < 0 || d->lo < 0)
        return false;
    bool are_sizes =
        !((quotient->flags | d->flags) & HAS_DATA) && MAX(inner->lo, d->lo) <= MAX_EXTENT;
    return are_sizes || magnitude_of(inner) * magnitude_of(d) < SAFE_MAGNITUDE;
}

Expr *polynomial_div(Expr *a, Expr *d) {
    if (!can_reason_about_division(a, d))
        return raw(OP_DIV, a, d);
    Split split = split_multiples(a, d);
    Expr *rest = split.rest;
    if (is_value(rest, 0) || is_below(rest, d))
        return split.quotient;
    Split inner;
    int64_t factor = is_constant(d) ? find_inner_factor(rest, d->lo, &inner) : 0;
    if (factor)
        return add(split.quotient, divide(inner.quotient, integer(d->lo / factor)));
    if (rest->op == OP_DIV && can_join_divisors(rest, d))
        return add(split.quotient, divide(rest->args[0], mul(rest->args[1], d)));
    return add(split.quotient, raw(OP_DIV, rest, d));
}

Expr *polynomial_mod(Expr *a, Expr *d) {
    if (!can_reason_about_division(a, d))
        return raw(OP_MOD, a, d);
    Expr *rest = split_multiples(a, d).rest;
    if (is_value(rest, 0) || is_below(rest, d))
        return rest;
    if (!is_constant(d))
        return raw(OP_MOD, rest, d);
    Split inner;
    int64_t factor = find_inner_factor(rest, d->lo, &inner);
    if (factor)
        return add(times(modulo(inner.quotient, integer(d->lo / factor)), factor), inner.rest);
    if (rest->op == OP_MOD && is_constant(rest->args[1]) && rest->args[1]->lo > 0 &&
        rest->args[1]->lo % d->lo == 0)
        return modulo(rest->args[0], d);
    if (floor_div(rest->lo, d->lo) == floor_div(rest->hi, d->lo))
        return sub(rest, times(d, floor_div(rest->lo, d->lo)));
    return raw(OP_MOD, rest, d);
}

Expr *stride_of(Expr *e, Expr *variable) {
    Terms terms = terms_of(e);
    Terms stride = {0};
    FOR_EACH (term, terms) {
        if (!expr_contains(term.product, variable))
            continue;
        Expr *cofactor = without_factors(term.product, variable);
        if (!cofactor || expr_contains(cofactor, variable))
            return NULL;
        PUSH(stride, (Term){term.coefficient, cofactor});
    }
    return plain_sum(stride);
}

Expr *terms_without_axes(Expr *e, unsigned axes) {
    Terms terms = terms_of(e);
    Terms kept = {0};
    FOR_EACH (term, terms)
        if (!(term.product->axes & axes) && !is_constant(term.product))
            PUSH(kept, term);
    return plain_sum(kept);
}
