// The attention operators that ONNX Runtime's optimiser puts into BERT, GPT-2 and their kin.
#include "compiler/onnx/ops/nn/heads.h"

enum { SCORE_BIAS = 5 }; // an input of both

// The mask counts each row's keys, or marks them, for all queries or for each.
static Expr *is_unpadded(Tensor *mask, Dims shape) {
    Dims i = index_over(shape);
    if (mask->shape.rank == 1)
        return less(i.at[3], cast(TYPE_I64, element_along(mask, shape, BATCH)));
    Dims own = dims_insert(mask->shape, HEADS, integer(1));
    own = own.rank == 3 ? dims_insert(own, TOKENS, integer(1)) : own;
    Tensor *marks = reshape(mask, own);
    Expr *is_marked = less(number(mask->type, 0), element(marks));
    Expr *stored = broadcast_element(map(own, cast(TYPE_F32, is_marked)), shape);
    return less(like(stored, 0), stored);
}

// `padding` may be NULL. The first `past` keys come before the first query.
static Tensor *attend(const Call *call, Tensor *parts[3], Tensor *padding, Expr *past) {
    Tensor *scores = scores_of(call, parts[0], parts[1]);
    Dims shape = scores->shape;
    Dims i = index_over(shape);
    Expr *score = element(scores);
    ignore_attributes(call, "mask_filter_value rotary_embedding_dim");
    if (optional_input(call, SCORE_BIAS))
        score = add(score, cast(score->type, broadcast_element(input(call, SCORE_BIAS), shape)));
    if (padding) {
        Expr *filter = like(score, float_attribute(call, "mask_filter_value", -10000));
        score = choose(is_unpadded(padding, shape), score, add(score, filter));
    }
    if (int_attribute(call, "unidirectional", 0))
        score = choose(at_most(i.at[3], add(past, i.at[TOKENS])), score, lowest(score->type));
    return like_first_input(call, grouped_product(softmax_of_rows(map(shape, score)), parts[2]));
}

static Tensor *padding_input(const Call *call, int position) {
    return optional_input(call, position) ? input_of_rank(call, position, 1, 3) : NULL;
}

// ---- MultiHeadAttention

// The one bias holds the query's, the key's and the value's. Heads that come apart have had theirs.
static Tensor *biased_heads(const Call *call, int position) {
    enum { BIAS = 3 };
    Tensor *x = input_of_rank(call, position, 3, position ? 4 : 3);
    if (x->shape.rank == 4)
        return x;
    if (optional_input(call, BIAS)) {
        Tensor *bias = input_of_rank(call, BIAS, 1, 1);
        Expr *start = times(input(call, 0)->shape.at[2], position);
        require(at_most(add(start, x->shape.at[2]), bias->shape.at[0]), "the bias is too short");
        Expr *own = broadcast_element(slice_axis(bias, 0, start, x->shape.at[2]), x->shape);
        x = map(x->shape, add(element(x), cast(x->type, own)));
    }
    return split_heads(x, size_attribute(call, "num_heads"));
}

static Tensor *build_multi_head_attention(Call *call) {
    enum { PADDING = 4, PAST_KEYS = 6, PAST_VALUES, SHARED_LENGTH };
    if (!optional_input(call, 2) || optional_input(call, SHARED_LENGTH) || wants_output(call, 3))
        unsupported("packed inputs, a shared past and the output 'qk' are not supported");
    Tensor *parts[3] = {biased_heads(call, 0)};
    parts[1] = after_past(call, PAST_KEYS, biased_heads(call, 1));
    parts[2] = after_past(call, PAST_VALUES, biased_heads(call, 2));
    set_output(call, 1, parts[1]);
    set_output(call, 2, parts[2]);
    Tensor *past = optional_input(call, PAST_KEYS);
    return attend(call, parts, padding_input(call, PADDING),
                  past ? past->shape.at[TOKENS] : integer(0));
}

// ---- Attention, which also makes its queries, keys and values

static void project_heads(const Call *call, Tensor *parts[3]) {
    Tensor *weights = input_of_rank(call, 1, 2, 2);
    Tensor *bias = optional_input(call, 2);
    Expr *columns = weights->shape.at[1];
    if (bias)
        expect_shape(bias, DIMS(columns), "biases");
    Exprs widths;
    if (!integer_list(call, "qkv_hidden_sizes", 0, INT32_MAX, &widths))
        for (int i = 0; i < 3; i++)
            PUSH(widths, divide(columns, integer(3)));
    if (widths.count != 3)
        fail("'qkv_hidden_sizes' has %d values, but needs 3", widths.count);
    same_extent(add(widths.at[0], add(widths.at[1], widths.at[2])), columns,
                "the widths of query, key and value together, and of the weights");
    Expr *start = integer(0);
    FOR_EACH (given, widths) {
        Expr *width = as_extent(given, columns);
        Tensor *x = matmul(input_of_rank(call, 0, 3, 3), slice_axis(weights, 1, start, width));
        if (bias) {
            Expr *own = broadcast_element(slice_axis(bias, 0, start, width), x->shape);
            x = map(x->shape, add(element(x), cast(x->type, own)));
        }
        parts[given_index] = split_heads(x, size_attribute(call, "num_heads"));
        start = add(start, width);
    }
}

// The past and the present are each a pair: the keys, then the values.
static Tensor *build_self_attention(Call *call) {
    enum { PADDING = 3, PAST };
    if (int_attribute(call, "do_rotary", 0) || int_attribute(call, "past_present_share_buffer", 0))
        unsupported("'do_rotary' and a shared past are not supported");
    Tensor *parts[3];
    project_heads(call, parts);
    Tensor *past = optional_input(call, PAST) ? input_of_rank(call, PAST, 5, 5) : NULL;
    if (past)
        same_extent(past->shape.at[0], integer(2), "the past's first axis and a pair");
    Tensors present = {0};
    for (int i = 1; i < 3; i++) {
        if (past) {
            Tensor *earlier = widened(take_index(past, 0, integer(i - 1)));
            parts[i] = concat((Tensors){(Tensor *[]){earlier, parts[i]}, 2}, TOKENS);
        }
        PUSH(present, reshape(parts[i], dims_insert(parts[i]->shape, 0, integer(1))));
    }
    if (wants_output(call, 1))
        set_output(call, 1, cast_tensor(input(call, 0)->type, concat(present, 0)));
    return attend(call, parts, padding_input(call, PADDING),
                  past ? past->shape.at[1 + TOKENS] : integer(0));
}

const Operator multi_head_operators[] = {
    {"com.microsoft.Attention", build_self_attention,
     .note = "no rotary embedding, shared past, or mask of start positions"},
    {"com.microsoft.MultiHeadAttention", build_multi_head_attention,
     .note = "no packed inputs or shared past"},
    {0},
};
