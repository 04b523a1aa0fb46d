// What the operators of ONNX Runtime's own domain share. Most of them fuse standard operators, and
// are built from those. Where a schema and the CPU kernel differ, they do as the kernel does.
#pragma once

#include "compiler/onnx/ops/common.h"

// OPERANDS(a, b, c) lists tensors, with NULL for one that is absent.
#define OPERANDS(...) ((Tensors){(Tensor *[]){__VA_ARGS__}, COUNT_OF(((Tensor *[]){__VA_ARGS__}))})

// A call of another operator, which takes its attributes from the same node; and its first result.
Call call_of(const Call *call, const char *name, int opset, Tensors operands);
Tensor *apply_operator(const Call *call, const char *name, int opset, Tensors operands);

// Likewise, but its attributes are `settings`, which end with one that has no name.
typedef struct {
    const char *name;
    double value;
    bool is_integer;
} Setting;

Tensor *apply_with(const Call *call, const char *name, int opset, Tensors operands,
                   const Setting *settings);

Tensor *float_input(const Call *call, int position, int least_rank, int most_rank);

// `x`, widened, plus the input at `position` if there is one.
Tensor *plus_input(const Call *call, int position, Tensor *x);

// Along the last axis: a layer norm if it `centres`, or else an RMS norm. The bias may be NULL.
Tensor *normalized(Tensor *x, Tensor *scale, Tensor *bias, double epsilon, bool centres);

Expr *silu(Expr *x, double alpha); // x * sigmoid(alpha * x)

// The unsigned codes of 2, 4 or 8 bits in `packed`. Each row of `shape` fills whole bytes, starting
// from their low bits.
Tensor *unpacked(Tensor *packed, Dims shape, int64_t bits);
