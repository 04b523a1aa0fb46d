// Support vector machines, with their parameters laid out as LIBSVM trains them.
#include "compiler/onnx/ops/ml/ml.h"

#include <inttypes.h>

typedef enum { KERNEL_LINEAR, KERNEL_POLYNOMIAL, KERNEL_RADIAL, KERNEL_SIGMOID } KernelKind;

static Tensor *matrix_attribute(const Call *call, const char *name, int64_t rows) {
    Reals values = floats_attribute(call, name);
    if (rows < 1 || !values.count || values.count % rows)
        fail("the %d values of '%s' do not make %" PRId64 " rows", values.count, name, rows);
    return reshape(real_table(TYPE_F32, values), DIMS(integer(rows), integer(values.count / rows)));
}

static Tensor *vector_attribute(const Call *call, const char *name, int64_t count) {
    Reals values = floats_attribute(call, name);
    expect_count(name, values.count, count);
    return real_table(TYPE_F32, values);
}

// Expanding this into a matrix product would cancel badly where the features are large.
static Tensor *squared_distances(Tensor *x, Tensor *columns) {
    Dims shape = DIMS(x->shape.at[0], columns->shape.at[1]);
    Dims features = DIMS(same_extent(x->shape.at[1], columns->shape.at[0],
                                     "the input's and the model's numbers of features"));
    Dims i = index_over(shape);
    Expr *k = reduction_over(features).at[0];
    Expr *gap = sub(load(x, DIMS(i.at[0], k)), load(columns, DIMS(k, i.at[1])));
    return reduce(OP_ADD, shape, features, mul(gap, gap));
}

