// Operators that make a tensor from attributes and scalars.
#include "ops/tensors.h"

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
    Exprs extents = host_elements(input(call, 0));
    Dims shape = {0};
    FOR_EACH (extent, extents)
        dims_push(&shape, as_extent(extent, NULL));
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

const Operator generate_operators[] = {
    {"Constant", build_constant, .note = "numbers only"},
    {"ConstantOfShape", build_constant_of_shape},
    {"Range", build_range},
    {0},
};
