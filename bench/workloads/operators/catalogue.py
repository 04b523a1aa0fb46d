"""Every case of the operator race, and why the other operators have none."""

from bench.workloads.operators import classical, elementwise, movement, products, signals
from bench.workloads.operators.graphs import Case

_REASONS = {
    "ONNX Runtime has no kernel for it on a processor": """
        CausalConvWithState ConstantFill DequantizePacked Expm1 GeGLU GivenTensorFill GroupedMatMul
        LinearAttention Log1p LogCumSumExp Pack SwiGLU Unpack ai.onnx.preview.FlexAttention
        ai.onnx.preview.training.Adagrad ai.onnx.preview.training.Adam
        ai.onnx.preview.training.Momentum com.microsoft.BiasAdd com.microsoft.BiasSplitGelu
        com.microsoft.GemmFastGelu com.microsoft.GroupNorm com.microsoft.NhwcConv
        com.microsoft.QLinearReduceMean com.microsoft.RelativePositionBias
        com.microsoft.SkipGroupNorm ai.onnx.preview.training.Gradient""",
    "its work does not grow with any tensor": """
        Constant Optional OptionalGetElement OptionalHasElement SequenceEmpty SequenceLength
        Shape""",
    "ONNX Runtime returns Python dictionaries, where dnnc returns a tensor": "ai.onnx.ml.ZipMap",
    "it takes or gives strings, and the race has only numbers; see the command `text`": """
        RegexFullMatch StringConcat StringNormalizer StringSplit ai.onnx.ml.CategoryMapper
        com.microsoft.MurmurHash3 com.microsoft.Tokenizer""",
    "it is a variant of an operator that has a case, and dnnc builds it from the same parts": """
        com.microsoft.DynamicQuantizeLSTM com.microsoft.GatedDeltaNet
        com.microsoft.LinearAttentionGate com.microsoft.MRotaryEmbedding com.microsoft.QAttention
        com.microsoft.QEmbedLayerNormalization com.microsoft.QMoE com.microsoft.Range
        com.microsoft.SparseAttention""",
}

NOT_RACED = {name: reason for reason, names in _REASONS.items() for name in names.split()}


def all_cases() -> list[Case]:
    return [
        case
        for module in (elementwise, movement, signals, classical, products)
        for case in module.cases()
    ]
