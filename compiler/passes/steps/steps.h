// What the rewrites of scans, scatters and sorts share. Each cuts its steps into blocks whose
// length follows from the shapes alone, so the order of every sum is the same in every run.
#pragma once

#include "compiler/passes/passes.h"
#include "compiler/tensorlib/views.h"

// How finely a machine wants dependent steps to be cut.
typedef struct {
    int64_t tasks; // that keep it busy
    int64_t steps; // the fewest that are worth a task
    // A thread runs through long stretches of memory, with vectors where it can. A work-item takes
    // one element, and its neighbours take the next.
    bool has_long_tasks;
    int lanes;
} Grain;

Grain grain_of(const Machine *machine);

// Whether cutting so many steps can never pay.
bool is_short(Grain grain, const Expr *steps);

// A size that the host computes once. `most` bounds it for the memory plan, and may be NULL.
Expr *host_size(Expr *value, Expr *most);

// The length of the blocks, at least `least`, with which `lines` lines keep the machine busy.
Expr *block_length(Grain grain, Expr *length, Expr *lines, Expr *least);

// Names the kernels that are built from now on after `node` and one of its parts, if not NULL.
void label_part(const Node *node, const char *part);

bool is_row_major(const Tensor *tensor);

// Makes a program the producer of a tensor, and returns what its statements store to and load.
Tensor *take_result(Program *program, Tensor *result);

// A task's share of one axis: `size` neighbouring columns, of which `lanes` are taken at once.
typedef struct {
    Expr *width;
    int size, lanes;
} Columns;

Columns columns_of(Grain grain, Expr *width, int size, bool has_vectors);
Expr *column_tasks(Columns columns);

// Opens the loop over one task's columns. Returns the column, and sets its place among the task's.
Expr *begin_columns(Code *code, Columns columns, Expr *task, Expr **place);

// Compensated summation. Adds `term` to `total`, which is a variable or an element, and leaves in
// the float32 `lost` what rounding kept out of it.
void add_with_carry(Code *code, Expr *total, Expr *lost, Expr *term);

// A scatter can write straight to the tensor of a map that only copies or reshapes its result.
bool only_copies_scatter(const Node *copy, const Node *scatter);
void scatter_into(Node *node, Tensor *copy);

// Each builds the nodes that take the place of one.
void lower_scan(Node *node, Grain grain);
void lower_scatter(Node *node, Grain grain);
void lower_scatter_by_segments(Node *node, Grain grain);
void lower_sort(Node *node, Grain grain);
void lower_suppression(Node *node, Grain grain);
