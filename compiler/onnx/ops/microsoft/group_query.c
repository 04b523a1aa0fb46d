// GroupQueryAttention, which ONNX Runtime's builder of language models writes.
#include "compiler/onnx/ops/microsoft/placement.h"
#include "compiler/onnx/ops/nn/heads.h"
#include "compiler/onnx/ops/quant/quantize.h"

enum { QUERY, KEY, VALUE, PARTS };

// Without keys and values, the first input holds the heads of all three.
static void read_grouped_heads(const Call *call, Tensor *parts[PARTS]) {
    Expr *counts[] = {size_attribute(call, "num_heads"), size_attribute(call, "kv_num_heads"),
                      size_attribute(call, "kv_num_heads")};
    Tensor *all = optional_input(call, KEY) ? NULL
                                            : split_heads(float_input(call, QUERY, 3, 3),
                                                          add(counts[0], times(counts[1], 2)));
    Expr *first = integer(0);
    for (int i = 0; i < PARTS; i++) {
        parts[i] = all ? slice_axis(all, HEADS, first, counts[i])
                       : split_heads(float_input(call, i, 3, 3), counts[i]);
        first = add(first, counts[i]);
        same_extent(parts[i]->shape.at[BATCH], parts[QUERY]->shape.at[BATCH], "the batch sizes");
    }
    same_extent(parts[KEY]->shape.at[TOKENS], parts[VALUE]->shape.at[TOKENS],
                "the numbers of keys and of values");
}

static Tensor *normalized_heads(const Call *call, Tensor *x, int position, const char *attribute) {
    double epsilon =
        float_attribute(call, attribute, float_attribute(call, "qk_norm_epsilon", 1e-6));
    Tensor *scale = optional_input(call, position);
    return scale ? normalized(x, scale, NULL, epsilon, false) : x;
}

// In a prompt, all rows count up from the first of the given positions, and the rest are not read.
static Tensor *positions_of(const Call *call, const Placement *placement, Dims tokens) {
    Dims i = index_over(tokens);
    if (!optional_input(call, POSITIONS))
        return map(tokens, add(load(placement->starts, DIMS(i.at[0])), i.at[1]));
    Tensor *given = cast_tensor(TYPE_I64, input_of_rank(call, POSITIONS, 2, 2));
    Expr *counts_up = both(placement->is_prompt, boolean(!optional_input(call, QUERY_LENGTHS)));
    Expr *covers =
        both(equal(given->shape.at[0], tokens.at[0]), at_most(tokens.at[1], given->shape.at[1]));
    Expr *has_first = less(integer(0), element_count(given->shape));
    require(choose(counts_up, has_first, covers), "positions of shape %s do not cover %s tokens",
            dims_text(given->shape), dims_text(tokens));
    Expr *first = load_if(has_first, given, DIMS(integer(0), integer(0)));
    Dims at = unflatten_index(flatten_index(i, tokens), given->shape);
    return map(tokens, choose(counts_up, add(first, i.at[1]), load_if(covers, given, at)));
}

static void rotate_heads(const Call *call, const Placement *placement, Tensor *parts[PARTS]) {
    bool interleaves = flag_attribute(call, "rotary_interleaved", false);
    if (!flag_attribute(call, "do_rotary", false)) {
        for (int position = COSINES; position <= POSITIONS; position++)
            ignore_input(call, position);
        return;
    }
    Dims tokens = DIMS(parts[QUERY]->shape.at[BATCH], parts[QUERY]->shape.at[TOKENS]);
    Tensor *positions = positions_of(call, placement, tokens);
    Tensor *cosines = rows_at(input_of_rank(call, COSINES, 2, 2), positions, tokens);
    Tensor *sines = rows_at(input_of_rank(call, SINES, 2, 2), positions, tokens);
    for (int i = QUERY; i <= KEY; i++) {
        Expr *count = parts[i]->shape.at[TOKENS];
        parts[i] = rotated(parts[i], slice_axis(cosines, 1, integer(0), count),
                           slice_axis(sines, 1, integer(0), count), interleaves);
    }
}

// The position of the key in each place of the scores.
static Expr *key_position(const Placement *placement, Dims i) {
    return placement->dropped ? add(i.at[3], load(placement->dropped, DIMS(i.at[BATCH]))) : i.at[3];
}

static bool has_sinks(const Call *call) {
    return int_attribute(call, "smooth_softmax", 0) == 1 || optional_input(call, HEAD_SINKS);
}

static Expr *is_visible(const Call *call, const Placement *placement, Dims shape) {
    Dims i = index_over(shape);
    Dims row = DIMS(i.at[BATCH]);
    Expr *key = key_position(placement, i);
    Expr *own = add(element_at(placement->starts, row), i.at[TOKENS]);
    Expr *last = plus(load(placement->counts, row), -1);
    Expr *visible = at_most(key, flag_attribute(call, "causal", true) ? minimum(own, last) : last);
    int64_t window = int_attribute(call, "local_window_size", -1);
    // For a query that is only padding, ONNX Runtime's kernels differ on where the window ends.
    if (float_attribute(call, "softcap", 0) > 0 || has_sinks(call))
        own = minimum(own, last);
    return window < 0 ? visible : both(visible, less(plus(own, -MIN(window, MAX_EXTENT)), key));
}

