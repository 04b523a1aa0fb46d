// Losses of classifiers.
#include "compiler/onnx/ops/common.h"

static Expr *is_counted(const Call *call, Expr *target) {
    if (!find_attribute(call, "ignore_index"))
        return boolean(true);
    return differ(target, integer(int_attribute(call, "ignore_index", 0)));
}

// The class of each sample, which is either ignored or known to exist.
static Tensor *checked_targets(const Call *call, Dims samples, Expr *classes) {
    Tensor *given = input_of_rank(call, 1, samples.rank, samples.rank);
    if (!is_integer(given->type))
        fail("targets must be integers, not %s", type_name(given->type));
    Tensor *targets = map(samples, cast(TYPE_I64, broadcast_element(given, samples)));
    Expr *target = element(targets);
    Expr *is_valid = either(invert(is_counted(call, target)), within(target, classes));
    require_all_eventually(
        samples, substitute_index(is_valid, reduction_over(samples)),
        either(less(integer(0), classes), at_most(element_count(samples), integer(0))),
        "a target is not one of the classes");
    // Until the check is read, the first class stands in for one that does not exist.
    return map(samples, choose(is_valid, target, integer(0)));
}

static Expr *total_of(Dims shape, Expr *term) {
    return element(reduce_axes(OP_ADD, shape, axis_range(0, shape.rank, shape.rank), term));
}

static Tensor *negative_log_likelihood(const Call *call, Tensor *logarithms) {
    enum { MEAN, SUM, NONE };
    int reduction =
        choice_attribute(call, "reduction", (const char *[]){"mean", "sum", "none", NULL});
    Type type = input(call, 0)->type;
    Dims samples = dims_remove(logarithms->shape, 1);
    Expr *classes = logarithms->shape.at[1];
    Expr *target = element(checked_targets(call, samples, classes));
    Expr *counts = is_counted(call, target);
    Expr *weight = cast(logarithms->type, counts);
    if (optional_input(call, 2))
        weight = load_if(counts, widened(reshape(input(call, 2), DIMS(classes))), DIMS(target));
    Expr *picked = load_if(counts, logarithms, dims_insert(index_over(samples), 1, target));
    Expr *loss = mul(negate(picked), weight);
    if (reduction == NONE)
        return map(samples, cast(type, loss));
    Expr *total = total_of(samples, loss);
    return scalar_tensor(
        cast(type, reduction == SUM ? total : divide(total, total_of(samples, weight))));
}

static Tensor *build_likelihood_loss(Call *call) {
    return negative_log_likelihood(call, widened(input_of_rank(call, 0, 2, MAX_RANK)));
}

static Tensor *build_cross_entropy_loss(Call *call) {
    Tensor *scores = input_of_rank(call, 0, 2, MAX_RANK);
    Tensor *logarithms = softmax(widened(scores), axis_range(1, 2, scores->shape.rank), true);
    set_output(call, 1, cast_tensor(scores->type, logarithms));
    return negative_log_likelihood(call, logarithms);
}

const Operator loss_operators[] = {
    {"NegativeLogLikelihoodLoss", build_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", build_cross_entropy_loss},
    {0},
};
