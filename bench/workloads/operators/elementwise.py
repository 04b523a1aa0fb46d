"""Operators that compute each element apart, and those that reduce, scan or sort along axes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto

from bench.workloads.operators.graphs import (
    BATCH,
    HEIGHT,
    IMAGE,
    LENGTH,
    PHOTO,
    ROWS,
    TABLE,
    TOKENS,
    WIDTH,
    Case,
    Size,
    codes,
    flags,
    floats,
    integers,
    op,
    weights,
)

ANY_FLOAT = """Abs Asinh Atan Ceil Celu Cos Cosh Dropout Elu Erf Exp Floor Gelu HardSigmoid
HardSwish Identity IsInf IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
Sinh Softplus Softsign Tanh ThresholdedRelu
com.microsoft.Gelu com.microsoft.FastGelu com.microsoft.QuickGelu"""
DOMAINS = {
    "Acos": (-1, 1),
    "Asin": (-1, 1),
    "Atanh": (-0.99, 0.99),
    "Tan": (-1.5, 1.5),
    "Acosh": (1, 9),
    "Log": (0.01, 9),
    "Sqrt": (0, 9),
}


def unary() -> Iterator[Case]:
    x = floats(*TOKENS)
    for name in ANY_FLOAT.split():
        yield Case(op(name, x))
    for name, (low, high) in DOMAINS.items():
        yield Case(op(name, floats(*TOKENS, low=low, high=high)))
    yield Case(op("Gelu", x, approximate="tanh"), "tanh")
    yield Case(op("Swish", x), opset=24)
    yield Case(op("Clip", x, 0.0, 1.0))
    yield Case(op("Not", flags(*TOKENS)))
    yield Case(op("BitwiseNot", integers(*TOKENS, below=999, dtype="int32")))
    yield Case(op("Exp", floats(*TOKENS, dtype="float64")), "float64")
    yield Case(op("Sigmoid", floats(*TOKENS, dtype="float16")), "float16", tolerance=5e-3)
    yield Case(op("Affine", x, alpha=2.0, beta=1.0), opset=9)
    yield Case(op("Scale", x, scale=2.0), opset=9)
    yield Case(op("ScaledTanh", x, alpha=2.0, beta=0.5), opset=9)
    yield Case(op("ParametricSoftplus", x, alpha=2.0, beta=0.5), opset=9)
    yield Case(op("ImageScaler", floats(*PHOTO), scale=0.5, bias=[1.0, 2.0, 3.0]), opset=9)


def casts() -> Iterator[Case]:
    x = floats(*TOKENS, low=0, high=99)
    for name in ("FLOAT16", "DOUBLE", "INT32", "INT64", "UINT8", "BOOL"):
        yield Case(op("Cast", x, to=getattr(TensorProto, name)), f"to {name.lower()}")
    for dtype in ("float16", "float64", "int64", "uint8", "bool"):
        source = integers(*TOKENS, below=2 if dtype == "bool" else 99, dtype=dtype)
        yield Case(op("Cast", source, to=TensorProto.FLOAT), f"from {dtype}")
    yield Case(op("CastLike", x, np.int32(0)))
    yield Case(op("BitCast", x, to=TensorProto.INT32), opset=26)


def binary() -> Iterator[Case]:
    x, y = floats(*TOKENS), floats(*TOKENS, low=0.5, seed=1)
    for name in [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Min",
        "Max",
        "Equal",
        "Less",
        "LessOrEqual",
        "Greater",
        "GreaterOrEqual",
    ]:
        yield Case(op(name, x, y))
    for name in ("Sum", "Mean"):
        yield Case(op(name, x, y, floats(*TOKENS, seed=2)))
    for name in ("And", "Or", "Xor"):
        yield Case(op(name, flags(*TOKENS), flags(*TOKENS, seed=1)))
    for dtype in ("int32", "int64"):
        a, b = (integers(*TOKENS, below=9999, dtype=dtype, seed=seed) for seed in (0, 1))
        for name in ("Add", "Mul", "Equal", "BitwiseAnd"):
            yield Case(op(name, a, b), dtype)
        for name in ("Div", "Mod"):
            yield Case(op(name, a, np.array(7, dtype)), dtype)
    for name in ("BitwiseOr", "BitwiseXor"):
        yield Case(op(name, codes(*TOKENS), codes(*TOKENS, seed=1)))
    yield Case(op("BitShift", codes(*TOKENS), np.uint8(3), direction="LEFT"))
    yield Case(op("Mod", x, y, fmod=1), "float")
    yield Case(op("Pow", y, x))
    yield Case(op("Pow", x, 2.0), "square")
    yield Case(op("Add", floats(*TOKENS, dtype="float64"), np.float64(1)), "float64")
    yield Case(op("Where", flags(*TOKENS, seed=3), x, y))
    image = floats(*IMAGE)
    yield Case(op("PRelu", image, weights(64, 1, 1)))
    yield Case(op("Mul", image, floats(BATCH, 64, 1, 1)), "by channel")
    yield Case(op("Mul", image, floats(BATCH, 1, HEIGHT, WIDTH)), "by pixel")
    yield Case(op("Add", floats(ROWS, 1), floats(1, 200)), "outer")
    yield Case(op("Sub", floats(*PHOTO[2:], 3), weights(3)), "by colour")
    yield Case(op("com.microsoft.BiasGelu", x, weights(768)))


def reductions() -> Iterator[Case]:
    x = floats(*IMAGE, low=0.99, high=1.01)
    for name in ("Sum", "Max"):
        for axes in ([1], [2], [3], [2, 3], [1, 3], [0, 1, 2, 3]):
            yield Case(op(f"Reduce{name}", x, axes), f"axes {','.join(map(str, axes))}")
    for name in ("Mean", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
        for axis in (1, 3):
            yield Case(op(f"Reduce{name}", x, [axis]), f"axes {axis}")
    yield Case(op("ReduceSum", floats(*PHOTO[2:], 3), [2]), "of colours")
    yield Case(op("ReduceSum", floats(Size("points", 50000, 500000), 4), [0]), "of points")
    yield Case(op("ReduceSum", integers(*TABLE, below=99), [1]), "int64")
    yield Case(op("ReduceMax", codes(*IMAGE), [3]), "uint8")
    x = floats(*IMAGE)
    for axis in (1, 2, 3):
        for name in ("ArgMax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
            yield Case(op(name, x, axis=axis), f"axis {axis}")
        yield Case(op("CumSum", x, axis), f"axis {axis}")
        yield Case(op("TopK", x, [5], axis=axis, results=2), f"axis {axis}")
    logits = floats(Size("prompts", 4, 40), 50000)
    yield Case(op("ArgMin", floats(*TABLE), axis=1))
    yield Case(op("ArgMax", logits, axis=1), "of a vocabulary")
    yield Case(op("Softmax", logits), "of a vocabulary")
    yield Case(op("Softmax", floats(Size("anchors", 20000, 200000), 2)), "of pairs")
    yield Case(op("TopK", logits, [50], results=2), "of a vocabulary")
    yield Case(op("TopK", floats(*TABLE), [100], results=2), "of everything")
    yield Case(op("CumProd", floats(*TABLE, low=0.9, high=1.1), 1), opset=26)
    yield Case(op("CumSum", integers(BATCH, Size("steps", 50000, 500000), below=2), 1), "int64")


def normalizations() -> Iterator[Case]:
    image, x, scale, bias = floats(*IMAGE), floats(*TOKENS), weights(768), weights(768, seed=2)
    channels: list[Any] = [weights(64), weights(64, seed=2)]
    yield Case(op("BatchNormalization", image, *channels, weights(64), weights(64) + 1))
    yield Case(op("InstanceNormalization", image, *channels))
    yield Case(op("GroupNormalization", image, *channels, num_groups=8))
    yield Case(op("MeanVarianceNormalization", image))
    yield Case(op("LRN", image, size=5))
    yield Case(op("LayerNormalization", x, scale, bias))
    yield Case(op("LayerNormalization", floats(ROWS, 8, 24), weights(24)), "of short rows")
    yield Case(op("RMSNormalization", x, scale), opset=23)
    yield Case(op("SimplifiedLayerNormalization", x, scale))
    skip = floats(*TOKENS, seed=1)
    yield Case(op("com.microsoft.SkipLayerNormalization", x, skip, scale, bias))
    yield Case(op("com.microsoft.SkipSimplifiedLayerNormalization", x, skip, scale))
    yield Case(op("com.microsoft.GatedRMSNorm", x, weights(64), skip))
    yield Case(op("com.microsoft.GatedAdd", x, skip, floats(BATCH, LENGTH, 1)))
    for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield Case(op(name, floats(*TABLE, low=0), integers(ROWS, below=100)))


def random_numbers() -> Iterator[Case]:
    chances = floats(*TABLE, low=0, high=1)
    for name in ("RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial"):
        yield Case(op(name, chances), is_random=True)
    for name in ("RandomNormal", "RandomUniform"):
        yield Case(op("Add", op(name, shape=[100, 100]), floats(LENGTH, 1, 1)), is_random=True)


def cases() -> Iterator[Case]:
    for group in (unary, casts, binary, reductions, normalizations, random_numbers):
        yield from group()
