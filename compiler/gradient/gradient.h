// Reverse-mode differentiation of the primitives. Every operator is made of those, and so has a
// gradient. The backward pass is made of them too, and so is fused and planned like any graph.
#pragma once

#include "compiler/tensorlib/derivative.h"

// Appends the backward pass at the cursor. Returns for each of `sources` the gradient of
// sum(results[i] * seeds[i]), or NULL if none reaches it. Fails if one needs the gradient of a node
// that has none.
//
// - No pass but `prune` has run. The results are tensors of the cursor's region.
// - A seed has its result's shape. NULL, or an empty list, stands for ones.
// - A source is no constant while the model is imported, or else operators would read its values.
//   It is an input, state, or the result of `as_source`.
// - A gradient has its source's shape, and the carrier of its type. It may be a view, and two
//   sources may have the same.
// - The backward pass loads from the sources and from the forward pass, whose loops it rewrites to
//   keep a tape. What it builds but does not need is left for `prune`.
Tensors differentiate(Tensors results, Tensors seeds, Tensors sources);

// A copy of any tensor, which no builder looks through or folds.
Tensor *as_source(Tensor *tensor);

// For a GradientRule: the gradient for `x` of the sum of `term` over `index_over(shape)` and
// `reduction_over(extents)`.
Tensor *gradient_of_sum(Tensor *x, Dims shape, Dims extents, Expr *term);

// A GradientRule for the maximum of `formula` over `sizes`, in which the first of equal terms wins.
Tensor *gradient_of_first_maximum(const Derivative *it, Tensor *result, Tensor *gradient);
