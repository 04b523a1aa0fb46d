// How a compute node is cut up: into the register tiles that its schedule emits, and the blocks
// that its kernel's tasks cover.
#pragma once

#include "compiler/ir/graph.h"
#include "targets/machine.h"

// Rough rates for one core. They only rank alternatives, so one set serves all processors.
#define L2_BYTES_PER_CYCLE 48.0
#define L3_BYTES_PER_CYCLE 16.0
#define MEMORY_BYTES_PER_CYCLE 8.0

// Of any register tile. Each row may need an address register.
enum { MOST_ROWS = 12, MOST_VECTORS = 8 };

typedef enum {
    TILE_WINDOW,      // vectors along a result axis; a map is a window with nothing to reduce
    TILE_ROW,         // vectors along a reduction axis, folded at the end
    TILE_CONTRACTION, // rows of broadcast data times a panel of packed columns

    // The work-items of a GPU's work-group share these.
    TILE_SHARED_MAP,
    TILE_SHARED_ROW,         // a reduction whose data lie along it
    TILE_SHARED_COLUMN,      // one whose data lie along the result
    TILE_SHARED_CONTRACTION, // through local memory
} TileForm;

// A work-group as it works on one node.
typedef struct {
    int size;                     // 0 if each work-item or thread works alone
    int slices;                   // the work-items that share one result's reduction
    int column_items, depth_step; // of a contraction
} Team;

// What one task covers of one axis: `size` places from `offset + step * t`, where t is the task's
// position along the root's axis `source`, clipped to the tensor. A step of 0 means the whole axis.
typedef struct {
    int source;
    int64_t step, offset, size;
} Span;

typedef struct Tile {
    TileForm form;
    int lanes;       // 1 for scalar code
    int vector_axis; // a position; -1 if there is none
    int vectors;     // per row
    int rows;
    unsigned row_axes;

    // A contraction's last reduction axis, if it is this short, is one step: a word of data and
    // weights for a dot product, or a word of nibbles.
    int depth_group;
    bool has_dots;

    Team team;
    int local_array; // which of the work-group's holds a stage's result, from 1; or 0 for scratch

    // A span of each axis starts at a multiple of this: a contraction's panel, or the places that
    // a pick shares work between.
    int granule[MAX_RANK];
    Span spans[MAX_RANK];
} Tile;

// Cycles for a whole float32 product, with its best register tile.
double product_cycles(const Machine *machine, int64_t rows, int64_t columns, int64_t depth);

// Cycles to multiply `rows` rows by one panel.
double panel_cycles(const Machine *machine, int tile_rows, int vectors, int64_t rows,
                    int64_t depth);

// Whether a task with this many rows first widens each panel of narrow weights into scratch, rather
// than again for each tile; and the cycles that widening a panel takes, either way.
bool widens_panels_once(const Node *node, const Machine *machine, int64_t rows);
double widening_cycles(const Node *node, const Machine *machine, int64_t rows);

// The rows of the smaller tile that finishes a block whose height is not known.
int remainder_rows(int tile_rows, int vectors);

// How many of a block's `panels` a contraction takes at once when it turns out to have one row.
int panels_for_one_row(const Node *node, int64_t panels);

bool has_vectors(Type type);
Tile *new_tile(TileForm form, int lanes);
Tile *contraction_tile(Node *node, const Machine *machine, int depth_group);
Tile *plain_tile(const Node *node, const Machine *machine); // for a map or a reduce

// The reduction axis along which the data are contiguous, if `result_axis` is not; or -1.
int contiguous_reduction_axis(const Node *node, int result_axis);

// The extent that tiling plans for.
int64_t planned_extent(Expr *extent);

// The axis that varies fastest in the tensor's memory, or -1 if it has one element.
int innermost_axis(const Tensor *tensor);

// The result's axes as loops nest, outermost first. The vectorised axis is last.
void loop_order(const Node *node, int *order);
