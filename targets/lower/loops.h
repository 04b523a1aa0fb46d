// What loop builders are written with. A builder turns one compute node, over a task's box of its
// result, into statements.
#pragma once

#include "compiler/passes/access.h"
#include "targets/lower/kernel.h"

// The places [start, stop) of an axis. `start` is a multiple of the axis's granule.
typedef struct {
    Expr *start, *stop;
} Range;

// A node whose loads have been flattened to offsets into the kernel's buffers.
typedef struct Job {
    Kernel *kernel;
    Code *code;
    const Node *node;
    const Tile *tile;
    const Span *spans;
    const Machine *machine;
    Range box[MAX_RANK];
    Expr *destination; // the element to store
    Expr *value, *term, *factor;
    Rewriter *flattener; // for other formulas than the node's
} Job;

// `start` plus each lane, for as many lanes as lie before `stop`. Just `start` in scalar code.
Expr *lanes_from(const Job *job, Expr *start, Expr *stop);

// Likewise, up to the end of the result's vectorised axis.
Expr *lanes_within(const Job *job, Expr *start);

// Moves `at` to one of a contraction's rows, which run through `extents` places of these `axes`.
AxisValues move_to_row(const Job *job, AxisValues at, const int *axes, Dims extents, Expr *row);

Expr *range_size(Range range);
Op lane_fold(Op combine);
Expr *new_accumulator(const Job *job);
void accumulate(const Job *job, Expr *total, Expr *term);

// Stores the epilogue at `at`, given the reduced value (NULL for a map).
void finish(const Job *job, const AxisValues *at, Expr *total);

// What the epilogue costs for one vector. From LIBRARY_CALL on, its code is long too, and so is
// better written once, in a loop.
double epilogue_cycles(const Job *job);

// Opens loops over the reduction axes below `count`, except the vectorised one, and sets `at`.
// Returns how many need an `end`.
int begin_reduction(const Job *job, int count, AxisValues *at);
void end_loops(const Job *job, int count);
