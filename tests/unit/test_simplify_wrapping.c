// A model's integer arithmetic on positions, sizes and data, inlined one operator at a time. It
// must wrap as the operators do, and only in parts that are printed as unsigned arithmetic.
#include "compiler/ir/wrapping.h"
#include "graphs.h"

#include <inttypes.h>

SUITE(simplify_wrapping);

enum { POINTS = 24, ROUNDS = 4000, STEPS = 24 };

typedef struct {
    Expr *expr;
    Scalar at[POINTS];
} Sampled;

typedef struct {
    Purpose purpose;
    LIST(Sampled) samples;
    Table known; // the values of each variable and part
} Round;

#define ANY_OF(choices) (choices)[random_between(0, COUNT_OF(choices) - 1)]

static Sampled random_constant(void) {
    static const int64_t small[] = {0, 1, -1, 2, 3, 5, -7, 64, 1000, 48271};
    static const int64_t large[] = {1103515245,       INT32_MAX,        INT32_MIN,
                                    2654435761,       (int64_t)1 << 32, (int64_t)1 << 44,
                                    (int64_t)1 << 62, INT64_MAX / 100,  6364136223846793005,
                                    INT64_MAX - 5,    INT64_MAX,        INT64_MIN};
    Sampled result = {integer(random_between(0, 1) ? ANY_OF(small) : ANY_OF(large))};
    for (int p = 0; p < POINTS; p++)
        result.at[p] = result.expr->value;
    return result;
}

static Expr *new_data(Type type) {
    return new_variable(
        (Variable){.kind = VARIABLE_SYMBOL, .type = type, .name = "x", .is_data = true});
}

static void add_leaf(Round *round, Sampled leaf) {
    Sampled *kept = NEW(Sampled);
    *kept = leaf;
    table_set(&round->known, leaf.expr, kept->at);
    PUSH(round->samples, leaf);
}

// A size and a position along it. Sizes that become other sizes must count elements together.
static void add_axis(Round *round, int position) {
    static const int64_t lengths[] = {2, 9, 100, 1000, 65536, 3000000, MAX_EXTENT};
    const int choices = round->purpose == FOR_SIZES ? 4 : COUNT_OF(lengths);
    const int64_t longest = lengths[random_between(0, choices - 1)];
    Sampled size = {random_between(0, 2) ? input_dim(position ? "m" : "n", 0) : integer(longest)};
    Sampled index = {axis_variable(position, size.expr)};
    for (int p = 0; p < POINTS; p++) {
        const int64_t length =
            is_constant(size.expr) || p % 2 ? longest : random_between(1, longest);
        size.at[p].whole = length;
        index.at[p].whole = p % 3 ? random_between(0, length - 1) : length - 1;
    }
    add_leaf(round, size);
    add_leaf(round, index);
}

static void add_data(Round *round) {
    Sampled data = {new_data(TYPE_I64)};
    for (int p = 0; p < POINTS; p++)
        data.at[p] = random_constant().at[0];
    add_leaf(round, data);
}

// Each operator is first a formula of data, as its builder makes it.
static Sampled inlined(const Round *round, Op op, Type type, Sampled a, Sampled b) {
    Expr *x = new_data(a.expr->type);
    Expr *y = is_constant(b.expr) && random_between(0, 1) ? b.expr : new_data(b.expr->type);
    Rewriter inliner = {.wanted = HAS_DATA, .makes_sizes = round->purpose == FOR_SIZES};
    table_set(&inliner.done, x, a.expr);
    table_set(&inliner.done, y, b.expr);
    Sampled result = {rewrite(&inliner, op == OP_CAST ? cast(type, x) : binary(op, x, y))};
    for (int p = 0; p < POINTS; p++)
        result.at[p] = scalar_apply(op, type, a.expr->type, (Scalar[3]){a.at[p], b.at[p]});
    return result;
}

static Sampled converted(const Round *round, Type type, Sampled a) {
    return a.expr->type == type ? a : inlined(round, OP_CAST, type, a, a);
}

static Sampled random_operand(const Round *round) {
    return round->samples.at[random_between(0, round->samples.count - 1)];
}

static bool is_ever_zero(const Sampled *x) {
    for (int p = 0; p < POINTS; p++)
        if (x->at[p].whole == 0)
            return true;
    return false;
}

