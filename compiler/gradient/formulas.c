// The derivative of each operation, and the walk that takes a formula's parts from the last to the
// first. At ties and kinks the rules are PyTorch's.
//
// Both arms of a choice are always evaluated, and the one that is not chosen may be infinite or
// NaN. So a gradient travels with the condition under which it counts, and is made zero only when
// nothing more is multiplied into it.
#include "compiler/gradient/formulas.h"

#include <math.h>

typedef struct {
    Expr *value, *condition;
    bool is_chosen; // the condition comes from a choice, and not only from a minimum or a maximum
} Flow;

typedef struct {
    const Table *active;
    Table varies; // part -> true or false
    Exprs order;  // the parts that vary, operands first
    Table flows;
} Walk;

static Expr *wide(Expr *e) {
    return cast(type_carrier(e->type), e);
}

static bool varies(Walk *walk, Expr *e) {
    if (!(e->flags & HAS_LOAD) || !is_float(e->type))
        return false;
    if (table_get(&walk->varies, e))
        return is_true(table_get(&walk->varies, e));
    bool found = e->op == OP_LOAD && table_get(walk->active, e->tensor);
    for (int i = 0; e->op != OP_LOAD && i < e->count; i++)
        found = varies(walk, e->args[i]) || found;
    table_set(&walk->varies, e, boolean(found));
    if (found)
        PUSH(walk->order, e);
    return found;
}

static Expr *masked(Flow flow) {
    return choose(flow.condition, flow.value, like(flow.value, 0));
}

static void send(Walk *walk, Expr *to, Flow flow) {
    if (!varies(walk, to))
        return;
    flow.value = cast(type_carrier(to->type), flow.value);
    Flow *known = table_get(&walk->flows, to);
    if (!known)
        table_set(&walk->flows, to, known = NEW(Flow));
    else if (known->condition == flow.condition)
        flow.value = add(known->value, flow.value);
    else
        flow = (Flow){add(masked(*known), masked(flow)), either(known->condition, flow.condition),
                      known->is_chosen || flow.is_chosen};
    *known = flow;
}

static Flow scaled(Flow flow, Expr *value) {
    flow.value = value;
    return flow;
}

static Flow only_if(Flow flow, Expr *condition) {
    flow.condition = both(flow.condition, condition);
    return flow;
}

static Expr *one_minus(Expr *x) {
    return sub(like(x, 1), x);
}

static Expr *one_minus_square(Expr *x) {
    return mul(one_minus(x), plus(x, 1));
}

static Expr *sign_of(Expr *x) {
    Expr *zero = like(x, 0);
    return choose(less(zero, x), like(x, 1), choose(less(x, zero), like(x, -1), zero));
}

// `g` times the derivative of y = op(x); NULL for a step function.
static Expr *through_function(Op op, Expr *g, Expr *x, Expr *y) {
    switch (op) {
    case OP_NEGATE: return negate(g);
    case OP_ABS: return mul(g, sign_of(x));
    case OP_SQRT: return divide(g, add(y, y));
    case OP_EXP: return mul(g, y);
    case OP_EXPM1: return mul(g, plus(y, 1));
    case OP_LOG: return divide(g, x);
    case OP_LOG1P: return divide(g, plus(x, 1));
    case OP_SIN: return mul(g, unary(OP_COS, x));
    case OP_COS: return negate(mul(g, unary(OP_SIN, x)));
    case OP_TAN: return mul(g, plus(mul(y, y), 1));
    case OP_ASIN: return divide(g, unary(OP_SQRT, one_minus_square(x)));
    case OP_ACOS: return negate(divide(g, unary(OP_SQRT, one_minus_square(x))));
    case OP_ATAN: return divide(g, plus(mul(x, x), 1));
    case OP_SINH: return mul(g, unary(OP_COSH, x));
    case OP_COSH: return mul(g, unary(OP_SINH, x));
    case OP_TANH: return mul(g, one_minus_square(y));
    case OP_ASINH: return divide(g, unary(OP_SQRT, plus(mul(x, x), 1)));
    case OP_ACOSH: return divide(g, unary(OP_SQRT, negate(one_minus_square(x))));
    case OP_ATANH: return divide(g, one_minus_square(x));
    case OP_ERF: return mul(g, mul(unary(OP_EXP, negate(mul(x, x))), like(x, M_2_SQRTPI)));
    case OP_FLOOR:
    case OP_CEIL:
    case OP_RINT: return NULL;
    default: unsupported("'%s' has no derivative", op_name(op));
    }
}

static void through_power(Walk *walk, const Expr *e, Flow flow, Expr *y) {
    Expr *base = wide(e->args[0]);
    Expr *exponent = wide(e->args[1]);
    Expr *zero = like(base, 0);
    Expr *slope = mul(binary(OP_POW, base, plus(exponent, -1)), exponent);
    send(walk, e->args[0], only_if(scaled(flow, mul(flow.value, slope)), differ(exponent, zero)));
    send(walk, e->args[1],
         only_if(scaled(flow, mul(flow.value, mul(y, unary(OP_LOG, base)))),
                 either(differ(base, zero), less(exponent, zero))));
}

