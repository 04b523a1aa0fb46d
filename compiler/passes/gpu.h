// Tiles and kernels for GPUs.
#pragma once

#include "compiler/passes/blocks.h"

// Of a work-group's local memory, what the stages of a kernel may take for their results.
enum { LOCAL_SCRATCH_BYTES = 18 << 10 };

// Added to the rows of a staged operand, so that they start in different banks.
enum { BANK_PADDING = 4 };

// The tile of a node that is a kernel by itself.
Tile *gpu_tile(Node *node, const Machine *machine);

// The tile of a node that shares a work-group with others, and has its spans.
Tile *gpu_stage_tile(const Node *node, const Machine *machine, int group_size);

// Whether every load of `e` that moves along an axis can take whole, unguarded vectors.
bool loads_vectors_along(Expr *e, int position, Expr *extent, int lanes);

// The least distance between the elements that `e` reads along an axis; infinite if it ignores it.
double least_stride(Expr *e, int position, Expr *extent);

// The places of an axis that one task covers, as planned.
int64_t planned_span(const Node *node, int axis);

// The most elements that a stage can compute for one task.
double largest_box(const Node *node);

// A blocking whose `cycles` count launches. `stages` describe `nodes`.
Blocking gpu_blocking(Node **nodes, Stage **stages, int count);

// Gives the nodes of a finished kernel the tiles of one work-group.
void share_work_group(Node **nodes, int count, const Machine *machine);
