// The constructors of operations, and the rewrites that they apply. A rewrite of floats never
// changes a result; those of int64 arithmetic are in polynomial.c.
#include "compiler/ir/bounds.h"
#include "compiler/ir/polynomial.h"

static Expr *fold_or_make(Op op, Type type, int count, Expr **args) {
    Scalar values[3] = {0};
    for (int i = 0; i < count; i++) {
        if (!is_constant(args[i]))
            return expr_make(op, type, count, args);
        values[i] = args[i]->value;
    }
    return constant(type, scalar_apply(op, type, args[0]->type, values));
}

static void expect_same_type(const char *what, const Expr *a, const Expr *b) {
    if (a->type != b->type)
        fail("the operands of %s differ in type: %s and %s", what, type_name(a->type),
             type_name(b->type));
}

static bool has_range(Type type) {
    return !is_float(type) && type != TYPE_U64;
}

static bool known_at_most(Expr *a, Expr *b) {
    if (a->type == TYPE_U64)
        return a == b || is_value(a, 0);
    return a->type == TYPE_I64 ? proves_at_most(a, b)
                               : has_range(a->type) && (a == b || a->hi <= b->lo);
}

static bool known_less(Expr *a, Expr *b) {
    if (!has_range(a->type) || a->lo >= b->hi)
        return false;
    return a->hi < b->lo || (a->type == TYPE_I64 && proves_less(a, b));
}

static Expr *simplify_comparison(Op op, Expr *a, Expr *b) {
    switch (op) {
    case OP_LESS:
        return known_less(a, b) ? boolean(true) : known_at_most(b, a) ? boolean(false) : NULL;
    case OP_AT_MOST:
        return known_at_most(a, b) ? boolean(true) : known_less(b, a) ? boolean(false) : NULL;
    default:
        if (a == b && !is_float(a->type))
            return boolean(true);
        return known_less(a, b) || known_less(b, a) ? boolean(false) : NULL;
    }
}

static bool is_negation(const Expr *a, const Expr *b) {
    return (a->op == OP_NOT && a->args[0] == b) || (b->op == OP_NOT && b->args[0] == a);
}

// Whether `part` is one of the operands of a chain of `op`.
static bool chain_holds(Op op, const Expr *chain, const Expr *part) {
    for (; chain->op == op; chain = chain->args[0])
        if (chain == part || chain->args[1] == part)
            return true;
    return chain == part;
}

static Expr *simplify_logic(Op op, Expr *a, Expr *b) {
    bool decisive = op == OP_OR;
    if (is_constant(a) || is_constant(b))
        return is_value(a, decisive) || is_value(b, !decisive) ? a : b;
    if (chain_holds(op, a, b))
        return a;
    if (chain_holds(op, b, a))
        return b;
    return is_negation(a, b) ? boolean(decisive) : NULL;
}

static Expr *simplify_extreme(Op op, Expr *a, Expr *b) {
    if (a == b || b == (op == OP_MIN ? highest(a->type) : lowest(a->type)) || chain_holds(op, a, b))
        return a;
    if (known_at_most(a, b))
        return op == OP_MIN ? a : b;
    if (known_at_most(b, a))
        return op == OP_MIN ? b : a;
    return NULL;
}

// A zero point that is added and taken away again cancels, even if the sum wraps.
static bool cancels_offset(Op op, Expr *a, Expr *b) {
    bool undoes = (op == OP_ADD && a->op == OP_SUB) || (op == OP_SUB && a->op == OP_ADD);
    return undoes && is_integer(a->type) && a->args[1] == b;
}

