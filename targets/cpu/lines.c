// The innermost loop of a map, when its indices do not simply step along it. Loading such a vector
// lane by lane is slow, so the loop is reshaped until the indices are linear again:
//
// - Under a division by a long period, as in a tiling or a reshape, each period gets its own loop.
// - Under a division by 2, 3 or 4, as in an enlarged image, vectors run along the quotient. There
//   is one for each remainder, and they are interleaved in registers.
// - Under a minimum or a maximum, as in a reflected border, the middle is apart from the two ends.
#include "targets/cpu/lines.h"

bool has_step(Expr *index, int axis, int64_t step) {
    return step_along(index, axis) == integer(step);
}

static int axis_of(const Line *line) {
    return line->job->tile->vector_axis;
}

static Line substituted(Line line, int axis, Expr *index) {
    line.value = substitute_axis(line.value, axis, index);
    line.destination = substitute_axis(line.destination, axis, index);
    return line;
}

void store_at(const Line *line, Expr *index) {
    Line place = substituted(*line, axis_of(line), index);
    assign(line->job->code, place.destination, place.value);
}

Expr *end_of_whole_steps(Range range, int64_t step) {
    Expr *steps = divide(sub(range.stop, range.start), integer(step));
    if (add(range.start, times(steps, step)) == range.stop)
        return range.stop;
    return add(range.start, times(maximum(steps, integer(0)), step));
}

// ---- Plain loops

static void emit_scalars(const Line *line, Expr *start, Expr *stop) {
    store_at(line, begin_for(line->job->code, "edge", start, stop));
    end(line->job->code);
}

static void emit_vectors(const Line *line, Expr *start, Expr *stop, bool is_ragged) {
    const Job *job = line->job;
    Expr *first = begin_steps(job->code, "c", start, stop, job->tile->lanes);
    store_at(line, lanes_from(job, first, is_ragged ? stop : NULL));
    end(job->code);
}

// A short formula is written twice, so that only its last vector pays for being partial.
static void emit_linear(const Line *line) {
    enum { SHORT_FORMULA = 12 };
    Range range = line->range;
    if (line->job->tile->lanes == 1 && line->job->value->work_depth <= SHORT_FORMULA) {
        store_at(line, begin_hinted(line->job->code, "INDEPENDENT", "j", range.start, range.stop));
        end(line->job->code);
        return;
    }
    Expr *body_end = end_of_whole_steps(range, line->job->tile->lanes);
    if (body_end == range.stop || line->job->value->work_depth > SHORT_FORMULA) {
        emit_vectors(line, range.start, range.stop, body_end != range.stop);
        return;
    }
    body_end = let(line->job->code, "whole", body_end);
    emit_vectors(line, range.start, body_end, false);
    emit_vectors(line, body_end, range.stop, true);
}

// Vectors have no 64-bit lanes, and give a bool a whole lane of 32 bits. The C compiler does better
// with a simple formula of either, if its loop has a fixed length and independent trips.
static void emit_batches(const Line *line) {
    enum { BATCH_BYTES = 128 };
    Code *code = line->job->code;
    int64_t size = BATCH_BYTES / type_bytes(line->value->type);
    Expr *body_end = let(code, "whole", end_of_whole_steps(line->range, size));
    Expr *first = begin_steps(code, "c", line->range.start, body_end, size);
    store_at(line, add(first, begin_hinted(code, "INDEPENDENT", "j", integer(0), integer(size))));
    end_loops(line->job, 2);
    emit_scalars(line, body_end, line->range.stop);
}

// Whether the formula is quick arithmetic on operands that step with the loop.
static bool suits_batches(const Line *line, Expr *e) {
    if (!uses_axis(e, axis_of(line)))
        return true;
    if (e->op == OP_LOAD)
        return (e->type == TYPE_BOOL || line->job->tile->lanes == 1) && is_true(load_guard(e)) &&
               has_step(e->args[0], axis_of(line), 1);
    bool suits = e->count && op_info(e->op)->cycles < LIBRARY_CALL;
    for (int i = 0; suits && i < e->count; i++)
        suits = suits_batches(line, e->args[i]);
    return suits;
}

