// The sums of a convolution, in whichever form suits its sizes.
#pragma once

#include "compiler/onnx/ops/common.h"
#include "compiler/onnx/ops/nn/window.h"

// The result is [batch, output channels, output...], and its type is as for `matmul`.
Tensor *slide(Tensor *x, Tensor *weights, const Window *window, Expr *groups);

Window pointwise_window(Dims image);
Expr *share_of(Expr *channels, Expr *groups); // which must divide them
bool is_depthwise(const Tensor *weights, const Expr *groups);
