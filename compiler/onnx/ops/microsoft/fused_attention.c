// The attention operators that ONNX Runtime's builder of language models writes.
#include "compiler/onnx/ops/nn/heads.h"

static Tensor *tokens_by_batch(const Tensor *x, Expr *value) {
    return map(DIMS(x->shape.at[BATCH], x->shape.at[TOKENS]), value);
}

static Tensor *rotated_at(const Call *call, Tensor *x, Tensor *positions, int table,
                          bool interleaves) {
    Dims tokens = DIMS(x->shape.at[BATCH], x->shape.at[TOKENS]);
    return rotated(x, rows_at(input_of_rank(call, table, 2, 2), positions, tokens),
                   rows_at(input_of_rank(call, table + 1, 2, 2), positions, tokens), interleaves);
}

// A single position is that of the first token.
static Tensor *build_rotary(Call *call) {
    if (int_attribute(call, "is_packed_batching", 0) || float_attribute(call, "scale", 1) != 1)
        unsupported("'is_packed_batching' and 'scale' are not supported");
    ignore_attributes(call, "num_heads"); // if the input has an axis of heads
    Tensor *x = input_of_rank(call, 0, 3, 4);
    if (x->shape.rank == 3 && int_attribute(call, "num_heads", 0)) {
        x = heads_input(call, 0, "num_heads");
    } else if (x->shape.rank == 3) {
        Expr *features = times(input_of_rank(call, 2, 2, 2)->shape.at[1], 2);
        x = split_heads(x, divide(x->shape.at[2], features));
    }
    Tensor *positions = input_of_rank(call, 1, 0, 2);
    if (positions->shape.rank < 2) {
        Expr *first = cast(TYPE_I64, scalar_input(call, 1, NULL));
        positions = tokens_by_batch(x, add(first, axis_variable(1, x->shape.at[TOKENS])));
    }
    int64_t turned = int_attribute(call, "rotary_embedding_dim", 0);
    if (turned)
        same_extent(integer(turned), times(input_of_rank(call, 2, 2, 2)->shape.at[1], 2),
                    "'rotary_embedding_dim' and twice the number of angles");
    bool interleaves = int_attribute(call, "interleaved", 0);
    return like_first_input(call, rotated_at(call, x, positions, 2, interleaves));
}

// ---- GroupQueryAttention

enum {
    PAST_KEY = 3,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    POSITIONS = 9,
    SCORE_BIAS,
    HEAD_SINKS,
    KEY_SCALE,
    QUERY_NORM = 14,
    KEY_NORM,
    QUERY_LENGTHS
};

// Where the new tokens go in each row of the batch. Rows are padded on the right.
typedef struct {
    Tensor *counts; // of each row's tokens, old and new
    Tensor *starts; // NULL if the new tokens simply follow the past
    Expr *past, *total, *is_prompt;
} Placement;

static Expr *start_in(const Placement *placement, Expr *row) {
    return placement->starts ? load(placement->starts, DIMS(row)) : placement->past;
}

// The operator also takes a past with room to spare, and rows of different lengths. A cache that
// the context keeps has neither, and that is what lets it be appended to in place.
static Placement place_tokens(const Call *call, const Tensor *query) {
    Dims rows = DIMS(query->shape.at[BATCH]);
    Expr *tokens = query->shape.at[TOKENS];
    Tensor *past = optional_input(call, PAST_KEY) ? input_of_rank(call, PAST_KEY, 4, 4) : NULL;
    Tensor *last = cast_tensor(TYPE_I64, reshape(input(call, LAST_POSITIONS), rows));
    Placement it = {.counts = map(rows, plus(element(last), 1)),
                    .past = past ? past->shape.at[TOKENS] : integer(0)};
    Expr *most = add(it.past, tokens);
    Expr *total = on_host(cast(TYPE_I64, scalar_input(call, TOTAL_LENGTH, NULL)));
    Expr *count = load(it.counts, reduction_over(rows));
    it.is_prompt = equal(total, tokens);
    Expr *fits_prompt = both(it.is_prompt, within(count, plus(tokens, 1)));
    if (!past || (call->scope->model->keeps_state && !is_constant(it.past))) {
        it.total = most;
        require(equal(total, most), "the total length must be that of the past and the new tokens");
        require_all(rows, either(fits_prompt, equal(count, most)),
                    "after the prompt, all rows of a cache must have its whole length");
        return it;
    }
    require(both(at_most(tokens, total), at_most(total, most)),
            "the total length must cover the new tokens, and no more than the past before them");
    it.total = maximum(as_extent(total, most), it.past);
    require_all(rows, either(fits_prompt, both(at_most(tokens, count), at_most(count, total))),
                "a row's length does not fit the new tokens and the total length");
    it.starts = map(rows, choose(it.is_prompt, integer(0), sub(element(it.counts), tokens)));
    return it;
}

static Tensor *placed(const Call *call, const Placement *placement, int position, Tensor *recent) {
    if (!placement->starts)
        return after_past(call, position, recent);
    Tensor *past = input_of_rank(call, position, 4, 4);
    expect_shape(past, dims_with(recent->shape, TOKENS, placement->past), "past keys or values");
    if (past->type != recent->type)
        fail("the past must hold %s, not %s", type_name(recent->type), type_name(past->type));
    Dims shape = dims_with(recent->shape, TOKENS, placement->total);
    Dims i = index_over(shape);
    Expr *token = sub(i.at[TOKENS], start_in(placement, i.at[BATCH]));
    Expr *is_old = both(less(token, integer(0)), less(i.at[TOKENS], placement->past));
    return map(shape, choose(is_old, load_if(is_old, past, i),
                             load_if(within(token, recent->shape.at[TOKENS]), recent,
                                     dims_with(i, TOKENS, token))));
}

