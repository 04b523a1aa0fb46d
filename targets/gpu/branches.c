// A map that picks a formula by its place, as Winograd's transforms do, gives a work-item a whole
// tile of places, which share their loads. A small layer then has too few work-items. There, each
// takes one line of the tile instead, and branches to that line's formulas. Its neighbours differ
// in the innermost axis, so they take the same branch.
#include "targets/cpu/processor.h"
#include "targets/gpu/gpu.h"

void branch_if_idle(const Node *node, Tile *tile, const Machine *machine) {
    enum { MOST_BRANCHES = 8 };
    const Tensor *result = result_of(node);
    double items = typical_count(result->shape);
    int axis = -1;
    for (int i = result->shape.rank - 1; i >= 0; i--) {
        int granule = tile->granule[result->layout.order[i]];
        items /= granule;
        if (granule > 1 && granule <= MOST_BRANCHES && i < result->shape.rank - 1)
            axis = result->layout.order[i];
    }
    if (axis < 0 || !dims_are_static(result->shape) ||
        !is_idle(lone_items(items), &machine->costs.groups))
        return;
    tile->branch_axis = axis;
    tile->branches = tile->granule[axis];
    tile->granule[axis] = 1;
}

void emit_branches(const Job *job) {
    int axis = job->tile->branch_axis;
    Expr *count = integer(job->tile->branches);
    Expr *place = job->box[axis].start;
    Expr *first = mul(let_index(job->code, "tile", divide(place, count),
                                ceil_divide(result_of(job->node)->shape.at[axis], count)),
                      count);
    Expr *line = let(job->code, "line", modulo(place, count));
    for (int i = 0; i < count->lo && i < result_of(job->node)->shape.at[axis]->hi; i++) {
        Job branch = *job;
        branch.box[axis] = (Range){plus(first, i), plus(first, i + 1)};
        begin_when(job->code, equal(line, integer(i)));
        emit_stage_alone(&branch);
        end(job->code);
    }
}
