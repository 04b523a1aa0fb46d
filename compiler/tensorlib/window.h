// The geometry of a sliding window.
#pragma once

#include "compiler/tensorlib/views.h"

// Every field covers the spatial axes only.
typedef struct {
    Dims input, output, kernel;
    Dims strides, dilations;
    Dims before, after; // padding
} Window;

Window pointwise_window(Dims image);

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
