// The graph of a training bundle is one branch for each action of bundle_trainer.h. The model is
// lowered into two of them: once with its loss and gradients, and once to evaluate it. Both read
// the parameters as variables, which nothing can fold.
//
// Which initializers a gradient reaches is known only after differentiating. So the graph is built
// with all that may learn, and again if some turn out not to, since those had better be constants.
#include "compiler/gradient/gradient.h"
#include "compiler/onnx/lower/training_mode.h"
#include "compiler/passes/passes.h"
#include "compiler/tensorlib/views.h"
#include "compiler/training/parts.h"

#include <string.h>

typedef struct {
    Model *model;
    DimBounds bounds;
    const TrainingOptions *options;
    Learners learners;
    int lora_rank;

    // Of one build.
    Scope *scope;
    Graph *graph;
    Training *training;
    Objective objective;
    Expr *action;
    Integers first_parameter; // of each learner
} Builder;

static void add_parameter(Builder *builder, const char *name, const Tensor *initial,
                          bool is_statistic) {
    enum { LINE = RESULT_BYTES / sizeof(float) };
    Training *training = builder->training;
    int64_t offset = training->program.total_count;
    int64_t start = offset * type_bytes(TYPE_F32);
    Learnable parameter = {name,
                           is_statistic,
                           initial,
                           offset,
                           new_variable_at(training, name, initial->shape, SLOT_VALUES, start),
                           new_variable_at(training, name, initial->shape, SLOT_GRADIENTS, start)};
    parameter.gradient->layout.is_fixed = is_statistic;
    PUSH(training->parameters, parameter);
    training->program.total_count += round_up(static_count(initial), LINE);
    if (!is_statistic)
        training->program.learned_count = training->program.total_count;
    if (training->program.total_count > MAX_EXTENT)
        unsupported("more than %d numbers would learn; choose fewer with --only or --lora",
                    MAX_EXTENT);
}

static void add_parameters(Builder *builder) {
    builder->first_parameter = (Integers){0};
    FOR_EACH (learner, builder->learners) {
        PUSH(builder->first_parameter, builder->training->parameters.count);
        if (learner.is_statistic || !builder->lora_rank) {
            add_parameter(builder, learner.name, learner.stored, learner.is_statistic);
            continue;
        }
        Tensor *left;
        Tensor *right;
        start_adapter(learner, builder->lora_rank, &left, &right);
        add_parameter(builder, format("%s" LORA_LEFT, learner.name), left, false);
        add_parameter(builder, format("%s" LORA_RIGHT, learner.name), right, false);
    }
}

static const Learnable *parameter_of(const Builder *builder, int learner) {
    return &builder->training->parameters.at[builder->first_parameter.at[learner]];
}

// Inference assumes a batch of one, which would make poor tiles here.
static Expr *count_examples(const Graph *graph) {
    enum { TYPICAL_BATCH = 32 };
    FOR_EACH (port, graph->inputs) {
        if (port.role != ROLE_TENSOR)
            unsupported("input '%s' is a sequence, an optional or strings, and training takes only "
                        "tensors of numbers",
                        port.name);
        Expr *first = port.tensor->shape.rank ? port.tensor->shape.at[0] : integer(1);
        if (!is_constant(first) && first->variable->typical == 1)
            set_typical_value(first,
                              first->hi < MAX_EXTENT ? first->hi : MAX(TYPICAL_BATCH, first->lo));
    }
    FOR_EACH (port, graph->inputs)
        if (port.tensor->shape.rank)
            return port.tensor->shape.at[0];
    return integer(1);
}

