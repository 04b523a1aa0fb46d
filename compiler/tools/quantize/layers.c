#include "compiler/tools/quantize/layers.h"

#include "compiler/onnx/read/dataflow.h"
#include "compiler/onnx/read/node.h"
#include "compiler/onnx/write/edit.h"
#include "compiler/passes/quant/narrow_operands.h"
#include "compiler/support/text.h"

#include <math.h>
#include <string.h>

typedef struct {
    Model *model;
    bool folds;
    Table initializers, producers; // by name
    Table readers;                 // by name: a value's only reader, or the model if it has more
} Constants;

void *swap_axes(const void *values, int64_t outer, int64_t middle, int64_t inner_bytes) {
    enum { STRIP = 16 }; // of rows, whose cache lines are used up together
    char *swapped = allocate((size_t)(outer * middle), (size_t)inner_bytes);
    for (int64_t first = 0; first < outer; first += STRIP)
        for (int64_t m = 0; m < middle; m++)
            for (int64_t o = first; o < MIN(first + STRIP, outer); o++)
                memcpy(swapped + (m * outer + o) * inner_bytes,
                       (const char *)values + (o * middle + m) * inner_bytes, (size_t)inner_bytes);
    return swapped;
}

int64_t outer_count(const Layer *layer) {
    return element_count(dims_slice(layer->weights->shape, 0, layer->axis))->lo;
}

const Layer *tied_table(const Layer *layer) {
    const Layer *first = layer->twin ? layer->twin : layer;
    return first->kind == LAYER_TABLE && !first->stays_float ? first : NULL;
}

static bool is_type(const Onnx__NodeProto *node, const char *type) {
    return same_text(qualified_name(node), type);
}

// NULL unless it is a float32 tensor that the file spells out, perhaps transposed.
static const Tensor *constant_named(const Constants *constants, const char *name) {
    const Onnx__TensorProto *proto = table_get_named(&constants->initializers, name);
    const Onnx__NodeProto *node = table_get_named(&constants->producers, name);
    if (node && is_type(node, "Constant") && attribute_named(node, "value"))
        proto = attribute_named(node, "value")->t;
    if (proto)
        return proto->data_type == TYPE_F32 ? read_tensor(constants->model, proto) : NULL;
    if (!node || !node->n_input || !(is_type(node, "Identity") || is_type(node, "Transpose")))
        return NULL;
    const Tensor *source = constant_named(constants, node->input[0]);
    const Onnx__AttributeProto *order = attribute_named(node, "perm");
    if (!source || is_type(node, "Identity"))
        return source;
    if (source->shape.rank != 2 || (order && (order->n_ints != 2 || order->ints[0] != 1)))
        return NULL;
    Dims shape = source->shape;
    return literal(TYPE_F32, DIMS(shape.at[1], shape.at[0]),
                   swap_axes(source->data, shape.at[0]->lo, shape.at[1]->lo, sizeof(float)));
}

static bool is_unscaled(const Onnx__NodeProto *node, const char *factor) {
    return !attribute_named(node, factor) || attribute_named(node, factor)->f == 1;
}

static const float *find_bias(const Constants *constants, const Layer *layer) {
    enum { BIAS = 2 };
    const Onnx__NodeProto *node = layer->node;
    if (layer->kind == LAYER_TABLE || is_type(node, "MatMul") || !is_unscaled(node, "alpha") ||
        !is_unscaled(node, "beta") || (layer->kind == LAYER_TRANSPOSED && layer->groups > 1))
        return NULL;
    if (node->n_input <= BIAS || !*node->input[BIAS])
        return NEW_ARRAY(float, layer->matrix.rows);
    const Tensor *bias = constant_named(constants, node->input[BIAS]);
    bool is_row =
        bias && static_count(bias) == layer->matrix.rows &&
        (!bias->shape.rank || bias->shape.at[bias->shape.rank - 1]->lo == layer->matrix.rows);
    return is_row && can_round((Matrix){bias->data, 1, layer->matrix.rows}) ? bias->data : NULL;
}

static void fold_normalization(const Constants *constants, Layer *layer) {
    enum { GAIN, SHIFT, MEAN, VARIANCE, PARAMETERS };
    const void *reader = table_get_named(&constants->readers, layer->node->output[0]);
    const Onnx__NodeProto *norm = reader == constants->model ? NULL : reader;
    if (!layer->bias || !norm || !is_type(norm, "BatchNormalization") || norm->n_output != 1 ||
        norm->n_input != 1 + PARAMETERS || int_attribute_or(norm, "training_mode", 0))
        return;
    Matrix old = layer->matrix;
    const float *parameters[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++) {
        const Tensor *values = constant_named(constants, norm->input[1 + i]);
        if (!values || static_count(values) != old.rows)
            return;
        parameters[i] = values->data;
    }
    float epsilon = attribute_named(norm, "epsilon") ? attribute_named(norm, "epsilon")->f : 1e-5F;
    float *weights = NEW_ARRAY(float, old.rows *old.depth);
    float *bias = NEW_ARRAY(float, old.rows);
    for (int64_t row = 0; row < old.rows; row++) {
        float gain = parameters[GAIN][row] / sqrtf(parameters[VARIANCE][row] + epsilon);
        bias[row] = (layer->bias[row] - parameters[MEAN][row]) * gain + parameters[SHIFT][row];
        for (int64_t i = row * old.depth; i < (row + 1) * old.depth; i++)
            weights[i] = old.at[i] * gain;
    }
    if (!can_round((Matrix){bias, 1, old.rows}))
        return;
    layer->matrix.at = weights;
    layer->bias = bias;
    layer->last = norm;
}

