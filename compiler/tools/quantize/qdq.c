#include "compiler/tools/quantize/qdq.h"

#include "compiler/onnx/write/edit.h"
#include "compiler/support/text.h"

#include <string.h>

typedef struct {
    Edit *edit;
    const Calibration *calibration;
    Activations activations;
    Table layers;      // by their last nodes
    Layers products;   // those of them that are no tables
    Table dequantized; // a value's name -> that of its rounded form
} Writer;

static const char *constant_for(const Writer *writer, const char *owner, const char *part,
                                Type type, Dims shape, const void *values) {
    return add_constant(writer->edit, format("%s_%s", owner, part), literal(type, shape, values));
}

static Onnx__NodeProto *node_for(const Writer *writer, const char *owner, const char *part,
                                 const char *type, Strings inputs) {
    return add_new_node(writer->edit, type, inputs, format("%s_%s", owner, part));
}

static const char *as_float(const Writer *writer, const char *name) {
    Onnx__NodeProto *node = node_for(writer, name, "float", "Cast", NAMES(name));
    set_int_attribute(node, "to", TYPE_F32);
    return node->output[0];
}

// NULL if the value stays float32.
static const ByteGrid *grid_named(const Writer *writer, const char *name) {
    const char *range = table_get_named(&writer->activations.ranges, name);
    const ByteGrid *grid = range ? table_get_named(&writer->calibration->grids, range) : NULL;
    ASSERT(grid || !range);
    return grid;
}

static const char *smoothed_value(const Writer *writer, const char *name) {
    const Tensor *factors = table_get_named(&writer->calibration->factors, name);
    if (!factors)
        return name;
    const char *vector = add_constant(writer->edit, format("%s_factors", name), factors);
    return node_for(writer, name, "smoothed", "Mul", NAMES(name, vector))->output[0];
}

static const char *rounded_value(Writer *writer, const char *name) {
    const ByteGrid *grid = grid_named(writer, name);
    if (grid && !table_get_named(&writer->dequantized, name)) {
        const char *scale = constant_for(writer, name, "scale", TYPE_F32, NO_DIMS, &grid->scale);
        const char *zero = constant_for(writer, name, "zero_point", TYPE_U8, NO_DIMS, &grid->zero);
        const char *source = smoothed_value(writer, name);
        const char *codes =
            node_for(writer, name, "quantized", "QuantizeLinear", NAMES(source, scale, zero))
                ->output[0];
        table_set_named(
            &writer->dequantized, name,
            node_for(writer, name, "dequantized", "DequantizeLinear", NAMES(codes, scale, zero))
                ->output[0]);
    }
    return grid ? table_get_named(&writer->dequantized, name) : name;
}

static float *row_scales(const Layer *layer, float factor) {
    float *scales = NEW_ARRAY(float, layer->matrix.rows);
    for (int64_t row = 0; row < layer->matrix.rows; row++)
        scales[row] = factor * grid_of(&layer->rounded, row).scale;
    return scales;
}

// `values` has `size` bytes for each of `count` places in each row.
static const void *in_own_order(const Layer *layer, const void *values, int64_t count,
                                int64_t size) {
    int64_t outer = MIN(outer_count(layer), count);
    return layer->axis ? swap_axes(values, layer->matrix.rows, outer, count / outer * size)
                       : values;
}

// A product that is tied to a table reads that table's codes.
static const char *add_codes(const Writer *writer, const Layer *layer) {
    const Layer *owner = tied_table(layer) ? tied_table(layer) : layer;
    const char *codes = constant_for(
        writer, owner->name, "weights", owner->rounded.type == WEIGHT_INT4 ? TYPE_U4 : TYPE_I8,
        owner->weights->shape, in_own_order(owner, owner->rounded.codes, owner->matrix.depth, 1));
    return owner->axis == layer->axis
               ? codes
               : node_for(writer, layer->name, "weights", "Transpose", NAMES(codes))->output[0];
}

