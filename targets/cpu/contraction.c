// Contractions. The register tile holds `rows` x `vectors` sums: each step of the reduction loads
// one row of a packed panel, and multiplies it by one broadcast value for each row of the tile.
// All axes that the panel ignores count as one run of rows, so a convolution needs no im2col.
#include "compiler/ir/polynomial.h"
#include "targets/cpu/panel.h"
#include "targets/cpu/processor.h"

// Names the part of a load's offset that the reduction does not change. Rows that lie a constant
// distance apart then share one base address.
static Expr *with_base(const Job *job, Table *bases, Expr *operand) {
    if (operand->op != OP_LOAD && operand->flags & HAS_LOAD) {
        Expr **args = NEW_ARRAY(Expr *, operand->count);
        for (int i = 0; i < operand->count; i++)
            args[i] = with_base(job, bases, operand->args[i]);
        return expr_rebuild(operand, args);
    }
    if (operand->op != OP_LOAD)
        return operand;
    Expr *offset = operand->args[0];
    Expr *fixed = terms_without_axes(offset, ~0U);
    Terms terms = terms_of(fixed);
    FOR_EACH (term, terms)
        if (term.product->flags & IS_VECTOR)
            fixed = sub(fixed, term_value(term));
    if (!table_get(bases, fixed))
        table_set(bases, fixed, let(job->code, "base", fixed));
    return load_if(load_guard(operand), operand->tensor,
                   DIMS(add(sub(offset, fixed), table_get(bases, fixed))));
}

// Rows at or past `stop`, if there is one, repeat the last and are not stored.
static void emit_tile(const Panel *panel, Expr *tile_number, Expr *first, int rows, Expr *stop) {
    const Job *job = panel->job;
    int vectors = job->tile->vectors;
    bool is_whole = rows == job->tile->rows && !stop;
    Expr *factor = is_whole && panel->widened ? panel->widened : job->factor;
    Table bases = {0};
    Products tile = {.rows = rows, .prepared_row = panel->prepared_row};
    add_prefetches(&tile, panel, tile_number, first);
    for (int r = 0; r < rows; r++) {
        AxisValues at = place_of_row(panel, stop && r ? minimum(plus(first, r), plus(stop, -1))
                                                      : plus(first, r));
        tile.data[r] = with_base(job, &bases, substitute(job->term, &at));
    }
    for (int v = 0; v < vectors; v++) {
        AxisValues at = panel->at;
        at.at[job->tile->vector_axis] =
            factor == job->factor
                ? packed_columns(job, panel->column, v)
                : lanes_from(job, plus(panel->column, (int64_t)v * job->tile->lanes), NULL);
        tile.weights[v] = with_base(job, &bases, substitute(factor, &at));
    }
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            tile.sums[r][v] = new_accumulator(job);
    const Microkernel *microkernel = job->tile->microkernel;
    (tile.prepared_row ? microkernel->for_one_row->reduce : microkernel->reduce)(job, &tile);
    finish_tile(panel, first, rows, stop, tile.sums);
}

static void emit_rows(const Panel *panel) {
    Code *code = panel->job->code;
    const Tile *tile = panel->job->tile;
    Expr *count = element_count(panel->row_extents);
    Expr *whole_tiles = divide(count, integer(tile->rows));
    Expr *number = begin_for(code, "m", integer(0), whole_tiles);
    emit_tile(panel, add(mul(panel->line, whole_tiles), number), times(number, tile->rows),
              tile->rows, NULL);
    end(code);
    Expr *done = times(whole_tiles, tile->rows);
    Expr *left = sub(count, done);
    if (is_constant(left)) {
        if (left->lo)
            emit_tile(panel, remainder_prefetches(panel) ? whole_tiles : NULL, done, (int)left->lo,
                      NULL);
        return;
    }
    int rows = remainder_rows(tile->rows, tile->vectors);
    emit_tile(panel, NULL, begin_steps(code, "m", done, count, rows), rows, count);
    end(code);
}

// Rows that run on from one line of an image to the next fill every tile, but each then needs an
// address of its own, unless the data are contiguous. Long lines are better taken one at a time.
static bool takes_lines_apart(const Panel *panel) {
    enum { CYCLES_PER_ADDRESS = 5 };
    const Job *job = panel->job;
    const Tile *tile = job->tile;
    int last = panel->row_extents.rank - 1;
    if (last < 1)
        return false;
    AxisValues at = place_of_row(panel, axis_variable(0, element_count(panel->row_extents)));
    Exprs remainders = parts_of(substitute(job->term, &at), OP_MOD);
    bool is_contiguous = true;
    FOR_EACH (remainder, remainders)
        is_contiguous = is_contiguous && !uses_axis(remainder, 0);
    int64_t depth = (int64_t)typical_count(job->node->extents);
    int64_t length = typical_value(panel->planned_rows.at[last]);
    int64_t rows = (int64_t)typical_count(panel->planned_rows);
    double together = panel_cycles(job->machine, tile->rows, tile->vectors, rows, depth) +
                      (double)rows * CYCLES_PER_ADDRESS;
    // The sums have taken the registers that the addresses need, so each step loads those again.
    if (job->machine->is_single_issue)
        together += (double)(rows * depth) / job->machine->costs.loads_per_cycle;
    return !is_contiguous &&
           panel_cycles(job->machine, tile->rows, tile->vectors, length, depth) * (double)rows <
               together * (double)length;
}

