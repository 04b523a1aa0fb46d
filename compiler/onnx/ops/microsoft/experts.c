// Mixtures of experts. A router scores the experts for each token, and the best few, each a small
// feed-forward network, share the token between them.
#include "compiler/onnx/ops/microsoft/microsoft.h"
#include "compiler/tensorlib/routing.h"

#include <math.h>

enum { ROUTER = 1, ROUTER_WEIGHTS = 14 };

// An expert's layers. The last is the linear half of a gated unit, if the first does not hold that.
enum { FIRST, SECOND, LINEAR, LAYERS };

typedef struct {
    Tensor *weights; // [experts, outputs, inputs], or NULL
    Tensor *bias;    // [experts, outputs], or NULL
} Layer;

typedef enum { RELU, GELU, SILU, IDENTITY, SWIGLU, SQUARED_RELU, GEGLU } Activation;
typedef enum { APART, INTERLEAVED, IN_HALVES } Fusion; // of a gated unit's two products

typedef struct {
    Layer layers[LAYERS];
    Activation activation;
    Fusion fusion;
    double alpha, beta, limit; // of SwiGLU
    bool limits_after;
} Experts;

// ---- Weights. The row's variant says whether they are quantised.

static int weights_position(const Call *call, int layer) {
    return ROUTER + 1 + layer * (call->row->variant ? 3 : 2);
}

static int64_t bits_of(const Call *call, int layer) {
    return int_attribute(call, format("fc%d_expert_weight_bits", layer + 1),
                         int_attribute(call, "expert_weight_bits", 4));
}

// There is a scale for each row, or for each block of a row.
static Tensor *dequantized_weights(const Call *call, int layer, Dims shape) {
    enum { ZERO_POINTS = 11 };
    int position = weights_position(call, layer);
    int64_t bits = bits_of(call, layer);
    Tensor *codes = unpacked(input(call, position), shape, bits);
    Tensor *scales = float_input(call, position + 1, 2, 3);
    Dims blocks = dims_slice(shape, 0, 2);
    Dims i = index_over(shape);
    Dims block = dims_slice(i, 0, 2);
    if (int_attribute(call, "block_size", 0) > 0 && scales->shape.rank == 3) {
        Expr *size = size_attribute(call, "block_size");
        dims_push(&blocks, ceil_divide(shape.at[2], size));
        dims_push(&block, divide(i.at[2], size));
    }
    Tensor *zeros = optional_input(call, ZERO_POINTS + layer);
    Expr *zero = zeros ? cast(TYPE_F32, load(unpacked(zeros, blocks, bits), block))
                       : number(TYPE_F32, 1 << (bits - 1));
    Expr *scale = cast(TYPE_F32, load(reshape(scales, blocks), block));
    return map(shape, mul(sub(cast(TYPE_F32, element(codes)), zero), scale));
}

// Older files declare the last two axes the other way round, with the same bytes.
static Layer read_layer(const Call *call, int layer, Dims shape) {
    int position = weights_position(call, layer);
    Tensor *bias = optional_input(call, weights_position(call, layer + 1) - 1);
    return (Layer){call->row->variant ? dequantized_weights(call, layer, shape)
                                      : widened(reshape(float_input(call, position, 3, 3), shape)),
                   bias ? reshape(bias, dims_slice(shape, 0, 2)) : NULL};
}

static void read_activation(const Call *call, Experts *it) {
    it->activation = choice_attribute(
        call, "activation_type",
        (const char *[]){"relu", "gelu", "silu", "identity", "swiglu", "relu2", "geglu", NULL});
    it->alpha = float_attribute(call, "activation_alpha", 1);
    it->beta = float_attribute(call, "activation_beta", 0);
    it->limit = float_attribute(call, "swiglu_limit", INFINITY);
    it->limits_after = flag_attribute(call, "swiglu_limit_after_activation", false);
    int64_t fusion = int_attribute(call, "swiglu_fusion", APART);
    if (fusion < APART || fusion > IN_HALVES)
        fail("'swiglu_fusion' must be 0, 1 or 2");
    bool is_gated = it->activation == SWIGLU || it->activation == GEGLU;
    it->fusion = is_gated ? (Fusion)fusion : APART;
    if (is_gated && (fusion == APART) != !!optional_input(call, weights_position(call, LINEAR)))
        fail("a gated activation needs either 'swiglu_fusion' or 'fc3_experts_weights'");
}

static Experts read_experts(const Call *call, Expr *count, Expr *features) {
    Experts it = {0};
    read_activation(call, &it);
    Dims second = input_of_rank(call, weights_position(call, SECOND), 3, 3)->shape;
    Expr *each = mul(second.at[1], second.at[2]);
    if (call->row->variant)
        each = divide(times(each, 8), integer(MAX(bits_of(call, SECOND), 1)));
    Expr *inner = as_extent(divide(each, features), NULL);
    it.layers[FIRST] =
        read_layer(call, FIRST, DIMS(count, times(inner, it.fusion == APART ? 1 : 2), features));
    it.layers[SECOND] = read_layer(call, SECOND, DIMS(count, features, inner));
    if (optional_input(call, weights_position(call, LINEAR)))
        it.layers[LINEAR] = read_layer(call, LINEAR, DIMS(count, inner, features));
    return it;
}

// ---- One expert

static Tensor *through_layer(const Layer *layer, Expr *expert, Tensor *rows) {
    Dims shape = DIMS(rows->shape.at[0], layer->weights->shape.at[1]);
    Dims depth = DIMS(layer->weights->shape.at[2]);
    Dims i = index_over(shape);
    Expr *k = reduction_over(depth).at[0];
    Tensor *sums =
        contract(shape, depth, load(rows, DIMS(i.at[0], k)),
                 load(cast_tensor(rows->type, layer->weights), DIMS(expert, i.at[1], k)));
    if (!layer->bias)
        return sums;
    return map(shape,
               add(element(sums), cast(sums->type, load(layer->bias, DIMS(expert, i.at[1])))));
}

