// Normalisations, with the sums, gates and embeddings that are fused into them.
#include "compiler/onnx/ops/microsoft/microsoft.h"
#include "compiler/onnx/ops/nn/heads.h"
#include "compiler/onnx/ops/quant/quantize.h"

typedef struct {
    Tensor *result, *mean, *inverse_deviation;
} Norm;

// Over the axes from `first` on. It is a layer norm if it `centres`, and otherwise an RMS norm.
static Norm normalize(Tensor *x, int first, Tensor *scale, Tensor *bias, double epsilon,
                      bool centres) {
    Dims shape = x->shape;
    AxisSet axes = axis_range(first, shape.rank, shape.rank);
    Expr *value = element(widened(x));
    Tensor *mean = centres ? mean_over(shape, axes, value) : NULL;
    if (mean)
        value = sub(value, broadcast_element(mean, shape));
    Tensor *power = mean_over(shape, axes, mul(value, value));
    Expr *root = unary(OP_SQRT, add(element(power), like(value, epsilon)));
    Tensor *inverse = map(power->shape, divide(like(value, 1), root));
    value = mul(value, broadcast_element(inverse, shape));
    value = mul(value, cast(value->type, broadcast_element(scale, shape)));
    if (bias)
        value = add(value, cast(value->type, broadcast_element(bias, shape)));
    return (Norm){map(shape, value), mean ? mean : map(power->shape, like(value, 0)), inverse};
}

Tensor *normalized(Tensor *x, Tensor *scale, Tensor *bias, double epsilon, bool centres) {
    return cast_tensor(x->type,
                       normalize(x, x->shape.rank - 1, scale, bias, epsilon, centres).result);
}

static Tensor *build_simplified_norm(Call *call) {
    Tensor *x = float_input(call, 0, 1, MAX_RANK);
    Tensor *scale = input(call, 1);
    Norm norm = normalize(x, axis_attribute(call, "axis", -1, x->shape.rank), scale, NULL,
                          float_attribute(call, "epsilon", 1e-5), false);
    Type stash = type_attribute(call, "stash_type", TYPE_F32);
    set_output(call, 1, cast_tensor(stash, norm.inverse_deviation));
    return cast_tensor(scale->type, norm.result);
}

static Tensor *build_skip_norm(Call *call) {
    ignore_attributes(call, "stash_type"); // which some fusions copy from the norm
    bool centres = call->row->variant;
    Tensor *x = float_input(call, 0, 2, 3);
    input(call, 1); // the skip is not optional
    Tensor *sum = plus_input(call, centres ? 4 : 3, plus_input(call, 1, x));
    Norm norm =
        normalize(sum, x->shape.rank - 1, input(call, 2), centres ? optional_input(call, 3) : NULL,
                  float_attribute(call, "epsilon", 1e-12), centres);
    set_output(call, 1, cast_tensor(TYPE_F32, norm.mean));
    set_output(call, 2, cast_tensor(TYPE_F32, norm.inverse_deviation));
    set_output(call, 3, cast_tensor(x->type, sum));
    return cast_tensor(x->type, norm.result);
}

// Each row holds several heads, which are as long as the scale and are normalised apart.
static Tensor *build_gated_norm(Call *call) {
    Tensor *x = float_input(call, 0, 1, MAX_RANK - 1);
    Tensor *scale = input_of_rank(call, 1, 1, 1);
    int last = x->shape.rank - 1;
    Expr *heads = as_extent(divide(x->shape.at[last], scale->shape.at[0]), NULL);
    Tensor *split = reshape(widened(x), dims_join(dims_with(x->shape, last, heads), scale->shape));
    Tensor *y = normalized(split, scale, NULL, float_attribute(call, "epsilon", 1e-5), false);
    expect_shape(input(call, 2), x->shape, "gates");
    Expr *gate = cast(y->type, element(reshape(input(call, 2), y->shape)));
    enum { SILU, SWISH, SIGMOID };
    int activation =
        choice_attribute(call, "activation", (const char *[]){"silu", "swish", "sigmoid", NULL});
    gate = activation == SIGMOID ? sigmoid(gate) : silu(gate, 1);
    return reshape(map(y->shape, cast(x->type, mul(element(y), gate))), x->shape);
}

// ---- The group norms of diffusion models

static Tensor *with_skip(const Call *call, Tensor *x, int channels) {
    enum { SKIP = 3, BIAS };
    Tensor *skip = input(call, SKIP);
    Dims image = dims_with(dims_filled(x->shape.rank, integer(1)), 0, x->shape.at[0]);
    if (skip->shape.rank == 2)
        skip = reshape(skip, dims_with(image, channels, x->shape.at[channels]));
    Expr *sum = add(element(x), cast(x->type, broadcast_element(skip, x->shape)));
    if (optional_input(call, BIAS))
        sum = add(sum, cast(x->type, element_along(input(call, BIAS), x->shape, channels)));
    return map(x->shape, sum);
}

