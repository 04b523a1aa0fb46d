#include "compiler/onnx/lower/lower.h"

#include "compiler/onnx/lower/moved_strings.h"
#include "compiler/onnx/lower/strict.h"

Scope *model_scope(Model *model) {
    Scope *scope = NEW(Scope);
    *scope = (Scope){.model = model,
                     .opsets = model->proto->opset_import,
                     .opset_count = model->proto->n_opset_import};
    return scope;
}

Scope *scope_within(const Scope *outer) {
    Scope *scope = NEW(Scope);
    *scope = *outer;
    scope->outer = outer;
    scope->values = (Table){0};
    return scope;
}

static Scope *inner_scope(const Scope *outer) {
    if (outer->depth == MAX_NESTING)
        unsupported("subgraphs and functions are nested more than %d deep", MAX_NESTING);
    Scope *scope = scope_within(outer);
    scope->depth++;
    return scope;
}

void define_value(Scope *scope, const char *name, Value *value) {
    if (*name)
        table_set_named(&scope->values, name, value);
}

// A function's optional input that the caller left out is defined, as this.
static Value absent;

Value *find_value(const Scope *scope, const char *name) {
    if (!*name)
        return NULL;
    for (; scope; scope = scope->outer) {
        Value *value = table_get_named(&scope->values, name);
        if (value)
            return value == &absent ? NULL : value;
    }
    fail("'%s' is used before anything defines it", name);
}

typedef struct {
    Scope *scope;
    const Onnx__TensorProto *dense;
    const Onnx__SparseTensorProto *sparse;
    const char *name;
} Initializer;

static void read_initializer(void *context) {
    const Initializer *it = context;
    if (it->dense && it->dense->data_type == ONNX_STRING) {
        define_value(it->scope, it->name, read_string_initializer(it->dense));
        return;
    }
    Tensor *tensor = it->dense ? read_tensor(it->scope->model, it->dense)
                               : read_sparse_tensor(it->scope->model, it->sparse);
    tensor->name = it->name;
    define_value(it->scope, it->name, tensor_value(tensor));
}

static void define_initializer(Initializer initializer) {
    with_context(format("initializer '%s'", initializer.name), read_initializer, &initializer);
}

void define_initializers(Scope *scope, const Onnx__GraphProto *graph) {
    for (size_t i = 0; i < graph->n_initializer; i++)
        define_initializer((Initializer){scope, graph->initializer[i], NULL,
                                         or_empty(graph->initializer[i]->name)});
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const Onnx__SparseTensorProto *sparse = graph->sparse_initializer[i];
        define_initializer((Initializer){scope, NULL, sparse,
                                         sparse->values ? or_empty(sparse->values->name) : ""});
    }
}

static void inline_function(Call *call) {
    const Onnx__FunctionProto *function = call->function;
    Scope *scope = inner_scope(call->scope);
    scope->outer = NULL;
    scope->caller = call;
    scope->opsets = function->opset_import;
    scope->opset_count = function->n_opset_import;
    for (size_t i = 0; i < function->n_input; i++) {
        Value *argument = (int)i < call->inputs.count ? call->inputs.at[i] : NULL;
        define_value(scope, function->input[i], argument ? argument : &absent);
    }
    Body body = {function->node, function->n_node};
    for (size_t i = 0; i < function->n_output; i++)
        PUSH(body.outputs, wants_output(call, (int)i) ? function->output[i] : "");
    Values results = lower_body(scope, &body);
    FOR_EACH (result, results)
        set_output_value(call, result_index, result);
}

static void lower_call(void *context) {
    Call *call = context;
    const Onnx__NodeProto *node = call->node;
    for (size_t i = 0; i < node->n_input; i++)
        PUSH(call->inputs, find_value(call->scope, node->input[i]));
    for (size_t i = 0; i < node->n_output; i++)
        PUSH(call->outputs, NULL);
    call->function = find_function(call->scope->model, node);
    if (call->function) {
        expect_well_formed(call);
        inline_function(call);
    } else {
        call->row = find_operator(qualified_name(node));
        call->signature = find_signature(call->row->name);
        call->opset = opset_of(call->scope, node);
        expect_well_formed(call);
        build_call(call);
    }
    expect_all_read(call);
    FOR_EACH (output, call->outputs) {
        if (!output && wants_output(call, output_index))
            unsupported("output %d, '%s', is not supported. If nothing reads it, leave it out of "
                        "the node",
                        output_index, node->output[output_index]);
        define_value(call->scope, node->output[output_index], output);
    }
}

void lower_node(Scope *scope, const Onnx__NodeProto *node) {
    if (--scope->model->lowerings_left < 0)
        unsupported("loops and branches are nested too deep to work out their shapes; pin "
                    "dimensions with --dim");
    Cursor outside = *cursor();
    Call *call = NEW(Call);
    *call = (Call){.scope = scope, .node = node};
    const char *description = describe_node(node);
    cursor()->label =
        replace_all(lower_case(as_identifier(or_empty(node->op_type))), "normalization", "norm");
    cursor()->origins = (Strings){0};
    PUSH(cursor()->origins, description);
    with_context(description, lower_call, call);
    *cursor() = outside;
}

Values lower_graph_body(Scope *scope, const Onnx__GraphProto *graph) {
    Body body = {graph->node, graph->n_node, .declared = scope->depth ? NULL : graph->output};
    for (size_t i = 0; i < graph->n_output; i++)
        PUSH(body.outputs, or_empty(graph->output[i]->name));
    Values results = lower_body(scope, &body);
    FOR_EACH (result, results)
        if (!result)
            fail("output %d of a graph has no value", result_index);
    return results;
}

static Values lower_subgraph(const Call *call, const Onnx__GraphProto *graph, Values arguments) {
    Scope *scope = inner_scope(call->scope);
    define_initializers(scope, graph);
    if ((size_t)arguments.count > graph->n_input)
        fail("a subgraph takes %zu inputs, but is given %d", graph->n_input, arguments.count);
    FOR_EACH (argument, arguments)
        define_value(scope, or_empty(graph->input[argument_index]->name), argument);
    return lower_graph_body(scope, graph);
}

static bool holds_attribute(const Onnx__NodeProto *node, const Onnx__AttributeProto *attribute) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i] == attribute)
            return true;
    return false;
}

Values lower_graph_attribute(const Call *call, const char *name, Values arguments) {
    const Onnx__AttributeProto *attribute = required_attribute(call, name);
    if (!attribute->has_g)
        fail("the attribute '%s' is not a graph", name);
    const Call *owner = call;
    // No call holds a function's default, which is then lowered where it is used.
    for (const Call *it = call->scope->caller; it; it = it->scope->caller)
        if (holds_attribute(it->node, attribute))
            owner = it;
    return lower_subgraph(owner, read_subgraph(attribute), arguments);
}
