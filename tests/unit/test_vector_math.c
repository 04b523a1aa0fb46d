// The vector functions against libm in double precision.
#include "vector_suite.h"

#include <float.h>

// An extension for dot products changes none of them.
#ifndef DOT_BYTES

typedef enum {
    EXP,
    EXPM1,
    LOG,
    LOG1P,
    SIN,
    COS,
    TANH,
    SIGMOID,
    EXP_ABOVE,
    ERF,
    TAN,
    ASIN,
    ACOS,
    ATAN,
    SINH,
    COSH,
    ASINH,
    ACOSH,
    ATANH,
    FLOOR,
    CEIL,
    RINT
} Function;

static TARGET __attribute__((noinline)) float approximate(Function function, float x) {
    vfloat v = v_splat(x);
    switch (function) {
    case EXP: return v_exp(v)[LANES - 1];
    case EXPM1: return v_expm1(v)[LANES - 1];
    case LOG: return v_log(v)[LANES - 1];
    case LOG1P: return v_log1p(v)[LANES - 1];
    case SIN: return v_sin(v)[LANES - 1];
    case COS: return v_cos(v)[LANES - 1];
    case TANH: return v_tanh(v)[LANES - 1];
    case SIGMOID: return v_sigmoid(v)[LANES - 1];
    case EXP_ABOVE: return v_exp_above(v, -64)[LANES - 1];
    case TAN: return v_tan(v)[LANES - 1];
    case ASIN: return v_asin(v)[LANES - 1];
    case ACOS: return v_acos(v)[LANES - 1];
    case ATAN: return v_atan(v)[LANES - 1];
    case SINH: return v_sinh(v)[LANES - 1];
    case COSH: return v_cosh(v)[LANES - 1];
    case ASINH: return v_asinh(v)[LANES - 1];
    case ACOSH: return v_acosh(v)[LANES - 1];
    case ATANH: return v_atanh(v)[LANES - 1];
    case FLOOR: return v_floor(v)[LANES - 1];
    case CEIL: return v_ceil(v)[LANES - 1];
    case RINT: return v_rint(v)[LANES - 1];
    default: return v_erf(v)[LANES - 1];
    }
}

// Steps through the bit patterns, and so through every magnitude of both signs.
static void expect_accuracy(Function function, double (*exact)(double), double relative_error) {
    enum { STRIDE = 4099 };
    require_processor();
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += STRIDE) {
        float x = float_from_bits((uint32_t)bits);
        double expected = exact(x);
        float actual = approximate(function, x);
        CHECK(isnan(expected)
                  ? isnan(actual)
                  : actual == (float)expected ||
                        fabs(actual - expected) <= relative_error * fabs(expected) + FLT_TRUE_MIN,
              "%.9g gave %.9g, not %.9g", x, actual, expected);
    }
    const float exact_points[] = {-INFINITY, -FLT_MAX, 0, FLT_MAX, INFINITY};
    for (int i = 0; i < COUNT_OF(exact_points); i++) {
        float expected = (float)exact(exact_points[i]);
        float actual = approximate(function, exact_points[i]);
        cr_expect(actual == expected || (isnan(actual) && isnan(expected)), "at %g",
                  exact_points[i]);
    }
}

ISA_TEST(exp_is_accurate) {
    expect_accuracy(EXP, exp, 2e-7);
}

static double exp_above(double x) {
    return x < -64 ? 0 : exp(x);
}

ISA_TEST(exp_with_a_cut_off_is_accurate) {
    expect_accuracy(EXP_ABOVE, exp_above, 5e-7);
}

ISA_TEST(sigmoid_is_accurate_down_to_the_subnormals) {
    require_processor();
    for (int step = -95000; step <= 95000; step++) {
        float x = (float)step / 1000;
        double expected = 1 / (1 + exp(-(double)x));
        float actual = approximate(SIGMOID, x);
        CHECK(fabs(actual - expected) <= 6e-7 * expected + FLT_MIN, "%.9g gave %.9g", x, actual);
    }
    cr_expect_eq(approximate(SIGMOID, -INFINITY), 0);
    cr_expect_eq(approximate(SIGMOID, 0), 0.5);
    cr_expect_eq(approximate(SIGMOID, INFINITY), 1);
    cr_expect(isnan(approximate(SIGMOID, NAN)));
}

ISA_TEST(expm1_is_accurate) {
    expect_accuracy(EXPM1, expm1, 5e-7);
}

ISA_TEST(logarithms_are_accurate) {
    expect_accuracy(LOG, log, 3e-7);
    expect_accuracy(LOG1P, log1p, 3e-7);
    cr_expect_eq(approximate(LOG, 1), 0);
    cr_expect_eq(approximate(LOG1P, -1), -INFINITY);
}

ISA_TEST(sine_and_cosine_are_accurate) {
    expect_accuracy(SIN, sin, 3e-7);
    expect_accuracy(COS, cos, 3e-7);
}

ISA_TEST(tanh_is_accurate) {
    expect_accuracy(TANH, tanh, 5e-7);
}

ISA_TEST(erf_is_accurate) {
    expect_accuracy(ERF, erf, 5e-7);
}

#ifdef LACKS_FMA
// GELU of a negative number is what remains of 1 + erf.
ISA_TEST(erf_is_within_a_unit_in_its_tails) {
    require_processor();
    for (int step = 20000; step <= 50000; step++) {
        float x = (float)step / -10000;
        float actual = approximate(ERF, x);
        CHECK(fabs(actual - erf((double)x)) <= 0x1p-24, "%.9g gave %.9g", x, actual);
    }
}
#endif

