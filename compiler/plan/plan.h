// A plan says how one machine runs a graph: which nodes share a kernel, and how each kernel is cut
// into tasks. It points into the graph and never changes it, so a graph may have several.
#pragma once

#include "compiler/plan/tile.h"

enum { MOST_STAGES = 10 };

// What one task covers of one axis: `size` places from `offset + step * t`, where t is the task's
// position along the root's axis `source`, clipped to the tensor. A step of 0 means the whole axis.
typedef struct {
    int source;
    int64_t step, offset, size;
} Span;

// One node, as a task of its kernel computes it.
typedef struct {
    const Node *node;
    const Tile *tile; // NULL unless the node is a map, a reduce or a contract
    Span spans[MAX_RANK];
    int local_array; // which of the work-group's holds the result, from 1; or 0 for scratch
} Stage;

typedef struct KernelPlan KernelPlan;
typedef LIST(const KernelPlan *) KernelPlans;

// Kernels that run one after another, and together make what one kernel of the plan stands for.
typedef struct {
    Expr *condition; // on the host. Of a kernel's variants, exactly one has a condition that holds
    KernelPlans kernels;
} Variant;

typedef LIST(Variant) Variants;

struct KernelPlan {
    // The last is the root, whose result is the kernel's. Each task keeps its own part of the
    // others' results in scratch.
    LIST(Stage) stages;
    const char *label;
    Strings origins;
    const struct Decision *decision; // if tuning could have chosen another block
    const SizeProfile *profile;      // that it was planned for; NULL for the typical sizes
    Variants variants;               // if there are any, they run in its place
};

typedef struct {
    const Graph *graph;
    LIST(KernelPlan *) kernels;
    Table kernel_of;     // node -> the kernel of which it is a stage
    Table most_elements; // tensor -> a constant, if only variants for small sizes store it
    double cycles;       // as estimated, with one trip of each loop
} Plan;

// Names the kernel after its stages, and notes the sizes that are assumed; the second also adds it.
void describe_kernel_plan(KernelPlan *kernel);
void add_kernel_plan(Plan *plan, KernelPlan *kernel);

const Node *root_of(const KernelPlan *kernel);

// Its variants, or else the kernel itself as the only one.
Variants variants_of(const KernelPlan *kernel);

// The results of all but the last of a variant's kernels.
Tensors passed_tensors(KernelPlans kernels);

// The nodes of a region that the host sees: all but the stages before a root.
Nodes steps_of(const Plan *plan, const Region *region);

// What such a node reads, together with the stages before it, of tensors that they do not make.
Tensors step_operands(const Plan *plan, const Node *node);

// The places of an axis that one task covers at typical sizes, and of the whole result at most.
int64_t planned_span(const Stage *stage, int axis);
double largest_box(const Stage *stage);

// Whether the tasks' work is at most a constant times that of the nodes run one by one, at every
// size. False means "not proved". See work_bound.c.
bool keeps_work_bound(const Stage *stages, int count);

const char *dump_plan(const Plan *plan);

// Fails if the plan breaks a rule, the work bound among them.
void verify_plan(const Plan *plan);
