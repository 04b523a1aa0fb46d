// Planning and loop building for a processor, on which a task is a block for one thread.
#pragma once

#include "compiler/plan/planner.h"
#include "targets/lower/loops.h"

Planner *processor_planner(bool optimizes);

// Adds the figures that serve all of today's processors, whatever their instruction set.
Machine as_processor(Machine machine);

// Replaces the figures in which the processor that runs dnnc is known to differ (host.c).
void fit_to_host(Machine *machine);

// ---- Planning

// register_tile.c
const Tile *choose_register_tile(const Node *node, const Microkernel *microkernel,
                                 const Machine *machine);
int lanes_for(const Node *node, const Machine *machine); // 1 if its type has no vectors

// plain_tile.c
Tile *plain_tile(const Node *node, const Machine *machine); // for a map or a reduce

// Cycles for a whole float32 product; and to multiply `rows` rows by one panel.
double product_cycles(const Machine *machine, int64_t rows, int64_t columns, int64_t depth);
double panel_cycles(const Machine *machine, int tile_rows, int vectors, int64_t rows,
                    int64_t depth);

// Whether a task with this many rows first widens each panel of narrow weights into scratch, rather
// than again for each tile; and the cycles that widening a panel takes, either way.
bool widens_panels_once(const Node *node, const Tile *tile, const Machine *machine, int64_t rows);
double widening_cycles(const Node *node, const Tile *tile, const Machine *machine, int64_t rows);

// The rows of the smaller tile that finishes a block whose height is not known.
int remainder_rows(int tile_rows, int vectors);

// How many of a block's `panels` a contraction takes at once when it turns out to have one row.
int panels_for_one_row(const Node *node, const Tile *tile, int64_t panels);

// depth_blocks.c. Into how many blocks a task with this many rows cuts a product's reduction.
int64_t depth_blocks(const Stage *stage, const Machine *machine, int64_t depth, int64_t rows);

// operands.c
void pack_data(Graph *graph, const Table *tiles);

// kernel_cost.c. `stages` are those of the block.
double kernel_cycles(const Run *run, const int64_t *block, const Stage *stages,
                     const Machine *machine);

// block_search.c. The second lets a tuning file choose another block.
Blocking best_blocking(const Run *run, const Machine *machine);
void set_tuned_stages(KernelPlan *kernel, const Run *run, Blocking blocking,
                      const Machine *machine);

// variants.c
const Tile *register_tile_again(const Stage *stage, const Machine *machine);
void set_stages_for_sizes(KernelPlan *kernel, const Run *run, Blocking blocking,
                          const Machine *machine);
double cycles_on_processor(const KernelPlan *kernel, const Graph *graph, const Machine *machine);

// small_memory.c
const Plan *plan_for_small_memory(PlanRequest request);

// ---- Loop builders, one for each form of tile. The first chooses among the others.

void emit_stage_alone(const Job *job);
void emit_window_stage(const Job *job);
void emit_row_stage(const Job *job);
void emit_contraction_stage(const Job *job);
