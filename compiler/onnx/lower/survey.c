// Looks over the whole model before any of it is lowered, so that the user learns at once of every
// operator that dnnc lacks, and so that functions cannot expand without end.
#include "compiler/onnx/lower/advice.h"
#include "compiler/onnx/lower/lower.h"
#include "compiler/onnx/lower/operator.h"

enum { UNFINISHED = -1 };

typedef struct {
    const Model *model;
    Table function_sizes;
    Table first_use; // operator name -> the first node
    Strings missing, advice;
} Survey;

// These return the number of nodes once all functions are inlined.
static int64_t survey_nodes(Survey *survey, Onnx__NodeProto **nodes, size_t count, int depth);

static int64_t survey_graphs(Survey *survey, Onnx__AttributeProto **attributes, size_t count,
                             int depth) {
    int64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        if (!attributes[i]->has_g)
            continue;
        const Onnx__GraphProto *graph = read_subgraph(attributes[i]);
        size += survey_nodes(survey, graph->node, graph->n_node, depth + 1);
    }
    return size;
}

static int64_t survey_function(Survey *survey, const Onnx__FunctionProto *function, int depth) {
    int64_t *size = table_get(&survey->function_sizes, function);
    if (!size) {
        size = NEW(int64_t);
        *size = UNFINISHED;
        table_set(&survey->function_sizes, function, size);
        *size =
            survey_graphs(survey, function->attribute_proto, function->n_attribute_proto, depth) +
            survey_nodes(survey, function->node, function->n_node, depth + 1);
    }
    if (*size == UNFINISHED)
        fail("the function '%s' calls itself", or_empty(function->name));
    return *size;
}

static void survey_operator(Survey *survey, const Onnx__NodeProto *node) {
    const char *name = qualified_name(node);
    if (find_operator(name) || table_get_named(&survey->first_use, name))
        return;
    table_set_named(&survey->first_use, name, node);
    PUSH(survey->missing,
         *or_empty(node->name) ? format("%s (first at node '%s')", name, node->name) : name);
    const char *advice = advice_for_missing(survey->model, node);
    if (!holds_text(survey->advice, advice))
        PUSH(survey->advice, advice);
}

static int64_t survey_nodes(Survey *survey, Onnx__NodeProto **nodes, size_t count, int depth) {
    if (depth > MAX_NESTING)
        unsupported("subgraphs and functions are nested more than %d deep", MAX_NESTING);
    int64_t size = (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        const Onnx__FunctionProto *function = find_function(survey->model, nodes[i]);
        if (function)
            size += survey_function(survey, function, depth);
        else
            survey_operator(survey, nodes[i]);
        size += survey_graphs(survey, nodes[i]->attribute, nodes[i]->n_attribute, depth);
        if (size > MOST_NODES)
            unsupported("with its functions inlined, the model has more than %d nodes", MOST_NODES);
    }
    return size;
}

void expect_supported_operators(Model *model) {
    Survey survey = {.model = model};
    int64_t size = survey_nodes(&survey, model->proto->graph->node, model->proto->graph->n_node, 0);
    enum { LOWERINGS_PER_NODE = 512, SPARE_LOWERINGS = 1 << 13 };
    model->lowerings_left = size * LOWERINGS_PER_NODE + SPARE_LOWERINGS;
    if (survey.missing.count)
        unsupported("unsupported operator%s:\n  %s\n%s", plural(survey.missing.count),
                    join(survey.missing, "\n  "), join(survey.advice, "\n"));
}
