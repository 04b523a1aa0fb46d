// A kernel: the statements that one task runs, with its buffers and scalars as parameters.
#pragma once

#include "compiler/ir/machine.h"
#include "compiler/plan/plan.h"

typedef struct {
    Tensor *flat;  // as the body sees it: named, and of rank 1
    Tensor *owner; // the graph's tensor; NULL for a builder's own local memory or scratch
    bool is_written;
    Expr *scratch_offset; // in bytes, if it lies in the task's scratch and is no parameter
    int64_t local_count;  // of its elements, if it lies in local memory
    Expr *start;          // the owner's element at which the parameter points; may be NULL for 0
} KernelBuffer;

// What a kernel needs that not every processor or device of its kind has.
enum { KERNEL_BYTE_DOTS = 1, KERNEL_FLOAT64 = 2, KERNEL_BFLOAT16_DOTS = 4 };

typedef struct {
    const KernelPlan *plan;
    LIST(KernelBuffer) buffers;
    Exprs scalars; // the host's variables that the body uses
    Expr *task, *task_count;
    Expr *item;     // the position in the work-group, if a task has one; or NULL
    int group_size; // 0 without
    Expr *scratch_bytes;
    Stmts body;
    unsigned features;
    double flops, bytes; // at typical sizes, for the profile

    // See short_indices.h. Without that step, these are empty.
    Table short_indices; // a set
    Table dividers;      // an open divisor -> the scalar by which to multiply instead
    Expr *fits_32_bits;  // what the host must check for those to be right
} Kernel;

// A target's loop builder, which emits one stage of a task.
struct Job;
typedef void StageEmitter(const struct Job *job);

Kernel *lower_kernel(const KernelPlan *plan, const Machine *machine, StageEmitter *emit_stage);

void count_tasks(Kernel *kernel, Expr *count);
Tensor *scratch_array(Kernel *kernel, const char *name, int64_t count); // of float32
bool is_parameter(const KernelBuffer *buffer);
bool has_scratch(const Kernel *kernel);
int64_t local_bytes_of(const Kernel *kernel);
