// Operators that compute each element from the same element of their broadcast inputs.
#include "compiler/onnx/ops/common.h"

#include <math.h>

// Before opset 7, the second operand could be aligned at a given axis instead of at the end.
static Tensor *aligned_operand(const Call *call, int position) {
    Tensor *operand = optional_input(call, position);
    if (!operand || position != 1 || call->opset >= 7 || !find_attribute(call, "axis"))
        return operand;
    int rank = input(call, 0)->shape.rank;
    int trailing = rank - axis_attribute(call, "axis", 0, rank) - operand->shape.rank;
    return reshape(operand, dims_join(operand->shape, dims_filled(trailing, integer(1))));
}

Tensor *elementwise(Call *call) {
    enum { MOST_OPTIONAL = 3 };
    Dims shape = input(call, 0)->shape;
    Tensors operands = {0};
    for (int i = 0; i < call->inputs.count; i++) {
        PUSH(operands, aligned_operand(call, i));
        if (LAST(operands))
            shape = broadcast_shapes(shape, LAST(operands)->shape);
    }
    Expr **x = NEW_ARRAY(Expr *, operands.count + MOST_OPTIONAL);
    FOR_EACH (operand, operands)
        if (operand)
            x[operand_index] =
                load(operand, broadcast_index(operand->shape, shape, index_over(shape)));
    return map(shape, call->row->formula(call, x));
}

static Expr *operand(const Call *call, Expr **x, int position) {
    input(call, position); // fails if it is missing
    return x[position];
}

static Expr *attribute_like(const Call *call, const Expr *x, const char *name, double fallback) {
    return like(x, float_attribute(call, name, fallback));
}

static Expr *apply_unary(const Call *call, Expr **x) {
    // Erf allows integers, through floats.
    if (call->row->variant == OP_ERF && !is_float(x[0]->type))
        return cast(x[0]->type, unary(OP_ERF, cast(TYPE_F32, x[0])));
    return unary((Op)call->row->variant, x[0]);
}

static Expr *apply_binary(const Call *call, Expr **x) {
    return binary((Op)call->row->variant, x[0], operand(call, x, 1));
}

static Expr *apply_swapped(const Call *call, Expr **x) {
    return binary((Op)call->row->variant, operand(call, x, 1), x[0]);
}

static Expr *apply_to_all(const Call *call, Expr **x) {
    Expr *total = x[0];
    for (int i = 1; i < call->inputs.count; i++)
        total = binary((Op)call->row->variant, total, operand(call, x, i));
    return total;
}

static Expr *mean(const Call *call, Expr **x) {
    return divide(apply_to_all(call, x), like(x[0], call->inputs.count));
}

static Expr *is_negative(Expr *x) {
    return less(x, like(x, 0));
}

static Expr *nonzero_divisor(const Call *call, Expr **x) {
    Tensor *divisors = input(call, 1);
    if (is_integer(divisors->type))
        require_all_eventually(divisors->shape,
                               cast(TYPE_BOOL, load(divisors, reduction_over(divisors->shape))),
                               boolean(true), "an integer is divided by zero");
    return x[1];
}

// Whether rounding the quotient down differs from rounding it towards zero.
static Expr *rounds_away(Expr *a, Expr *b) {
    return both(differ(is_negative(a), is_negative(b)), cast(TYPE_BOOL, modulo(a, b)));
}

// Exporters work out a convolution's size anew, with a division that rounds towards zero. It has to
// simplify to the convolution's own, or no later reshape would cancel.
static bool divides_a_margin(const Call *call) {
    Expr *scalars[2];
    for (int i = 0; i < 2; i++) {
        Tensor *operand = input(call, i);
        if (operand->type != TYPE_I64 || !is_value(element_count(operand->shape), 1))
            return false;
        scalars[i] = element_at(operand, dims_filled(operand->shape.rank, integer(0)));
    }
    if (scalars[0]->lo >= 0 || scalars[1]->lo <= 0 || !is_at_least_a_margin(scalars[0]))
        return false;
    require(at_most(integer(0), scalars[0]), "an input is smaller than a window over it");
    return true;
}

static Expr *quotient(const Call *call, Expr **x) {
    Expr *floored = divide(x[0], nonzero_divisor(call, x));
    return is_float(x[0]->type) || divides_a_margin(call)
               ? floored
               : add(floored, cast(x[0]->type, rounds_away(x[0], x[1])));
}

