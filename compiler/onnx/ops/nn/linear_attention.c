// Linear attention, and the convolution with a state that prepares its inputs. ONNX Runtime's own
// domain has both too, with a few more attributes.
#include "compiler/onnx/ops/nn/linear_attention.h"

static Tensor *token_of(Tensor *x, Expr *position) {
    return slice_axis(x, TOKENS, position, integer(1));
}

static Tensor *column_of(Tensor *x, Expr *position) {
    return move_axis(token_of(x, position), FEATURES, TOKENS);
}

static Trip absorb_token(void *context, Expr *position, Tensors carried) {
    const Stream *stream = context;
    Tensor *state = carried.at[0];
    Dims shape = state->shape;
    if (stream->decay)
        state = map(shape, mul(element(state),
                               broadcast_element(column_of(stream->decay, position), shape)));
    Expr *news = broadcast_element(token_of(stream->value, position), shape);
    if (stream->rate) {
        Tensor *recalled = grouped_product(token_of(stream->key, position), state);
        news = mul(sub(news, broadcast_element(recalled, shape)),
                   broadcast_element(token_of(stream->rate, position), shape));
    }
    Expr *key = broadcast_element(column_of(stream->key, position), shape);
    state = map(shape, multiply_add(key, news, element(state)));
    Tensor *answer = grouped_product(token_of(stream->query, position), state);
    Trip trip = {0};
    PUSH(trip.next, state);
    PUSH(trip.stacked, take_index(answer, TOKENS, integer(0)));
    if (stream->history)
        PUSH(trip.stacked, state);
    return trip;
}

UpdateRule update_rule_attribute(const Call *call) {
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    int rule = choice_attribute(call, "update_rule",
                                (const char *[]){"gated_delta", "gated", "delta", "linear", NULL});
    return (UpdateRule){rule == GATED_DELTA || rule == GATED, rule == GATED_DELTA || rule == DELTA};
}

// Repeats each head of `x` until there are at least as many as the value has.
static Tensor *like_value(Tensor *x, const Tensor *value) {
    same_extent(x->shape.at[TOKENS], value->shape.at[TOKENS], "the numbers of tokens");
    Expr *own = x->shape.at[HEADS];
    Dims shape = dims_with(x->shape, HEADS, maximum(own, value->shape.at[HEADS]));
    Expr *group = divide(shape.at[HEADS], own);
    require(equal(mul(group, own), shape.at[HEADS]), "%s value heads cannot share %s others",
            expr_text(shape.at[HEADS]), expr_text(own));
    Dims i = index_over(shape);
    return map(shape, cast(value->type, load(x, dims_with(i, HEADS, divide(i.at[HEADS], group)))));
}

Tensor *absorb_stream(const Call *call, Stream stream, Tensor **state) {
    ignore_attributes(call, "chunk_size"); // a hint for another algorithm
    Tensor *value = stream.value = widened(stream.value);
    if (!is_float(value->type))
        fail("the values must be floats, not %s", type_name(value->type));
    stream.query = like_value(stream.query, value);
    stream.key = like_value(stream.key, value);
    stream.rate = stream.rate ? like_value(stream.rate, value) : NULL;
    if (stream.decay) {
        Tensor *logarithm = like_value(stream.decay, value);
        stream.decay = map(logarithm->shape, unary(OP_EXP, element(logarithm)));
    }
    Dims shape = dims_with(value->shape, TOKENS, stream.key->shape.at[FEATURES]);
    Tensors initial = {0};
    PUSH(initial, map(shape, *state ? cast(value->type, broadcast_element(*state, shape))
                                    : number(value->type, 0)));
    Tensors results =
        build_loop(stream.query->shape.at[TOKENS], NULL, initial, absorb_token, &stream);
    *state = results.at[0];
    if (stream.history)
        *stream.history = move_axis(results.at[2], 0, 1);
    return scaled(call, move_axis(results.at[1], 0, TOKENS), stream.key->shape.at[FEATURES]);
}

static void refuse_state_window(const Call *call) {
    if (int_attribute(call, "state_window", 0))
        unsupported("'state_window' is not supported; build the model with state_window=0");
}

