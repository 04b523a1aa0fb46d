// RNN, GRU and LSTM. One product before the loop applies the weights to the inputs of all steps,
// which leaves each step a product with the hidden state, and formulas for the gates.
#include "compiler/onnx/ops/quant/quantize.h"

#include <math.h>

enum { IN_X, IN_W, IN_R, IN_B, IN_LENGTHS, IN_FIRST_STATE, IN_PEEPHOLES = 7, IN_SCALES };
enum { MOST_ACTIVATIONS = 3 };

// ---- Activations

// X(name, how many of alpha and beta it takes, their defaults, formula)
#define ACTIVATIONS(X)                                                                             \
    X(affine, 2, 1, 0, multiply_add(x, alpha, beta))                                               \
    X(elu, 1, 1, 0, elu(x, alpha, like(x, 1)))                                                     \
    X(hardsigmoid, 2, 0.2, 0.5, hard_sigmoid(x, alpha, beta))                                      \
    X(leakyrelu, 1, 0.01, 0, choose(less(x, like(x, 0)), mul(x, alpha), x))                        \
    X(relu, 0, 0, 0, maximum(x, like(x, 0)))                                                       \
    X(scaledtanh, 2, 1, 1, mul(alpha, unary(OP_TANH, mul(x, beta))))                               \
    X(sigmoid, 0, 0, 0, sigmoid(x))                                                                \
    X(softplus, 0, 0, 0, softplus(x))                                                              \
    X(softsign, 0, 0, 0, divide(x, plus(unary(OP_ABS, x), 1)))                                     \
    X(tanh, 0, 0, 0, unary(OP_TANH, x))                                                            \
    X(thresholdedrelu, 1, 1, 0, choose(less(alpha, x), x, like(x, 0)))

typedef struct {
    const char *name;
    int parameter_count;
    double alpha, beta;
} Activation;

static Activation find_activation(const char *name) {
#define X(id, count, alpha, beta, formula) {#id, count, alpha, beta},
    static const Activation known[] = {ACTIVATIONS(X)};
#undef X
    for (int i = 0; i < COUNT_OF(known); i++)
        if (same_text(known[i].name, lower_case(name)))
            return known[i];
    fail("'%s' is not a known activation", name);
}

