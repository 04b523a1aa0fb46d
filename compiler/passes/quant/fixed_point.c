// The way from integer sums or codes to the next codes is nearly always
//
//     round(whole_1 * factor_1 + whole_2 * factor_2 + ... + offset)
//
// with constant factors. Multiplied by a power of two, those become integers, and the rounding a
// shift. Rounding keeps order, so it moves inside the minima, maxima and choices of an activation.
#include "compiler/passes/quant/fixed_point.h"

#include "compiler/ir/evaluate.h"
#include "compiler/passes/quant/narrow_operands.h"

#include <float.h>
#include <math.h>

typedef struct {
    Expr *whole;  // int32
    Expr *factor; // float64, of constants
} Summand;

typedef struct {
    LIST(Summand) summands;
    Expr *offset; // float64, of constants
} Linear;

static Expr *real(double value) {
    return number(TYPE_F64, value);
}

static bool is_known(Expr *e) {
    return reads_only_constants(e) && !(e->flags & (HAS_ACCUMULATOR | HAS_INPUT_DIM | HAS_SYMBOL));
}

// The largest value of a formula of constants. NaN if it has one, or if only a run can tell.
static double largest(const Node *node, Expr *e) {
    e = stored(node, cast(TYPE_F64, e), -1);
    if (is_constant(e))
        return e->value.real;
    if (e->op != OP_LOAD || !e->tensor->is_constant)
        return NAN;
    const double *values = tensor_data(e->tensor);
    double most = -INFINITY;
    for (int64_t i = 0; i < static_count(e->tensor) && !isnan(most); i++)
        most = values[i] <= most ? most : values[i];
    return most;
}

bool is_positive(const Node *node, Expr *e) {
    return is_known(e) && largest(node, negate(e)) < 0;
}

static double magnitude(const Expr *whole) {
    return MAX(-(double)whole->lo, (double)whole->hi);
}

static bool is_small_integer(const Expr *e) {
    return is_integer(e->type) && e->type != TYPE_U64 && e->lo >= INT32_MIN && e->hi <= INT32_MAX;
}

static bool add_scaled(Linear *sum, Expr *e, Expr *factor);

// Of two dequantised codes, as in a gate.
static bool add_product(Linear *sum, Expr *a, Expr *b, Expr *factor) {
    if (is_known(a) || is_known(b))
        return add_scaled(sum, is_known(a) ? b : a,
                          mul(factor, cast(TYPE_F64, is_known(a) ? a : b)));
    Linear both = {.offset = real(0)};
    if (!add_scaled(&both, a, factor) || !add_scaled(&both, b, real(1)) ||
        both.summands.count != 2 || !is_value(both.offset, 0))
        return false;
    const Summand *s = both.summands.at;
    PUSH(sum->summands, (Summand){mul(s[0].whole, s[1].whole), mul(s[0].factor, s[1].factor)});
    return magnitude(s[0].whole) * magnitude(s[1].whole) <= INT32_MAX;
}

// Adds `e * factor`. Returns false if `e` is not linear.
static bool add_scaled(Linear *sum, Expr *e, Expr *factor) {
    enum { MOST_SUMMANDS = 8 };
    if (is_known(e)) {
        sum->offset = add(sum->offset, mul(cast(TYPE_F64, e), factor));
        return true;
    }
    if (e->type != TYPE_F32 || sum->summands.count >= MOST_SUMMANDS)
        return false;
    Expr **a = e->args;
    switch (e->op) {
    case OP_CAST:
        if (is_small_integer(a[0]))
            PUSH(sum->summands, (Summand){cast(TYPE_I32, a[0]), factor});
        return is_small_integer(a[0]);
    case OP_NEGATE: return add_scaled(sum, a[0], negate(factor));
    case OP_ADD: return add_scaled(sum, a[0], factor) && add_scaled(sum, a[1], factor);
    case OP_SUB: return add_scaled(sum, a[0], factor) && add_scaled(sum, a[1], negate(factor));
    case OP_MUL: return add_product(sum, a[0], a[1], factor);
    case OP_FMA: return add_product(sum, a[0], a[1], factor) && add_scaled(sum, a[2], factor);
    case OP_DIV:
        return is_known(a[1]) && add_scaled(sum, a[0], divide(factor, cast(TYPE_F64, a[1])));
    default: return false;
    }
}

