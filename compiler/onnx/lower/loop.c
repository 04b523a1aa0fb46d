// Loops over values. How each is carried shows only once the body is lowered, so the loop is built
// in a region of its own, which is thrown away until the guesses about it hold.
#include "compiler/onnx/lower/flow.h"
#include "compiler/tensorlib/views.h"

// A value only ever moves down this list, so the guessing ends.
typedef enum {
    CARRY_APPENDED, // a sequence that the body only appends to, whose new elements are stacked
    CARRY_AT_FIRST, // carried, unless the body turns out to pass it on unchanged
    CARRY_NOTHING,  // the body reads the initial value, which may be a constant
    CARRY_ALWAYS,
} Carry;

typedef struct {
    Value *initial;
    Carry carry;
    Form form;
    bool ends_optional; // the body gives an optional
} Carried;

typedef struct {
    Expr *limit, *condition;
    int first_iteration;
    StepBody *body;
    void *context;
    LIST(Carried) values;
    int mark;
    bool guessed_wrong, changes_rank;
    Tensors stacked; // the body's own, from the latest try
} Loop;

static bool is_carried(const Carried *it) {
    return it->carry == CARRY_AT_FIRST || it->carry == CARRY_ALWAYS;
}

static Value *argument_for(const Carried *it, Tensor ***parts) {
    if (it->carry != CARRY_APPENDED)
        return is_carried(it) ? put_together(it->form, parts) : it->initial;
    sequence_length(it->initial->sequence); // to an enclosing loop, this one reads it
    Sequence *watched = NEW(Sequence);
    *watched = *it->initial->sequence;
    watched->was_read = NEW(bool);
    return sequence_value(watched);
}

// What a trip appended, if it did nothing else to the sequence and the shapes allow stacking.
static Tensors appended_elements(const Sequence *before, const Value *after, int mark) {
    if (!after->sequence || after->present || after->sequence->was_read != before->was_read ||
        *before->was_read)
        return (Tensors){0};
    Tensors added = {0};
    for (int i = before->list.count; i < after->sequence->list.count; i++)
        PUSH(added, after->sequence->list.at[i]);
    Pattern pattern = sequence_pattern(listed_sequence(before->type, added));
    return is_uniform(pattern_before(pattern, mark)) ? added : (Tensors){0};
}

static void revise_guess(Loop *loop, Carried *it, const Value *before, const Value *after) {
    Carried guess = *it;
    bool is_unchanged = before->tensor == after->tensor && before->sequence == after->sequence &&
                        before->present == after->present;
    if (it->carry == CARRY_APPENDED && appended_elements(before->sequence, after, loop->mark).count)
        return;
    if (it->carry != CARRY_ALWAYS && is_unchanged)
        it->carry = CARRY_NOTHING;
    else if (it->carry != CARRY_AT_FIRST)
        it->carry = CARRY_ALWAYS;
    it->form = join_forms(it->form, form_of(after));
    it->form.pattern = pattern_before(it->form.pattern, loop->mark);
    it->ends_optional = after->present;
    loop->changes_rank |= mixes_ranks(it->form);
    loop->guessed_wrong |= it->carry != guess.carry || !same_form(it->form, guess.form);
}

static Step take_step(const Loop *loop, Expr *iteration, Values arguments) {
    Step step = loop->body(loop->context, plus(iteration, loop->first_iteration), arguments);
    if (step.next.count != arguments.count)
        fail("the body takes %d carried values but gives %d", arguments.count, step.next.count);
    return step;
}

static Trip lower_trip(void *context, Expr *iteration, Tensors carried) {
    Loop *loop = context;
    Values arguments = {0};
    Tensor **parts = carried.at;
    FOR_EACH (it, loop->values)
        PUSH(arguments, argument_for(&it, &parts));
    Step step = take_step(loop, iteration, arguments);
    loop->stacked = step.stacked;
    FOR_EACH (after, step.next)
        revise_guess(loop, &loop->values.at[after_index], arguments.at[after_index], after);
    if (loop->guessed_wrong)
        return (Trip){.next = carried};
    Trip trip = {.again = step.again};
    FOR_EACH (it, loop->values)
        if (is_carried(&it))
            take_apart(step.next.at[it_index], it.form, &trip.next);
    FOR_EACH (it, loop->values)
        if (it.carry == CARRY_APPENDED)
            PUSH(trip.stacked,
                 stack_tensors(appended_elements(arguments.at[it_index]->sequence,
                                                 step.next.at[it_index], loop->mark)));
    FOR_EACH (stacked, step.stacked)
        PUSH(trip.stacked, stacked);
    return trip;
}

static Tensors try_loop(Loop *loop) {
    Region *region = enter_region();
    Tensors initial = {0};
    FOR_EACH (it, loop->values)
        if (is_carried(&it))
            take_apart(it.initial, it.form, &initial);
    loop->guessed_wrong = false;
    Tensors results = build_loop(loop->limit, loop->condition, initial, lower_trip, loop);
    leave_region();
    if (!loop->guessed_wrong)
        inline_region(region);
    return results;
}

