// PyTorch's losses. Each gives the sum of its terms and their number, and the runtime divides, so
// that batches of any sizes add up to one mean. Their gradients are written out, since those are
// simpler and more exact than what differentiation would find.
#include "compiler/onnx/lower/strict.h"
#include "compiler/onnx/ops/common.h"
#include "compiler/training/parts.h"

Strings loss_names(void) {
    return split("cross-entropy bce mse l1 output", " ");
}

static const Onnx__NodeProto *producer_of(const Onnx__GraphProto *graph, const char *name) {
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t k = 0; k < graph->node[i]->n_output; k++)
            if (same_text(graph->node[i]->output[k], name))
                return graph->node[i];
    return NULL;
}

static const char *named_value(const Onnx__GraphProto *graph, const char *name) {
    Strings outputs = {0};
    for (size_t i = 0; i < graph->n_output; i++)
        PUSH(outputs, or_empty(graph->output[i]->name));
    if (!outputs.count)
        fail("the model has no outputs");
    if (name && !holds_text(outputs, name) && !producer_of(graph, name))
        fail_as(FAILURE_USAGE, "--loss: the model has no output '%s'; it has: %s", name,
                join(outputs, ", "));
    return name ? name : outputs.at[0];
}

static bool is_unary(const Onnx__NodeProto *node, const char *name) {
    return node && node->n_input == 1 && same_text(qualified_name(node), name);
}

static bool keeps_elements(const Onnx__NodeProto *node) {
    return node && node->n_input &&
           holds_text(split("Identity Cast Flatten Reshape Squeeze Unsqueeze", " "),
                      qualified_name(node));
}

Objective choose_objective(const Model *model, const TrainingOptions *options, Strings *notes) {
    const Onnx__GraphProto *graph = model->proto->graph;
    Objective objective = {options->loss, named_value(graph, options->output), options->class_axis,
                           options->example_labels};
    const Onnx__NodeProto *last = producer_of(graph, objective.value_name);
    for (size_t i = 0; i < graph->n_node && keeps_elements(last); i++)
        last = producer_of(graph, last->input[0]);
    if ((options->loss == LOSS_CROSS_ENTROPY && is_unary(last, "Softmax")) ||
        (options->loss == LOSS_BCE && is_unary(last, "Sigmoid"))) {
        PUSH(*notes, format("'%s' holds probabilities, so the loss takes the logits before %s",
                            objective.value_name, describe_node(last)));
        objective.activation = last;
    }
    return objective;
}

// A port's extent is a number or a dimension, so one that the model computes gets a dimension of
// its own, and a check.
static Expr *port_extent(Graph *graph, Expr *extent, int axis) {
    extent = spelled_out(extent);
    if (is_constant(extent) || is_variable(extent, VARIABLE_INPUT_DIM))
        return extent;
    bool is_bounded = !(extent->flags & HAS_SYMBOL) && extent->hi < MAX_EXTENT;
    Expr *dim = new_variable((Variable){.kind = VARIABLE_INPUT_DIM,
                                        .type = TYPE_I64,
                                        .name = format("labels:%d", axis),
                                        .hi = is_bounded ? MAX(extent->hi, 1) : MAX_EXTENT,
                                        .position = graph->dims.count,
                                        .typical = MAX(typical_value(extent), 1)});
    PUSH(graph->dims, dim);
    return dim;
}

static Tensor *labels_of(Objective *objective, Type type, Dims shape) {
    if (!objective->labels) {
        Dims own = shape;
        for (int axis = 0; axis < shape.rank; axis++)
            own.at[axis] = port_extent(objective->graph, shape.at[axis], axis);
        Tensor *labels = objective->labels = new_tensor(type, own);
        labels->name = "labels";
        labels->storage = STORAGE_INPUT;
        labels->layout.is_fixed = true;
        PUSH(objective->graph->inputs, (Port){labels->name, ROLE_TENSOR, labels});
        objective->graph->training->takes_labels = true;
    }
    for (int axis = 0; axis < shape.rank; axis++)
        require(equal(objective->labels->shape.at[axis], spelled_out(shape.at[axis])),
                "axis %d of the labels must be as long as the output's", axis);
    return map(shape, load(objective->labels, index_over(shape)));
}