static Expr *remainder_of(const Call *call, Expr **x) {
    Expr *rest = modulo(x[0], nonzero_divisor(call, x));
    bool follows_dividend = flag_attribute(call, "fmod", false);
    if (is_float(rest->type) == follows_dividend)
        return rest;
    Expr *moved = follows_dividend ? sub(rest, x[1]) : add(rest, x[1]);
    if (is_float(rest->type)) // even a zero takes the divisor's sign
        rest = choose(equal(rest, like(rest, 0)),
                      choose(is_negative(x[1]), like(rest, -0.0), like(rest, 0)), rest);
    return choose(rounds_away(x[0], x[1]), moved, rest);
}

// By squaring, since a float would lose the low digits. It wraps, as products do.
static Expr *integer_power(Expr *base, Expr *exponent) {
    Expr *one = like(base, 1);
    Expr *result = one;
    Expr *square = base;
    for (int bit = 0; exponent->hi >> bit > 0; bit++, square = mul(square, square)) {
        Expr *is_set = cast(TYPE_BOOL, binary(OP_AND, exponent, integer((int64_t)1 << bit)));
        result = mul(result, choose(is_set, square, one));
    }
    // A negative power is a fraction, which rounds to zero, unless the base is 1 or -1.
    Expr *is_unit = either(equal(base, one), both(is_negative(base), equal(base, negate(one))));
    Expr *of_unit = choose(cast(TYPE_BOOL, modulo(exponent, integer(2))), base, one);
    return choose(is_negative(exponent), choose(is_unit, of_unit, like(base, 0)), result);
}

static Expr *power(const Call *call, Expr **x) {
    Type type = x[0]->type;
    if (!is_float(type) && !is_float(operand(call, x, 1)->type))
        return integer_power(x[0], cast(TYPE_I64, x[1]));
    Type real = is_float(type) ? type_carrier(type) : TYPE_F64;
    // A single exponent is no weight, and as a number it spares a call of powf.
    Expr *exponent = operand(call, x, 1);
    if (weights_are_hidden() && !exponent->axes && is_constant(as_structure(exponent)))
        exponent = as_structure(exponent);
    return cast(type, binary(OP_POW, cast(real, x[0]), cast(real, exponent)));
}

// A count that is negative, or the type's width or more, shifts every bit out.
static Expr *shift(const Call *call, Expr **x) {
    required_attribute(call, "direction");
    bool goes_right = choice_attribute(call, "direction", (const char *[]){"LEFT", "RIGHT", NULL});
    Expr *fits = within(operand(call, x, 1), like(x[0], type_bits(x[0]->type)));
    Expr *emptied = like(x[0], 0);
    if (goes_right && is_signed(x[0]->type))
        emptied = choose(is_negative(x[0]), like(x[0], -1), emptied);
    return choose(fits, binary(goes_right ? OP_SHR : OP_SHL, x[0], x[1]), emptied);
}

static Expr *where(const Call *call, Expr **x) {
    return choose(x[0], operand(call, x, 1), operand(call, x, 2));
}

static Expr *clip(const Call *call, Expr **x) {
    Expr *low = find_attribute(call, "min") ? attribute_like(call, x[0], "min", 0) : x[1];
    Expr *high = find_attribute(call, "max") ? attribute_like(call, x[0], "max", 0) : x[2];
    return clamp(x[0], low ? low : lowest(x[0]->type), high ? high : highest(x[0]->type));
}

static Expr *is_infinite(const Call *call, Expr **x) {
    Expr *up = both(boolean(flag_attribute(call, "detect_positive", true)),
                    equal(x[0], highest(x[0]->type)));
    return either(up, both(boolean(flag_attribute(call, "detect_negative", true)),
                           equal(x[0], lowest(x[0]->type))));
}

Expr *sigmoid(Expr *x) {
    return divide(like(x, 1), plus(unary(OP_EXP, negate(x)), 1));
}

static Expr *relu(Expr *x) {
    return maximum(x, like(x, 0));
}

Expr *softplus(Expr *x) {
    return add(relu(x), unary(OP_LOG1P, unary(OP_EXP, negate(unary(OP_ABS, x)))));
}

Expr *hard_sigmoid(Expr *x, Expr *alpha, Expr *beta) {
    return clamp(multiply_add(x, alpha, beta), like(x, 0), like(x, 1));
}

