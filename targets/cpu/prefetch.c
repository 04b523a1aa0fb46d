// A product has arithmetic to hide its memory traffic behind, but the processor cannot see that
// traffic coming. So each tile asks for what will be needed soon, a little at a time: the next
// panel of weights, the next rows of data, and the lines that its own epilogue reads and writes.
#include "targets/cpu/panel.h"

enum { LINE_BYTES = 64 };

typedef struct {
    const Panel *panel;
    Expr *number, *first;
    Expr *steps_ahead; // to the next panel
    Exprs epilogue;    // the elements to fetch for each row
} Prefetcher;

static void prefetch(const Job *job, Tensor *buffer, Expr *offset) {
    emit(job->code, (Stmt){.kind = STMT_PREFETCH, .target = load(buffer, DIMS(offset))});
}

static void prefetch_run(const Job *job, Tensor *buffer, Expr *offset, int64_t count) {
    for (int64_t line = 0; line < count; line += LINE_BYTES / type_bytes(buffer->type))
        prefetch(job, buffer, plus(offset, line));
}

// Scratch and small tensors are in a cache already.
static bool lies_far(const Job *job, const Expr *element) {
    FOR_EACH (buffer, job->kernel->buffers)
        if (element->op == OP_LOAD && buffer.flat == element->tensor && is_parameter(&buffer))
            return typical_count(buffer.owner->shape) * type_bytes(buffer.owner->type) >
                   2.0 * (double)job->machine->l1_bytes;
    return false;
}

// The factor's load of what it multiplies by, and not of a scale or a zero point.
static const Expr *first_load(const Expr *factor) {
    while (factor->op != OP_LOAD && factor->count)
        factor = factor->args[0];
    return factor;
}

static bool streams_weights(const Job *job) {
    enum { FEW_BYTES = 16 << 10 };
    const Expr *weights = first_load(job->node->factor);
    // One row of float32 is all loads, which the processor runs ahead of by itself.
    if (weights->op != OP_LOAD ||
        (job->tile->rows == 1 && !job->tile->microkernel->has_narrow_weights))
        return false;
    return weights->tensor->is_constant
               ? tensor_bytes(weights->tensor)->lo > FEW_BYTES
               : weights->tensor->layout.is_packed && lies_far(job, first_load(job->factor));
}

static Expr *offset_at_start(const Job *job, const Expr *element, AxisValues at) {
    for (int axis = 0; axis < job->node->extents.rank; axis++)
        at.at[MAX_RANK + axis] = integer(0);
    return substitute(element->args[0], &at);
}

static int64_t panels_in_tile(const Tile *tile) {
    return tile->panel_width ? ceil_quotient(tile->granule[tile->vector_axis], tile->panel_width)
                             : 1;
}

// How many steps ahead in the packed weights the panel lies that is read after this one. After a
// task's last, that is the first of the next block of depth, of the next outer place or task.
static Expr *steps_to_next_panel(const Panel *panel, Expr *steps) {
    const Job *job = panel->job;
    const DepthBlock *block = &panel->block;
    int axis = job->tile->vector_axis;
    if (!panel->stop_panel)
        return times(steps, panels_in_tile(job->tile));
    Expr *stride = times(block->all_steps, panels_in_tile(job->tile));
    Expr *width = integer(job->tile->granule[axis]);
    Expr *taken = sub(panel->stop_panel, panel->first_panel);
    Expr *skipped = sub(ceil_divide(result_of(job->node)->shape.at[axis], width), taken);
    bool has_outer_places = false;
    for (int outer = 0; outer < result_of(job->node)->shape.rank; outer++)
        has_outer_places = has_outer_places || (outer != axis && uses_axis(job->factor, outer) &&
                                                range_size(job->box[outer])->hi > 1);
    Expr *after_task =
        sub(mul(has_outer_places ? plus(skipped, 1) : integer(1), stride), block->first_step);
    Expr *after_block = sub(steps, mul(plus(taken, -1), stride));
    return choose(less(add(panel->column, width), mul(panel->stop_panel, width)), stride,
                  choose(block->is_last, after_task, after_block));
}

bool remainder_prefetches(const Panel *panel) {
    enum { FEW_TILES = 6 };
    const Expr *rows = element_count(panel->row_extents);
    int height = panel->job->tile->rows;
    return is_constant(rows) && rows == element_count(panel->planned_rows) && rows->lo % height &&
           rows->lo / height < FEW_TILES;
}