static void begin_graph(Builder *builder) {
    static const char *const results[] = {"loss", "terms", "correct", "squares", "largest"};
    builder->scope = model_scope(builder->model);
    builder->graph = begin_import(builder->scope, builder->bounds);
    builder->graph->training = builder->training = NEW(Training);
    *cursor() = (Cursor){builder->graph->body};
    Objective *objective = &builder->objective;
    *objective = choose_objective(builder->model, builder->options, &builder->training->notes);
    objective->graph = builder->graph;
    objective->examples = count_examples(builder->graph);
    for (int i = 0; i < RESULT_COUNT; i++)
        objective->results[i] = new_variable_at(builder->training, results[i], NO_DIMS,
                                                SLOT_RESULTS, (int64_t)i * RESULT_BYTES);
    add_parameters(builder);
    builder->training->action = builder->action = trainer_field("action", TYPE_I64);
    builder->training->results =
        memcpy(NEW_ARRAY(Tensor *, RESULT_COUNT), objective->results, sizeof objective->results);
}

// Lowers the model into the current region, and returns the scope that has its values.
static Scope *lower_model(const Builder *builder, TrainingMode mode, Ports *outputs) {
    Scope *scope = scope_within(builder->scope);
    Table adapters = {0};
    FOR_EACH (learner, builder->learners) {
        const Learnable *parameter = parameter_of(builder, learner_index);
        bool moves = learner.is_statistic && !mode.evaluates;
        Tensor *tensor =
            builder->lora_rank && !learner.is_statistic
                ? adapted_weight((Adapter){learner, parameter[0].value, parameter[1].value},
                                 &adapters)
                : cast_tensor(learner.stored->type, moves ? parameter->gradient : parameter->value);
        if (moves)
            table_set(&mode.statistics, tensor, parameter->gradient);
        define_value(scope, learner.name, tensor_value(tensor));
    }
    builder->model->training = &mode;
    expect_supported_operators(builder->model); // which renews the budget of lowerings
    lower_outputs(scope, outputs);
    builder->model->training = NULL;
    distribute_products(&adapters);
    return scope;
}

static Seed add_forward_pass(Builder *builder) {
    begin_actions(builder->action, ACTION_BACKWARD, ACTION_BACKWARD);
    TrainingMode mode = {.examples = builder->objective.examples};
    mode.random_key = trainer_field("random_key", TYPE_U64);
    mode.first_example = trainer_field("first_example", TYPE_I64);
    return add_loss(&builder->objective, lower_model(builder, mode, &(Ports){0}));
}

// Each write goes straight after the node that makes its gradient. Fusion moves a product to the
// place of its epilogue, and at the end it would keep its operands alive until then.
static void store_gradients(Region *region, Learnables parameters, Tensors gradients) {
    Nodes nodes = region->nodes;
    Table positions = {0};
    FOR_EACH (node, nodes)
        table_set(&positions, node, integer(node_index));
    Integers *due = NEW_ARRAY(Integers, nodes.count);
    FOR_EACH (gradient, gradients) {
        const Expr *position =
            gradient->producer ? table_get(&positions, gradient->producer) : NULL;
        PUSH(due[position ? position->lo : nodes.count - 1], gradient_index);
    }
    region->nodes = (Nodes){0};
    FOR_EACH (node, nodes) {
        PUSH(region->nodes, node);
        *cursor() = (Cursor){region, NULL, node->origins};
        FOR_EACH (i, due[node_index])
            overwrite(parameters.at[i].gradient, element(gradients.at[i]));
    }
}

// Returns whether a gradient reaches every learner. If not, the others are left out from now on.
static bool add_backward_pass(Builder *builder) {
    Seed seed = add_forward_pass(builder);
    Tensors sources = {0};
    FOR_EACH (parameter, builder->training->parameters)
        if (!parameter.is_statistic)
            PUSH(sources, parameter.value);
    Tensors gradients =
        differentiate((Tensors){&seed.value, 1, 1}, (Tensors){&seed.seed, 1, 1}, sources);
    Learners reached = {0};
    FOR_EACH (learner, builder->learners)
        if (learner.is_statistic || gradients.at[builder->first_parameter.at[learner_index]])
            PUSH(reached, learner);
    bool reaches_all = reached.count == builder->learners.count;
    builder->learners = reached;
    if (reaches_all)
        store_gradients(cursor()->region, builder->training->parameters, gradients);
    leave_region();
    return reaches_all;
}

