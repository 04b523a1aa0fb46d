"""Quantised steps. Each is built as a float operator between DequantizeLinear and QuantizeLinear,
which is what the oracle computes. dnnc gets that form, or the integer operator that means the same.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from random_graphs import layers, views
from random_graphs.graph import (
    MOST_ELEMENTS,
    NARROW_TYPES,
    Codes,
    Extent,
    Graph,
    Odds,
    Step,
    Value,
    fixed,
    iinfo,
    need,
    replaced,
    size_of,
    type_number,
)

BYTES = (np.uint8, np.int8)


def limits(dtype: type) -> tuple[int, int]:
    info = iinfo(dtype)
    return int(info.min), int(info.max)


def middle(dtype: type) -> int:
    return (sum(limits(dtype)) + 1) // 2


def uses_operators(g: Graph) -> bool:
    """Mostly one form throughout a graph, as a quantiser leaves it."""
    return g.chance(0.9 if g.seed % 3 == 0 else 0.1)


def parameters(g: Graph, dtype: type, reach: float = 3) -> Codes:
    """For values within `reach` of zero. Some will saturate."""
    need(g.dtype is np.float32)
    low, high = limits(dtype)
    scale = 2 * reach / (high - low) * g.random.uniform(0.7, 1.6)
    zero = middle(dtype) + g.random.choice([0, g.random.randint(-40, 40)])
    if g.chance(0.2):  # as after a folded Relu
        scale, zero = scale / 2, low
    return Codes("", g.real(scale), g.constant(zero, dtype), dtype)


def dequantized(g: Graph, codes: Codes, shape: Sequence[Extent]) -> Value:
    return replace(g.apply("DequantizeLinear", shape, *codes), codes=codes)


def quantized(g: Graph, x: Value, like: Codes) -> Value:
    name = g.node("QuantizeLinear", x, like.scale, like.zero)
    return dequantized(g, replace(like, name=name), x.shape)


def codes_of(x: Value) -> Codes:
    assert x.codes
    return x.codes


def on_grid(g: Graph, x: Value, dtype: type | None = None) -> Value:
    """`x` itself if it is quantised already, and to the type wanted."""
    if x.codes and dtype in (None, x.codes.dtype):
        return x
    return quantized(g, x, parameters(g, dtype or g.random.choice(BYTES)))


def result(g: Graph, y: Value, source: Value, reach: float = 3) -> Value:
    return quantized(g, y, parameters(g, codes_of(source).dtype, reach))


def quantized_input(g: Graph, shape: Sequence[Extent], dtype: type) -> Value:
    like = parameters(g, dtype)
    with g.computing_in(dtype):
        name = g.input(shape).name
    return dequantized(g, replace(like, name=name), shape)


def second_operand(g: Graph, shape: Sequence[Extent], dtype: type) -> Value:
    return (
        quantized_input(g, shape, dtype) if g.chance(0.4) else on_grid(g, g.operand(shape), dtype)
    )


def random_codes(g: Graph, sizes: Sequence[int], dtype: type) -> NDArray[Any]:
    """Some lie at the ends of the range, where pairs of products overflow 16 bits."""
    need(math.prod(sizes) <= MOST_ELEMENTS)
    low, high = limits(dtype)
    spread = (high - low) / g.random.choice([6, 3, 3])
    return np.clip(np.rint(g.numbers().normal(middle(dtype), spread, sizes)), low, high)


def weight_codes(g: Graph, sizes: Sequence[int], axis: int) -> Codes:
    """`axis` is that of the output channels."""
    dtype = g.random.choice([np.int8, np.int8, np.uint8])
    channels = [sizes[axis]] if g.chance(0.6) else []
    depth = math.prod(sizes) // sizes[axis]
    scales = g.numbers().uniform(0.5, 1.5, channels) / (70 * math.sqrt(depth))
    offsets = g.numbers().integers(-20, 20, channels) * g.chance(0.3)
    values = g.constant(random_codes(g, sizes, dtype), dtype)
    return Codes(values, g.real(scales), g.constant(middle(dtype) + offsets, dtype), dtype)


def bias_codes(g: Graph, x: Value, weights: Codes, count: int) -> Codes:
    scale = g.weights[codes_of(x).scale] * g.weights[weights.scale]
    values = g.constant(np.rint(g.numbers().normal(0, 0.5, count) / scale), np.int32)
    zero = g.constant(np.zeros_like(scale), np.int32) if g.chance(0.5) else ""
    return Codes(values, g.real(scale), zero, np.int32)


def along(g: Graph, codes: Codes, axis: int) -> str:
    return g.node("DequantizeLinear", *codes, axis=axis)


def spell(g: Graph, y: Value, operator: str, *operands: Value | Codes, **attributes: Any) -> Value:
    """Perhaps gives `y` as a QLinear operator, which takes its parameters after the operands."""
    codes = codes_of(y)
    if uses_operators(g):
        names = [n for x in operands for n in (x if isinstance(x, Codes) else codes_of(x))]
        with g.spelling_of(codes.name):
            g.node(operator, *names, codes.scale, codes.zero, **attributes)
    return y


def finish_qdq(g: Graph, y: Value, source: Value) -> Value:
    """A product's result is quantised, perhaps after an activation, or is left as it is."""
    y = layers.activation(g, y) if g.chance(0.4) else y
    return result(g, y, source) if g.chance(0.8) else y


