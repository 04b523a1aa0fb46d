// To take in a new version of an operator, read what the specification changed, change the
// builder, and only then edit its row. tests/conformance/test_schemas.py finds the rows that lag.
#include "compiler/onnx/lower/signature.h"

#include "compiler/support/table.h"
#include "compiler/support/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

const Domain known_domains[] = {
    {"", NEWEST_OPSET},     {"ai.onnx.ml", 5},
    {"ai.onnx.preview", 1}, {"ai.onnx.preview.training", 1},
    {"com.microsoft", 1},   {0},
};

static const Signature signatures[] = {
    {"Abs", 13, "1"},
    {"Acos", 22, "1"},
    {"Acosh", 22, "1"},
    {"Add", 14, "2", "axis<7 broadcast<7"},
    {"AffineGrid", 20, "2", "align_corners"},
    {"And", 7, "2", "axis<7 broadcast<7"},
    {"ArgMax", 13, "1", "axis keepdims select_last_index@12"},
    {"ArgMin", 13, "1", "axis keepdims select_last_index@12"},
    {"Asin", 22, "1"},
    {"Asinh", 22, "1"},
    {"Atan", 22, "1"},
    {"Atanh", 22, "1"},
    {"Attention", 25, "6 7@24",
     "is_causal kv_num_heads left_window_size@25 q_num_heads qk_matmul_output_mode "
     "right_window_size@25 scale softcap softmax_precision"},
    {"AveragePool", 22, "1",
     "auto_pad ceil_mode@10 count_include_pad@7 dilations@19 kernel_shape pads strides"},
    {"BatchNormalization", 15, "5", "epsilon is_test<7 momentum spatial<9 training_mode@14"},
    {"Bernoulli", 22, "1", "dtype seed"},
    {"BitCast", 26, "1", "to"},
    {"BitShift", 28, "2", "direction"},
    {"BitwiseAnd", 18, "2"},
    {"BitwiseNot", 18, "1"},
    {"BitwiseOr", 18, "2"},
    {"BitwiseXor", 18, "2"},
    {"BlackmanWindow", 17, "1", "output_datatype periodic"},
    {"Cast", 28, "1", "round_mode@24 saturate@19 to"},
    {"CastLike", 25, "2", "round_mode@24 saturate@19"},
    {"CausalConvWithState", 29, "4", "activation dilation@29"},
    {"Ceil", 13, "1"},
    {"Celu", 28, "1", "alpha"},
    {"CenterCropPad", 18, "2", "axes"},
    {"Clip", 13, "1 3@11", "max<11 min<11"},
    {"Col2Im", 18, "3", "dilations pads strides"},
    {"Compress", 28, "2", "axis"},
    {"Concat", 13, "*", "axis"},
    {"ConcatFromSequence", 11, "1", "axis new_axis"},
    {"Constant", 25, "0",
     "sparse_value@11 value value_float@12 value_floats@12 value_int@12 value_ints@12 "
     "value_string@12 value_strings@12"},
    {"ConstantOfShape", 25, "1", "value"},
    {"Conv", 22, "3", "auto_pad dilations group kernel_shape pads strides"},
    {"ConvInteger", 10, "4", "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", 22, "3",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"Cos", 22, "1"},
    {"Cosh", 22, "1"},
    {"CumProd", 26, "2", "exclusive reverse"},
    {"CumSum", 14, "2", "exclusive reverse"},
    {"DFT", 20, "2 3@20", "axis<20 inverse onesided"},
    {"DeformConv", 22, "5", "dilations group kernel_shape offset_group pads strides"},
    {"DepthToSpace", 28, "1", "blocksize mode@11"},
    {"DequantizeLinear", 28, "3", "axis@13 block_size@21 output_dtype@23"},
    {"DequantizePacked", 29, "1", "format output_dtype shape"},
    {"Det", 22, "1"},
    {"Div", 14, "2", "axis<7 broadcast<7"},
    {"Dropout", 22, "1 3@12", "is_test<7 ratio<12 seed@12"},
    {"DynamicQuantizeLinear", 11, "1"},
    {"Einsum", 28, "*", "equation"},
    {"Elu", 22, "1", "alpha"},
    {"Equal", 19, "2", "axis<7 broadcast<7"},
    {"Erf", 13, "1"},
    {"Exp", 13, "1"},
    {"Expand", 13, "2"},
    {"Expm1", 29, "1"},
    {"EyeLike", 22, "1", "dtype k"},
    {"Flatten", 25, "1", "axis"},
    {"Floor", 13, "1"},
    {"GRU", 22, "6",
     "activation_alpha activation_beta activations clip direction hidden_size layout@14 "
     "linear_before_reset@3 output_sequence<7"},
    {"Gather", 13, "2", "axis"},
    {"GatherElements", 13, "2", "axis"},
    {"GatherND", 29, "2", "batch_dims@12"},
    {"GeGLU", 29, "2", "approximate"},
    {"Gelu", 20, "1", "approximate"},
    {"Gemm", 29, "3", "alpha beta broadcast<7 transA transB"},
    {"GlobalAveragePool", 22, "1"},
    {"GlobalLpPool", 22, "1", "p"},
    {"GlobalMaxPool", 22, "1"},
    {"Greater", 13, "2", "axis<7 broadcast<7"},
    {"GreaterOrEqual", 16, "2"},
    {"GridSample", 22, "2", "align_corners mode padding_mode"},
    {"GroupNormalization", 21, "3", "epsilon num_groups stash_type@21"},
    {"GroupedMatMul", 29, "4", "transB"},
    {"HammingWindow", 29, "1", "alpha@29 beta@29 output_datatype periodic"},
    {"HannWindow", 17, "1", "output_datatype periodic"},
    {"HardSigmoid", 22, "1", "alpha beta"},
    {"HardSwish", 22, "1"},
    {"Hardmax", 13, "1", "axis"},
    {"Identity", 25, "1"},
    {"If", 25, "1", "else_branch then_branch"},
    {"InstanceNormalization", 22, "3", "epsilon"},
    {"IsInf", 20, "1", "detect_negative detect_positive"},
    {"IsNaN", 20, "1"},
    {"LRN", 13, "1", "alpha beta bias size"},
    {"LSTM", 22, "8",
     "activation_alpha activation_beta activations clip direction hidden_size input_forget "
     "layout@14 output_sequence<7"},
    {"LayerNormalization", 17, "3", "axis epsilon stash_type"},
    {"LeakyRelu", 16, "1", "alpha"},
    {"Less", 13, "2", "axis<7 broadcast<7"},
    {"LessOrEqual", 16, "2"},
    {"LinearAttention", 29, "6",
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads@29"},
    {"Log", 13, "1"},
    {"Log1p", 29, "1"},
    {"LogCumSumExp", 29, "1", "axis"},
    {"LogSoftmax", 13, "1", "axis"},
    {"Loop", 25, "*", "body"},
    {"LpNormalization", 22, "1", "axis p"},
    {"LpPool", 22, "1", "auto_pad ceil_mode@18 dilations@18 kernel_shape p pads strides"},
    {"MatMul", 13, "2"},
    {"MatMulInteger", 10, "4"},
    {"Max", 13, "*"},
    {"MaxPool", 22, "1",
     "auto_pad ceil_mode@10 dilations@10 kernel_shape pads storage_order@8 strides"},
    {"MaxRoiPool", 22, "2", "pooled_shape spatial_scale"},
    {"MaxUnpool", 22, "3", "kernel_shape pads strides"},
    {"Mean", 13, "*"},
    {"MeanVarianceNormalization", 29, "1",
     "across_channels<9 axes epsilon@29 normalize_variance<9"},
    {"MelWeightMatrix", 17, "5", "output_datatype"},
    {"Min", 13, "*"},
    {"Mish", 22, "1"},
    {"Mod", 28, "2", "fmod"},
    {"Mul", 14, "2", "axis<7 broadcast<7"},
    {"Multinomial", 22, "1", "dtype sample_size seed"},
    {"Neg", 13, "1"},
    {"NegativeLogLikelihoodLoss", 22, "3", "ignore_index reduction"},
    {"NonMaxSuppression", 11, "5", "center_point_box"},
    {"NonZero", 13, "1"},
    {"Not", 1, "1"},
    {"OneHot", 28, "3", "axis"},
    {"Optional", 28, "1", "type"},
    {"OptionalGetElement", 28, "1"},
    {"OptionalHasElement", 28, "1"},
    {"Or", 7, "2", "axis<7 broadcast<7"},
    {"PRelu", 16, "2"},
    {"Pack", 29, "1", "axis bits group_size output_type radix"},
    {"Pad", 25, "1 3@11 4@18", "mode paddings<2 pads@2<11 value<11"},
    {"Pow", 15, "2", "axis<7 broadcast<7"},
    {"QLinearConv", 10, "9", "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearMatMul", 21, "8"},
    {"QuantizeLinear", 28, "3", "axis@13 block_size@21 output_dtype@21 precision@23 saturate@19"},
    {"RMSNormalization", 23, "2", "axis epsilon stash_type"},
    {"RNN", 22, "6",
     "activation_alpha activation_beta activations clip direction hidden_size layout@14 "
     "output_sequence<7"},
    {"RandomNormal", 22, "0", "dtype mean scale seed shape"},
    {"RandomNormalLike", 22, "1", "dtype mean scale seed"},
    {"RandomUniform", 22, "0", "dtype high low seed shape"},
    {"RandomUniformLike", 22, "1", "dtype high low seed"},
    {"Range", 27, "3", "stash_type@27"},
    {"Reciprocal", 13, "1"},
    {"ReduceL1", 18, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"ReduceL2", 18, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"ReduceLogSum", 28, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"ReduceLogSumExp", 28, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"ReduceMax", 20, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"ReduceMean", 18, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"ReduceMin", 20, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"ReduceProd", 18, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"ReduceSum", 13, "1 2@13", "axes<13 keepdims noop_with_empty_axes@13"},
    {"ReduceSumSquare", 18, "1 2@18", "axes<18 keepdims noop_with_empty_axes@18"},
    {"RegexFullMatch", 20, "1", "pattern"},
    {"Relu", 14, "1"},
    {"Reshape", 25, "1 2@5", "allowzero@14 shape<5"},
    {"Resize", 19, "2 4@11",
     "antialias@18 axes@18 coordinate_transformation_mode@11 cubic_coeff_a@11 "
     "exclude_outside@11 extrapolation_value@11 keep_aspect_ratio_policy@18 mode "
     "nearest_mode@11"},
    {"ReverseSequence", 28, "2", "batch_axis time_axis"},
    {"RoiAlign", 22, "3",
     "coordinate_transformation_mode@16 mode output_height output_width sampling_ratio "
     "spatial_scale"},
    {"RotaryEmbedding", 23, "4", "interleaved num_heads rotary_embedding_dim"},
    {"Round", 22, "1"},
    {"STFT", 17, "4", "onesided"},
    {"Scan", 25, "*",
     "body directions<9 num_scan_inputs scan_input_axes@9 scan_input_directions@9 "
     "scan_output_axes@9 scan_output_directions@9"},
    {"Scatter", 11, "3", "axis"},
    {"ScatterElements", 29, "3", "axis reduction@16"},
    {"ScatterND", 29, "3", "reduction@16"},
    {"Selu", 22, "1", "alpha gamma"},
    {"SequenceAt", 11, "2"},
    {"SequenceConstruct", 11, "*"},
    {"SequenceEmpty", 11, "0", "dtype"},
    {"SequenceErase", 11, "2"},
    {"SequenceInsert", 11, "3"},
    {"SequenceLength", 11, "1"},
    {"SequenceMap", 17, "*", "body"},
    {"Shape", 25, "1", "end@15 start@15"},
    {"Shrink", 9, "1", "bias lambd"},
    {"Sigmoid", 13, "1"},
    {"Sign", 13, "1"},
    {"Sin", 22, "1"},
    {"Sinh", 22, "1"},
    {"Size", 25, "1"},
    {"Slice", 13, "1 5@10", "axes<10 ends<10 starts<10"},
    {"Softmax", 13, "1", "axis"},
    {"SoftmaxCrossEntropyLoss", 13, "3", "ignore_index reduction"},
    {"Softplus", 22, "1"},
    {"Softsign", 22, "1"},
    {"SpaceToDepth", 28, "1", "blocksize mode@28"},
    {"Split", 18, "2", "axis num_outputs@18 split<13"},
    {"SplitToSequence", 24, "2", "axis keepdims"},
    {"Sqrt", 13, "1"},
    {"Squeeze", 25, "1 2@13", "axes<13"},
    {"StringConcat", 20, "2"},
    {"StringNormalizer", 10, "1", "case_change_action is_case_sensitive locale stopwords"},
    {"StringSplit", 20, "1", "delimiter maxsplit"},
    {"Sub", 14, "2", "axis<7 broadcast<7"},
    {"Sum", 13, "*"},
    {"SwiGLU", 28, "2", "alpha"},
    {"Swish", 24, "1", "alpha"},
    {"Tan", 22, "1"},
    {"Tanh", 13, "1"},
    {"TensorScatter", 24, "3", "axis mode"},
    {"TfIdfVectorizer", 9, "1",
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
     "pool_int64s pool_strings weights"},
    {"ThresholdedRelu", 22, "1", "alpha"},
    {"Tile", 13, "3 2@6"},
    {"TopK", 24, "1 2@10", "axis k<10 largest@11 sorted@11"},
    {"Transpose", 25, "1", "perm"},
    {"Trilu", 14, "2", "upper"},
    {"Unique", 28, "1", "axis sorted"},
    {"Unpack", 29, "2", "axis bits group_size radix"},
    {"Unsqueeze", 25, "1 2@13", "axes<13"},
    {"Upsample", 10, "1 2@9", "height_scale<7 mode scales@7<9 width_scale<7"},
    {"Where", 16, "3"},
    {"Xor", 7, "2", "axis<7 broadcast<7"},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, "2"},
    {"ai.onnx.ml.Binarizer", 1, "1", "threshold"},
    {"ai.onnx.ml.CategoryMapper", 1, "1", "cats_int64s cats_strings default_int64 default_string"},
    {"ai.onnx.ml.FeatureVectorizer", 1, "*", "inputdimensions"},
    {"ai.onnx.ml.Imputer", 1, "1",
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"ai.onnx.ml.LabelEncoder", 4, "1",
     "classes_strings<2 default_float@2 default_int64 default_string default_tensor@4 "
     "keys_floats@2 keys_int64s@2 keys_strings@2 keys_tensor@4 values_floats@2 values_int64s@2 "
     "values_strings@2 values_tensor@4"},
    {"ai.onnx.ml.LinearClassifier", 1, "1",
     "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
    {"ai.onnx.ml.LinearRegressor", 1, "1", "coefficients intercepts post_transform targets"},
    {"ai.onnx.ml.Normalizer", 1, "1", "norm"},
    {"ai.onnx.ml.OneHotEncoder", 1, "1", "cats_int64s cats_strings zeros"},
    {"ai.onnx.ml.SVMClassifier", 1, "1",
     "classlabels_ints classlabels_strings coefficients kernel_params kernel_type "
     "post_transform prob_a prob_b rho support_vectors vectors_per_class"},
    {"ai.onnx.ml.SVMRegressor", 1, "1",
     "coefficients kernel_params kernel_type n_supports one_class post_transform rho "
     "support_vectors"},
    {"ai.onnx.ml.Scaler", 1, "1", "offset scale"},
    {"ai.onnx.ml.TreeEnsemble", 5, "1",
     "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
     "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
     "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
     "nodes_truenodeids post_transform tree_roots"},
    {"ai.onnx.ml.TreeEnsembleClassifier", 5, "1",
     "base_values base_values_as_tensor@3 class_ids class_nodeids class_treeids class_weights "
     "class_weights_as_tensor@3 classlabels_int64s classlabels_strings nodes_falsenodeids "
     "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor@3 "
     "nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids "
     "nodes_truenodeids nodes_values nodes_values_as_tensor@3 post_transform"},
    {"ai.onnx.ml.TreeEnsembleRegressor", 5, "1",
     "aggregate_function base_values base_values_as_tensor@3 n_targets nodes_falsenodeids "
     "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor@3 "
     "nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids "
     "nodes_truenodeids nodes_values nodes_values_as_tensor@3 post_transform target_ids "
     "target_nodeids target_treeids target_weights target_weights_as_tensor@3"},
    {"ai.onnx.ml.ZipMap", 1, "1", "classlabels_int64s classlabels_strings"},
    {"ai.onnx.preview.FlexAttention", 1, "3", "prob_mod scale score_mod softmax_precision"},
    {"ai.onnx.preview.training.Adagrad", 1, "*", "decay_factor epsilon norm_coefficient"},
    {"ai.onnx.preview.training.Adam", 1, "*",
     "alpha beta epsilon norm_coefficient norm_coefficient_post"},
    {"ai.onnx.preview.training.Gradient", 1, "*", "xs y zs"},
    {"ai.onnx.preview.training.Momentum", 1, "*", "alpha beta mode norm_coefficient"},
    // These are not ONNX's, but their builders take any inputs that they are given.
    {"Affine", 1, "1", "alpha beta"},
    {"DynamicSlice", 1, "4"},
    {"ParametricSoftplus", 1, "1", "alpha beta"},
    {"Scale", 1, "1", "scale"},
    {"ScaledTanh", 1, "1", "alpha beta"},
    {"com.microsoft.QuickGelu", 1, "1", "alpha"},
};

const Signature *find_signature(const char *name) {
    Table *by_name = session_singleton(signatures, sizeof(Table));
    if (!by_name->count)
        for (int i = 0; i < COUNT_OF(signatures); i++)
            table_set_named(by_name, signatures[i].name, &signatures[i]);
    return table_get_named(by_name, name);
}

static int number_after(const char *word, char mark, int fallback) {
    const char *at = strchr(word, mark);
    return at ? (int)strtol(at + 1, NULL, 10) : fallback;
}

Clauses read_clauses(const char *words) {
    static const char key;
    if (!words)
        return (Clauses){0};
    Table *parsed = session_singleton(&key, sizeof(Table));
    Clauses *clauses = table_get(parsed, words);
    if (clauses)
        return *clauses;
    clauses = NEW(Clauses);
    table_set(parsed, words, clauses);
    Strings parts = split(words, " ");
    FOR_EACH (part, parts)
        PUSH(*clauses, (Clause){format("%.*s", (int)strcspn(part, "@<"), part),
                                number_after(part, '@', 1), number_after(part, '<', INT_MAX)});
    return *clauses;
}

bool holds_at(Clause clause, int opset) {
    return clause.since <= opset && opset < clause.before;
}

int most_inputs(const Signature *signature, int opset) {
    Clauses counts = read_clauses(signature->inputs);
    int most = 0;
    FOR_EACH (count, counts)
        if (holds_at(count, opset))
            most = same_text(count.word, "*") ? INT_MAX : (int)strtol(count.word, NULL, 10);
    return most;
}

int newest_opset(const char *domain) {
    for (const Domain *it = known_domains; it->name; it++)
        if (same_text(it->name, domain))
            return it->newest_opset;
    return 1;
}
