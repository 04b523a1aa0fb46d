// Blocking of a long reduction. A whole panel of it would not stay in L2 beside the data and the
// panel that is being prefetched. So a task multiplies all its rows and panels by one block of the
// reduction at a time, and keeps the sums so far in scratch.
#include "targets/cpu/panel.h"
#include "targets/cpu/processor.h"

enum {
    BLOCK_STEPS = 512,       // beside which the sums' trip to scratch hardly counts
    MOST_PLAIN_BLOCKS = 2048 // more are added with compensation
};

int64_t depth_blocks(const Stage *stage, const Machine *machine, int64_t depth, int64_t rows) {
    const Tile *tile = stage->tile;
    double panel_bytes = (double)depth * tile->granule[tile->vector_axis] * sizeof(float);
    if (tile->lanes == 1 || tile->microkernel->has_narrow_weights ||
        tile->microkernel->depth_group > 1 || stage->node->term->type != TYPE_F32 ||
        rows <= tile->rows ||
        panel_bytes <= machine->costs.cache_share.whole_panel * (double)machine->l2_bytes)
        return 1;
    Dims shape = result_of(stage->node)->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if ((tile->row_axes >> axis & 1 || axis == tile->vector_axis) && !stage->spans[axis].step &&
            !is_constant(shape.at[axis]))
            return 1; // the sums' scratch would have no fixed size
    return ceil_quotient(depth, BLOCK_STEPS);
}

static bool is_blocked(const Panel *panel) {
    const Job *job = panel->job;
    Stage stage = {job->node, job->tile};
    for (int axis = 0; axis < MAX_RANK; axis++)
        stage.spans[axis] = job->spans[axis];
    return depth_blocks(&stage, job->machine, (int64_t)typical_count(job->node->extents),
                        (int64_t)typical_count(panel->planned_rows)) > 1;
}

// The job of the part of the reduction that starts at `start` and has these extents.
static const Job *job_of_block(const Job *whole, Dims start, Dims extents) {
    Node *node = NEW(Node);
    *node = *whole->node;
    node->extents = extents;
    Dims k = reduction_over(extents);
    AxisValues moved = {0};
    for (int axis = 0; axis < k.rank; axis++)
        moved.at[MAX_RANK + axis] = add(start.at[axis], k.at[axis]);
    Job *job = NEW(Job);
    *job = *whole;
    job->node = node;
    job->term = substitute(whole->term, &moved);
    job->factor = substitute(whole->factor, &moved);
    return job;
}

DepthBlock whole_reduction(const Job *job) {
    return (DepthBlock){.is_first = boolean(true),
                        .is_last = boolean(true),
                        .first_step = integer(0),
                        .all_steps =
                            element_count(dims_slice(job->node->extents, 0, looped_axes(job)))};
}

// A block takes single places of the outer axes, a stretch of one axis, and all of the inner ones.
void begin_depth_blocks(Panel *panel) {
    const Job *job = panel->job;
    Dims whole = job->node->extents;
    DepthBlock *block = &panel->block;
    if (!is_blocked(panel))
        return;
    int axis = 0;
    while (typical_count(dims_from(whole, axis + 1)) > BLOCK_STEPS)
        axis++;
    int64_t length = typical_value(whole.at[axis]);
    int64_t stretches = ceil_quotient((int64_t)typical_count(dims_from(whole, axis)), BLOCK_STEPS);
    Expr *stretch = integer(ceil_quotient(length, stretches));
    Dims counts = dims_slice(whole, 0, axis);
    dims_push(&counts, ceil_divide(whole.at[axis], stretch));
    // An empty reduction still has a block, which finishes the results.
    Expr *count = maximum(element_count(counts), integer(1));
    Expr *number = begin_for(job->code, "depth", integer(0), count);
    Dims start = unflatten_index(number, counts);
    start.at[axis] = mul(start.at[axis], stretch);
    Dims extents = dims_join(dims_filled(axis, integer(1)), dims_from(whole, axis));
    extents.at[axis] = is_value(modulo(whole.at[axis], stretch), 0)
                           ? stretch
                           : minimum(sub(whole.at[axis], start.at[axis]), stretch);
    extents.at[axis] =
        let(job->code, "steps",
            choose(less(integer(0), block->all_steps), extents.at[axis], integer(0)));
    start = dims_join(start, dims_filled(whole.rank - start.rank, integer(0)));
    int64_t sums = element_count(panel->planned_rows)->hi * planned_panels(job) *
                   job->tile->granule[job->tile->vector_axis];
    block->sums = scratch_array(job->kernel, "sums", sums);
    block->lost = count->hi > MOST_PLAIN_BLOCKS ? scratch_array(job->kernel, "lost", sums) : NULL;
    block->is_first = equal(number, integer(0));
    block->is_last = equal(number, plus(count, -1));
    block->first_step = flatten_index(start, whole);
    panel->job = job_of_block(job, start, extents);
}

void end_depth_blocks(const Panel *panel) {
    if (panel->block.sums)
        end(panel->job->code);
}

static Expr *kept_sum(const Panel *panel, Tensor *array, Expr *row, Expr *vector) {
    const Job *job = panel->job;
    const Tile *tile = job->tile;
    Expr *rows = integer(element_count(panel->planned_rows)->hi);
    Expr *place = add(mul(panel->line, element_count(panel->row_extents)), row);
    Expr *offset = add(mul(sub(panel->column, job->box[tile->vector_axis].start), rows),
                       times(place, tile->granule[tile->vector_axis]));
    return load(array, DIMS(lanes_from(job, add(offset, times(vector, tile->lanes)), NULL)));
}

Expr *with_earlier_blocks(const Panel *panel, Expr *row, Expr *vector, Expr *total) {
    const DepthBlock *block = &panel->block;
    Code *code = panel->job->code;
    Expr *kept = kept_sum(panel, block->sums, row, vector);
    Expr *kept_lost = block->lost ? kept_sum(panel, block->lost, row, vector) : NULL;
    Expr *so_far = mutable_vector(code, "so_far", total);
    Expr *lost = kept_lost ? mutable_vector(code, "lost", like(total, 0)) : NULL;
    begin_if(code, invert(block->is_first));
    Expr *term = kept_lost ? let(code, "term", add(total, kept_lost)) : total;
    assign(code, so_far, add(kept, term));
    if (lost) {
        Expr *error = sub(term, sub(so_far, kept));
        assign(code, lost,
               choose(less(unary(OP_ABS, error), highest(TYPE_F32)), error, like(error, 0)));
    }
    end(code);
    assign(code, kept, so_far);
    if (lost)
        assign(code, kept_lost, lost);
    return so_far;
}
