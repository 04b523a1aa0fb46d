// A footprint tells which part of each operand a node reads for a part of its result. From those of
// a run of nodes follows what one task must compute of each.
#pragma once

#include "compiler/plan/plan.h"

// One index of a load: scale * (axis / divisor) + something in [lo, hi]. A scale of 0: anywhere.
typedef struct {
    int axis;
    int64_t scale, divisor, lo, hi;
} Access;

typedef struct {
    const Tensor *tensor;
    int64_t extents[MAX_RANK]; // as planned
    double bytes;
    bool is_reread; // once for each panel
    Access along[MAX_RANK];
} Operand;

typedef struct Footprint {
    const Node *node;
    const Tile *tile;
    Operand result;
    LIST(Operand) operands;
    int64_t depth;        // of its reduction, in instructions
    double vector_cycles; // for one vector of results, a contraction's products aside

    // At each of the graph's size profiles. One that changes nothing gives the footprint itself.
    LIST(const struct Footprint *) profiles;
} Footprint;

// Neighbouring nodes, of which each but the last is read only by later ones.
typedef struct {
    const Graph *graph;
    const Footprint *const *at;
    int count;
} Run;

const Footprint *footprint_of(const Graph *graph, const Node *node, const Tile *tile);

Access access_of(Expr *index);

// The part of an operand's axis that a task's part of the reader needs.
Span span_read(Access access, const Stage *reader);

// The position of the node that makes `tensor`, among the first `count` of the run; or -1.
int find_producer(const Run *run, int count, const Tensor *tensor);

// Sets `stages` to what each node must compute for one block of the last.
void infer_stages(const Run *run, const int64_t *block, Stage *stages);
void set_stages(KernelPlan *kernel, const Run *run, const int64_t *block);
