// Branches and loops.
#include "compiler/onnx/lower/flow.h"
#include "compiler/onnx/ops/common.h"

static Tensor *set_outputs(Call *call, Values results) {
    FOR_EACH (result, results)
        set_output_value(call, result_index, result);
    return NULL;
}

static Tensor *expect_tensor(const Value *value) {
    if (value->sequence || value->present)
        fail("an output of the body must be a tensor, not %s",
             value->present ? "an optional" : "a sequence");
    return value->tensor;
}

static Tensor *expect_numbers(const Value *value) {
    if (value->slab)
        unsupported("strings are not supported as this output of the body");
    return expect_tensor(value);
}

static Expr *expect_type(Type type, Expr *value, const char *what) {
    if (value->type != type)
        fail("%s must be %s, not %s", what, type_name(type), type_name(value->type));
    return value;
}

// ---- If

typedef struct {
    const Call *call;
    bool holds;
    Values *results;
} Side;

static void lower_side(void *context) {
    const Side *side = context;
    *side->results =
        lower_graph_attribute(side->call, side->holds ? "then_branch" : "else_branch", (Values){0});
    if (side->results->count != side->call->outputs.count)
        fail("a branch has %d outputs, but the node has %d", side->results->count,
             side->call->outputs.count);
}

static Values lower_one_side(const Call *call, Expr *condition) {
    Values results;
    lower_side(&(Side){call, decide(condition), &results});
    return results;
}

static Values lower_both_sides(const Call *call, Expr *condition) {
    Branch branches[2];
    open_branches(condition, branches);
    for (int i = 0; i < 2; i++)
        attempt_in_branch(&branches[i], lower_side, &(Side){call, i == 0, &branches[i].results});
    const Branch *survivor = sole_survivor(branches);
    if (survivor)
        return survivor->results;
    FOR_EACH (result, branches[0].results)
        if (differ_in_rank(result, branches[1].results.at[result_index]))
            return lower_one_side(call, condition);
    return join_branches(branches);
}

static Tensor *build_branch(Call *call) {
    Expr *condition = on_host(expect_type(TYPE_BOOL, scalar_input(call, 0, NULL), "the condition"));
    return set_outputs(call, is_constant(as_assumed(condition))
                                 ? lower_one_side(call, condition)
                                 : lower_both_sides(call, condition));
}

// ---- Loop

// Reads the body's outputs from `first` on: the carried values, then those to stack.
static Step step_from(Values outputs, int first, int carried_count) {
    if (outputs.count < first + carried_count)
        fail("the body has %d outputs, but needs at least %d", outputs.count,
             first + carried_count);
    Step step = {0};
    for (int i = first; i < outputs.count; i++) {
        Values *kind = i < first + carried_count ? &step.next : &step.sources;
        PUSH(*kind, outputs.at[i]);
    }
    FOR_EACH (source, step.sources)
        PUSH(step.stacked, expect_tensor(source));
    return step;
}

static Step loop_step(void *context, Expr *iteration, Values carried) {
    const Call *call = context;
    Values arguments = {0};
    PUSH(arguments, tensor_value(scalar_tensor(iteration)));
    PUSH(arguments, tensor_value(scalar_tensor(boolean(true))));
    FOR_EACH (value, carried)
        PUSH(arguments, value);
    Values outputs = lower_graph_attribute(call, "body", arguments);
    Step step = step_from(outputs, 1, carried.count);
    // A loop that has only a count ignores the body's condition.
    if (optional_input(call, 1) || !optional_input(call, 0)) {
        Expr *again = element_at(reshape(expect_tensor(outputs.at[0]), NO_DIMS), NO_DIMS);
        step.again = expect_type(TYPE_BOOL, again, "the body's condition");
    }
    return step;
}

static Tensor *build_counted_loop(Call *call) {
    Values initial = {0};
    for (int i = 2; i < call->inputs.count; i++)
        PUSH(initial, input_value(call, i));
    Expr *limit = expect_type(TYPE_I64, scalar_input(call, 0, integer(INT64_MAX)), "the count");
    Expr *condition = expect_type(TYPE_BOOL, scalar_input(call, 1, boolean(true)), "the condition");
    // A body that never runs may be ill-typed, as when it reads a sequence that is still empty.
    bool never_runs = is_false(both(condition, less(integer(0), limit)));
    if (never_runs && call->outputs.count <= initial.count)
        return set_outputs(call, initial);
    return set_outputs(call, lower_loop(limit, condition, initial, loop_step, call));
}

// ---- Scan

typedef struct {
    const Call *call;
    Values states, scanned;
} Scan;

// One entry of a list attribute whose default is all zeros.
static int64_t entry_of(const Call *call, const char *name, int position) {
    Integers entries = ints_attribute(call, name);
    if (entries.count && position >= entries.count)
        fail("'%s' has only %d entries", name, entries.count);
    return entries.count ? entries.at[position] : 0;
}

static Tensor *in_direction(Tensor *tensor, const Call *call, const char *name, int position) {
    int64_t direction = entry_of(call, name, position);
    if (direction != 0 && direction != 1)
        fail("each of '%s' must be 0 or 1", name);
    return direction ? reverse_axis(tensor, 0) : tensor;
}