// A linear formula's value is its integer form divided by 2^shift.
typedef struct {
    Type type;
    int shift;
    double bound;  // on the value's magnitude
    bool has_ties; // its factors are so round that many values lie just between two codes
} Format;

static int bits_of(double magnitude) {
    return (int)ceil(log2(magnitude + 0x1p-62));
}

static bool is_round(const Node *node, Expr *e) {
    Expr *steps = mul(e, real(1 << 16));
    return largest(node, unary(OP_ABS, sub(steps, unary(OP_RINT, steps)))) == 0;
}

// Returns false if no format is precise enough.
static bool choose_format(const Node *node, const Linear *sum, Format *format) {
    enum { FRACTION_BITS = 11, TOTAL_BITS = 15 };
    double bound = largest(node, unary(OP_ABS, sum->offset)) + 1;
    double factors = 0;
    int widest = 0;
    int widest_likely = 0;
    bool has_ties = is_round(node, sum->offset);
    FOR_EACH (summand, sum->summands) {
        double factor = largest(node, unary(OP_ABS, summand.factor));
        int bits = bits_of(magnitude(summand.whole));
        bound += factor * magnitude(summand.whole);
        factors = MAX(factors, factor);
        widest = MAX(widest, bits);
        // A reduction's total has no bounds but its type's, and stays far below those.
        widest_likely = MAX(widest_likely, summand.whole->lo == INT32_MIN ? TOTAL_BITS : bits);
        has_ties = has_ties && is_round(node, summand.factor);
    }
    if (!isfinite(bound))
        return false;
    int narrow = 30 - bits_of(MAX(bound, factors));
    int wide = MIN(30 - bits_of(factors), 62 - bits_of(bound));
    bool is_narrow = narrow >= widest + FRACTION_BITS;
    *format = (Format){is_narrow ? TYPE_I32 : TYPE_I64, is_narrow ? narrow : wide, bound, has_ties};
    return format->shift >= widest_likely + FRACTION_BITS;
}

static Expr *as_integer(const Node *node, Expr *e, Type type, int shift) {
    return stored(node, cast(type, unary(OP_RINT, mul(e, real(ldexp(1, shift))))), -1);
}

static Expr *factor_in(const Node *node, Summand summand, Format format) {
    return as_integer(node, summand.factor, TYPE_I32, format.shift);
}

static Expr *integer_form(const Node *node, const Linear *sum, Format format) {
    Expr *total = as_integer(node, sum->offset, format.type, format.shift);
    FOR_EACH (summand, sum->summands) {
        Expr *whole = cast(format.type, summand.whole);
        Expr *factor = cast(format.type, factor_in(node, summand, format));
        total = add(mul(format.type == TYPE_I64 ? as_data(whole) : whole, factor), total);
    }
    return total;
}

static Expr *shifted(Expr *e, int count) {
    return count ? binary(OP_SHR, e, like(e, count)) : e;
}

// The formula rounded to the nearest integer, plus `zero`. NULL if no format suits it.
static Expr *nearest_integer(const Node *node, const Linear *sum, int64_t zero) {
    Format format;
    Linear moved = {sum->summands, add(sum->offset, real((double)zero + 0.5))};
    if (!choose_format(node, &moved, &format))
        return NULL;
    // One instruction multiplies and adds, and leaves the upper word in a register of its own.
    if (format.type == TYPE_I64 && format.shift >= 32 && sum->summands.count == 1 &&
        !format.has_ties) {
        Summand only = sum->summands.at[0];
        Expr *offset = as_integer(node, moved.offset, TYPE_I64, format.shift);
        return shifted(intrinsic("multiply_high", TYPE_I32,
                                 EXPRS(only.whole, factor_in(node, only, format), offset)),
                       format.shift - 32);
    }
    Expr *total = integer_form(node, &moved, format);
    // A tie has gone up. It must go down instead where that gives an even number.
    if (format.has_ties) {
        Expr *nearest = sub(shifted(total, format.shift), like(total, (double)zero));
        total = sub(total, binary(OP_AND, nearest, like(total, 1)));
    }
    total = shifted(total, format.shift);
    return format.bound < 0x1p30 ? cast(TYPE_I32, total) : total;
}

