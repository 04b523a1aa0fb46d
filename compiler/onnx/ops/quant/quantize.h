// Affine quantisation: a code stands for (code - zero_point) * scale.
#pragma once

#include "compiler/onnx/ops/common.h"

// The parameters broadcast to the shape of the codes.
typedef struct {
    Tensor *codes;
    Tensor *scale;      // NULL for the operators that give plain integer sums
    Tensor *zero_point; // NULL means zero
} Quantized;

// Three consecutive inputs: codes, scale and zero point.
Quantized quantized_input(const Call *call, int position);

// Lays parameters that are vectors along one axis of the codes.
Quantized per_axis(Quantized x, int64_t axis);

// The codes less their zero point, exactly: int32 for integers, and otherwise float32.
Tensor *centred(Quantized x);

// These two work in float32.
Tensor *dequantized(Quantized x);
Expr *scale_element(Tensor *scale, Dims shape);

// Rounds a formula over `index_over(shape)`, which counts steps of the scale, to codes. Their type
// is the zero point's, or `fallback` if that is NULL.
Tensor *to_codes(const Call *call, Dims shape, Expr *steps, Tensor *zero_point, Type fallback);

// To uint8, with the scale and zero point that just cover the values and zero.
Quantized quantize_dynamically(const Call *call, Tensor *x);
