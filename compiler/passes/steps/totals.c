// A reduction to one value, such as a check on indices or an ArgMax, would be the work of one
// thread or one work-group. If it may be long, tasks first reduce a block each.
#include "compiler/passes/steps/steps.h"

// Threads are given only checks: passes/graph/reductions.c cuts their sums, and keeps the vectors.
static bool is_worth_spreading(const Node *node, const Machine *machine) {
    enum { STEPS_OF_AN_ITEM = 64 };
    if (node->kind != NODE_REDUCE || static_count(result_of(node)) != 1)
        return false;
    Grain grain = grain_of(machine);
    Expr *count = element_count(node->extents);
    if (!grain.has_long_tasks)
        return count->hi > (int64_t)STEPS_OF_AN_ITEM * MAX(machine->group_size, 1);
    return node->combine == OP_MIN && node->term->type == TYPE_U8 &&
           !is_short(grain, integer(typical_value(count)));
}

// Opens the loop over one block's places. A thread takes a stretch, and work-items take turns.
static Expr *begin_block(Code *code, Grain grain, Dims blocks, Expr *count) {
    Expr *own = axis_variable(0, blocks.at[0]);
    Expr *length = blocks.at[1];
    if (grain.has_long_tasks)
        return begin_for(code, "at", mul(own, length), minimum(mul(plus(own, 1), length), count));
    Expr *steps = let(code, "steps", ceil_divide(sub(count, own), blocks.at[0]));
    return add(own, mul(begin_for(code, "step", integer(0), steps), blocks.at[0]));
}

// The least of a check's flags. An AND finds that too, and the next step need not wait as long.
static bool is_conjunction(const Node *node) {
    return node->combine == OP_MIN && is_integer(node->term->type) && node->term->op == OP_CAST &&
           node->term->args[0]->type == TYPE_BOOL;
}

static Tensor *totals_of_blocks(const Node *node, Grain grain) {
    Type type = node->term->type;
    Expr *count = element_count(node->extents);
    Expr *length = block_length(grain, count, integer(1), integer(grain.steps));
    Expr *blocks = host_size(ceil_divide(count, length), integer(grain.tasks));
    Program *program = begin_program(DIMS(blocks));
    Code *code = &program->code;
    Tensor *totals = program_result(program, type, DIMS(blocks));
    Expr *own = axis_variable(0, blocks);
    Expr *total = mutable(code, "total", identity_of(node->combine, type));
    bool drifts = node->combine == OP_ADD && type == TYPE_F32 && length->hi > LONG_SUM;
    Expr *lost = drifts ? mutable(code, "lost", like(total, 0)) : NULL;
    Expr *place = begin_block(code, grain, DIMS(blocks, length), count);
    Dims k = unflatten_index(place, node->extents);
    AxisValues values = {0};
    for (int axis = 0; axis < k.rank; axis++)
        values.at[MAX_RANK + axis] = k.at[axis];
    Expr *term = substitute(node->term, &values);
    if (lost)
        add_with_carry(code, total, lost, add(term, lost));
    else
        assign(code, total, binary(is_conjunction(node) ? OP_AND : node->combine, total, term));
    end(code);
    store(code, totals, DIMS(own), total);
    end_program(program);
    return totals;
}

static bool spread_total(Node *node, void *machine) {
    if (!is_worth_spreading(node, machine))
        return true;
    Tensor *totals = totals_of_blocks(node, grain_of(machine));
    // A new node, since the old one has its tile already.
    Node *rest = append_node(NODE_REDUCE);
    *rest = *node;
    rest->extents = totals->shape;
    rest->term = load(totals, reduction_over(rest->extents));
    result_of(rest)->producer = rest;
    return false;
}

void spread_totals(Graph *graph, const Machine *machine) {
    visit_nodes(graph->body, spread_total, (void *)machine);
}
