// The parts that classical models share, and the simplest of them: the linear ones.
#include "compiler/onnx/ops/ml/ml.h"

#include <inttypes.h>
#include <math.h>

Reals reals_of(Tensor *literal) {
    Reals values = {0};
    for (int64_t i = 0; literal && i < static_count(literal); i++) {
        Scalar value = scalar_read(literal->type, literal->data, i);
        PUSH(values, scalar_cast(TYPE_F64, literal->type, value).real);
    }
    return values;
}

Reals reals_attribute(const Call *call, const char *name) {
    Tensor *tensor = tensor_attribute(call, format("%s_as_tensor", name));
    return tensor ? reals_of(tensor) : floats_attribute(call, name);
}

void expect_count(const char *name, int count, int64_t needed) {
    if (count != needed)
        fail("the attribute '%s' has %d values, but needs %" PRId64, name, count, needed);
}

Tensor *feature_rows(Tensor *x, Type type) {
    int sample_axes = x->shape.rank > 1;
    return cast_tensor(type, reshape(x, DIMS(element_count(dims_slice(x->shape, 0, sample_axes)),
                                             element_count(dims_from(x->shape, sample_axes)))));
}

PostTransform post_transform_attribute(const Call *call) {
    static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                        "SOFTMAX_ZERO", "PROBIT",  NULL};
    return (PostTransform)choice_attribute(call, "post_transform", names);
}

// Scores of zero stay so, and take no share.
static Tensor *softmax_of_nonzero(Tensor *scores) {
    Expr *score = element(scores);
    Expr *is_zero = at_most(unary(OP_ABS, score), like(score, 1e-7));
    Tensor *others = map(scores->shape, choose(is_zero, lowest(score->type), score));
    Tensor *shares = softmax(others, axis_range(1, 2, 2), false);
    return map(scores->shape, choose(is_zero, like(score, 0), element(shares)));
}

// By Winitzki's approximation of the inverse error function, which ONNX's reference prescribes.
static Expr *probit(Expr *p) {
    const double a = 0.147;
    Expr *one = like(p, 1);
    Expr *x = sub(add(p, p), one);
    Expr *logarithm = unary(OP_LOG, mul(sub(one, x), add(one, x)));
    Expr *middle = add(like(p, 2 / (M_PI * a)), mul(logarithm, like(p, 0.5)));
    Expr *root = unary(OP_SQRT, sub(mul(middle, middle), divide(logarithm, like(p, a))));
    return mul(unary(OP_SQRT, sub(root, middle)),
               choose(less(x, like(p, 0)), like(p, -M_SQRT2), like(p, M_SQRT2)));
}

Tensor *post_transform(PostTransform kind, Tensor *scores) {
    switch (kind) {
    case POST_SOFTMAX: return softmax(scores, axis_range(1, 2, 2), false);
    case POST_LOGISTIC: return map(scores->shape, sigmoid(element(scores)));
    case POST_SOFTMAX_ZERO: return softmax_of_nonzero(scores);
    case POST_PROBIT: return map(scores->shape, probit(element(scores)));
    default: return scores;
    }
}

Classes read_classes(const Call *call, const char *numbers_attribute) {
    Classes classes = {.numbers = ints_attribute(call, numbers_attribute),
                       .names = strings_attribute(call, "classlabels_strings")};
    if (!classes.numbers.count == !classes.names.count)
        fail("exactly one of '%s' and 'classlabels_strings' must be given", numbers_attribute);
    classes.count = classes.numbers.count + classes.names.count;
    return classes;
}

Tensor *scores_of_both_classes(Tensor *column, double total) {
    Dims shape = DIMS(column->shape.at[0], integer(2));
    Expr *score = broadcast_element(column, shape);
    return map(shape, choose(equal(index_over(shape).at[1], integer(0)),
                             sub(like(score, total), score), score));
}

void set_prediction(Call *call, Classes classes, Tensor *merit, Tensor *scores) {
    same_extent(merit->shape.at[1], integer(classes.count), "the numbers of scores and of classes");
    Tensor *best = take_index(position_of_extreme(OP_MAX, merit, 1, false), 1, integer(0));
    if (classes.numbers.count)
        best =
            map(best->shape, load(integer_table(TYPE_I64, classes.numbers), DIMS(element(best))));
    Value *label = tensor_value(best);
    label->labels = classes.names;
    set_output_value(call, 0, label);
    set_output(call, 1,
               cast_tensor(TYPE_F32, post_transform(post_transform_attribute(call), scores)));
}

static Tensor *linear_scores(const Call *call, int64_t targets) {
    Reals coefficients = floats_attribute(call, "coefficients");
    Reals intercepts = floats_attribute(call, "intercepts");
    if (targets < 1 || !coefficients.count || coefficients.count % targets)
        fail("%d coefficients cannot be shared among %" PRId64 " scores", coefficients.count,
             targets);
    Tensor *weights = reshape(real_table(TYPE_F32, coefficients),
                              DIMS(integer(targets), integer(coefficients.count / targets)));
    Tensor *sums = matmul(feature_rows(input(call, 0), TYPE_F32), move_axis(weights, 0, 1));
    if (!intercepts.count)
        return sums;
    expect_count("intercepts", intercepts.count, targets);
    return map(sums->shape,
               add(element(sums), element_along(real_table(TYPE_F32, intercepts), sums->shape, 1)));
}

static Tensor *build_linear_regressor(Call *call) {
    return post_transform(post_transform_attribute(call),
                          linear_scores(call, int_attribute(call, "targets", 1)));
}

static Tensor *build_linear_classifier(Call *call) {
    Classes classes = read_classes(call, "classlabels_ints");
    int intercepts = floats_attribute(call, "intercepts").count;
    Tensor *scores = linear_scores(call, intercepts ? intercepts : classes.count);
    if (classes.count == 2 && intercepts == 1)
        scores = scores_of_both_classes(scores, 0);
    set_prediction(call, classes, scores, scores);
    return NULL;
}

static Tensor *build_zip_map(Call *call) {
    Classes classes = read_classes(call, "classlabels_int64s");
    Tensor *scores = input_of_rank(call, 0, 1, 2);
    if (!is_float(scores->type))
        fail("the scores must be floats, not %s", type_name(scores->type));
    same_extent(scores->shape.at[scores->shape.rank - 1], integer(classes.count),
                "the numbers of scores and of labels");
    Value *labelled = tensor_value(scores);
    labelled->labels = classes.names;
    FOR_EACH (class_number, classes.numbers)
        PUSH(labelled->labels, format("%" PRId64, class_number));
    set_output_value(call, 0, labelled);
    return NULL;
}

const Operator ml_operators[] = {
    {"ai.onnx.ml.LinearClassifier", build_linear_classifier, .note = NAMED_CLASSES_NOTE},
    {"ai.onnx.ml.LinearRegressor", build_linear_regressor},
    {"ai.onnx.ml.ZipMap", build_zip_map, .note = "gives its tensor, with a table of labels"},
    {0},
};