// ONNX Runtime's exact mode fails to load a model in which two products read one int8 tensor, so
// such codes are written as uint8.
static bool shares_bytes(const Writer *writer, const Layer *layer) {
    int64_t count = static_count(layer->weights);
    FOR_EACH (other, writer->products)
        if (other != layer && layer->rounded.type == WEIGHT_INT8 &&
            static_count(other->weights) == count &&
            !memcmp(other->rounded.codes, layer->rounded.codes, (size_t)count))
            return true;
    return false;
}

static const char *add_unsigned(const Writer *writer, const Layer *layer, const char *part,
                                Dims shape, const int8_t *values) {
    int64_t count = element_count(shape)->lo;
    uint8_t *shifted = NEW_ARRAY(uint8_t, count);
    for (int64_t i = 0; i < count; i++)
        shifted[i] = (uint8_t)(values[i] - INT8_MIN);
    return constant_for(writer, layer->name, part, TYPE_U8, shape, shifted);
}

static const char *add_weights(const Writer *writer, const Layer *layer) {
    const RoundedMatrix *rounded = &layer->rounded;
    const char *name = layer->name;
    bool has_blocks = rounded->type == WEIGHT_INT4;
    int64_t blocks = layer->matrix.depth / rounded->block;
    Dims shape = has_blocks ? dims_with(layer->weights->shape, !layer->axis, integer(blocks))
                            : DIMS(integer(layer->matrix.rows));
    const char *scales =
        has_blocks
            ? as_float(writer,
                       constant_for(writer, name, "scale", TYPE_BF16, shape,
                                    in_own_order(layer, rounded->scales, blocks, sizeof(uint16_t))))
            : constant_for(writer, name, "scale", TYPE_F32, shape, row_scales(layer, 1));
    const char *zeros, *codes;
    if (shares_bytes(writer, layer)) {
        zeros = add_unsigned(writer, layer, "zero_point", shape, rounded->zeros);
        codes = add_unsigned(writer, layer, "weights", layer->weights->shape,
                             in_own_order(layer, rounded->codes, layer->matrix.depth, 1));
    } else {
        zeros = constant_for(writer, name, "zero_point", has_blocks ? TYPE_U4 : TYPE_I8, shape,
                             in_own_order(layer, rounded->zeros, blocks, 1));
        codes = add_codes(writer, layer);
    }
    Onnx__NodeProto *node =
        node_for(writer, name, "dequantized", "DequantizeLinear", NAMES(codes, scales, zeros));
    set_int_attribute(node, "axis", has_blocks ? !layer->axis : layer->axis);
    if (has_blocks)
        set_int_attribute(node, "block_size", rounded->block);
    return node->output[0];
}

static const char *add_bias(const Writer *writer, const Layer *layer) {
    Dims shape = DIMS(integer(layer->matrix.rows));
    const char *codes =
        constant_for(writer, layer->name, "bias", TYPE_I32, shape, layer->rounded_bias);
    const char *scales = constant_for(writer, layer->name, "bias_scale", TYPE_F32, shape,
                                      row_scales(layer, grid_named(writer, layer->data)->scale));
    Onnx__NodeProto *node =
        node_for(writer, layer->name, "bias_dequantized", "DequantizeLinear", NAMES(codes, scales));
    set_int_attribute(node, "axis", 0);
    return node->output[0];
}

// Only the rows that are looked up are widened.
static Onnx__NodeProto *add_lookup(const Writer *writer, const Layer *layer) {
    const char *index = layer->node->input[1];
    const char *codes = add_codes(writer, layer);
    codes = node_for(writer, layer->name, "codes", "Gather", NAMES(codes, index))->output[0];
    const char *scales =
        constant_for(writer, layer->name, "scale", TYPE_F32,
                     DIMS(integer(layer->matrix.rows), integer(1)), row_scales(layer, 1));
    scales = node_for(writer, layer->name, "scales", "Gather", NAMES(scales, index))->output[0];
    const char *steps = as_float(writer, codes);
    Onnx__NodeProto *rows = node_for(writer, layer->name, "rows", "Mul", NAMES(steps, scales));
    rows->output[0] = layer->node->output[0];
    return rows;
}

