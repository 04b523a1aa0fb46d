// Random index expressions are built twice over: through the simplifier, and as plain arithmetic
// at a sample of points. The two must agree.
#include "compiler/ir/bounds.h"
#include "graphs.h"

#include <inttypes.h>

SUITE(simplify);

enum { POINTS = 40, ROUNDS = 1500, STEPS = 20, LARGEST_VALUE = 100000 };

typedef struct {
    Expr *expr;
    const char *text; // as it was written
    int64_t at[POINTS];
} Sampled;

typedef LIST(Sampled) Samples;

static int64_t floor_quotient(int64_t a, int64_t b) {
    int64_t quotient = b ? a / b : 0;
    return b && quotient * b != a && (a < 0) != (b < 0) ? quotient - 1 : quotient;
}

static int64_t apply(Op op, int64_t a, int64_t b, int64_t c) {
    switch (op) {
    case OP_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case OP_SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case OP_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case OP_DIV: return floor_quotient(a, b);
    case OP_MOD: return b ? a - floor_quotient(a, b) * b : 0;
    case OP_MIN: return MIN(a, b);
    case OP_MAX: return MAX(a, b);
    case OP_LESS: return a < b;
    case OP_AT_MOST: return a <= b;
    case OP_EQUAL: return a == b;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    case OP_NOT: return !a;
    case OP_NEGATE: return -a;
    case OP_CAST: return a;
    case OP_SELECT: return a ? b : c;
    default: cr_assert_fail("unexpected %s", op_name(op)); return 0;
    }
}

// `known` holds the values of the variables, and gains those of each part.
static const int64_t *values_of(const Expr *e, Table *known) {
    int64_t *values = table_get(known, e);
    if (values)
        return values;
    values = NEW_ARRAY(int64_t, POINTS);
    const int64_t *args[3] = {values, values, values};
    for (int i = 0; i < e->count; i++)
        args[i] = values_of(e->args[i], known);
    for (int p = 0; p < POINTS; p++)
        values[p] = is_constant(e) ? e->lo : apply(e->op, args[0][p], args[1][p], args[2][p]);
    table_set(known, e, values);
    return values;
}

static Sampled sampled_constant(int64_t value) {
    Sampled result = {integer(value), format("%" PRId64, value)};
    for (int p = 0; p < POINTS; p++)
        result.at[p] = value;
    return result;
}

static Sampled sampled_extent(const char *name) {
    if (random_between(0, 1))
        return sampled_constant(random_between(1, 12));
    Sampled result = {input_dim(name, random_between(0, 1)), name};
    for (int p = 0; p < POINTS; p++)
        result.at[p] = random_between(1, 9);
    return result;
}

static Sampled sampled_axis(int position, Sampled extent) {
    Sampled result = {axis_variable(position, extent.expr)};
    result.text = format("(i%d < %s)", position, extent.text);
    for (int p = 0; p < POINTS; p++)
        result.at[p] = random_between(0, extent.at[p] - 1);
    return result;
}

static Sampled combined(Op op, Sampled a, Sampled b) {
    Sampled result = {binary(op, a.expr, b.expr),
                      format("%s(%s, %s)", op_name(op), a.text, b.text)};
    for (int p = 0; p < POINTS; p++)
        result.at[p] = apply(op, a.at[p], b.at[p], 0);
    return result;
}

static Sampled random_operand(Samples samples) {
    return random_between(0, 3) ? samples.at[random_between(0, samples.count - 1)]
                                : sampled_constant(random_between(-3, 8));
}

// The simplifier may assume that a divisor is not zero, as it does to turn n * x / n into x.
static Sampled as_divisor(Sampled value) {
    for (int p = 0; p < POINTS; p++)
        if (value.at[p] == 0)
            return as_divisor(combined(OP_ADD, value, sampled_constant(1)));
    return value;
}

static Sampled random_operation(Samples samples, const Op *ops, int count) {
    Op op = ops[random_between(0, count - 1)];
    Sampled left = random_operand(samples);
    Sampled right = random_operand(samples);
    return combined(op, left, op == OP_DIV || op == OP_MOD ? as_divisor(right) : right);
}

static Sampled random_condition(Samples samples) {
    static const Op comparisons[] = {OP_LESS, OP_AT_MOST, OP_EQUAL};
    Sampled condition = random_operation(samples, comparisons, COUNT_OF(comparisons));
    if (random_between(0, 2))
        return condition;
    Sampled other = random_condition(samples);
    return combined(random_between(0, 1) ? OP_AND : OP_OR, condition, other);
}

