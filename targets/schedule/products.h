#pragma once

#include "targets/schedule/schedule.h"

// The factor as (code - zero) * scale, where the innermost loop changes only the code.
typedef struct {
    Expr *code, *zero, *scale;
} Widening;

Widening widening_of(const Job *job, Expr *factor);

// A row of data as bytes; and for each chunk of it, their unit and its negated sum. See nibbles.c.
typedef struct {
    Tensor *planes, *chunks;
} SplitRow;

// A register tile whose operands depend only on the reduction axes.
typedef struct {
    int rows;
    Expr *data[MOST_ROWS];
    Expr *weights[MOST_VECTORS];
    Expr *sums[MOST_ROWS][MOST_VECTORS];

    const SplitRow *split_row; // in place of the data of its one row, or NULL

    // Called at the top of the innermost loop.
    void (*begin_step)(const void *context, const AxisValues *k);
    const void *context;
} Products;

void emit_products(const Job *job, const Products *tile);

// Widens the panel at `at` into scratch. Returns the factor that reads it there.
Expr *widen_panel(const Job *job, AxisValues at, Expr *column);

bool can_split_row(const Job *job);
SplitRow declare_split_row(const Job *job);
void split_row(const Job *job, const SplitRow *row, Expr *data);
void emit_split_products(const Job *job, const Products *tile);
