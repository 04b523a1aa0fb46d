#include "compiler/onnx/write/excerpt.h"

#include "compiler/onnx/read/node.h"
#include "compiler/support/text.h"

#include <string.h>

typedef struct {
    Model *model;
    Onnx__ModelProto *proto;
    Onnx__GraphProto *graph;
} Excerpt;

static void *copy_of(const void *original, size_t bytes, size_t more) {
    void *copy = allocate(bytes + more, 1);
    return bytes ? memcpy(copy, original, bytes) : copy;
}

// Extends a repeated field, and leaves the array that it shared as it was.
#define EXTEND(message, field, items, count)                                                       \
    do {                                                                                           \
        size_t size_ = sizeof *(message)->field;                                                   \
        (message)->field = copy_of((message)->field, (message)->n_##field * size_, (count)*size_); \
        for (size_t i_ = 0; i_ < (count); i_++)                                                    \
            (message)->field[(message)->n_##field++] = (items)[i_];                                \
    } while (0)

static char added[] = "(added)"; // its address marks a node

bool is_added_node(const Onnx__NodeProto *node) {
    return node->name == added;
}

static Excerpt first_nodes(const Model *model, int count) {
    Excerpt it = {NEW(Model), copy_of(model->proto, sizeof *it.proto, 0),
                  copy_of(model->proto->graph, sizeof *it.graph, 0)};
    *it.model = (Model){.proto = it.proto, .path = model->path, .fed_inputs = model->fed_inputs};
    it.proto->graph = it.graph;
    it.graph->n_node = (size_t)count;
    it.graph->n_output = 0;
    return it;
}

static char *fresh_name(const char *purpose) {
    return (char *)format("dnnc:%s:%d", purpose, session_next_id());
}

static Onnx__ValueInfoProto *value_named(const char *name) {
    Onnx__ValueInfoProto *value = NEW(Onnx__ValueInfoProto);
    onnx__value_info_proto__init(value);
    value->name = (char *)name;
    return value;
}

static void add_output(Excerpt it, const char *name) {
    Onnx__ValueInfoProto *output = value_named(name);
    EXTEND(it.graph, output, &output, 1);
}

// `second` may be NULL.
static void add_node(Excerpt it, const char *type, char *first, char *second, char *output) {
    Onnx__NodeProto *node = NEW(Onnx__NodeProto);
    onnx__node_proto__init(node);
    node->name = added;
    node->op_type = (char *)type;
    char *inputs[] = {first, second};
    EXTEND(node, input, inputs, second ? 2U : 1U);
    EXTEND(node, output, &output, 1);
    EXTEND(it.graph, node, &node, 1);
}

static char *add_scalar(Excerpt it, char *name, Type type, int64_t value) {
    Onnx__TensorProto *tensor = NEW(Onnx__TensorProto);
    onnx__tensor_proto__init(tensor);
    tensor->name = fresh_name("scalar");
    tensor->data_type = (int32_t)type;
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){(size_t)type_bytes(type), allocate(1, sizeof value)};
    scalar_write(type, tensor->raw_data.data, 0, (Scalar){.whole = value});
    EXTEND(it.graph, initializer, &tensor, 1);
    add_node(it, "Identity", tensor->name, NULL, name);
    return name;
}

// Gives values new names all at once, since one's new name may be another's old one.
static void rename_values(Excerpt it, char **old, char **new, size_t count) {
    char **between = NEW_ARRAY(char *, count);
    for (size_t i = 0; i < count; i++)
        add_node(it, "Identity", old[i], NULL, between[i] = fresh_name("argument"));
    for (size_t i = 0; i < count; i++)
        add_node(it, "Identity", between[i], NULL, new[i]);
}

Strings output_names(const Model *model) {
    Strings names = {0};
    for (size_t i = 0; i < model->proto->graph->n_output; i++)
        PUSH(names, or_empty(model->proto->graph->output[i]->name));
    return names;
}

Model *cut_after(const Model *model, int last, Strings outputs) {
    const Onnx__GraphProto *graph = model->proto->graph;
    Excerpt it = first_nodes(model, last + 1);
    Table pending = {0};
    FOR_EACH (name, outputs)
        table_set_named(&pending, name, name);
    // The model's own outputs keep their declarations, which may decide a rank.
    Table declared = {0};
    for (size_t i = 0; i < graph->n_output; i++) {
        if (table_get_named(&pending, or_empty(graph->output[i]->name))) {
            EXTEND(it.graph, output, graph->output + i, 1);
            table_set_named(&declared, or_empty(graph->output[i]->name), graph);
        }
    }
    FOR_EACH (name, outputs) {
        if (!table_get_named(&declared, name))
            add_output(it, name);
        table_set_named(&declared, name, graph);
    }
    return it.model;
}

static Onnx__TypeProto *type_of(const Tensor *tensor) {
    Onnx__TypeProto *type = NEW(Onnx__TypeProto);
    onnx__type_proto__init(type);
    onnx__type_proto__tensor__init(type->tensor_type = NEW(Onnx__TypeProto__Tensor));
    type->tensor_type->elem_type = (int32_t)tensor->type;
    onnx__tensor_shape_proto__init(type->tensor_type->shape = NEW(Onnx__TensorShapeProto));
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Onnx__TensorShapeProto__Dimension *dim = NEW(Onnx__TensorShapeProto__Dimension);
        onnx__tensor_shape_proto__dimension__init(dim);
        dim->has_dim_value = true;
        dim->dim_value = tensor->shape.at[axis]->lo;
        EXTEND(type->tensor_type->shape, dim, &dim, 1);
    }
    return type;
}

