#include "compiler/onnx/lower/inventory.h"

#include "compiler/onnx/lower/operator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const Model *model;
    Inventory inventory;
    Table by_name, by_location, counted;
    int64_t visits;
} Count;

typedef struct {
    const char *name;
    int bits;
} ElementType;

static ElementType element_type(int32_t number) {
    enum { COMPLEX64 = 14, COMPLEX128 = 15 };
    switch (number) {
    case ONNX_STRING: return (ElementType){"string", 0};
    case COMPLEX64: return (ElementType){"complex64", 64};
    case COMPLEX128: return (ElementType){"complex128", 128};
    default:
        if (number <= TYPE_NONE || number >= TYPE_COUNT)
            return (ElementType){"unknown", 0};
        return (ElementType){type_name((Type)number), type_bits((Type)number)};
    }
}

static void count_tensor(Count *count, const Onnx__TensorProto *tensor) {
    if (!tensor || !table_add(&count->counted, tensor))
        return;
    const char *location = is_external(tensor) ? external_entry(tensor, "location") : NULL;
    if (location && !table_get_named(&count->by_location, location)) {
        table_set_named(&count->by_location, location, location);
        PUSH(count->inventory.data_files, location);
    }
    double elements = 1;
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        elements = fmin(elements * fmax((double)tensor->dims[axis], 0), (double)INT64_MAX);
    count->inventory.parameters += elements;
    count->inventory.parameter_bytes += ceil(elements * element_type(tensor->data_type).bits / 8);
}

static void count_operator(Count *count, const Onnx__NodeProto *node) {
    const char *name = qualified_name(node);
    OperatorUse *use = table_get_named(&count->by_name, name);
    if (!use) {
        use = NEW(OperatorUse);
        *use = (OperatorUse){name, 0, node, find_operator(name) != NULL};
        table_set_named(&count->by_name, name, use);
        PUSH(count->inventory.operators, use);
    }
    use->count++;
    count->inventory.node_count++;
}

static void count_graph(Count *count, const Onnx__GraphProto *graph, int depth);

static void count_nodes(Count *count, Onnx__NodeProto **nodes, size_t node_count, int depth) {
    if (depth > MAX_NESTING)
        unsupported("subgraphs and functions are nested more than %d deep", MAX_NESTING);
    for (size_t i = 0; i < node_count; i++) {
        if (++count->visits > MOST_NODES)
            unsupported("with its functions inlined, the model has more than %d nodes", MOST_NODES);
        const Onnx__FunctionProto *function = find_function(count->model, nodes[i]);
        if (function)
            count_nodes(count, function->node, function->n_node, depth + 1);
        else
            count_operator(count, nodes[i]);
        for (size_t a = 0; a < nodes[i]->n_attribute; a++) {
            const Onnx__AttributeProto *attribute = nodes[i]->attribute[a];
            count_tensor(count, attribute->t);
            if (attribute->has_g)
                count_graph(count, read_subgraph(attribute), depth + 1);
        }
    }
}

static void count_graph(Count *count, const Onnx__GraphProto *graph, int depth) {
    if (table_add(&count->counted, graph)) {
        for (size_t i = 0; i < graph->n_initializer; i++)
            count_tensor(count, graph->initializer[i]);
        for (size_t i = 0; i < graph->n_sparse_initializer; i++)
            count_tensor(count, graph->sparse_initializer[i]->values);
    }
    count_nodes(count, graph->node, graph->n_node, depth);
}

static int compare_uses(const void *left, const void *right) {
    const OperatorUse *a = *(OperatorUse *const *)left;
    const OperatorUse *b = *(OperatorUse *const *)right;
    return a->count == b->count ? strcmp(a->name, b->name) : a->count > b->count ? -1 : 1;
}

Inventory take_inventory(const Model *model) {
    Count count = {.model = model};
    count_graph(&count, model->proto->graph, 0);
    Inventory inventory = count.inventory;
    if (inventory.operators.count)
        qsort(inventory.operators.at, (size_t)inventory.operators.count, sizeof(OperatorUse *),
              compare_uses);
    return inventory;
}

static TypeDescription describe_nested_type(const Onnx__TypeProto *type, int depth) {
    if (type && type->tensor_type)
        return (TypeDescription){element_type(type->tensor_type->elem_type).name,
                                 type->tensor_type->shape};
    if (type && type->map_type && depth < MAX_NESTING) {
        TypeDescription values = describe_nested_type(
            unpack_field(&onnx__type_proto__descriptor, type->map_type->value_type), depth + 1);
        return (TypeDescription){
            format("map(%s,%s)", element_type(type->map_type->key_type).name, values.name)};
    }
    if (!type || !(type->sequence_type || type->optional_type) || depth == MAX_NESTING)
        return (TypeDescription){"unknown"};
    TypeDescription inner =
        describe_nested_type(unpack_field(&onnx__type_proto__descriptor,
                                          type->sequence_type ? type->sequence_type->elem_type
                                                              : type->optional_type->elem_type),
                             depth + 1);
    inner.name = format("%s(%s)", type->sequence_type ? "sequence" : "optional", inner.name);
    return inner;
}

TypeDescription describe_type(const Onnx__TypeProto *type) {
    return describe_nested_type(type, 0);
}
