// The report's account of the model itself. It tells as much as the model allows: what the file
// declares, then what lowering infers, then what the compiler makes of it.
#include "compiler/onnx/lower/inventory.h"
#include "compiler/onnx/lower/lower.h"
#include "compiler/onnx/read/inputs.h"
#include "compiler/onnx/read/metadata.h"
#include "compiler/tools/inspect/inspect.h"

enum { REPORT_FORMAT = 1 };

typedef struct {
    Model *model;
    CompileOptions options;
    Inventory inventory;
    const Graph *graph; // as imported; NULL if that fails
    Arithmetic arithmetic;
    const Bundle *bundle; // NULL if the model does not compile
} Inspection;

static void list_contents(void *context) {
    Inspection *it = context;
    it->inventory = take_inventory(it->model);
}

static void lower_and_compile(void *context) {
    Inspection *it = context;
    const Graph *graph = import_with_state(it->model, &it->options);
    it->arithmetic = count_arithmetic(graph);
    it->graph = graph;
    it->bundle = compile_model(it->model, &it->options).bundle;
}

void put_shape(Json *parent, Dims shape) {
    Json *extents = put_array(parent, "shape");
    for (int axis = 0; axis < shape.rank; axis++) {
        const Expr *extent = spelled_out(shape.at[axis]);
        if (is_constant(extent))
            put_number(extents, NULL, (double)extent->lo);
        else
            put_text(extents, NULL, extent->flags & HAS_SYMBOL ? NULL : expr_text(extent));
    }
}

static void put_declared_shape(Json *parent, const Onnx__TensorShapeProto *shape) {
    if (!shape) {
        put_null(parent, "shape");
        return;
    }
    Json *extents = put_array(parent, "shape");
    for (size_t axis = 0; axis < shape->n_dim; axis++) {
        const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
        if (dim->has_dim_value && dim->dim_value >= 0)
            put_number(extents, NULL, (double)dim->dim_value);
        else
            put_text(extents, NULL, *or_empty(dim->dim_param) ? dim->dim_param : NULL);
    }
}

static void put_port(Json *array, const Onnx__ValueInfoProto *declared, Ports ports) {
    const char *name = or_empty(declared->name);
    Json *entry = put_object(array, NULL);
    put_text(entry, "name", name);
    const Port *first = NULL;
    FOR_EACH (port, ports)
        if (!first && same_text(port.name, name))
            first = &ports.at[port_index];
    if (first && first->role == ROLE_TENSOR) {
        put_text(entry, "type", type_name(first->tensor->type));
        put_shape(entry, first->tensor->shape);
        if (is_state(*first))
            put_bool(entry, "state", true);
    } else {
        TypeDescription type = describe_type(declared->type);
        put_text(entry, "type", type.name);
        put_declared_shape(entry, type.shape);
    }
}

static void put_ports(Json *report, const Inspection *it) {
    const Onnx__GraphProto *proto = it->model->proto->graph;
    ModelInputs declared = model_inputs(it->model);
    Json *inputs = put_array(report, "inputs");
    Json *defaults = put_array(report, "defaults");
    FOR_EACH (input, declared)
        put_port(keeps_default(it->model, input) ? defaults : inputs, input.declared,
                 it->graph ? it->graph->inputs : (Ports){0});
    Json *outputs = put_array(report, "outputs");
    for (size_t i = 0; i < proto->n_output; i++)
        put_port(outputs, proto->output[i], it->graph ? it->graph->outputs : (Ports){0});
}

static void put_dimensions(Json *report, const Graph *graph) {
    Json *array = put_array(report, "dimensions");
    if (graph) {
        FOR_EACH (dim, graph->dims) {
            Json *entry = put_object(array, NULL);
            put_text(entry, "name", dim->variable->name);
            put_number(entry, "min", (double)dim->lo);
            if (dim->hi < MAX_EXTENT)
                put_number(entry, "max", (double)dim->hi);
            else
                put_null(entry, "max");
            put_number(entry, "assumed", (double)typical_value(dim));
        }
        return;
    }
    Table seen = {0};
    FOR_EACH_JSON (input, member(report, "inputs")) {
        int axis = 0;
        FOR_EACH_JSON (extent, member(input, "shape")) {
            const char *name = cJSON_IsNull(extent)
                                   ? format("%s:%d", member_text(input, "name"), axis)
                                   : cJSON_GetStringValue(extent);
            axis++;
            if (!name || table_get_named(&seen, name))
                continue;
            table_set_named(&seen, name, name);
            put_text(put_object(array, NULL), "name", name);
        }
    }
}

