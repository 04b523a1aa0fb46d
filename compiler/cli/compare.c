#include "cli/compare.h"

#include "support/text.h"

#include <math.h>

static Verdict mismatch_at(const Tensor *actual, const Tensor *expected, int64_t position,
                           const char *reason) {
    Type type = actual->type;
    return (Verdict){false, format("%sat %s it is %s, but should be %s", reason,
                                   dims_text(unflatten_index(integer(position), actual->shape)),
                                   scalar_text(type, scalar_read(type, actual->data, position)),
                                   scalar_text(type, scalar_read(type, expected->data, position)))};
}

Verdict compare_tensors(const Tensor *actual, const Tensor *expected, Tolerance tolerance) {
    Type type = actual->type;
    if (type != expected->type || !dims_equal(actual->shape, expected->shape))
        return (Verdict){false, format("it is %s%s, but should be %s%s", type_name(type),
                                       dims_text(actual->shape), type_name(expected->type),
                                       dims_text(expected->shape))};
    double largest = 0;
    double worst = 0;
    int64_t worst_position = 0;
    int64_t count = static_count(actual);
    for (int64_t i = 0; i < count; i++) {
        Scalar got = scalar_read(type, actual->data, i);
        Scalar wanted = scalar_read(type, expected->data, i);
        if (!is_float(type) || !isfinite(got.real) || !isfinite(wanted.real)) {
            if (got.whole != wanted.whole &&
                !(is_float(type) && isnan(got.real) && isnan(wanted.real)))
                return mismatch_at(actual, expected, i, "");
            continue;
        }
        double error = fabs(got.real - wanted.real);
        if (tolerance.of_largest == 0 &&
            error > tolerance.atol + tolerance.rtol * fabs(wanted.real))
            return mismatch_at(actual, expected, i, "");
        largest = fmax(largest, fabs(wanted.real));
        worst_position = error > worst ? i : worst_position;
        worst = fmax(worst, error);
    }
    if (worst == 0)
        return (Verdict){true, "exact"};
    const char *measure = format("error %.2g of the largest value", worst / largest);
    if (tolerance.of_largest > 0 && worst > tolerance.of_largest * largest)
        return mismatch_at(actual, expected, worst_position,
                           format("%s, above %g; ", measure, tolerance.of_largest));
    return (Verdict){true, measure};
}