// What a rounding gives: `zero` plus the nearest integer, from `low` to `high`.
typedef struct {
    const Node *node;
    int64_t zero, low, high;
} Rounding;

// One instruction saturates to a whole byte, so any range as wide as that is moved to one.
static Expr *round_linear(const Rounding *rounding, const Linear *sum) {
    bool is_byte = rounding->high - rounding->low == UINT8_MAX && sum->summands.count;
    bool is_signed_byte = is_byte && rounding->low == INT8_MIN;
    int64_t moved = is_byte && !is_signed_byte ? rounding->low : 0;
    Expr *e = nearest_integer(rounding->node, sum, rounding->zero - moved);
    if (!e)
        return NULL;
    e = is_byte && e->type == TYPE_I32
            ? intrinsic(is_signed_byte ? "saturate_int8" : "saturate_uint8",
                        is_signed_byte ? TYPE_I8 : TYPE_U8, EXPRS(e))
            : clamp(e, like(e, (double)(rounding->low - moved)),
                    like(e, (double)(rounding->high - moved)));
    return add(cast(TYPE_I32, e), number(TYPE_I32, (double)moved));
}

static Expr *sign_of(const Node *node, Expr *e) {
    if (is_positive(node, e) || is_positive(node, negate(e)))
        return number(TYPE_I32, is_positive(node, e) ? 1 : -1);
    Expr *sign = sub(cast(TYPE_I8, less(real(0), e)), cast(TYPE_I8, less(e, real(0))));
    return cast(TYPE_I32, stored(node, sign, -1));
}

// A condition without floats, or NULL. Only a sign is safe from the different rounding. The whole
// is compared with the value at which that sign changes, so no factor is too small.
static Expr *compare_integers(const Node *node, Expr *condition) {
    if (op_info(condition->op)->class != CLASS_COMPARISON || !is_float(condition->args[0]->type))
        return condition;
    Linear sum = {.offset = real(0)};
    if (condition->op == OP_EQUAL || !add_scaled(&sum, condition->args[0], real(1)) ||
        !add_scaled(&sum, condition->args[1], real(-1)) || sum.summands.count != 1 ||
        (!is_value(condition->args[0], 0) && !is_value(condition->args[1], 0)))
        return NULL;
    Summand only = sum.summands.at[0];
    Expr *size = unary(OP_ABS, only.factor);
    if (!isfinite(largest(node, add(size, unary(OP_ABS, sum.offset)))))
        return NULL;
    Expr *edge = divide(negate(sum.offset), maximum(size, real(DBL_MIN)));
    edge = clamp(unary(condition->op == OP_LESS ? OP_CEIL : OP_FLOOR, edge), real(INT32_MIN),
                 real(INT32_MAX));
    return binary(condition->op, mul(only.whole, sign_of(node, only.factor)),
                  stored(node, cast(TYPE_I32, edge), -1));
}

// The code of `e * factor`, or NULL.
static Expr *round_scaled(const Rounding *rounding, Expr *e, Expr *factor) {
    Linear sum = {.offset = real(0)};
    if (add_scaled(&sum, e, factor))
        return round_linear(rounding, &sum);
    Expr **a = e->args;
    if ((e->op == OP_MUL || e->op == OP_DIV) && is_known(a[1]))
        return round_scaled(rounding, a[0], binary(e->op, factor, cast(TYPE_F64, a[1])));
    if (e->op == OP_MUL && is_known(a[0]))
        return round_scaled(rounding, a[1], mul(factor, cast(TYPE_F64, a[0])));
    bool is_extreme = (e->op == OP_MIN || e->op == OP_MAX) && is_positive(rounding->node, factor);
    Expr *condition = e->op == OP_SELECT ? compare_integers(rounding->node, a[0]) : NULL;
    if (!is_extreme && !condition)
        return NULL;
    Expr *first = round_scaled(rounding, a[e->count - 2], factor);
    Expr *second = first ? round_scaled(rounding, a[e->count - 1], factor) : NULL;
    return !second     ? NULL
           : condition ? choose(condition, first, second)
                       : binary(e->op, first, second);
}