static Tensor *positions_of(const Call *call, const Placement *placement, const Tensor *query) {
    Dims tokens = DIMS(query->shape.at[BATCH], query->shape.at[TOKENS]);
    Dims i = index_over(tokens);
    if (!optional_input(call, POSITIONS))
        return map(tokens, add(start_in(placement, i.at[0]), i.at[1]));
    Tensor *given = cast_tensor(TYPE_I64, input_of_rank(call, POSITIONS, 2, 2));
    return map(tokens, broadcast_element(given, tokens));
}

static Tensor *normalized_heads(const Call *call, Tensor *x, int position, const char *attribute) {
    if (!optional_input(call, position))
        return x;
    double epsilon =
        float_attribute(call, attribute, float_attribute(call, "qk_norm_epsilon", 1e-6));
    return normalized(x, input(call, position), NULL, epsilon, false);
}

static Tensor *masked_in_groups(const Call *call, const Placement *placement, Tensor *scores) {
    Dims shape = scores->shape;
    Dims i = index_over(shape);
    Expr *key = i.at[3];
    Expr *own = add(start_in(placement, i.at[BATCH]), i.at[TOKENS]);
    Expr *is_visible = less(key, load(placement->counts, DIMS(i.at[BATCH])));
    if (int_attribute(call, "causal", 1))
        is_visible = at_most(key, own);
    int64_t window = int_attribute(call, "local_window_size", -1);
    if (window >= 0)
        is_visible = both(is_visible, less(plus(own, -MIN(window, MAX_EXTENT)), key));
    Expr *score = element(scores);
    if (optional_input(call, SCORE_BIAS)) {
        // It ends with the longest row, and a past with room to spare may go on.
        Tensor *bias = input_of_rank(call, SCORE_BIAS, 4, 4);
        Expr *length = bias->shape.at[3];
        Expr *entry = substitute_axis(broadcast_element(bias, dims_with(shape, 3, length)), 3, key);
        score = add(score, cast(score->type, guard_loads(less(key, length), entry)));
    }
    return map(shape, choose(is_visible, score, lowest(score->type)));
}

// A sink is one more score in each row, whose weight goes nowhere.
static Tensor *softmax_with_sinks(const Call *call, Tensor *scores) {
    Tensor *sinks = optional_input(call, HEAD_SINKS);
    if (!sinks && int_attribute(call, "smooth_softmax", 0) != 1)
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

// Without keys and values, the first input holds the heads of all three.
static void read_grouped_heads(const Call *call, Tensor *parts[3]) {
    Expr *counts[] = {size_attribute(call, "num_heads"), size_attribute(call, "kv_num_heads"),
                      size_attribute(call, "kv_num_heads")};
    Tensor *all = optional_input(call, 1) ? NULL
                                          : split_heads(input_of_rank(call, 0, 3, 3),
                                                        add(counts[0], times(counts[1], 2)));
    Expr *first = integer(0);
    for (int i = 0; i < 3; i++) {
        parts[i] = all ? slice_axis(all, HEADS, first, counts[i])
                       : split_heads(input_of_rank(call, i, 3, 3), counts[i]);
        first = add(first, counts[i]);
        same_extent(parts[i]->shape.at[TOKENS], parts[0]->shape.at[TOKENS],
                    "the numbers of tokens");
        same_extent(parts[i]->shape.at[BATCH], parts[0]->shape.at[BATCH], "the batch sizes");
    }
}

static Tensor *build_group_query_attention(Call *call) {
    if (optional_input(call, KEY_SCALE) || optional_input(call, QUERY_LENGTHS) ||
        int_attribute(call, "sliding_window_cache", 0) || wants_output(call, 3))
        unsupported(
            "a quantised or evicting cache, 'query_seqlens' and 'output_qk' are not supported");
    ignore_attributes(call,
                      "rotary_interleaved smooth_softmax qk_norm_epsilon q_norm_epsilon "
                      "k_norm_epsilon qk_output k_quant_type v_quant_type kv_cache_bit_width");
    for (int position = COSINES; position <= POSITIONS; position++)
        ignore_input(call, position); // without 'do_rotary'
    Tensor *parts[3];
    read_grouped_heads(call, parts);
    Tensor *query = normalized_heads(call, parts[0], QUERY_NORM, "q_norm_epsilon");
    Tensor *key = normalized_heads(call, parts[1], KEY_NORM, "k_norm_epsilon");
    Placement placement = place_tokens(call, query);
    if (int_attribute(call, "do_rotary", 0)) {
        bool interleaves = int_attribute(call, "rotary_interleaved", 0);
        Tensor *positions = positions_of(call, &placement, query);
        query = rotated_at(call, query, positions, COSINES, interleaves);
        key = rotated_at(call, key, positions, COSINES, interleaves);
    }
    key = placed(call, &placement, PAST_KEY, key);
    Tensor *value = placed(call, &placement, PAST_VALUE, parts[2]);
    set_output(call, 1, key);
    set_output(call, 2, value);
    Tensor *scores = soft_capped(call, scores_of(call, query, key));
    Tensor *weights = softmax_with_sinks(call, masked_in_groups(call, &placement, scores));
    return like_first_input(call, grouped_product(weights, value));
}

const Operator fused_attention_operators[] = {
    {"com.microsoft.GroupQueryAttention", build_group_query_attention,
     .note = "no quantised or evicting cache"},
    {"com.microsoft.RotaryEmbedding", build_rotary, .note = "no packed batching"},
    {0},
};
