// A kernel: the statements that one task runs, with its buffers and scalars as parameters.
#pragma once

#include "ir/graph.h"
#include "machine.h"

typedef struct {
    Tensor *flat;  // as the body sees it: named, and of rank 1
    Tensor *owner; // the graph's tensor
    bool is_written;
    Expr *scratch_offset; // in bytes, if it lies in the task's scratch and is no parameter
} KernelBuffer;

typedef struct {
    const Node *node;
    LIST(KernelBuffer) buffers;
    Exprs scalars; // the host's variables that the body uses
    Expr *task, *task_count;
    Expr *scratch_bytes;
    Stmts body;
    double flops, bytes; // at typical sizes, for the profile
} Kernel;

Kernel *lower_kernel(const Node *node, const Machine *machine);
