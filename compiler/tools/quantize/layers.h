// The nodes of a model's main graph that have float32 weights to round.
#pragma once

#include "compiler/onnx/read/model.h"
#include "compiler/passes/quant/rounding.h"

typedef enum { LAYER_MATRIX, LAYER_CONVOLUTION, LAYER_TRANSPOSED, LAYER_TABLE } LayerKind;

typedef struct Layer {
    LayerKind kind;
    const Onnx__NodeProto *node;
    const Onnx__NodeProto *last; // the node, or a BatchNormalization that is folded into it
    const char *name;
    const char *data;      // the value that meets the weights; NULL for a table
    const Tensor *weights; // as the node reads them
    int axis;              // of the weights, along which the results lie
    Matrix matrix;         // with that axis first, and with what is folded
    int64_t groups;
    const float *bias;  // one for each row, and zeros if it has none; NULL if it cannot be replaced
    struct Layer *twin; // an earlier layer with the same matrix, or NULL
    bool is_shared;     // it has a twin, or is one

    bool stays_float;
    const float *factors; // for int4: they multiply the data, and have divided the matrix
    RoundedMatrix rounded;
    const int32_t *rounded_bias; // in units of the data's scale times the row's; or NULL
    double cost;                 // the outputs' error, if no other layer is quantised
} Layer;

typedef LIST(Layer *) Layers;

// Tables come first. With `folds`, a layer takes in a BatchNormalization that follows it.
Layers find_layers(Model *model, bool folds);

// A copy of values[outer][middle][inner bytes], with the first two axes swapped.
void *swap_axes(const void *values, int64_t outer, int64_t middle, int64_t inner_bytes);

// How many places the weights have before their axis.
int64_t outer_count(const Layer *layer);

// The rounded layer that owns the codes of a table and of the products tied to it; or NULL.
const Layer *tied_table(const Layer *layer);