static void emit_panel(Panel panel) {
    const Job *job = panel.job;
    int lines = takes_lines_apart(&panel) ? panel.row_extents.rank - 1 : 0;
    if (widens_panels_once(job->node, job->tile, job->machine,
                           (int64_t)typical_count(panel.planned_rows))) {
        Expr *count = element_count(dims_from(panel.row_extents, lines));
        begin_when(job->code, at_most(integer(job->tile->rows), count));
        panel.widened = widen_panel(job, panel.at, panel.column);
        end(job->code);
    }
    panel.line = integer(0);
    for (int i = 0; i < lines; i++) {
        Expr *position = begin_for(job->code, "y", integer(0), panel.row_extents.at[i]);
        panel.at.at[panel.row_axes[i]] = add(job->box[panel.row_axes[i]].start, position);
        panel.line = add(mul(panel.line, panel.row_extents.at[i]), position);
    }
    panel.row_axes += lines;
    panel.row_extents = dims_from(panel.row_extents, lines);
    emit_rows(&panel);
    end_loops(job, lines);
}

static bool has_row_microkernel(const Job *job) {
    const RowMicrokernel *microkernel = job->tile->microkernel->for_one_row;
    return microkernel && microkernel->serves(job);
}

// Converts a task's one row for all its panels, if that is of use and `is_needed` holds.
static void prepare_one_row(Panel *panel, Expr *is_needed) {
    const Job *job = panel->job;
    if (!has_row_microkernel(job))
        return;
    AxisValues at = place_of_row(panel, integer(0));
    panel->prepared_row =
        job->tile->microkernel->for_one_row->prepare(job, substitute(job->term, &at), is_needed);
}

// A matrix-vector product is bound by memory and by latency, so it reads several weight panels at
// once, to keep more loads and more sums in flight. Returns the first panel that is left.
static Expr *emit_one_row(Panel panel, Expr *first, Expr *stop) {
    Job job = *panel.job;
    Tile tile = *job.tile;
    int axis = tile.vector_axis;
    int width = tile.granule[axis];
    // Converting the row pays even for one panel.
    int64_t panels = MAX(planned_panels(&job), has_row_microkernel(&job) ? 2 : 1);
    int count = panels_for_one_row(job.node, &tile, panels);
    if (count == 1)
        return first;
    // A converted row has several sums for each vector, and is bound by arithmetic.
    if (has_row_microkernel(&job))
        count = 1;
    tile.rows = 1;
    tile.vectors *= count;
    tile.granule[axis] *= count;
    job.tile = &tile;
    panel.job = &job;
    Expr *groups =
        choose(equal(element_count(panel.row_extents), integer(1)),
               maximum(divide(sub(stop, first), integer(count)), integer(0)), integer(0));
    groups = let(job.code, "groups", groups);
    panel.row_extents = panel.planned_rows = dims_filled(panel.row_extents.rank, integer(1));
    prepare_one_row(&panel, less(integer(0), groups));
    Expr *group = begin_for(job.code, "group", integer(0), groups);
    panel.column = times(add(first, times(group, count)), width);
    emit_tile(&panel, integer(0), integer(0), 1, NULL);
    end(job.code);
    return add(first, times(groups, count));
}

void emit_contraction_stage(const Job *job) {
    int rank = result_of(job->node)->shape.rank;
    int order[MAX_RANK];
    loop_order(job->node, job->tile, order);
    Panel panel = {.job = job, .block = whole_reduction(job)};
    int opened = 0;
    for (int i = 0; i < rank - 1; i++) {
        Range range = job->box[order[i]];
        if (job->tile->row_axes >> order[i] & 1) {
            panel.row_axes = panel.row_axes ? panel.row_axes : &order[i];
            Span span = job->spans[order[i]];
            Expr *extent = result_of(job->node)->shape.at[order[i]];
            dims_push(&panel.planned_rows,
                      span.step ? minimum(integer(span.size), extent) : extent);
            dims_push(&panel.row_extents, range_size(range));
        } else {
            panel.at.at[order[i]] = begin_for(job->code, "i", range.start, range.stop);
            opened++;
        }
    }
    Range columns = job->box[job->tile->vector_axis];
    Expr *width = integer(job->tile->granule[job->tile->vector_axis]);
    Expr *stop = ceil_divide(columns.stop, width);
    Expr *first = emit_one_row(panel, divide(columns.start, width), stop);
    if (is_value(element_count(panel.row_extents), 1))
        prepare_one_row(&panel, boolean(true));
    panel.first_panel = first;
    panel.stop_panel = stop;
    begin_depth_blocks(&panel);
    panel.column = mul(begin_for(job->code, "panel", first, stop), width);
    emit_panel(panel);
    end(job->code);
    end_depth_blocks(&panel);
    end_loops(job, opened);
}
