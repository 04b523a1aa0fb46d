// The innermost loop of a map on a microcontroller, which has no vectors, runs one instruction at a
// time, and is mostly built with -Os. Its C compiler neither unrolls a loop nor moves a test out of
// one, and for a short formula those cost more than the work.
#include "targets/cpu/lines.h"

static void emit_unrolled(const Line *line) {
    enum { UNROLLED = 8 };
    Code *code = line->job->code;
    Range range = line->range;
    Expr *whole = end_of_whole_steps(range, UNROLLED);
    Expr *first = begin_steps(code, "c", range.start, whole, UNROLLED);
    for (int i = 0; i < UNROLLED; i++)
        store_at(line, plus(first, i));
    end(code);
    Expr *left = sub(range.stop, whole);
    for (int i = 0; is_constant(left) && i < left->lo; i++)
        store_at(line, plus(whole, i));
    if (!is_constant(left)) {
        store_at(line, begin_for(code, "c", whole, range.stop));
        end(code);
    }
}

// The outermost condition that is the same all along the line, as that of padding mostly is.
static Expr *steady_condition(const Line *line) {
    Exprs choices = parts_of(line->value, OP_SELECT);
    for (int i = choices.count - 1; i >= 0; i--)
        if (!choices.at[i]->args[0]->axes && !(choices.at[i]->args[0]->flags & HAS_LOAD))
            return choices.at[i]->args[0];
    return NULL;
}

void emit_scalar_line(const Line *line) {
    Expr *condition = steady_condition(line);
    if (!condition) {
        emit_unrolled(line);
        return;
    }
    Line inside = *line, outside = *line;
    inside.value = replace(line->value, condition, boolean(true));
    outside.value = replace(line->value, condition, boolean(false));
    begin_if(line->job->code, condition);
    emit_unrolled(&inside);
    begin_else(line->job->code);
    emit_unrolled(&outside);
    end(line->job->code);
}

bool has_scalar_lines(const Job *job) {
    enum { SHORT_FORMULA = 16 };
    Exprs loads = parts_of(job->value, OP_LOAD);
    return job->machine->is_single_issue && !job->term && loads.count == 1 &&
           is_integer(loads.at[0]->type) && is_integer(job->value->type) &&
           job->value->work_depth <= SHORT_FORMULA;
}