static Expr *total_of(Dims shape, Expr *term) {
    AxisSet all = axis_range(0, shape.rank, shape.rank);
    return element(reduce_axes(OP_ADD, shape, all, cast(TYPE_F32, term)));
}

static void set_results(const Objective *objective, Expr *loss, Expr *terms, Expr *correct) {
    overwrite(objective->results[RESULT_LOSS], loss);
    overwrite(objective->results[RESULT_TERMS], terms);
    if (correct)
        overwrite(objective->results[RESULT_CORRECT], correct);
    objective->graph->training->program.info.has_accuracy = correct != NULL;
}

static bool fits_labels(Dims shape, int class_axis, Integers example) {
    Dims rest = dims_from(dims_remove(shape, class_axis), 1);
    for (int axis = 0; rest.rank == example.count && axis < rest.rank; axis++)
        if (is_false(equal(rest.at[axis], integer(example.at[axis]))))
            return false;
    return rest.rank == example.count;
}

// A sequence has its classes last, and an image has them where its channels are.
static int class_axis_of(const Objective *objective, Dims shape) {
    if (!shape.rank)
        fail("'%s' is a scalar, which has no classes", objective->value_name);
    if (objective->class_axis)
        return normalize_axis(*objective->class_axis, shape.rank);
    int last = shape.rank - 1;
    if (shape.rank <= 2)
        return last;
    int usual = shape.rank == 3 ? last : 1;
    int other = shape.rank == 3 ? 1 : last;
    return !fits_labels(shape, usual, objective->example_labels) &&
                   fits_labels(shape, other, objective->example_labels)
               ? other
               : usual;
}

static Tensor *logits_of(const Objective *objective, const Scope *scope) {
    return find_value(scope, objective->activation->input[0])->tensor;
}

// The classes are what the model's own Softmax chooses between.
static int class_axis_after_softmax(const Objective *objective, const Scope *scope, Dims shape) {
    const Onnx__NodeProto *node = objective->activation;
    Dims own = logits_of(objective, scope)->shape;
    bool joins_axes = opset_of(scope, node) < 13;
    int64_t given = node->n_attribute ? node->attribute[0]->i : joins_axes && own.rank > 1 ? 1 : -1;
    int first = normalize_axis(given, own.rank);
    int axis = dims_equal(own, shape) ? first : class_axis_of(objective, shape);
    require(
        equal(shape.at[axis], joins_axes ? element_count(dims_from(own, first)) : own.at[first]),
        "%s is not over the classes of the output; name its input as --loss KIND:OUTPUT",
        describe_node(node));
    return axis;
}

static Tensor *cross_entropy(Objective *objective, const Scope *scope, Tensor *logits) {
    Dims shape = logits->shape;
    int axis = objective->activation && !objective->class_axis
                   ? class_axis_after_softmax(objective, scope, shape)
                   : class_axis_of(objective, shape);
    Dims places = dims_remove(shape, axis);
    Expr *classes = shape.at[axis];
    objective->graph->training->program.info.class_count = is_constant(classes) ? classes->lo : 0;
    Tensor *labels = labels_of(objective, TYPE_I64, places);
    Expr *ignored = integer(BUNDLE_IGNORED_LABEL);
    Expr *each = load(labels, reduction_over(places));
    require_all(places, either(equal(each, ignored), within(each, classes)),
                format("a label is not one of the %s classes", expr_text(spelled_out(classes))));
    AxisSet row = axis_range(axis, axis + 1, shape.rank);
    Tensor *largest = reduce_axes(OP_MAX, shape, row, element(logits));
    Expr *power = unary(OP_EXP, sub(element(logits), broadcast_element(largest, shape)));
    Tensor *sums = reduce_axes(OP_ADD, shape, row, power);

    Dims i = index_over(places);
    Dims of_row = dims_insert(i, axis, integer(0));
    Expr *label = element(labels);
    Expr *counts = differ(label, ignored);
    Expr *picked = load_if(counts, logits, dims_insert(i, axis, label));
    Expr *term = add(unary(OP_LOG, load(sums, of_row)), sub(load(largest, of_row), picked));
    Tensor *best = reshape(position_of_extreme(OP_MAX, logits, axis, false), places);
    set_results(objective, total_of(places, choose(counts, term, like(term, 0))),
                total_of(places, counts), total_of(places, equal(element(best), label)));

    Dims at = index_over(shape);
    label = load(labels, dims_remove(at, axis));
    Expr *is_right = equal(cast(TYPE_I32, at.at[axis]), cast(TYPE_I32, label));
    Expr *slope = sub(divide(power, broadcast_element(sums, shape)), cast(power->type, is_right));
    return map(shape, choose(differ(label, ignored), slope, like(slope, 0)));
}

