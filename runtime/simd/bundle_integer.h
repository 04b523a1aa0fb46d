// Functions on integer vectors and narrow elements that are the same for every instruction set.
// This is both C and OpenCL C.
#ifndef BUNDLE_INTEGER_H
#define BUNDLE_INTEGER_H

VECTOR_FUNCTION vint v_int_select(vmask mask, vint a, vint b) {
    return (mask & a) | (~mask & b);
}

VECTOR_FUNCTION vint v_int_min(vint a, vint b) {
    return v_int_select(a < b, a, b);
}

VECTOR_FUNCTION vint v_int_max(vint a, vint b) {
    return v_int_select(a < b, b, a);
}

// Keeps the low `bits` bits, as a signed number.
VECTOR_FUNCTION vint v_sign_extend(vint v, int bits) {
    return AS_INTS(AS_UNSIGNED(v) << (32 - bits)) >> (32 - bits);
}

// To the nearest integer, with ties to even. It must be below 2^22 in size.
#ifndef HAS_ROUND
VECTOR_FUNCTION vint v_round(vfloat x) {
    return AS_INTS(x + v_splat(ROUNDER)) - ROUNDER_BITS;
}
#endif

// As round_within.
VECTOR_FUNCTION vint v_round_within(vfloat x, vfloat low, vfloat high) {
    return v_round(v_at_most(v_at_least(low, x), high));
}

#define INT_STEP_SUM(other) v = AS_INTS(AS_UNSIGNED(v) + AS_UNSIGNED(other));
#define INT_STEP_PRODUCT(other) v = AS_INTS(AS_UNSIGNED(v) * AS_UNSIGNED(other));
#define INT_STEP_MIN(other) v = v_int_min(v, other);
#define INT_STEP_MAX(other) v = v_int_max(v, other);
#define INT_LANE_FOLD(name, step)                                                                  \
    VECTOR_FUNCTION int32_t name(vint v) {                                                         \
        FOLD_STEPS(step)                                                                           \
        return v_int_lane(v, 0);                                                                   \
    }

INT_LANE_FOLD(v_int_lane_sum, INT_STEP_SUM)
INT_LANE_FOLD(v_int_lane_product, INT_STEP_PRODUCT)
INT_LANE_FOLD(v_int_lane_min, INT_STEP_MIN)
INT_LANE_FOLD(v_int_lane_max, INT_STEP_MAX)

VECTOR_FUNCTION vfloat v_round_bfloat16(vfloat x) {
    const vuint bits = AS_UNSIGNED(x);
    const vint rounded = AS_INTS((bits + 0x7fffU + (bits >> 16 & 1U)) & 0xffff0000U);
    return AS_FLOATS(v_int_select((vmask)(x == x), rounded, AS_INTS(bits | 0x7fff0000U)));
}

VECTOR_FUNCTION vfloat v_load_bfloat16(GLOBAL const uint16_t *from) {
    return AS_FLOATS(AS_UNSIGNED(v_load_uint16(from)) << 16);
}

VECTOR_FUNCTION void v_store_bfloat16(GLOBAL uint16_t *to, vfloat v) {
    v_store_uint16(to, AS_INTS(AS_UNSIGNED(v_round_bfloat16(v)) >> 16));
}

// The loads and stores of the first `count` elements go through a whole vector's worth.
#define PARTIAL_ACCESS(name, element, vector, whole, pick, encode, decode)                         \
    VECTOR_FUNCTION vector v_load_first_##name(GLOBAL const element *from, int64_t count) {        \
        if (count == LANES)                                                                        \
            return v_load_##name(from);                                                            \
        ALIGNED whole##_t lanes[LANES];                                                            \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            lanes[lane] = lane < (int)count ? decode(from[lane]) : 0;                              \
        return v_load_##whole##_private(lanes);                                                    \
    }                                                                                              \
    VECTOR_FUNCTION void v_store_first_##name(GLOBAL element *to, vector v, int64_t count) {       \
        if (count == LANES)                                                                        \
            v_store_##name(to, v);                                                                 \
        else                                                                                       \
            for (int lane = 0; lane < LANES; lane++)                                               \
                if (lane < (int)count)                                                             \
                    to[lane] = (element)encode(pick(v, lane));                                     \
    }

typedef float real_t;
#define v_load_real_private v_load_private
#define ENCODE_FLOAT16(x) narrow_encode(x, FORMAT_FLOAT16)
#define DECODE_FLOAT16(x) narrow_decode(x, FORMAT_FLOAT16)
#define ENCODE_BFLOAT16(x) narrow_encode(x, FORMAT_BFLOAT16)
#define DECODE_BFLOAT16(x) narrow_decode(x, FORMAT_BFLOAT16)

#ifndef HAS_PARTIAL_INTEGERS
PARTIAL_ACCESS(uint8, uint8_t, vint, int32, v_int_lane, , )
PARTIAL_ACCESS(int8, int8_t, vint, int32, v_int_lane, , )
PARTIAL_ACCESS(int32, int32_t, vint, int32, v_int_lane, , )
#endif
PARTIAL_ACCESS(uint16, uint16_t, vint, int32, v_int_lane, , )
PARTIAL_ACCESS(int16, int16_t, vint, int32, v_int_lane, , )
PARTIAL_ACCESS(float16, uint16_t, vfloat, real, v_lane, ENCODE_FLOAT16, DECODE_FLOAT16)
PARTIAL_ACCESS(bfloat16, uint16_t, vfloat, real, v_lane, ENCODE_BFLOAT16, DECODE_BFLOAT16)

#endif
