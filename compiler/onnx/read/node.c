#include "compiler/onnx/read/node.h"
#include "compiler/support/text.h"

const char *standard_domain(const char *domain) {
    return same_text(or_empty(domain), "ai.onnx") ? "" : or_empty(domain);
}

const char *qualified_name(const Onnx__NodeProto *node) {
    const char *domain = standard_domain(node->domain);
    return *domain ? format("%s.%s", domain, or_empty(node->op_type)) : or_empty(node->op_type);
}

static const char *function_key(const char *domain, const char *name, const char *overload) {
    return format("%s %s %s", quoted(standard_domain(domain)), quoted(or_empty(name)),
                  or_empty(overload));
}

const Onnx__FunctionProto *find_function(const Model *model, const Onnx__NodeProto *node) {
    if (!model->proto->n_functions)
        return NULL;
    Table *functions = session_singleton(model->proto->functions, sizeof(Table));
    if (!functions->count) {
        for (size_t i = 0; i < model->proto->n_functions; i++) {
            const Onnx__FunctionProto *it = model->proto->functions[i];
            table_set_named(functions, function_key(it->domain, it->name, it->overload), it);
        }
    }
    return table_get_named(functions, function_key(node->domain, node->op_type, node->overload));
}

const Onnx__GraphProto *read_subgraph(const Onnx__AttributeProto *attribute) {
    static const char key;
    Table *decoded = session_singleton(&key, sizeof(Table));
    if (!table_get(decoded, attribute))
        table_set(decoded, attribute, unpack_field(&onnx__graph_proto__descriptor, attribute->g));
    return table_get(decoded, attribute);
}

const char *describe_node(const Onnx__NodeProto *node) {
    const char *name =
        *or_empty(node->name) || !node->n_output ? or_empty(node->name) : node->output[0];
    return format("%s '%s'", qualified_name(node), name);
}

void append_reads(const Onnx__NodeProto *node, Strings *names) {
    for (size_t i = 0; i < node->n_input; i++)
        PUSH(*names, node->input[i]);
    for (size_t i = 0; i < node->n_attribute; i++) {
        if (!node->attribute[i]->has_g)
            continue;
        const Onnx__GraphProto *graph = read_subgraph(node->attribute[i]);
        for (size_t n = 0; n < graph->n_node; n++)
            append_reads(graph->node[n], names);
        for (size_t n = 0; n < graph->n_output; n++)
            PUSH(*names, or_empty(graph->output[n]->name));
    }
}
