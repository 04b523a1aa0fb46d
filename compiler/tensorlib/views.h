// Whole-tensor building blocks that cost no arithmetic.
#pragma once

#include "compiler/ir/build.h"
#include "compiler/support/text.h"

// ---- Views. They cost nothing once they are inlined.

Expr *element(Tensor *tensor); // at `index_over` its own shape
Tensor *scalar_tensor(Expr *value);
Tensor *vector_tensor(Type type, Exprs values);
Tensor *cast_tensor(Type type, Tensor *tensor);
Tensor *widened(Tensor *tensor);             // narrow floats to float32
Tensor *contraction_operand(Tensor *tensor); // likewise, and small integers to int32
Tensor *reshape(Tensor *tensor, Dims shape);
Tensor *transpose(Tensor *tensor, const int *permutation);
Tensor *slice_axis(Tensor *tensor, int axis, Expr *start,
                   Expr *extent);                             // which the caller has checked
Tensor *take_index(Tensor *tensor, int axis, Expr *position); // and drops the axis
Tensor *reverse_axis(Tensor *tensor, int axis);

// A constant as a literal, for a table that is costly to compute. Other tensors are left alone.
Tensor *precomputed(Tensor *tensor);

// NumPy's rule. Whether a symbolic extent is 1 is decided at run time.
Dims broadcast_shapes(Dims a, Dims b);

// Where an operand of shape `operand` is read, for `index` into a result of shape `shape`.
Dims broadcast_index(Dims operand, Dims shape, Dims index);

// The operand's element at `index_over(shape)`. It must broadcast to exactly that shape.
Expr *broadcast_element(Tensor *tensor, Dims shape);

// The element of a 1-D tensor that lies along one axis of `shape`.
Expr *element_along(Tensor *vector, Dims shape, int axis);

// ---- Sets of axes, which may be known only at run time

typedef struct {
    int count;
    Expr *has[MAX_RANK]; // bool
} AxisSet;

// An axis in [0, rank), from one in [-rank, rank).
int normalize_axis(int64_t axis, int rank);

AxisSet axis_set(Exprs axes, int rank);
AxisSet axis_range(int from, int to, int rank);
Tensor *squeeze(Tensor *tensor, AxisSet axes);
Exprs every_axis(int rank);

// `others`, with values[i] in the place that axes[i] names. The axes are checked.
Dims spread_over_axes(Exprs axes, Expr *const *values, Dims others);

// An index from data, counted from the end if negative. `checked_indices` makes sure of the range.
Expr *wrap_index(Expr *index, Expr *extent);
Tensor *checked_indices(Tensor *indices, Expr *extent);

// The slices of `x` at a vector of positions, which must be in range.
Tensor *take_along(Tensor *x, int axis, Tensor *positions);
