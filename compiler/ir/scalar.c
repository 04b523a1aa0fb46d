// The meaning of each operation on known values.
#include "compiler/ir/expr.h"
#include "runtime/core/bundle_scalar.h"

static Scalar apply_to_reals(Op op, const Scalar *args) {
    double a = args[0].real;
    double b = args[1].real;
    switch (op) {
    case OP_ADD: return (Scalar){.real = a + b};
    case OP_SUB: return (Scalar){.real = a - b};
    case OP_MUL: return (Scalar){.real = a * b};
    case OP_DIV: return (Scalar){.real = a / b};
    case OP_MOD: return (Scalar){.real = fmod(a, b)};
    case OP_MIN: return (Scalar){.real = min_double(a, b)};
    case OP_MAX: return (Scalar){.real = max_double(a, b)};
    case OP_POW: return (Scalar){.real = pow(a, b)};
    case OP_FMA: return (Scalar){.real = a * b + args[2].real};
    case OP_NEGATE: return (Scalar){.real = -a};
    case OP_LESS: return (Scalar){.whole = a < b};
    case OP_AT_MOST: return (Scalar){.whole = a <= b};
    case OP_EQUAL: return (Scalar){.whole = a == b};
#define X(name, function, cycles)                                                                  \
    case name: return (Scalar){.real = function(a)};
        MATH_FUNCTIONS(X)
#undef X
    default: fail_as(FAILURE_BUG, "%s has no meaning for floats", op_name(op));
    }
}

static int64_t apply_to_integers(Op op, Type type, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a;
    uint64_t y = (uint64_t)b;
    bool wide_unsigned = type == TYPE_U64;
    bool below = wide_unsigned ? x < y : a < b;
    int shift = (int)(y % (uint64_t)type_bits(type));
    switch (op) {
    case OP_ADD: return (int64_t)(x + y);
    case OP_SUB: return (int64_t)(x - y);
    case OP_MUL: return (int64_t)(x * y);
    case OP_DIV: return wide_unsigned && y ? (int64_t)(x / y) : floor_div(a, b);
    case OP_MOD: return wide_unsigned && y ? (int64_t)(x % y) : floor_mod(a, b);
    case OP_MIN: return below ? a : b;
    case OP_MAX: return below ? b : a;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    case OP_NOT: return type == TYPE_BOOL ? !a : ~a;
    case OP_SHL: return (int64_t)(x << shift);
    case OP_SHR: return wide_unsigned ? (int64_t)(x >> shift) : a >> shift;
    case OP_LESS: return below;
    case OP_AT_MOST: return below || a == b;
    case OP_EQUAL: return a == b;
    case OP_SIZE_PRODUCT: return size_product(a, b);
    default: fail_as(FAILURE_BUG, "%s has no meaning for integers", op_name(op));
    }
}

// `args` always has three entries.
Scalar scalar_apply(Op op, Type type, Type operand_type, const Scalar *args) {
    if (op == OP_CAST)
        return scalar_cast(type, operand_type, args[0]);
    if (op == OP_AS_DATA)
        return args[0];
    if (op == OP_BITCAST)
        return scalar_from_bits(type, scalar_to_bits(operand_type, args[0]));
    if (op == OP_ROUND_WITHIN)
        return (Scalar){
            .whole = round_within((float)args[0].real, (float)args[1].real, (float)args[2].real)};
    if (op == OP_SELECT)
        return args[args[0].whole ? 1 : 2];
    if (is_float(operand_type))
        return scalar_normalize(type, apply_to_reals(op, args));
    int64_t result = apply_to_integers(op, operand_type, args[0].whole, args[1].whole);
    return scalar_normalize(type, (Scalar){.whole = result});
}
