#include "compiler/passes/algorithms/cook_toom.h"
#include "graphs.h"

#include <math.h>

SUITE(cook_toom);

// As float64 constants, so that the transforms fold to numbers with hardly any error.
static Exprs some_numbers(int count, double seed) {
    Exprs numbers = {0};
    for (int i = 0; i < count; i++)
        PUSH(numbers, number(TYPE_F64, sin(seed * (i + 1) * (i + 2))));
    return numbers;
}

static void expect_to_filter(Form form) {
    Exprs data = some_numbers(side_of(form), 0.7), taps = some_numbers(form.taps, 1.9);
    Exprs products = transform_data(form, data), filter = transform_filter(form, taps);
    cr_assert_eq(products.count, side_of(form));
    cr_assert_eq(filter.count, side_of(form));
    FOR_EACH (weight, filter)
        products.at[weight_index] = mul(products.at[weight_index], weight);
    Exprs outputs = transform_products(form, products);
    cr_assert_eq(outputs.count, form.outputs);
    FOR_EACH (output, outputs) {
        double sum = 0;
        FOR_EACH (tap, taps)
            sum += tap->value.real * data.at[output_index * form.stride + tap_index]->value.real;
        cr_assert(is_constant(output));
        cr_expect_float_eq(output->value.real, sum, 1e-10, "F(%d, %d) with a stride of %d",
                           form.outputs, form.taps, form.stride);
    }
}

Test(cook_toom, every_form_computes_the_filter) {
    for (int stride = 1; stride <= 4; stride++)
        for (int outputs = 2; outputs < LARGEST_SIDE; outputs++)
            for (int taps = stride + 1; taps <= stride * (LARGEST_SIDE + 1 - outputs); taps++)
                expect_to_filter((Form){outputs, taps, stride});
}

Test(cook_toom, errors_grow_with_the_tile_until_there_are_no_points) {
    cr_expect_float_eq(error_growth((Form){2, 3, 1}), sqrt(5.0 / 3), 1e-9);
    for (int outputs = 3; outputs + 2 <= LARGEST_SIDE; outputs++)
        cr_expect_gt(error_growth((Form){outputs, 3, 1}), error_growth((Form){outputs - 1, 3, 1}));
    cr_expect(isinf(error_growth((Form){LARGEST_SIDE, 2, 1})));
}