static Expr *activate(Activation activation, Expr *x) {
    Expr *alpha = like(x, activation.alpha);
    Expr *beta = like(x, activation.beta);
#define X(id, count, default_alpha, default_beta, formula)                                         \
    if (same_text(activation.name, #id))                                                           \
        return formula;
    ACTIVATIONS(X)
#undef X
    return x;
}

// Each function takes the next alpha and beta, if it has a use for them.
static Activation *read_activations(const Call *call, const char *const *defaults, int each,
                                    int directions) {
    Strings names = strings_attribute(call, "activations");
    if (names.count && names.count < each * directions)
        fail("%d activations are needed, but %d are given", each * directions, names.count);
    Reals alphas = floats_attribute(call, "activation_alpha");
    Reals betas = floats_attribute(call, "activation_beta");
    Activation *all = NEW_ARRAY(Activation, each * directions);
    for (int i = 0, alpha = 0, beta = 0; i < each * directions; i++) {
        all[i] = find_activation(names.count ? names.at[i] : defaults[i % each]);
        if (all[i].parameter_count > 0 && alpha < alphas.count)
            all[i].alpha = alphas.at[alpha++];
        if (all[i].parameter_count > 1 && beta < betas.count)
            all[i].beta = betas.at[beta++];
    }
    return all;
}

// ---- Cells

// One direction of a layer. Gates lie side by side along the last axis of each tensor.
typedef struct Pass {
    const Call *call;
    const struct Cell *cell;
    const Activation *activations;
    bool is_reversed;
    Dims state;        // [batch, hidden]
    Tensor *projected; // [steps, batch, gates * hidden], with the biases that can be added early
    Tensor *weights;   // [hidden, gates * hidden]
    Tensor *bias;      // [2 * gates * hidden]: for the inputs, then for the state
    Tensor *peepholes, *lengths; // NULL if absent
    Expr *time;
} Pass;

// The next states at `index_over(pass->state)`, the hidden one first.
typedef Exprs CellFormula(const Pass *pass, Tensors states);

typedef struct Cell {
    int gates, states, activation_count;
    const char *activations[MOST_ACTIVATIONS];
    CellFormula *formula;
    bool is_quantized; // its weights are transposed codes, and its data are quantised for them
} Cell;

// One gate's element of a tensor whose last axes are [batch, gates * hidden], or just the latter.
static Expr *gate(const Pass *pass, Tensor *tensor, int which) {
    Dims i = index_over(pass->state);
    Dims at = DIMS(pass->time, i.at[0], add(times(pass->state.at[1], which), i.at[1]));
    return load(tensor, dims_from(at, at.rank - tensor->shape.rank));
}

static Tensor *multiply(const Pass *pass, Tensor *x, Tensor *weights) {
    return matmul(pass->cell->is_quantized ? dequantized(quantize_dynamically(pass->call, x)) : x,
                  weights);
}

static Expr *gate_input(const Pass *pass, Tensor *recurred, int which) {
    return add(gate(pass, pass->projected, which), gate(pass, recurred, which));
}

static Expr *fire(const Pass *pass, int activation, Expr *x) {
    double clip = float_attribute(pass->call, "clip", INFINITY);
    return activate(pass->activations[activation], clamp(x, like(x, -clip), like(x, clip)));
}

static Exprs simple_cell(const Pass *pass, Tensors states) {
    Exprs next = {0};
    PUSH(next, fire(pass, 0, gate_input(pass, multiply(pass, states.at[0], pass->weights), 0)));
    return next;
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE, GRU_GATES };

static bool resets_after_product(const Call *call) {
    return int_attribute(call, "linear_before_reset", 0);
}

// What a GRU's next state is made of, besides its last.
typedef struct {
    Expr *update, *recalled;
} GruTerms;

static GruTerms reset_product(const Pass *pass, Tensor *hidden) {
    Tensor *recurred = multiply(pass, hidden, pass->weights);
    Expr *whole =
        add(gate(pass, recurred, GRU_CANDIDATE), gate(pass, pass->bias, GRU_GATES + GRU_CANDIDATE));
    return (GruTerms){fire(pass, 0, gate_input(pass, recurred, GRU_UPDATE)),
                      mul(fire(pass, 0, gate_input(pass, recurred, GRU_RESET)), whole)};
}

// This takes two products in turn. The first has an axis for its two gates, so that its epilogue
// can fire both and reset the state.
static GruTerms reset_state(const Pass *pass, Tensor *hidden) {
    Expr *size = pass->state.at[1];
    Tensor *matrices =
        move_axis(reshape(pass->weights, DIMS(size, integer(GRU_GATES), size)), 1, 0);
    Tensor *recurred =
        multiply(pass, hidden, slice_axis(matrices, 0, integer(0), integer(GRU_CANDIDATE)));
    Dims i = index_over(recurred->shape);
    Expr *given =
        load(pass->projected, DIMS(pass->time, i.at[1], add(mul(i.at[0], size), i.at[2])));
    Expr *scale =
        choose(equal(i.at[0], integer(GRU_RESET)), load(hidden, dims_from(i, 1)), like(given, 1));
    Tensor *gates = map(recurred->shape, mul(fire(pass, 0, add(given, element(recurred))), scale));
    return (GruTerms){element(take_index(gates, 0, integer(GRU_UPDATE))),
                      element(multiply(pass, take_index(gates, 0, integer(GRU_RESET)),
                                       take_index(matrices, 0, integer(GRU_CANDIDATE))))};
}

static Exprs gru_cell(const Pass *pass, Tensors states) {
    Tensor *hidden = states.at[0];
    GruTerms it = (resets_after_product(pass->call) ? reset_product : reset_state)(pass, hidden);
    Expr *candidate = fire(pass, 1, add(gate(pass, pass->projected, GRU_CANDIDATE), it.recalled));
    Exprs next = {0};
    PUSH(next, multiply_add(it.update, element(hidden),
                            mul(sub(like(it.update, 1), it.update), candidate)));
    return next;
}

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE, LSTM_GATES };

static Expr *lstm_gate(const Pass *pass, Tensor *recurred, int which, Expr *memory) {
    Expr *x = gate_input(pass, recurred, which);
    return fire(pass, 0,
                pass->peepholes ? multiply_add(gate(pass, pass->peepholes, which), memory, x) : x);
}

static Exprs lstm_cell(const Pass *pass, Tensors states) {
    Tensor *recurred = multiply(pass, states.at[0], pass->weights);
    Expr *memory = element(states.at[1]);
    Expr *admitted = lstm_gate(pass, recurred, LSTM_INPUT, memory);
    Expr *kept = flag_attribute(pass->call, "input_forget", false)
                     ? sub(like(admitted, 1), admitted)
                     : lstm_gate(pass, recurred, LSTM_FORGET, memory);
    Expr *candidate = fire(pass, 1, gate_input(pass, recurred, LSTM_CANDIDATE));
    memory = element(map(pass->state, multiply_add(kept, memory, mul(admitted, candidate))));
    Exprs next = {0};
    PUSH(next, mul(lstm_gate(pass, recurred, LSTM_OUTPUT, memory),
                   activate(pass->activations[2], memory)));
    PUSH(next, memory);
    return next;
}

enum { CELL_SIMPLE, CELL_GRU, CELL_LSTM, CELL_QUANTIZED_LSTM };

static const Cell cells[] = {
    [CELL_SIMPLE] = {1, 1, 1, {"Tanh"}, simple_cell},
    [CELL_GRU] = {GRU_GATES, 1, 2, {"Sigmoid", "Tanh"}, gru_cell},
    [CELL_LSTM] = {LSTM_GATES, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell},
    [CELL_QUANTIZED_LSTM] = {LSTM_GATES, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell, true},
};

// ---- Layers

// Past its own length, an item of the batch keeps its states.
static Trip take_step(void *context, Expr *iteration, Tensors states) {
    Pass *pass = context;
    Expr *last = plus(pass->projected->shape.at[0], -1);
    pass->time = pass->is_reversed ? sub(last, iteration) : iteration;
    Expr *item = index_over(pass->state).at[0];
    Expr *is_active =
        pass->lengths ? less(pass->time, load(pass->lengths, DIMS(item))) : boolean(true);
    Exprs next = pass->cell->formula(pass, states);
    Trip trip = {0};
    FOR_EACH (state, states)
        PUSH(trip.next, map(pass->state, choose(is_active, next.at[state_index], element(state))));
    ASSERT(trip.next.at);
    if (wants_output(pass->call, 0))
        PUSH(trip.stacked, trip.next.at[0]);
    return trip;
}

static bool is_batch_first(const Call *call) {
    return flag_attribute(call, "layout", false);
}

// One direction's part of an input whose shape, without that axis, must be `shape`. Zeros if
// absent.
static Tensor *directed_input(const Call *call, int position, int direction, int directions,
                              Dims shape) {
    Type type = input(call, IN_X)->type;
    if (position > IN_R && !optional_input(call, position))
        return map(shape, number(type_carrier(type), 0));
    Tensor *given = input_of_rank(call, position, shape.rank + 1, shape.rank + 1);
    bool is_state = position >= IN_FIRST_STATE && position < IN_PEEPHOLES;
    int axis = is_state && is_batch_first(call);
    Dims needed = dims_insert(shape, axis, integer(directions));
    if (given->type != type)
        fail("input %d is %s, but input 0 is %s", position, type_name(given->type),
             type_name(type));
    for (int a = 0; a < needed.rank; a++)
        require(equal(given->shape.at[a], needed.at[a]), "input %d has shape %s, but needs %s",
                position, dims_text(given->shape), dims_text(needed));
    Dims at = dims_insert(index_over(shape), axis, integer(direction));
    return map(shape, cast(type_carrier(type), load(given, at)));
}

static Expr *depth_of(const Call *call, const Cell *cell, int position) {
    return input_of_rank(call, position, 3, 3)->shape.at[cell->is_quantized ? 1 : 2];
}

// A scale or zero point is one for each direction, or for each of its columns too.
static Tensor *weight_parameter(const Call *call, int position) {
    Tensor *given = input_of_rank(call, position, 1, 2);
    Expr *columns = given->shape.rank == 2 ? given->shape.at[1] : integer(1);
    return reshape(given, DIMS(given->shape.at[0], integer(1), columns));
}

// One direction's [gates * hidden, depth].
static Tensor *directed_weights(const Pass *pass, int position, int direction, int directions,
                                Dims shape) {
    const Call *call = pass->call;
    if (!pass->cell->is_quantized)
        return directed_input(call, position, direction, directions, shape);
    int scale = IN_SCALES + 2 * (position - IN_W);
    Quantized all = {input(call, position), weight_parameter(call, scale),
                     weight_parameter(call, scale + 1)};
    expect_shape(all.codes, DIMS(integer(directions), shape.at[1], shape.at[0]), "weights");
    return move_axis(take_index(dequantized(all), 0, integer(direction)), 0, 1);
}

static Tensor *project_inputs(const Pass *pass, Tensor *x, Tensor *weights) {
    Expr *width = weights->shape.at[0];
    Expr *column = axis_variable(0, width);
    Expr *is_early = pass->cell == &cells[CELL_GRU] && resets_after_product(pass->call)
                         ? less(column, times(pass->state.at[1], GRU_CANDIDATE))
                         : boolean(true);
    Tensor *bias = map(DIMS(width), add(load(pass->bias, DIMS(column)),
                                        load_if(is_early, pass->bias, DIMS(add(width, column)))));
    Tensor *product = multiply(pass, x, move_axis(weights, 0, 1));
    return map(product->shape, add(element(product), element_along(bias, product->shape, 2)));
}

// Returns the last states, then the hidden state of every step if that is wanted.
static Tensors run_pass(Pass pass, Tensor *x, int direction, int directions) {
    const Call *call = pass.call;
    Expr *hidden = pass.state.at[1];
    Expr *width = times(hidden, pass.cell->gates);
    pass.weights =
        move_axis(directed_weights(&pass, IN_R, direction, directions, DIMS(width, hidden)), 0, 1);
    pass.bias = directed_input(call, IN_B, direction, directions, DIMS(times(width, 2)));
    if (optional_input(call, IN_PEEPHOLES))
        pass.peepholes = directed_input(call, IN_PEEPHOLES, direction, directions,
                                        DIMS(times(hidden, LSTM_CANDIDATE)));
    Tensor *weights = directed_weights(&pass, IN_W, direction, directions,
                                       DIMS(width, depth_of(call, pass.cell, IN_W)));
    pass.projected = project_inputs(&pass, x, weights);
    Tensors initial = {0};
    for (int i = 0; i < pass.cell->states; i++)
        PUSH(initial, directed_input(call, IN_FIRST_STATE + i, direction, directions, pass.state));
    return build_loop(x->shape.at[0], NULL, initial, take_step, &pass);
}

static Tensor *checked_lengths(const Call *call, Expr *steps, Expr *batch) {
    if (!optional_input(call, IN_LENGTHS))
        return NULL;
    Tensor *lengths = cast_tensor(TYPE_I64, reshape(input(call, IN_LENGTHS), DIMS(batch)));
    require_all_eventually(DIMS(batch),
                           within(load(lengths, reduction_over(DIMS(batch))), plus(steps, 1)),
                           boolean(true), "a sequence length is negative or longer than the input");
    return lengths;
}

// The specification leaves the last state of an item of length 0 open. ONNX Runtime gives zeros.
static Tensor *last_state(Tensor *state, Tensor *lengths) {
    Dims i = index_over(state->shape);
    Expr *has_steps = lengths ? cast(TYPE_BOOL, load(lengths, DIMS(i.at[0]))) : boolean(true);
    return map(state->shape, load_if(has_steps, state, i));
}

// The hidden states in the order of time, with zeros past each item's length.
static Tensor *all_states(const Pass *pass, Tensor *stack) {
    stack = pass->is_reversed ? reverse_axis(stack, 0) : stack;
    if (!pass->lengths)
        return stack;
    Dims i = index_over(stack->shape);
    Expr *is_active = less(i.at[0], load(pass->lengths, DIMS(i.at[1])));
    return map(stack->shape, choose(is_active, element(stack), number(stack->type, 0)));
}

// Joins the directions' results along a new axis before the batch, and puts them in the layout.
static void give_output(Call *call, int position, Tensors directions) {
    ASSERT(directions.at);
    int axis = directions.at[0]->shape.rank - 2;
    FOR_EACH (result, directions)
        directions.at[result_index] = reshape(result, dims_insert(result->shape, axis, integer(1)));
    Tensor *joined = cast_tensor(input(call, IN_X)->type, concat(directions, axis));
    set_output(call, position, is_batch_first(call) ? move_axis(joined, axis + 1, 0) : joined);
}

static Tensor *build_recurrent(Call *call) {
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    const Cell *cell = &cells[call->row->variant];
    int way = choice_attribute(call, "direction",
                               (const char *[]){"forward", "reverse", "bidirectional", NULL});
    int directions = way == BIDIRECTIONAL ? 2 : 1;
    Tensor *x = move_axis(input_of_rank(call, IN_X, 3, 3), is_batch_first(call), 0);
    if (!is_float(x->type))
        fail("the input must be floats, not %s", type_name(x->type));
    Expr *hidden = depth_of(call, cell, IN_R);
    if (find_attribute(call, "hidden_size"))
        hidden = same_extent(hidden, integer(int_attribute(call, "hidden_size", 0)),
                             "the weights' size and 'hidden_size'");
    Pass pass = {call, cell, .state = DIMS(x->shape.at[1], hidden),
                 .lengths = checked_lengths(call, x->shape.at[0], x->shape.at[1])};
    pass.activations =
        read_activations(call, cell->activations, cell->activation_count, directions);
    Tensors outputs[3] = {0};
    for (int direction = 0; direction < directions; direction++) {
        pass.is_reversed = way == REVERSE || direction == 1;
        Tensors results = run_pass(pass, x, direction, directions);
        for (int i = 0; i < cell->states; i++)
            PUSH(outputs[1 + i], last_state(results.at[i], pass.lengths));
        if (wants_output(call, 0))
            PUSH(outputs[0], all_states(&pass, LAST(results)));
        pass.activations += cell->activation_count;
    }
    for (int i = 0; i <= cell->states; i++)
        if (wants_output(call, i))
            give_output(call, i, outputs[i]);
    return NULL;
}

const Operator recurrent_operators[] = {
    {"GRU", build_recurrent, CELL_GRU},
    {"LSTM", build_recurrent, CELL_LSTM},
    {"RNN", build_recurrent, CELL_SIMPLE},
    {"com.microsoft.DynamicQuantizeLSTM", build_recurrent, CELL_QUANTIZED_LSTM},
    {0},
};
