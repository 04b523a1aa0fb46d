// The memory plan: where every tensor of a run lives.
#pragma once

#include "compiler/plan/plan.h"

enum { BUFFER_ALIGNMENT = 64 };

typedef enum {
    PLACE_FIXED, // at a constant offset
    PLACE_SLOT,  // in a slot, whose offset is computed from the largest input sizes at creation
    PLACE_POOL,  // nothing bounds its size, so it is taken from the pool while the run needs it
} Place;

typedef struct {
    Tensor *tensor;
    Expr *bytes;           // the most that it can need, as a function of the largest input sizes
    int first, last;       // the steps between which it is live, both included
    const Node *last_user; // in the buffer's own region; NULL if it lives to the end
    Place place;
    int64_t position; // the offset, the slot or the block of the pool
} Buffer;

typedef LIST(Buffer *) Buffers;

typedef struct {
    Buffers buffers;
    Table by_tensor;
    Table hosts; // a loop's value that has no buffer -> the Tensors in whose buffers it may lie
    Table ends;  // a node -> its last step
    int64_t fixed_bytes;
    Exprs slot_bytes;
    int state_slots; // the first slots, two for each state, which nothing shares
    int pool_blocks;
} MemoryPlan;

// With `owns_ports`, inputs and outputs get buffers too, as they must on a device.
MemoryPlan *plan_memory(const Plan *kernels, bool owns_ports);

// Gives each of `plan->buffers` a place that no buffer live at the same time shares.
void place_buffers(MemoryPlan *plan);

// A bound on `bytes` that never falls as input sizes grow; NULL if data alone decide it.
Expr *largest_bytes(const Graph *graph, Expr *bytes);

Expr *aligned_bytes(Expr *bytes);
const char *dump_memory(const MemoryPlan *plan);