static Expr *activate(const Experts *it, Expr *x) {
    Expr *positive = maximum(x, like(x, 0));
    Expr *limit = like(x, it->limit);
    switch (it->activation) {
    case RELU: return positive;
    case SQUARED_RELU: return mul(positive, positive);
    case GELU:
    case GEGLU: return gelu(x, true);
    case SILU: return silu(x, 1);
    case SWIGLU:
        return it->limits_after ? minimum(silu(x, it->alpha), limit)
                                : silu(minimum(x, limit), it->alpha);
    default: return x;
    }
}

static Tensor *apply_expert(void *context, Expr *expert, Tensor *rows) {
    const Experts *it = context;
    Tensor *first = through_layer(&it->layers[FIRST], expert, rows);
    Dims shape = dims_with(rows->shape, 1, it->layers[SECOND].weights->shape.at[2]);
    Dims i = index_over(shape);
    Expr *gate = it->fusion == INTERLEAVED ? times(i.at[1], 2) : i.at[1];
    Expr *value = activate(it, load(first, dims_with(i, 1, gate)));
    Expr *linear = NULL;
    if (it->fusion != APART)
        linear = load(
            first, dims_with(i, 1, add(gate, it->fusion == IN_HALVES ? shape.at[1] : integer(1))));
    else if (it->layers[LINEAR].weights)
        linear = element(through_layer(&it->layers[LINEAR], expert, rows));
    if (linear && it->activation == SWIGLU)
        linear = add(clamp(linear, like(linear, -it->limit), like(linear, it->limit)),
                     like(linear, it->beta));
    return through_layer(&it->layers[SECOND], expert,
                         map(shape, linear ? mul(value, linear) : value));
}

// ---- The router

// Of experts with equal scores, the later is chosen.
static Tensor *best_experts(const Call *call, Tensor *scores) {
    Expr *count = find_attribute(call, "k") ? size_attribute(call, "k") : integer(1);
    require(at_most(count, scores->shape.at[1]), "'k' exceeds the number of experts");
    Tensor *keys = reshape(reverse_axis(scores, 1), dims_insert(scores->shape, 2, integer(1)));
    Tensor *places = first_in_order(keys, count, true);
    return map(places->shape, sub(plus(scores->shape.at[1], -1), element(places)));
}

static Tensor *at_chosen(Tensor *x, Tensor *chosen) {
    return map(chosen->shape, load(x, DIMS(index_over(chosen->shape).at[0], element(chosen))));
}

// The quantised form takes its softmax over the chosen experts alone, even if not told to
// normalise.
static Tensor *shares_of(const Call *call, Tensor *scores, Tensor *chosen) {
    bool normalizes = flag_attribute(call, "normalize_routing_weights", false);
    AxisSet row = axis_range(1, 2, 2);
    if (!call->row->variant && !normalizes)
        return at_chosen(softmax(scores, row, false), chosen);
    if (!call->row->variant || !optional_input(call, ROUTER_WEIGHTS))
        return softmax(at_chosen(scores, chosen), row, false);
    expect_shape(input(call, ROUTER_WEIGHTS), scores->shape, "router's weights");
    Tensor *given = at_chosen(widened(float_input(call, ROUTER_WEIGHTS, 2, 2)), chosen);
    Expr *share = element(given);
    if (normalizes) {
        Expr *sum = broadcast_element(reduce_axes(OP_ADD, given->shape, row, share), given->shape);
        share = choose(equal(sum, like(sum, 0)), sum, divide(share, sum));
    }
    return map(given->shape, maximum(share, like(share, 0))); // A negative one is skipped.
}

static Tensor *build_experts(Call *call) {
    // The least precision that would do, and the width of a layer that may be absent.
    ignore_attributes(call, "accuracy_level fc3_expert_weight_bits");
    if (int_attribute(call, "use_sparse_mixer", 0))
        unsupported("'use_sparse_mixer' is not supported; export the router as plain operators");
    if (!same_text(string_attribute(call, "quant_type", "int"), "int") ||
        int_attribute(call, "weights_prepacked", 0) > 0)
        unsupported("'quant_type' must be 'int', and 'weights_prepacked' not 1; build the model "
                    "for the CPU provider");
    Tensor *x = float_input(call, 0, 2, 3);
    int last = x->shape.rank - 1;
    Dims rows = DIMS(element_count(dims_slice(x->shape, 0, last)), x->shape.at[last]);
    Expr *count = input_of_rank(call, weights_position(call, FIRST), 3, 3)->shape.at[0];
    if (!is_constant(count) || count->lo < 1)
        unsupported("the number of experts must be known, and positive; pin it with --dim");
    Tensor *scores = reshape(widened(float_input(call, ROUTER, 2, 2)), DIMS(rows.at[0], count));
    Experts experts = read_experts(call, count, rows.at[1]);
    Tensor *chosen = best_experts(call, scores);
    Tensor *y = mix_experts(reshape(widened(x), rows), chosen, shares_of(call, scores, chosen),
                            count->lo, apply_expert, &experts);
    return cast_tensor(x->type, reshape(y, x->shape));
}

const Operator expert_operators[] = {
    {"com.microsoft.MoE", build_experts, false, .note = "no sparse mixer"},
    {"com.microsoft.QMoE", build_experts, true,
     .note = "integers of 2, 4 or 8 bits; not prepacked; no sparse mixer"},
    {0},
};