// Sets the kind and the axis, and returns whether it may be a layer.
static bool classify(Layer *layer) {
    const Onnx__NodeProto *node = layer->node;
    layer->kind = is_type(node, "Conv")            ? LAYER_CONVOLUTION
                  : is_type(node, "ConvTranspose") ? LAYER_TRANSPOSED
                  : is_type(node, "Gather")        ? LAYER_TABLE
                                                   : LAYER_MATRIX;
    layer->axis = layer->kind == LAYER_TRANSPOSED ||
                  (layer->kind == LAYER_MATRIX && !int_attribute_or(node, "transB", 0));
    if (layer->kind == LAYER_TABLE)
        return !int_attribute_or(node, "axis", 0);
    return layer->kind != LAYER_MATRIX || is_type(node, "MatMul") ||
           (is_type(node, "Gemm") && !int_attribute_or(node, "transA", 0));
}

static Layer *as_layer(const Constants *constants, const Onnx__NodeProto *node) {
    Layer layer = {.node = node, .last = node, .groups = int_attribute_or(node, "group", 1)};
    if (node->n_input < 2 || !node->n_output || !classify(&layer))
        return NULL;
    bool is_table = layer.kind == LAYER_TABLE;
    layer.name = *or_empty(node->name) ? node->name : node->output[0];
    layer.data = is_table ? NULL : node->input[0];
    layer.weights = constant_named(constants, node->input[!is_table]);
    int64_t count = layer.weights ? static_count(layer.weights) : 0;
    if (count < (is_table ? FEWEST_WEIGHTS : 1) || layer.weights->shape.rank < 2 ||
        (layer.weights->shape.rank > 2) == (is_table || layer.kind == LAYER_MATRIX))
        return NULL;
    int64_t rows = layer.weights->shape.at[layer.axis]->lo;
    layer.matrix = (Matrix){layer.weights->data, rows, count / rows};
    if (layer.axis)
        layer.matrix.at = swap_axes(layer.matrix.at, outer_count(&layer), rows,
                                    count / rows / outer_count(&layer) * (int64_t)sizeof(float));
    layer.bias = find_bias(constants, &layer);
    if (constants->folds)
        fold_normalization(constants, &layer);
    return can_round(layer.matrix) ? memcpy(NEW(Layer), &layer, sizeof layer) : NULL;
}

static bool are_twins(const Layer *a, const Layer *b) {
    return a->last == a->node && b->last == b->node &&
           a->weights->shape.rank == b->weights->shape.rank && a->matrix.rows == b->matrix.rows &&
           a->matrix.depth == b->matrix.depth &&
           !memcmp((const void *)a->matrix.at, (const void *)b->matrix.at,
                   (size_t)static_count(a->weights) * sizeof(float));
}

static Table find_readers(const Model *model) {
    const Onnx__GraphProto *graph = model->proto->graph;
    Table readers = {0};
    for (size_t i = 0; i < graph->n_node; i++) {
        Strings reads = {0};
        append_reads(graph->node[i], &reads);
        FOR_EACH (name, reads)
            table_set_named(&readers, name,
                            table_get_named(&readers, name) ? (const void *)model : graph->node[i]);
    }
    for (size_t i = 0; i < graph->n_output; i++)
        table_set_named(&readers, or_empty(graph->output[i]->name), model);
    return readers;
}

Layers find_layers(Model *model, bool folds) {
    const Onnx__GraphProto *graph = model->proto->graph;
    put_nodes_in_order(graph);
    Constants constants = {model, folds, .readers = find_readers(model)};
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (!holds_text(model->fed_inputs, or_empty(graph->initializer[i]->name)))
            table_set_named(&constants.initializers, or_empty(graph->initializer[i]->name),
                            graph->initializer[i]);
    Layers layers = {0};
    Layers products = {0};
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        Layer *layer = as_layer(&constants, node);
        if (layer && layer->data)
            PUSH(products, layer);
        else if (layer)
            PUSH(layers, layer);
        if (node->n_output)
            table_set_named(&constants.producers, node->output[0], node);
    }
    FOR_EACH (product, products)
        PUSH(layers, product);
    FOR_EACH (layer, layers) {
        for (int i = 0; i < layer_index && !layer->twin; i++)
            layer->twin = are_twins(layers.at[i], layer) ? layers.at[i] : NULL;
        if (layer->twin)
            layer->is_shared = layer->twin->is_shared = true;
    }
    return layers;
}