// The row's variant says whether there is a skip to add first.
static Tensor *build_group_norm(Call *call) {
    Type type = float_input(call, 0, 3, MAX_RANK - 1)->type;
    Tensor *x = widened(input(call, 0));
    int channels = flag_attribute(call, "channels_last", true) ? x->shape.rank - 1 : 1;
    if (call->row->variant) {
        x = with_skip(call, x, channels);
        set_output(call, 1, cast_tensor(type, x));
    }
    Setting settings[] = {{"num_groups", (double)size_attribute(call, "groups")->lo, true},
                          {"epsilon", float_attribute(call, "epsilon", 1e-5)},
                          {0}};
    Tensors operands = OPERANDS(move_axis(x, channels, 1), input(call, 1), input(call, 2));
    Tensor *y =
        move_axis(apply_with(call, "GroupNormalization", 21, operands, settings), 1, channels);
    int64_t activation = required_int(call, "activation");
    if (activation != 0 && activation != 1)
        fail("'activation' must be 0 for none or 1 for SiLU");
    return map(y->shape, cast(type, activation ? silu(element(y), 1) : element(y)));
}

// ---- BERT's embeddings

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, BIAS, MASK, POSITION_IDS };

// In the quantised form, the five parameters' scales follow the mask, and then their zero points.
static Tensor *parameter(const Call *call, int position, int rank) {
    enum { TO_SCALE = MASK + 1 - WORDS, TO_ZERO_POINT = TO_SCALE + MASK - WORDS };
    if (!call->row->variant)
        return float_input(call, position, rank, rank);
    Quantized x = {input_of_rank(call, position, rank, rank),
                   reshape(input(call, position + TO_SCALE), NO_DIMS),
                   reshape(input(call, position + TO_ZERO_POINT), NO_DIMS)};
    return dequantized(x);
}

static Tensor *plus_embedding(const Call *call, int table, Tensor *ids, Tensor *sum) {
    Tensor *rows = rows_at(parameter(call, table, 2), ids, dims_slice(sum->shape, 0, 2));
    expect_shape(rows, sum->shape, "embeddings");
    return map(sum->shape, add(element(sum), cast(sum->type, element(rows))));
}

// Each row's number of tokens, for an Attention to come. Without a mask it is zero.
static Tensor *token_counts(const Call *call, Dims tokens) {
    Tensor *mask = optional_input(call, MASK);
    Expr *is_token =
        mask ? equal(broadcast_element(mask, tokens), number(mask->type, 1)) : boolean(false);
    Tensor *counts = reduce_axes(OP_ADD, tokens, axis_range(1, 2, 2), cast(TYPE_I32, is_token));
    return reshape(counts, DIMS(tokens.at[0]));
}

// The row's variant says whether it is quantised.
static Tensor *build_embedding_norm(Call *call) {
    ignore_attributes(call, "mask_index_type"); // only for shape inference
    Dims tokens = input_of_rank(call, IDS, 2, 2)->shape;
    Tensor *words = rows_at(parameter(call, WORDS, 2), input(call, IDS), tokens);
    Tensor *places = call->row->variant ? NULL : optional_input(call, POSITION_IDS);
    places = places ? places : map(tokens, index_over(tokens).at[1]);
    Tensor *sum = plus_embedding(call, POSITIONS, places, widened(words));
    if (optional_input(call, SEGMENT_IDS))
        sum = plus_embedding(call, SEGMENTS, input(call, SEGMENT_IDS), sum);
    set_output(call, 1, token_counts(call, tokens));
    set_output(call, 2, cast_tensor(words->type, sum));
    Tensor *scale = parameter(call, SCALE, 1);
    return cast_tensor(words->type, normalized(sum, scale, parameter(call, BIAS, 1),
                                               float_attribute(call, "epsilon", 1e-12), true));
}

const Operator fused_norm_operators[] = {
    {"SimplifiedLayerNormalization", build_simplified_norm},
    {"com.microsoft.EmbedLayerNormalization", build_embedding_norm, false},
    {"com.microsoft.GatedRMSNorm", build_gated_norm},
    {"com.microsoft.GroupNorm", build_group_norm, false},
    {"com.microsoft.QEmbedLayerNormalization", build_embedding_norm, true},
    {"com.microsoft.SkipGroupNorm", build_group_norm, true},
    {"com.microsoft.SkipLayerNormalization", build_skip_norm, true},
    {"com.microsoft.SkipSimplifiedLayerNormalization", build_skip_norm, false},
    {0},
};
