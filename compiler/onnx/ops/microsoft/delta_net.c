// The gated delta network of Qwen3.5 and its kin: linear attention, with its gates fused in.
#include "compiler/onnx/ops/microsoft/microsoft.h"
#include "compiler/onnx/ops/nn/linear_attention.h"

static Tensor *build_gates(Call *call) {
    enum { BIAS = 1, SCALE, RATE };
    Tensor *x = float_input(call, 0, 1, MAX_RANK);
    Expr *steps = softplus(element(plus_input(call, BIAS, x)));
    if (optional_input(call, RATE)) {
        Tensor *rate = float_input(call, RATE, 1, MAX_RANK);
        set_output(call, 1, map(rate->shape, cast(rate->type, sigmoid(element(widened(rate))))));
    }
    Expr *scale = cast(steps->type, broadcast_element(input(call, SCALE), x->shape));
    return map(x->shape, cast(x->type, mul(scale, steps)));
}

// ---- GatedDeltaNet

enum { QUERY, KEY, VALUE, OFFSETS, DECAY, RATE, STATE, GATE_SCALE, GATE_BIAS };

// An input starts with the axes [batch, tokens], or with one axis for both.
typedef struct {
    Dims given, split;
} Tokens;

static Tokens read_tokens(const Call *call) {
    int features = optional_input(call, KEY) ? 2 : 1;
    Dims shape = float_input(call, QUERY, features + 1, features + 2)->shape;
    Dims given = dims_slice(shape, 0, shape.rank - features);
    if (given.rank == 2)
        return (Tokens){given, given};
    Expr *batch = input_of_rank(call, STATE, 4, 4)->shape.at[0];
    return (Tokens){given, DIMS(batch, as_extent(divide(given.at[0], batch), given.at[0]))};
}

// From [tokens..., heads, features], whose last axis may be left out if it is 1.
static Tensor *as_heads(Tensor *x, const Tokens *tokens) {
    Dims rest = dims_from(x->shape, tokens->given.rank);
    if (rest.rank == 1)
        dims_push(&rest, integer(1));
    if (rest.rank != 2)
        fail("an input of shape %s has no axis of heads", dims_text(x->shape));
    return move_axis(reshape(widened(x), dims_join(tokens->split, rest)), 2, HEADS);
}

static Tensor *heads_at(const Call *call, int position, const Tokens *tokens) {
    return as_heads(float_input(call, position, tokens->given.rank + 1, MAX_RANK), tokens);
}

// The first input may hold queries, keys and values. The state's shape then tells their sizes.
static Stream read_parts(const Call *call, const Tokens *tokens) {
    Tensor *parts[VALUE + 1];
    Expr *start = integer(0);
    for (int i = QUERY; i <= VALUE; i++) {
        if (optional_input(call, KEY)) {
            parts[i] = heads_at(call, i, tokens);
            continue;
        }
        Dims state = input_of_rank(call, STATE, 4, 4)->shape;
        int last = tokens->given.rank;
        Expr *width = input(call, QUERY)->shape.at[last];
        Expr *values = mul(state.at[1], state.at[2]);
        Expr *heads = as_extent(divide(sub(width, values), times(state.at[3], 2)), width);
        same_extent(add(times(mul(heads, state.at[3]), 2), values), width,
                    "the widths of query, key and value together, and of the input");
        Dims own = i == VALUE ? dims_slice(state, 1, 3) : DIMS(heads, state.at[3]);
        Tensor *part = slice_axis(input(call, QUERY), last, start, element_count(own));
        parts[i] = as_heads(reshape(part, dims_join(tokens->given, own)), tokens);
        start = add(start, element_count(own));
    }
    return (Stream){parts[QUERY], parts[KEY], parts[VALUE]};
}

static Tensor *of_unit_length(Tensor *x) {
    Tensor *sums = reduce_axes(OP_ADD, x->shape, axis_range(FEATURES, FEATURES + 1, 4),
                               mul(element(x), element(x)));
    Expr *length = unary(OP_SQRT, add(element(sums), number(x->type, 1e-12)));
    Tensor *inverse = map(sums->shape, divide(like(length, 1), length));
    return map(x->shape, mul(element(x), broadcast_element(inverse, x->shape)));
}

// A parameter for each head, or for each of its features.
static Expr *gate_parameter(const Call *call, int position, const Tensor *gate) {
    Expr *heads = gate->shape.at[HEADS];
    Expr *each = as_extent(divide(element_count(input(call, position)->shape), heads), NULL);
    Tensor *laid_out = reshape(input(call, position), DIMS(heads, integer(1), each));
    return cast(gate->type, broadcast_element(laid_out, gate->shape));
}

static Tensor *activated_decay(const Call *call, Tensor *gate) {
    enum { NONE, SOFTPLUS, QWEN, SIGMOID };
    int activation =
        choice_attribute(call, "gate_activation",
                         (const char *[]){"none", "softplus", "qwen", "sigmoid", "kda", NULL});
    Expr *bound = number(gate->type, float_attribute(call, "gate_lower_bound", -5));
    if (activation == NONE)
        return gate;
    Expr *scale = unary(OP_EXP, gate_parameter(call, GATE_SCALE, gate));
    Expr *x = add(element(gate), gate_parameter(call, GATE_BIAS, gate));
    if (activation < SIGMOID)
        return map(gate->shape, negate(mul(scale, softplus(x))));
    return map(gate->shape, mul(bound, sigmoid(mul(scale, x))));
}

// Its state has the value's features before the key's.
static Tensor *build_delta_net(Call *call) {
    if (optional_input(call, OFFSETS) || int_attribute(call, "state_update_capacity", 0))
        unsupported("'cu_seqlens' and 'state_update_capacity' are not supported; build the model "
                    "without paged attention and with state_update_capacity=0");
    Tokens tokens = read_tokens(call);
    Stream stream = read_parts(call, &tokens);
    if (flag_attribute(call, "qk_l2_norm", false)) {
        stream.query = of_unit_length(stream.query);
        stream.key = of_unit_length(stream.key);
    }
    UpdateRule rule = update_rule_attribute(call);
    ignore_attributes(call,
                      "gate_activation gate_lower_bound beta_activation"); // under other rules
    if (rule.decays)
        stream.decay = activated_decay(call, heads_at(call, DECAY, &tokens));
    if (rule.corrects) {
        stream.rate = heads_at(call, RATE, &tokens);
        if (choice_attribute(call, "beta_activation", (const char *[]){"none", "sigmoid", NULL}))
            stream.rate = map(stream.rate->shape, sigmoid(element(stream.rate)));
    }
    Tensor *state =
        optional_input(call, STATE) ? move_axis(input_of_rank(call, STATE, 4, 4), 3, 2) : NULL;
    Tensor *y = move_axis(absorb_stream(call, stream, &state), HEADS, 2);
    set_output(call, 1, cast_tensor(TYPE_F32, move_axis(state, 3, 2)));
    return reshape(cast_tensor(input(call, QUERY)->type, y),
                   dims_join(tokens.given, dims_from(y->shape, 2)));
}

const Operator delta_net_operators[] = {
    {"com.microsoft.GatedDeltaNet", build_delta_net, .note = "no ragged batch or state updates"},
    {"com.microsoft.LinearAttentionGate", build_gates},
    {0},
};