def convolution(g: Graph, x: Value) -> Value:
    need(not x.is_ever_empty)
    shape, sizes, attributes = layers.plan_convolution(g, x)
    x, weights = on_grid(g, x), weight_codes(g, sizes, 0)
    biases = [bias_codes(g, x, weights, sizes[0])] * g.chance(0.7)
    is_operator = uses_operators(g)
    operands = [along(g, codes, 0) for codes in (weights, *biases)]
    if not is_operator and g.chance(0.15):
        operands[1:] = [g.weight(sizes[:1], 0.5)]
    y = g.apply("Conv", shape, x, *operands, **attributes)
    if not is_operator:
        return finish_qdq(g, y, x)
    y = result(g, y, x)
    name, scale, zero = codes_of(y)
    with g.spelling_of(name):
        bias_names = [bias.name for bias in biases]
        g.node("QLinearConv", *codes_of(x), *weights, scale, zero, *bias_names, **attributes)
    return y


def static_product(g: Graph, x: Value, width: int) -> Value:
    x, weights = on_grid(g, x), weight_codes(g, [size_of(x.shape[-1]), width], 1)
    y = g.apply("MatMul", [*x.shape[:-1], fixed(width)], x, along(g, weights, 1))
    if uses_operators(g):
        return spell(g, result(g, y, x), "QLinearMatMul", x, weights)
    y = g.apply("Add", y.shape, y, g.weight([width], 0.5)) if g.chance(0.4) else y
    return finish_qdq(g, y, x)


def gemm(g: Graph, x: Value) -> Value:
    need(x.rank == 2 and not x.is_ever_empty)
    depth, width, is_flipped = size_of(x.shape[1]), g.size(), g.chance(0.6)
    sizes, axis = ([width, depth], 0) if is_flipped else ([depth, width], 1)
    x, weights = on_grid(g, x), weight_codes(g, sizes, axis)
    bias = bias_codes(g, x, weights, width)
    operands = x, along(g, weights, axis), along(g, bias, 0)
    y = g.apply("Gemm", [x.shape[0], fixed(width)], *operands, transB=int(is_flipped))
    if not uses_operators(g):
        return finish_qdq(g, y, x)
    y = result(g, y, x) if g.chance(0.7) else y
    name, *rest = y.codes or [y.name]
    with g.spelling_of(name):
        inputs = *codes_of(x), *weights, bias.name, *rest
        g.node("com.microsoft.QGemm", *inputs, transB=int(is_flipped))
    return y


def product_of_data(g: Graph, x: Value) -> Value:
    """Neither operand is a weight, as in attention."""
    need(x.rank > 1 and not x.is_ever_empty)
    x, width = on_grid(g, x), g.extent(g.size(), least=1)
    other = second_operand(g, [*x.shape[:-2], x.shape[-1], width], g.random.choice(BYTES))
    y = g.apply("MatMul", [*x.shape[:-1], width], x, other)
    root = math.sqrt(max(x.shape[-1]))
    return g.scaled(spell(g, result(g, y, x, 4 * root), "QLinearMatMul", x, other), 1 / root)


def dynamic_codes(g: Graph, x: Value) -> Codes:
    need(g.dtype is np.float32 and not x.is_ever_empty)
    name, scale, zero = g.results(3, "DynamicQuantizeLinear", x)
    return Codes(name, scale, zero, np.uint8)


def rescaled(g: Graph, sums: str, codes: Codes, weight_scale: str) -> str:
    real = g.node("Cast", sums, to=type_number(np.float32))
    return g.node("Mul", real, g.node("Mul", codes.scale, weight_scale))


