#include "compiler/ir/type.h"
#include "unit.h"

#include <math.h>

SUITE(types);

// The formats as their specifications give them.
static const struct {
    Type type;
    int mantissa_bits, bias;
    double largest, past_largest;
    int nan_codes;
} formats[] = {
    {TYPE_F16, 10, 15, 65504, INFINITY, 2046},
    {TYPE_BF16, 7, 127, 0x1.fep127, INFINITY, 254},
    {TYPE_F8E4M3FN, 3, 7, 448, NAN, 2},
    {TYPE_F8E4M3FNUZ, 3, 8, 240, NAN, 1},
    {TYPE_F8E5M2, 2, 15, 57344, INFINITY, 6},
    {TYPE_F8E5M2FNUZ, 2, 16, 57344, NAN, 1},
    {TYPE_F6E2M3, 3, 1, 7.5, 7.5, 0},
    {TYPE_F6E3M2, 2, 3, 28, 28, 0},
    {TYPE_F4E2M1, 1, 1, 6, 6, 0},
};

static double decoded(Type type, int code) {
    return scalar_from_bits(type, (uint64_t)code).real;
}

static int encoded(Type type, double value) {
    return (int)scalar_to_bits(type, (Scalar){.real = value});
}

Test(types, every_narrow_code_has_its_value_and_encodes_back) {
    for (int i = 0; i < COUNT_OF(formats); i++) {
        Type type = formats[i].type;
        int sign = 1 << (type_bits(type) - 1);
        int one = 1 << formats[i].mantissa_bits;
        int nans = 0;
        for (int code = 0; code < 2 * sign; code++) {
            int exponent = code % sign / one;
            double magnitude = ldexp((double)(code % one) / one + (exponent > 0),
                                     MAX(exponent, 1) - formats[i].bias);
            magnitude = magnitude > formats[i].largest ? INFINITY : magnitude;
            double value = decoded(type, code);
            nans += isnan(value) != 0;
            CHECK(isnan(value) || (value == (code & sign ? -magnitude : magnitude) &&
                                   encoded(type, value) == code),
                  "%s code %d gave %g", type_name(type), code, value);
        }
        cr_expect_eq(nans, formats[i].nan_codes, "%s has %d NaNs", type_name(type), nans);
    }
}

Test(types, narrowing_rounds_to_nearest_and_ties_to_even) {
    for (int i = 0; i < COUNT_OF(formats); i++) {
        Type type = formats[i].type;
        for (int code = 0; decoded(type, code) < formats[i].largest; code++) {
            float tie = (float)((decoded(type, code) + decoded(type, code + 1)) / 2);
            CHECK(encoded(type, tie) == code + code % 2 &&
                      encoded(type, nextafterf(tie, 0)) == code &&
                      encoded(type, nextafterf(tie, INFINITY)) == code + 1,
                  "%s rounds wrongly near %g", type_name(type), tie);
        }
    }
}

Test(types, overflow_and_nan_follow_each_format) {
    for (int i = 0; i < COUNT_OF(formats); i++) {
        Type type = formats[i].type;
        double huge = decoded(type, encoded(type, 0x1.fffffep127));
        cr_expect(isnan(formats[i].past_largest) ? isnan(huge) : huge == formats[i].past_largest,
                  "%s overflows to %g", type_name(type), huge);
        cr_expect(!formats[i].nan_codes || isnan(decoded(type, encoded(type, NAN))));
    }
}

Test(types, float8e8m0_is_a_bare_exponent) {
    for (int code = 0; code < 255; code++)
        CHECK(decoded(TYPE_F8E8M0, code) == ldexp(1, code - 127) &&
                  encoded(TYPE_F8E8M0, ldexp(1, code - 127)) == code,
              "code %d", code);
    cr_expect(isnan(decoded(TYPE_F8E8M0, 255)));
}

Test(types, integer_casts_truncate_and_wrap) {
    cr_expect_eq(scalar_cast(TYPE_I32, TYPE_F32, (Scalar){.real = -2.75}).whole, -2);
    cr_expect_eq(scalar_cast(TYPE_I8, TYPE_I64, (Scalar){.whole = 200}).whole, -56);
    cr_expect_eq(scalar_cast(TYPE_U4, TYPE_I64, (Scalar){.whole = -1}).whole, 15);
    cr_expect_eq(scalar_cast(TYPE_BOOL, TYPE_F32, (Scalar){.real = 0.25}).whole, 1);
    cr_expect_eq(scalar_cast(TYPE_F64, TYPE_U64, (Scalar){.whole = -1}).real, 0x1p64);
}
