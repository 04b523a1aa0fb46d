// The rest of what ONNX Runtime's own domain adds to a transformer.
#include "compiler/onnx/ops/nn/heads.h"

Tensor *normalized(Tensor *x, Tensor *scale, Tensor *bias, double epsilon, bool centres) {
    Dims shape = x->shape;
    AxisSet last = axis_range(shape.rank - 1, shape.rank, shape.rank);
    Expr *value = element(widened(x));
    if (centres)
        value = sub(value, broadcast_element(mean_over(shape, last, value), shape));
    Tensor *power = mean_over(shape, last, mul(value, value));
    Expr *root = unary(OP_SQRT, add(element(power), like(value, epsilon)));
    value = mul(value, broadcast_element(map(power->shape, divide(like(value, 1), root)), shape));
    value = mul(value, cast(value->type, broadcast_element(scale, shape)));
    if (bias)
        value = add(value, cast(value->type, broadcast_element(bias, shape)));
    return map(shape, cast(x->type, value));
}

static Tensor *build_simplified_norm(Call *call) {
    if (wants_output(call, 1))
        unsupported("the output 'inv_std_var' is only for training");
    ignore_attributes(call, "stash_type");
    return find_operator("RMSNormalization")->build(call);
}

static Expr *plus_input(const Call *call, int position, Dims shape, Expr *value) {
    Tensor *other = optional_input(call, position);
    return other ? add(value, cast(value->type, broadcast_element(other, shape))) : value;
}

static Tensor *build_skip_norm(Call *call) {
    bool centres = call->row->variant;
    ignore_attributes(call, "stash_type");
    if (wants_output(call, 1) || wants_output(call, 2))
        unsupported("the outputs 'mean' and 'inv_std_var' are only for training");
    Tensor *x = input_of_rank(call, 0, 2, 3);
    input(call, 1); // the skip is not optional
    Expr *value = plus_input(call, 1, x->shape, element(widened(x)));
    Tensor *sum = map(x->shape, plus_input(call, centres ? 4 : 3, x->shape, value));
    set_output(call, 3, cast_tensor(x->type, sum));
    return cast_tensor(x->type,
                       normalized(sum, input(call, 2), centres ? optional_input(call, 3) : NULL,
                                  float_attribute(call, "epsilon", 1e-12), centres));
}

static Expr *plus_embedding(const Call *call, int table, Tensor *ids, Dims shape, Expr *value) {
    Tensor *rows = rows_at(input_of_rank(call, table, 2, 2), ids, dims_slice(shape, 0, 2));
    expect_shape(rows, shape, "embeddings");
    return add(value, cast(value->type, element(rows)));
}

// Output 1 counts each row's tokens, for an Attention to come. Without a mask it is zero.
static Tensor *build_embedding_norm(Call *call) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, BIAS, MASK, POSITION_IDS };
    ignore_attributes(call, "mask_index_type");
    Dims tokens = input_of_rank(call, IDS, 2, 2)->shape;
    Tensor *words = rows_at(input_of_rank(call, WORDS, 2, 2), input(call, IDS), tokens);
    Tensor *places = optional_input(call, POSITION_IDS) ? input(call, POSITION_IDS)
                                                        : map(tokens, index_over(tokens).at[1]);
    Expr *value = plus_embedding(call, POSITIONS, places, words->shape, element(widened(words)));
    if (optional_input(call, SEGMENT_IDS))
        value = plus_embedding(call, SEGMENTS, input(call, SEGMENT_IDS), words->shape, value);
    Tensor *sum = map(words->shape, value);
    Tensor *mask = optional_input(call, MASK);
    Expr *is_token =
        mask ? equal(broadcast_element(mask, tokens), number(mask->type, 1)) : boolean(false);
    Tensor *counts = reduce_axes(OP_ADD, tokens, axis_range(1, 2, 2), cast(TYPE_I32, is_token));
    set_output(call, 1, reshape(counts, DIMS(tokens.at[0])));
    set_output(call, 2, cast_tensor(words->type, sum));
    return cast_tensor(words->type, normalized(sum, input(call, SCALE), input(call, BIAS),
                                               float_attribute(call, "epsilon", 1e-12), true));
}

static Tensor *build_biased_gelu(Call *call) {
    Tensor *x = input(call, 0);
    if (!is_float(x->type))
        fail("the input must hold floats, not %s", type_name(x->type));
    Expr *value = plus_input(call, 1, x->shape, element(widened(x)));
    return map(x->shape, cast(x->type, gelu(value, call->row->variant)));
}

static Expr *quick_gelu(const Call *call, Expr **x) {
    return mul(x[0], sigmoid(mul(x[0], like(x[0], float_attribute(call, "alpha", 1.702)))));
}

