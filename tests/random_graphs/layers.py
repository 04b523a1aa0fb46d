"""Steps that compute. All are continuous, so that rounding cannot tip a result."""

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from random_graphs.graph import (
    EDGE_SIZES,
    NARROW_TYPES,
    ONE,
    Extent,
    Graph,
    Odds,
    Value,
    fixed,
    need,
    product,
    replaced,
    size_of,
    type_number,
)
from random_graphs.views import factor_of, permuted

ACTIVATIONS = (
    *("Relu", "Relu", "Relu", "Tanh", "Sigmoid", "Erf", "Abs", "Neg", "Sin", "Elu"),
    *("HardSwish", "HardSigmoid", "LeakyRelu", "Gelu", "Softplus"),
)
MOST_PRODUCTS = 1e8


def activation(g: Graph, x: Value) -> Value:
    if g.chance(0.1):
        return g.apply("Clip", x.shape, x, g.real(0), g.real(g.random.choice([1.5, 6])))
    if g.chance(0.1):
        return g.apply("Mul", x.shape, x, g.apply("Sigmoid", x.shape, x))
    return g.apply(g.random.choice(ACTIVATIONS), x.shape, x)


def change_precision(g: Graph, x: Value) -> Value:
    g.dtype = g.random.choice(NARROW_TYPES) if g.dtype is np.float32 else np.float32
    return g.apply("Cast", x.shape, x, to=type_number(g.dtype))


def broadcast_operand(g: Graph, x: Value) -> Value:
    if g.chance(0.5):
        return g.operand(x.shape)
    if g.is_symbolic and g.chance(0.3):  # it broadcasts in only some runs
        return g.input([tuple(g.random.choice([n, n, 1]) for n in extent) for extent in x.shape])
    kept = x.shape[g.random.randint(0, x.rank) :]
    return g.operand([extent if g.chance(0.5) else ONE for extent in kept])


def binary(g: Graph, x: Value) -> Value:
    operands = g.random.sample([x, broadcast_operand(g, x)], 2)
    return g.apply(g.random.choice(["Add", "Add", "Sub", "Mul", "Mul", "Max"]), x.shape, *operands)


def where(g: Graph, x: Value) -> Value:
    mask = g.input([extent if g.chance(0.6) else ONE for extent in x.shape])
    condition = g.node("Less", mask, g.weight([], 0.3))
    return g.apply("Where", x.shape, condition, x, broadcast_operand(g, x))


def integer_mask(g: Graph, x: Value) -> Value:
    """Integers come straight from an input, so that they are exact."""
    source = g.input([extent if g.chance(0.7) else ONE for extent in x.shape])
    dtype = g.random.choice([np.int32, np.int64])
    whole = g.node("Cast", g.node("Mul", source, g.real(4)), to=type_number(dtype))
    for operator in g.random.choices(["Div", "Mod", "Sub", "Max", "Min"], k=2):
        whole = g.node(operator, whole, g.constant(g.random.choice([-3, -2, 2, 3]), dtype))
    return g.apply("Add", x.shape, x, g.node("Cast", whole, to=type_number(g.dtype)))


def in_double(g: Graph, x: Value) -> Value:
    need(g.has_doubles and x.rank > 1 and min(x.shape[-1]))
    depth, width = size_of(x.shape[-1]), g.size()
    operands = [x.name, g.weight([depth, width], 1 / math.sqrt(depth))]
    y = g.node("MatMul", *(g.node("Cast", name, to=TensorProto.DOUBLE) for name in operands))
    return g.apply("Cast", [*x.shape[:-1], fixed(width)], y, to=type_number(g.dtype))