// `added` is [trips, elements of a trip, ...].
static Value *with_appended(const Value *initial, Tensor *added) {
    Dims shape = dims_remove(added->shape, 0);
    shape.at[0] = mul(added->shape.at[0], shape.at[0]);
    return sequence_value(
        sequence_join(initial->sequence, stacked_sequence(reshape(added, shape))));
}

static Values loop_results(const Loop *loop, Tensor **parts) {
    Values results = {0};
    FOR_EACH (it, loop->values) {
        Value *last = is_carried(&it) ? put_together(it.form, &parts) : it.initial;
        PUSH(results, it.ends_optional ? last : optional_content(last));
    }
    FOR_EACH (it, loop->values)
        if (it.carry == CARRY_APPENDED)
            results.at[it_index] = with_appended(it.initial, *parts++);
    for (int i = 0; i < loop->stacked.count; i++)
        PUSH(results, tensor_value(*parts++));
    return results;
}

static Values settle_loop(Loop loop, Values initial);

static Values without_trips(const Loop *loop, Values initial) {
    Values results = {0};
    FOR_EACH (value, initial)
        PUSH(results, value);
    FOR_EACH (stacked, loop->stacked) {
        Dims shape = dims_insert(stacked->shape, 0, integer(0));
        for (int axis = 1; axis < shape.rank; axis++)
            if (!is_known_before(shape.at[axis], loop->mark))
                shape.at[axis] = integer(0);
        PUSH(results, tensor_value(map(shape, number(stacked->type, 0))));
    }
    return results;
}

// A total that starts as a scalar zero takes its rank from the first trip. That trip then stands
// before the loop.
static Values with_first_trip_apart(Loop loop, Values initial) {
    if (loop.first_iteration)
        unsupported("the rank of a carried value still changes after the first trip; reshape it to "
                    "one rank in the loop's body");
    if (!decide(both(loop.condition, less(integer(0), loop.limit))))
        return without_trips(&loop, initial);
    Step first = take_step(&loop, integer(0), initial);
    loop.first_iteration = 1;
    loop.limit = is_value(loop.limit, INT64_MAX) ? loop.limit : plus(loop.limit, -1);
    loop.condition = first.again ? on_host(first.again) : boolean(true);
    Values results = settle_loop(loop, first.next);
    ASSERT(results.at);
    FOR_EACH (stacked, first.stacked) {
        Value **rest = &results.at[initial.count + stacked_index];
        Tensor *later = (*rest)->tensor;
        Tensor *parts[] = {stack_tensors((Tensors){&stacked, 1, 1}),
                           reshape(later, dims_insert(stacked->shape, 0, later->shape.at[0]))};
        *rest = tensor_value(concat((Tensors){parts, 2, 2}, 0));
    }
    return results;
}

static Values settle_loop(Loop loop, Values initial) {
    loop.mark = session_next_id();
    loop.changes_rank = false;
    loop.values.count = 0;
    FOR_EACH (value, initial) {
        Carry carry = value->sequence && !value->present ? CARRY_APPENDED : CARRY_AT_FIRST;
        PUSH(loop.values, (Carried){value, carry, form_of(value)});
    }
    for (;;) {
        Tensors results = try_loop(&loop);
        if (loop.changes_rank)
            return with_first_trip_apart(loop, initial);
        if (!loop.guessed_wrong)
            return loop_results(&loop, results.at);
    }
}

// The bytes of stacked strings are appended to one more carried value, which comes last.
typedef struct {
    StepBody *body;
    void *context;
    bool carries_bytes;
    Values sources; // from the latest try
} Collector;

static Step collect_strings(void *context, Expr *iteration, Values carried) {
    Collector *it = context;
    Values own = {carried.at, carried.count - it->carries_bytes, 0};
    Step step = it->body(it->context, iteration, own);
    it->sources = step.sources;
    if (!it->carries_bytes)
        return step;
    Tensor *bytes = LAST(carried)->tensor;
    FOR_EACH (source, step.sources)
        if (source->slab)
            step.stacked.at[source_index] = append_strings(&bytes, strings_of(source));
    PUSH(step.next, tensor_value(bytes));
    return step;
}

Values lower_loop(Expr *limit, Expr *condition, Values initial, StepBody *body, void *context) {
    Collector collector = {body, context};
    Loop loop = {.limit = limit ? on_host(limit) : integer(INT64_MAX),
                 .condition = condition ? on_host(condition) : boolean(true),
                 .body = collect_strings,
                 .context = &collector};
    Values results = settle_loop(loop, initial);
    FOR_EACH (source, collector.sources)
        collector.carries_bytes |= source->slab != NULL;
    Slab *slab = NULL;
    if (collector.carries_bytes) { // nothing reads the loop that was built without them
        Values carried = {0};
        FOR_EACH (value, initial)
            PUSH(carried, value);
        PUSH(carried, tensor_value(map(DIMS(integer(0)), number(TYPE_U8, 0))));
        results = settle_loop(loop, carried);
        ASSERT(results.at);
        slab = new_slab(results.at[initial.count]->tensor);
        results.count--;
    }
    FOR_EACH (source, collector.sources) {
        int position = initial.count + source_index;
        Value *stack = with_elements(source, results.at[position + !!slab]->tensor);
        stack->slab = source->slab ? slab : NULL;
        results.at[position] = stack;
    }
    return results;
}
