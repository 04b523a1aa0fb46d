// A convolution, as the algorithms see it once it has been fused: its sizes,
// and formulas for any one of its inputs and weights.
#pragma once

#include "compiler/ir/build.h"

enum { MOST_SPATIAL_AXES = 3 };

// How the window moves along one axis. It has a stride or a dilation, never both.
typedef struct {
    Expr *places;
    int taps, stride, dilation;
} Slide;

// The sums are [batch, groups, outputs, places...], without the groups if there is one. The node
// may have put those axes in another order.
typedef struct {
    Node *node;
    Dims shape, index;           // of the sums, and which of them the node's own index stands for
    Expr *term, *factor, *value; // over `shape`
    int64_t groups, inputs, outputs; // the last two count the channels of one group
    int rank, first_place;           // the number of spatial axes, and the sums' first
    Slide along[MOST_SPATIAL_AXES];
} Layer;

// Returns false for any other node.
bool as_layer(Node *node, Layer *layer);

// The extent of the padded input that the windows cover.
Expr *covered_extent(Slide slide);

// `position` counts from the start of the padding. Past the covered extent, the input is zero.
Expr *layer_input(const Layer *layer, Expr *batch, Expr *group, Expr *input, Dims position);

// Zero for a tap beyond the filter.
Expr *layer_weight(const Layer *layer, Expr *group, Expr *output, Expr *input, Dims tap);

// A strided convolution is one of stride 1, with a smaller filter, on an image whose channels
// also count the phases of the stride. The first gives only the sizes; the second copies the image.
Layer sizes_without_stride(const Layer *layer);
Layer without_stride(const Layer *layer);