static Onnx__NodeProto *add_layer(Writer *writer, const Layer *layer) {
    if (layer->kind == LAYER_TABLE)
        return add_lookup(writer, layer);
    Onnx__NodeProto *node = copy_node_proto(layer->node);
    node->output[0] = layer->last->output[0];
    const char *data = rounded_value(writer, layer->data);
    if (layer->factors) {
        const char *factors = constant_for(writer, layer->name, "factors", TYPE_F32,
                                           DIMS(integer(layer->matrix.depth)), layer->factors);
        data = node_for(writer, layer->name, "balanced", "Mul", NAMES(data, factors))->output[0];
    }
    set_node_input(node, 0, data);
    set_node_input(node, 1, add_weights(writer, layer));
    if (layer->rounded_bias)
        set_node_input(node, 2, add_bias(writer, layer));
    PUSH(writer->edit->nodes, node);
    return node;
}

static Writer begin_writing(const Model *model, Layers layers, const Calibration *calibration) {
    Writer writer = {begin_edit(model), calibration};
    if (calibration->type == WEIGHT_INT8)
        writer.activations = choose_activations(model, layers);
    FOR_EACH (layer, layers) {
        if (layer->stays_float)
            continue;
        table_set(&writer.layers, layer->last, layer);
        if (layer->data)
            PUSH(writer.products, layer);
    }
    return writer;
}

// The opsets that brought a scale for each channel, and for each block.
static Model *finish_writing(const Writer *writer) {
    return finish_edit(writer->edit, writer->calibration->type == WEIGHT_INT8 ? 13 : 21);
}

Model *quantized_model(const Model *model, Layers layers, const Calibration *calibration) {
    Writer writer = begin_writing(model, layers, calibration);
    const Onnx__GraphProto *graph = model->proto->graph;
    for (size_t n = 0; n < graph->n_node; n++) {
        const Layer *layer = table_get(&writer.layers, graph->node[n]);
        if (layer) {
            add_layer(&writer, layer);
            continue;
        }
        Onnx__NodeProto *node = copy_node_proto(graph->node[n]);
        // Any other operand has codes only for a layer's sake, and they may be smoothed.
        bool reads_codes = table_get(&writer.activations.readers, graph->node[n]);
        for (size_t i = 0; reads_codes && i < node->n_input; i++)
            if (table_get_named(&writer.activations.after_layers, node->input[i]))
                set_node_input(node, i, rounded_value(&writer, node->input[i]));
        PUSH(writer.edit->nodes, node);
    }
    return finish_writing(&writer);
}

static void add_switch(Writer *writer, const Layer *layer, int64_t position) {
    Onnx__NodeProto *forms[] = {NULL, add_node_copy(writer->edit, layer->last)};
    forms[0] = add_layer(writer, layer);
    for (int i = 0; i < COUNT_OF(forms); i++)
        forms[i]->output[0] = (char *)unique_name(writer->edit, layer->name);
    int64_t *number = NEW(int64_t);
    *number = position;
    const char *own = constant_for(writer, layer->name, "position", TYPE_I64, NO_DIMS, number);
    const char *is_chosen =
        node_for(writer, layer->name, "is_chosen", "Equal", NAMES(LAYER_INPUT, own))->output[0];
    node_for(writer, layer->name, "chosen", "Where",
             NAMES(is_chosen, forms[0]->output[0], forms[1]->output[0]))
        ->output[0] = layer->last->output[0];
}

Model *switched_model(const Model *model, Layers layers, const Calibration *calibration) {
    Writer writer = begin_writing(model, layers, calibration);
    add_scalar_input(writer.edit, LAYER_INPUT, TYPE_I64);
    const Onnx__GraphProto *graph = model->proto->graph;
    for (size_t n = 0; n < graph->n_node; n++) {
        if (!table_get(&writer.layers, graph->node[n]))
            add_node_copy(writer.edit, graph->node[n]);
        FOR_EACH (layer, layers)
            if (layer->last == graph->node[n] && !layer->stays_float)
                add_switch(&writer, layer, layer_index);
    }
    return finish_writing(&writer);
}