Expr *elu(Expr *x, Expr *alpha, Expr *scale) {
    return choose(is_negative(x), mul(alpha, unary(OP_EXPM1, divide(x, scale))), x);
}

Expr *gelu(Expr *x, bool uses_tanh) {
    Expr *curve = unary(OP_ERF, mul(x, like(x, M_SQRT1_2)));
    if (uses_tanh) {
        double slope = sqrt(2 / M_PI);
        curve = unary(OP_TANH,
                      mul(x, multiply_add(mul(x, x), like(x, 0.044715 * slope), like(x, slope))));
    }
    return mul(x, multiply_add(curve, like(x, 0.5), like(x, 0.5)));
}

static Expr *gelu_formula(const Call *call, Expr **x) {
    return gelu(x[0],
                choice_attribute(call, "approximate", (const char *[]){"none", "tanh", NULL}));
}

static Expr *shrink(const Call *call, Expr **operands) {
    Expr *x = is_float(operands[0]->type) ? operands[0] : cast(TYPE_F32, operands[0]);
    Expr *bias = attribute_like(call, x, "bias", 0);
    Expr *limit = attribute_like(call, x, "lambd", 0.5);
    Expr *above = choose(less(limit, x), sub(x, bias), like(x, 0));
    return cast(operands[0]->type, choose(less(x, negate(limit)), add(x, bias), above));
}

// Defines a formula of one operand `x`, in which PARAMETER reads a float attribute.
#define FORMULA(name, value)                                                                       \
    static Expr *name(const Call *call, Expr **operands) {                                         \
        Expr *x = operand(call, operands, 0);                                                      \
        return value;                                                                              \
    }
#define PARAMETER(name, fallback) attribute_like(call, x, name, fallback)

FORMULA(is_nan, differ(x, x))
FORMULA(reciprocal, divide(like(x, 1), x))
FORMULA(sign, choose(is_negative(x), like(x, -1), choose(less(like(x, 0), x), like(x, 1), x)))
FORMULA(relu_formula, relu(x))
FORMULA(leaky_relu, choose(is_negative(x), mul(x, PARAMETER("alpha", 0.01)), x))
FORMULA(prelu, choose(is_negative(x), mul(x, operand(call, operands, 1)), x))
FORMULA(thresholded_relu, choose(less(PARAMETER("alpha", 1), x), x, like(x, 0)))
FORMULA(sigmoid_formula, sigmoid(x))
FORMULA(swish, mul(x, sigmoid(mul(x, PARAMETER("alpha", 1)))))
FORMULA(hard_sigmoid_formula, hard_sigmoid(x, PARAMETER("alpha", 0.2), PARAMETER("beta", 0.5)))
FORMULA(hard_swish, mul(x, hard_sigmoid(x, like(x, 1.0 / 6), like(x, 0.5))))
FORMULA(elu_formula, elu(x, PARAMETER("alpha", 1), like(x, 1)))
FORMULA(celu, elu(x, PARAMETER("alpha", 1), PARAMETER("alpha", 1)))
FORMULA(selu, mul(elu(x, PARAMETER("alpha", 1.6732632423543772), like(x, 1)),
                  PARAMETER("gamma", 1.0507009873554805)))
FORMULA(softplus_formula, softplus(x))
FORMULA(softsign, divide(x, plus(unary(OP_ABS, x), 1)))
FORMULA(mish, mul(x, unary(OP_TANH, softplus(x))))
FORMULA(gated_gelu, mul(gelu_formula(call, &x), operand(call, operands, 1)))
FORMULA(gated_swish, mul(swish(call, &x), operand(call, operands, 1)))

// The gate and the values do not broadcast.
static Tensor *build_gated(Call *call) {
    expect_shape(input(call, 1), input(call, 0)->shape, "values");
    return elementwise(call);
}

// Before opset 7, a 1-D slope ran along the channels.
static Tensor *build_prelu(Call *call) {
    int rank = input(call, 0)->shape.rank;
    Tensor *slope = input(call, 1);
    if (call->opset < 7 && slope->shape.rank == 1 && rank > 2)
        call->inputs.at[1] = tensor_value(
            reshape(slope, dims_join(slope->shape, dims_filled(rank - 2, integer(1)))));
    return elementwise(call);
}

