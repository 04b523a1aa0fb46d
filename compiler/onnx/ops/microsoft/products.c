// Convolutions and matrix products, with the transposes and activations that are fused into them.
#include "compiler/onnx/ops/microsoft/microsoft.h"

enum { MOST_PARAMETERS = 2 };

// A standard operator, with the attributes that a fused node gives it in this order.
typedef struct {
    const char *name;
    const char *parameters[MOST_PARAMETERS];
} Activation;

static const Activation activations[] = {
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Relu"},
    {"ScaledTanh", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
};

static const Activation *find_activation(const char *name) {
    for (int i = 0; i < COUNT_OF(activations); i++)
        if (same_text(activations[i].name, name))
            return &activations[i];
    unsupported("the activation '%s' is not supported; leave it as a node of its own", name);
}

// A convolution lists the parameters in one attribute. A product has an attribute for each.
static Tensor *activated(const Call *call, Tensor *x, bool lists_parameters) {
    const char *name = string_attribute(call, "activation", "");
    if (!*name)
        return x;
    const Activation *activation = find_activation(name);
    Reals listed = lists_parameters ? floats_attribute(call, "activation_params") : (Reals){0};
    Setting settings[MOST_PARAMETERS + 1] = {0};
    Setting *next = settings;
    for (int i = 0; i < MOST_PARAMETERS && activation->parameters[i]; i++) {
        const char *parameter = activation->parameters[i];
        const char *attribute = format("activation_%s", parameter);
        if (lists_parameters && i >= listed.count)
            fail("'activation_params' lacks the '%s' of %s", parameter, name);
        if (lists_parameters)
            *next++ = (Setting){parameter, listed.at[i]};
        else if (find_attribute(call, attribute))
            *next++ = (Setting){parameter, float_attribute(call, attribute, 0)};
    }
    enum { CLIP_HAS_ATTRIBUTES = 10 };
    return apply_with(call, name, CLIP_HAS_ATTRIBUTES, OPERANDS(x), settings);
}

static Tensor *build_fused_conv(Call *call) {
    Tensor *x = float_input(call, 0, 3, MAX_RANK);
    Tensor *y =
        apply_operator(call, "Conv", 11, OPERANDS(x, input(call, 1), optional_input(call, 2)));
    return cast_tensor(x->type, activated(call, plus_input(call, 3, y), true));
}

// The weights too have their input channels last, whatever the schema says.
static Tensor *build_channels_last_conv(Call *call) {
    int last = float_input(call, 0, 3, MAX_RANK)->shape.rank - 1;
    Tensor *x = move_axis(input(call, 0), last, 1);
    Tensor *weights = move_axis(input_of_rank(call, 1, last + 1, last + 1), last, 1);
    return move_axis(
        apply_operator(call, "Conv", 11, OPERANDS(x, weights, optional_input(call, 2))), 1, last);
}

static Tensor *build_fused_gemm(Call *call) {
    Tensors operands =
        OPERANDS(float_input(call, 0, 2, 2), input(call, 1), optional_input(call, 2));
    return activated(call, apply_operator(call, "Gemm", 13, operands), false);
}

// With a transposed batch, the rows come first: [rows, batch..., columns].
static Tensor *matmul_operand(const Call *call, int position, char letter) {
    Tensor *x = input(call, position);
    int rank = x->shape.rank;
    if (int_attribute(call, format("transBatch%c", letter), 0))
        x = move_axis(input_of_rank(call, position, 3, MAX_RANK), 0, rank - 2);
    bool transposes = int_attribute(call, format("trans%c", letter), 0);
    return rank > 1 && transposes ? move_axis(x, rank - 1, rank - 2) : x;
}

static Tensor *build_fused_matmul(Call *call) {
    Tensor *a = matmul_operand(call, 0, 'A');
    Tensor *product = matmul(a, matmul_operand(call, 1, 'B'));
    Expr *value = mul(element(product), number(product->type, float_attribute(call, "alpha", 1)));
    return map(product->shape, cast(a->type, value));
}

static Tensor *build_matmul_gelu(Call *call) {
    Tensor *x = float_input(call, 0, 1, MAX_RANK);
    Tensor *sums = plus_input(call, 2, matmul(x, input(call, 1)));
    return map(sums->shape, cast(x->type, gelu(element(sums), true)));
}

static Tensor *build_integer_matmul(Call *call) {
    Tensor *a = cast_tensor(TYPE_I32, input(call, 0));
    return matmul(a, cast_tensor(TYPE_I32, input(call, 1)));
}

// The distance from each row of one matrix to each row of the other.
static Tensor *build_distances(Call *call) {
    bool takes_root =
        choice_attribute(call, "metric", (const char *[]){"sqeuclidean", "euclidean", NULL});
    Tensor *a = widened(float_input(call, 0, 2, 2));
    Tensor *b = cast_tensor(a->type, input_of_rank(call, 1, 2, 2));
    Dims shape = DIMS(a->shape.at[0], b->shape.at[0]);
    Dims depth = DIMS(same_extent(a->shape.at[1], b->shape.at[1], "the lengths of the rows"));
    Dims i = index_over(shape);
    Expr *k = reduction_over(depth).at[0];
    // Vectors run across the rows of `b`, so that each serves several rows of `a`.
    Tensor *columns = move_axis(b, 0, 1);
    columns->layout.is_fixed = true;
    Expr *gap = sub(load(columns, DIMS(k, i.at[1])), load(a, DIMS(i.at[0], k)));
    Expr *sum = element(reduce(OP_ADD, shape, depth, mul(gap, gap)));
    return map(shape, cast(input(call, 0)->type, takes_root ? unary(OP_SQRT, sum) : sum));
}

const Operator fused_product_operators[] = {
    {"com.microsoft.CDist", build_distances},
    {"com.microsoft.FusedConv", build_fused_conv},
    {"com.microsoft.FusedGemm", build_fused_gemm},
    {"com.microsoft.FusedMatMul", build_fused_matmul},
    {"com.microsoft.GemmFastGelu", build_matmul_gelu},
    {"com.microsoft.MatMulInteger16", build_integer_matmul},
    {"com.microsoft.NhwcConv", build_channels_last_conv},
    {"com.microsoft.TransposeMatMul", build_fused_matmul},
    {0},
};