static const float special_values[] = {
    0,           FLT_TRUE_MIN, FLT_MIN, 0.49999997f, 0.5f, 0.99999994f, 1,
    1.00000012f, 1.5f,         2,       2.5f,        3,    89.4f,       89.5f,
    8388607.5f,  8388609,      FLT_MAX, INFINITY,    NAN};

// With both signs in turn.
static float special_value(int i) {
    return i % 2 ? -special_values[i / 2] : special_values[i / 2];
}

static bool is_close(float actual, double expected, double relative_error) {
    if (isnan(expected))
        return isnan(actual);
    return !signbit(actual) == !signbit(expected) &&
           (actual == (float)expected ||
            (isfinite(expected) && fabs(actual - expected) <= relative_error * fabs(expected)));
}

// The sign of a zero counts too.
static void expect_accuracy_at_edges(Function function, double (*exact)(double),
                                     double relative_error) {
    expect_accuracy(function, exact, relative_error);
    for (int i = 0; i < 2 * COUNT_OF(special_values); i++) {
        float x = special_value(i);
        float actual = approximate(function, x);
        cr_expect(is_close(actual, exact(x), relative_error), "%.9g gave %.9g", x, actual);
    }
}

ISA_TEST(tangent_is_accurate) {
    expect_accuracy_at_edges(TAN, tan, 4e-7);
}

ISA_TEST(angles_are_accurate) {
    expect_accuracy_at_edges(ASIN, asin, 4e-7);
    expect_accuracy_at_edges(ACOS, acos, 4e-7);
    expect_accuracy_at_edges(ATAN, atan, 3e-7);
}

ISA_TEST(hyperbolic_functions_are_accurate) {
    expect_accuracy_at_edges(SINH, sinh, 3e-7);
    expect_accuracy_at_edges(COSH, cosh, 3e-7);
    expect_accuracy_at_edges(ASINH, asinh, 4e-7);
    expect_accuracy_at_edges(ACOSH, acosh, 4e-7);
    expect_accuracy_at_edges(ATANH, atanh, 4e-7);
}

ISA_TEST(rounding_is_exact) {
    expect_accuracy_at_edges(FLOOR, floor, 0);
    expect_accuracy_at_edges(CEIL, ceil, 0);
    expect_accuracy_at_edges(RINT, rint, 0);
}

// Its neighbour in the vector goes to libm or not, as `is_mixed` says.
static TARGET __attribute__((noinline)) float power(float x, float y, bool is_mixed) {
    vfloat bases = v_splat(x);
    bases[0] = is_mixed ? NAN : x;
    return v_pow(bases, v_splat(y))[LANES - 1];
}

static void expect_power(float x, float y, bool is_mixed) {
    float actual = power(x, y, is_mixed);
    CHECK(is_close(actual, pow((double)x, (double)y), 6.1e-8) || actual == powf(x, y),
          "%.9g to the %.9g gave %.9g", x, y, actual);
}

ISA_TEST(powers_are_accurate) {
    enum { STRIDE = 65537 * 3 };
    require_processor();
    const float exponents[] = {-7, -0.75f, 1e-3f, 0.5f, 2.2f, 4, 31, 240.5f};
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += STRIDE) {
        float value = float_from_bits((uint32_t)bits);
        for (int i = 0; i < COUNT_OF(exponents); i++)
            expect_power(value, exponents[i], bits % 2);
        expect_power(1.4142f, value, false);
        expect_power(-0.99999994f, value, false);
    }
    for (int i = 0; i < 2 * COUNT_OF(special_values); i++)
        for (int j = 0; j < 2 * COUNT_OF(special_values); j++)
            expect_power(special_value(i), special_value(j), false);
}

static TARGET __attribute__((noinline)) void expect_remainder(float x, float y) {
    float actual = v_fmod(v_splat(x), v_splat(y))[LANES - 1];
    CHECK(isnan(actual) ? isnan(fmodf(x, y)) : float_bits(actual) == float_bits(fmodf(x, y)),
          "%.9g modulo %.9g gave %.9g", x, y, actual);
}

ISA_TEST(remainders_are_exact) {
    enum { STRIDE = 65537 * 3 };
    require_processor();
    const float factors[] = {0.5f, 0.75f, -0.99999994f, 1, 2.9999998f, -7.3f, 4194303, 1e9f};
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += STRIDE) {
        float value = float_from_bits((uint32_t)bits);
        for (int i = 0; i < COUNT_OF(factors); i++)
            expect_remainder(value * factors[i], value);
    }
    for (int i = 0; i < 2 * COUNT_OF(special_values); i++)
        for (int j = 0; j < 2 * COUNT_OF(special_values); j++)
            expect_remainder(special_value(i), special_value(j));
}

ISA_TEST(whole_powers_are_exact) {
    require_processor();
    for (int base = -4096; base <= 4096; base++) {
        for (int exponent = 0; exponent <= 24 && fabs(pow(base, exponent)) <= 0x1p24; exponent++)
            CHECK(power((float)base, (float)exponent, false) == pow(base, exponent), "%d to the %d",
                  base, exponent);
        CHECK(power((float)(base * base), 0.5f, false) == fabs((double)base),
              "the root of %d squared", base);
    }
}

#endif
