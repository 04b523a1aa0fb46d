// The experimental operators that ONNX dropped at opset 10. Converters from Caffe, Core ML and
// Keras wrote them, so old models of the zoo have them, and ONNX Runtime still runs most.
#include "compiler/onnx/ops/common.h"

static Expr *parameter(const Call *call, const Expr *x, const char *name, double fallback) {
    if (!is_float(x->type))
        fail("the input must be floats, not %s", type_name(x->type));
    return like(x, float_attribute(call, name, fallback));
}

static Expr *required_parameter(const Call *call, const Expr *x, const char *name) {
    required_attribute(call, name);
    return parameter(call, x, name, 0);
}

static Expr *affine(const Call *call, Expr **x) {
    return add(mul(x[0], parameter(call, x[0], "alpha", 1)), parameter(call, x[0], "beta", 0));
}

static Expr *scale(const Call *call, Expr **x) {
    return mul(x[0], parameter(call, x[0], "scale", 1));
}

static Expr *scaled_tanh(const Call *call, Expr **x) {
    Expr *inner = mul(x[0], required_parameter(call, x[0], "beta"));
    return mul(unary(OP_TANH, inner), required_parameter(call, x[0], "alpha"));
}

static Expr *parametric_softplus(const Call *call, Expr **x) {
    Expr *inner = mul(x[0], required_parameter(call, x[0], "beta"));
    return mul(softplus(inner), required_parameter(call, x[0], "alpha"));
}

static Tensor *build_image_scaler(Call *call) {
    Tensor *x = input_of_rank(call, 0, 4, 4);
    Expr *pixel = element(x);
    Expr *value = scale(call, &pixel);
    Reals biases = floats_attribute(call, "bias");
    if (!biases.count)
        return map(x->shape, value);
    same_extent(x->shape.at[1], integer(biases.count), "the numbers of channels and of biases");
    return map(x->shape, add(value, element_along(real_table(x->type, biases), x->shape, 1)));
}

// 'border' is the left, top, right and bottom margins. 'scale', a height and a width, overrides the
// last two.
static Tensor *build_crop(Call *call) {
    Tensor *x = input_of_rank(call, 0, 4, 4);
    Integers border = ints_attribute(call, "border");
    Integers sizes = ints_attribute(call, "scale");
    if (border.count != 4 || (sizes.count && sizes.count != 2))
        fail("'border' needs 4 values, and 'scale' 2 or none");
    FOR_EACH (margin, border)
        if (margin < 0 || margin > MAX_EXTENT)
            fail("'border' must be between 0 and %d", MAX_EXTENT);
    for (int axis = 0; axis < 2; axis++) {
        Expr *start = integer(border.at[1 - axis]);
        Expr *room = sub(x->shape.at[2 + axis], start);
        Expr *extent = sizes.count ? integer(sizes.at[axis]) : plus(room, -border.at[3 - axis]);
        require(at_most(extent, room), "the crop reaches outside the image");
        x = slice_axis(x, 2 + axis, start, as_extent(extent, NULL));
    }
    return x;
}

// That of the attribute, or of the input, or the one that the input lists; then any extra axes.
static Dims filled_shape(const Call *call) {
    bool lists_sizes = flag_attribute(call, "input_as_shape", false);
    Dims shape = !optional_input(call, 0) ? NO_DIMS
                 : lists_sizes            ? extents_input(call, 0)
                                          : input(call, 0)->shape;
    Integers sizes = ints_attribute(call, optional_input(call, 0) ? "extra_shape" : "shape");
    FOR_EACH (size, sizes)
        dims_push(&shape, as_extent(integer(size), NULL));
    return shape;
}

static Tensor *build_constant_fill(Call *call) {
    Expr *value = number(TYPE_F64, float_attribute(call, "value", 0));
    return map(filled_shape(call), cast(type_attribute(call, "dtype", TYPE_F32), value));
}

static Tensor *build_given_tensor_fill(Call *call) {
    return reshape(real_table(TYPE_F32, floats_attribute(call, "values")), filled_shape(call));
}

const Operator experimental_operators[] = {
    {"Affine", elementwise, .formula = affine},
    {"ConstantFill", build_constant_fill},
    {"Crop", build_crop},
    {"GivenTensorFill", build_given_tensor_fill},
    {"ImageScaler", build_image_scaler},
    {"ParametricSoftplus", elementwise, .formula = parametric_softplus},
    {"Scale", elementwise, .formula = scale},
    {"ScaledTanh", elementwise, .formula = scaled_tanh},
    {0},
};