static Sampled random_step(Samples samples) {
    static const Op ops[] = {OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_MUL, OP_DIV,
                             OP_DIV, OP_MOD, OP_MOD, OP_MIN, OP_MAX};
    if (random_between(0, 5))
        return random_operation(samples, ops, COUNT_OF(ops));
    Sampled condition = random_condition(samples);
    Sampled then = random_operand(samples);
    Sampled otherwise = random_operand(samples);
    Sampled result = {choose(condition.expr, then.expr, otherwise.expr),
                      format("select(%s, %s, %s)", condition.text, then.text, otherwise.text)};
    for (int p = 0; p < POINTS; p++)
        result.at[p] = condition.at[p] ? then.at[p] : otherwise.at[p];
    return result;
}

static bool is_small(const Sampled *sampled) {
    for (int p = 0; p < POINTS; p++)
        if (imaxabs(sampled->at[p]) > LARGEST_VALUE)
            return false;
    return true;
}

static void for_random_expressions(void (*check)(const Sampled *, Table *known)) {
    for (int round = 0; round < ROUNDS; round++) {
        session_end();
        session_begin();
        Samples samples = {0};
        Table known = {0};
        for (int axis = 0; axis < 2; axis++) {
            PUSH(samples, sampled_extent(axis ? "m" : "n"));
            PUSH(samples, sampled_axis(axis, LAST(samples)));
        }
        FOR_EACH (leaf, samples)
            table_set(&known, leaf.expr, samples.at[leaf_index].at);
        for (int step = 0; step < STEPS; step++) {
            Sampled next = random_step(samples);
            check(&next, &known);
            if (is_small(&next))
                PUSH(samples, next);
        }
    }
}

static void check_value(const Sampled *sampled, Table *known) {
    const int64_t *values = values_of(sampled->expr, known);
    for (int p = 0; p < POINTS; p++)
        CHECK(values[p] == sampled->at[p], "%s became %s, which gives %" PRId64 " for %" PRId64,
              sampled->text, expr_text(sampled->expr), values[p], sampled->at[p]);
}

static void check_bounds(const Sampled *sampled, Table *known) {
    Expr *e = sampled->expr;
    Interval bounds = bounds_of(e, HAS_COUNTER, NULL);
    CHECK(!((bounds.lo->flags | bounds.hi->flags) & HAS_COUNTER), "an axis is left in a bound");
    const int64_t *lo = values_of(bounds.lo, known);
    const int64_t *hi = values_of(bounds.hi, known);
    for (int p = 0; p < POINTS; p++) {
        int64_t value = sampled->at[p];
        CHECK(e->lo <= value && value <= e->hi, "%s leaves its range", expr_text(e));
        CHECK(lo[p] <= value && value <= hi[p], "%s is %" PRId64 ", outside %s to %s", expr_text(e),
              value, expr_text(bounds.lo), expr_text(bounds.hi));
        CHECK(value >= 0 || !proves_nonnegative(e), "%s can be negative", expr_text(e));
    }
}

Test(simplify, keeps_the_value_of_random_expressions) {
    for_random_expressions(check_value);
}

Test(simplify, bounds_hold_for_random_expressions) {
    for_random_expressions(check_bounds);
}

static Dims reshaped(Dims index, Dims from, Dims to) {
    return unflatten_index(flatten_index(index, from), to);
}

Test(simplify, a_reshape_and_its_inverse_cancel) {
    Expr *batch = input_dim("batch", 0);
    Expr *length = input_dim("length", 0);
    Dims pairs[][2] = {
        {SHAPE(2, 3, 4), SHAPE(24)},
        {SHAPE(6, 20), SHAPE(2, 3, 4, 5)},
        {SHAPE(4, 6), SHAPE(3, 8)},
        {DIMS(batch, length, integer(64)), DIMS(batch, length, integer(4), integer(16))},
        {DIMS(batch, length, integer(64)), DIMS(mul(batch, length), integer(64))},
    };
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        for (int side = 0; side < 2; side++) {
            Dims shape = pairs[i][side];
            Dims other = pairs[i][!side];
            Dims back = reshaped(reshaped(index_over(shape), shape, other), other, shape);
            cr_expect(dims_equal(back, index_over(shape)), "%s through %s leaves %s",
                      dims_text(shape), dims_text(other), dims_text(back));
        }
    }
}

Test(simplify, equal_polynomials_are_one_pointer) {
    Expr *n = input_dim("n", 0);
    cr_expect_eq(times(plus(n, 1), 2), plus(add(n, n), 2));
    cr_expect(is_true(less(axis_variable(0, n), n)));
}

Test(simplify, floats_keep_their_nans) {
    Expr *x = each(new_tensor(TYPE_F32, SHAPE(4)));
    cr_expect_not(is_constant(sub(x, x)));
    cr_expect_not(is_constant(mul(x, like(x, 0))));
    cr_expect_not(is_constant(equal(x, x)));
}
