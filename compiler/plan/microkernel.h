// A microkernel is the innermost loop of a product on one thread. It is chosen once for each
// contraction, and from then on packing, estimates and emitted code all follow from this record.
#pragma once

#include "compiler/ir/machine.h"
#include "compiler/plan/tile.h"

// The loop builders' types, which the planner only passes along. See targets/cpu/microkernels.
struct Job;
struct Products;

typedef struct Microkernel {
    const char *name; // in the plan's dump

    // Whether it can multiply this node's `term` and `factor`, which are not yet packed.
    bool (*serves)(const Node *node, const Machine *machine);

    // How many places of the reduction one step takes. Above 1, the microkernel is only chosen if
    // that divides a reduction axis, and those places then become a last axis of their own.
    int depth_group;
    int products_per_instruction; // in each lane: 1, unless it is a dot product
    int spare_registers;          // that a step needs besides its sums and operands
    int most_row_vectors;         // of a tile with one row
    unsigned vector_counts;  // a bit for each number of vectors that a tile may have; or 0 for any
    bool has_narrow_weights; // so that even one row gains from prefetching them
    bool widens_bytes;       // it reads its data from a copy in int16
    bool groups_scalars;     // its tile has rows of MOST_VECTORS 64-bit sums, kept as vectors
    unsigned features;       // the KERNEL_ bits of what a processor must have

    // Copies the factor into panels, with `pack_panels`, and returns the factor that reads them.
    Expr *(*pack)(const Node *node, const Tile *tile);

    // The cycles that each vector of weights takes beyond its load, in a tile of `rows`. May be
    // NULL.
    double (*widening_cycles)(const Node *node, int rows);

    // Emits the whole reduction of one register tile: `reduce_by_steps`, which calls `step` in the
    // innermost loop, or a function with loops of its own, which needs no `step`.
    void (*reduce)(const struct Job *job, const struct Products *products);
    void (*step)(const struct Job *job, const struct Products *products, const AxisValues *k);

    const struct RowMicrokernel *for_one_row; // a faster way for a task with one row; or NULL
} Microkernel;

// Copies `part`, a formula of the node's axes, into panels: [..., panel, depth..., columns].
// Returns the load that reads it there. `keeps_groups` is for a step in which each lane takes its
// whole depth group at once: that axis then comes last, after the columns.
Expr *pack_panels(const Node *node, const Tile *tile, Expr *part, bool keeps_groups);

// Reorders the panels that a load reads, from [..., depth group, columns] to [..., groups of
// columns, depth group, `group` columns].
Expr *interleave_columns(Expr *panels, int group);

// Rebuilds `formula` around what `pack_part` makes of its parts. That is called on each part that
// varies along the columns, outermost first, and returns NULL to look further inside.
Expr *pack_parts(const Node *node, const Tile *tile, Expr *formula,
                 Expr *(*pack_part)(const Node *node, const Tile *tile, Expr *part));

// The instructions that each sum takes, at typical sizes. `microkernel` may be NULL.
int64_t depth_in_instructions(const Node *node, const Microkernel *microkernel);
