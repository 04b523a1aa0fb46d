// Updates that may share a target are taken in turn by one task, which owns some columns of the
// result. Where that would leave a GPU idle, they are sorted by target instead: see segments.c.
#include "compiler/passes/steps/steps.h"

static bool is_ordered(const ScatterNode *scatter, int axis) {
    return scatter->ordered_axes >> axis & 1;
}

static Expr *count_along(const ScatterNode *scatter, bool ordered) {
    Dims extents = {0};
    for (int axis = 0; axis < scatter->extents.rank; axis++)
        if (is_ordered(scatter, axis) == ordered)
            dims_push(&extents, scatter->extents.at[axis]);
    return element_count(extents);
}

// Whether neighbours along the updates' last axis land side by side.
static bool moves_rows(const ScatterNode *scatter) {
    int last = scatter->extents.rank - 1;
    Dims target = scatter->target;
    for (int axis = 0; axis < target.rank - 1; axis++)
        if (uses_axis(target.at[axis], last))
            return false;
    return target.rank && target.at[target.rank - 1] == index_over(scatter->extents).at[last];
}

typedef struct {
    const ScatterNode *scatter;
    Columns columns; // of the last axis
    Dims tasks;
} Turns;

static Turns plan_turns(const Node *node, Grain grain) {
    enum { ROW_COLUMNS = 256, LONE_COLUMNS = 64 };
    const ScatterNode *scatter = &node->scatter;
    Turns turns = {scatter, .tasks = scatter->extents};
    int last = turns.tasks.rank - 1;
    for (int axis = 0; axis <= last; axis++)
        if (is_ordered(scatter, axis))
            turns.tasks.at[axis] = integer(1);
    if (last >= 0 && !is_ordered(scatter, last)) {
        bool is_row = moves_rows(scatter);
        turns.columns = columns_of(grain, turns.tasks.at[last], is_row ? ROW_COLUMNS : LONE_COLUMNS,
                                   is_row && has_vectors(result_of(node)->type));
        turns.tasks.at[last] = column_tasks(turns.columns);
    }
    return turns;
}

// Opens the loops over one task's updates, and returns their index.
static Dims begin_turns(Code *code, const Turns *turns) {
    Dims at = index_over(turns->tasks);
    for (int axis = 0; axis < at.rank; axis++) {
        if (is_ordered(turns->scatter, axis))
            at.at[axis] = begin_for(code, "at", integer(0), turns->scatter->extents.at[axis]);
        else if (axis == at.rank - 1)
            at.at[axis] = begin_columns(code, turns->columns, at.at[axis], NULL);
    }
    return at;
}

static void end_turns(Code *code, const Turns *turns) {
    for (int axis = 0; axis < turns->tasks.rank; axis++)
        if (is_ordered(turns->scatter, axis) || axis == turns->tasks.rank - 1)
            end(code);
}

// The target is named, since a store could otherwise be taken to change it.
static Dims target_at(Code *code, const ScatterNode *scatter, Dims at) {
    Dims target = scatter->target;
    for (int axis = 0; axis < target.rank; axis++) {
        Expr *place = substitute_index(target.at[axis], at);
        target.at[axis] = place->flags & HAS_LOAD ? let(code, "target", place) : place;
    }
    return target;
}

// Each element that gets updates keeps what rounding has lost, and adds that to its next update.
static void add_without_drift(Program *program, const Turns *turns, Tensor *output) {
    const ScatterNode *scatter = turns->scatter;
    Code *code = &program->code;
    Tensor *lost = program_result(program, TYPE_F32, output->shape);
    store(code, lost, target_at(code, scatter, begin_turns(code, turns)), number(TYPE_F32, 0));
    end_turns(code, turns);
    Dims at = begin_turns(code, turns);
    Dims target = target_at(code, scatter, at);
    Expr *update = cast(TYPE_F32, substitute_index(scatter->update, at));
    add_with_carry(code, load(output, target), load(lost, target), add(update, load(lost, target)));
    end_turns(code, turns);
}

static void scatter_in_turn(Node *node, Grain grain) {
    const ScatterNode *scatter = &node->scatter;
    Turns turns = plan_turns(node, grain);
    Program *program = begin_program(turns.tasks);
    Code *code = &program->code;
    Tensor *output = take_result(program, result_of(node));
    Expr *drifts = boolean(false);
    if (scatter->combine == OP_ADD && type_carrier(output->type) == TYPE_F32)
        drifts = less(integer(is_narrow(output->type) ? 1 : LONG_SUM), count_along(scatter, true));
    if (!is_false(drifts)) {
        begin_when(code, drifts);
        add_without_drift(program, &turns, output);
        end(code);
    }
    begin_when(code, invert(drifts));
    Dims at = begin_turns(code, &turns);
    Expr *place = load(output, target_at(code, scatter, at));
    Expr *update = substitute_index(scatter->update, at);
    assign(code, place,
           scatter->combine == REPLACE ? update : binary(scatter->combine, place, update));
    end_turns(code, &turns);
    end(code);
    end_program(program);
}

void lower_scatter(Node *node, Grain grain) {
    enum { MANY_TURNS = 32 }; // times the steps of a task
    const ScatterNode *scatter = &node->scatter;
    Expr *turns = count_along(scatter, true);
    bool is_busy =
        count_along(scatter, false)->lo >= grain.tasks && turns->hi <= MANY_TURNS * grain.steps;
    // On a thread, sorting costs many times what the updates do.
    if (grain.has_long_tasks || is_short(grain, turns) || is_busy ||
        scatter->extents.rank > MAX_RANK - 2)
        scatter_in_turn(node, grain);
    else
        lower_scatter_by_segments(node, grain);
}