Onnx__ValueInfoProto *declare_value(const char *name, const Tensor *like) {
    Onnx__ValueInfoProto *value = value_named(name);
    value->type = type_of(like);
    return value;
}

Model *feed_node(const Model *model, int position, Tensors values, const char *output) {
    Excerpt it = first_nodes(model, position);
    FOR_EACH (value, values) {
        Onnx__ValueInfoProto *input = declare_value(fresh_name("fed"), value);
        EXTEND(it.graph, input, &input, 1);
        add_node(it, "Identity", input->name, NULL, (char *)value->name);
    }
    EXTEND(it.graph, node, model->proto->graph->node + position, 1);
    add_output(it, output);
    return it.model;
}

Inside inside_of(const Model *model, int position) {
    const Onnx__NodeProto *node = model->proto->graph->node[position];
    if (find_function(model, node))
        return INSIDE_FUNCTION;
    if (same_text(qualified_name(node), "If"))
        return INSIDE_BRANCHES;
    return same_text(qualified_name(node), "Loop") ? INSIDE_TRIPS : INSIDE_NOTHING;
}

Model *open_function(const Model *model, int position) {
    const Onnx__NodeProto *call = model->proto->graph->node[position];
    const Onnx__FunctionProto *function = find_function(model, call);
    if (call->n_attribute || function->n_attribute_proto || call->n_input != function->n_input)
        return NULL;
    Excerpt it = first_nodes(model, position);
    EXTEND(it.proto, opset_import, function->opset_import, function->n_opset_import);
    rename_values(it, call->input, function->input, call->n_input);
    EXTEND(it.graph, node, function->node, function->n_node);
    for (size_t i = 0; i < MIN(call->n_output, function->n_output); i++)
        if (*call->output[i])
            add_output(it, function->output[i]);
    return it.model;
}

static const Onnx__GraphProto *subgraph_of(const Onnx__NodeProto *node, const char *name) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (same_text(or_empty(node->attribute[i]->name), name))
            return read_subgraph(node->attribute[i]);
    fail("the node has no graph '%s'", name);
}

static Model *end_with(Excerpt it, const Onnx__GraphProto *graph) {
    EXTEND(it.graph, initializer, graph->initializer, graph->n_initializer);
    EXTEND(it.graph, sparse_initializer, graph->sparse_initializer, graph->n_sparse_initializer);
    EXTEND(it.graph, node, graph->node, graph->n_node);
    for (size_t i = 0; i < graph->n_output; i++)
        add_output(it, or_empty(graph->output[i]->name));
    return it.model;
}

Model *open_branch(const Model *model, int position, bool condition) {
    const Onnx__NodeProto *node = model->proto->graph->node[position];
    return end_with(first_nodes(model, position),
                    subgraph_of(node, condition ? "then_branch" : "else_branch"));
}

static Onnx__NodeProto *add_limited_loop(Excerpt it, const Onnx__NodeProto *original,
                                         int64_t trips) {
    Onnx__NodeProto *loop = copy_of(original, sizeof *loop, 0);
    loop->input = copy_of(loop->input, loop->n_input * sizeof *loop->input, sizeof *loop->input);
    loop->n_input = MAX(loop->n_input, 1);
    char *limit = add_scalar(it, fresh_name("trips"), TYPE_I64, trips);
    if (*or_empty(loop->input[0]))
        add_node(it, "Min", loop->input[0], limit, limit);
    loop->name = added;
    loop->input[0] = limit;
    loop->n_output = subgraph_of(loop, "body")->n_output - 1;
    loop->output = NEW_ARRAY(char *, loop->n_output);
    for (size_t i = 0; i < loop->n_output; i++)
        loop->output[i] = fresh_name("result");
    EXTEND(it.graph, node, &loop, 1);
    return loop;
}

Model *limit_trips(const Model *model, int position, int64_t trips) {
    Excerpt it = first_nodes(model, position);
    const Onnx__NodeProto *loop = add_limited_loop(it, model->proto->graph->node[position], trips);
    for (size_t i = 0; i < loop->n_output; i++)
        add_output(it, loop->output[i]);
    return it.model;
}

Model *open_trip(const Model *model, int position, int64_t trip) {
    enum { COUNTER, CONDITION, FIRST_CARRIED };
    const Onnx__NodeProto *loop = model->proto->graph->node[position];
    const Onnx__GraphProto *body = subgraph_of(loop, "body");
    Excerpt it = first_nodes(model, position);
    char **names = NEW_ARRAY(char *, body->n_input);
    for (size_t i = 0; i < body->n_input; i++)
        names[i] = (char *)or_empty(body->input[i]->name);
    if (loop->n_input > FIRST_CARRIED)
        rename_values(it,
                      trip ? add_limited_loop(it, loop, trip)->output : loop->input + FIRST_CARRIED,
                      names + FIRST_CARRIED, loop->n_input - FIRST_CARRIED);
    add_scalar(it, names[COUNTER], TYPE_I64, trip);
    add_scalar(it, names[CONDITION], TYPE_BOOL, true);
    return end_with(it, body);
}