def running_sum(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    y = g.apply("CumSum", x.shape, x, g.constant(axis), reverse=g.random.randint(0, 1))
    return g.scaled(y, 1 / max(*x.shape[axis], 1))


def batch_norm(g: Graph, x: Value) -> Value:
    need(x.rank > 1 and not x.is_ever_empty)
    channels = [size_of(x.shape[1])]
    statistics = [g.weight(channels) for _ in range(3)]
    return g.apply("BatchNormalization", x.shape, x, *statistics, g.weight(channels, 0.1, 1))


def scaled_layer(g: Graph, x: Value) -> Value:
    """A product, then constant scales and shifts, of which some can fold into its weights."""
    x = g.random.choice([convolution, convolution, transposed_convolution, matmul, gemm])(g, x)
    for _ in range(g.random.randint(1, 3)):
        if g.chance(0.3):
            x = batch_norm(g, x)
            continue
        axis = g.random.choice([1, 1, x.rank - 1, g.axis(x)])
        numbers = g.weight([size_of(x.shape[axis]), *[1] * (x.rank - 1 - axis)], 0.15, 1)
        x = g.apply(g.random.choice(["Mul", "Mul", "Div", "Add", "Sub"]), x.shape, x, numbers)
    return x


def softmax(g: Graph, x: Value) -> Value:
    return g.apply(g.random.choice(["Softmax", "LogSoftmax"]), x.shape, x, axis=g.axis(x))


def layer_norm(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    need(not x.is_ever_empty)
    scale, bias = g.operand(x.shape[axis:]), g.operand(x.shape[axis:])
    return g.apply("LayerNormalization", x.shape, x, scale, bias, axis=axis, epsilon=0.1)


def reduce(g: Graph, x: Value) -> Value:
    axes = sorted({g.axis(x) for _ in range(g.random.randint(1, 3))})
    count = product([x.shape[axis] for axis in axes])
    kinds = ["Sum", "L2", "Mean", "Max", "Min", "LogSumExp"]
    kind = g.random.choice(kinds if min(count) else kinds[:2])
    keeps = g.chance(0.6)
    shape = x.shape
    for axis in reversed(axes):
        shape = replaced(shape, axis, *[ONE] * keeps)
    y = g.apply(f"Reduce{kind}", shape, x, g.constant(axes), keepdims=int(keeps))
    y = g.scaled(y, 1 / math.sqrt(max(*count, 1))) if kind in kinds[:2] else y
    return g.apply("Sub", x.shape, x, y) if keeps and g.chance(0.5) else y


def matmul(g: Graph, x: Value) -> Value:
    need(x.rank > 1)
    is_first = g.chance(0.75)
    axis = x.rank - (1 if is_first else 2)
    depth, width = x.shape[axis], g.extent(g.size())
    batch = [extent if g.chance(0.7) else ONE for extent in x.shape[:-2]] * g.chance(0.4)
    matrix = [depth, width] if is_first else [width, depth]
    if g.chance(0.3):
        other = g.operand([*batch, *reversed(matrix)])
        other = permuted(g, other, [*range(len(batch)), len(batch) + 1, len(batch)])
    else:
        other = g.operand([*batch, *matrix])
    y = g.apply("MatMul", replaced(x.shape, axis, width), *([x, other] if is_first else [other, x]))
    return g.scaled(y, 1 / math.sqrt(max(*depth, 1)))


def gemm(g: Graph, x: Value) -> Value:
    need(x.rank == 2 and not x.is_ever_empty)
    flip_a, flip_b = g.chance(0.3), g.chance(0.5)
    rows, depth = x.shape[::-1] if flip_a else x.shape
    columns = fixed(g.size())
    other = g.operand([columns, depth] if flip_b else [depth, columns])
    bias = g.operand(g.random.choice([[columns], [rows, ONE], [rows, columns], []]))
    attributes = {"transA": int(flip_a), "transB": int(flip_b), "beta": g.random.choice([1.0, 0.5])}
    return g.apply("Gemm", [rows, columns], x, other, bias, alpha=max(depth) ** -0.5, **attributes)


def attention(g: Graph, x: Value) -> Value:
    need(x.rank > 1 and not x.is_ever_empty)
    keys = permuted(g, g.operand(x.shape), [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = g.apply("MatMul", [*x.shape[:-1], x.shape[-2]], x, keys)
    scores = g.apply("Softmax", scores.shape, g.scaled(scores, 1 / max(x.shape[-1])))
    return g.apply("MatMul", x.shape, scores, g.operand(x.shape))


def window(g: Graph, x: Value, is_plain: bool) -> tuple[list[Extent], dict[str, Any]]:
    """The result's spatial extents, and the attributes. A plain window suits Winograd."""
    need(3 <= x.rank <= 5 and min(product(x.shape[1:])))
    side = g.random.choice([1, 3, 3, 3, 5])
    axes = []
    for extent in x.shape[2:]:
        taps = side if is_plain else g.random.choice([1, 2, 3, 3, 4, 7])
        stride = 1 if is_plain else g.random.choice([1, 1, 2, 3])
        dilation = 1 if is_plain else g.random.choice([1, 1, 1, 2])
        pads = [taps // 2 if g.chance(0.7) else g.random.randrange(taps) for _ in range(2)]
        room = [size + sum(pads) - dilation * (taps - 1) - 1 for size in extent]
        need(min(room) >= 0 and min(extent) >= dilation)
        axes.append((tuple(size // stride + 1 for size in room), taps, stride, dilation, *pads))
    extents, kernel, strides, dilations, before, after = zip(*axes, strict=True)
    return list(extents), {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
        "pads": before + after,
    }


def plan_convolution(g: Graph, x: Value) -> tuple[list[Extent], list[int], dict[str, Any]]:
    """The result's shape, the weights' sizes, and the attributes."""
    extents, attributes = window(g, x, g.chance(0.6))
    channels = size_of(x.shape[1])
    groups = g.random.choice([1, 1, 1, channels, channels, factor_of(g, channels)])
    outputs = groups * (g.size() if groups < 4 else g.random.choice([1, 1, 1, 2, 5]))
    sizes = [outputs, channels // groups, *attributes["kernel_shape"]]
    need(max(product([x.shape[0], *extents])) * math.prod(sizes) < MOST_PRODUCTS)
    return [x.shape[0], fixed(outputs), *extents], sizes, attributes | {"group": groups}


def convolution(g: Graph, x: Value) -> Value:
    shape, sizes, attributes = plan_convolution(g, x)
    scale = 1 / math.sqrt(math.prod(sizes[1:]))
    if g.chance(0.1):
        weights = g.scaled(g.input([fixed(size) for size in sizes]), scale).name
    else:
        weights = g.weight(sizes, scale)
    bias = [g.weight(sizes[:1])] if g.chance(0.6) else []
    return g.apply("Conv", shape, x, weights, *bias, **attributes)


def wide_convolution(g: Graph, x: Value) -> Value:
    """With enough channels for Winograd, or for a pointwise layer to share its tasks."""
    need(x.rank == 4)
    extents, attributes = window(g, x, is_plain=True)
    sizes = [g.random.choice(EDGE_SIZES[:-3]), size_of(x.shape[1]), *attributes["kernel_shape"]]
    weights = g.weight(sizes, 1 / math.sqrt(math.prod(sizes[1:])))
    return g.apply("Conv", [x.shape[0], fixed(sizes[0]), *extents], x, weights, **attributes)


def pointwise(g: Graph, x: Value, outputs: int) -> Value:
    sizes = [outputs, size_of(x.shape[1]), 1, 1]
    operands = g.weight(sizes, 1 / math.sqrt(sizes[1])), g.weight([outputs])
    return g.apply("Conv", replaced(x.shape, 1, fixed(outputs)), x, *operands)


def global_pool(g: Graph, x: Value) -> Value:
    need(x.rank > 2 and not x.is_ever_empty)
    return g.apply("GlobalAveragePool", [*x.shape[:2], *[ONE] * (x.rank - 2)], x)


def inverted_residual(g: Graph, x: Value) -> Value:
    need(x.rank == 4 and not x.is_ever_empty)
    channels, hidden = size_of(x.shape[1]), g.random.choice(EDGE_SIZES)
    y = activation(g, pointwise(g, x, hidden))
    extents, attributes = window(g, y, g.chance(0.6))
    weights = g.weight([hidden, 1, *attributes["kernel_shape"]], 1 / 3)
    y = g.apply("Conv", [*y.shape[:2], *extents], y, weights, group=hidden, **attributes)
    if g.chance(0.25):  # squeeze and excite
        y = g.apply("Mul", y.shape, y, activation(g, pointwise(g, global_pool(g, y), hidden)))
    y = pointwise(g, activation(g, y), channels)
    return g.apply("Add", x.shape, x, y) if y.shape == x.shape else y


def transposed_convolution(g: Graph, x: Value) -> Value:
    need(3 <= x.rank <= 4 and not x.is_ever_empty)
    channels, outputs = size_of(x.shape[1]), g.size()
    taps, stride = g.random.randint(2, 4), g.random.randint(1, 3)
    extents = [tuple((size - 1) * stride + taps - 1 for size in extent) for extent in x.shape[2:]]
    rank = len(extents)
    weights = g.weight([channels, outputs, *[taps] * rank], 1 / math.sqrt(channels * taps))
    shape = [x.shape[0], fixed(outputs), *extents]
    pads = [1] * rank + [0] * rank
    return g.apply("ConvTranspose", shape, x, weights, strides=[stride] * rank, pads=pads)


def pool(g: Graph, x: Value) -> Value:
    extents, attributes = window(g, x, g.chance(0.2))
    shape = [*x.shape[:2], *extents]
    if g.chance(0.5):
        return g.apply("MaxPool", shape, x, **attributes)
    return g.apply("AveragePool", shape, x, count_include_pad=g.random.randint(0, 1), **attributes)


STEPS: Odds = {
    activation: 6,
    binary: 7,
    change_precision: 1,
    where: 1,
    integer_mask: 1,
    in_double: 1,
    running_sum: 1,
    batch_norm: 1,
    scaled_layer: 5,
    softmax: 2,
    layer_norm: 1,
    reduce: 4,
    matmul: 5,
    gemm: 3,
    attention: 1,
    convolution: 10,
    transposed_convolution: 1,
    wide_convolution: 2,
    inverted_residual: 2,
    pool: 4,
    global_pool: 1,
}
