// The model's own inputs and outputs: their types, and the symbols for their open dimensions.
#include "compiler/onnx/lower/import.h"

#include "compiler/onnx/read/dataflow.h"
#include "compiler/onnx/read/inputs.h"
#include "compiler/tensorlib/views.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const Onnx__GraphProto *proto;
    Graph *graph;
    DimBounds bounds;
    Table labelled;    // label -> extent
    Table used_bounds; // by address of the name
    const Onnx__ValueInfoProto *input;
    const Tensor *default_value;        // of that input, or NULL
    bool is_optional;                   // of that input
    bool has_kv_cache, is_cache_length; // the latter is of the axis being read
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
        for (size_t axis = 0; shape && axis < shape->n_dim; axis++) {
            if (!same_text(or_empty(shape->dim[axis]->dim_param), label))
                continue;
            const DimBound *other =
                find_bound(importer, format("%s:%zu", or_empty(input->name), axis));
            if (found && other && (found->lo != other->lo || found->hi != other->hi))
                fail_as(FAILURE_USAGE,
                        "--dim %s and --dim %s give different sizes to one dimension, '%s'",
                        found->name, other->name, label);
            found = found ? found : other;
        }
    }
    return found;
}

static Expr *new_dim(Importer *importer, const char *name, const DimBound *bound, int64_t typical) {
    if (bound && bound->lo == bound->hi && bound->is_for_a_run && importer->is_cache_length) {
        PUSH(importer->graph->seeded_dims, format("%s=%" PRId64, name, bound->lo));
        bound = NULL;
    }
    if (bound && bound->lo == bound->hi)
        return integer(bound->lo);
    Expr *dim = new_variable((Variable){.kind = VARIABLE_INPUT_DIM,
                                        .type = TYPE_I64,
                                        .name = name,
                                        .lo = bound && !importer->is_optional ? bound->lo : 0,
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
    // The first of several axes is most often a batch of 1, and four axes are most often an image.
    enum { IMAGE_SIDE = 224 };
    int64_t typical = axis == 0 ? shape->n_dim > 1 : shape->n_dim == 4 ? IMAGE_SIDE : 0;
    const char *label = or_empty(dim->dim_param);
    if (is_placeholder(label))
        return new_dim(importer, place, bound, typical);
    // An absent input has empty axes, whatever their labels mean elsewhere.
    if (importer->is_optional)
        return new_dim(importer, place, bound ? bound : find_bound(importer, label), typical);
    if (!table_get_named(&importer->labelled, label)) {
        bound = find_labelled_bound(importer, label);
        table_set_named(&importer->labelled, label, new_dim(importer, label, bound, typical));
    }
    return table_get_named(&importer->labelled, label);
}

static Tensor *input_tensor(Importer *importer, Role role, Type type, Dims shape) {
    Tensor *tensor = new_tensor(type, shape);
    tensor->name = or_empty(importer->input->name);
    tensor->storage = STORAGE_INPUT;
    tensor->layout.is_fixed = true;
    PUSH(importer->graph->inputs, (Port){tensor->name, role, tensor, {0}});
    return tensor;
}

static Dims import_shape(Importer *importer, const Onnx__TypeProto__Tensor *type) {
    if (!type->shape)
        unsupported("the model does not give its rank; give it a shape with --shape, even one of "
                    "open sizes");
    Dims shape = {0};
    bool is_past = importer->has_kv_cache && strstr(or_empty(importer->input->name), "past");
    for (size_t axis = 0; axis < type->shape->n_dim; axis++) {
        importer->is_cache_length = is_past && axis > 0 && axis + 2 == type->shape->n_dim;
        dims_push(&shape, import_extent(importer, type->shape, (int)axis));
    }
    return shape;
}

static Tensor *import_tensor(Importer *importer, const Onnx__TypeProto__Tensor *type) {
    Type element = type_from_number(type->elem_type);
    return input_tensor(importer, ROLE_TENSOR, element, import_shape(importer, type));
}

// No caller can promise how long its text is, so a size for the bytes is only their most.
static Value *import_strings(Importer *importer, const Onnx__TypeProto__Tensor *type) {
    Dims shape = import_shape(importer, type);
    const char *name = format("%s:bytes", or_empty(importer->input->name));
    const DimBound *given = find_bound(importer, name);
    if (given && given->is_for_a_run && given->lo == given->hi)
        PUSH(importer->graph->seeded_dims, format("%s=%" PRId64, name, given->hi));
    DimBound most = {.name = name, .hi = given ? given->hi : MAX_EXTENT};
    Tensor *bytes =
        input_tensor(importer, ROLE_BYTES, TYPE_U8, DIMS(new_dim(importer, name, &most, 0)));
    Tensor *ends = input_tensor(importer, ROLE_ENDS, TYPE_I64, shape);
    return string_value(unpack_strings((PackedStrings){bytes, ends}));
}

static Expr *sequence_dim(Importer *importer, const char *what) {
    const char *name = format("%s:%s", or_empty(importer->input->name), what);
    return new_dim(importer, name, find_bound(importer, name), 0);
}

// A label says nothing here: it may stand for another size in each element.
static Pattern declared_pattern(const Onnx__TensorShapeProto *shape) {
    Pattern pattern = {.rank = shape ? 0 : MIXED_RANKS};
    for (size_t axis = 0; shape && axis < shape->n_dim; axis++) {
        const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
        dims_push(&pattern,
                  dim->has_dim_value && dim->dim_value >= 0 ? integer(dim->dim_value) : NULL);
    }
    return pattern;
}

static Sequence *import_sequence(Importer *importer, const Onnx__TypeProto__Tensor *type) {
    Tensor *slab = input_tensor(importer, ROLE_ELEMENTS, type_from_number(type->elem_type),
                                DIMS(sequence_dim(importer, "values")));
    Tensor *shapes = input_tensor(importer, ROLE_SHAPES, TYPE_I64,
                                  DIMS(sequence_dim(importer, "count"), integer(SHAPE_ROW)));
    return checked_sequence(slab, shapes, declared_pattern(type->shape));
}

static void import_input(void *context) {
    Importer *importer = context;
    Value *value = importer->declared = NEW(Value);
    const Onnx__TypeProto *declared = importer->input->type;
    const Tensor *usual = importer->default_value;
    if (declared && declared->tensor_type && declared->tensor_type->elem_type == ONNX_STRING) {
        importer->is_optional = false;
        importer->declared = import_strings(importer, declared->tensor_type);
        return;
    }
    if (usual && !(declared && declared->tensor_type && declared->tensor_type->shape)) {
        value->tensor = input_tensor(importer, ROLE_TENSOR, usual->type, usual->shape);
        return;
    }
    DeclaredType type = read_declared_type(declared);
    importer->is_optional = type.is_optional;
    if (type.is_optional)
        value->present = input_tensor(importer, ROLE_PRESENT, TYPE_BOOL, NO_DIMS);
    if (type.is_sequence)
        value->sequence = import_sequence(importer, type.tensor);
    else
        value->tensor = import_tensor(importer, type.tensor);
}

static void blame(const char *place) {
    cursor()->origins = (Strings){0};
    PUSH(cursor()->origins, place);
}

typedef struct {
    Ports *ports;
    const Onnx__ValueInfoProto *declared;
    const Value *value;
} Output;

static Expr *declared_count(const Onnx__TypeProto *type) {
    const Onnx__TensorShapeProto *shape =
        type && type->tensor_type ? type->tensor_type->shape : NULL;
    int64_t count = 1;
    for (size_t axis = 0; shape && axis < shape->n_dim; axis++) {
        if (!shape->dim[axis]->has_dim_value || shape->dim[axis]->dim_value < 0)
            return NULL;
        count = checked_mul(count, shape->dim[axis]->dim_value);
    }
    return shape ? integer(count) : NULL;
}

// An output is optional only if the model says so.
static void export_output(void *context) {
    const Output *output = context;
    const Onnx__TypeProto *type = output->declared->type;
    const Value *value = output->value;
    if (type && type->optional_type)
        value = optional_value(value, scalar_tensor(is_present(value)));
    else if (type && (type->tensor_type || type->sequence_type))
        value = optional_content(value);
    append_ports(output->ports, or_empty(output->declared->name), value);
    LAST(*output->ports).declared_count = declared_count(type);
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

static Tensor *find_input(const Graph *graph, const char *part, bool is_whole_name) {
    FOR_EACH (port, graph->inputs)
        if (port.role == ROLE_TENSOR &&
            (is_whole_name ? same_text(port.name, part) : !!strstr(port.name, part)))
            return port.tensor;
    return NULL;
}

static int count_axes_of_size(const Graph *graph, const Expr *extent) {
    int count = 0;
    FOR_EACH (port, graph->inputs)
        for (int axis = 0; axis < port.tensor->shape.rank; axis++)
            count += port.tensor->shape.at[axis] == extent;
    return count;
}

// A decoder's mask covers the past and the new tokens, but exporters give its length a label of its
// own. Unless the two are known to be one size, each use must allow for either being broadcast.
static void tie_mask_to_cache(const Graph *graph, Scope *scope) {
    Tensor *mask = find_input(graph, "attention_mask", true);
    const Tensor *past = find_input(graph, "past", false);
    const Tensor *tokens = find_input(graph, "input_ids", true);
    tokens = tokens ? tokens : find_input(graph, "inputs_embeds", true);
    if (!mask || !past || !tokens || find_input(graph, "encoder", false) || mask->shape.rank != 2 ||
        tokens->shape.rank < 2 || past->shape.rank != 4)
        return;
    Dims cache = past->shape;
    Expr *length = mask->shape.at[1];
    bool is_usual =
        is_constant(cache.at[1]) && !is_constant(cache.at[2]) && is_constant(cache.at[3]);
    if (!is_usual || is_constant(length) || count_axes_of_size(graph, length) > 1)
        return;
    Dims shape = DIMS(mask->shape.at[0], add(cache.at[2], tokens->shape.at[1]));
    blame("input 'attention_mask'");
    require(equal(length, shape.at[1]), "its length must be that of the cache and the new tokens");
    define_value(scope, mask->name, tensor_value(map(shape, load(mask, index_over(shape)))));
}

static void import_inputs(Importer *importer, Model *model, Scope *scope) {
    ModelInputs inputs = model_inputs(model);
    FOR_EACH (name, model->fed_inputs)
        if (!input_named(inputs, name))
            fail_as(FAILURE_USAGE,
                    "--feed %s: the model has no such input; those with a default are: %s", name,
                    list_inputs(inputs, true));
    FOR_EACH (input, inputs) {
        if (keeps_default(model, input))
            continue;
        const Value *usual = table_get_named(&scope->values, input.name);
        importer->input = input.declared;
        importer->default_value = usual ? usual->tensor : NULL;
        blame(format("input '%s'", input.name));
        with_context(LAST(cursor()->origins), import_input, importer);
        define_value(scope, input.name, importer->declared);
    }
}

Graph *begin_import(Scope *scope, DimBounds bounds) {
    Model *model = scope->model;
    const Onnx__GraphProto *proto = model->proto->graph;
    expect_supported_operators(model);
    put_nodes_in_order(proto);
    if (!proto->n_output)
        fail("the model has no outputs");
    Graph *graph = NEW(Graph);
    *cursor() = (Cursor){0};
    graph->body = enter_region();
    Importer importer = {
        .proto = proto, .graph = graph, .bounds = bounds, .has_kv_cache = model->has_kv_cache};
    define_initializers(scope, proto);
    import_inputs(&importer, model, scope);
    expect_bounds_used(&importer);
    if (model->has_kv_cache)
        tie_mask_to_cache(graph, scope);
    return graph;
}

void lower_outputs(Scope *scope, Ports *outputs) {
    const Onnx__GraphProto *proto = scope->model->proto->graph;
    scope->model->unseeded_nodes = 0;
    cursor()->origins = (Strings){0};
    Values results = lower_graph_body(scope, proto);
    FOR_EACH (result, results) {
        Output output = {outputs, proto->output[result_index], result};
        blame(format("output '%s'", or_empty(output.declared->name)));
        with_context(LAST(cursor()->origins), export_output, &output);
    }
    cursor()->origins = (Strings){0};
}

void make_outputs(Ports outputs) {
    FOR_EACH (port, outputs) {
        Tensor *output = fresh_copy(port.tensor);
        output->name = port.name;
        output->storage = STORAGE_OUTPUT;
        outputs.at[port_index].tensor = output;
    }
}

Graph *import_model(Model *model, DimBounds bounds) {
    Scope *scope = model_scope(model);
    Graph *graph = begin_import(scope, bounds);
    lower_outputs(scope, &graph->outputs);
    make_outputs(graph->outputs);
    FOR_EACH (port, graph->outputs)
        PUSH(graph->body->yields, port.tensor);
    return graph;
}
