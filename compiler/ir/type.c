#include "compiler/ir/type.h"

#include "compiler/support/text.h"
#include "runtime/core/bundle_scalar.h"

#include <inttypes.h>
#include <string.h>

typedef enum { UNSIGNED, SIGNED, FLOAT } Family;

typedef struct {
    const char *name;
    int bits;
    Family family;
    int exponent_bits, mantissa_bits, codes; // of narrow floats
} TypeInfo;

static const TypeInfo types[TYPE_COUNT] = {
    [TYPE_BOOL] = {"bool", 8, UNSIGNED},
    [TYPE_U2] = {"uint2", 2, UNSIGNED},
    [TYPE_U4] = {"uint4", 4, UNSIGNED},
    [TYPE_U8] = {"uint8", 8, UNSIGNED},
    [TYPE_U16] = {"uint16", 16, UNSIGNED},
    [TYPE_U32] = {"uint32", 32, UNSIGNED},
    [TYPE_U64] = {"uint64", 64, UNSIGNED},
    [TYPE_I2] = {"int2", 2, SIGNED},
    [TYPE_I4] = {"int4", 4, SIGNED},
    [TYPE_I8] = {"int8", 8, SIGNED},
    [TYPE_I16] = {"int16", 16, SIGNED},
    [TYPE_I32] = {"int32", 32, SIGNED},
    [TYPE_I64] = {"int64", 64, SIGNED},
    [TYPE_F32] = {"float32", 32, FLOAT},
    [TYPE_F64] = {"float64", 64, FLOAT},
    [TYPE_F16] = {"float16", 16, FLOAT, FORMAT_FLOAT16},
    [TYPE_BF16] = {"bfloat16", 16, FLOAT, FORMAT_BFLOAT16},
    [TYPE_F8E4M3FN] = {"float8e4m3fn", 8, FLOAT, FORMAT_FLOAT8E4M3FN},
    [TYPE_F8E4M3FNUZ] = {"float8e4m3fnuz", 8, FLOAT, FORMAT_FLOAT8E4M3FNUZ},
    [TYPE_F8E5M2] = {"float8e5m2", 8, FLOAT, FORMAT_FLOAT8E5M2},
    [TYPE_F8E5M2FNUZ] = {"float8e5m2fnuz", 8, FLOAT, FORMAT_FLOAT8E5M2FNUZ},
    [TYPE_F6E2M3] = {"float6e2m3", 6, FLOAT, FORMAT_FLOAT6E2M3},
    [TYPE_F6E3M2] = {"float6e3m2", 6, FLOAT, FORMAT_FLOAT6E3M2},
    [TYPE_F4E2M1] = {"float4e2m1", 4, FLOAT, FORMAT_FLOAT4E2M1},
    [TYPE_F8E8M0] = {"float8e8m0", 8, FLOAT, FORMAT_FLOAT8E8M0},
};

#define FORMAT_OF(type) types[type].exponent_bits, types[type].mantissa_bits, types[type].codes

Type type_from_number(int64_t number) {
    enum { STRING = 8, COMPLEX64 = 14, COMPLEX128 = 15 };
    if (number == STRING)
        unsupported("strings are not supported here, nor in a sequence or an optional");
    if (number == COMPLEX64 || number == COMPLEX128)
        unsupported("complex tensors are not supported; export them as floats with a last axis of "
                    "2, as torch.view_as_real gives");
    if (number <= TYPE_NONE || number >= TYPE_COUNT)
        unsupported("element type %" PRId64
                    " is unknown; if it is of a newer ONNX, export the model for an older opset",
                    number);
    return (Type)number;
}

const char *type_name(Type type) {
    return types[type].name;
}

int type_bits(Type type) {
    return types[type].bits;
}

int type_bytes(Type type) {
    return (types[type].bits + 7) / 8;
}

bool is_float(Type type) {
    return types[type].family == FLOAT;
}

bool is_narrow(Type type) {
    return types[type].exponent_bits > 0;
}

bool is_signed(Type type) {
    return types[type].family != UNSIGNED;
}

bool is_integer(Type type) {
    return !is_float(type) && type != TYPE_BOOL;
}

bool fits_int32(Type type) {
    return is_integer(type) && (type == TYPE_I32 || type_bits(type) < 32);
}

Type type_carrier(Type type) {
    return is_narrow(type) ? TYPE_F32 : type;
}

int64_t type_highest(Type type) {
    if (type == TYPE_BOOL)
        return 1;
    return type_bits(type) == 64 ? INT64_MAX
                                 : ((int64_t)1 << (type_bits(type) - is_signed(type))) - 1;
}

int64_t type_lowest(Type type) {
    return is_signed(type) || type_bits(type) == 64 ? -type_highest(type) - 1 : 0;
}

Scalar scalar_normalize(Type type, Scalar value) {
    if (is_float(type))
        return type == TYPE_F64 ? value : (Scalar){.real = (float)value.real};
    if (type == TYPE_BOOL)
        return (Scalar){.whole = value.whole != 0};
    int spare = 64 - type_bits(type);
    uint64_t raised = (uint64_t)value.whole << spare;
    return (Scalar){.whole =
                        is_signed(type) ? (int64_t)raised >> spare : (int64_t)(raised >> spare)};
}

Scalar scalar_cast(Type to, Type from, Scalar value) {
    if (is_float(from) && !is_float(to))
        value.whole = to == TYPE_BOOL ? value.real != 0 : truncate_double(value.real);
    else if (!is_float(from) && is_float(to))
        value.real = from == TYPE_U64 ? (double)(uint64_t)value.whole : (double)value.whole;
    if (is_narrow(to))
        value.real = narrow_round((float)value.real, FORMAT_OF(to));
    return scalar_normalize(to, value);
}

uint64_t scalar_to_bits(Type type, Scalar value) {
    if (is_narrow(type))
        return narrow_encode((float)value.real, FORMAT_OF(type));
    return type == TYPE_F32 ? float_bits((float)value.real) : (uint64_t)value.whole;
}

Scalar scalar_from_bits(Type type, uint64_t bits) {
    if (is_narrow(type)) {
        uint32_t code = (uint32_t)bits & ((1U << type_bits(type)) - 1);
        return (Scalar){.real = narrow_decode(code, FORMAT_OF(type))};
    }
    if (type == TYPE_F32)
        return (Scalar){.real = float_from_bits((uint32_t)bits)};
    return scalar_normalize(type, (Scalar){.whole = (int64_t)bits});
}

// ONNX files, bundles and the machines that dnnc runs on are all little-endian.
Scalar scalar_read(Type type, const void *elements, int64_t position) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)elements + position * type_bytes(type), (size_t)type_bytes(type));
    return scalar_from_bits(type, bits);
}

void scalar_write(Type type, void *elements, int64_t position, Scalar value) {
    uint64_t bits = scalar_to_bits(type, value);
    memcpy((char *)elements + position * type_bytes(type), &bits, (size_t)type_bytes(type));
}

const char *scalar_text(Type type, Scalar value) {
    if (is_float(type))
        return format("%g", value.real);
    return type == TYPE_U64 ? format("%" PRIu64, (uint64_t)value.whole)
                            : format("%" PRId64, value.whole);
}
