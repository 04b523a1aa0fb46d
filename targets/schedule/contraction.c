// Contractions. The register tile holds `rows` x `vectors` sums: each step of the reduction loads
// one row of a packed panel, and multiplies it by one broadcast value for each row of the tile.
// All axes that the panel ignores count as one run of rows, so a convolution needs no im2col.
#include "ir/polynomial.h"
#include "schedule/schedule.h"

enum { FLOATS_PER_LINE = 16 };

typedef struct {
    const Job *job;
    AxisValues at; // the outer loops
    Expr *column;  // where the panel starts
    Expr *line;    // of the image, if a run of rows is one line
    const int *row_axes;
    Dims row_extents, planned_rows; // of this task, and of a typical one
} Panel;

static AxisValues place_of_row(const Panel *panel, Expr *row) {
    AxisValues at = panel->at;
    Dims index = unflatten_index(row, panel->row_extents);
    for (int i = 0; i < index.rank; i++)
        at.at[panel->row_axes[i]] = add(panel->job->box[panel->row_axes[i]].start, index.at[i]);
    return at;
}

// Names the part of a load's offset that the reduction does not change. Rows that lie a constant
// distance apart then share one base address.
static Expr *with_base(const Job *job, Table *bases, Expr *operand) {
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

static void finish_row(const Panel *panel, Expr *row, Expr *const *totals) {
    const Job *job = panel->job;
    int columns = job->tile->vector_axis;
    Expr *extent = result_of(job->node)->shape.at[columns];
    bool is_ragged = !is_value(modulo(extent, integer(job->tile->granule[columns])), 0);
    AxisValues at = place_of_row(panel, row);
    for (int v = 0; v < job->tile->vectors; v++) {
        Expr *start = plus(panel->column, (int64_t)v * job->tile->lanes);
        if (is_false(less(start, extent)))
            break;
        bool may_be_empty = is_ragged && v > 0 && !is_true(less(start, extent));
        if (may_be_empty)
            begin_if(job->code, less(start, extent));
        at.at[columns] = lanes_from(job, start, is_ragged ? extent : NULL);
        finish(job, &at, totals[v]);
        end_loops(job, may_be_empty);
    }
}

// A short epilogue works on the registers. Any other is written once, in a loop over the rows.
static void finish_tile(const Panel *panel, Expr *first, int rows, Expr *stop,
                        Expr *sums[][MOST_VECTORS]) {
    enum { SHORT_EPILOGUE = 3 };
    const Job *job = panel->job;
    const Tile *tile = job->tile;
    int operations = 0;
    for (const Expr *e = job->value; e->count && e->op != OP_LOAD;
         e = e->args[!(e->args[0]->flags & HAS_ACCUMULATOR)])
        operations +=
            e->op <= OP_MAX && e->op != OP_DIV && e->op != OP_MOD ? 1 : 2 * SHORT_EPILOGUE;
    int columns = tile->vector_axis;
    Expr *extent = result_of(job->node)->shape.at[columns];
    bool is_whole = !stop && (dims_are_static(DIMS(panel->column, extent)) ||
                              is_value(modulo(extent, integer(tile->granule[columns])), 0));
    if (rows == 1 || (is_whole && operations <= SHORT_EPILOGUE + 1 &&
                      innermost_axis(result_of(job->node)) == columns)) {
        for (int r = 0; r < rows; r++)
            finish_row(panel, plus(first, r), sums[r]);
        return;
    }
    int64_t width = tile->granule[columns];
    Tensor *spilled = local_array(job->code, "tile", job->term->type, rows * width);
    Expr *lanes[MOST_VECTORS];
    for (int v = 0; v < tile->vectors; v++) {
        lanes[v] = lanes_from(job, integer((int64_t)v * tile->lanes), NULL);
        for (int r = 0; r < rows; r++)
            store(job->code, spilled, DIMS(plus(lanes[v], r * width)), sums[r][v]);
    }
    Expr *r = begin_for(job->code, "r", integer(0),
                        stop ? minimum(sub(stop, first), integer(rows)) : integer(rows));
    Expr *totals[MOST_VECTORS] = {0};
    for (int v = 0; v < tile->vectors; v++)
        totals[v] = let(job->code, "total", load(spilled, DIMS(add(times(r, width), lanes[v]))));
    finish_row(panel, add(first, r), totals);
    end(job->code);
}

static bool streams_weights(const Job *job) {
    enum { FEW_BYTES = 16 << 10 };
    const Expr *factor = job->node->factor;
    return !job->machine->is_device && job->tile->lanes > 1 && job->tile->rows > 1 &&
           factor->op == OP_LOAD && factor->tensor->is_constant &&
           tensor_bytes(factor->tensor)->lo > FEW_BYTES;
}

// Weights come from memory, and a panel's first tile would wait for all of it. So each tile
// fetches its share of the next panel, a little at every step.
static void prefetch_next_panel(const Panel *panel, Expr *tile_number, const AxisValues *k) {
    const Job *job = panel->job;
    int64_t width = job->tile->granule[job->tile->vector_axis];
    int64_t tiles = (int64_t)typical_count(panel->planned_rows) / job->tile->rows;
    if (!streams_weights(job) || !tile_number || tiles < 1)
        return;
    int64_t share = ceil_quotient(width, tiles);
    Expr *depth = element_count(job->node->extents);
    Dims step = job->node->extents;
    AxisValues start = panel->at;
    start.at[job->tile->vector_axis] = panel->column;
    for (int axis = 0; axis < step.rank; axis++) {
        step.at[axis] = k->at[MAX_RANK + axis];
        start.at[MAX_RANK + axis] = integer(0);
    }
    Expr *next = add(substitute(job->factor->args[0], &start), times(depth, width));
    Expr *fetched =
        times(add(mul(tile_number, depth), flatten_index(step, job->node->extents)), share);
    for (int64_t line = 0; line < share; line += FLOATS_PER_LINE)
        emit(job->code,
             (Stmt){.kind = STMT_PREFETCH,
                    .target = load(job->factor->tensor, DIMS(plus(add(next, fetched), line)))});
}

// Rows at or past `stop`, if there is one, repeat the last and are not stored.
static void emit_tile(const Panel *panel, Expr *tile_number, Expr *first, int rows, Expr *stop) {
    const Job *job = panel->job;
    int vectors = job->tile->vectors;
    Table bases = {0};
    Expr *data[MOST_ROWS];
    Expr *weights[MOST_VECTORS];
    Expr *sums[MOST_ROWS][MOST_VECTORS];
    for (int r = 0; r < rows; r++) {
        AxisValues at = place_of_row(panel, stop && r ? minimum(plus(first, r), plus(stop, -1))
                                                      : plus(first, r));
        data[r] = with_base(job, &bases, substitute(job->term, &at));
    }
    for (int v = 0; v < vectors; v++) {
        AxisValues at = panel->at;
        at.at[job->tile->vector_axis] =
            lanes_from(job, plus(panel->column, (int64_t)v * job->tile->lanes), NULL);
        weights[v] = with_base(job, &bases, substitute(job->factor, &at));
    }
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            sums[r][v] = new_accumulator(job);

    // Taps are not unrolled: the C compiler would keep what they share, and spill the sums for it.
    AxisValues k = {0};
    int opened = begin_reduction(job, job->node->extents.rank, &k);
    prefetch_next_panel(panel, tile_number, &k);
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            assign(job->code, sums[r][v],
                   multiply_add(substitute(data[r], &k), substitute(weights[v], &k), sums[r][v]));
    end_loops(job, opened);
    finish_tile(panel, first, rows, stop, sums);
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
            emit_tile(panel, NULL, done, (int)left->lo, NULL);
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
    return !is_contiguous &&
           panel_cycles(job->machine, tile->rows, tile->vectors, length, depth) * (double)rows <
               together * (double)length;
}

static void emit_panel(Panel panel) {
    const Job *job = panel.job;
    int lines = takes_lines_apart(&panel) ? panel.row_extents.rank - 1 : 0;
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

void schedule_contraction(const Job *job) {
    int rank = result_of(job->node)->shape.rank;
    int order[MAX_RANK];
    loop_order(job->node, order);
    Panel panel = {.job = job};
    int opened = 1;
    for (int i = 0; i < rank - 1; i++) {
        Range range = job->box[order[i]];
        if (job->tile->row_axes >> order[i] & 1) {
            panel.row_axes = panel.row_axes ? panel.row_axes : &order[i];
            Span span = job->tile->spans[order[i]];
            Expr *extent = result_of(job->node)->shape.at[order[i]];
            dims_push(&panel.planned_rows,
                      span.step ? minimum(integer(span.size), extent) : extent);
            dims_push(&panel.row_extents, maximum(sub(range.stop, range.start), integer(0)));
        } else {
            panel.at.at[order[i]] = begin_for(job->code, "i", range.start, range.stop);
            opened++;
        }
    }
    Range columns = job->box[job->tile->vector_axis];
    Expr *width = integer(job->tile->granule[job->tile->vector_axis]);
    panel.column = mul(begin_for(job->code, "panel", divide(columns.start, width),
                                 ceil_divide(columns.stop, width)),
                       width);
    emit_panel(panel);
    end_loops(job, opened);
}
