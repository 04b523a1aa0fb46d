// Whole-tensor building blocks that many operators share.
#pragma once

#include "ops/operator.h"

// ---- Views (views.c). They cost nothing once they are inlined.

Expr *element(Tensor *tensor); // at `index_over` its own shape
Tensor *scalar_tensor(Expr *value);
Tensor *vector_tensor(Type type, Exprs values);
Tensor *cast_tensor(Type type, Tensor *tensor);
Tensor *widened(Tensor *tensor); // narrow floats to float32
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

// ---- Sets of axes (views.c), which may be known only at run time

typedef struct {
    int count;
    Expr *has[MAX_RANK]; // bool
} AxisSet;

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

// ---- Steps that depend on one another (programs.c)

// Running totals along an axis in [0, rank), which may be known only at run time.
Tensor *scan(Op combine, Tensor *x, Expr *axis, bool exclusive, bool reverse);

// A stable sort of each row of keys[rows..., items, width], which are compared column by column
// with NaN as the largest. Returns the positions of the first `count` items: int64[rows..., count].
Tensor *first_in_order(Tensor *keys, Expr *count, bool descending);

// The row-major positions at which a bool tensor is true, as a vector whose extent the data decide.
Tensor *true_positions(Tensor *mask);

// A copy of `initial` in which each update is combined with the element at `target`, a formula over
// the updates' index. Updates may share a target only along the axes `in_turn`, taken in order.
#define REPLACE OP_CONST // as `combine`
Tensor *scatter(Op combine, Tensor *initial, Dims target, Tensor *updates, AxisSet in_turn);

// ---- Arithmetic

Tensor *elementwise(Call *call); // the builder of rows that have a formula
Expr *sigmoid(Expr *x);
Expr *hard_sigmoid(Expr *x, Expr *alpha, Expr *beta);
Expr *softplus(Expr *x);
Expr *gelu(Expr *x, bool uses_tanh);
Expr *elu(Expr *x, Expr *alpha, Expr *scale);

// A cast that obeys the call's attributes 'saturate' and 'round_mode'.
Expr *convert(const Call *call, Type type, Expr *x);

// Reduces a formula over `index_over(shape)` along some axes, which stay, with extent 1.
Tensor *reduce_axes(Op combine, Dims shape, AxisSet axes, Expr *term);
Tensor *mean_over(Dims shape, AxisSet axes, Expr *term);

// The position along `axis` of the first or last extreme element. A NaN counts as one.
Tensor *position_of_extreme(Op extreme, Tensor *x, int axis, bool last);

Tensor *softmax(Tensor *x, AxisSet axes, bool logarithm);

// Along the last axis: a layer norm if it `centres`, or else an RMS norm. The bias may be NULL.
Tensor *normalized(Tensor *x, Tensor *scale, Tensor *bias, double epsilon, bool centres);

// Gives zeros, not NaNs, where every element along the axes is minus infinity.
Tensor *masked_softmax(Tensor *x, AxisSet axes);

// NumPy's matmul. Narrow floats give float32; integers of under 32 bits give int32.
Tensor *matmul(Tensor *a, Tensor *b);
Tensor *contraction_operand(Tensor *tensor);

// An input matrix, transposed if the attribute `flag` says so.
Tensor *gemm_operand(const Call *call, int position, const char *flag);

// With the call's attributes, and without a bias. The result's type is as for `matmul`.
Tensor *convolve(const Call *call, Tensor *x, Tensor *weights);
