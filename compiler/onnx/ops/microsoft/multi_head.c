// The attention operators that ONNX Runtime's optimiser puts into BERT, GPT-2 and their kin.
#include "compiler/onnx/ops/microsoft/microsoft.h"
#include "compiler/onnx/ops/nn/heads.h"

#include <float.h>
#include <math.h>

enum { QUERY, KEY, VALUE, PARTS };

typedef struct {
    Tensor *parts[PARTS];
    Tensor *padding, *score_bias; // either may be NULL
    Expr *past;                   // the number of keys before the first query's own
} Operands;

// A vector gives the end of each row's keys. Their starts follow if it is twice as long as the
// batch. If it is three times as long and two more, the rest is only for a GPU's kernel.
static Expr *is_between_bounds(Tensor *bounds, Dims shape) {
    Expr *rows = shape.at[BATCH];
    Expr *length = bounds->shape.at[0];
    Expr *has_starts = equal(length, times(rows, 2));
    require(either(either(equal(length, rows), has_starts), equal(length, plus(times(rows, 3), 2))),
            "a mask of shape %s does not fit a batch of %s", dims_text(bounds->shape),
            expr_text(rows));
    Dims i = index_over(shape);
    Expr *start = load_if(has_starts, bounds, DIMS(add(rows, i.at[BATCH])));
    Expr *end = load(bounds, DIMS(i.at[BATCH]));
    return both(at_most(cast(TYPE_I64, start), i.at[3]), less(i.at[3], cast(TYPE_I64, end)));
}

// Otherwise the mask marks the keys, for all queries or for each. One mark for all hides nothing.
static Expr *is_unpadded(Tensor *mask, Dims shape) {
    if (mask->shape.rank == 1)
        return is_between_bounds(mask, shape);
    if (mask->shape.rank != 2 && mask->shape.rank != 3)
        unsupported("a mask of shape %s is not supported; give [batch, keys] or [batch, queries, "
                    "keys]",
                    dims_text(mask->shape));
    Dims own = dims_insert(mask->shape, HEADS, integer(1));
    own = own.rank == 3 ? dims_insert(own, TOKENS, integer(1)) : own;
    Expr *is_marked = less(number(mask->type, 0), element(reshape(mask, own)));
    if (mask->shape.rank == 2)
        is_marked = either(is_marked, equal(own.at[3], integer(1)));
    Expr *stored = broadcast_element(map(own, cast(TYPE_F32, is_marked)), shape);
    return less(like(stored, 0), stored);
}

// The last query sees every key, which matters if there are more new keys than queries.
static Expr *is_in_the_past(const Operands *it, Dims shape) {
    Dims i = index_over(shape);
    Expr *is_earlier = at_most(i.at[3], add(it->past, i.at[TOKENS]));
    if (is_true(at_most(shape.at[3], add(it->past, shape.at[TOKENS]))))
        return is_earlier;
    return either(is_earlier, equal(plus(i.at[TOKENS], 1), shape.at[TOKENS]));
}

static Tensor *masked_scores(const Call *call, const Operands *it) {
    Tensor *scores = scores_of(call, it->parts[QUERY], it->parts[KEY]);
    Dims shape = scores->shape;
    Expr *score = element(scores);
    if (it->score_bias)
        score = add(score, cast(score->type, broadcast_element(it->score_bias, shape)));
    Expr *filter = like(score, float_attribute(call, "mask_filter_value", -10000));
    if (it->padding)
        score = choose(is_unpadded(it->padding, shape), score, add(score, filter));
    if (flag_attribute(call, "unidirectional", false))
        score = choose(is_in_the_past(it, shape), score, lowest(score->type));
    return map(shape, score);
}

// ---- MultiHeadAttention

// The parts may share an input, as [batch, tokens, heads, part, features].
static Tensor *part_input(const Call *call, int part) {
    int first = input(call, QUERY)->shape.rank == 5 ? QUERY : KEY;
    if (part < first || input(call, first)->shape.rank != 5)
        return input_of_rank(call, part, 3, part == QUERY ? 3 : 4);
    Dims shape = input(call, first)->shape;
    same_extent(shape.at[3], integer(PARTS - first), "the packed axis and its parts");
    return reshape(take_index(input(call, first), 3, integer(part - first)),
                   DIMS(shape.at[0], shape.at[1], mul(shape.at[2], shape.at[4])));
}

// The one bias holds the query's, the key's and the value's. Heads that come apart have had theirs.
static Tensor *biased_heads(const Call *call, int part) {
    enum { BIAS = 3 };
    Tensor *x = part_input(call, part);
    if (x->shape.rank == 4)
        return x;
    if (optional_input(call, BIAS)) {
        Tensor *bias = input_of_rank(call, BIAS, 1, 1);
        Expr *start = times(part_input(call, QUERY)->shape.at[2], part);
        require(at_most(add(start, x->shape.at[2]), bias->shape.at[0]), "the bias is too short");
        Expr *own = broadcast_element(slice_axis(bias, 0, start, x->shape.at[2]), x->shape);
        x = map(x->shape, add(element(x), cast(x->type, own)));
    }
    return split_heads(x, size_attribute(call, "num_heads"));
}

