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

// Whether some element may get a long sum. The task counts its targets in a small hash table,
// which costs far less than compensation does.
static Expr *has_long_sum(Code *code, const Turns *turns, Dims shape) {
    enum { BUCKET_BITS = 10, BUCKETS = 1 << BUCKET_BITS };
    Expr *is_long = mutable(code, "is_long", boolean(false));
    begin_when(code, less(integer(LONG_SUM), count_along(turns->scatter, true)));
    Tensor *counts = local_array(code, "counts", TYPE_I32, BUCKETS);
    store(code, counts, DIMS(begin_for(code, "i", integer(0), integer(BUCKETS))),
          number(TYPE_I32, 0));
    end(code);
    Turns counted = *turns;
    bool is_row = turns->columns.width && moves_rows(turns->scatter);
    counted.columns = is_row ? (Columns){integer(1), 1, 1} : turns->columns;
    Dims target = target_at(code, turns->scatter, begin_turns(code, &counted));
    Expr *key = let(code, "key",
                    flatten_index(dims_slice(target, 0, target.rank - is_row),
                                  dims_slice(shape, 0, shape.rank - is_row)));
    Expr *hash = binary(OP_XOR, key, binary(OP_SHR, key, integer(BUCKET_BITS)));
    Expr *count = load(counts, DIMS(binary(OP_AND, hash, integer(BUCKETS - 1))));
    assign(code, count, plus(count, 1));
    assign(code, is_long, either(is_long, less(like(count, LONG_SUM), count)));
    end_turns(code, &counted);
    end(code);
    return is_long;
}

// Checking an index is too little work to be worth a tensor of its own.
static Expr *inline_index(Expr *part, void *context) {
    enum { DEEPEST = 8 };
    (void)context;
    const Node *producer = part->op == OP_LOAD ? part->tensor->producer : NULL;
    return producer && producer->kind == NODE_MAP && part->tensor->storage == STORAGE_WORKSPACE &&
                   producer->value->work_depth <= DEEPEST && node_loads(producer).count == 1
               ? inline_load(part)
               : part;
}

static void scatter_in_turn(Node *node, Grain grain) {
    ScatterNode *scatter = &node->scatter;
    Rewriter inliner = {inline_index, NULL, HAS_LOAD, {0}};
    for (int axis = 0; axis < scatter->target.rank; axis++)
        scatter->target.at[axis] = rewrite(&inliner, scatter->target.at[axis]);
    Turns turns = plan_turns(node, grain);
    Program *program = begin_program(turns.tasks);
    Code *code = &program->code;
    Tensor *output = take_result(program, result_of(node));
    Expr *drifts = boolean(false);
    int64_t most_terms = count_along(scatter, true)->hi;
    if (scatter->combine == OP_ADD && output->type == TYPE_F32 && most_terms > LONG_SUM)
        drifts = has_long_sum(code, &turns, output->shape);
    else if (scatter->combine == OP_ADD && is_narrow(output->type))
        drifts = boolean(most_terms > 1);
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

// The same elements in another shape, with each target as a position along the last axis.
static void reshape_scatter(Node *node, Dims shape) {
    Dims own = result_of(node)->shape;
    const Node *initial = node->operands.at[0]->producer;
    Dims index = unflatten_index(flatten_index(index_over(shape), shape), own);
    node->operands = (Tensors){0};
    PUSH(node->operands, map(shape, substitute_index(initial->value, index)));
    node->scatter.target = dims_with(dims_filled(shape.rank, integer(0)), shape.rank - 1,
                                     flatten_index(node->scatter.target, own));
}

void scatter_into(Node *node, Tensor *copy) {
    if (!dims_equal(copy->shape, result_of(node)->shape))
        reshape_scatter(node, copy->shape);
    Tensor *initial = node->operands.at[0];
    initial->whole = node->results.at[0] = copy;
    initial->origin = dims_filled(copy->shape.rank, integer(0));
    initial->is_constant = false;
    copy->producer = node;
}

bool only_copies_scatter(const Node *copy, const Node *scatter) {
    const Tensor *result = result_of(scatter);
    const Tensor *to = result_of(copy);
    if (copy->value->op != OP_LOAD || !is_true(load_guard(copy->value)) ||
        copy->region != scatter->region || to->whole || to->is_constant || result->is_constant ||
        to->storage == STORAGE_STATE || !is_row_major(to) ||
        element_count(to->shape) != element_count(result->shape) ||
        tensor_offset(result, load_index(copy->value)) != tensor_offset(to, index_over(to->shape)))
        return false;
    // Another shape must be known as early as the scatter, and would hide its rows.
    return dims_equal(to->shape, result->shape) ||
           (result->shape.rank == 1 && to->shape.rank &&
            !(element_count(to->shape)->flags & HAS_SYMBOL) &&
            scatter->operands.at[0]->producer->kind == NODE_MAP);
}
