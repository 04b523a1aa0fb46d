// Maps and reductions for a work-group. Each result is shared by some slices of the work-group,
// which take turns along the reduction. Neighbouring work-items read neighbouring elements: they
// are the slices of one row, or the same slice of several columns. A one-row product is the second
// kind.
#include "targets/gpu/work_group.h"

void emit_shared_map(const Job *job) {
    Expr *unit = begin_steps(job->code, "unit", job->kernel->item, element_count(units_of_box(job)),
                             job->tile->group.size);
    AxisValues at = place_of_unit(job, unit);
    int axis = job->tile->vector_axis;
    if (axis >= 0)
        at.at[axis] = lanes_from(job, at.at[axis], NULL);
    finish(job, &at, NULL);
    end(job->code);
    if (job->node != root_of(job->kernel->plan) || has_scratch(job->kernel))
        barrier(job);
}

// The slice's share of one result, or of one vector of them.
static Expr *reduce_slice(const Job *job, AxisValues at, Expr *slice) {
    const Tile *tile = job->tile;
    Dims steps = job->node->extents;
    int last = steps.rank - 1;
    int fastest = tile->form == TILE_ROW ? tile->vector_axis - MAX_RANK : last;
    int lanes = tile->form == TILE_ROW ? tile->lanes : 1;
    if (last >= 0)
        steps = dims_insert(dims_remove(steps, fastest), last,
                            divide(steps.at[fastest], integer(lanes)));
    Expr *total = new_accumulator(job);
    Dims k = unflatten_index(
        begin_steps(job->code, "k", slice, element_count(steps), tile->group.slices), steps);
    if (last >= 0)
        k = dims_insert(dims_remove(k, last), fastest, times(k.at[last], lanes));
    for (int axis = 0; axis < k.rank; axis++)
        at.at[MAX_RANK + axis] = k.at[axis];
    if (tile->vector_axis >= 0)
        at.at[tile->vector_axis] = lanes_from(job, at.at[tile->vector_axis], NULL);
    if (job->factor)
        add_product(job, total, substitute(job->term, &at), substitute(job->factor, &at));
    else
        accumulate(job, total, substitute(job->term, &at));
    end(job->code);
    return lanes > 1 ? mutable(job->code, "row", unary(lane_fold(job->node->combine), total))
                     : total;
}

void emit_shared_reduction(const Job *job) {
    const Tile *tile = job->tile;
    bool is_row = tile->form == TILE_ROW;
    Expr *slices = integer(tile->group.slices);
    Expr *width = integer(tile->group.size / tile->group.slices);
    Expr *item = job->kernel->item;
    Expr *slice = let(job->code, "slice", is_row ? modulo(item, slices) : divide(item, width));
    Expr *units = element_count(units_of_box(job));
    Expr *wanted = add(mul(begin_tiles(job, ceil_divide(units, width)), width),
                       is_row ? divide(item, slices) : modulo(item, width));

    // Work-items past the end repeat the last result, since all must reach the barriers.
    AxisValues at =
        place_of_unit(job, let_index(job->code, "unit", minimum(wanted, plus(units, -1)), units));
    Expr *total = reduce_slice(job, at, slice);
    begin_joined(job, &total, 1, slice, is_row ? 1 : (int)width->lo);
    begin_when(job->code, less(wanted, units));
    if (!is_row && tile->vector_axis >= 0)
        at.at[tile->vector_axis] = lanes_within(job, at.at[tile->vector_axis]);
    finish(job, &at, let(job->code, "total", total));
    end_loops(job, 2);
    end_tiles(job);
}