static void add_evaluation(Builder *builder) {
    begin_actions(builder->action, ACTION_EVALUATE, ACTION_RUN);
    const Scope *scope =
        lower_model(builder, (TrainingMode){.evaluates = true}, &builder->graph->outputs);
    begin_actions(builder->action, ACTION_EVALUATE, ACTION_EVALUATE);
    add_loss(&builder->objective, scope);
    leave_region();
    begin_actions(builder->action, ACTION_RUN, ACTION_RUN);
    make_outputs(builder->graph->outputs);
    leave_region();
    leave_region();
}

// By default LoRA adapts the weights that only products read, and so no table of embeddings.
static void choose_products(Builder *builder) {
    begin_graph(builder);
    add_forward_pass(builder);
    prune(builder->graph);
    Learners chosen = {0};
    FOR_EACH (learner, builder->learners) {
        const Tensor *variable = parameter_of(builder, learner_index)->value;
        bool multiplies = only_multiplies(builder->graph->body, variable, &learner.rows_are_inputs);
        if (learner.is_statistic ||
            (variable->shape.rank > 1 && (multiplies || builder->options->only.count)))
            PUSH(chosen, learner);
    }
    builder->learners = chosen;
    builder->lora_rank = builder->options->lora_rank;
}

static void expect_learners(const Builder *builder) {
    if (!builder->learners.count || builder->learners.at[0].is_statistic)
        fail("nothing would learn: the loss's gradient reaches no %s%s. Weights in Constant nodes, "
             "and quantised ones, cannot learn",
             builder->options->lora_rank ? "matrix among the float initializers"
                                         : "float initializer",
             builder->options->only.count || builder->options->frozen.count
                 ? " that --only and --freeze allow"
                 : "");
}

Graph *import_for_training(Model *model, DimBounds bounds, const TrainingOptions *options) {
    Builder builder = {model, bounds, options, find_learners(model, options)};
    if (options->lora_rank)
        choose_products(&builder);
    do {
        expect_learners(&builder);
        begin_graph(&builder);
    } while (!add_backward_pass(&builder));
    *cursor() = (Cursor){builder.graph->body};
    add_evaluation(&builder);
    Training *training = builder.training;
    describe_optimizer(training, options);
    add_optimizer(training, builder.action, builder.objective.results);
    training->program.info.loss = loss_names().at[options->loss - LOSS_CROSS_ENTROPY];
    training->program.info.fingerprint = model_fingerprint(model);
    Strings notes = export_notes(model);
    FOR_EACH (note, notes)
        PUSH(training->notes, note);
    prune(builder.graph);
    return builder.graph;
}

static void store_in_order(float *to, const Learnable *parameter) {
    const Tensor *value = parameter->value;
    const float *from = as_floats(parameter->initial);
    int rank = value->shape.rank;
    int64_t extents[MAX_RANK] = {0};
    int64_t strides[MAX_RANK] = {0};
    int64_t index[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        extents[i] = value->shape.at[value->layout.order[i]]->lo;
        strides[i] = element_count(dims_from(value->shape, value->layout.order[i] + 1))->lo;
    }
    for (int64_t left = static_count(value); left; left--) {
        *to++ = *from;
        int i = rank - 1;
        for (; i >= 0 && ++index[i] == extents[i]; i--) {
            from -= (extents[i] - 1) * strides[i];
            index[i] = 0;
        }
        from += i >= 0 ? strides[i] : 0;
    }
}

void lay_out_parameters(Graph *graph, const PassSettings *settings) {
    Training *training = graph->training;
    float *values = NEW_ARRAY(float, training->program.total_count);
    FOR_EACH (parameter, training->parameters) {
        parameter.gradient->layout.is_fixed = true;
        parameter.value->layout = parameter.gradient->layout;
        store_in_order(values + parameter.offset, &parameter);
    }
    choose_layouts(graph, settings); // again, so that copies of the parameters follow them
    training->initial_values =
        literal(TYPE_F32, DIMS(integer(training->program.total_count)), values);
}