static Tensor *build_equal(Call *call) {
    if (!holds_strings(input_value(call, 0)))
        return elementwise(call);
    StringTensor first = string_input(call, 0);
    return equal_strings(first, string_input(call, 1));
}

#define UNARY(name, op)                                                                            \
    { name, elementwise, op, .formula = apply_unary }
#define BINARY(name, op)                                                                           \
    { name, elementwise, op, .formula = apply_binary }
#define SWAPPED(name, op)                                                                          \
    { name, elementwise, op, .formula = apply_swapped }
#define VARIADIC(name, op)                                                                         \
    { name, elementwise, op, .formula = apply_to_all }
#define CUSTOM(name, function)                                                                     \
    { name, elementwise, 0, .formula = function }

const Operator elementwise_operators[] = {
    UNARY("Abs", OP_ABS),
    UNARY("Acos", OP_ACOS),
    UNARY("Acosh", OP_ACOSH),
    UNARY("Asin", OP_ASIN),
    UNARY("Asinh", OP_ASINH),
    UNARY("Atan", OP_ATAN),
    UNARY("Atanh", OP_ATANH),
    UNARY("BitwiseNot", OP_NOT),
    UNARY("Ceil", OP_CEIL),
    UNARY("Cos", OP_COS),
    UNARY("Cosh", OP_COSH),
    UNARY("Erf", OP_ERF),
    UNARY("Exp", OP_EXP),
    UNARY("Expm1", OP_EXPM1),
    UNARY("Floor", OP_FLOOR),
    UNARY("Log", OP_LOG),
    UNARY("Log1p", OP_LOG1P),
    UNARY("Neg", OP_NEGATE),
    UNARY("Not", OP_NOT),
    UNARY("Round", OP_RINT),
    UNARY("Sin", OP_SIN),
    UNARY("Sinh", OP_SINH),
    UNARY("Sqrt", OP_SQRT),
    UNARY("Tan", OP_TAN),
    UNARY("Tanh", OP_TANH),
    BINARY("Add", OP_ADD),
    BINARY("And", OP_AND),
    BINARY("BitwiseAnd", OP_AND),
    BINARY("BitwiseOr", OP_OR),
    BINARY("BitwiseXor", OP_XOR),
    {"Equal", build_equal, OP_EQUAL, .formula = apply_binary},
    BINARY("Less", OP_LESS),
    BINARY("LessOrEqual", OP_AT_MOST),
    BINARY("Mul", OP_MUL),
    BINARY("Or", OP_OR),
    BINARY("Sub", OP_SUB),
    BINARY("Xor", OP_XOR),
    SWAPPED("Greater", OP_LESS),
    SWAPPED("GreaterOrEqual", OP_AT_MOST),
    VARIADIC("Max", OP_MAX),
    VARIADIC("Min", OP_MIN),
    VARIADIC("Sum", OP_ADD),
    {"GeGLU", build_gated, .formula = gated_gelu},
    {"SwiGLU", build_gated, .formula = gated_swish},
    {"Mean", elementwise, OP_ADD, .formula = mean},
    {"PRelu", build_prelu, .formula = prelu},
    CUSTOM("BitShift", shift),
    CUSTOM("Celu", celu),
    CUSTOM("Clip", clip),
    CUSTOM("Div", quotient),
    CUSTOM("Elu", elu_formula),
    CUSTOM("Gelu", gelu_formula),
    CUSTOM("HardSigmoid", hard_sigmoid_formula),
    CUSTOM("HardSwish", hard_swish),
    CUSTOM("IsInf", is_infinite),
    CUSTOM("IsNaN", is_nan),
    CUSTOM("LeakyRelu", leaky_relu),
    CUSTOM("Mish", mish),
    CUSTOM("Mod", remainder_of),
    CUSTOM("Pow", power),
    CUSTOM("Reciprocal", reciprocal),
    CUSTOM("Relu", relu_formula),
    CUSTOM("Selu", selu),
    CUSTOM("Shrink", shrink),
    CUSTOM("Sigmoid", sigmoid_formula),
    CUSTOM("Sign", sign),
    CUSTOM("Softplus", softplus_formula),
    CUSTOM("Softsign", softsign),
    CUSTOM("Swish", swish),
    CUSTOM("ThresholdedRelu", thresholded_relu),
    CUSTOM("Where", where),
    {0},
};