static void put_opsets(Json *report, const Onnx__ModelProto *proto) {
    Json *array = put_array(report, "opsets");
    for (size_t i = 0; i < proto->n_opset_import; i++) {
        const Onnx__OperatorSetIdProto *opset = proto->opset_import[i];
        Json *entry = put_object(array, NULL);
        put_text(entry, "domain", *or_empty(opset->domain) ? opset->domain : "ai.onnx");
        put_number(entry, "version", (double)opset->version);
    }
}

static void put_metadata(Json *report, Metadata metadata) {
    Json *object = put_object(report, "metadata");
    FOR_EACH (field, metadata.fields)
        put_text(object, field.name, field.text);
    if (metadata.has_version)
        put_integer(object, "version", metadata.version);
    else
        put_null(object, "version");
    Json *properties = put_array(object, "properties");
    FOR_EACH (property, metadata.properties) {
        Json *entry = put_object(properties, NULL);
        put_text(entry, "key", property.key);
        put_bytes(entry, "value", property.value.at, property.value.count);
    }
}

static void put_operators(Json *report, const Inspection *it) {
    Json *array = put_array(report, "operators");
    Json *unsupported_names = put_array(report, "unsupported");
    FOR_EACH (use, it->inventory.operators) {
        Json *entry = put_object(array, NULL);
        put_text(entry, "name", use->name);
        put_number(entry, "count", (double)use->count);
        put_bool(entry, "supported", use->is_supported);
        put_text(entry, "first_node", describe_node(use->first));
        const double *flops = table_get_named(&it->arithmetic.by_operator, use->name);
        if (it->graph)
            put_number(entry, "flops", flops ? *flops : 0);
        if (!use->is_supported)
            put_text(unsupported_names, NULL, use->name);
    }
}

typedef struct {
    Json *report;
    const Inspection *inspection;
} Writing;

static void write_report(void *context) {
    Json *report = ((const Writing *)context)->report;
    const Inspection *it = ((const Writing *)context)->inspection;
    put_number(report, "ir_version", (double)it->model->proto->ir_version);
    put_opsets(report, it->model->proto);
    put_metadata(report, read_metadata(it->model));
    put_ports(report, it);
    put_dimensions(report, it->graph);
    put_number(report, "nodes", (double)it->inventory.node_count);
    put_operators(report, it);
    put_number(report, "parameters", it->inventory.parameters);
    put_number(report, "parameter_bytes", it->inventory.parameter_bytes);
    put_texts(report, "data_files", it->inventory.data_files);
    if (it->graph) {
        put_number(report, "flops", it->arithmetic.flops);
        put_number(report, "multiply_adds", it->arithmetic.multiply_adds);
        put_bool(report, "flops_depend_on_data", it->arithmetic.is_estimate);
    }
    if (it->bundle)
        put_build(report, it->bundle);
}

static Json *new_report(const Inspection *it, const char *error) {
    Json *report = new_json_object();
    put_number(report, "format", REPORT_FORMAT);
    put_text(report, "model", it->model->path);
    put_text(report, "error", error);
    with_context(it->model->path, write_report, &(Writing){report, it});
    return report;
}

Json *inspect_declarations(const char *path) {
    Inspection inspection = {read_model(path)};
    with_context(path, list_contents, &inspection);
    return new_report(&inspection, NULL);
}

Json *inspect_model(const char *path, CompileOptions options, FailureKind *kind) {
    options.name = options.name ? options.name : default_name(path, &options);
    Inspection inspection = {read_model(path), options};
    // Lowering meets whatever stops the inventory, and explains it better.
    attempt(list_contents, &inspection);
    const Failure *failure = attempt(lower_and_compile, &inspection);
    if (failure)
        *kind = failure->kind;
    if (failure && failure->kind == FAILURE_USAGE)
        fail_as(failure->kind, "%s: %s", path, failure->message);
    return new_report(&inspection, failure ? failure->message : NULL);
}
