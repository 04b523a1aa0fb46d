// What planning asks of a target. Nothing in this folder knows any more of it.
#pragma once

#include "compiler/plan/footprint.h"
#include "compiler/plan/microkernel.h"

typedef struct Planner Planner;

typedef struct {
    const Graph *graph;
    const Machine *machine;
    const Planner *planner;
    const Table *tiles; // node -> the tile for which its weights were packed
    int most_stages;    // of a kernel
} PlanRequest;

// A block for the last node of a run. A size of 0 takes the whole axis.
typedef struct {
    double cycles; // infinite if the nodes cannot share a task
    int64_t block[MAX_RANK];
} Blocking;

struct Planner {
    // In order of preference, and ending with NULL. The last serves every contraction.
    const Microkernel *const *microkernels;

    // The tile of a node that is a kernel by itself. `microkernel` is NULL unless the node is a
    // contraction whose weights are about to be packed for this machine.
    const Tile *(*choose_tile)(const Node *node, const Microkernel *microkernel,
                               const Machine *machine);

    // The last rewrite of the graph: it brings the operands that only a run knows into the form
    // that the machine's products read.
    void (*prepare_operands)(Graph *graph, const Table *tiles);

    // The best block for a run of nodes as one kernel. It must keep the work bound.
    Blocking (*estimate)(const Run *run, const Machine *machine);

    // Sets the stages of a run that has been chosen.
    void (*finish)(KernelPlan *kernel, const Run *run, Blocking blocking, const Machine *machine);

    // `fuse_kernels`, or a search that calls it several times.
    const Plan *(*plan)(PlanRequest request);

    // For variants by size, at the sizes that are now assumed: a tile for the stage's operands as
    // they are, and a kernel's cycles. A planner without these makes no variants.
    const Tile *(*choose_tile_again)(const Stage *stage, const Machine *machine);
    double (*cycles)(const KernelPlan *kernel, const Graph *graph, const Machine *machine);
};

// Chooses each node's tile, and puts weights in the order that kernels read them. Returns the
// tiles.
const Table *pack_weights(Graph *graph, const Machine *machine, const Planner *planner);

// Cuts each region into the runs of nodes that are estimated to be fastest.
const Plan *fuse_kernels(PlanRequest request);

// Plans a kernel's stages for the sizes that are now assumed. Returns none if they would have to be
// cut into several kernels, and `may_cut` is false.
KernelPlans plan_again(PlanRequest request, const KernelPlan *kernel, bool may_cut);

// Gives the kernels of open size variants for other sizes, where those are clearly faster.
void add_variants(Plan *plan, PlanRequest request);
