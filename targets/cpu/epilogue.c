// What becomes of a product's register tile once its reduction is over. A short epilogue works on
// the registers. Any other is written once, in a loop over a copy of the tile.
#include "targets/cpu/panel.h"

static Expr *column_extent(const Job *job) {
    return result_of(job->node)->shape.at[job->tile->vector_axis];
}

static bool is_ragged(const Job *job) {
    const Tile *tile = job->tile;
    return !is_value(modulo(column_extent(job), integer(tile->granule[tile->vector_axis])), 0);
}

static void finish_vector(const Panel *panel, AxisValues at, Expr *vector, Expr *total) {
    const Job *job = panel->job;
    Expr *extent = column_extent(job);
    Expr *start = add(panel->column, times(vector, job->tile->lanes));
    bool is_partial = is_ragged(job) && !is_value(modulo(extent, integer(job->tile->lanes)), 0);
    begin_when(job->code,
               is_ragged(job) && !is_value(vector, 0) ? less(start, extent) : boolean(true));
    at.at[job->tile->vector_axis] = lanes_from(job, start, is_partial ? extent : NULL);
    finish(job, &at, total);
    end(job->code);
}

static void finish_row(const Panel *panel, Expr *row, Expr *const *totals) {
    for (int v = 0; v < panel->job->tile->vectors; v++)
        finish_vector(panel, place_of_row(panel, row), integer(v), totals[v]);
}

static bool finishes_in_registers(const Panel *panel, const Expr *stop) {
    static const double short_epilogue = 2, short_scalar_epilogue = 16;
    const Job *job = panel->job;
    bool is_whole =
        !stop && (dims_are_static(DIMS(panel->column, column_extent(job))) || !is_ragged(job));
    if (job->machine->is_single_issue && job->tile->microkernel->depth_group > 1)
        return !stop && epilogue_cycles(job) <= short_scalar_epilogue;
    return !panel->block.sums && is_whole && epilogue_cycles(job) <= short_epilogue &&
           innermost_axis(result_of(job->node)) == job->tile->vector_axis;
}

static Expr *tile_element(const Job *job, Tensor *copy, Expr *row, Expr *vector) {
    const Tile *tile = job->tile;
    Expr *start = add(times(row, tile->granule[tile->vector_axis]), times(vector, tile->lanes));
    return load(copy, DIMS(lanes_from(job, start, NULL)));
}

static void finish_copied(const Panel *panel, Expr *row, Expr *vector, Expr *element) {
    Code *code = panel->job->code;
    Expr *total = let(code, "total", element);
    if (panel->block.sums)
        total = with_earlier_blocks(panel, row, vector, total);
    begin_when(code, panel->block.is_last);
    finish_vector(panel, place_of_row(panel, row), vector, total);
    end(code);
}

// Whether the epilogue is so small a share of the work that its code may as well be short.
static bool hardly_counts(const Panel *panel, int rows) {
    enum { MANY_STEPS = 192 };
    const Job *job = panel->job;
    return rows < job->tile->rows ||
           depth_in_instructions(job->node, job->tile->microkernel) >= MANY_STEPS;
}

void finish_tile(const Panel *panel, Expr *first, int rows, Expr *stop,
                 Expr *sums[][MOST_VECTORS]) {
    const Job *job = panel->job;
    int vectors = job->tile->vectors;
    if (finishes_in_registers(panel, stop)) {
        for (int r = 0; r < rows; r++)
            finish_row(panel, plus(first, r), sums[r]);
        return;
    }
    Tensor *copy = local_array(job->code, "tile", job->term->type,
                               (int64_t)rows * job->tile->granule[job->tile->vector_axis]);
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            assign(job->code, tile_element(job, copy, integer(r), integer(v)), sums[r][v]);
    Expr *r = begin_for(job->code, "r", integer(0),
                        stop ? minimum(sub(stop, first), integer(rows)) : integer(rows));
    Expr *row = add(first, r);
    if (hardly_counts(panel, rows)) {
        Expr *v = begin_for(job->code, "v", integer(0), integer(vectors));
        finish_copied(panel, row, v, tile_element(job, copy, r, v));
        end(job->code);
    } else {
        for (int v = 0; v < vectors; v++)
            finish_copied(panel, row, integer(v), tile_element(job, copy, r, integer(v)));
    }
    end(job->code);
}
