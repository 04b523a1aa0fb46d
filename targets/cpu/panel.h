// Where the contraction builder stands: at one panel of a task's box, before the tiles of its rows.
#pragma once

#include "targets/cpu/microkernels/microkernels.h"

// The part of the reduction that the tiles add up now. Without `sums`, that is all of it.
typedef struct {
    Expr *is_first, *is_last;
    Expr *first_step, *all_steps;
    Tensor *sums, *lost; // of the earlier blocks; and what rounding kept out of those, or NULL
} DepthBlock;

typedef struct {
    const Job *job;
    DepthBlock block;
    AxisValues at; // the outer loops
    Expr *column;  // where the panel starts
    Expr *line;    // of the image, if a run of rows is one line
    const int *row_axes;
    Dims row_extents, planned_rows; // of this task, and of a typical one
    Expr *first_panel, *stop_panel; // of this task
    Expr *widened;            // the factor for whole tiles, if the panel has been widened for them
    const void *prepared_row; // if there is one row, and a microkernel has converted it
} Panel;

static inline AxisValues place_of_row(const Panel *panel, Expr *row) {
    return move_to_row(panel->job, panel->at, panel->row_axes, panel->row_extents, row);
}

// How many panels a typical task takes.
static inline int64_t planned_panels(const Job *job) {
    int axis = job->tile->vector_axis;
    int64_t columns = job->spans[axis].step ? job->spans[axis].size
                                            : planned_extent(result_of(job->node)->shape.at[axis]);
    return ceil_quotient(columns, job->tile->granule[axis]);
}

// ---- depth_blocks.c

DepthBlock whole_reduction(const Job *job);

// If the reduction is long, opens a loop over its blocks, and gives the panel the job of one.
void begin_depth_blocks(Panel *panel);
void end_depth_blocks(const Panel *panel);

// Turns a vector's total over one block into that of all blocks so far.
Expr *with_earlier_blocks(const Panel *panel, Expr *row, Expr *vector, Expr *total);

// ---- epilogue.c

// Stores the results of the rows from `first`, but not of those at or past `stop`, if there is one.
void finish_tile(const Panel *panel, Expr *first, int rows, Expr *stop, Expr *sums[][MOST_VECTORS]);

// ---- prefetch.c

// With few rows, memory would idle for much of the time if the short last tile asked for nothing.
bool remainder_prefetches(const Panel *panel);

// Sets the hooks with which a tile prefetches. `number` is its place among the panel's tiles, or
// NULL if it takes no share, and `first` is its first row.
void add_prefetches(Products *tile, const Panel *panel, Expr *number, Expr *first);