static Tensor *elementwise_loss(Objective *objective, Tensor *value) {
    Dims shape = value->shape;
    Tensor *labels = labels_of(objective, TYPE_F32, shape);
    Expr *x = element(value);
    Expr *y = cast(x->type, element(labels));
    Expr *zero = like(x, 0);
    Expr *error = sub(x, y);
    Expr *terms = element_count(shape);
    if (objective->kind == LOSS_MSE) {
        set_results(objective, total_of(shape, mul(error, error)), terms, NULL);
        return map(shape, times(error, 2));
    }
    if (objective->kind == LOSS_L1) {
        set_results(objective, total_of(shape, unary(OP_ABS, error)), terms, NULL);
        return map(shape, sub(cast(x->type, less(zero, error)), cast(x->type, less(error, zero))));
    }
    Expr *each = load(labels, reduction_over(shape));
    require_all(shape, both(at_most(like(each, 0), each), at_most(each, like(each, 1))),
                "a label is not from 0 to 1");
    Expr *rest = unary(OP_LOG1P, unary(OP_EXP, negate(unary(OP_ABS, x))));
    Expr *is_wrong = binary(OP_XOR, less(zero, x), less(like(y, 0.5), y));
    set_results(objective, total_of(shape, add(sub(maximum(x, zero), mul(x, y)), rest)), terms,
                total_of(shape, invert(is_wrong)));
    return map(shape, sub(sigmoid(x), y));
}

// The model's scalar is taken for a mean over the examples.
static Tensor *own_loss(const Objective *objective, Tensor *value) {
    require(equal(element_count(value->shape), integer(1)),
            "--loss output needs one number, but '%s' has the shape %s", objective->value_name,
            dims_text(value->shape));
    Expr *examples = cast(value->type, objective->examples);
    Expr *mean = load(value, dims_filled(value->shape.rank, integer(0)));
    set_results(objective, mul(mean, examples), examples, NULL);
    return map(value->shape, examples);
}

Seed add_loss(Objective *objective, const Scope *scope) {
    Tensor *given = find_value(scope, objective->value_name)->tensor;
    if (!given || !is_float(given->type))
        fail("a loss needs a tensor of floats, and '%s' is %s; name another as --loss KIND:OUTPUT",
             objective->value_name, given ? type_name(given->type) : "a sequence");
    Cursor outside = *cursor();
    *cursor() = (Cursor){outside.region, "loss"};
    PUSH(cursor()->origins, "the loss");
    Tensor *value =
        widened(objective->activation ? reshape(logits_of(objective, scope), given->shape) : given);
    Tensor *seed = objective->kind == LOSS_CROSS_ENTROPY ? cross_entropy(objective, scope, value)
                   : objective->kind == LOSS_OUTPUT      ? own_loss(objective, value)
                                                         : elementwise_loss(objective, value);
    *cursor() = outside;
    return (Seed){value, seed};
}
