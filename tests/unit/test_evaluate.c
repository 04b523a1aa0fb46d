#include "compiler/ir/evaluate.h"
#include "graphs.h"

#include <math.h>

SUITE(evaluate);

static Tensor *two_by_three(void) {
    static const float values[] = {1, 2, 3, 4, 5, 6};
    begin_graph();
    return literal(TYPE_F32, SHAPE(2, 3), values);
}

#define EXPECT_VALUES(tensor, ...)                                                                 \
    expect_values(tensor, (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__})))

static void expect_values(Tensor *tensor, const float *expected, int count) {
    cr_assert_eq(static_count(tensor), count);
    for (int i = 0; i < count; i++) {
        double value = scalar_read(tensor->type, tensor_data(tensor), i).real;
        cr_expect_eq(value, expected[i], "element %d is %g, not %g", i, value, expected[i]);
    }
}

static Tensor *transposed(Tensor *x) {
    Dims shape = DIMS(x->shape.at[1], x->shape.at[0]);
    Dims i = index_over(shape);
    return map(shape, load(x, DIMS(i.at[1], i.at[0])));
}

Test(evaluate, maps_and_contractions) {
    Tensor *x = two_by_three();
    EXPECT_VALUES(transposed(x), 1, 4, 2, 5, 3, 6);
    EXPECT_VALUES(matrix_product(x, transposed(x)), 14, 32, 32, 77);
}

Test(evaluate, reductions) {
    Tensor *x = two_by_three();
    Expr *term = load(x, dims_join(index_over(SHAPE(2)), reduction_over(SHAPE(3))));
    EXPECT_VALUES(reduce(OP_ADD, SHAPE(2), SHAPE(3), term), 6, 15);
    EXPECT_VALUES(reduce(OP_MUL, SHAPE(2), SHAPE(3), term), 6, 120);
    EXPECT_VALUES(reduce(OP_MIN, SHAPE(2), SHAPE(3), term), 1, 4);
    EXPECT_VALUES(reduce(OP_MAX, SHAPE(2), SHAPE(0), like(term, 1)), -INFINITY, -INFINITY);
}

Test(evaluate, guarded_loads_give_zero_outside) {
    Tensor *x = two_by_three();
    Dims at = DIMS(integer(1), plus(index_over(SHAPE(5)).at[0], -1));
    EXPECT_VALUES(map(SHAPE(5), load_if(index_within(at, x->shape), x, at)), 0, 4, 5, 6, 0);
}

Test(evaluate, narrow_floats_are_rounded_when_stored) {
    Tensor *x = two_by_three();
    Expr *shifted = add(each(x), number(TYPE_F32, 2048));
    EXPECT_VALUES(map(x->shape, cast(TYPE_F16, shifted)), 2048, 2050, 2052, 2052, 2052, 2054);
}

Test(evaluate, long_tensors_are_right_to_the_end) {
    begin_graph();
    Tensor *x = random_literal(SHAPE(7, 1031));
    const float *before = tensor_data(x);
    const float *after = tensor_data(transposed(x));
    for (int i = 0; i < 7 * 1031; i++)
        CHECK(after[i] == before[i % 7 * 1031 + i / 7], "element %d", i);
}
