// Operators that make a tensor from attributes, scalars and indices.
#include "compiler/ir/wrapping.h"
#include "compiler/onnx/ops/common.h"

Tensor *real_table(Type type, Reals values) {
    void *data = allocate((size_t)values.count + 1, (size_t)type_bytes(type));
    FOR_EACH (value, values)
        scalar_write(type, data, value_index, scalar_cast(type, TYPE_F64, (Scalar){.real = value}));
    return literal(type, DIMS(integer(values.count)), data);
}

Tensor *integer_table(Type type, Integers values) {
    void *data = allocate((size_t)values.count + 1, (size_t)type_bytes(type));
    FOR_EACH (value, values)
        scalar_write(type, data, value_index, (Scalar){.whole = value});
    return literal(type, DIMS(integer(values.count)), data);
}

static void expect_one_value(const Call *call) {
    Clauses forms = read_clauses(call->signature->attributes);
    Strings given = {0};
    FOR_EACH (form, forms)
        if (find_attribute(call, form.word))
            PUSH(given, form.word);
    if (given.count != 1)
        fail("a constant needs one value, but has %s", given.count ? join(given, " and ") : "none");
}

static Tensor *build_constant(Call *call) {
    expect_one_value(call);
    if (find_attribute(call, "value_float")) {
        float *value = NEW(float);
        *value = (float)float_attribute(call, "value_float", 0);
        return literal(TYPE_F32, NO_DIMS, value);
    }
    if (find_attribute(call, "value_int")) {
        int64_t *value = NEW(int64_t);
        *value = int_attribute(call, "value_int", 0);
        return literal(TYPE_I64, NO_DIMS, value);
    }
    if (find_attribute(call, "value_floats"))
        return real_table(TYPE_F32, floats_attribute(call, "value_floats"));
    if (find_attribute(call, "value_ints"))
        return integer_table(TYPE_I64, ints_attribute(call, "value_ints"));
    if (find_attribute(call, "value_string"))
        return give_strings(call, string_scalar(text_attribute(call, "value_string", "")));
    if (find_attribute(call, "value_strings")) {
        Texts texts = texts_attribute(call, "value_strings");
        return give_strings(call, string_literal(texts, DIMS(integer(texts.count))));
    }
    if (string_tensor_attribute(call, "value")) {
        StringArray strings = read_string_array(string_tensor_attribute(call, "value"));
        return give_strings(call, string_literal(strings.texts, strings.shape));
    }
    return tensor_attribute(call, find_attribute(call, "value") ? "value" : "sparse_value");
}

static Tensor *build_constant_of_shape(Call *call) {
    Dims shape = extents_input(call, 0);
    Tensor *value = tensor_attribute(call, "value");
    return map(shape, value ? as_structure(element(reshape(value, NO_DIMS))) : number(TYPE_F32, 0));
}

static Tensor *build_range(Call *call) {
    Type type = input(call, 0)->type;
    Type wide = is_float(type) ? type_carrier(type) : TYPE_I64;
    Expr *start = on_host(cast(wide, scalar_input(call, 0, NULL)));
    Expr *step = on_host(cast(wide, scalar_input(call, 2, NULL)));
    Expr *span = sub(on_host(cast(wide, scalar_input(call, 1, NULL))), start);
    require(cast(TYPE_BOOL, step), "the step is zero");
    Expr *count = is_float(type)
                      ? unary(OP_CEIL, divide(cast(TYPE_F64, span), cast(TYPE_F64, step)))
                      : negate(divide(negate(span), step));
    Dims shape = DIMS(as_extent(maximum(cast(TYPE_I64, count), integer(0)), NULL));
    return map(shape, cast(type, progression(start, cast(wide, index_over(shape).at[0]), step)));
}

static Tensor *build_eye_like(Call *call) {
    Tensor *model = input_of_rank(call, 0, 2, 2);
    Dims i = index_over(model->shape);
    Expr *is_on_diagonal = equal(sub(i.at[1], i.at[0]), integer(int_attribute(call, "k", 0)));
    return map(model->shape, cast(type_attribute(call, "dtype", model->type), is_on_diagonal));
}

// An index out of range turns nothing on. Before opset 11, so does a negative one.
static Tensor *build_one_hot(Call *call) {
    Tensor *indices = input(call, 0);
    Tensor *values = reshape(input(call, 2), DIMS(integer(2)));
    int axis = axis_attribute(call, "axis", -1, indices->shape.rank + 1);
    Expr *depth = as_extent(scalar_input(call, 1, NULL), NULL);
    Dims shape = dims_insert(indices->shape, axis, depth);
    Dims i = index_over(shape);
    Expr *index = cast(TYPE_I64, load(indices, dims_remove(i, axis)));
    Expr *is_on = equal(call->opset < 11 ? index : wrap_index(index, depth), i.at[axis]);
    return map(shape, choose(is_on, element_at(values, DIMS(integer(1))),
                             element_at(values, DIMS(integer(0)))));
}

const Operator generate_operators[] = {
    {"Constant", build_constant}, {"ConstantOfShape", build_constant_of_shape},
    {"EyeLike", build_eye_like},  {"OneHot", build_one_hot},
    {"Range", build_range},       {0},
};
