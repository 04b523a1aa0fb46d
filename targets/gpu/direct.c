// Products without local memory. A work-item has a register tile to itself, and reads both operands
// straight from global memory, leaving it to the caches that its neighbours read the same.
#include "targets/gpu/gpu.h"

typedef struct {
    int row_axes[MAX_RANK];
    Dims row_extents;
    AxisValues batch;
    Expr *first_row, *first_column;
} Place;

static Place locate_tile(const Job *job) {
    const Tile *tile = job->tile;
    Dims shape = result_of(job->node)->shape;
    int order[MAX_RANK];
    loop_order(job->node, tile, order);
    Place place = {0};
    Dims counts = {0};
    for (int i = 0; i < shape.rank - 1; i++) {
        bool is_row = tile->row_axes >> order[i] & 1;
        if (is_row)
            place.row_axes[place.row_extents.rank] = order[i];
        dims_push(is_row ? &place.row_extents : &counts, shape.at[order[i]]);
    }
    int batch_rank = counts.rank;
    int width = tile->vectors * tile->lanes;
    Expr *across = ceil_divide(shape.at[tile->vector_axis], integer(width));
    dims_push(&counts,
              mul(ceil_divide(element_count(place.row_extents), integer(tile->rows)), across));
    count_tasks(job->kernel, element_count(counts));
    Dims digits = unflatten_index(job->kernel->task, counts);
    for (int i = 0; i < batch_rank; i++)
        place.batch.at[order[i]] = let_index(job->code, "block", digits.at[i], counts.at[i]);
    Expr *down = ceil_divide(element_count(place.row_extents), integer(tile->rows));
    place.first_row = times(
        let_index(job->code, "block", divide(digits.at[batch_rank], across), down), tile->rows);
    place.first_column =
        times(let_index(job->code, "block", modulo(digits.at[batch_rank], across), across), width);
    return place;
}

// Rows and vectors past the end repeat the last.
void emit_direct_contraction(const Job *job) {
    const Tile *tile = job->tile;
    Code *code = job->code;
    Place place = locate_tile(job);
    Expr *row_count = element_count(place.row_extents);
    Expr *column_count = result_of(job->node)->shape.at[tile->vector_axis];
    Expr *lanes = integer(tile->lanes);
    AxisValues rows[MOST_ROWS];
    for (int r = 0; r < tile->rows; r++) {
        Expr *row = minimum(plus(place.first_row, r), plus(row_count, -1));
        rows[r] = move_to_row(job, place.batch, place.row_axes, place.row_extents,
                              let_index(code, "row", row, row_count));
    }
    Expr *sums[MOST_ROWS * MOST_VECTORS] = {0};
    for (int i = 0; i < tile->rows * tile->vectors; i++)
        sums[i] = new_accumulator(job);
    AxisValues k = {0};
    int opened = begin_reduction(job, job->node->extents.rank, &k);
    Expr *weights[MOST_VECTORS] = {0};
    for (int v = 0; v < tile->vectors; v++) {
        AxisValues at = place.batch;
        Expr *vector = minimum(plus(divide(place.first_column, lanes), v),
                               plus(ceil_divide(column_count, lanes), -1));
        at.at[tile->vector_axis] = lanes_from(job, mul(vector, lanes), NULL);
        weights[v] = let(code, "b", substitute(substitute(job->factor, &k), &at));
    }
    for (int r = 0; r < tile->rows; r++) {
        Expr *data = let(code, "a", substitute(substitute(job->term, &k), &rows[r]));
        for (int v = 0; v < tile->vectors; v++)
            add_product(job, sums[r * tile->vectors + v], data, weights[v]);
    }
    end_loops(job, opened);
    for (int r = 0; r < tile->rows; r++) {
        for (int v = 0; v < tile->vectors; v++) {
            Expr *column = plus(place.first_column, (int64_t)v * tile->lanes);
            begin_when(code,
                       both(less(plus(place.first_row, r), row_count), less(column, column_count)));
            rows[r].at[tile->vector_axis] = lanes_within(job, column);
            finish(job, &rows[r], let(code, "total", sums[r * tile->vectors + v]));
            end(code);
        }
    }
}
