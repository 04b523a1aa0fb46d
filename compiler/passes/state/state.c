// State: pairs of an input and an output that stay in the context. Where the output is the input
// with something appended, both become pieces of one buffer, and the copy of the past disappears.
#include "compiler/ir/polynomial.h"
#include "compiler/passes/passes.h"
#include "compiler/support/text.h"
#include "runtime/core/bundle_runtime.h"

#include <ctype.h>
#include <string.h>

_Static_assert((int)CACHE_PANEL == (int)STATE_PANEL, "the runtime saves and loads caches");

static int find_port(Ports ports, const char *name) {
    FOR_EACH (port, ports)
        if (same_text(port.name, name))
            return port_index;
    return -1;
}

static const char *port_names(Ports ports) {
    enum { SHOWN = 12 };
    Strings names = {0};
    FOR_EACH (port, ports)
        if (port_index <= SHOWN)
            PUSH(names, port_index < SHOWN ? port.name : "...");
    return names.count ? join(names, ", ") : "none";
}

static bool is_paired(const Graph *graph, int input, int output) {
    FOR_EACH (state, graph->states)
        if (state.input == input || state.output == output)
            return true;
    return false;
}

static void add_state(Graph *graph, int input, int output) {
    Port from = graph->inputs.at[input];
    Port to = graph->outputs.at[output];
    if (from.role != ROLE_TENSOR || to.role != ROLE_TENSOR)
        unsupported("'%s' and '%s' cannot be state: it must be a tensor of numbers, not strings, a "
                    "sequence or an optional",
                    from.name, to.name);
    bool fits =
        from.tensor->type == to.tensor->type && from.tensor->shape.rank == to.tensor->shape.rank;
    for (int axis = 0; fits && axis < from.tensor->shape.rank; axis++) {
        Expr *before = from.tensor->shape.at[axis];
        Expr *after = to.tensor->shape.at[axis];
        bool lengthens = is_variable(sub(after, before), VARIABLE_INPUT_DIM);
        fits = !is_constant(before) || !(lengthens || is_false(equal(before, after)));
    }
    if (!fits)
        fail("output '%s', %s%s, cannot become input '%s', %s%s. A length that grows must stay "
             "open: bound it with --dim DIM=0..N, and do not pin it",
             to.name, type_name(to.tensor->type), dims_text(to.tensor->shape), from.name,
             type_name(from.tensor->type), dims_text(from.tensor->shape));
    PUSH(graph->states, (State){.input = input, .output = output, .axis = -1});
}

// Either name may hold an equals sign of its own.
static void add_named_pair(Graph *graph, const char *pair) {
    for (const char *equals = strchr(pair, '='); equals; equals = strchr(equals + 1, '=')) {
        int input = find_port(graph->inputs, format("%.*s", (int)(equals - pair), pair));
        int output = find_port(graph->outputs, equals + 1);
        if (input < 0 || output < 0)
            continue;
        if (is_paired(graph, input, output))
            fail_as(FAILURE_USAGE, "--state %s: an input or an output can be in only one pair",
                    pair);
        add_state(graph, input, output);
        return;
    }
    fail_as(FAILURE_USAGE,
            "--state %s: the model has no such pair; its inputs are: %s; its outputs are: %s", pair,
            port_names(graph->inputs), port_names(graph->outputs));
}

// What is left of a cache's name without `tense`: "0_key" of both "past_key_values.0.key" and
// "present.0.key". NULL if the name is not in that tense.
static const char *cache_name(const char *name, const char *tense) {
    char *plain = (char *)format("%s", lower_case(name));
    for (char *c = plain; *c; c++)
        *c = isalnum((unsigned char)*c) ? *c : '_';
    if (!strstr(plain, tense))
        return NULL;
    return join(split(replace_all(replace_all(plain, tense, "_"), "key_values", ""), "_"), "_");
}

static void add_cache_pairs(Graph *graph) {
    Table presents = {0};
    FOR_EACH (port, graph->outputs)
        if (cache_name(port.name, "present"))
            table_set_named(&presents, cache_name(port.name, "present"), integer(port_index));
    int found = 0;
    FOR_EACH (port, graph->inputs) {
        const char *name = cache_name(port.name, "past");
        const Expr *output = name ? table_get_named(&presents, name) : NULL;
        found += output != NULL;
        if (output && !is_paired(graph, port_index, (int)output->lo))
            add_state(graph, port_index, (int)output->lo);
    }
    if (!found)
        fail("--kv-cache: no input named 'past...' has an output named 'present...'. Export the "
             "model with its cache, or name each pair with --state INPUT=OUTPUT; its inputs are: "
             "%s; its outputs are: %s",
             port_names(graph->inputs), port_names(graph->outputs));
}

static Tensors filled_pieces(const Node *concat) {
    Tensors pieces = {0};
    FOR_EACH (piece, concat->operands)
        if (!tensor_is_empty(piece))
            PUSH(pieces, piece);
    return pieces;
}

static bool is_concat(const Node *node) {
    return node && node->kind == NODE_CONCAT;
}

// The tensor of which this one is an exact copy, or else itself.
static Tensor *original_of(Tensor *tensor) {
    const Node *node = tensor->producer;
    if (is_concat(node) && filled_pieces(node).count == 1)
        return original_of(filled_pieces(node).at[0]);
    if (!node || node->kind != NODE_MAP || node->value->op != OP_LOAD)
        return tensor;
    Tensor *source = node->value->tensor;
    bool is_copy = dims_equal(source->shape, tensor->shape) &&
                   node->value == load(source, index_over(tensor->shape));
    return is_copy ? original_of(source) : tensor;
}

