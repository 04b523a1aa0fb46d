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
    // What is left goes to the first sum, whose terms long_sums.c counts.
    Expr *whole_end = times(divide(length, integer(lanes)), lanes);
    if (count > 1) {
        // The bound shows that this loop is short.
        Expr *left = minimum(sub(whole_end, body_end), integer(stride - lanes));
        start = add(body_end, begin_steps(code, "k", integer(0), left, lanes));
        add_vector(job, at, sums[0], start, NULL);
        end(code);
    }
    begin_when(code, less(whole_end, length));
    add_vector(job, at, sums[0], whole_end, length);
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

static bool calls_libm(Expr *epilogue) {
    static const Op functions[] = {OP_EXP, OP_LOG, OP_LOG1P, OP_POW};
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (parts_of(epilogue, functions[i]).count)
            return true;
    return false;
}

// Collects a vector of totals along the result's `axis`, for an epilogue that is slow on scalars.
static void emit_rows_together(const Job *job, AxisValues at, int axis) {
    Code *code = job->code;
    Range range = job->box[axis];
    Expr *lanes = integer(job->tile->lanes);
    Expr *first = begin_steps(code, "x", range.start, range.stop, lanes->lo);
    Tensor *totals = local_array(code, "totals", TYPE_F32, lanes->lo);
    Expr *vector = load(totals, DIMS(lane_variable(lanes)));
    assign(code, vector, number(TYPE_F32, 1));
    Expr *row = begin_for(code, "i", integer(0), minimum(sub(range.stop, first), lanes));
    at.at[axis] = add(first, row);
    store(code, totals, DIMS(row), reduce_row(job, at));
    end(code);
    at.at[axis] = lanes_from(job, first, range.stop);
    finish(job, &at, let(code, "total", vector));
    end(code);
}

void emit_row_stage(const Job *job) {
    Job rows = *job;
    while (lengthen_row(&rows))
        continue;
    const Tensor *result = result_of(job->node);
    int shared =
        job->term->type == TYPE_F32 && calls_libm(job->value) ? innermost_axis(result) : -1;
    int order[MAX_RANK];
    loop_order(job->node, job->tile, order);
    AxisValues at = {0};
    for (int i = 0; i < result->shape.rank; i++)
        if (order[i] != shared)
            at.at[order[i]] =
                begin_for(job->code, "i", job->box[order[i]].start, job->box[order[i]].stop);
    if (shared >= 0)
        emit_rows_together(&rows, at, shared);
    else
        finish(job, &at, reduce_row(&rows, at));
    end_loops(job, result->shape.rank - (shared >= 0));
}
