// Where the contraction builder stands: at one panel of a task's box, before the tiles of its rows.
#pragma once

#include "targets/cpu/microkernels/microkernels.h"

typedef struct {
    const Job *job;
    AxisValues at; // the outer loops
    Expr *column;  // where the panel starts
    Expr *line;    // of the image, if a run of rows is one line
    const int *row_axes;
    Dims row_extents, planned_rows; // of this task, and of a typical one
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

// Sets the hooks with which a tile prefetches (prefetch.c). `number` is its place among the panel's
// whole tiles, or NULL for a remainder, and `first` is its first row.
void add_prefetches(Products *tile, const Panel *panel, Expr *number, Expr *first);