// A concat takes the simplest of the extents that it has required to be equal.
static bool is_piece_of(Tensor *piece, const Tensor *past) {
    const Expr *value = piece->producer->value;
    return value->op == OP_LOAD && original_of(value->tensor) == past &&
           dims_equal(value->tensor->shape, past->shape) &&
           value == load(value->tensor, index_over(piece->shape));
}

// The axis along which `present` is `past` and more, or -1.
static int appended_axis(const Tensor *past, const Tensor *present) {
    if (!is_concat(present->producer) || present->whole)
        return -1;
    Tensors pieces = filled_pieces(present->producer);
    if (pieces.count < 2 || !is_piece_of(pieces.at[0], past))
        return -1;
    for (int axis = 0; axis < past->shape.rank; axis++)
        if (pieces.at[1]->origin.at[axis] == past->shape.at[axis] &&
            is_variable(past->shape.at[axis], VARIABLE_INPUT_DIM))
            return axis;
    return -1;
}

static Expr *capacity_of(const Graph *graph, const Expr *length) {
    FOR_EACH (state, graph->states)
        if (state.capacity && state.capacity->variable->position == length->variable->position)
            return state.capacity;
    Variable capacity = *length->variable;
    capacity.name = "capacity";
    return new_variable(capacity);
}

// A decoder runs once for its prompt, and then once for each token that it generates.
static void note_single_tokens(Graph *graph, Expr *new_tokens) {
    enum { GENERATED_TOKENS = 32 };
    if (!graph->profiles.count)
        PUSH(graph->profiles, (SizeProfile){.runs = GENERATED_TOKENS});
    Exprs dims = parts_of(new_tokens, OP_VARIABLE);
    FOR_EACH (dim, dims)
        table_set(&graph->profiles.at[0].sizes, dim, like(dim, 1));
}

static void append_in_place(Graph *graph, State *state, Tensor *present) {
    Port *input = &graph->inputs.at[state->input];
    Tensor *past = input->tensor;
    Expr *length = past->shape.at[state->axis];
    if (length->lo > 0)
        fail_as(FAILURE_USAGE, "--dim %s: a cache starts empty, so its bounds must start at 0",
                length->variable->name);
    note_single_tokens(graph, sub(present->shape.at[state->axis], length));
    state->capacity = capacity_of(graph, length);
    Expr *room = times(ceil_divide(state->capacity, integer(CACHE_PANEL)), CACHE_PANEL);
    Tensor *buffer = new_tensor(past->type, dims_with(past->shape, state->axis, room));
    buffer->name = past->name;
    buffer->storage = STORAGE_STATE;
    buffer->layout.is_fixed = true;
    past->whole = present->whole = buffer;
    past->origin = present->origin = dims_filled(past->shape.rank, integer(0));

    Tensors pieces = filled_pieces(present->producer);
    present->producer->operands = (Tensors){pieces.at + 1, pieces.count - 1, pieces.count - 1};
    graph->outputs.at[state->output].tensor = graph->body->yields.at[state->output] = present;
}

static void note_equalities(const Graph *graph, Table *equalities) {
    Nodes nodes = all_nodes(graph->body);
    Exprs found = {0};
    FOR_EACH (node, nodes)
        if (node->kind == NODE_CHECK)
            collect(node->check.condition, OP_EQUAL, equalities, &found);
}

// Exporters often give a state's batch a label of its own, which only a check ties to an input's.
static int start_of(const Graph *graph, const Table *equalities, Expr *dim, Expr *next) {
    const Expr *stride = stride_of(next, dim);
    if (next != dim && stride && is_value(stride, 1))
        return START_EMPTY;
    if (is_given(graph, dim))
        return dim->variable->position;
    FOR_EACH (other, graph->dims)
        if (other != dim &&
            (table_get(equalities, equal(dim, other)) ||
             table_get(equalities, equal(other, dim))) &&
            is_given(graph, other))
            return other_index;
    return next == dim ? START_LARGEST : START_EMPTY;
}

static void choose_starts(Graph *graph) {
    Table equalities = {0};
    note_equalities(graph, &equalities);
    while (graph->dim_starts.count < graph->dims.count)
        PUSH(graph->dim_starts, START_NOT_STATE);
    FOR_EACH (state, graph->states) {
        Dims before = graph->inputs.at[state.input].tensor->shape;
        Dims after = graph->outputs.at[state.output].tensor->shape;
        for (int axis = 0; axis < before.rank; axis++) {
            if (is_constant(before.at[axis]))
                continue;
            int64_t *start = &graph->dim_starts.at[before.at[axis]->variable->position];
            if (*start == START_NOT_STATE || axis == state.axis)
                *start = axis == state.axis
                             ? START_EMPTY
                             : start_of(graph, &equalities, before.at[axis], after.at[axis]);
        }
    }
}

void keep_state(Graph *graph, Strings pairs, bool pairs_caches) {
    FOR_EACH (pair, pairs)
        add_named_pair(graph, pair);
    if (pairs_caches)
        add_cache_pairs(graph);
    for (int i = 0; i < graph->states.count; i++) {
        State *state = &graph->states.at[i];
        Tensor *past = graph->inputs.at[state->input].tensor;
        Tensor *present = original_of(graph->outputs.at[state->output].tensor);
        state->axis = appended_axis(past, present);
        if (state->axis >= 0)
            append_in_place(graph, state, present);
        past->storage = graph->outputs.at[state->output].tensor->storage = STORAGE_STATE;
    }
    if (graph->states.count)
        choose_starts(graph);
}