// The bias ends with the longest row, and a past with room to spare may go on.
static Tensor *biased(const Call *call, const Placement *placement, Tensor *scores) {
    if (!optional_input(call, SCORE_BIAS))
        return scores;
    Dims shape = scores->shape;
    Tensor *bias = input_of_rank(call, SCORE_BIAS, 4, 4);
    Expr *length = bias->shape.at[3];
    Dims covered = dims_with(shape, 3, length);
    Tensor *spread = map(covered, cast(scores->type, broadcast_element(bias, covered)));
    Dims i = index_over(shape);
    Expr *key = key_position(placement, i);
    return map(shape,
               add(element(scores), load_if(within(key, length), spread, dims_with(i, 3, key))));
}

// A sink is one more score in each row, whose weight goes nowhere.
static Tensor *softmax_with_sinks(const Call *call, Tensor *scores) {
    Tensor *sinks = optional_input(call, HEAD_SINKS);
    if (!has_sinks(call))
        return softmax_of_rows(scores);
    Dims shape = scores->shape;
    AxisSet keys = axis_range(3, 4, 4);
    Tensor *peak = reduce_axes(OP_MAX, shape, keys, element(scores));
    Expr *sink = sinks ? cast(scores->type, element_along(sinks, peak->shape, HEADS))
                       : number(scores->type, 0);
    peak = map(peak->shape, maximum(element(peak), sink));
    Tensor *powers =
        map(shape, unary(OP_EXP, sub(element(scores), broadcast_element(peak, shape))));
    Tensor *sums = reduce_axes(OP_ADD, shape, keys, element(powers));
    Expr *sum = add(element(sums), unary(OP_EXP, sub(sink, element(peak))));
    Tensor *scale = map(sums->shape, divide(like(sum, 1), sum));
    return map(shape, mul(element(powers), broadcast_element(scale, shape)));
}

// Output 3 shows the scores before or after the softmax, with zeros for the keys that are hidden.
static void show_scores(Call *call, const Placement *placement, Tensor *scores, Tensor *weights) {
    enum { NEITHER, BEFORE, AFTER };
    int64_t stage = int_attribute(call, "qk_output", NEITHER);
    if (!wants_output(call, 3))
        return;
    if ((stage != BEFORE && stage != AFTER) || placement->dropped)
        unsupported("'output_qk' needs a 'qk_output' of 1 or 2, and a cache that does not evict");
    Expr *value = element(stage == BEFORE ? scores : weights);
    value = choose(is_visible(call, placement, scores->shape), value, like(value, 0));
    Tensor *shown = map(scores->shape, cast(input(call, QUERY)->type, value));
    set_output(call, 3,
               slice_axis(shown, 3, integer(0), as_extent(placement->total, placement->places)));
}

// ---- A cache of int8, with one scale or one for each head and feature

static Tensor *cache_scale(const Call *call, int position, const char *attribute, Dims shape) {
    enum { NONE, PER_TENSOR, PER_CHANNEL };
    int kind = choice_attribute(call, attribute,
                                (const char *[]){"NONE", "PER_TENSOR", "PER_CHANNEL", NULL});
    int64_t bits = int_attribute(call, "kv_cache_bit_width", 8);
    if (kind == NONE)
        return NULL;
    Tensor *past = optional_input(call, PAST_KEY);
    if (bits != 8 || !past || past->type != TYPE_I8)
        unsupported("a quantised cache must be int8; choose that scheme, or none, in the builder");
    Dims channels = DIMS(shape.at[HEADS], integer(1), shape.at[FEATURES]);
    return reshape(input(call, position), kind == PER_TENSOR ? NO_DIMS : channels);
}

// Adds the new keys or values to the cache, which is an output, and returns all of them.
static Tensor *through_cache(Call *call, const Placement *placement, int part, Tensor *recent) {
    Tensor *scale = cache_scale(call, KEY_SCALE + part - KEY,
                                part == KEY ? "k_quant_type" : "v_quant_type", recent->shape);
    if (scale) {
        Expr *steps = divide(cast(TYPE_F32, element(recent)), scale_element(scale, recent->shape));
        recent = to_codes(call, recent->shape, steps, NULL, TYPE_I8);
    }
    Tensor *all = placed(call, placement, PAST_KEY + part - KEY, recent);
    set_output(call, part, retained(call, placement, all));
    return scale ? dequantized((Quantized){all, scale}) : all;
}

static Tensor *build_group_query_attention(Call *call) {
    Tensor *parts[PARTS];
    read_grouped_heads(call, parts);
    parts[QUERY] = normalized_heads(call, parts[QUERY], QUERY_NORM, "q_norm_epsilon");
    parts[KEY] = normalized_heads(call, parts[KEY], KEY_NORM, "k_norm_epsilon");
    Placement placement = place_tokens(call, parts[QUERY], parts[KEY]);
    rotate_heads(call, &placement, parts);
    Tensor *key = through_cache(call, &placement, KEY, parts[KEY]);
    Tensor *value = through_cache(call, &placement, VALUE, parts[VALUE]);
    Tensor *scores =
        biased(call, &placement, soft_capped(call, scores_of(call, parts[QUERY], key)));
    Expr *masked =
        choose(is_visible(call, &placement, scores->shape), element(scores), lowest(scores->type));
    Tensor *weights = softmax_with_sinks(call, map(scores->shape, masked));
    show_scores(call, &placement, scores, weights);
    return like_first_input(call, grouped_product(weights, value));
}

const Operator group_query_operators[] = {
    {"com.microsoft.GroupQueryAttention", build_group_query_attention,
     .note = "a quantised cache must be int8"},
    {0},
};
