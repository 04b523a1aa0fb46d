// One step of an optimiser. The inputs are a rate, a step count, the tensors to optimise, their
// gradients and their running sums; the outputs are the new tensors and sums.
#include "compiler/onnx/ops/common.h"

enum { MOST_SUMS = 2 };

// One element's share of a step. A rule replaces `x` and `sums`.
typedef struct {
    Expr *rate, *count;
    Expr *x, *gradient;
    Expr *sums[MOST_SUMS];
} Step;

typedef void Rule(const Call *call, Step *step);

static Expr *setting(const Call *call, const Step *step, const char *name, double fallback) {
    return like(step->x, float_attribute(call, name, fallback));
}

static Expr *required_setting(const Call *call, const Step *step, const char *name) {
    required_attribute(call, name);
    return setting(call, step, name, 0);
}

static Expr *complement(Expr *x) {
    return sub(like(x, 1), x);
}

static void descend(Step *step, Expr *rate, Expr *direction) {
    step->x = sub(step->x, mul(rate, direction));
}

static Expr *over_root(const Call *call, const Step *step, Expr *direction, Expr *squares) {
    return divide(direction, add(unary(OP_SQRT, squares), setting(call, step, "epsilon", 1e-6)));
}

static Expr *is_later_step(const Step *step) {
    return less(like(step->count, 0), step->count);
}

static void adagrad(const Call *call, Step *step) {
    Expr *slowing = plus(mul(step->count, setting(call, step, "decay_factor", 0)), 1);
    step->sums[0] = add(step->sums[0], mul(step->gradient, step->gradient));
    descend(step, divide(step->rate, slowing),
            over_root(call, step, step->gradient, step->sums[0]));
}

static Expr *moving_average(Expr *old, Expr *recent, Expr *memory) {
    return add(mul(memory, old), mul(complement(memory), recent));
}

static void adam(const Call *call, Step *step) {
    Expr *alpha = setting(call, step, "alpha", 0.9F);
    Expr *beta = setting(call, step, "beta", 0.999F);
    step->sums[0] = moving_average(step->sums[0], step->gradient, alpha);
    step->sums[1] = moving_average(step->sums[1], mul(step->gradient, step->gradient), beta);
    Expr *correction = divide(unary(OP_SQRT, complement(binary(OP_POW, beta, step->count))),
                              complement(binary(OP_POW, alpha, step->count)));
    descend(step, choose(is_later_step(step), mul(step->rate, correction), step->rate),
            over_root(call, step, step->sums[0], step->sums[1]));
    step->x = mul(step->x, complement(setting(call, step, "norm_coefficient_post", 0)));
}

static void momentum(const Call *call, Step *step) {
    bool looks_ahead =
        choice_attribute(call, "mode", (const char *[]){"standard", "nesterov", NULL});
    Expr *alpha = required_setting(call, step, "alpha");
    Expr *beta = required_setting(call, step, "beta");
    Expr *share = choose(is_later_step(step), beta, like(beta, 1));
    Expr *velocity = add(mul(alpha, step->sums[0]), mul(share, step->gradient));
    step->sums[0] = velocity;
    descend(step, step->rate, looks_ahead ? add(step->gradient, mul(alpha, velocity)) : velocity);
}

static Tensor *optimize(Call *call, Rule *rule, int sum_count) {
    enum { FIRST = 2 };
    int groups = 2 + sum_count;
    int count = (call->inputs.count - FIRST) / groups;
    if (count < 1 || FIRST + count * groups != call->inputs.count)
        fail("after the first %d, the inputs must come in %d equal groups", FIRST, groups);
    for (int i = 0; i < count; i++) {
        Dims shape = NO_DIMS;
        for (int group = 0; group < groups; group++)
            shape = broadcast_shapes(shape, input(call, FIRST + group * count + i)->shape);
        Step step = {.x = broadcast_element(input(call, FIRST + i), shape)};
        step.rate = cast(step.x->type, scalar_input(call, 0, NULL));
        step.count = cast(step.x->type, scalar_input(call, 1, NULL));
        step.gradient = broadcast_element(input(call, FIRST + count + i), shape);
        step.gradient =
            add(step.gradient, mul(step.x, setting(call, &step, "norm_coefficient", 0)));
        for (int sum = 0; sum < sum_count; sum++)
            step.sums[sum] = broadcast_element(input(call, FIRST + (2 + sum) * count + i), shape);
        rule(call, &step);
        set_output(call, i, map(shape, step.x));
        for (int sum = 0; sum < sum_count; sum++)
            set_output(call, (1 + sum) * count + i, map(shape, step.sums[sum]));
    }
    return NULL;
}

static Tensor *build_adagrad(Call *call) {
    return optimize(call, adagrad, 1);
}

static Tensor *build_adam(Call *call) {
    return optimize(call, adam, 2);
}

static Tensor *build_momentum(Call *call) {
    return optimize(call, momentum, 1);
}

const Operator training_operators[] = {
    {"ai.onnx.preview.training.Adagrad", build_adagrad},
    {"ai.onnx.preview.training.Adam", build_adam},
    {"ai.onnx.preview.training.Momentum", build_momentum},
    {0},
};