static Tensor *build_multi_head_attention(Call *call) {
    enum { PADDING = 4, SCORE_BIAS, PAST_KEYS, PAST_VALUES, SHARED_LENGTH, BEAMS };
    if (optional_input(call, SHARED_LENGTH) || optional_input(call, BEAMS))
        unsupported("'past_sequence_length' and 'cache_indirection' are not supported; export "
                    "without a shared buffer for past and present, and compile with --kv-cache");
    Tensor *past = optional_input(call, PAST_KEYS) ? input_of_rank(call, PAST_KEYS, 4, 4) : NULL;
    Operands it = {.parts = {biased_heads(call, QUERY)},
                   .padding = optional_input(call, PADDING),
                   .score_bias = optional_input(call, SCORE_BIAS),
                   .past = past ? past->shape.at[TOKENS] : integer(0)};
    it.parts[KEY] = after_past(call, PAST_KEYS, biased_heads(call, KEY));
    it.parts[VALUE] = after_past(call, PAST_VALUES, biased_heads(call, VALUE));
    set_output(call, 1, it.parts[KEY]);
    set_output(call, 2, it.parts[VALUE]);
    Tensor *scores = masked_scores(call, &it);
    // ONNX Runtime marks the future with the lowest finite number.
    Expr *finite = maximum(element(scores), number(scores->type, -FLT_MAX));
    set_output(call, 3, map(scores->shape, cast(it.parts[QUERY]->type, finite)));
    return like_first_input(call, grouped_product(softmax_of_rows(scores), it.parts[VALUE]));
}

// ---- Attention and QAttention, which also make their queries, keys and values

enum { WEIGHTS = 1, BIASES };

// Some columns of an input. One that has a single value, or is absent, serves for all.
static Tensor *columns_of(const Call *call, int position, Expr *start, Expr *width) {
    Tensor *x = optional_input(call, position);
    if (!x || static_count(x) == 1)
        return x;
    int last = input_of_rank(call, position, 1, 2)->shape.rank - 1;
    same_extent(x->shape.at[last], input(call, WEIGHTS)->shape.at[1],
                "the numbers of parameters and of columns");
    return slice_axis(x, last, start, width);
}

static Tensor *project_floats(const Call *call, Expr *start, Expr *width) {
    Tensor *x = matmul(float_input(call, 0, 3, 3), columns_of(call, WEIGHTS, start, width));
    Tensor *bias = columns_of(call, BIASES, start, width);
    return bias ? map(x->shape, add(element(x), cast(x->type, broadcast_element(bias, x->shape))))
                : x;
}

static Tensor *project_codes(const Call *call, Expr *start, Expr *width) {
    enum { SCALE = 3, WEIGHT_SCALE, ZERO_POINT = 6, WEIGHT_ZERO_POINT };
    input(call, WEIGHT_SCALE); // which is not optional
    Tensors operands = {0};
    PUSH(operands, input_of_rank(call, 0, 3, 3));
    PUSH(operands, columns_of(call, WEIGHTS, start, width));
    PUSH(operands, input(call, SCALE));
    PUSH(operands, columns_of(call, WEIGHT_SCALE, start, width));
    PUSH(operands, optional_input(call, ZERO_POINT));
    PUSH(operands, columns_of(call, WEIGHT_ZERO_POINT, start, width));
    PUSH(operands, columns_of(call, BIASES, start, width));
    return apply_operator(call, "com.microsoft.MatMulIntegerToFloat", 1, operands);
}

// Where the two forms have their inputs. The row's variant picks one.
typedef struct {
    Tensor *(*project)(const Call *call, Expr *start, Expr *width);
    int typed; // an input of the result's type
    int padding, past, score_bias;
} InputOrder;

enum { FLOATS, CODES };
static const InputOrder orders[] = {
    [FLOATS] = {project_floats, .typed = 0, .padding = 3, .past = 4, .score_bias = 5},
    [CODES] = {project_codes, .typed = 3, .padding = 5, .past = 8},
};

static void project_heads(const Call *call, const InputOrder *order, Tensor *parts[PARTS]) {
    Expr *columns = input_of_rank(call, WEIGHTS, 2, 2)->shape.at[1];
    Exprs widths;
    if (!integer_list(call, "qkv_hidden_sizes", 0, INT32_MAX, &widths))
        for (int i = 0; i < PARTS; i++)
            PUSH(widths, divide(columns, integer(PARTS)));
    if (widths.count != PARTS)
        fail("'qkv_hidden_sizes' has %d values, but needs 3", widths.count);
    same_extent(add(widths.at[0], add(widths.at[1], widths.at[2])), columns,
                "the widths of query, key and value together, and of the weights");
    Expr *start = integer(0);
    FOR_EACH (given, widths) {
        Expr *width = as_extent(given, columns);
        parts[given_index] = split_heads(widened(order->project(call, start, width)),
                                         size_attribute(call, "num_heads"));
        start = add(start, width);
    }
}

