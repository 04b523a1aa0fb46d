// The innermost loops of maps on a processor, and the tiles that go with them.
#pragma once

#include "targets/cpu/processor.h"

// One run of a map along its vectorised axis, which is the only one left in the formulas.
typedef struct {
    const Job *job;
    Expr *destination, *value;
    Range range;
    int splits; // that have led to it. Each one copies the formula
} Line;

void emit_line(const Line *line);

bool has_step(Expr *index, int axis, int64_t step);

// Vectors are shuffled in local arrays of 32-bit values, by the runtime's macros.
Type word_type(Type type);
Expr *vector_in(const Job *job, Tensor *array, Expr *row);
Stmt *call_on(Code *code, const char *function, Tensor *array);

// Whether a line whose indices repeat with this period is computed as vectors that interleave.
bool interleaves(const Tile *tile, Expr *period, Type type);

// Where the whole steps of a range end. A stage's range is reversed if its task reads only padding.
Expr *end_of_whole_steps(Range range, int64_t step);

void store_at(const Line *line, Expr *index);

// scalar_lines.c, for the maps that the first accepts.
bool has_scalar_lines(const Job *job);
void emit_scalar_line(const Line *line);

// squares.c. The line's formulas also use `row_axis`, along which some loads are contiguous.
void emit_transposed_lines(const Line *line, int row_axis, Range rows);
bool is_read_across(Expr *access, Expr *offset, int row_axis, int vector_axis);

// map_tile.c. Completes the tile of a map, whose vectors run along its innermost axis so far.
void shape_map_tile(Tile *tile, const Node *node);
