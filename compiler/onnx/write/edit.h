// Builds a changed copy of a model, node by node. It shares the original's messages, and with them
// the fields that dnnc does not decode.
#pragma once

#include "compiler/onnx/write/rewrite.h"

typedef LIST(Onnx__NodeProto *) NodeProtos;

typedef struct {
    const Model *source;
    NodeProtos nodes;
    LIST(Onnx__TensorProto *) initializers;
    LIST(Onnx__ValueInfoProto *) inputs;
    Table names;     // that are taken
    Table constants; // that were added, by their contents
} Edit;

// A list that cannot grow, and lasts as long as the enclosing block.
#define NAMES(...)                                                                                 \
    ((Strings){(const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})), 0})

// The copy starts with the inputs and initializers, and no nodes.
Edit *begin_edit(const Model *model);

// `stem` itself, unless a value has that name.
const char *unique_name(Edit *edit, const char *stem);

// Returns the name of a new initializer with this literal's values. Equal matrices share one.
const char *add_constant(Edit *edit, const char *stem, const Tensor *values);

void add_scalar_input(Edit *edit, const char *name, Type type);

// A node with one output, whose name starts with `stem`. It is in no list yet.
Onnx__NodeProto *make_node(Edit *edit, const char *type, Strings inputs, const char *stem);

// These append to the graph, and return a node that may be changed.
Onnx__NodeProto *add_new_node(Edit *edit, const char *type, Strings inputs, const char *stem);
Onnx__NodeProto *add_node_copy(Edit *edit, const Onnx__NodeProto *node);

// Its lists of inputs, outputs and attributes are its own.
Onnx__NodeProto *copy_node_proto(const Onnx__NodeProto *node);

void set_node_input(Onnx__NodeProto *node, size_t position, const char *name);

// Each replaces the attribute of that name, if there is one.
void set_attribute(Onnx__NodeProto *node, Onnx__AttributeProto attribute);
void set_int_attribute(Onnx__NodeProto *node, const char *name, int64_t value);
void set_text_attribute(Onnx__NodeProto *node, const char *name, const char *value);

const Onnx__AttributeProto *attribute_named(const Onnx__NodeProto *node, const char *name);
int64_t int_attribute_or(const Onnx__NodeProto *node, const char *name, int64_t fallback);

// Leaves out the nodes and initializers that no output needs, and raises the model to this opset.
Model *finish_edit(Edit *edit, int least_opset);

// External data go to the file `data_name`, and so may the large initializers.
RewrittenModel encode_model(const Model *model, const char *data_name, bool moves_initializers);
