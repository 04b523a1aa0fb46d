// Which initializers may learn. A float initializer is a weight unless a node takes it as a
// setting, such as Resize's scales, or as a running statistic.
#include "compiler/onnx/read/dataflow.h"
#include "compiler/support/text.h"
#include "compiler/training/parts.h"
#include "runtime/training/bundle_checkpoint.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

// How the nodes use one initializer.
typedef struct {
    const char *name;
    bool is_setting, is_statistic, is_norm_weight;
} Usage;

typedef struct {
    const Model *model;
    int training_nodes, fixed_norms, idle_dropouts, aliases, folded_convolutions, inner_weights;
} Survey;

static const struct {
    const char *op_type;
    unsigned inputs;
} settings[] = {
    {"BatchNormalization", 1 << 3 | 1 << 4},
    {"Clip", 1 << 1 | 1 << 2},
    {"DequantizeLinear", 1 << 1},
    {"Dropout", 1 << 1},
    {"NegativeLogLikelihoodLoss", 1 << 2},
    {"OneHot", 1 << 1 | 1 << 2},
    {"Pad", 1 << 2},
    {"QuantizeLinear", 1 << 1},
    {"Resize", 1 << 1 | 1 << 2},
    {"RotaryEmbedding", 1 << 1 | 1 << 2 | 1 << 3},
    {"SoftmaxCrossEntropyLoss", 1 << 2},
    {"Upsample", 1 << 1},
};

static bool is_op(const Onnx__NodeProto *node, const char *op_type) {
    return same_text(or_empty(node->op_type), op_type);
}

static bool norm_trains(const Onnx__NodeProto *node) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (same_text(or_empty(node->attribute[i]->name), "training_mode"))
            return node->attribute[i]->i;
    return node->n_output > 1 && *node->output[1];
}

static void note_inputs(Survey *survey, const Onnx__NodeProto *node, Table *usages) {
    enum { MOST_NOTED = 5 };
    bool is_norm = is_op(node, "BatchNormalization");
    survey->training_nodes +=
        is_norm ? norm_trains(node) : is_op(node, "Dropout") && node->n_input > 2;
    survey->fixed_norms += is_norm && !norm_trains(node);
    survey->idle_dropouts += is_op(node, "Dropout") && node->n_input < 3;
    for (size_t i = 0; i < MIN(node->n_input, MOST_NOTED); i++) {
        Usage *usage = table_get_named(usages, node->input[i]);
        if (!usage)
            continue;
        for (int row = 0; row < COUNT_OF(settings); row++)
            usage->is_setting |=
                is_op(node, settings[row].op_type) && settings[row].inputs >> i & 1;
        usage->is_statistic |= is_norm && i >= 3 && norm_trains(node);
        usage->is_norm_weight |= is_norm && (i == 1 || i == 2);
        survey->folded_convolutions += i == 1 && starts_with(usage->name, "onnx::Conv");
        survey->aliases += is_op(node, "Identity");
        if ((is_op(node, "Identity") || is_op(node, "Cast")) && node->n_output)
            table_set_named(usages, node->output[0], usage);
    }
}

// The import has already limited how deep functions and subgraphs nest.
static void survey_nodes(Survey *survey, Onnx__NodeProto **nodes, size_t count, Table *usages) {
    for (size_t n = 0; n < count; n++) {
        const Onnx__NodeProto *node = nodes[n];
        const Onnx__FunctionProto *function = find_function(survey->model, node);
        if (function) {
            Table formal = {0};
            for (size_t i = 0; i < MIN(function->n_input, node->n_input); i++)
                table_set_named(&formal, function->input[i],
                                table_get_named(usages, node->input[i]));
            survey_nodes(survey, function->node, function->n_node, &formal);
            continue;
        }
        note_inputs(survey, node, usages);
        for (size_t i = 0; i < node->n_attribute; i++) {
            if (!node->attribute[i]->has_g)
                continue;
            const Onnx__GraphProto *graph = read_subgraph(node->attribute[i]);
            for (size_t k = 0; k < graph->n_initializer; k++)
                survey->inner_weights +=
                    graph->initializer[k]->data_type == TYPE_F32 && graph->initializer[k]->n_dims;
            survey_nodes(survey, graph->node, graph->n_node, usages);
        }
    }
}

static Table survey_model(Survey *survey, Model *model) {
    const Onnx__GraphProto *graph = model->proto->graph;
    expect_supported_operators(model);
    put_nodes_in_order(graph);
    Table usages = {0};
    for (size_t i = 0; i < graph->n_initializer; i++) {
        Usage *usage = NEW(Usage);
        usage->name = or_empty(graph->initializer[i]->name);
        table_set_named(&usages, usage->name, usage);
    }
    *survey = (Survey){model};
    survey_nodes(survey, graph->node, graph->n_node, &usages);
    return usages;
}

bool is_in_training_mode(Model *model) {
    Survey survey;
    survey_model(&survey, model);
    return survey.training_nodes;
}

Strings export_notes(Model *model) {
    Survey survey;
    survey_model(&survey, model);
    Strings signs = {0};
    if (survey.fixed_norms)
        PUSH(signs, "its BatchNormalization keeps the running statistics fixed");
    if (survey.folded_convolutions)
        PUSH(signs, "BatchNormalization has been folded into its convolutions");
    if (survey.idle_dropouts)
        PUSH(signs, "its Dropout is not asked to drop anything");
    if (survey.aliases)
        PUSH(signs, "initializers that were equal have been merged, and so will stay equal");
    Strings notes = {0};
    if (signs.count)
        PUSH(notes, format("the model looks exported in evaluation mode: %s. To train it as its "
                           "framework would, export it in training mode, without constant folding",
                           join(signs, "; ")));
    if (survey.inner_weights)
        PUSH(notes, format("%d float initializer%s inside subgraphs will not learn; only those of "
                           "the main graph can",
                           survey.inner_weights, plural(survey.inner_weights)));
    return notes;
}