// Weights come from memory, and a panel's first tile would wait for all of it. So each tile
// fetches its share of the next panel.
static void prefetch_next_panel(const Prefetcher *prefetcher, Expr *step, Expr *steps) {
    const Panel *panel = prefetcher->panel;
    const Job *job = panel->job;
    const Tile *tile = job->tile;
    int64_t tiles =
        (int64_t)typical_count(panel->planned_rows) / tile->rows + remainder_prefetches(panel);
    if (!streams_weights(job) || tiles < 1)
        return;
    const Expr *weights = first_load(job->factor);
    int64_t width =
        (int64_t)(tile->panel_width ? tile->panel_width : tile->granule[tile->vector_axis]) *
        tile->microkernel->products_per_instruction;
    int64_t share = ceil_quotient(width * panels_in_tile(tile), tiles);
    AxisValues start = panel->at;
    start.at[tile->vector_axis] = panel->column;
    Expr *next = add(offset_at_start(job, weights, start), times(prefetcher->steps_ahead, width));
    Expr *fetched = times(add(mul(prefetcher->number, steps), step), share);
    // Between one block of depth in a panel and that in the next lie the other blocks.
    if (panels_in_tile(tile) > 1) {
        Expr *passed = divide(times(prefetcher->number, share), integer(width));
        next = add(next, times(mul(passed, sub(panel->block.all_steps, steps)), width));
    }
    prefetch_run(job, weights->tensor, add(next, fetched), share);
}

// With few panels, the data are a large part of the traffic. Rows that follow one another without
// a gap are one stream, which stays a tile ahead.
static void prefetch_next_rows(const Prefetcher *prefetcher, Expr *step) {
    enum { FEW_PANELS = 2 };
    const Panel *panel = prefetcher->panel;
    const Job *job = panel->job;
    int rows = job->tile->rows;
    const Expr *data = first_load(job->term);
    if (rows == 1 || planned_panels(job) > FEW_PANELS || !lies_far(job, data))
        return;
    Expr *depth = element_count(job->node->extents);
    Expr *start = offset_at_start(job, data, place_of_row(panel, prefetcher->first));
    Expr *second = offset_at_start(job, data, place_of_row(panel, plus(prefetcher->first, 1)));
    int64_t count = (int64_t)rows * job->tile->microkernel->depth_group;
    if (sub(second, start) == depth)
        prefetch_run(job, data->tensor, add(add(start, times(depth, rows)), times(step, count)),
                     count);
}

static void prefetch_operands(const void *context, const AxisValues *k) {
    const Prefetcher *prefetcher = context;
    const Job *job = prefetcher->panel->job;
    if (job->tile->lanes == 1 || !prefetcher->number)
        return;
    Dims steps = dims_slice(job->node->extents, 0, looped_axes(job));
    Dims step = steps;
    for (int axis = 0; axis < steps.rank; axis++)
        step.at[axis] = k->at[MAX_RANK + axis];
    prefetch_next_panel(prefetcher, flatten_index(step, steps), element_count(steps));
    prefetch_next_rows(prefetcher, flatten_index(step, steps));
}

// Each part of the reduction fetches one row's lines. All at once would stall the weights' loads.
static void prefetch_epilogue(const void *context, Expr *part) {
    enum { ROWS_AHEAD = 3 };
    const Prefetcher *prefetcher = context;
    const Panel *panel = prefetcher->panel;
    const Tile *tile = panel->job->tile;
    AxisValues at = place_of_row(panel, add(prefetcher->first, plus(part, ROWS_AHEAD)));
    at.at[tile->vector_axis] = panel->column;
    FOR_EACH (element, prefetcher->epilogue)
        prefetch_run(panel->job, element->tensor, substitute(element->args[0], &at),
                     tile->granule[tile->vector_axis]);
}

// Those of the result and of the epilogue's operands that lie far, and in rows along the columns.
static Exprs far_rows_of_epilogue(const Job *job) {
    enum { MOST = 3 };
    int columns = job->tile->vector_axis;
    Exprs elements = parts_of(job->value, OP_LOAD);
    PUSH(elements, job->destination);
    Exprs far = {0};
    FOR_EACH (element, elements)
        if (far.count < MOST && lies_far(job, element) && element->axes & job->tile->row_axes &&
            !(element->args[0]->flags & HAS_LOAD) &&
            typical_stride(element, columns, result_of(job->node)->shape.at[columns]) == 1)
            PUSH(far, element);
    return far;
}

void add_prefetches(Products *tile, const Panel *panel, Expr *number, Expr *first) {
    // A shorter reduction cannot be cut, and beside a longer one the epilogue hardly counts.
    enum { FEWEST_STEPS_IN_PART = 2, MOST_STEPS = 512 };
    const Job *job = panel->job;
    Prefetcher *prefetcher = NEW(Prefetcher);
    *prefetcher = (Prefetcher){panel, number, first};
    prefetcher->steps_ahead =
        let(job->code, "ahead",
            steps_to_next_panel(
                panel, element_count(dims_slice(job->node->extents, 0, looped_axes(job)))));
    tile->context = prefetcher;
    tile->begin_step = prefetch_operands;
    tile->begin_part = prefetch_epilogue;
    if (!number || tile->rows < job->tile->rows || tile->rows == 1 || job->tile->lanes == 1 ||
        looped_axes(job) != 1 || panel->block.sums)
        return;
    const Expr *steps = job->node->extents.at[0];
    if (!is_constant(steps) || steps->lo < (int64_t)FEWEST_STEPS_IN_PART * tile->rows ||
        steps->lo > MOST_STEPS)
        return;
    prefetcher->epilogue = far_rows_of_epilogue(job);
    tile->parts = prefetcher->epilogue.count ? tile->rows : 0;
}