static bool is_batched(const Line *line) {
    enum { DEEPEST = 8 };
    return line->job->value->work_depth <= DEEPEST && suits_batches(line, line->value) &&
           suits_batches(line, line->destination);
}

// ---- Divisions

// An index that is (axis + offset) / period, or the remainder of that.
typedef struct {
    Expr *offset, *period;
} Division;

static bool is_index(const Expr *e) {
    return e->type == TYPE_I64 && !(e->flags & (HAS_DATA | HAS_WRAP | HAS_LOAD | HAS_MUTABLE));
}

// The one with the shortest period, which mostly divides the others.
static Division find_division(const Line *line) {
    int axis = axis_of(line);
    Exprs parts = parts_of(line->value, OP_DIV);
    collect(line->value, OP_MOD, &(Table){0}, &parts);
    Division found = {0};
    FOR_EACH (part, parts) {
        Expr *period = part->args[1];
        if (is_index(part) && !period->axes && period->lo >= 0 &&
            has_step(part->args[0], axis, 1) &&
            (!found.period || typical_value(period) < typical_value(found.period)))
            found = (Division){substitute_axis(part->args[0], axis, integer(0)), period};
    }
    return found;
}

static void emit_periods(const Line *line, Division division) {
    Code *code = line->job->code;
    Expr *period = division.period;
    Expr *start = add(line->range.start, division.offset);
    Expr *stop = add(line->range.stop, division.offset);
    begin_when(code, equal(period, integer(0)));
    emit_scalars(line, line->range.start, line->range.stop);
    end(code);
    Expr *last = divide(plus(stop, -1), period);
    bool is_aligned = is_value(modulo(start, period), 0) && is_value(modulo(stop, period), 0);
    begin_when(code, less(integer(0), period));
    Expr *origin = mul(begin_for(code, "period", divide(start, period),
                                 is_aligned ? divide(stop, period) : plus(last, 1)),
                       period);
    Line inner =
        substituted(*line, axis_of(line),
                    add(sub(origin, division.offset), axis_variable(axis_of(line), period)));
    inner.range = is_aligned ? (Range){integer(0), period}
                             : (Range){let(code, "first", maximum(sub(start, origin), integer(0))),
                                       let(code, "last", minimum(sub(stop, origin), period))};
    inner.splits++;
    emit_line(&inner);
    end(code);
    end(code);
}

Type word_type(Type type) {
    return is_float(type) ? TYPE_F32 : TYPE_I32;
}

Expr *vector_in(const Job *job, Tensor *array, Expr *row) {
    int lanes = job->tile->lanes;
    return load(array, DIMS(add(times(row, lanes), lane_variable(integer(lanes)))));
}

Stmt *call_on(Code *code, const char *function, Tensor *array) {
    Stmt *call = emit(code, (Stmt){.kind = STMT_CALL, .text = function});
    PUSH(call->args, load(array, DIMS(integer(0))));
    return call;
}

// Computes the periods from `first` up to `last`, a vector of them at a time.
static void emit_interleaved_vectors(const Line *line, Division division, Expr *first, Expr *last,
                                     bool is_ragged) {
    const Job *job = line->job;
    int axis = axis_of(line);
    int64_t period = division.period->lo;
    Expr *quotient = begin_steps(job->code, "c", first, last, job->tile->lanes);
    Expr *quotients = lanes_from(job, quotient, is_ragged ? last : NULL);
    Type type = line->value->type;
    Tensor *array = local_array(job->code, "phases", word_type(type), period * job->tile->lanes);
    for (int64_t phase = 0; phase < period; phase++) {
        Expr *index = sub(plus(times(quotients, period), phase), division.offset);
        assign(job->code, vector_in(job, array, integer(phase)),
               cast(array->type, substitute_axis(line->value, axis, index)));
    }
    Stmt *call = call_on(job->code, "INTERLEAVE", array);
    PUSH(call->args, division.period);
    Expr *stop = is_ragged ? sub(times(last, period), division.offset) : NULL;
    for (int64_t row = 0; row < period; row++) {
        Expr *start = plus(sub(times(quotient, period), division.offset), row * job->tile->lanes);
        begin_when(job->code, stop ? less(start, stop) : boolean(true));
        assign(job->code, substitute_axis(line->destination, axis, lanes_from(job, start, stop)),
               cast(type, vector_in(job, array, integer(row))));
        end(job->code);
    }
    end(job->code);
}