static Expr *simplify_binary(Op op, Expr *a, Expr *b) {
    bool is_index = a->type == TYPE_I64;
    if (!is_index && cancels_offset(op, a, b))
        return a->args[0];
    switch (op) {
    case OP_ADD:
        return is_value(b, 0) && !is_float(a->type) ? a : is_index ? polynomial_add(a, b, 1) : NULL;
    case OP_SUB: return b == like(b, 0) ? a : is_index ? polynomial_add(a, b, -1) : NULL;
    case OP_MUL: return is_value(b, 1) ? a : is_index ? polynomial_mul(a, b) : NULL;
    case OP_DIV: return is_value(b, 1) ? a : is_index ? polynomial_div(a, b) : NULL;
    case OP_MOD: return is_index ? polynomial_mod(a, b) : NULL;
    case OP_POW:
        return is_value(b, 1)   ? a
               : is_value(b, 2) ? mul(a, a)
               : is_value(b, 3) ? mul(mul(a, a), a)
                                : NULL;
    case OP_MIN:
    case OP_MAX: return simplify_extreme(op, a, b);
    case OP_AND:
    case OP_OR: return a->type == TYPE_BOOL ? simplify_logic(op, a, b) : NULL;
    case OP_LESS:
    case OP_AT_MOST:
    case OP_EQUAL: return simplify_comparison(op, a, b);
    default: return NULL;
    }
}

static bool commutes(Op op) {
    return op == OP_ADD || op == OP_MUL || op == OP_MIN || op == OP_MAX || op == OP_EQUAL;
}

static bool accepts(Op op, Type type) {
    return op_info(op)->operands != (is_float(type) ? TAKES_INTEGERS : TAKES_FLOATS);
}

static void expect_accepted(Op op, Type type) {
    if (!accepts(op, type))
        fail("%s is not defined for %s", op_name(op), type_name(type));
}

Expr *binary(Op op, Expr *a, Expr *b) {
    expect_same_type(op_name(op), a, b);
    expect_accepted(op, a->type);
    if (a->type == TYPE_BOOL && (op == OP_MIN || op == OP_MAX))
        op = op == OP_MIN ? OP_AND : OP_OR;
    // A constant goes on the right.
    if (commutes(op) && is_constant(a) && !is_constant(b))
        return binary(op, b, a);
    Expr *simpler = is_constant(a) && is_constant(b) ? NULL : simplify_binary(op, a, b);
    bool compares = op == OP_LESS || op == OP_AT_MOST || op == OP_EQUAL;
    return simpler ? simpler
                   : fold_or_make(op, compares ? TYPE_BOOL : a->type, 2, (Expr *[]){a, b});
}

Expr *unary(Op op, Expr *a) {
    if (!is_float(a->type)) {
        if (op == OP_NEGATE)
            return sub(like(a, 0), a);
        if (op == OP_ABS)
            return is_signed(a->type) ? maximum(a, negate(a)) : a;
        if (op == OP_FLOOR || op == OP_CEIL || op == OP_RINT)
            return a;
    }
    expect_accepted(op, a->type);
    if ((op == OP_NOT || op == OP_NEGATE) && a->op == op)
        return a->args[0];
    if (op == OP_NOT && (a->op == OP_LESS || a->op == OP_AT_MOST) && !is_float(a->args[0]->type))
        return binary(a->op == OP_LESS ? OP_AT_MOST : OP_LESS, a->args[1], a->args[0]);
    return fold_or_make(op, a->type, 1, &a);
}

Expr *multiply_add(Expr *a, Expr *b, Expr *c) {
    if (!is_float(a->type) || is_value(a, 1) || is_value(b, 1))
        return add(mul(a, b), c);
    expect_same_type("a product", a, b);
    expect_same_type("a sum", a, c);
    return fold_or_make(OP_FMA, a->type, 3, (Expr *[]){a, b, c});
}

Expr *round_to_code(Expr *x, Expr *low, Expr *high) {
    ASSERT(x->type == TYPE_F32 && low->type == TYPE_F32 && high->type == TYPE_F32);
    return fold_or_make(OP_ROUND_WITHIN, TYPE_I32, 3, (Expr *[]){x, low, high});
}

// Whether a cast keeps the value of its operand, whatever that is.
static bool is_exact_cast(const Expr *e) {
    const Expr *from = e->args[0];
    if (is_float(e->type))
        return is_float(from->type) && !is_narrow(e->type) &&
               type_bits(e->type) > type_bits(from->type);
    return has_range(e->type) && has_range(from->type) && from->lo >= type_lowest(e->type) &&
           from->hi <= type_highest(e->type);
}