static Sampled random_step(const Round *round) {
    static const Op ops[] = {OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_MUL,  OP_MUL,     OP_DIV,  OP_DIV,
                             OP_MOD, OP_MIN, OP_MAX, OP_XOR, OP_LESS, OP_AT_MOST, OP_EQUAL};
    static const Type types[] = {TYPE_I32, TYPE_U32, TYPE_U64, TYPE_I16};
    const Type type = random_between(0, 5) ? TYPE_I64 : ANY_OF(types);
    const Sampled a =
        converted(round, type, random_between(0, 1) ? LAST(round->samples) : random_operand(round));
    const Sampled b =
        converted(round, type, random_between(0, 1) ? random_constant() : random_operand(round));
    Op op = ANY_OF(ops);
    op = (op == OP_DIV || op == OP_MOD) && is_ever_zero(&b) ? OP_SUB : op;
    const bool compares = op == OP_LESS || op == OP_AT_MOST || op == OP_EQUAL;
    return converted(round, TYPE_I64, inlined(round, op, compares ? TYPE_BOOL : type, a, b));
}

static bool overflows(const Expr *e, const Scalar *args) {
    int64_t result;
    if (e->type != TYPE_I64)
        return false;
    return e->op == OP_ADD
               ? __builtin_add_overflow(args[0].whole, args[1].whole, &result)
               : e->op == OP_MUL && __builtin_mul_overflow(args[0].whole, args[1].whole, &result);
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
        values[p] =
            is_constant(e) ? e->value : scalar_apply(e->op, e->type, e->args[0]->type, args);
        CHECK(e->flags & HAS_WRAP || !overflows(e, args), "%s overflows", expr_text(e));
        CHECK(e->type == TYPE_U64 || (e->lo <= values[p].whole && values[p].whole <= e->hi),
              "%s leaves its range with %" PRId64, expr_text(e), values[p].whole);
    }
    table_set(known, e, values);
    return values;
}

static void check_random_formulas(Purpose purpose) {
    for (int i = 0; i < ROUNDS; i++) {
        session_end();
        session_begin();
        Round round = {purpose};
        add_data(&round);
        add_axis(&round, 0);
        add_axis(&round, 1);
        for (int step = 0; step < STEPS; step++) {
            const Sampled next = random_step(&round);
            const Scalar *values = values_of(next.expr, &round.known);
            for (int p = 0; p < POINTS; p++)
                CHECK(values[p].whole == next.at[p].whole, "%s gives %" PRId64 " for %" PRId64,
                      expr_text(next.expr), values[p].whole, next.at[p].whole);
            PUSH(round.samples, next);
        }
    }
}

Test(simplify_wrapping, values_wrap_as_the_operators_do) {
    check_random_formulas(FOR_VALUES);
}

Test(simplify_wrapping, so_do_sizes) {
    check_random_formulas(FOR_SIZES);
}

Test(simplify_wrapping, a_count_of_elements_stays_a_size) {
    const Round round = {FOR_SIZES};
    const Sampled batch = {input_dim("batch", 0)};
    const Sampled length = {input_dim("length", 0)};
    Sampled count = inlined(&round, OP_MUL, TYPE_I64, batch, length);
    count = inlined(&round, OP_MUL, TYPE_I64, count, length);
    count = inlined(&round, OP_MUL, TYPE_I64, count, (Sampled){integer(4096)});
    cr_expect_eq(inlined(&round, OP_DIV, TYPE_I64, count, (Sampled){integer(4096)}).expr,
                 mul(batch.expr, mul(length.expr, length.expr)));
}

Test(simplify_wrapping, a_position_stays_an_index) {
    const Round round = {FOR_VALUES};
    Expr *i = axis_variable(0, input_dim("n", 0));
    const Sampled even = inlined(&round, OP_MUL, TYPE_I64, (Sampled){i}, (Sampled){integer(2)});
    cr_expect_eq(inlined(&round, OP_DIV, TYPE_I64, even, (Sampled){integer(2)}).expr, i);

    // Exporters flatten a mask, and then gather from it at row * width + column.
    const Sampled width = {input_dim("width", 0)};
    const Sampled column = {axis_variable(1, width.expr)};
    const Sampled row = inlined(&round, OP_MUL, TYPE_I64, (Sampled){i}, width);
    cr_expect_eq(modulo(inlined(&round, OP_ADD, TYPE_I64, row, column).expr, width.expr),
                 column.expr);
}