// A name is also a pattern for itself, whatever brackets it has.
static bool matches(Strings patterns, const char *name, Table *used) {
    bool found = false;
    FOR_EACH (pattern, patterns) {
        if (same_text(pattern, name) || !fnmatch(pattern, name, 0)) {
            table_add(used, pattern);
            found = true;
        }
    }
    return found;
}

static void expect_used(const char *flag, Strings patterns, const Table *used, Strings names) {
    enum { SHOWN = 12 };
    int count = names.count;
    names.count = MIN(count, SHOWN);
    FOR_EACH (pattern, patterns)
        if (!table_get(used, pattern))
            fail_as(FAILURE_USAGE, "%s %s matches no float initializer; the model has: %s%s", flag,
                    pattern, count ? join(names, ", ") : "none", count > SHOWN ? ", ..." : "");
}

const float *as_floats(const Tensor *literal) {
    if (literal->type == TYPE_F32)
        return literal->data;
    int64_t count = static_count(literal);
    float *values = NEW_ARRAY(float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)scalar_read(literal->type, literal->data, i).real;
    return values;
}

// As a mask has, which weight decay would turn into NaNs.
static bool has_infinities(const Tensor *literal) {
    const float *values = as_floats(literal);
    for (int64_t i = 0, count = static_count(literal); i < count; i++)
        if (isinf(values[i]))
            return true;
    return false;
}

typedef struct {
    Model *model;
    const Onnx__TensorProto *proto;
    Tensor *tensor;
} Reading;

static void read_in_context(void *context) {
    Reading *reading = context;
    reading->tensor = read_tensor(reading->model, reading->proto);
}

static Tensor *read_named_tensor(Model *model, const Onnx__TensorProto *proto) {
    Reading reading = {model, proto};
    with_context(format("initializer '%s'", or_empty(proto->name)), read_in_context, &reading);
    reading.tensor->name = or_empty(proto->name);
    return reading.tensor;
}

// A checkpoint holds initializers under their own names, beside entries of its own.
static void expect_free_name(const char *name, const Table *initializers) {
    const char *suffix = strrchr(name, '.');
    bool is_adapter = suffix && (same_text(suffix, LORA_LEFT) || same_text(suffix, LORA_RIGHT)) &&
                      table_get_named(initializers, format("%.*s", (int)(suffix - name), name));
    if (is_adapter || same_text(name, "__metadata__") || starts_with(name, CHECKPOINT_PREFIX))
        unsupported("a checkpoint has another use for the name '%s'; rename that initializer",
                    name);
}

Learners find_learners(Model *model, const TrainingOptions *options) {
    const Onnx__GraphProto *graph = model->proto->graph;
    Survey survey;
    Table usages = survey_model(&survey, model);
    Learners learners = {0};
    Learners statistics = {0};
    Strings names = {0};
    Table used = {0};
    Table seen = {0};
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const char *name = or_empty(graph->initializer[i]->name);
        expect_free_name(name, &usages);
        int type = graph->initializer[i]->data_type;
        if ((type != TYPE_F32 && type != TYPE_F64 && type != TYPE_F16 && type != TYPE_BF16) ||
            holds_text(model->fed_inputs, name))
            continue;
        if (table_get_named(&seen, name))
            fail("two initializers have the name '%s'", name);
        table_set_named(&seen, name, name);
        PUSH(names, name);
        const Usage *usage = table_get_named(&usages, name);
        bool is_named = matches(options->only, name, &used);
        Learner learner = {name, read_named_tensor(model, graph->initializer[i]),
                           usage->is_statistic};
        if (matches(options->frozen, name, &used) || tensor_is_empty(learner.stored))
            continue;
        if (usage->is_statistic && usage->is_norm_weight)
            fail("'%s' is both a running statistic and a weight of BatchNormalization: the "
                 "exporter has merged initializers that were equal. Export the model in training "
                 "mode, without optimising it",
                 name);
        if (usage->is_statistic)
            PUSH(statistics, learner);
        else if (!usage->is_setting &&
                 (options->only.count ? is_named : learner.stored->shape.rank) &&
                 !has_infinities(learner.stored))
            PUSH(learners, learner);
    }
    expect_used("--only", options->only, &used, names);
    expect_used("--freeze", options->frozen, &used, names);
    FOR_EACH (statistic, statistics)
        PUSH(learners, statistic);
    return learners;
}

uint64_t model_fingerprint(Model *model) {
    const Onnx__GraphProto *graph = model->proto->graph;
    uint64_t nodes = 0; // a sum, since the import may have put them in another order
    for (size_t i = 0; i < graph->n_node; i++) {
        const ProtobufCMessage *node = &graph->node[i]->base;
        uint8_t *bytes = allocate(protobuf_c_message_get_packed_size(node), 1);
        nodes += hash_bytes(0, bytes, protobuf_c_message_pack(node, bytes));
    }
    uint64_t hash = nodes;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        if (graph->initializer[i]->data_type == ONNX_STRING)
            continue;
        const Tensor *tensor = read_named_tensor(model, graph->initializer[i]);
        hash = hash_bytes(hash, tensor->data, (size_t)tensor_bytes(tensor)->lo);
    }
    return hash;
}
