// The steps of splitting, in their order.
#pragma once

#include "compiler/split/split.h"

// ---- micro_batches.c

// Finds the dimension that they divide. Fails if there is none, or if they could change a result.
void plan_micro_batches(Split *split, const Graph *graph);

// ---- units.c: what may be cut apart.
//
// A unit is the work that stems from one node of the model, with its gradient. A part is a run of
// units. A node that is cheaper to compute than to send, such as a view, a mask or a constant,
// belongs to no unit: each part that reads it makes it on demand.

typedef struct {
    Graph *graph;
    Nodes nodes;     // all, in order
    Strings names;   // of the units
    Table unit_of;   // a tensor -> its unit; one that is made on demand only leans to that
    Table roots;     // a tensor that is made on demand -> the Tensors that it is made from
    Table owner_of;  // a region -> the loop or branch
    Table variables; // a parameter's value or gradient -> its Learnable

    // After `join_tied_head`: the first of the last units, which have become part of an early one.
    const char *head_name;
    int head_unit;
} Units;

Units *find_units(Graph *graph);

// A language model often looks its tokens up in a table, and multiplies by the same one at its end.
// This joins that product, and all after it, to the look-up's unit, so only one part has the table.
void join_tied_head(Units *units, int part_count);

int unit_of(const Units *units, const Tensor *tensor);
bool is_made_on_demand(const Units *units, const Tensor *tensor);
bool is_weight(const Units *units, const Tensor *tensor); // or a parameter

// The tensors behind these that are not made on demand, each once.
Tensors roots_of(const Units *units, Tensors tensors);

// What a control node makes its result at `position` from.
Tensors sources_of_result(const Node *node, int position);

const Node *enclosing_loop(const Units *units, const Node *node); // or NULL
bool is_action(const Units *units, const Node *node);             // a branch of a graph that trains
bool runs_in_action(const Graph *graph, const Node *node, int action); // such a branch

// How often a region typically runs in a run, or in a training step.
double typical_trips(const Units *units, const Region *region);

// ---- cuts.c: which units go together.

// Returns each unit's part, and adds the parts to `split`.
int *choose_cuts(Split *split, const Units *units, const SplitOptions *options,
                 const Machine *machine);

// ---- demand.c: which parts run each node, and which values they need from others.

typedef uint64_t PartSet;

static inline PartSet only_part(int part) {
    return (PartSet)1 << part;
}

// A tensor, or a size that a control node sets.
typedef struct {
    Tensor *tensor;
    Expr *symbol;
    const Region *start; // at which it passes; NULL if it does so straight after it is made
    PartSet holders, readers;
} Passage;

typedef LIST(Passage *) Passages;

typedef struct {
    const Units *units;
    const int *part_of_unit;
    Table runners;  // a node -> its PartSet
    Table passages; // a node or a region -> the Passages after it, or at its start
} Demand;

Demand *find_demand(const Units *units, const int *part_of_unit, int part_count);

int home_of(const Demand *demand, const Tensor *tensor);
PartSet runners_of(const Demand *demand, const Node *node);
Passages passages_at(const Demand *demand, const void *node_or_region);

// ---- extract.c

// Makes the graph of one part, and adds what it sends to the split's crossings.
void extract_part(Split *split, const Demand *demand, int part);
