// Weights that are quantised in blocks, each with a scale of its own.
#include "compiler/onnx/ops/microsoft/microsoft.h"

Tensor *unpacked(Tensor *packed, Dims shape, int64_t bits) {
    if (bits != 2 && bits != 4 && bits != 8)
        unsupported("weights of %lld bits are not supported; quantise to 2, 4 or 8",
                    (long long)bits);
    if (packed->type != TYPE_U8)
        fail("packed values must be uint8, not %s", type_name(packed->type));
    int last = shape.rank - 1;
    Expr *per_byte = integer(8 / bits);
    Tensor *rows = reshape(packed, dims_with(shape, last, ceil_divide(shape.at[last], per_byte)));
    Dims i = index_over(shape);
    Expr *byte = load(rows, dims_with(i, last, divide(i.at[last], per_byte)));
    Expr *shift = cast(TYPE_U8, times(modulo(i.at[last], per_byte), bits));
    Type type = bits == 2 ? TYPE_U2 : bits == 4 ? TYPE_U4 : TYPE_U8;
    return map(shape, cast(type, binary(OP_SHR, byte, shift)));
}

// ---- MatMulNBits

enum { CODES = 1, SCALES, ZERO_POINTS, BLOCK_OF_ROW, BIAS };

static Tensor *block_zero_points(const Call *call, Dims blocks, int64_t bits) {
    Tensor *given = optional_input(call, ZERO_POINTS);
    if (!given)
        return map(blocks, number(TYPE_F32, 1 << (bits - 1)));
    return is_float(given->type) ? reshape(given, blocks) : unpacked(given, blocks, bits);
}

// The weights are stored transposed, with a scale for each block of a row.
static Tensor *block_weights(const Call *call, Dims shape, Expr *block_size, int64_t bits) {
    Dims blocks = DIMS(shape.at[1], ceil_divide(shape.at[0], block_size));
    Tensor *codes =
        unpacked(input(call, CODES), DIMS(shape.at[1], mul(blocks.at[1], block_size)), bits);
    Dims i = index_over(shape);
    Dims block = DIMS(i.at[1], divide(i.at[0], block_size));
    if (optional_input(call, BLOCK_OF_ROW))
        block.at[1] =
            element_along(checked_indices(input(call, BLOCK_OF_ROW), blocks.at[1]), shape, 0);
    Expr *zero_point = cast(TYPE_F32, load(block_zero_points(call, blocks, bits), block));
    Expr *steps = sub(cast(TYPE_F32, load(codes, DIMS(i.at[1], i.at[0]))), zero_point);
    Expr *scale = cast(TYPE_F32, load(reshape(input(call, SCALES), blocks), block));
    return map(shape, mul(steps, scale));
}

// Empty weights stand for an adapter that is switched off.
static Tensor *build_block_matmul(Call *call) {
    ignore_attributes(call, "accuracy_level"); // the least precision that would do
    if (int_attribute(call, "weight_prepacked", 0))
        unsupported("'weight_prepacked' is only for CUDA; build the model for the CPU provider");
    Tensor *x = float_input(call, 0, 1, MAX_RANK);
    Expr *depth = size_attribute(call, "K");
    Dims shape = DIMS(depth, size_attribute(call, "N"));
    Expr *block_size = size_attribute(call, "block_size");
    int64_t bits = int_attribute(call, "bits", 4);
    bool is_off = tensor_is_empty(input(call, CODES));
    for (int position = SCALES; is_off && position < BIAS; position++)
        ignore_input(call, position);
    Tensor *product =
        is_off ? map(dims_with(x->shape, x->shape.rank - 1, shape.at[1]), number(TYPE_F32, 0))
               : matmul(x, block_weights(call, shape, block_size, bits));
    return cast_tensor(x->type, plus_input(call, BIAS, product));
}

// ---- MatMulBnb4: the 4-bit floats of bitsandbytes

enum { FP4, NF4, CODE_COUNT = 16 };

static const float code_values[][CODE_COUNT] = {
    [FP4] = {0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5F, 1 / 6.F, 0.25F, //
             0, -1 / 192.F, -2 / 3.F, -1, -1 / 3.F, -0.5F, -1 / 6.F, -0.25F},
    // Quantiles of the normal distribution.
    [NF4] = {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F,
             0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F,
             0.72295684F, 1},
};

