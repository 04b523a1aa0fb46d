#include "compiler/tools/run/compare.h"

#include "compiler/support/text.h"
#include "compiler/tools/run/string_data.h"

#include <float.h>
#include <math.h>

static Verdict mismatch_at(const Tensor *actual, const Tensor *expected, int64_t position,
                           const char *reason) {
    Type type = actual->type;
    Scalar got = scalar_read(type, actual->data, position);
    Scalar wanted = scalar_read(type, expected->data, position);
    const char *texts[] = {scalar_text(type, got), scalar_text(type, wanted)};
    if (same_text(texts[0], texts[1])) {
        int digits = type == TYPE_F64 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
        texts[0] = format("%.*g", digits, got.real);
        texts[1] = format("%.*g", digits, wanted.real);
    }
    return (Verdict){false, format("%sat %s it is %s, but should be %s", reason,
                                   dims_text(unflatten_index(integer(position), actual->shape)),
                                   texts[0], texts[1])};
}

Verdict compare_tensors(const Tensor *actual, const Tensor *expected, Tolerance tolerance) {
    Type type = actual->type;
    if (type != expected->type || !dims_equal(actual->shape, expected->shape))
        return (Verdict){false, format("it is %s%s, but should be %s%s", type_name(type),
                                       dims_text(actual->shape), type_name(expected->type),
                                       dims_text(expected->shape))};
    bool is_quantized = tolerance.forgives_rounding && is_integer(type) && type_bits(type) <= 8;
    double step = is_quantized;
    double largest = 0;
    double worst = 0;
    int64_t worst_position = 0;
    int64_t count = static_count(actual);
    for (int64_t i = 0; i < count; i++) {
        Scalar got = scalar_read(type, actual->data, i);
        Scalar wanted = scalar_read(type, expected->data, i);
        if (is_quantized) {
            got.real = (double)got.whole;
            wanted.real = (double)wanted.whole;
        } else if (!is_float(type) || !isfinite(got.real) || !isfinite(wanted.real)) {
            if (got.whole != wanted.whole &&
                !(is_float(type) && isnan(got.real) && isnan(wanted.real)))
                return mismatch_at(actual, expected, i, "");
            continue;
        }
        double error = fabs(got.real - wanted.real);
        if (tolerance.of_largest == 0 &&
            error > fmax(step, tolerance.atol + tolerance.rtol * fabs(wanted.real)))
            return mismatch_at(actual, expected, i, "");
        largest = fmax(largest, fabs(wanted.real));
        worst_position = error > worst ? i : worst_position;
        worst = fmax(worst, error);
    }
    if (worst == 0)
        return (Verdict){true, "exact"};
    const char *measure = format("error %.2g of the largest value", worst / largest);
    if (tolerance.of_largest > 0 && worst > fmax(step, tolerance.of_largest * largest))
        return mismatch_at(actual, expected, worst_position,
                           format("%s, above %g; ", measure, tolerance.of_largest));
    return (Verdict){true, measure, worst / largest};
}

Verdict compare_values(const Port *ports, int width, Tensor *const *actual, Tensor *const *expected,
                       Tolerance tolerance) {
    if (ports[0].role == ROLE_BYTES)
        return compare_strings(strings_in_ports(actual), strings_in_ports(expected));
    Verdict worst = compare_tensors(actual[0], expected[0], tolerance);
    if (ports[0].role == ROLE_PRESENT && !*(const uint8_t *)expected[0]->data)
        return worst;
    for (int i = 1; i < width && worst.passes; i++) {
        Verdict verdict = compare_tensors(actual[i], expected[i], tolerance);
        worst = !verdict.passes || verdict.error > worst.error ? verdict : worst;
    }
    return worst;
}
