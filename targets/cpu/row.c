// Row reductions: vectors run along the reduced axis, and are folded once for each result.
#include "targets/cpu/processor.h"

// Accumulates the vector at `start`. Lanes at or past `stop`, if there is one, change nothing.
static void add_vector(const Job *job, AxisValues at, Expr *total, Expr *start, Expr *stop) {
    at.at[job->tile->vector_axis] = lanes_from(job, start, stop);
    Expr *term = substitute(job->term, &at);
    if (stop)
        term = choose(less(lanes_from(job, start, NULL), stop), term,
                      identity_of(job->node->combine, term->type));
    accumulate(job, total, term);
}

static Expr *reduce_row(const Job *job, AxisValues at) {
    enum { MOST_SUMS = 4 }; // enough to hide the latency of an addition
    Code *code = job->code;
    int lanes = job->tile->lanes;
    Expr *length = job->node->extents.at[job->tile->vector_axis - MAX_RANK];
    int count = (int)MIN(MAX(planned_extent(length) / lanes, 1), MOST_SUMS);
    Expr *sums[MOST_SUMS] = {0};
    for (int i = 0; i < count; i++)
        sums[i] = new_accumulator(job);

    int opened = begin_reduction(job, job->node->extents.rank, &at);
    int64_t stride = (int64_t)count * lanes;
    Expr *body_end = times(divide(length, integer(stride)), stride);
    Expr *start = begin_steps(code, "k", integer(0), body_end, stride);
    for (int i = 0; i < count; i++)
        add_vector(job, at, sums[i], plus(start, (int64_t)i * lanes), NULL);
    end(code);
    Expr *whole_end = times(divide(length, integer(lanes)), lanes);
    if (count > 1) {
        add_vector(job, at, sums[0], begin_steps(code, "k", body_end, whole_end, lanes), NULL);
        end(code);
    }
    begin_when(code, less(whole_end, length));
    add_vector(job, at, sums[count - 1], whole_end, length);
    end_loops(job, opened + 1);

    Expr *total = sums[0];
    for (int i = 1; i < count; i++)
        total = binary(job->node->combine, total, sums[i]);
    return let(code, "total", unary(lane_fold(job->node->combine), total));
}

// Joins the axis before the vectorised one to it, if memory runs straight through both.
static bool lengthen_row(Job *job) {
    Dims extents = job->node->extents;
    int inner = job->tile->vector_axis - MAX_RANK;
    int outer = inner - 1;
    while (outer >= 0 && is_value(extents.at[outer], 1))
        outer--;
    if (outer < 0)
        return false;
    Expr *length = mul(extents.at[outer], extents.at[inner]);
    Expr *position = axis_variable(MAX_RANK + inner, length);
    AxisValues split = {0};
    split.at[MAX_RANK + outer] = divide(position, extents.at[inner]);
    split.at[MAX_RANK + inner] = modulo(position, extents.at[inner]);
    Expr *term = substitute(job->term, &split);
    if (expr_contains(term, split.at[MAX_RANK + outer]) ||
        expr_contains(term, split.at[MAX_RANK + inner]))
        return false;
    Node *node = NEW(Node);
    *node = *job->node;
    node->extents = dims_with(dims_with(extents, outer, integer(1)), inner, length);
    job->node = node;
    job->term = term;
    return true;
}

void emit_row_stage(const Job *given) {
    Job *job = NEW(Job);
    *job = *given;
    while (lengthen_row(job))
        continue;
    int rank = result_of(job->node)->shape.rank;
    int order[MAX_RANK];
    loop_order(job->node, job->tile, order);
    AxisValues at = {0};
    for (int i = 0; i < rank; i++)
        at.at[order[i]] =
            begin_for(job->code, "i", job->box[order[i]].start, job->box[order[i]].stop);
    finish(job, &at, reduce_row(job, at));
    end_loops(job, rank);
}