static Tensor *matmul_operand(const Call *call, int position, const char *flag) {
    Tensor *x = input(call, position);
    int rank = x->shape.rank;
    return int_attribute(call, flag, 0) && rank > 1 ? move_axis(x, rank - 1, rank - 2) : x;
}

static Tensor *build_fused_matmul(Call *call) {
    if (int_attribute(call, "transBatchA", 0) || int_attribute(call, "transBatchB", 0))
        unsupported("'transBatchA' and 'transBatchB' are not supported");
    Tensor *product = matmul(matmul_operand(call, 0, "transA"), matmul_operand(call, 1, "transB"));
    Expr *value = mul(element(product), number(product->type, float_attribute(call, "alpha", 1)));
    return map(product->shape, cast(input(call, 0)->type, value));
}

// ---- GatherBlockQuantized, a quantised table of embeddings

// Bytes hold several codes along their last axis, the lowest bits first.
static Expr *code_at(Tensor *codes, Dims index, int64_t per_byte) {
    int last = index.rank - 1;
    Expr *place = index.at[last];
    index.at[last] = divide(place, integer(per_byte));
    Expr *code = cast(TYPE_I32, load(codes, index));
    if (per_byte == 1)
        return code;
    Expr *shift = cast(TYPE_I32, times(modulo(place, integer(per_byte)), 8 / per_byte));
    return binary(OP_AND, binary(OP_SHR, code, shift), like(code, (1 << (8 / per_byte)) - 1));
}

static Tensor *build_block_gather(Call *call) {
    Tensor *data = input_of_rank(call, 0, 1, MAX_RANK);
    int rank = data->shape.rank;
    Tensor *scales = input_of_rank(call, 2, rank, rank);
    Tensor *zeros = optional_input(call, 3);
    int axis = axis_attribute(call, "gather_axis", 0, rank);
    int blocked = axis_attribute(call, "quantize_axis", 1, rank);
    int64_t bits = int_attribute(call, "bits", 4);
    int64_t block = int_attribute(call, "block_size", 128);
    if (!is_integer(data->type) || (bits != 2 && bits != 4 && bits != 8) || block < 1)
        unsupported("the table must hold integers of 2, 4 or 8 bits, in blocks");
    int64_t per_byte = data->type == TYPE_U8 ? 8 / bits : 1;
    Dims table = dims_with(data->shape, rank - 1, times(data->shape.at[rank - 1], per_byte));
    Dims blocks = dims_with(table, blocked, ceil_divide(table.at[blocked], integer(block)));
    expect_shape(scales, blocks, "scales");
    if (zeros)
        expect_shape(
            zeros, dims_with(blocks, rank - 1, ceil_divide(blocks.at[rank - 1], integer(per_byte))),
            "zero points");

    Tensor *indices = checked_indices(input(call, 1), table.at[axis]);
    Dims shape = dims_join(dims_join(dims_slice(table, 0, axis), indices->shape),
                           dims_from(table, axis + 1));
    Dims i = index_over(shape);
    int after = axis + indices->shape.rank;
    Dims at = dims_insert(dims_join(dims_slice(i, 0, axis), dims_from(i, after)), axis,
                          load(indices, dims_slice(i, axis, after)));
    Dims in_blocks = dims_with(at, blocked, divide(at.at[blocked], integer(block)));
    Expr *zero = zeros ? code_at(zeros, in_blocks, per_byte)
                       : number(TYPE_I32, data->type == TYPE_U8 ? 1 << (bits - 1) : 0);
    Expr *value = mul(cast(TYPE_F32, sub(code_at(data, at, per_byte), zero)),
                      cast(TYPE_F32, load(scales, in_blocks)));
    return map(shape, cast(scales->type, value));
}

const Operator fused_operators[] = {
    {"SimplifiedLayerNormalization", build_simplified_norm},
    {"com.microsoft.BiasGelu", build_biased_gelu, false},
    {"com.microsoft.EmbedLayerNormalization", build_embedding_norm},
    {"com.microsoft.FastGelu", build_biased_gelu, true},
    {"com.microsoft.FusedMatMul", build_fused_matmul, .note = "no transposed batch"},
    {"com.microsoft.GatherBlockQuantized", build_block_gather,
     .note = "integers only; an index out of range is an error"},
    {"com.microsoft.Gelu", build_biased_gelu, false},
    {"com.microsoft.QuickGelu", elementwise, .formula = quick_gelu},
    {"com.microsoft.SkipLayerNormalization", build_skip_norm, true},
    {"com.microsoft.SkipSimplifiedLayerNormalization", build_skip_norm, false},
    {0},
};
