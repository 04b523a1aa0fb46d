// Conversions between element types.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/numerals.h"

// Zero for the types to which the attribute 'saturate' does not apply.
static double saturation_limit(Type type) {
    switch (type) {
    case TYPE_F8E4M3FN: return 448;
    case TYPE_F8E4M3FNUZ: return 240;
    case TYPE_F8E5M2:
    case TYPE_F8E5M2FNUZ: return 57344;
    default: return 0;
    }
}

// Rounding to a power of two is a carry from the mantissa into the exponent.
static Expr *to_power_of_two(const Call *call, Expr *x) {
    enum { MANTISSA_BITS = 23, UNIT = 1 << MANTISSA_BITS, LARGEST = 254, NOT_A_NUMBER = 255 };
    static const int carries[] = {UNIT - 1, 0, UNIT / 2};
    int mode =
        choice_attribute(call, "round_mode", (const char *[]){"up", "down", "nearest", NULL});
    Expr *bits = binary(OP_AND, bitcast(TYPE_I32, x), number(TYPE_I32, INT32_MAX));
    // The smallest power is subnormal as a float32, so its exponent field needs this correction.
    bits = choose(less(bits, like(bits, UNIT)), plus(times(bits, 2), -UNIT), bits);
    Expr *in_range = clamp(bits, like(bits, 0), like(bits, LARGEST * UNIT));
    Expr *code = binary(OP_SHR, plus(in_range, carries[mode]), like(bits, MANTISSA_BITS));
    Expr *is_lost = flag_attribute(call, "saturate", true) ? differ(x, x) : differ(bits, in_range);
    return bitcast(TYPE_F8E8M0, cast(TYPE_U8, choose(is_lost, like(code, NOT_A_NUMBER), code)));
}

Expr *convert(const Call *call, Type type, Expr *x) {
    if (type == x->type)
        return x;
    if (type == TYPE_F8E8M0)
        return to_power_of_two(call, cast(TYPE_F32, x));
    double limit = saturation_limit(type);
    if (limit == 0 || !flag_attribute(call, "saturate", true))
        return cast(type, x);
    x = cast(TYPE_F32, x);
    Expr *limited = clamp(x, like(x, -limit), like(x, limit));
    // Before opset 24, an infinity became NaN in the formats that have only one zero.
    if (call->opset < 24 && (type == TYPE_F8E4M3FNUZ || type == TYPE_F8E5M2FNUZ))
        limited = choose(equal(unary(OP_ABS, x), highest(TYPE_F32)), x, limited);
    return cast(type, limited);
}

// Before opset 6, the type was given by name.
static int64_t target_number(const Call *call) {
    static const char *const names[] = {"UNDEFINED", "FLOAT",  "UINT8",  "INT8",   "UINT16",
                                        "INT16",     "INT32",  "INT64",  "STRING", "BOOL",
                                        "FLOAT16",   "DOUBLE", "UINT32", "UINT64", NULL};
    return required_attribute(call, "to")->has_s ? choice_attribute(call, "to", names)
                                                 : int_attribute(call, "to", 0);
}

// `to` is ONNX's number for a type, or for strings.
static Tensor *converted_input(Call *call, int64_t to) {
    Value *value = input_value(call, 0);
    if (to == ONNX_STRING) {
        set_output_value(
            call, 0, holds_strings(value) ? value : string_value(print_numbers(input(call, 0))));
        return NULL;
    }
    Type type = type_from_number(to);
    Tensor *x = holds_strings(value) ? parse_numbers(string_input(call, 0), type) : input(call, 0);
    return type == x->type ? x : map(x->shape, convert(call, type, element(x)));
}

static Tensor *build_cast(Call *call) {
    return converted_input(call, target_number(call));
}

static Tensor *build_cast_like(Call *call) {
    return converted_input(call, holds_strings(input_value(call, 1)) ? ONNX_STRING
                                                                     : (int)input(call, 1)->type);
}

static Tensor *build_bit_cast(Call *call) {
    Tensor *x = input(call, 0);
    return map(x->shape, bitcast(type_from_number(target_number(call)), element(x)));
}

const Operator cast_operators[] = {
    {"BitCast", build_bit_cast},
    {"Cast", build_cast},
    {"CastLike", build_cast_like},
    {0},
};