// Two values that tie share the gradient. A constant bound takes it all, as in ReLU. That is told
// from the result, so that the operand need not be kept.
static void through_extreme(Walk *walk, Expr *e, Flow flow, Expr *y) {
    if (is_constant(e->args[1])) {
        while ((e->op == OP_MIN || e->op == OP_MAX) && is_constant(e->args[1])) {
            Expr *bound = wide(e->args[1]);
            flow = only_if(flow, e->op == OP_MAX ? less(bound, y) : less(y, bound));
            e = e->args[0];
        }
        send(walk, e, flow);
        return;
    }
    Expr *g = flow.value;
    flow.value = choose(equal(e->args[0], e->args[1]), mul(g, like(g, 0.5)), g);
    for (int i = 0; i < 2; i++)
        send(walk, e->args[i],
             only_if(flow,
                     at_most(e->args[(e->op == OP_MAX) != i], e->args[(e->op == OP_MAX) == i])));
}

static void through_choice(Walk *walk, const Expr *e, Flow flow) {
    Expr *condition = e->args[0];
    // Of the two pieces of LeakyRelu or Elu, the negative one has the kink.
    if (condition->op == OP_LESS && condition->args[0] == e->args[2] &&
        is_value(condition->args[1], 0))
        condition = at_most(condition->args[0], condition->args[1]);
    flow.is_chosen = true;
    send(walk, e->args[1], only_if(flow, condition));
    send(walk, e->args[2], only_if(flow, invert(condition)));
}

// ---- Functions of several operations, whose steps overflow or have kinks where they do not

static Expr *operand_of(Op op, const Expr *e) {
    return e && e->op == op ? e->args[0] : NULL;
}

// The x of max(x, 0) + log1p(exp(-|x|)).
static Expr *softplus_operand(const Expr *e) {
    const Expr *power = e->op == OP_ADD ? operand_of(OP_LOG1P, e->args[1]) : NULL;
    Expr *x = operand_of(OP_ABS, operand_of(OP_NEGATE, operand_of(OP_EXP, power)));
    return x && e->args[0] == maximum(x, like(x, 0)) ? x : NULL;
}

// Sign gives its operand itself, if that is a zero or NaN.
static bool is_sign(const Expr *e) {
    Expr *x = e->op == OP_SELECT ? operand_of(OP_LESS, e->args[0]) : NULL;
    return x && x->type == e->type && e->args[0] == less(x, like(x, 0)) &&
           is_constant(e->args[1]) && e->args[2] == choose(less(like(x, 0), x), like(x, 1), x);
}

static bool through_composite(Walk *walk, const Expr *e, Flow flow, Expr *y) {
    Expr *u = logistic_operand(e);
    if (u)
        send(walk, u, scaled(flow, negate(mul(flow.value, mul(y, one_minus(y))))));
    Expr *x = softplus_operand(e);
    if (x)
        send(walk, x, scaled(flow, divide(flow.value, plus(unary(OP_EXP, negate(wide(x))), 1))));
    return u || x || is_sign(e);
}

static void through_operation(Walk *walk, Expr *e, Flow flow, Expr *y) {
    Expr *const *x = e->args;
    Expr *g = flow.value;
    switch (e->op) {
    case OP_CAST: send(walk, x[0], flow); break;
    case OP_ADD:
    case OP_SUB:
        send(walk, x[0], flow);
        send(walk, x[1], scaled(flow, e->op == OP_ADD ? g : negate(g)));
        break;
    case OP_MUL:
    case OP_FMA:
        send(walk, x[0], scaled(flow, mul(g, wide(x[1]))));
        send(walk, x[1], scaled(flow, mul(g, wide(x[0]))));
        if (e->op == OP_FMA)
            send(walk, x[2], flow);
        break;
    case OP_DIV:
        send(walk, x[0], scaled(flow, divide(g, wide(x[1]))));
        send(walk, x[1], scaled(flow, negate(divide(mul(g, y), wide(x[1])))));
        break;
    case OP_MOD:
        send(walk, x[0], flow);
        send(walk, x[1],
             scaled(flow, mul(g, unary(OP_RINT, divide(sub(y, wide(x[0])), wide(x[1]))))));
        break;
    case OP_POW: through_power(walk, e, flow, y); break;
    case OP_MIN:
    case OP_MAX: through_extreme(walk, e, flow, y); break;
    case OP_SELECT: through_choice(walk, e, flow); break;
    case OP_PICK:
        flow.is_chosen = true;
        for (int i = 1; i < e->count; i++)
            send(walk, x[i],
                 only_if(flow, equal(clamp(x[0], like(x[0], 0), like(x[0], e->count - 2)),
                                     like(x[0], i - 1))));
        break;
    default:
        flow.value = through_function(e->op, g, wide(x[0]), y);
        if (flow.value)
            send(walk, x[0], flow);
    }
}

Partials partial_derivatives(Expr *formula, Expr *seed, Expr *stored, const Table *active) {
    Walk walk = {active};
    Partials partials = {0};
    send(&walk, formula, (Flow){seed, boolean(true)});
    for (int i = walk.order.count - 1; i >= 0; i--) {
        Expr *e = walk.order.at[i];
        const Flow *flow = table_get(&walk.flows, e);
        if (!flow || is_false(flow->condition))
            continue;
        Expr *y = e == formula && stored && !is_narrow(e->type) ? stored : wide(e);
        if (e->op == OP_LOAD)
            PUSH(partials,
                 (Partial){e, masked(*flow), flow->is_chosen && !is_true(flow->condition)});
        else if (!through_composite(&walk, e, *flow, y))
            through_operation(&walk, e, *flow, y);
    }
    return partials;
}
