#include "compiler/onnx/write/edit.h"

#include "compiler/onnx/read/dataflow.h"
#include "compiler/onnx/read/node.h"
#include "compiler/onnx/write/excerpt.h"
#include "compiler/onnx/write/opset.h"
#include "compiler/support/text.h"

#include <inttypes.h>
#include <string.h>

enum { INT_ATTRIBUTE = 2, TEXT_ATTRIBUTE = 3 };

static void *copy_array(const void *items, size_t count, size_t room, size_t size) {
    void *copy = allocate(room, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

#define COPY_OF(message) copy_array(message, 1, 1, sizeof *(message))

// Gives a repeated field an array of its own, with room for so many items.
#define OWN(message, field, room)                                                                  \
    ((message)->field = copy_array((message)->field, (message)->n_##field,                         \
                                   MAX((message)->n_##field, room), sizeof(void *)))

static void take_name(Table *names, const char *name) {
    table_set_named(names, or_empty(name), names);
}

Edit *begin_edit(const Model *model) {
    const Onnx__GraphProto *graph = model->proto->graph;
    put_nodes_in_order(graph);
    Edit *edit = NEW(Edit);
    edit->source = model;
    Strings names = {0};
    for (size_t i = 0; i < graph->n_input; i++) {
        PUSH(edit->inputs, graph->input[i]);
        PUSH(names, graph->input[i]->name);
    }
    for (size_t i = 0; i < graph->n_initializer; i++) {
        PUSH(edit->initializers, graph->initializer[i]);
        PUSH(names, graph->initializer[i]->name);
    }
    for (size_t i = 0; i < graph->n_node; i++) {
        append_reads(graph->node[i], &names);
        PUSH(names, graph->node[i]->name);
        for (size_t o = 0; o < graph->node[i]->n_output; o++)
            PUSH(names, graph->node[i]->output[o]);
    }
    FOR_EACH (name, names)
        take_name(&edit->names, name);
    return edit;
}

const char *unique_name(Edit *edit, const char *stem) {
    const char *name = stem;
    for (int number = 2; table_get_named(&edit->names, name); number++)
        name = format("%s_%d", stem, number);
    take_name(&edit->names, name);
    return name;
}

static ProtobufCBinaryData raw_data_of(const Tensor *values) {
    size_t count = (size_t)static_count(values);
    if (type_bits(values->type) != 4)
        return (ProtobufCBinaryData){(size_t)tensor_bytes(values)->lo, (uint8_t *)values->data};
    uint8_t *pairs = allocate((count + 1) / 2, 1);
    for (size_t i = 0; i < count; i++)
        pairs[i / 2] |= (uint8_t)((((const uint8_t *)values->data)[i] & 15) << i % 2 * 4);
    return (ProtobufCBinaryData){(count + 1) / 2, pairs};
}

const char *add_constant(Edit *edit, const char *stem, const Tensor *values) {
    ProtobufCBinaryData data = raw_data_of(values);
    const char *key = format("%s%s %" PRIx64, type_name(values->type), dims_text(values->shape),
                             hash_bytes(0, data.data, data.len));
    Onnx__TensorProto *tensor = table_get_named(&edit->constants, key);
    // ONNX Runtime's exact mode fails to load a model whose layers share their zero points.
    if (tensor && values->shape.rank > 1 && !memcmp(tensor->raw_data.data, data.data, data.len))
        return tensor->name;
    onnx__tensor_proto__init(tensor = NEW(Onnx__TensorProto));
    tensor->name = (char *)unique_name(edit, stem);
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = (int32_t)values->type;
    tensor->raw_data = data;
    tensor->dims = NEW_ARRAY(int64_t, values->shape.rank);
    for (int axis = 0; axis < values->shape.rank; axis++)
        tensor->dims[tensor->n_dims++] = values->shape.at[axis]->lo;
    table_set_named(&edit->constants, key, tensor);
    PUSH(edit->initializers, tensor);
    return tensor->name;
}

void add_scalar_input(Edit *edit, const char *name, Type type) {
    PUSH(edit->inputs, declare_value(name, new_tensor(type, NO_DIMS)));
}

Onnx__NodeProto *make_node(Edit *edit, const char *type, Strings inputs, const char *stem) {
    Onnx__NodeProto *node = NEW(Onnx__NodeProto);
    onnx__node_proto__init(node);
    node->op_type = (char *)type;
    node->name = (char *)unique_name(edit, stem);
    node->output = copy_array(&node->name, 1, 1, sizeof node->name);
    node->n_output = 1;
    FOR_EACH (input, inputs)
        set_node_input(node, node->n_input, input);
    return node;
}

Onnx__NodeProto *add_new_node(Edit *edit, const char *type, Strings inputs, const char *stem) {
    PUSH(edit->nodes, make_node(edit, type, inputs, stem));
    return LAST(edit->nodes);
}

Onnx__NodeProto *copy_node_proto(const Onnx__NodeProto *node) {
    Onnx__NodeProto *copy = COPY_OF(node);
    OWN(copy, input, 0);
    OWN(copy, output, 0);
    OWN(copy, attribute, 0);
    return copy;
}

Onnx__NodeProto *add_node_copy(Edit *edit, const Onnx__NodeProto *node) {
    PUSH(edit->nodes, copy_node_proto(node));
    return LAST(edit->nodes);
}

void set_node_input(Onnx__NodeProto *node, size_t position, const char *name) {
    OWN(node, input, position + 1);
    while (node->n_input <= position)
        node->input[node->n_input++] = "";
    node->input[position] = (char *)name;
}

static size_t attribute_position(const Onnx__NodeProto *node, const char *name) {
    size_t position = 0;
    while (position < node->n_attribute &&
           !same_text(or_empty(node->attribute[position]->name), name))
        position++;
    return position;
}

void set_attribute(Onnx__NodeProto *node, Onnx__AttributeProto attribute) {
    size_t position = attribute_position(node, attribute.name);
    OWN(node, attribute, position + 1);
    node->attribute[position] = COPY_OF(&attribute);
    node->n_attribute = MAX(node->n_attribute, position + 1);
}

static Onnx__AttributeProto new_attribute(const char *name, int type) {
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.name = (char *)name;
    attribute.has_type = true;
    attribute.type = type;
    return attribute;
}

void set_int_attribute(Onnx__NodeProto *node, const char *name, int64_t value) {
    Onnx__AttributeProto attribute = new_attribute(name, INT_ATTRIBUTE);
    attribute.has_i = true;
    attribute.i = value;
    set_attribute(node, attribute);
}

void set_text_attribute(Onnx__NodeProto *node, const char *name, const char *value) {
    Onnx__AttributeProto attribute = new_attribute(name, TEXT_ATTRIBUTE);
    attribute.has_s = true;
    attribute.s = (ProtobufCBinaryData){strlen(value), (uint8_t *)value};
    set_attribute(node, attribute);
}

const Onnx__AttributeProto *attribute_named(const Onnx__NodeProto *node, const char *name) {
    size_t position = attribute_position(node, name);
    return position < node->n_attribute ? node->attribute[position] : NULL;
}

int64_t int_attribute_or(const Onnx__NodeProto *node, const char *name, int64_t fallback) {
    const Onnx__AttributeProto *attribute = attribute_named(node, name);
    return attribute ? attribute->i : fallback;
}

// Sets the graph's nodes, and returns the names that they and the outputs read.
static Table keep_needed_nodes(const Edit *edit, Onnx__GraphProto *graph) {
    Table needed = {0};
    for (size_t i = 0; i < graph->n_output; i++)
        take_name(&needed, graph->output[i]->name);
    graph->node = NEW_ARRAY(Onnx__NodeProto *, edit->nodes.count) + edit->nodes.count;
    graph->n_node = 0;
    for (int i = edit->nodes.count - 1; i >= 0; i--) {
        Onnx__NodeProto *node = edit->nodes.at[i];
        bool is_needed = false;
        for (size_t o = 0; o < node->n_output; o++)
            is_needed = is_needed || table_get_named(&needed, node->output[o]);
        if (!is_needed)
            continue;
        *--graph->node = node;
        graph->n_node++;
        Strings reads = {0};
        append_reads(node, &reads);
        FOR_EACH (name, reads)
            take_name(&needed, name);
    }
    return needed;
}

// Before IR version 4, every initializer had to be an input too. Later, that makes it a default.
static void keep_needed_initializers(const Edit *edit, const Table *needed,
                                     Onnx__GraphProto *graph) {
    enum { FIRST_WITH_DEFAULTS = 4 };
    Table former_inputs = {0};
    graph->initializer = NEW_ARRAY(Onnx__TensorProto *, edit->initializers.count);
    graph->n_initializer = 0;
    FOR_EACH (tensor, edit->initializers) {
        const char *name = or_empty(tensor->name);
        bool is_fed = holds_text(edit->source->fed_inputs, name);
        if (is_fed || table_get_named(needed, name))
            graph->initializer[graph->n_initializer++] = tensor;
        if (!is_fed && (!table_get_named(needed, name) ||
                        edit->source->proto->ir_version < FIRST_WITH_DEFAULTS))
            take_name(&former_inputs, name);
    }
    graph->input = NEW_ARRAY(Onnx__ValueInfoProto *, edit->inputs.count);
    graph->n_input = 0;
    FOR_EACH (input, edit->inputs)
        if (!table_get_named(&former_inputs, or_empty(input->name)))
            graph->input[graph->n_input++] = input;
}

Model *finish_edit(Edit *edit, int least_opset) {
    Onnx__ModelProto *proto = COPY_OF(edit->source->proto);
    proto->graph = COPY_OF(proto->graph);
    Table needed = keep_needed_nodes(edit, proto->graph);
    keep_needed_initializers(edit, &needed, proto->graph);
    raise_opset(edit, proto, least_opset);
    Model *model = NEW(Model);
    *model = (Model){.proto = proto, .path = edit->source->path};
    return model;
}

// `rewrite_model` gives it its place in the file.
static Onnx__TensorProto *as_external(const Onnx__TensorProto *tensor, Table *values) {
    Bytes *bytes = NEW(Bytes);
    *bytes = (Bytes){tensor->raw_data.data, tensor->raw_data.len};
    table_set_named(values, or_empty(tensor->name), bytes);
    Onnx__TensorProto *copy = COPY_OF(tensor);
    copy->has_raw_data = false;
    copy->has_data_location = true;
    copy->data_location = 1;
    copy->n_external_data = 1;
    copy->external_data = NEW(Onnx__StringStringEntryProto *);
    onnx__string_string_entry_proto__init(*copy->external_data = NEW(Onnx__StringStringEntryProto));
    return copy;
}

RewrittenModel encode_model(const Model *model, const char *data_name, bool moves_initializers) {
    enum { LARGE = 1024 };
    ModelChanges changes = {.data_name = data_name};
    Onnx__ModelProto proto = *model->proto;
    Onnx__GraphProto *graph = proto.graph = COPY_OF(proto.graph);
    OWN(graph, initializer, 0);
    for (size_t i = 0; moves_initializers && i < graph->n_initializer; i++)
        if (graph->initializer[i]->raw_data.len >= LARGE)
            graph->initializer[i] = as_external(graph->initializer[i], &changes.values);
    uint8_t *bytes = allocate(onnx__model_proto__get_packed_size(&proto), 1);
    Model packed = {&proto, model->path, {bytes, onnx__model_proto__pack(&proto, bytes)}};
    return rewrite_model(&packed, changes);
}
