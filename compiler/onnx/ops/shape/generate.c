// Operators that make a tensor from attributes, scalars and indices.
#include "compiler/onnx/ops/common.h"

static Tensor *build_constant(Call *call) {
    const Onnx__AttributeProto *value;
    if ((value = find_attribute(call, "value_float")))
        return literal(TYPE_F32, NO_DIMS, &value->f);
    if ((value = find_attribute(call, "value_int")))
        return literal(TYPE_I64, NO_DIMS, &value->i);
    if ((value = find_attribute(call, "value_floats")))
        return literal(TYPE_F32, DIMS(integer((int64_t)value->n_floats)),
                       value->n_floats ? value->floats : &value->f);
    if ((value = find_attribute(call, "value_ints")))
        return literal(TYPE_I64, DIMS(integer((int64_t)value->n_ints)),
                       value->n_ints ? value->ints : &value->i);
    Tensor *tensor =
        tensor_attribute(call, find_attribute(call, "value") ? "value" : "sparse_value");
    if (!tensor)
        unsupported("only numeric constants are supported");
    return tensor;
}

static Tensor *build_constant_of_shape(Call *call) {
    Dims shape = extents_input(call, 0);
    Tensor *value = tensor_attribute(call, "value");
    return map(shape, value ? element_at(reshape(value, NO_DIMS), NO_DIMS) : number(TYPE_F32, 0));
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
    return map(shape, cast(type, add(start, mul(cast(wide, index_over(shape).at[0]), step))));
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
    {"Constant", build_constant, .note = "numbers only"},
    {"ConstantOfShape", build_constant_of_shape},
    {"EyeLike", build_eye_like},
    {"OneHot", build_one_hot},
    {"Range", build_range},
    {0},
};
