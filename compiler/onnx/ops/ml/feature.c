// Operators that prepare features for a classical model.
#include "compiler/onnx/ops/ml/ml.h"

// A table with one value for each feature, or one for all, at `index_over(shape)`.
static Expr *per_feature(Tensor *table, Dims shape) {
    return broadcast_element(static_count(table) == 1 ? reshape(table, NO_DIMS) : table, shape);
}

// Equality, under which a NaN matches a NaN.
static Expr *matches(Expr *a, Expr *b) {
    return either(equal(a, b), both(differ(a, a), differ(b, b)));
}

static Tensor *build_scaler(Call *call) {
    Tensor *x = input(call, 0);
    Type type = x->type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    Reals offsets = floats_attribute(call, "offset");
    Reals scales = floats_attribute(call, "scale");
    Expr *value = cast(type, element(x));
    if (offsets.count)
        value = sub(value, per_feature(real_table(type, offsets), x->shape));
    if (scales.count)
        value = mul(value, per_feature(real_table(type, scales), x->shape));
    return map(x->shape, cast(TYPE_F32, value));
}

static Tensor *build_normalizer(Call *call) {
    enum { LARGEST, L1, L2 };
    static const char *const names[] = {"MAX", "L1", "L2", NULL};
    int kind = choice_attribute(call, "norm", names);
    Tensor *x = cast_tensor(TYPE_F32, input_of_rank(call, 0, 1, 2));
    int rank = x->shape.rank;
    Expr *value = element(x);
    Expr *terms[] = {[LARGEST] = value, [L1] = unary(OP_ABS, value), [L2] = mul(value, value)};
    Tensor *totals = reduce_axes(kind == LARGEST ? OP_MAX : OP_ADD, x->shape,
                                 axis_range(rank - 1, rank, rank), terms[kind]);
    Expr *norm = broadcast_element(totals, x->shape);
    norm = kind == L2 ? unary(OP_SQRT, norm) : norm;
    return map(x->shape, choose(equal(norm, like(norm, 0)), value, divide(value, norm)));
}

static Tensor *build_imputer(Call *call) {
    Tensor *x = input(call, 0);
    bool is_real = is_float(x->type);
    const char *name = is_real ? "imputed_value_floats" : "imputed_value_int64s";
    required_attribute(call, name);
    Tensor *substitutes = is_real ? real_table(x->type, floats_attribute(call, name))
                                  : integer_table(x->type, ints_attribute(call, name));
    Expr *missing = is_real
                        ? number(x->type, float_attribute(call, "replaced_value_float", 0))
                        : cast(x->type, integer(int_attribute(call, "replaced_value_int64", 0)));
    return map(x->shape, choose(matches(element(x), missing), per_feature(substitutes, x->shape),
                                element(x)));
}

static Tensor *build_binarizer(Call *call) {
    Tensor *x = input(call, 0);
    Expr *value = is_float(x->type) ? element(x) : cast(TYPE_F32, element(x));
    return map(x->shape,
               cast(x->type, less(like(value, float_attribute(call, "threshold", 0)), value)));
}

static Tensor *build_array_feature_extractor(Call *call) {
    Tensor *x = input_of_rank(call, 0, 1, MAX_RANK);
    x = x->shape.rank == 1 ? feature_rows(x, x->type) : x;
    int last = x->shape.rank - 1;
    Tensor *indices = checked_indices(input(call, 1), x->shape.at[last]);
    return take_along(x, last, reshape(indices, DIMS(element_count(indices->shape))));
}

// Each input is cut or padded to its declared width.
static Tensor *build_feature_vectorizer(Call *call) {
    Integers widths = ints_attribute(call, "inputdimensions");
    expect_count("inputdimensions", widths.count, MAX(call->inputs.count, 1));
    Tensors parts = {0};
    FOR_EACH (width, widths) {
        Tensor *x = feature_rows(input(call, width_index), TYPE_F32);
        Dims shape = DIMS(x->shape.at[0], as_extent(integer(width), NULL));
        Dims i = index_over(shape);
        PUSH(parts, map(shape, load_if(less(i.at[1], x->shape.at[1]), x, i)));
    }
    return concat(parts, 1);
}

const Operator feature_operators[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", build_array_feature_extractor},
    {"ai.onnx.ml.Binarizer", build_binarizer},
    {"ai.onnx.ml.FeatureVectorizer", build_feature_vectorizer},
    {"ai.onnx.ml.Imputer", build_imputer},
    {"ai.onnx.ml.Normalizer", build_normalizer},
    {"ai.onnx.ml.Scaler", build_scaler},
    {0},
};
