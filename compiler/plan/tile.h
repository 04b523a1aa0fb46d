// A tile: the results that one pass of a node's innermost loops computes, and who computes them.
#pragma once

#include "compiler/ir/graph.h"

// Of any register tile. Each row may need an address register.
enum { MOST_ROWS = 12, MOST_VECTORS = 8 };

typedef enum {
    TILE_WINDOW,      // vectors along a result axis; a map is a window with nothing to reduce
    TILE_ROW,         // vectors along a reduction axis, folded at the end
    TILE_CONTRACTION, // rows of broadcast data times a panel of packed columns
} TileForm;

// The work-items that share a node.
typedef struct {
    int size;                     // 0 if each work-item or thread works alone
    int slices;                   // the work-items that share one result's reduction
    int column_items, depth_step; // of a contraction
} WorkGroup;

typedef struct {
    TileForm form;
    int lanes;       // 1 for scalar code
    int vector_axis; // a position; -1 if there is none
    int vectors;     // per row
    int rows;
    unsigned row_axes;

    // A task's part of each axis starts at a multiple of this: a contraction's panel, or the places
    // that a pick shares work between.
    int granule[MAX_RANK];
    int branches, branch_axis; // the places of one such axis, if tasks take them one each; or 0

    const struct Microkernel *microkernel; // of a contraction that one thread computes
    int panel_width; // of weights that other machines read too; 0 if a panel is as wide as the tile
    WorkGroup group;
    const struct Attention *attention; // with which this stage does the work of all before it
    bool is_whole_task;                // so no loop runs over several of them
    const struct Decision *decision;   // if tuning could have chosen another
} Tile;

Tile *new_tile(TileForm form, int lanes);

// The result's axes as loops nest, outermost first. The vectorised axis is last.
void loop_order(const Node *node, const Tile *tile, int *order);