static void emit_interleaved(const Line *line, Division division) {
    Range range = line->range;
    Expr *first = ceil_divide(add(range.start, division.offset), division.period);
    Expr *last = divide(add(range.stop, division.offset), division.period);
    Expr *start = sub(mul(first, division.period), division.offset);
    Expr *stop = sub(mul(last, division.period), division.offset);
    if (start != range.start)
        emit_scalars(line, range.start, minimum(start, range.stop));
    Expr *whole = end_of_whole_steps((Range){first, last}, line->job->tile->lanes);
    emit_interleaved_vectors(line, division, first, whole, false);
    if (whole != last)
        emit_interleaved_vectors(line, division, whole, last, true);
    if (stop != range.stop)
        emit_scalars(line, maximum(stop, start), range.stop);
}

bool interleaves(const Tile *tile, Expr *period, Type type) {
    return tile->lanes > 1 && is_constant(period) && period->lo >= 2 && period->lo <= 4 &&
           has_vectors(type);
}

// ---- Borders

typedef struct {
    int axis;
    Range middle;
} Straightening;

// Keeps the operand that steps with the loop, and narrows the middle to where that one is chosen.
static Expr *straighten(Expr *part, void *context) {
    Straightening *straightening = context;
    int axis = straightening->axis;
    if ((part->op != OP_MIN && part->op != OP_MAX) || !is_index(part))
        return part;
    int kept = has_step(part->args[1], axis, 1);
    Expr *lead = sub(part->args[kept], part->args[!kept]);
    Expr *slope = step_along(lead, axis);
    if (!has_step(part->args[kept], axis, 1) || !slope || !is_constant(slope) || slope->lo < 1)
        return part;
    Expr *lag = negate(substitute_axis(lead, axis, integer(0)));
    Range *middle = &straightening->middle;
    if (part->op == OP_MAX)
        middle->start = maximum(middle->start, ceil_divide(lag, slope));
    else
        middle->stop = minimum(middle->stop, plus(divide(lag, slope), 1));
    return part->args[kept];
}

static bool emit_with_borders(const Line *line) {
    Code *code = line->job->code;
    Straightening straightening = {axis_of(line), line->range};
    Line middle = *line;
    middle.value = rewrite(&(Rewriter){straighten, &straightening, HAS_COUNTER, {0}}, line->value);
    if (middle.value == line->value)
        return false;
    middle.range.start = let(code, "first", minimum(straightening.middle.start, line->range.stop));
    middle.range.stop = let(code, "last", maximum(straightening.middle.stop, middle.range.start));
    middle.splits++;
    emit_scalars(line, line->range.start, middle.range.start);
    emit_line(&middle);
    emit_scalars(line, middle.range.stop, line->range.stop);
    return true;
}

void emit_line(const Line *line) {
    enum { MOST_SPLITS = 2, SHORTEST_PERIOD = 5, DEEPEST = 32 };
    bool may_split = line->splits < MOST_SPLITS && line->job->value->work_depth <= DEEPEST;
    Division division = may_split ? find_division(line) : (Division){0};
    if (division.period && interleaves(line->job->tile, division.period, line->value->type) &&
        has_step(line->destination->args[0], axis_of(line), 1))
        emit_interleaved(line, division);
    else if (division.period && planned_extent(division.period) >= SHORTEST_PERIOD)
        emit_periods(line, division);
    else if (is_batched(line))
        emit_batches(line);
    else if (!may_split || !emit_with_borders(line))
        emit_linear(line);
}
