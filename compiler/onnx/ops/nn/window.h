// The geometry of a sliding window, as convolutions and pools describe it in their attributes.
#pragma once

#include "compiler/onnx/lower/operator.h"

// Every field covers the spatial axes only.
typedef struct {
    Dims input, output, kernel;
    Dims strides, dilations;
    Dims before, after; // padding
} Window;

// One positive number for each spatial axis; all 1 if the attribute is absent.
Dims spatial_attribute(const Call *call, const char *name, int rank);

// `input` is the whole shape, with its batch and channels.
Window read_window(const Call *call, Dims input, Dims kernel);

// The window that a transposed operator undoes: `output` is the whole shape that the operator is
// given, and the window's `input` is what it makes.
Window read_transposed_window(const Call *call, Dims output, Dims kernel);

// How far a dilated kernel reaches along one axis.
Expr *window_span(const Window *window, int axis);

// Where tap `tap` of the window at `place` reads, counted from the start of the padding.
Dims padded_position(const Window *window, Dims place, Dims tap);

// The same, counted from the start of the input.
Dims input_position(const Window *window, Dims place, Dims tap);

// The windows that cover one element of the input, as a reduction.
typedef struct {
    Dims extents;
    Dims place, tap; // for each `reduction_over(extents)`
    Expr *exists;
} Cover;

Cover windows_covering(const Window *window, Dims position);
