// Random formulas over data of every width, with values that wrap, saturate or are not numbers.
// What the simplifier makes of one must give what its operations give one at a time.
#include "unit.h"

#include "compiler/ir/expr.h"

#include <math.h>

SUITE(simplify_data);

enum { POINTS = 24, ROUNDS = 1500, STEPS = 60 };

static const Type types[] = {TYPE_U8,  TYPE_I8,  TYPE_I16, TYPE_I32, TYPE_U32,
                             TYPE_I64, TYPE_U64, TYPE_F32, TYPE_F64, TYPE_F16};

typedef struct {
    Expr *expr;
    Op op; // as it was written
    Expr *operands[2];
    Scalar at[POINTS];
} Sampled;

typedef struct {
    LIST(Sampled) samples;
    Table known; // the values of each variable and part
} Round;

#define ANY_OF(choices) (choices)[random_between(0, COUNT_OF(choices) - 1)]

static Scalar random_scalar(Type type) {
    static const double reals[] = {0, 1, -1, 0.5, 2.5, -128.5, 255, 3e9, -1e30, INFINITY, NAN};
    static const int64_t wholes[] = {0,   1,   -1,        2,         3,         -7,       127,
                                     128, 255, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    return is_float(type) ? scalar_cast(type, TYPE_F64, (Scalar){.real = ANY_OF(reals)})
                          : scalar_normalize(type, (Scalar){.whole = ANY_OF(wholes)});
}

static Sampled random_leaf(Round *round, Type type) {
    const bool is_fixed = random_between(0, 1);
    Sampled leaf = {0};
    for (int p = 0; p < POINTS; p++)
        leaf.at[p] = is_fixed && p ? leaf.at[0] : random_scalar(type);
    Variable description = {.kind = VARIABLE_SYMBOL, .type = type, .name = "x", .is_data = true};
    leaf.expr = is_fixed ? constant(type, leaf.at[0]) : new_variable(description);
    Scalar *values = NEW_ARRAY(Scalar, POINTS);
    for (int p = 0; p < POINTS; p++)
        values[p] = leaf.at[p];
    table_set(&round->known, leaf.expr, values);
    return leaf;
}

static Sampled random_operand(Round *round, Type type) {
    for (int tries = 0; tries < 12 && round->samples.count; tries++) {
        Sampled earlier = round->samples.at[random_between(0, round->samples.count - 1)];
        if (earlier.expr->type == type)
            return earlier;
    }
    return random_leaf(round, type);
}

static Sampled applied(Expr *simplified, Op op, const Sampled *a, const Sampled *b) {
    Sampled result = {simplified, op, {a->expr, b->expr}};
    for (int p = 0; p < POINTS; p++)
        result.at[p] =
            scalar_apply(op, simplified->type, a->expr->type, (Scalar[3]){a->at[p], b->at[p]});
    return result;
}

static bool is_ever_zero(const Sampled *x) {
    for (int p = 0; p < POINTS; p++)
        if (is_float(x->expr->type) ? x->at[p].real == 0 : x->at[p].whole == 0)
            return true;
    return false;
}

static Sampled random_choice(Round *round, Sampled a, Sampled b) {
    static const Op comparisons[] = {OP_LESS, OP_AT_MOST, OP_EQUAL};
    const Op op = ANY_OF(comparisons);
    const Sampled other = random_between(0, 1) ? b : random_operand(round, a.expr->type);
    Sampled condition = applied(binary(op, a.expr, other.expr), op, &a, &other);
    if (random_between(0, 1))
        condition = applied(invert(condition.expr), OP_NOT, &condition, &condition);
    Sampled result = {choose(condition.expr, a.expr, b.expr), OP_SELECT, {a.expr, b.expr}};
    for (int p = 0; p < POINTS; p++)
        result.at[p] = condition.at[p].whole ? a.at[p] : b.at[p];
    return result;
}

static Sampled random_step(Round *round, Sampled a) {
    static const Op ops[] = {OP_ADD, OP_SUB,  OP_MUL,  OP_DIV,  OP_MOD,   OP_MIN,
                             OP_MAX, OP_CAST, OP_CAST, OP_CAST, OP_SELECT};
    const Sampled b = random_operand(round, a.expr->type);
    // Arithmetic on a narrow float may keep more digits than it has, so it is only converted.
    Op op = is_narrow(a.expr->type) ? OP_CAST : ANY_OF(ops);
    if (op == OP_CAST) {
        Expr *converted = cast(ANY_OF(types), a.expr);
        return converted->type == a.expr->type ? a : applied(converted, op, &a, &a);
    }
    if (op == OP_SELECT)
        return random_choice(round, a, b);
    op = (op == OP_DIV || op == OP_MOD) && is_ever_zero(&b) ? OP_SUB : op;
    return applied(binary(op, a.expr, b.expr), op, &a, &b);
}

static const Scalar *values_of(const Expr *e, Table *known) {
    Scalar *values = table_get(known, e);
    if (values)
        return values;
    values = NEW_ARRAY(Scalar, POINTS);
    for (int p = 0; p < POINTS; p++) {
        Scalar args[3] = {0};
        for (int i = 0; i < e->count; i++)
            args[i] = values_of(e->args[i], known)[p];
        values[p] = is_constant(e)       ? e->value
                    : e->op == OP_SELECT ? args[args[0].whole ? 1 : 2]
                                         : scalar_apply(e->op, e->type, e->args[0]->type, args);
    }
    table_set(known, e, values);
    return values;
}

static void check(const Sampled *sampled, Table *known) {
    const Expr *e = sampled->expr;
    const Scalar *values = values_of(e, known);
    for (int p = 0; p < POINTS; p++) {
        const Scalar got = values[p];
        const Scalar wanted = sampled->at[p];
        CHECK(is_float(e->type) ? got.real == wanted.real || (isnan(got.real) && isnan(wanted.real))
                                : got.whole == wanted.whole,
              "%s of %s and %s became %s %s, which gives %s for %s", op_name(sampled->op),
              expr_text(sampled->operands[0]), expr_text(sampled->operands[1]), type_name(e->type),
              expr_text(e), scalar_text(e->type, got), scalar_text(e->type, wanted));
        CHECK(is_float(e->type) || e->type == TYPE_U64 ||
                  (e->lo <= got.whole && got.whole <= e->hi),
              "%s leaves its range with %s", expr_text(e), scalar_text(e->type, got));
    }
}

Test(simplify_data, keeps_the_value_and_range_of_random_formulas) {
    for (int i = 0; i < ROUNDS; i++) {
        session_end();
        session_begin();
        Round round = {0};
        for (int step = 0; step < STEPS; step++) {
            const bool continues = round.samples.count && random_between(0, 3);
            const Sampled next = random_step(
                &round, continues ? LAST(round.samples) : random_operand(&round, ANY_OF(types)));
            check(&next, &round.known);
            PUSH(round.samples, next);
        }
    }
}