// What is no linear function of a code, such as a sigmoid, has only as many values as the code has.
static Expr *look_up(Expr *e) {
    enum { MOST_ENTRIES = 511 }; // a byte less its zero point
    Expr *code = NULL;
    Expr *each = accumulator(TYPE_I16);
    Expr *function = e;
    Exprs casts = parts_of(e, OP_CAST);
    // The outermost come last.
    for (int i = casts.count - 1; i >= 0 && !code; i--)
        if (is_float(casts.at[i]->type) && is_small_integer(casts.at[i]->args[0]) &&
            !is_known(casts.at[i]))
            code = casts.at[i]->args[0];
    if (!code || code->hi - code->lo >= MOST_ENTRIES || magnitude(code) > INT16_MAX)
        return NULL;
    function = replace(function, code, cast(code->type, each));
    Dims entries = DIMS(integer(code->hi - code->lo + 1));
    if (function->axes)
        return NULL;
    function = replace(function, each, cast(TYPE_I16, plus(index_over(entries).at[0], code->lo)));
    if (!is_known(function))
        return NULL;
    Type type = e->lo >= 0 && e->hi <= UINT8_MAX         ? TYPE_U8
                : e->lo >= INT8_MIN && e->hi <= INT8_MAX ? TYPE_I8
                                                         : TYPE_I32;
    Tensor *table = map(entries, cast(type, function));
    make_weight(table);
    return cast(TYPE_I32, load(table, DIMS(plus(cast(TYPE_I64, code), -code->lo))));
}

typedef struct {
    const Node *node;
    Table done;
} Conversion;

static Expr *convert(Conversion *conversion, Expr *e);

// `zero`, which is added to the result, joins the offset.
static Expr *convert_rounding(Conversion *conversion, Expr *e, int64_t zero) {
    Expr *operand = convert(conversion, e->args[0]);
    Expr *as_floats = add(round_to_code(operand, e->args[1], e->args[2]), like(e, (double)zero));
    if (!is_constant(e->args[1]) || !is_constant(e->args[2]))
        return as_floats;
    Rounding rounding = {conversion->node, zero, (int64_t)e->args[1]->value.real + zero,
                         (int64_t)e->args[2]->value.real + zero};
    Expr *code = round_scaled(&rounding, operand, real(1));
    code = code ? code : look_up(as_floats);
    return code ? code : as_floats;
}

static Expr *convert(Conversion *conversion, Expr *e) {
    if (!e->count || !(e->flags & (HAS_LOAD | HAS_ACCUMULATOR)))
        return e;
    Expr *result = table_get(&conversion->done, e);
    if (result)
        return result;
    if (e->op == OP_ROUND_WITHIN) {
        result = convert_rounding(conversion, e, 0);
    } else if (e->op == OP_ADD && e->args[0]->op == OP_ROUND_WITHIN && is_constant(e->args[1]) &&
               magnitude(e->args[1]) <= UINT16_MAX) {
        result = convert_rounding(conversion, e->args[0], e->args[1]->lo);
    } else {
        Expr **args = NEW_ARRAY(Expr *, e->count);
        for (int i = 0; i < e->count; i++)
            args[i] = convert(conversion, e->args[i]);
        result = expr_rebuild(e, args);
    }
    table_set(&conversion->done, e, result);
    return result;
}

Expr *in_fixed_point(const Node *node, Expr *e) {
    return convert(&(Conversion){node}, e);
}
