// What the builders for work-groups have in common.
#pragma once

#include "targets/gpu/gpu.h"

// Opens the loop over a node's `count` tiles, and returns the tile. Those of a node that is a
// kernel by itself are the kernel's tasks.
Expr *begin_tiles(const Job *job, Expr *count);
void end_tiles(const Job *job);

// At least `count` elements of local memory, which are the node's until its last barrier.
Tensor *shared_array(const Job *job, Type type, int64_t count);
Tensor *shared_halves(const Job *job, int64_t count); // in place of as many float32
void barrier(const Job *job);

// For the loop that has just been opened. A compiler that unrolls a long one hoists all its loads,
// and spills them.
void keep_rolled(Code *code);

// The box as a count of units along each axis in loop order, where a unit is one vector.
Dims units_of_box(const Job *job);

// The place of one such unit, without its lanes.
AxisValues place_of_unit(const Job *job, Expr *unit);

// Combines each of `totals` over the work-group's slices, whose work-items lie `distance` apart.
// Opens a block that only the first slice enters, and in which `totals` hold the results.
void begin_joined(const Job *job, Expr **totals, int count, Expr *slice, int distance);
