// Planning and loop building for a GPU. A task is one register tile for a work-item, or a block for
// a whole work-group.
#pragma once

#include "compiler/plan/planner.h"
#include "targets/lower/loops.h"

extern const Planner gpu_planner;

// For -O0: no work-item depends on another, and each works as a small processor would.
const Planner *work_item_planner(void);

void emit_gpu_stage(const Job *job);

// ---- Between the files of this folder

// Of a work-group's local memory, what the stages of a kernel may take for their results.
enum { LOCAL_SCRATCH_BYTES = 18 << 10 };

// Added to the rows of an operand in local memory, so that they start in different banks.
enum { BANK_PADDING = 4 };

// The tile of a node that is a kernel by itself; and of one that shares a work-group with others.
const Tile *choose_gpu_tile(const Node *node, const Microkernel *microkernel,
                            const Machine *machine);
const Tile *tile_in_group(const Stage *stage, const Machine *machine, int group_size);

// Inlines the copies that only pad or widen a product's operands.
void inline_operand_copies(Graph *graph, const Table *tiles);

// Its `cycles` count launches.
Blocking gpu_blocking(const Run *run, const Machine *machine);
void set_gpu_stages(KernelPlan *kernel, const Run *run, Blocking blocking, const Machine *machine);

void emit_shared_map(const Job *job);
void emit_shared_reduction(const Job *job);
void emit_shared_contraction(const Job *job);
