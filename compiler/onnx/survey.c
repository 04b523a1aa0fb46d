// Finds every operator that dnnc lacks before any is lowered, so that the user learns of all at
// once.
#include "onnx/lower.h"
#include "ops/operator.h"

typedef struct {
    const Model *model;
    Table visited_functions;
    Table first_use; // operator name -> the first node's name
    Strings missing;
} Survey;

static void survey_nodes(Survey *survey, Onnx__NodeProto **nodes, size_t count, int depth);

static void survey_node(Survey *survey, const Onnx__NodeProto *node, int depth) {
    const Onnx__FunctionProto *function = find_function(survey->model, node);
    const char *name = qualified_name(node);
    if (function && table_add(&survey->visited_functions, function))
        survey_nodes(survey, function->node, function->n_node, depth + 1);
    if (!function && !find_operator(name) && !table_get_named(&survey->first_use, name)) {
        table_set_named(&survey->first_use, name, node);
        PUSH(survey->missing,
             *or_empty(node->name) ? format("%s (first at node '%s')", name, node->name) : name);
    }
    for (size_t i = 0; i < node->n_attribute; i++) {
        if (!node->attribute[i]->has_g)
            continue;
        const Onnx__GraphProto *graph =
            unpack_field(&onnx__graph_proto__descriptor, node->attribute[i]->g);
        survey_nodes(survey, graph->node, graph->n_node, depth + 1);
    }
}

static void survey_nodes(Survey *survey, Onnx__NodeProto **nodes, size_t count, int depth) {
    if (depth > MAX_NESTING)
        unsupported("subgraphs and functions are nested more than %d deep", MAX_NESTING);
    for (size_t i = 0; i < count; i++)
        survey_node(survey, nodes[i], depth);
}

void expect_supported_operators(const Model *model) {
    Survey survey = {.model = model};
    survey_nodes(&survey, model->proto->graph->node, model->proto->graph->n_node, 0);
    if (survey.missing.count)
        unsupported(
            "unsupported operator%s:\n  %s\nExport the model without %s, or as ONNX functions",
            survey.missing.count > 1 ? "s" : "", join(survey.missing, "\n  "),
            survey.missing.count > 1 ? "them" : "it");
}