static Scan read_scan(const Call *call, int first_input) {
    int64_t count = required_int(call, "num_scan_inputs");
    if (count < 1 || count > call->inputs.count - first_input)
        fail("'num_scan_inputs' must be from 1 to %d", call->inputs.count - first_input);
    Scan scan = {call};
    for (int i = first_input; i < call->inputs.count; i++) {
        Values *kind = i < call->inputs.count - count ? &scan.states : &scan.scanned;
        Value *value = input_value(call, i);
        PUSH(*kind, holds_strings(value) && !value->present ? value : tensor_value(input(call, i)));
    }
    return scan;
}

static Expr *common_extent(Values values, int axis, const char *what) {
    Expr *extent = NULL;
    FOR_EACH (value, values) {
        Dims shape = value->tensor->shape;
        Expr *own = shape.at[normalize_axis(axis, shape.rank)];
        extent = extent ? same_extent(extent, own, what) : own;
    }
    return extent;
}

static Step scan_step(void *context, Expr *iteration, Values carried) {
    const Scan *scan = context;
    Values arguments = {0};
    FOR_EACH (state, carried)
        PUSH(arguments, state);
    FOR_EACH (scanned, scan->scanned)
        PUSH(arguments, with_elements(scanned, take_index(scanned->tensor, 0, iteration)));
    return step_from(lower_graph_attribute(scan->call, "body", arguments), 0, carried.count);
}

// Runs forwards along the first axis, and stacks along it.
static Values run_scan(Scan *scan) {
    Expr *length = common_extent(scan->scanned, 0, "the scanned lengths");
    return lower_loop(length, NULL, scan->states, scan_step, scan);
}

static Tensor *padded_to_length(Tensor *stacked, Expr *length) {
    Dims shape = dims_with(stacked->shape, 0, length);
    Dims i = index_over(shape);
    return map(shape, load_if(less(i.at[0], stacked->shape.at[0]), stacked, i));
}

static Step scan_batch_item(void *context, Expr *item, Values carried) {
    const Scan *batch = context;
    Expr *longest = common_extent(batch->scanned, 1, "the scanned lengths");
    Tensor *lengths = optional_input(batch->call, 0);
    Expr *length = lengths ? as_extent(load(lengths, DIMS(item)), longest) : longest;
    Scan scan = {batch->call};
    FOR_EACH (state, batch->states)
        PUSH(scan.states, tensor_value(take_index(state->tensor, 0, item)));
    FOR_EACH (scanned, batch->scanned)
        PUSH(scan.scanned,
             tensor_value(in_direction(
                 slice_axis(take_index(scanned->tensor, 0, item), 0, integer(0), length),
                 batch->call, "directions", scanned_index)));
    Values outputs = run_scan(&scan);
    Tensors results = {0};
    FOR_EACH (output, outputs)
        PUSH(results, expect_numbers(output));
    for (int i = scan.states.count; i < results.count; i++)
        results.at[i] = padded_to_length(results.at[i], longest);
    return (Step){carried, results};
}

// In opset 8, every input has a batch axis, and each item has a length of its own.
static Tensor *build_batched_scan(Call *call) {
    Scan batch = read_scan(call, 1);
    Values inputs = {0};
    for (int i = optional_input(call, 0) ? 0 : 1; i < call->inputs.count; i++)
        PUSH(inputs, tensor_value(input(call, i)));
    Expr *size = common_extent(inputs, 0, "the batch sizes");
    return set_outputs(call, lower_loop(size, NULL, (Values){0}, scan_batch_item, &batch));
}

static Tensor *build_scan(Call *call) {
    if (call->opset < 9)
        return build_batched_scan(call);
    Scan scan = read_scan(call, 0);
    FOR_EACH (x, scan.scanned) {
        int axis =
            normalize_axis(entry_of(call, "scan_input_axes", x_index), x->tensor->shape.rank);
        scan.scanned.at[x_index] = with_elements(
            x, in_direction(move_axis(x->tensor, axis, 0), call, "scan_input_directions", x_index));
    }
    Values results = run_scan(&scan);
    FOR_EACH (result, results) {
        Tensor *y = expect_tensor(result);
        int position = result_index - scan.states.count;
        if (position >= 0)
            y = move_axis(
                in_direction(y, call, "scan_output_directions", position), 0,
                normalize_axis(entry_of(call, "scan_output_axes", position), y->shape.rank));
        set_output_value(call, result_index, with_elements(result, y));
    }
    return NULL;
}

// ---- SequenceMap

static Values arguments_at(const Call *call, Expr *position) {
    Values arguments = {0};
    for (int i = 0; i < call->inputs.count; i++) {
        const Sequence *sequence = input_value(call, i)->sequence;
        PUSH(arguments, tensor_value(sequence ? sequence_at(sequence, position) : input(call, i)));
    }
    return arguments;
}

