// Element types, numbered as ONNX and the generated API number them.
//
// A float of under 32 bits is "narrow": it is stored in its own format but computed as float32,
// and rounded only by a store or an explicit cast. Types of under 8 bits take a byte each.
#pragma once

#include "compiler/support/session.h"

typedef enum {
    TYPE_NONE = 0,
    TYPE_F32 = 1,
    TYPE_U8 = 2,
    TYPE_I8 = 3,
    TYPE_U16 = 4,
    TYPE_I16 = 5,
    TYPE_I32 = 6,
    TYPE_I64 = 7,
    TYPE_BOOL = 9,
    TYPE_F16 = 10,
    TYPE_F64 = 11,
    TYPE_U32 = 12,
    TYPE_U64 = 13,
    TYPE_BF16 = 16,
    TYPE_F8E4M3FN = 17,
    TYPE_F8E4M3FNUZ = 18,
    TYPE_F8E5M2 = 19,
    TYPE_F8E5M2FNUZ = 20,
    TYPE_U4 = 21,
    TYPE_I4 = 22,
    TYPE_F4E2M1 = 23,
    TYPE_F8E8M0 = 24,
    TYPE_U2 = 25,
    TYPE_I2 = 26,
    TYPE_F6E2M3 = 27,
    TYPE_F6E3M2 = 28,
    TYPE_COUNT,
} Type;

// One value of any type: `real` for floats, and `whole` for the rest.
typedef union {
    int64_t whole;
    double real;
} Scalar;

// Fails if dnnc has no type with this ONNX number.
Type type_from_number(int64_t number);

const char *type_name(Type type);
int type_bits(Type type);
int type_bytes(Type type);
bool is_float(Type type);
bool is_narrow(Type type);
bool is_signed(Type type);
bool is_integer(Type type); // bool is not

bool fits_int32(Type type); // it is an integer type, all of whose values do

// The type in which values are computed: float32 for narrow floats, otherwise the type itself.
Type type_carrier(Type type);

// The range of an integer type or bool. That of uint64 is given as int64's, and means "unknown".
int64_t type_lowest(Type type);
int64_t type_highest(Type type);

// Brings the result of 64-bit arithmetic into the type's carrier, by wrapping or rounding.
Scalar scalar_normalize(Type type, Scalar value);
Scalar scalar_cast(Type to, Type from, Scalar value);
uint64_t scalar_to_bits(Type type, Scalar value);
Scalar scalar_from_bits(Type type, uint64_t bits);

Scalar scalar_read(Type type, const void *elements, int64_t position);
void scalar_write(Type type, void *elements, int64_t position, Scalar value);
const char *scalar_text(Type type, Scalar value);
