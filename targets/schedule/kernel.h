// A kernel: the statements that one task runs, with its buffers and scalars as parameters.
#pragma once

#include "compiler/ir/graph.h"
#include "targets/machine.h"

typedef struct {
    Tensor *flat;  // as the body sees it: named, and of rank 1
    Tensor *owner; // the graph's tensor; NULL for a builder's own local memory or scratch
    bool is_written;
    Expr *scratch_offset; // in bytes, if it lies in the task's scratch and is no parameter
    int64_t local_count;  // of its elements, if it lies in local memory
} KernelBuffer;

typedef struct {
    const Node *node;
    LIST(KernelBuffer) buffers;
    Exprs scalars; // the host's variables that the body uses
    Expr *task, *task_count;
    Expr *item;     // the position in the work-group, if a task has one; or NULL
    int group_size; // 0 without
    Expr *scratch_bytes;
    Stmts body;
    bool multiplies_bytes; // with instructions that not every processor of its kind has
    double flops, bytes;   // at typical sizes, for the profile
} Kernel;

Kernel *lower_kernel(const Node *node, const Machine *machine);

void count_tasks(Kernel *kernel, Expr *count);
Tensor *scratch_array(Kernel *kernel, const char *name, int64_t count); // of float32
bool is_parameter(const KernelBuffer *buffer);
bool has_scratch(const Kernel *kernel);