static Step map_element(void *context, Expr *position, Values mapped) {
    const Call *call = context;
    Values outputs = lower_graph_attribute(call, "body", arguments_at(call, position));
    Step step = {0};
    FOR_EACH (output, outputs) {
        Tensor *element = expect_numbers(output);
        const Sequence *earlier = output_index < mapped.count
                                      ? mapped.at[output_index]->sequence
                                      : listed_sequence(element->type, (Tensors){0});
        PUSH(step.next, sequence_value(sequence_append(earlier, element)));
    }
    return step;
}

// Empty sequences of the types that the body gives, which are learnt from a trial in a region
// that is thrown away.
static Values empty_results(Call *call) {
    enter_region();
    Values results = map_element(call, new_extent(NULL), (Values){0}).next;
    leave_region();
    FOR_EACH (result, results)
        result->sequence = listed_sequence(result->sequence->type, (Tensors){0});
    return results;
}

// With no element to try the body on, only its declarations tell the types.
static Values declared_results(const Call *call) {
    const Onnx__GraphProto *body = read_subgraph(required_attribute(call, "body"));
    Values results = {0};
    for (size_t i = 0; i < body->n_output; i++) {
        Type type = type_from_number(read_declared_type(body->output[i]->type).tensor->elem_type);
        PUSH(results, sequence_value(listed_sequence(type, (Tensors){0})));
    }
    return results;
}

// Whether the first input is a slab, and each result has the shape of its element.
static bool keeps_slab_layout(const Call *call) {
    const Sequence *layout = sequence_input(call, 0);
    if (!layout->slab || layout->list.count)
        return false;
    enter_region();
    Values arguments = arguments_at(call, new_extent(NULL));
    Values outputs = lower_graph_attribute(call, "body", arguments);
    leave_region();
    ASSERT(arguments.at);
    Pattern common = arguments.at[0]->tensor->shape;
    FOR_EACH (output, outputs)
        common = join_patterns(common, expect_numbers(output)->shape);
    return is_uniform(common);
}

typedef struct {
    const Call *call;
    Expr *width;
} PaddedMap;

static Step map_to_rows(void *context, Expr *position, Values carried) {
    const PaddedMap *padded = context;
    Values outputs =
        lower_graph_attribute(padded->call, "body", arguments_at(padded->call, position));
    Step step = {carried};
    FOR_EACH (output, outputs) {
        Tensor *flat = reshape(output->tensor, DIMS(element_count(output->tensor->shape)));
        PUSH(step.stacked, padded_to_length(flat, padded->width));
    }
    return step;
}

// A slab that grows is copied on every trip. So the results are padded and stacked, unless that
// would take far more memory.
static Values map_into_slabs(Call *call, Expr *length) {
    enum { MOST_GROWTH = 4 };
    const Sequence *layout = sequence_input(call, 0);
    Dims flat = layout->slab->shape;
    PaddedMap padded = {call, largest_element(layout)};

    Region *stacking = enter_region();
    Values stacks = lower_loop(length, NULL, (Values){0}, map_to_rows, &padded);
    FOR_EACH (stack, stacks)
        PUSH(stacking->yields, slab_from_rows(layout, stack->tensor));
    leave_region();

    Region *appending = enter_region();
    Values grown = lower_loop(length, NULL, empty_results(call), map_element, call);
    FOR_EACH (value, grown) {
        Tensors parts = sequence_parts(value->sequence, layout->pattern);
        ASSERT(parts.at);
        PUSH(appending->yields, slice_axis(parts.at[0], 0, integer(0), flat.at[0]));
    }
    leave_region();

    Expr *fits = at_most(mul(length, padded.width), times(flat.at[0], MOST_GROWTH));
    Tensors slabs = build_if(fits, stacking, appending);
    Values results = {0};
    FOR_EACH (slab, slabs)
        PUSH(results, sequence_value(slab_sequence(slab, layout->shapes, layout->pattern)));
    return results;
}

static Tensor *build_sequence_map(Call *call) {
    Expr *length = sequence_length(sequence_input(call, 0));
    bool shares_body = true;
    FOR_EACH (value, call->inputs) {
        if (!value || !value->sequence)
            continue;
        length = same_extent(length, sequence_length(value->sequence), "the sequences' lengths");
        shares_body = shares_body && sequence_pattern(value->sequence).rank != MIXED_RANKS;
    }
    if (is_value(length, 0))
        return set_outputs(call, declared_results(call));
    if (shares_body && keeps_slab_layout(call))
        return set_outputs(call, map_into_slabs(call, length));
    if (shares_body || !is_value(length, sequence_input(call, 0)->list.count))
        return set_outputs(call, lower_loop(length, NULL, empty_results(call), map_element, call));
    // A list of several ranks needs a body for each element.
    Values mapped = {0};
    for (int64_t i = 0; i < length->lo; i++)
        mapped = map_element(call, integer(i), mapped).next;
    return set_outputs(call, mapped);
}

const Operator control_operators[] = {
    {"If", build_branch},
    {"Loop", build_counted_loop, .note = "a carried value may change rank on the first trip only"},
    {"Scan", build_scan},
    {"SequenceMap", build_sequence_map, .note = "each element's rank must be known"},
    {0},
};