// The blocks run through the whole matrix, and a byte's first code is in its high bits.
static Tensor *build_bnb4_matmul(Call *call) {
    ignore_attributes(call, "training_mode"); // a hint for the choice of a kernel
    int64_t kind = required_int(call, "quant_type");
    if (kind != FP4 && kind != NF4)
        fail("'quant_type' must be 0 for FP4 or 1 for NF4");
    Expr *columns = size_attribute(call, "N");
    Dims shape = DIMS(columns, size_attribute(call, "K"));
    Expr *block_size = size_attribute(call, "block_size");
    Expr *count = element_count(shape);
    Tensor *codes = unpacked(input(call, CODES), DIMS(add(count, modulo(count, integer(2)))), 4);
    Tensor *scales = reshape(input(call, SCALES), DIMS(ceil_divide(count, block_size)));
    Expr *place = flatten_index(index_over(shape), shape);
    Expr *swapped = sub(plus(place, 1), times(modulo(place, integer(2)), 2));
    Tensor *values = literal(TYPE_F32, DIMS(integer(CODE_COUNT)), code_values[kind]);
    Expr *value = load(values, DIMS(cast(TYPE_I64, load(codes, DIMS(swapped)))));
    Tensor *weights =
        map(shape, mul(value, cast(TYPE_F32, load(scales, DIMS(divide(place, block_size))))));
    if (int_attribute(call, "transB", 1))
        weights = move_axis(weights, 0, 1);
    Tensor *x = float_input(call, 0, 1, MAX_RANK);
    return cast_tensor(x->type, matmul(x, weights));
}

// ---- GatherBlockQuantized, a quantised table of embeddings

// Bytes hold several codes along their last axis. Other types hold one.
static Tensor *table_codes(const Call *call, int64_t bits) {
    Tensor *data = input_of_rank(call, 0, 1, MAX_RANK);
    if (data->type != TYPE_U8)
        return data;
    int last = data->shape.rank - 1;
    Expr *length = divide(times(data->shape.at[last], 8), integer(MAX(bits, 1)));
    return unpacked(data, dims_with(data->shape, last, length), bits);
}

static Tensor *table_zero_points(const Call *call, Dims blocks, int64_t bits) {
    bool is_packed = input(call, 0)->type == TYPE_U8;
    Tensor *given = optional_input(call, ZERO_POINTS);
    if (!given)
        return map(blocks, number(TYPE_F32, is_packed ? 1 << (bits - 1) : 0));
    given = is_packed ? unpacked(given, blocks, bits) : given;
    expect_shape(given, blocks, "zero points");
    return given;
}

// An index that is out of range gives zeros.
static Tensor *build_block_gather(Call *call) {
    int64_t bits = int_attribute(call, "bits", 4);
    Tensor *codes = table_codes(call, bits);
    Dims table = codes->shape;
    int axis = axis_attribute(call, "gather_axis", 0, table.rank);
    int blocked = axis_attribute(call, "quantize_axis", 1, table.rank);
    int64_t size = int_attribute(call, "block_size", 128);
    if (size < 0 || size > MAX_EXTENT)
        fail("'block_size' must be between 0 and %d", MAX_EXTENT);
    Expr *block_size = size ? integer(size) : maximum(table.at[blocked], integer(1));
    Dims blocks = dims_with(table, blocked, ceil_divide(table.at[blocked], block_size));
    Tensor *scales = float_input(call, SCALES, table.rank, table.rank);
    scales = map(blocks, broadcast_element(scales, blocks));
    Tensor *zeros = table_zero_points(call, blocks, bits);

    Tensor *indices = input(call, 1);
    if (!is_integer(indices->type))
        fail("the indices must be integers, not %s", type_name(indices->type));
    Dims shape = dims_join(dims_join(dims_slice(table, 0, axis), indices->shape),
                           dims_from(table, axis + 1));
    Dims i = index_over(shape);
    int after = axis + indices->shape.rank;
    Expr *given = cast(TYPE_I64, load(indices, dims_slice(i, axis, after)));
    Expr *row = choose(less(given, integer(0)), add(given, table.at[axis]), given);
    require(less(integer(0), table.at[axis]), "the table is empty");
    Dims at = dims_insert(dims_join(dims_slice(i, 0, axis), dims_from(i, after)), axis,
                          clamp(row, integer(0), plus(table.at[axis], -1)));
    Dims block = dims_with(at, blocked, divide(at.at[blocked], block_size));
    Expr *steps = sub(cast(TYPE_F32, load(codes, at)), cast(TYPE_F32, load(zeros, block)));
    Expr *value = mul(steps, cast(TYPE_F32, load(scales, block)));
    return map(shape,
               cast(scales->type, choose(within(row, table.at[axis]), value, like(value, 0))));
}

const Operator block_quantized_operators[] = {
    {"com.microsoft.GatherBlockQuantized", build_block_gather},
    {"com.microsoft.MatMulBnb4", build_bnb4_matmul, .note = "the weights are stored as float32"},
    {"com.microsoft.MatMulNBits", build_block_matmul, .note = "2, 4 or 8 bits; not prepacked"},
    {0},
};
