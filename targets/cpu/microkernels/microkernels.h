// The microkernels of processors, and what they are written with. compiler/plan/microkernel.h is
// their contract. Each has a file of its own, and a row in the table of microkernels.c.
#pragma once

#include "compiler/plan/microkernel.h"
#include "targets/lower/loops.h"

extern const Microkernel *const processor_microkernels[];
extern const Microkernel *const unoptimized_microkernels[];

extern const Microkernel byte_dots_microkernel, checked_dots_microkernel, crossed_pairs_microkernel,
    dual_multiply_microkernel, pair_dots_microkernel, shuffled_bytes_microkernel,
    split_bytes_microkernel, bfloat16_dots_microkernel, nibbles_microkernel, widening_microkernel,
    doubles_microkernel, plain_microkernel;

// One register tile. `data[r]` is the node's term for row r, and `weights[v]` its factor for vector
// v of the columns. Both depend only on the reduction axes: `substitute` places them at a step's
// `k`. The microkernel adds their products to the variables `sums[r][v]`.
typedef struct Products {
    int rows; // the vectors are the job's tile's
    Expr *data[MOST_ROWS];
    Expr *weights[MOST_VECTORS];
    Expr *sums[MOST_ROWS][MOST_VECTORS];

    const void *prepared_row; // in place of the data of its one row, or NULL

    // To be called at the top of the innermost loop. It prefetches.
    void (*begin_step)(const void *context, const AxisValues *k);
    // If `parts` is not 0, the innermost loop is cut into so many, and this is called before each.
    void (*begin_part)(const void *context, Expr *part);
    int parts;
    const void *context;
} Products;

// A microkernel for a task with one row, which it converts once for all of the task's panels.
typedef struct RowMicrokernel {
    bool (*serves)(const Job *job);
    const void *(*prepare)(const Job *job, Expr *data, Expr *is_needed);
    void (*reduce)(const Job *job, const Products *products);
} RowMicrokernel;

extern const RowMicrokernel split_row_microkernel;

// Loops over the reduction, and calls the microkernel's `step` with `k` at a step's first place.
void reduce_by_steps(const Job *job, const Products *products);

// The same loops in two parts. Each returns how many loops it opened, for `end_loops`.
int begin_outer_steps(const Job *job, AxisValues *k);
int begin_inner_steps(const Job *job, const Products *products, AxisValues *k);

// How many of the reduction axes have loops, and `k` moved to a place within the step.
int looped_axes(const Job *job);
AxisValues place_in_step(const Job *job, AxisValues k, int place);

// The columns of the packed factor that a vector reads, in the tile that starts at column `first`.
Expr *packed_columns(const Job *job, Expr *first, int vector);

// ---- Operands that are read a 32-bit word at a time (dots.c)

// Whether the operands only widen loads of these types, with `group` places side by side.
bool takes_words(const Node *node, Type data, Type weights, int group);
Expr *word_at(Expr *operand, const AxisValues *k);
Expr *pack_words(const Node *node, const Tile *tile); // panels that keep each word together

// `k`, moved to the start of a word of the innermost loop.
AxisValues at_word(const Job *job, AxisValues k, Expr *word);

// ---- Weights that are widened to float32 on their way into registers (widening.c)

// The factor as (code - zero) * scale, where the innermost loop changes only the code.
typedef struct {
    Expr *code, *zero, *scale;
} Widening;

Widening widening_of(const Job *job, Expr *factor);
void reduce_widening(const Job *job, const Products *products);
double cycles_of_widening(const Node *node, int rows);

// Widens the panel at `at` into scratch. Returns the factor that reads it there.
Expr *widen_panel(const Job *job, AxisValues at, Expr *column);
