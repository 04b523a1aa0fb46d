"""Steps of networks that predict every pixel, for which the usual forms of a layer do badly."""

import math

import numpy as np
from onnx import TensorProto

from random_graphs.graph import Extent, Graph, Odds, Value, fixed, need, product, size_of
from random_graphs.layers import MOST_PRODUCTS
from random_graphs.views import factor_of


def large_image(g: Graph) -> list[Extent]:
    """Some have so many pixels that a sum over them is made in parts."""
    is_large = g.chance(0.4)
    sides = [g.random.choice([131, 150, 257] if is_large else [1, 2, 5, 9, 20]) for _ in range(2)]
    channels = g.random.choice([2, 4, 6] if is_large else [16, 18, 32, 48])
    return [g.extent(g.random.choice([1, 1, 2]), 1), fixed(channels), *map(g.extent, sides)]


def _convolution(g: Graph, x: Value, outputs: int, taps: list[int], dilation: int) -> Value:
    need(not x.is_ever_empty)
    channels = size_of(x.shape[1])
    groups = 2 if channels % 2 == outputs % 2 == 0 and g.chance(0.2) else 1
    stride = g.random.choice([1, 1, 1, 2])
    reach = [dilation * (count - 1) for count in taps]
    before = [total // 2 if g.chance(0.8) else g.random.randint(0, total) for total in reach]
    after = [total - first for total, first in zip(reach, before, strict=True)]
    extents = [tuple((size - 1) // stride + 1 for size in extent) for extent in x.shape[2:]]
    sizes = [outputs, channels // groups, *taps]
    need(max(product([x.shape[0], *extents])) * math.prod(sizes) < MOST_PRODUCTS)
    operands = g.weight(sizes, 1 / math.sqrt(math.prod(sizes[1:]))), g.weight([outputs])
    window = {"strides": [stride] * len(taps), "dilations": [dilation] * len(taps)}
    shape = [x.shape[0], fixed(outputs), *extents]
    return g.apply("Conv", shape, x, *operands, pads=before + after, group=groups, **window)


def atrous_convolution(g: Graph, x: Value) -> Value:
    need(3 <= x.rank <= 5)
    taps = [g.random.choice([1, 2, 3, 3, 3]) for _ in x.shape[2:]]
    return _convolution(g, x, g.size(), taps, g.random.choice([1, 3, 6, 12, 24]))


def colour_head(g: Graph, x: Value) -> Value:
    need(3 <= x.rank <= 4)
    taps = [g.random.choice([1, 3, 5, 7, 9]) for _ in x.shape[2:]]
    return _convolution(g, x, g.random.randint(1, 4), taps, g.random.choice([1, 1, 2]))


def _instance_norm(g: Graph, x: Value) -> Value:
    """The oracle works in float64, since its own operator's long sums drift."""
    parameters = g.weight([size_of(x.shape[1])], 0.1, 1), g.weight([size_of(x.shape[1])])
    wide = g.node("Cast", x, to=TensorProto.DOUBLE)
    centred = g.node("Sub", wide, g.node("ReduceMean", wide, g.constant([2])))
    variance = g.node("ReduceMean", g.node("Mul", centred, centred), g.constant([2]))
    deviation = g.node("Sqrt", g.node("Add", variance, g.constant(0.1, np.float64)))
    standard = g.node("Cast", g.node("Div", centred, deviation), to=TensorProto.FLOAT)
    scale, bias = (g.node("Unsqueeze", it, g.constant([1])) for it in parameters)
    y = g.apply("Add", x.shape, g.node("Mul", standard, scale), bias)
    with g.spelling_of(y.name):
        g.node("InstanceNormalization", x, *parameters, epsilon=0.1)
    return y


def group_norm(g: Graph, x: Value) -> Value:
    """As PyTorch exports it."""
    need(x.rank > 2 and not x.is_ever_empty)
    channels = size_of(x.shape[1])
    groups = factor_of(g, channels)
    rest = tuple(count // groups for count in product(x.shape[1:]))
    y = g.apply("Reshape", [x.shape[0], fixed(groups), rest], x, g.constant([0, groups, -1]))
    y = g.apply("Reshape", x.shape, _instance_norm(g, y), g.node("Shape", x))
    return g.apply("Mul", x.shape, y, g.weight([channels, *[1] * (x.rank - 2)], 0.1, 1))


def grid_sample(g: Graph, x: Value) -> Value:
    need(x.rank == 4 and not x.is_ever_empty)
    points = [g.extent(g.random.choice([1, 5, 17]), 1) for _ in range(2)]
    grid = g.input([x.shape[0], *points, fixed(2)])
    border = g.random.choice(["zeros", "border"])
    return g.apply("GridSample", [*x.shape[:2], *points], x, grid, padding_mode=border)


STEPS: Odds = {atrous_convolution: 1, colour_head: 1, group_norm: 1, grid_sample: 0.5}
