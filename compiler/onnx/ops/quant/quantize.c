// Between real values and their quantised codes.
#include "compiler/onnx/ops/quant/quantize.h"

Quantized quantized_input(const Call *call, int position) {
    return (Quantized){input(call, position), input(call, position + 1),
                       optional_input(call, position + 2)};
}

static Tensor *along_axis(Tensor *parameter, int64_t axis, int rank) {
    if (parameter && static_count(parameter) == 1)
        return reshape(parameter, NO_DIMS);
    if (!parameter || parameter->shape.rank != 1 || rank == 1)
        return parameter;
    int trailing = rank - 1 - normalize_axis(axis, rank);
    return reshape(parameter, dims_join(parameter->shape, dims_filled(trailing, integer(1))));
}

Quantized per_axis(Quantized x, int64_t axis) {
    int rank = x.codes->shape.rank;
    return (Quantized){x.codes, along_axis(x.scale, axis, rank),
                       along_axis(x.zero_point, axis, rank)};
}

static Tensor *repeated_over_blocks(Tensor *parameter, Dims shape, int axis, Expr *block) {
    if (!parameter || static_count(parameter) == 1)
        return along_axis(parameter, axis, shape.rank);
    Dims blocks = dims_with(shape, axis, ceil_divide(shape.at[axis], block));
    Tensor *per_block = map(blocks, broadcast_element(parameter, blocks));
    Dims i = index_over(shape);
    return map(shape, load(per_block, dims_with(i, axis, divide(i.at[axis], block))));
}

// The three inputs, at the granularity that the attributes give.
static Quantized spread_parameters(const Call *call) {
    Quantized x = quantized_input(call, 0);
    int64_t block = int_attribute(call, "block_size", 0);
    if (block == 0)
        return per_axis(x, int_attribute(call, "axis", 1));
    if (block < 0 || block > MAX_EXTENT)
        fail("'block_size' must be between 0 and %d", MAX_EXTENT);
    Dims shape = x.codes->shape;
    int axis = axis_attribute(call, "axis", 1, shape.rank);
    return (Quantized){x.codes, repeated_over_blocks(x.scale, shape, axis, integer(block)),
                       repeated_over_blocks(x.zero_point, shape, axis, integer(block))};
}

Tensor *centred(Quantized x) {
    Dims shape = x.codes->shape;
    Type type = is_float(x.codes->type) ? TYPE_F32 : TYPE_I32;
    if (!x.zero_point)
        return cast_tensor(type, x.codes);
    return map(shape, sub(cast(type, element(x.codes)),
                          cast(type, broadcast_element(x.zero_point, shape))));
}

Expr *scale_element(Tensor *scale, Dims shape) {
    return cast(TYPE_F32, broadcast_element(scale, shape));
}

Tensor *dequantized(Quantized x) {
    Dims shape = x.codes->shape;
    return map(shape, mul(cast(TYPE_F32, element(centred(x))), scale_element(x.scale, shape)));
}

Tensor *to_codes(const Call *call, Dims shape, Expr *steps, Tensor *zero_point, Type fallback) {
    Type type = zero_point ? zero_point->type : fallback;
    if (type_bits(type) > 16 || type == TYPE_BOOL)
        fail("%s is not a quantised type", type_name(type));
    Expr *zero = zero_point ? broadcast_element(zero_point, shape) : number(type, 0);
    if (is_integer(type) && type_carrier(steps->type) == TYPE_F32) {
        Expr *low = sub(number(TYPE_F32, (double)type_lowest(type)), cast(TYPE_F32, zero));
        Expr *high = sub(number(TYPE_F32, (double)type_highest(type)), cast(TYPE_F32, zero));
        Expr *centred_code = round_to_code(cast(TYPE_F32, steps), low, high);
        return map(shape, cast(type, add(centred_code, cast(TYPE_I32, zero))));
    }
    Expr *code = is_float(type) ? steps : unary(OP_RINT, steps);
    if (zero_point)
        code = add(code, cast(code->type, zero));
    if (is_integer(type))
        code = clamp(code, like(code, (double)type_lowest(type)),
                     like(code, (double)type_highest(type)));
    return map(shape, convert(call, type, code));
}

Quantized quantize_dynamically(const Call *call, Tensor *x) {
    AxisSet all = axis_range(0, x->shape.rank, x->shape.rank);
    Expr *zero = number(TYPE_F32, 0);
    Expr *value = cast(TYPE_F32, element(x));
    Expr *low = minimum(element(reduce_axes(OP_MIN, x->shape, all, value)), zero);
    Expr *high = maximum(element(reduce_axes(OP_MAX, x->shape, all, value)), zero);
    Expr *step = divide(sub(high, low), like(zero, UINT8_MAX));
    Tensor *scale = scalar_tensor(choose(equal(low, high), like(zero, 1), step));
    Tensor *zero_point =
        to_codes(call, NO_DIMS, negate(divide(low, element(scale))), NULL, TYPE_U8);
    return (Quantized){to_codes(call, x->shape, divide(value, element(scale)), zero_point, TYPE_U8),
                       scale, zero_point};
}

// A scale may have a type in which nothing can be computed.
static Type arithmetic_type(const Tensor *scale) {
    return is_float(scale->type) && scale->type != TYPE_F8E8M0 ? scale->type : TYPE_F32;
}

static Tensor *build_quantize(Call *call) {
    ignore_attributes(call, "saturate"); // of floats only
    Quantized x = spread_parameters(call);
    Dims shape = x.codes->shape;
    Type precision = type_attribute(call, "precision", arithmetic_type(x.scale));
    if (!is_float(precision))
        fail("'precision' must be a float type, not %s", type_name(precision));
    if (x.zero_point &&
        type_attribute(call, "output_dtype", x.zero_point->type) != x.zero_point->type)
        fail("'output_dtype' must be the zero point's type, %s", type_name(x.zero_point->type));
    Type wide = type_carrier(precision);
    Expr *steps = divide(cast(wide, cast(precision, element(x.codes))),
                         cast(wide, cast(precision, broadcast_element(x.scale, shape))));
    return to_codes(call, shape, cast(wide, cast(precision, steps)), x.zero_point,
                    type_attribute(call, "output_dtype", TYPE_U8));
}

static Tensor *build_dequantize(Call *call) {
    Quantized x = spread_parameters(call);
    return cast_tensor(type_attribute(call, "output_dtype", arithmetic_type(x.scale)),
                       dequantized(x));
}

static Tensor *build_dynamic_quantize(Call *call) {
    Quantized y = quantize_dynamically(call, input(call, 0));
    set_output(call, 1, y.scale);
    set_output(call, 2, y.zero_point);
    return y.codes;
}

const Operator quantize_operators[] = {
    {"DequantizeLinear", build_dequantize},
    {"DynamicQuantizeLinear", build_dynamic_quantize},
    {"QuantizeLinear", build_quantize},
    {"com.microsoft.DequantizeLinear", build_dequantize},
    {"com.microsoft.QuantizeLinear", build_quantize},
    {0},
};
