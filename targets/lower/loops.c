// What the loop builders have in common.
#include "targets/lower/loops.h"

Expr *lanes_from(const Job *job, Expr *start, Expr *stop) {
    Expr *lanes = integer(job->tile->lanes);
    if (job->tile->lanes == 1)
        return start;
    return add(start, lane_variable(
                          stop ? let(job->code, "count", clamp(sub(stop, start), integer(0), lanes))
                               : lanes));
}

Expr *lanes_within(const Job *job, Expr *start) {
    Expr *extent = result_of(job->node)->shape.at[job->tile->vector_axis];
    return lanes_from(job, start,
                      is_value(modulo(extent, integer(job->tile->lanes)), 0) ? NULL : extent);
}

Expr *range_size(Range range) {
    return maximum(sub(range.stop, range.start), integer(0));
}

Op lane_fold(Op combine) {
    return combine == OP_ADD   ? OP_LANE_SUM
           : combine == OP_MUL ? OP_LANE_PRODUCT
           : combine == OP_MIN ? OP_LANE_MIN
                               : OP_LANE_MAX;
}

Expr *new_accumulator(const Job *job) {
    Expr *initial = identity_of(job->node->combine, job->term->type);
    Expr *total = (job->tile->lanes > 1 ? mutable_vector : mutable)(job->code, "sum", initial);
    total->variable->is_sum = job->node->combine == OP_ADD && total->type == TYPE_F32;
    return total;
}

void accumulate(const Job *job, Expr *total, Expr *term) {
    bool is_product = job->node->combine == OP_ADD && term->op == OP_MUL;
    assign(job->code, total,
           is_product ? multiply_add(term->args[0], term->args[1], total)
                      : binary(job->node->combine, total, term));
}

void finish(const Job *job, const AxisValues *at, Expr *total) {
    Expr *value = substitute(job->value, at);
    assign(job->code, substitute(job->destination, at),
           total ? replace(value, accumulator(total->type), total) : value);
}

static double cycles_after_total(const Expr *e, Table *seen) {
    if (!e->count || !(e->flags & HAS_ACCUMULATOR) || !table_add(seen, e))
        return 0;
    double cycles = op_info(e->op)->cycles;
    for (int i = 0; i < e->count; i++)
        cycles += cycles_after_total(e->args[i], seen);
    return cycles;
}

double epilogue_cycles(const Job *job) {
    return cycles_after_total(job->value, &(Table){0});
}

int begin_reduction(const Job *job, int count, AxisValues *at) {
    int opened = 0;
    for (int axis = 0; axis < count; axis++) {
        if (MAX_RANK + axis == job->tile->vector_axis)
            continue;
        at->at[MAX_RANK + axis] =
            begin_for(job->code, "k", integer(0), job->node->extents.at[axis]);
        opened++;
    }
    return opened;
}

void end_loops(const Job *job, int count) {
    while (count--)
        end(job->code);
}

AxisValues move_to_row(const Job *job, AxisValues at, const int *axes, Dims extents, Expr *row) {
    Dims index = unflatten_index(row, extents);
    for (int i = 0; i < index.rank; i++)
        at.at[axes[i]] = add(job->box[axes[i]].start, index.at[i]);
    return at;
}