// The past and the present are each a pair: the keys, then the values.
static Tensor *build_self_attention(Call *call) {
    if (flag_attribute(call, "do_rotary", false))
        unsupported("'do_rotary' is not supported; use RotaryEmbedding and MultiHeadAttention");
    if (int_attribute(call, "past_present_share_buffer", 0))
        unsupported("'past_present_share_buffer' is not supported; export the model without it");
    ignore_attributes(call, "rotary_embedding_dim");
    const InputOrder *order = &orders[call->row->variant];
    Type type = input(call, order->typed)->type;
    Tensor *past =
        optional_input(call, order->past) ? input_of_rank(call, order->past, 5, 5) : NULL;
    if (past)
        same_extent(past->shape.at[0], integer(2), "the past's first axis and a pair");
    Operands it = {.padding = optional_input(call, order->padding),
                   .score_bias = order->score_bias ? optional_input(call, order->score_bias) : NULL,
                   .past = past ? past->shape.at[1 + TOKENS] : integer(0)};
    project_heads(call, order, it.parts);
    Tensors present = {0};
    for (int i = KEY; i < PARTS; i++) {
        if (past) {
            Tensor *earlier = widened(take_index(past, 0, integer(i - KEY)));
            it.parts[i] = concat(OPERANDS(earlier, it.parts[i]), TOKENS);
        }
        PUSH(present, reshape(it.parts[i], dims_insert(it.parts[i]->shape, 0, integer(1))));
    }
    if (wants_output(call, 1))
        set_output(call, 1, cast_tensor(type, concat(present, 0)));
    Tensor *y = grouped_product(softmax_of_rows(masked_scores(call, &it)), it.parts[VALUE]);
    return joined_heads(cast_tensor(type, y));
}

// ---- RelativePositionBias, as in T5

// Half of the buckets hold one distance each. The rest grow, up to the longest distance.
static Tensor *buckets_by_distance(int64_t buckets, int64_t longest) {
    enum { LONGEST = 1 << 20 };
    int64_t exact = buckets / 2;
    if (exact < 1 || longest <= exact || longest > LONGEST)
        fail("'max_distance' must lie between the number of exact buckets and %d", LONGEST);
    int64_t *table = NEW_ARRAY(int64_t, longest + 1);
    for (int64_t distance = 0; distance <= longest; distance++) {
        // In float32, as PyTorch has it, since some distances lie right on a boundary.
        float part = logf((float)MAX(distance, exact) / (float)exact) /
                     (float)log((double)longest / (double)exact);
        int64_t wide = exact + (int64_t)(part * (float)(buckets - exact));
        table[distance] = distance < exact ? distance : MIN(wide, buckets - 1);
    }
    return literal(TYPE_I64, DIMS(integer(longest + 1)), table);
}

// The table's shape is [buckets, heads], but its values lie head by head.
static Tensor *build_relative_bias(Call *call) {
    Dims given = float_input(call, 0, 2, 2)->shape;
    if (!is_constant(given.at[0]))
        unsupported("the number of buckets must be known; pin it with --dim");
    Tensor *table = reshape(input(call, 0), DIMS(given.at[1], given.at[0]));
    bool looks_ahead = flag_attribute(call, "is_bidirectional", false);
    int64_t buckets = given.at[0]->lo / (looks_ahead ? 2 : 1);
    Expr *longest = size_attribute(call, "max_distance");
    Expr *queries = as_extent(scalar_input(call, 1, NULL), NULL);
    Dims shape =
        DIMS(integer(1), given.at[1], queries, as_extent(scalar_input(call, 2, NULL), NULL));
    Dims i = index_over(shape);
    Expr *back = sub(i.at[2], i.at[3]);
    Expr *distance = maximum(back, looks_ahead ? negate(back) : integer(0));
    Expr *bucket =
        load(buckets_by_distance(buckets, longest->lo), DIMS(minimum(distance, longest)));
    if (looks_ahead)
        bucket = add(bucket, choose(less(back, integer(0)), integer(buckets), integer(0)));
    return map(shape, load(table, DIMS(i.at[1], bucket)));
}

const Operator multi_head_operators[] = {
    {"com.microsoft.Attention", build_self_attention, FLOATS,
     .note = "no rotary embedding, shared buffer or mask of four axes"},
    {"com.microsoft.MultiHeadAttention", build_multi_head_attention, .note = "no shared buffer"},
    {"com.microsoft.QAttention", build_self_attention, CODES,
     .note = "no rotary embedding or shared buffer"},
    {"com.microsoft.RelativePositionBias", build_relative_bias},
    {0},
};