// The kernel of each sample with each support vector.
static Tensor *similarities(const Call *call, Tensor *x, int64_t vectors) {
    static const char *const names[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    KernelKind kind = (KernelKind)choice_attribute(call, "kernel_type", names);
    Tensor *columns = move_axis(matrix_attribute(call, "support_vectors", vectors), 0, 1);
    Tensor *raw = kind == KERNEL_RADIAL ? squared_distances(x, columns) : matmul(x, columns);
    if (kind == KERNEL_LINEAR)
        return raw;
    Reals parameters = floats_attribute(call, "kernel_params"); // gamma, offset and degree
    expect_count("kernel_params", parameters.count, 3);
    Expr *scaled = mul(element(raw), number(TYPE_F32, parameters.at[0]));
    if (kind == KERNEL_RADIAL)
        return map(raw->shape, unary(OP_EXP, negate(scaled)));
    Expr *shifted = add(scaled, number(TYPE_F32, parameters.at[1]));
    return map(raw->shape, kind == KERNEL_SIGMOID
                               ? unary(OP_TANH, shifted)
                               : binary(OP_POW, shifted, number(TYPE_F32, parameters.at[2])));
}

static Tensor *weighted_sums(const Call *call, Tensor *x, int outputs) {
    Tensor *sums = matmul(x, move_axis(matrix_attribute(call, "coefficients", outputs), 0, 1));
    Tensor *biases = real_table(TYPE_F32, floats_attribute(call, "rho"));
    return map(sums->shape, add(element(sums), broadcast_element(biases, sums->shape)));
}

static Tensor *build_svm_regressor(Call *call) {
    Tensor *x = feature_rows(input(call, 0), TYPE_F32);
    int64_t vectors = int_attribute(call, "n_supports", 0);
    Tensor *y = weighted_sums(call, vectors ? similarities(call, x, vectors) : x, 1);
    if (int_attribute(call, "one_class", 0))
        y = map(y->shape, choose(less(number(TYPE_F32, 0), element(y)), number(TYPE_F32, 1),
                                 number(TYPE_F32, -1)));
    return post_transform(post_transform_attribute(call), y);
}

// Element [sample, class, r] is what the class's support vectors say against its r-th rival.
static Tensor *class_sums(const Call *call, Tensor *x, Integers sizes) {
    Integers starts = {0};
    int64_t vectors = 0;
    int64_t largest = 0;
    FOR_EACH (size, sizes) {
        if (size < 0)
            fail("a class has a negative number of support vectors");
        PUSH(starts, vectors);
        vectors = checked_add(vectors, size);
        largest = MAX(largest, size);
    }
    Tensor *kernels = similarities(call, x, vectors);
    Tensor *weights = matrix_attribute(call, "coefficients", sizes.count - 1);
    same_extent(weights->shape.at[1], integer(vectors), "the numbers of coefficients and vectors");
    Dims shape = DIMS(x->shape.at[0], integer(sizes.count), integer(sizes.count - 1));
    Dims i = index_over(shape);
    Expr *member = reduction_over(DIMS(integer(largest))).at[0];
    Expr *exists = less(member, load(integer_table(TYPE_I64, sizes), DIMS(i.at[1])));
    Expr *vector = add(load(integer_table(TYPE_I64, starts), DIMS(i.at[1])), member);
    return reduce(OP_ADD, shape, DIMS(integer(largest)),
                  mul(load_if(exists, kernels, DIMS(i.at[0], vector)),
                      load_if(exists, weights, DIMS(i.at[2], vector))));
}

// One column for each pair of classes, which is positive where the first wins.
static Tensor *pair_decisions(const Call *call, Tensor *sums, int classes) {
    Integers firsts = {0};
    Integers seconds = {0};
    Tensor *biases = vector_attribute(call, "rho", (int64_t)classes * (classes - 1) / 2);
    for (int a = 0; a < classes; a++) {
        for (int b = a + 1; b < classes; b++) {
            PUSH(firsts, a);
            PUSH(seconds, b);
        }
    }
    Dims shape = DIMS(sums->shape.at[0], biases->shape.at[0]);
    Expr *sample = index_over(shape).at[0];
    Expr *first = element_along(integer_table(TYPE_I64, firsts), shape, 1);
    Expr *second = element_along(integer_table(TYPE_I64, seconds), shape, 1);
    return map(shape, add(add(load(sums, DIMS(sample, first, plus(second, -1))),
                              load(sums, DIMS(sample, second, first))),
                          element_along(biases, shape, 1)));
}

// From the first class's share of each pair to [sample, a, b]: the share of `a` against `b`.
static Tensor *shares_by_class(Tensor *pair_shares, int classes) {
    Dims shape = DIMS(pair_shares->shape.at[0], integer(classes), integer(classes));
    Dims i = index_over(shape);
    Expr *first = minimum(i.at[1], i.at[2]);
    Expr *earlier = divide(mul(first, sub(integer(2 * (int64_t)classes - 3), first)), integer(2));
    Expr *pair = add(earlier, plus(maximum(i.at[1], i.at[2]), -1));
    Expr *share = load_if(differ(i.at[1], i.at[2]), pair_shares, DIMS(i.at[0], pair));
    return map(shape, choose(less(i.at[2], i.at[1]), sub(like(share, 1), share), share));
}

static Tensor *sum_last_axis(Dims shape, Expr *term) {
    return take_index(reduce_axes(OP_ADD, shape, axis_range(2, 3, 3), term), 2, integer(0));
}

// Platt's scaling of each decision to a probability.
static Tensor *pair_probabilities(const Call *call, Tensor *decisions) {
    Dims shape = decisions->shape;
    Expr *slope = element_along(vector_attribute(call, "prob_a", shape.at[1]->lo), shape, 1);
    Expr *offset = element_along(vector_attribute(call, "prob_b", shape.at[1]->lo), shape, 1);
    Expr *p = sigmoid(negate(add(mul(element(decisions), slope), offset)));
    return map(shape, clamp(p, like(p, 1e-7), like(p, 1 - 1e-7)));
}

// Wu, Lin and Weng's second method of coupling pairs: the p that sums to 1 and minimises p'Qp.
typedef struct {
    Code *code;
    Expr *sample, *classes;
    Tensor *q, *p, *slopes; // the slopes are Qp
    Expr *level;            // p'Qp, which every slope equals at the minimum
} Coupling;

static Tensor *coupling_matrix(Tensor *shares) {
    Dims i = index_over(shares->shape);
    Expr *loss = load(shares, DIMS(i.at[0], i.at[2], i.at[1]));
    Tensor *diagonal = sum_last_axis(shares->shape, mul(loss, loss));
    return map(shares->shape, choose(equal(i.at[1], i.at[2]), load(diagonal, dims_slice(i, 0, 2)),
                                     negate(mul(loss, element(shares)))));
}

// Computes the slopes and the level afresh, and sets `error` to their largest difference.
static void measure(const Coupling *c, Expr *error) {
    Expr *zero = number(TYPE_F32, 0);
    assign(c->code, c->level, zero);
    Expr *a = begin_for(c->code, "a", integer(0), c->classes);
    Expr *slope = mutable(c->code, "slope", zero);
    Expr *b = begin_for(c->code, "b", integer(0), c->classes);
    assign(c->code, slope,
           add(slope, mul(load(c->q, DIMS(c->sample, a, b)), load(c->p, DIMS(c->sample, b)))));
    end(c->code);
    store(c->code, c->slopes, DIMS(c->sample, a), slope);
    assign(c->code, c->level, add(c->level, mul(load(c->p, DIMS(c->sample, a)), slope)));
    end(c->code);

    assign(c->code, error, zero);
    a = begin_for(c->code, "a", integer(0), c->classes);
    Expr *gap = sub(load(c->slopes, DIMS(c->sample, a)), c->level);
    assign(c->code, error, maximum(error, unary(OP_ABS, gap)));
    end(c->code);
}

// Moves each probability in turn to its best value, and brings the sum back to 1.
static void improve(const Coupling *c) {
    Expr *a = begin_for(c->code, "a", integer(0), c->classes);
    Expr *slope = load(c->slopes, DIMS(c->sample, a));
    Expr *curvature = load(c->q, DIMS(c->sample, a, a));
    Expr *step = let(c->code, "step", divide(sub(c->level, slope), curvature));
    Expr *total = add(step, like(step, 1));
    Expr *rise = mul(step, add(mul(step, curvature), add(slope, slope)));
    assign(c->code, c->level, divide(add(c->level, rise), mul(total, total)));
    store(c->code, c->p, DIMS(c->sample, a), add(load(c->p, DIMS(c->sample, a)), step));
    Expr *b = begin_for(c->code, "b", integer(0), c->classes);
    Dims at = DIMS(c->sample, b);
    Expr *change = mul(step, load(c->q, DIMS(c->sample, a, b)));
    store(c->code, c->slopes, at, divide(add(load(c->slopes, at), change), total));
    store(c->code, c->p, at, divide(load(c->p, at), total));
    end(c->code);
    end(c->code);
}

// It stops early, where LIBSVM does, since that shows in the third digit.
static Tensor *class_probabilities(Tensor *shares, int classes) {
    enum { MOST_ROUNDS = 100 };
    Dims shape = dims_slice(shares->shape, 0, 2);
    Tensor *q = coupling_matrix(shares);
    Program *program = begin_program(DIMS(shape.at[0]));
    Coupling c = {&program->code, index_over(shape).at[0], shape.at[1], q};
    c.p = program_result_from(program, map(shape, number(TYPE_F32, 1.0 / classes)));
    c.slopes = program_result(program, TYPE_F32, shape);
    c.level = mutable(c.code, "level", number(TYPE_F32, 0));
    Expr *error = mutable(c.code, "error", number(TYPE_F32, 0));
    Expr *rounds = mutable(c.code, "rounds", integer(0));
    measure(&c, error);
    begin_while(c.code, both(at_most(like(error, 0.005 / classes), error),
                             less(rounds, integer(MOST_ROUNDS))));
    improve(&c);
    measure(&c, error);
    assign(c.code, rounds, plus(rounds, 1));
    end(c.code);
    end_program(program);
    return c.p;
}

// Each pair of classes holds a vote. The scores are probabilities, if the model was calibrated.
static Tensor *build_svm_classifier(Call *call) {
    Tensor *x = feature_rows(input(call, 0), TYPE_F32);
    Classes classes = read_classes(call, "classlabels_ints");
    Integers sizes = ints_attribute(call, "vectors_per_class");
    if (!sizes.count) {
        Tensor *scores = weighted_sums(call, x, classes.count);
        set_prediction(call, classes, scores, scores);
        return NULL;
    }
    expect_count("vectors_per_class", sizes.count, classes.count);
    Tensor *scores = pair_decisions(call, class_sums(call, x, sizes), classes.count);
    Expr *wins = cast(TYPE_I32, less(number(TYPE_F32, 0), element(scores)));
    Tensor *votes = shares_by_class(map(scores->shape, wins), classes.count);
    if (floats_attribute(call, "prob_a").count)
        scores = class_probabilities(
            shares_by_class(pair_probabilities(call, scores), classes.count), classes.count);
    else if (classes.count == 2)
        scores = scores_of_both_classes(scores, 0);
    set_prediction(call, classes, sum_last_axis(votes->shape, element(votes)), scores);
    return NULL;
}

const Operator svm_operators[] = {
    {"ai.onnx.ml.SVMClassifier", build_svm_classifier, .note = NAMED_CLASSES_NOTE},
    {"ai.onnx.ml.SVMRegressor", build_svm_regressor},
    {0},
};