def dynamic_product(g: Graph, x: Value, width: int) -> Value:
    codes, weights = dynamic_codes(g, x), weight_codes(g, [size_of(x.shape[-1]), width], 1)
    operands = g.node("DequantizeLinear", *codes), along(g, weights, 1)
    y = g.apply("MatMul", [*x.shape[:-1], fixed(width)], *operands)
    with g.spelling_of(y.name):
        if g.chance(0.6):
            sums = g.node("MatMulInteger", codes.name, weights.name, codes.zero, weights.zero)
            rescaled(g, sums, codes, weights.scale)
        elif g.chance(0.5):
            g.node("com.microsoft.DynamicQuantizeMatMul", x, *weights)
        else:
            pairs = zip(codes, weights, strict=True)
            g.node("com.microsoft.MatMulIntegerToFloat", *(name for pair in pairs for name in pair))
    return g.apply("Add", y.shape, y, g.weight([width], 0.5)) if g.chance(0.5) else y


def dynamic_convolution(g: Graph, x: Value) -> Value:
    shape, sizes, attributes = layers.plan_convolution(g, x)
    codes, weights = dynamic_codes(g, x), weight_codes(g, sizes, 0)
    y = g.apply(
        "Conv", shape, g.node("DequantizeLinear", *codes), along(g, weights, 0), **attributes
    )
    with g.spelling_of(y.name):
        operands = codes.name, weights.name, codes.zero, weights.zero
        scale = g.real(g.weights[weights.scale].reshape(-1, *[1] * (x.rank - 2)))
        rescaled(g, g.node("ConvInteger", *operands, **attributes), codes, scale)
    return y


def packed(values: NDArray[Any], bits: int) -> NDArray[Any]:
    """The last axis in whole bytes, low bits first."""
    count = 8 // bits
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % count)])
    groups: NDArray[Any] = padded.reshape(*values.shape[:-1], -1, count).astype(int)
    return np.asarray((groups << bits * np.arange(count)).sum(-1))


