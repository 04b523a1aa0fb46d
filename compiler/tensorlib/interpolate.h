// What resizing and sampling share: the weights of neighbouring pixels.
#pragma once

#include "compiler/tensorlib/views.h"

// The value is how many pixels the filter reaches to either side.
typedef enum { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } Filter;

// The weight of a pixel at a signed distance. `sharpness` is the cubic's free coefficient.
Expr *filter_weight(Filter filter, Expr *distance, double sharpness);

// The float type in which values of `type` are blended, and the way back from it.
Type blending_type(Type type);
Expr *from_blend(Type type, Expr *value);

// What lies outside an image. A mirror stands at its outer edges, or in its outermost pixels.
typedef enum { BORDER_ZEROS, BORDER_REPEATS, BORDER_MIRROR_AT_EDGE, BORDER_MIRROR_AT_PIXEL } Border;

typedef struct {
    Tensor *image; // of a blending type
    Filter filter;
    Border border;
    Op combine; // of the weighted pixels
} Sampler;

// The value between pixels. `index` covers the leading axes, and `point`, in floats, the rest.
Expr *sample(const Sampler *sampler, Dims index, Dims point);
