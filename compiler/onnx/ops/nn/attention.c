// Attention and rotary embeddings. All work on [batch, heads, tokens, features].
#include "compiler/onnx/ops/nn/heads.h"

// ---- Attention

// From opset 24 on, a mask hides the keys that lie beyond its end. Before, it had to broadcast.
static Expr *apply_mask(const Call *call, Tensor *mask, Dims shape, Expr *score) {
    int last = mask->shape.rank - 1;
    Expr *length = last >= 0 && call->opset >= 24 ? mask->shape.at[last] : shape.at[3];
    require(at_most(length, shape.at[3]), "a mask of shape %s is longer than the keys",
            dims_text(mask->shape));
    Dims covered = dims_with(shape, 3, length);
    Expr *key = index_over(shape).at[3];
    Expr *is_covered = less(key, length);
    Expr *entry =
        guard_loads(is_covered, substitute_axis(broadcast_element(mask, covered), 3, key));
    if (mask->type == TYPE_BOOL)
        return choose(both(is_covered, entry), score, lowest(score->type));
    return choose(is_covered, add(score, cast(score->type, entry)), lowest(score->type));
}

// How far a query sees to one side, or NULL for no bound.
static Expr *window_size(const Call *call, const char *name) {
    int64_t size = int_attribute(call, name, -1);
    if (size < -1)
        fail("'%s' must be -1 or more", name);
    return size < 0 ? NULL : integer(MIN(size, BEYOND_ANY_AXIS));
}

static Expr *is_in_window(const Call *call, Expr *query, Expr *key) {
    Expr *left = window_size(call, "left_window_size");
    Expr *right = window_size(call, "right_window_size");
    if (flag_attribute(call, "is_causal", false))
        right = integer(0);
    return both(left ? at_most(sub(query, left), key) : boolean(true),
                right ? at_most(key, add(query, right)) : boolean(true));
}

static Tensor *masked(const Call *call, Tensor *scores) {
    enum { MASK = 3, PAST_KEY = 4, KEY_COUNTS = 6 };
    Dims shape = scores->shape;
    Dims i = index_over(shape);
    Expr *score = element(scores);
    if (optional_input(call, MASK))
        score = apply_mask(call, input(call, MASK), shape, score);
    Expr *is_visible = boolean(true);
    Expr *earlier_keys = integer(0);
    if (optional_input(call, KEY_COUNTS)) {
        // The queries are the last tokens of the cache, as an erratum to opset 24 has it.
        Expr *count = element_along(input(call, KEY_COUNTS), shape, BATCH);
        is_visible = less(i.at[3], count);
        earlier_keys = sub(count, shape.at[TOKENS]);
    }
    if (optional_input(call, PAST_KEY))
        earlier_keys = input(call, PAST_KEY)->shape.at[TOKENS];
    is_visible = both(is_visible, is_in_window(call, add(i.at[TOKENS], earlier_keys), i.at[3]));
    return map(shape, choose(is_visible, score, lowest(score->type)));
}

static Tensor *build_attention(Call *call) {
    Tensor *query = heads_input(call, 0, "q_num_heads");
    Tensor *key = after_past(call, 4, heads_input(call, 1, "kv_num_heads"));
    Tensor *value = after_past(call, 5, heads_input(call, 2, "kv_num_heads"));
    enum { PLAIN, CAPPED, MASKED, WEIGHTS, STAGES };
    Tensor *stage[STAGES] = {scores_of(call, query, key)};
    stage[CAPPED] = soft_capped(call, stage[PLAIN]);
    stage[MASKED] = masked(call, stage[CAPPED]);
    stage[WEIGHTS] = softmax_of_rows(stage[MASKED]);
    int64_t shown = int_attribute(call, "qk_matmul_output_mode", PLAIN);
    if (shown < 0 || shown >= STAGES)
        fail("'qk_matmul_output_mode' must be between 0 and %d", STAGES - 1);
    set_output(call, 1, key);
    set_output(call, 2, value);
    set_output(call, 3, cast_tensor(query->type, stage[shown]));
    return like_first_input(call, grouped_product(stage[WEIGHTS], value));
}

// ---- FlexAttention

static Tensor *modified(const Call *call, const char *attribute, Tensor *x) {
    if (!find_attribute(call, attribute))
        return x;
    Values results =
        lower_graph_attribute(call, attribute, (Values){(Value *[]){tensor_value(x)}, 1});
    if (results.count != 1 || results.at[0]->sequence || results.at[0]->present)
        fail("'%s' must give one tensor", attribute);
    return map(x->shape, cast(x->type, broadcast_element(results.at[0]->tensor, x->shape)));
}

static Tensor *build_flex_attention(Call *call) {
    Tensor *scores = scores_of(call, input_of_rank(call, 0, 4, 4), input_of_rank(call, 1, 4, 4));
    scores = cast_tensor(type_attribute(call, "softmax_precision", scores->type), scores);
    Tensor *weights =
        modified(call, "prob_mod", softmax_of_rows(modified(call, "score_mod", scores)));
    return like_first_input(call, grouped_product(weights, input_of_rank(call, 2, 4, 4)));
}

// ---- RotaryEmbedding

static Tensor *turns_input(const Call *call, int position, const Tensor *x, Expr *pairs) {
    Tensor *positions = optional_input(call, 3);
    int rank = positions ? 2 : 3;
    Tensor *table = input_of_rank(call, position, rank, rank);
    same_extent(table->shape.at[rank - 1], pairs, "the numbers of angles and of rotated pairs");
    Dims all = DIMS(x->shape.at[BATCH], x->shape.at[TOKENS], pairs);
    return positions ? rows_at(table, positions, dims_slice(all, 0, 2))
                     : map(all, broadcast_element(table, all));
}

static Tensor *build_rotary_embedding(Call *call) {
    Tensor *x = heads_input(call, 0, "num_heads");
    Expr *turned = integer(int_attribute(call, "rotary_embedding_dim", 0));
    turned = is_value(turned, 0) ? x->shape.at[FEATURES] : turned;
    Expr *pairs = divide(turned, integer(2));
    require(equal(times(pairs, 2), turned), "an odd number of features is rotated");
    return like_first_input(call, rotated(x, turns_input(call, 1, x, pairs),
                                          turns_input(call, 2, x, pairs),
                                          flag_attribute(call, "interleaved", false)));
}

const Operator attention_operators[] = {
    {"Attention", build_attention},
    {"RotaryEmbedding", build_rotary_embedding},
    {"ai.onnx.preview.FlexAttention", build_flex_attention},
    {0},
};