def blocked_product(g: Graph, x: Value, width: int) -> Value:
    """Only the weights are quantised, with a scale for each block of a column."""
    depth, block = size_of(x.shape[-1]), g.random.choice([16, 32, 32, 64, 128])
    is_operator = g.chance(0.5)
    signed = [] if is_operator else [ml_dtypes.int4, ml_dtypes.int4, np.int8]
    dtype = g.random.choice([ml_dtypes.uint4, ml_dtypes.uint4, np.uint8, *signed])
    bits = iinfo(dtype).bits
    blocks = [-(-depth // block), width]
    values = random_codes(g, [depth, width], dtype)
    has_zeros = g.chance(0.5)
    zeros = middle(dtype) + g.numbers().integers(-2, 3, blocks) * has_zeros
    scales = g.real(g.numbers().uniform(2, 5, blocks) / (2**bits * math.sqrt(depth)))
    zero = g.constant(zeros, dtype) if has_zeros or middle(dtype) else ""
    operands = g.constant(values, dtype), scales, zero
    weights = g.node("DequantizeLinear", *operands, axis=0, block_size=block)
    y = g.apply("MatMul", [*x.shape[:-1], fixed(width)], x, weights)
    if is_operator:
        rows = np.pad(values, [(0, -depth % block), (0, 0)]).T.reshape(width, -1, block)
        inputs = [g.constant(packed(rows, bits), np.uint8), g.real(g.weights[scales].T)]
        inputs += [g.constant(packed(zeros.T, bits), np.uint8)] * has_zeros
        attributes = {"K": depth, "N": width, "bits": bits, "block_size": block}
        with g.spelling_of(y.name):
            g.node("com.microsoft.MatMulNBits", x, *inputs, **attributes)
    return y


def weight_only_product(g: Graph, x: Value, width: int) -> Value:
    """The weights are stored in 8 or 16 bits."""
    sizes = [size_of(x.shape[-1]), width]
    if g.chance(0.5):
        weights = along(g, weight_codes(g, sizes, 1), 1)
    else:
        with g.computing_in(g.random.choice(NARROW_TYPES)):
            stored = g.weight(sizes, 1 / math.sqrt(sizes[0]))
        weights = g.node("Cast", stored, to=type_number(g.dtype))
    return g.apply("MatMul", [*x.shape[:-1], fixed(width)], x, weights)


PRODUCTS = (static_product, dynamic_product, blocked_product, weight_only_product)


def product(g: Graph, x: Value) -> Value:
    need(x.rank > 1 and min(x.shape[-1]))
    return g.random.choice([static_product, *PRODUCTS])(g, x, g.size() * g.random.choice([1, 1, 4]))


def add(g: Graph, x: Value) -> Value:
    x, operator = on_grid(g, x), g.random.choice(["Add", "Add", "Mul"])
    shape = x.shape if g.chance(0.7) else [e if g.chance(0.5) else fixed(1) for e in x.shape]
    other = second_operand(g, shape, codes_of(x).dtype)
    y = g.apply(operator, x.shape, x, other)
    if g.chance(0.2):
        return finish_qdq(g, y, x)
    return spell(g, result(g, y, x), f"com.microsoft.QLinear{operator}", x, other)


def pool(g: Graph, x: Value) -> Value:
    need(not x.is_ever_empty)
    extents, attributes = layers.window(g, x, g.chance(0.2))
    x, shape = on_grid(g, x), [*x.shape[:2], *extents]
    if g.chance(0.2):
        y = result(g, layers.global_pool(g, x), x, 1.5)
        return spell(g, y, "com.microsoft.QLinearGlobalAveragePool", x)
    if g.chance(0.5):
        return moved(g, x, lambda g, x: g.apply("MaxPool", shape, x, **attributes))
    need(set(attributes.pop("dilations")) == {1})
    attributes["count_include_pad"] = g.random.randint(0, 1)
    y = g.apply("AveragePool", shape, x, **attributes)
    y = quantized(g, y, codes_of(x)) if g.chance(0.5) else result(g, y, x)
    return spell(g, y, "com.microsoft.QLinearAveragePool", x, **attributes)


def unary(g: Graph, x: Value) -> Value:
    need(x.rank and not x.is_ever_empty)
    operator, reach = g.random.choice([("Sigmoid", 0.8), ("LeakyRelu", 3), ("Softmax", 0.5)])
    settings: dict[str, Any] = {"LeakyRelu": {"alpha": 0.2}, "Softmax": {"axis": -1}}
    attributes = settings.get(operator, {})
    x = on_grid(g, x)
    y = result(g, g.apply(operator, x.shape, x, **attributes), x, reach)
    extra = {"opset": 13} if operator == "Softmax" else {}
    if operator == "Softmax":
        # QLinearSoftmax multiplies by the whole part of 1 / scale, so it means the same as the
        # oracle's form only if that is all of it.
        scale = codes_of(y).scale
        whole = np.float32(1 / np.rint(1 / g.weights[scale]))
        g.weights[scale] = np.asarray(np.nextafter(whole, np.float32(0)))
    return spell(g, y, f"com.microsoft.QLinear{operator}", x, **attributes, **extra)


def concat(g: Graph, x: Value) -> Value:
    x, axis, size = on_grid(g, x), g.axis(x), g.size()
    other = second_operand(g, replaced(x.shape, axis, fixed(size)), codes_of(x).dtype)
    shape = replaced(x.shape, axis, tuple(length + size for length in x.shape[axis]))
    y = g.apply("Concat", shape, x, other, axis=axis)
    y = quantized(g, y, codes_of(x)) if g.chance(0.5) else result(g, y, x)
    name, scale, zero = codes_of(y)
    if uses_operators(g):
        with g.spelling_of(name):
            operands = scale, zero, *codes_of(x), *codes_of(other)
            g.node("com.microsoft.QLinearConcat", *operands, axis=axis)
    return y


def moved(g: Graph, x: Value, step: Step) -> Value:
    """Applies a step that only picks elements, to the codes or to their values."""
    codes = codes_of(x)
    if not uses_operators(g):
        return quantized(g, step(g, x), codes)
    with g.computing_in(codes.dtype):
        y = step(g, Value(codes.name, x.shape, codes.dtype))
    return dequantized(g, replace(codes, name=y.name), y.shape)


def view(g: Graph, x: Value) -> Value:
    steps = [views.transpose, views.merge_axes, views.split_axes, views.shuffle_channels]
    return moved(g, on_grid(g, x), g.random.choice([*steps, views.slice_axis, views.gather]))


def around_any_layer(g: Graph, x: Value) -> Value:
    steps = [layers.activation, layers.layer_norm, layers.reduce, layers.transposed_convolution]
    x = on_grid(g, x)
    return result(g, g.random.choice([*steps, views.pad, views.upsample])(g, x), x)


def round_trip(g: Graph, x: Value) -> Value:
    """Parameters for each channel, or 16 bits, which integer kernels must not take for theirs."""
    need(g.dtype is np.float32 and not x.is_ever_empty)
    axis, dtype = g.axis(x), g.random.choice([*BYTES, np.uint16, np.int16])
    channels = [size_of(x.shape[axis])] if dtype in BYTES else []
    scale = g.real(g.numbers().uniform(5, 9, channels) / 2 ** iinfo(dtype).bits)
    zero = g.constant(middle(dtype) + g.numbers().integers(-20, 20, channels), dtype)
    codes = g.node("QuantizeLinear", x, scale, zero, axis=axis)
    return g.apply("DequantizeLinear", x.shape, codes, scale, zero, axis=axis)


STEPS: Odds = {
    convolution: 12,
    dynamic_convolution: 1,
    product: 6,
    gemm: 5,
    product_of_data: 1,
    add: 3,
    pool: 4,
    unary: 1,
    concat: 1,
    view: 2,
    around_any_layer: 1,
    round_trip: 0.5,
}