Expr *cast(Type type, Expr *a) {
    if (a->type == type)
        return a;
    if (a->op == OP_CAST && is_exact_cast(a))
        return cast(type, a->args[0]);
    if (type == TYPE_BOOL)
        return differ(a, like(a, 0));
    return fold_or_make(OP_CAST, type, 1, &a);
}

Expr *bitcast(Type type, Expr *a) {
    if (type_bits(type) != type_bits(a->type))
        fail("%s and %s differ in width", type_name(a->type), type_name(type));
    if (!is_float(type) && !is_float(a->type))
        return cast(type, a);
    return a->type == type ? a : fold_or_make(OP_BITCAST, type, 1, &a);
}

Expr *as_data(Expr *a) {
    ASSERT(a->type == TYPE_I64);
    // A polynomial with data in it may still have terms and factors without.
    bool is_plain_data = a->flags & HAS_DATA && a->op != OP_ADD && a->op != OP_MUL;
    return is_constant(a) || is_plain_data ? a : expr_make(OP_AS_DATA, TYPE_I64, 1, &a);
}

Expr *choose(Expr *condition, Expr *then, Expr *otherwise) {
    expect_same_type("a choice", then, otherwise);
    if (condition->type != TYPE_BOOL)
        fail("a condition must be bool, not %s", type_name(condition->type));
    if (is_constant(condition) || then == otherwise)
        return is_false(condition) ? otherwise : then;
    if (condition->op == OP_NOT)
        return choose(condition->args[0], otherwise, then);
    if (then->type == TYPE_BOOL && is_constant(otherwise))
        return is_true(otherwise) ? either(invert(condition), then) : both(condition, then);
    if (then->op == OP_LOAD && otherwise == like(then, 0) &&
        chain_holds(OP_AND, load_guard(then), condition))
        return then;
    // "a == b ? b : a" is a, for integers.
    if (condition->op == OP_EQUAL && !is_float(then->type))
        for (int side = 0; side < 2; side++)
            if (condition->args[side] == then && condition->args[!side] == otherwise)
                return otherwise;
    return expr_make(OP_SELECT, then->type, 3, (Expr *[]){condition, then, otherwise});
}

Expr *choose_guarded(Expr *condition, Expr *then, Expr *otherwise) {
    return choose(condition, guard_loads(condition, then),
                  guard_loads(invert(condition), otherwise));
}

Expr *pick(Expr *position, Exprs options) {
    ASSERT(options.count > 0);
    if (is_constant(position))
        return options.at[MIN(MAX(position->lo, 0), options.count - 1)];
    Exprs args = {0};
    PUSH(args, position);
    bool all_same = true;
    FOR_EACH (option, options) {
        expect_same_type("a choice", options.at[0], option);
        all_same = all_same && option == options.at[0];
        PUSH(args, option);
    }
    return all_same ? options.at[0] : expr_make(OP_PICK, options.at[0]->type, args.count, args.at);
}

Expr *expr_apply(Expr *e, Expr **args) {
    switch (e->op) {
    case OP_LOAD: {
        Dims index = {.rank = e->count - 1};
        for (int axis = 0; axis < index.rank; axis++)
            index.at[axis] = args[axis];
        return load_if(args[index.rank], e->tensor, index);
    }
    case OP_CAST: return cast(e->type, args[0]);
    case OP_BITCAST: return bitcast(e->type, args[0]);
    case OP_AS_DATA: return as_data(args[0]);
    case OP_FMA: return multiply_add(args[0], args[1], args[2]);
    case OP_ROUND_WITHIN: return round_to_code(args[0], args[1], args[2]);
    case OP_SELECT: return choose(args[0], args[1], args[2]);
    case OP_WORD: // its load is zero once the guard is known to be false
        return is_value(args[0], 0) ? like(e, 0) : expr_make(OP_WORD, e->type, 1, args);
    case OP_INTRINSIC: return intrinsic(e->function, e->type, (Exprs){args, e->count, 0});
    case OP_PICK: return pick(args[0], (Exprs){args + 1, e->count - 1, 0});
    default: return e->count == 1 ? unary(e->op, args[0]) : binary(e->op, args[0], args[1]);
    }
}
