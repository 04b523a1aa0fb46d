// The model's own inputs and outputs: their types, and the symbols for their open dimensions.
#include "onnx/import.h"

#include "ir/build.h"
#include "onnx/lower.h"
#include "support/text.h"

#include <inttypes.h>

typedef struct {
    const Onnx__GraphProto *proto;
    Graph *graph;
    DimBounds bounds;
    Table labelled;    // label -> extent
    Table used_bounds; // by address of the name
    const Onnx__ValueInfoProto *input;
    Value *declared;
} Importer;

static const DimBound *find_bound(Importer *importer, const char *name) {
    FOR_EACH (bound, importer->bounds)
        if (same_text(bound.name, name)) {
            table_add(&importer->used_bounds, bound.name);
            return &importer->bounds.at[bound_index];
        }
    return NULL;
}

// A label may be bounded by its own name, or through any axis that carries it.
static const DimBound *find_labelled_bound(Importer *importer, const char *label) {
    const DimBound *found = find_bound(importer, label);
    for (size_t i = 0; i < importer->proto->n_input; i++) {
        const Onnx__ValueInfoProto *input = importer->proto->input[i];
        const Onnx__TensorShapeProto *shape =
            input->type && input->type->tensor_type ? input->type->tensor_type->shape : NULL;
        for (size_t axis = 0; shape && !found && axis < shape->n_dim; axis++)
            if (same_text(or_empty(shape->dim[axis]->dim_param), label))
                found = find_bound(importer, format("%s:%zu", or_empty(input->name), axis));
    }
    return found;
}

static Expr *new_dim(Importer *importer, const char *name, const DimBound *bound, int64_t typical) {
    if (bound && bound->lo == bound->hi)
        return integer(bound->lo);
    Expr *dim = new_variable((Variable){.kind = VARIABLE_INPUT_DIM,
                                        .type = TYPE_I64,
                                        .name = name,
                                        .lo = bound ? bound->lo : 0,
                                        .hi = bound ? bound->hi : MAX_EXTENT,
                                        .position = importer->graph->dims.count,
                                        .typical = typical});
    PUSH(importer->graph->dims, dim);
    return dim;
}

// Exporters write these for "unknown", so two of them are not the same size.
static bool is_placeholder(const char *label) {
    return !*label || same_text(label, "?") || same_text(label, "None") || same_text(label, "-1");
}

static Expr *import_extent(Importer *importer, const Onnx__TensorShapeProto *shape, int axis) {
    const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
    const char *place = format("%s:%d", or_empty(importer->input->name), axis);
    const DimBound *bound = find_bound(importer, place);
    if (dim->has_dim_value && dim->dim_value >= 0) {
        if (bound && (dim->dim_value < bound->lo || dim->dim_value > bound->hi))
            fail("--dim %s: the model fixes this axis at %" PRId64, place, dim->dim_value);
        return integer(dim->dim_value);
    }
    // The first of several axes is most often a batch, and most often 1.
    int64_t typical = axis == 0 && shape->n_dim > 1;
    const char *label = or_empty(dim->dim_param);
    if (is_placeholder(label))
        return new_dim(importer, place, bound, typical);
    if (!table_get_named(&importer->labelled, label)) {
        bound = find_labelled_bound(importer, label);
        table_set_named(&importer->labelled, label, new_dim(importer, label, bound, typical));
    }
    return table_get_named(&importer->labelled, label);
}

static Tensor *input_tensor(Importer *importer, Type type, Dims shape) {
    Tensor *tensor = new_tensor(type, shape);
    tensor->name = or_empty(importer->input->name);
    tensor->storage = STORAGE_INPUT;
    tensor->has_fixed_order = true;
    return tensor;
}

static Value *import_type(Importer *importer, const Onnx__TypeProto *type) {
    if (!type || !type->tensor_type)
        unsupported("only tensors are supported as inputs");
    Type element = type_from_number(type->tensor_type->elem_type);
    const Onnx__TensorShapeProto *declared = type->tensor_type->shape;
    if (!declared)
        unsupported(
            "the model does not give its rank; export it with a shape, even a symbolic one");
    Dims shape = {0};
    for (size_t axis = 0; axis < declared->n_dim; axis++)
        dims_push(&shape, import_extent(importer, declared, (int)axis));
    return tensor_value(input_tensor(importer, element, shape));
}

static void import_input(void *context) {
    Importer *importer = context;
    importer->declared = import_type(importer, importer->input->type);
}

static void expect_bounds_used(const Importer *importer) {
    Strings names = {0};
    FOR_EACH (dim, importer->graph->dims)
        PUSH(names, dim->variable->name);
    FOR_EACH (bound, importer->bounds)
        if (!table_get(&importer->used_bounds, bound.name))
            fail_as(FAILURE_USAGE,
                    "--dim %s: the model has no such dimension; those still open are: %s",
                    bound.name, names.count ? join(names, ", ") : "none");
}

Graph *import_model(Model *model, DimBounds bounds) {
    const Onnx__GraphProto *proto = model->proto->graph;
    expect_supported_operators(model);
    if (!proto->n_output)
        fail("the model has no outputs");
    Graph *graph = NEW(Graph);
    *cursor() = (Cursor){0};
    graph->body = enter_region();
    Importer importer = {.proto = proto, .graph = graph, .bounds = bounds};
    Scope *scope = model_scope(model);
    define_initializers(scope, proto);
    for (size_t i = 0; i < proto->n_input; i++) {
        const char *name = or_empty(proto->input[i]->name);
        if (table_get_named(&scope->values, name))
            continue; // older exporters list the weights among the inputs
        importer.input = proto->input[i];
        with_context(format("input '%s'", name), import_input, &importer);
        define_value(scope, name, importer.declared);
        append_ports(&graph->inputs, name, importer.declared);
    }
    expect_bounds_used(&importer);
    Values results = lower_graph_body(scope, proto);
    FOR_EACH (result, results)
        append_ports(&graph->outputs, or_empty(proto->output[result_index]->name), result);
    cursor()->origins = (Strings){0};
    FOR_EACH (port, graph->outputs) {
        Tensor *output = fresh_copy(port.tensor);
        output->name = port.name;
        output->storage = STORAGE_OUTPUT;
        graph->outputs.at[port_index].tensor = output;
        PUSH(graph->body->yields, output);
    }
    return graph;
}
