// The sums of a convolution.
#pragma once

#include "compiler/tensorlib/window.h"

// What a contraction remembers of being a convolution, so that passes can choose its algorithm.
typedef struct Convolution {
    Tensor *x, *weights; // as imported. Once views are inlined, the node may read others
    Window window;
    Expr *groups;
    Dims shape, index; // of the sums as imported, and which of them the node's own index stands for
} Convolution;

// For a node that takes over the sums, and reads them at `index`. NULL stays NULL.
const Convolution *reindexed_convolution(const Convolution *it, Dims index);

// The result is [batch, output channels, output...]. Narrow floats give float32, and integers of
// under 32 bits give int32.
Tensor *convolution(Tensor *x, Tensor *weights, const Window *window, Expr *groups);

// As one contraction, for operands that are known to fit and are already of such a type.
Tensor *direct_convolution(Tensor *x, Tensor *weights, const Window *window, Expr *groups);

Expr *share_of(Expr *channels, Expr *groups); // which must divide them
bool is_depthwise(const Tensor *weights, const Expr *groups);
