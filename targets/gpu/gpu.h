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

enum { SMALLEST_GROUP = 64 };

// Added to the rows of an operand in local memory, so that they start in different banks.
enum { BANK_PADDING = 4 };

// The tile of a node that is a kernel by itself; and of one that shares a work-group with others.
const Tile *choose_gpu_tile(const Node *node, const Microkernel *microkernel,
                            const Machine *machine);
const Tile *tile_in_group(const Stage *stage, const Machine *machine, int group_size);
const Tile *estimated_tile(const Node *node, const Machine *machine); // tuning has no say in it
double planned_results(const Stage *stage);

// product_tile.c. The tile is NULL for a product with one row.
Tile *staged_product_tile(const Stage *stage, const Machine *machine, int group_size,
                          bool is_tuned);
double staged_product_cycles(const Stage *stage, const Machine *machine);
double staged_product_groups(const Stage *stage, const Machine *machine);
double find_rows(const Stage *stage, Tile *tile); // sets its `row_axes`, and counts their places

// cycles.c
typedef struct {
    double groups;
    int size;
    double instructions, waits; // of one work-item; the second for memory
    double bytes;               // of all
} GroupWork;

GroupWork lone_items(double count);
double work_cycles(GroupWork work, const GroupCosts *costs);
bool is_idle(GroupWork work, const GroupCosts *costs); // over half of the device's lanes are
double blend_bounds(double latency, double issue, double traffic, bool is_mostly_idle);
double stage_cycles_on_gpu(const Stage *stage, const Machine *machine); // as a kernel by itself
bool leaves_device_idle(const Stage *stage, const Machine *machine);
double cycles_on_gpu(const KernelPlan *kernel, const Graph *graph, const Machine *machine);

// split.c. The first splits a kernel of one stage, if that is estimated to be faster.
void split_reduction(KernelPlan *kernel, const Graph *graph, const Machine *machine);

// A copy of the node that is in no region, whose result has one more axis, outermost in memory.
Node *node_for_parts(const Node *node, Dims shape, Type type, int parts);
void run_in_two_parts(KernelPlan *kernel, KernelPlan *first, KernelPlan *second);

// branches.c
void branch_if_idle(const Node *node, Tile *tile, const Machine *machine);
void emit_branches(const Job *job);

// words.c. The first leaves any node alone that is not a product of bytes with packed weights.
void multiply_in_words(Node *node);
int terms_per_product(const Node *node);
void add_product(const Job *job, Expr *sum, Expr *data, Expr *weights);

// Inlines the copies that only pad or widen a product's operands, reads bytes as words, and
// brings attention's nodes together.
void prepare_gpu_operands(Graph *graph, const Table *tiles);

// Its `cycles` count launches.
Blocking gpu_blocking(const Run *run, const Machine *machine);
void set_gpu_stages(KernelPlan *kernel, const Run *run, Blocking blocking, const Machine *machine);

KernelPlan *kernel_of_node(const Node *node, const Graph *graph, const Machine *machine);

// Of a work-group's local memory, what the stages of a kernel may take for their results.
int64_t local_scratch_bytes(const Machine *machine);

void emit_direct_contraction(const Job *job);
void emit_shared_map(const Job *job);
void emit_shared_reduction(const Job *job);
void emit_shared_contraction(const Job *job);