// The keys are as long as the queries, which tells how many heads they have.
static Tensor *build_linear_attention(Call *call) {
    enum { KEY = 1, VALUE, PAST, DECAY, RATE };
    refuse_state_window(call);
    UpdateRule rule = update_rule_attribute(call);
    Stream stream = {.query = heads_input(call, 0, "q_num_heads")};
    stream.key = input_of_rank(call, KEY, 3, 4);
    if (stream.key->shape.rank == 3) {
        Expr *heads = divide(stream.key->shape.at[2], stream.query->shape.at[FEATURES]);
        stream.key = split_heads(stream.key, as_extent(heads, NULL));
    }
    const char *value_heads =
        int_attribute(call, "v_num_heads", 0) ? "v_num_heads" : "kv_num_heads";
    stream.value = heads_input(call, VALUE, value_heads);
    ignore_input(call, DECAY); // under a rule that has no use for them
    ignore_input(call, RATE);
    if (rule.decays)
        stream.decay = heads_input(call, DECAY, value_heads);
    if (rule.corrects) {
        Tensor *rate = move_axis(input_of_rank(call, RATE, 3, 3), 2, HEADS);
        stream.rate = reshape(rate, dims_insert(rate->shape, FEATURES, integer(1)));
    }
    Tensor *state = optional_input(call, PAST);
    Type type = (state ? state : input(call, 0))->type;
    Tensor *history = NULL;
    stream.history = call->opset >= 29 && wants_output(call, 2) ? &history : NULL;
    Tensor *answers = absorb_stream(call, stream, &state);
    if (history)
        set_output(call, 2, cast_tensor(type, history));
    set_output(call, 1, cast_tensor(type, state));
    return like_first_input(call, answers);
}

// ---- CausalConvWithState

// Convolves each channel of `x`, [batch, channels, tokens], and replaces its past, which may be
// NULL.
static Tensor *convolve_causally(const Call *call, Tensor *x, Tensor **past) {
    Dims taps = dims_from(input_of_rank(call, 1, 3, 3)->shape, 2);
    require(less(integer(0), taps.at[0]), "the kernel is empty");
    Tensor *weights = widened(reshape(input(call, 1), DIMS(x->shape.at[1], taps.at[0])));
    Expr *step = find_attribute(call, "dilation") ? size_attribute(call, "dilation") : integer(1);
    Dims kept = dims_with(x->shape, 2, mul(maximum(plus(taps.at[0], -1), integer(0)), step));
    Tensors parts = {0};
    PUSH(parts, map(kept, *past ? broadcast_element(*past, kept) : number(x->type, 0)));
    PUSH(parts, x);
    Tensor *history = concat(parts, 2);
    *past = slice_axis(history, 2, x->shape.at[2], kept.at[2]);

    Dims i = index_over(x->shape);
    Expr *tap = reduction_over(taps).at[0];
    Expr *sample = load(widened(history), dims_with(i, 2, add(i.at[2], mul(tap, step))));
    Expr *y =
        element(reduce(OP_ADD, x->shape, taps, mul(sample, load(weights, DIMS(i.at[1], tap)))));
    if (optional_input(call, 2))
        y = add(y, cast(y->type, element_along(input(call, 2), x->shape, 1)));
    if (choice_attribute(call, "activation", (const char *[]){"none", "silu", "swish", NULL}))
        y = mul(y, sigmoid(y));
    return map(x->shape, cast(x->type, y));
}

// From [batch, tokens, channels...].
static Tensor *channels_first(Tensor *x) {
    Dims shape = DIMS(x->shape.at[0], x->shape.at[1], element_count(dims_from(x->shape, 2)));
    return move_axis(reshape(x, shape), 2, 1);
}

static Tensor *channels_last(Tensor *x, Dims channels) {
    return reshape(move_axis(x, 1, 2), dims_join(DIMS(x->shape.at[0], x->shape.at[2]), channels));
}

// These attributes are accepted only with the values that they have by default.
static void refuse_extensions(const Call *call) {
    static const struct {
        const char *name;
        int value;
    } defaults[] = {{"ndim", 1},         {"input_channel_offset", 0}, {"input_channels", 0},
                    {"state_length", 0}, {"state_channels_last", -1}, {"state_update_capacity", 0}};
    refuse_state_window(call);
    for (int i = 0; i < COUNT_OF(defaults); i++)
        if (int_attribute(call, defaults[i].name, defaults[i].value) != defaults[i].value)
            unsupported("'%s' must be %d; build the model for the CPU provider", defaults[i].name,
                        defaults[i].value);
}

static Tensor *build_causal_conv(Call *call) {
    enum { PAST = 3 };
    refuse_extensions(call);
    bool is_last = flag_attribute(call, "channels_last", false);
    Tensor *x = input_of_rank(call, 0, 3, is_last ? MAX_RANK : 3);
    Dims channels = dims_from(x->shape, 2);
    Tensor *past = optional_input(call, PAST);
    if (past && is_last)
        past = channels_first(input_of_rank(call, PAST, 3, MAX_RANK));
    Tensor *y = convolve_causally(call, is_last ? channels_first(x) : x, &past);
    set_output(call, 1, is_last ? channels_last(past, channels) : past);
    return is_last ? channels_last(y, channels) : y;
}

const Operator linear_attention_operators[] = {
    {"CausalConvWithState", build_causal_conv},
    {"LinearAttention", build_linear_attention},
    {"com.microsoft.CausalConvWithState", build_causal_conv, .note = "no window of states"},
    {"com.microsoft.LinearAttention", build_linear_attention, .note = "no window of states"},
    {0},
};
