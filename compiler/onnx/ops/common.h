// The arithmetic that many operators share.
#pragma once

#include "compiler/gradient/gradient.h"
#include "compiler/onnx/lower/operator.h"
#include "compiler/tensorlib/interpolate.h"
#include "compiler/tensorlib/programs.h"

// No tensor has so many elements. Models write "no limit" as a huge number, with which no
// arithmetic is safe; this one means the same.
#define BEYOND_ANY_AXIS ((int64_t)1 << 41)

Tensor *elementwise(Call *call); // the builder of rows that have a formula
Expr *sigmoid(Expr *x);
Expr *hard_sigmoid(Expr *x, Expr *alpha, Expr *beta);
Expr *softplus(Expr *x);
Expr *gelu(Expr *x, bool uses_tanh);
Expr *elu(Expr *x, Expr *alpha, Expr *scale);

// Literal vectors.
Tensor *real_table(Type type, Reals values);
Tensor *integer_table(Type type, Integers values);

// A cast that obeys the call's attributes 'saturate' and 'round_mode'.
Expr *convert(const Call *call, Type type, Expr *x);

// Reduces a formula over `index_over(shape)` along some axes, which stay, with extent 1.
Tensor *reduce_axes(Op combine, Dims shape, AxisSet axes, Expr *term);
Tensor *mean_over(Dims shape, AxisSet axes, Expr *term);

// The p-th root of a sum of powers. At zero, its gradient is zero.
Tensor *pth_root(Tensor *sums, Expr *p);

// For a Derivative, which keeps axes as its sizes.
Dims axes_as_sizes(AxisSet axes, int rank);
AxisSet sizes_as_axes(Dims sizes);

// The position along `axis` of the first or last extreme element. A NaN counts as one.
Tensor *position_of_extreme(Op extreme, Tensor *x, int axis, bool last);

Tensor *softmax(Tensor *x, AxisSet axes, bool logarithm);

// Gives zeros, not NaNs, where every element along the axes is minus infinity.
Tensor *masked_softmax(Tensor *x, AxisSet axes);

// NumPy's matmul. Narrow floats give float32; integers of under 32 bits give int32.
Tensor *matmul(Tensor *a, Tensor *b);

// An input matrix, transposed if the attribute `flag` says so.
Tensor *gemm_operand(const Call *call, int position, const char *flag);

// With the call's attributes, and without a bias. The result's type is as for `matmul`.
Tensor *convolve(const Call *call, Tensor *x, Tensor *weights);

// The attribute "mode", under its old names too.
Filter filter_attribute(const Call *call, Filter fallback);
