// The vector functions against libm in double precision.
#include "vector_suite.h"

#include <float.h>

// An extension for dot products changes none of them.
#ifndef DOT_BYTES

typedef enum { EXP, EXPM1, LOG, LOG1P, SIN, COS, TANH, ERF } Function;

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

#endif
