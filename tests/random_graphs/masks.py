"""Steps that filter a mask and decide by the result, as morphology does. Every sum is exact, so
ties are common and all must go the oracle's way. No value here is ever disturbed."""

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from random_graphs.control import subgraph
from random_graphs.graph import Extent, Graph, Odds, Value, fixed, need, size_of, type_number


def sparse_bits(numbers: np.random.Generator, sizes: list[int]) -> NDArray[np.float64]:
    return np.where(numbers.random(sizes) < numbers.choice([0.003, 0.03, 0.5]), 1.0, 0.0)


def _source(g: Graph, shape: list[Extent]) -> Value:
    """Small whole numbers, however a model comes by them."""
    match g.random.randrange(4):
        case 0:
            return g.input(shape, sparse_bits)
        case 1:
            name = g.node(g.random.choice(["Round", "Floor", "Sign"]), g.input(shape))
        case 2:
            with g.computing_in(g.random.choice([np.uint8, np.bool_])):
                name = g.node("Cast", g.input(shape, sparse_bits), to=TensorProto.FLOAT)
        case _:
            is_on = g.node("Greater", g.input(shape), g.real(g.random.choice([0, 2, 2.7])))
            name = g.node("Cast", is_on, to=TensorProto.FLOAT)
    return Value(name, tuple(shape))


def _filtered(g: Graph, x: Value) -> Value:
    channels, outputs = size_of(x.shape[1]), g.random.choice([1, 8, 16, 16, 24])
    taps, stride = g.random.choice([(3, 1), (3, 1), (3, 1), (5, 1), (7, 2), (1, 1)])
    sizes = [outputs, channels, taps, taps]
    least, most = g.random.choice([(1, 1), (1, 1), (0, 1), (-1, 1), (-2, 4)])
    weights = g.numbers().integers(least, most + 1, sizes) / g.random.choice([1, 1, 4])
    bias = [g.real(g.numbers().integers(-3, 3, outputs))] * g.chance(0.3)
    name = g.node("Conv", x, g.real(weights), *bias, pads=[taps // 2] * 4, strides=[stride] * 2)
    sides = (tuple((size - 1) // stride + 1 for size in extent) for extent in x.shape[2:])
    return Value(name, (x.shape[0], fixed(outputs), *sides))


def _passed_on(g: Graph, x: Value) -> Value:
    """What may lie between a filter and a decision."""
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    match g.random.randrange(6):
        case 0:
            name = g.node("MaxPool", x, **window)
        case 1:
            name = g.node("Clip", x, g.real(0), g.real(g.random.choice([1, 6])))
        case 2:
            name = g.node("Sub", g.real(1), x)
        case 3:
            turned = g.node("Transpose", x, perm=[0, 1, 3, 2])
            return Value(turned, (*x.shape[:2], x.shape[3], x.shape[2]))
        case 4:
            return Value(
                g.node("Concat", x, x, axis=0), (tuple(2 * n for n in x.shape[0]), *x.shape[1:])
            )
        case _:
            arms = {}
            for arm, operator in (("then_branch", "Relu"), ("else_branch", "Neg")):
                with g.region() as nodes:
                    arms[arm] = subgraph(nodes, [], [g.node(operator, x)])
            name = g.node("If", g.node("Less", g.input([]), g.real(0)), **arms)
    return Value(name, x.shape)


def _decided(g: Graph, x: Value) -> Value:
    """One last operation may round, since all round it alike."""
    level, y = np.float32(g.random.choice([0, 0, 1, 2, 9])), x.name
    if g.chance(0.3):
        scale = np.float32(g.random.choice([0.1, 3, 9]))
        divides = g.chance(0.5)
        y = g.node("Div" if divides else "Mul", y, g.real(scale))
        level = level / scale if divides else level * scale
    match g.random.randrange(5):
        case 0:
            return Value(g.node("Cast", y, to=TensorProto.BOOL), x.shape, np.bool_)
        case 1:
            y = g.node(g.random.choice(["Identity", "Floor", "Ceil", "Round"]), y)
            return Value(g.node("Cast", y, to=TensorProto.INT32), x.shape, np.int32)
        case 2:
            return Value(g.node("ArgMax", y, axis=3, keepdims=0), x.shape[:3], np.int64)
    operator = g.random.choice(["Greater", "Equal", "LessOrEqual"])
    return Value(g.node(operator, y, g.real(level)), x.shape, np.bool_)


def morphology(g: Graph, x: Value) -> Value:
    """The decision is an output. The parity of its sum also moves `x`."""
    need(g.is_lossless and not g.depth)
    sides = [g.extent(g.random.choice([8, 13, 20]), least=1) for _ in range(2)]
    with g.computing_in(np.float32):
        y = _filtered(g, _source(g, [fixed(1), fixed(g.random.choice([3, 8, 16, 16])), *sides]))
        if g.chance(0.5):
            y = _passed_on(g, y)
        if g.chance(0.3):
            y = _filtered(g, y)
        y = _decided(g, y)
    g.expose(y)
    count = g.node("ReduceSum", g.node("Cast", y, to=TensorProto.INT64), keepdims=0)
    parity = g.node("Cast", g.node("Mod", count, g.constant(2)), to=type_number(g.dtype))
    return g.apply("Add", x.shape, x, parity)


STEPS: Odds = {morphology: 0.5}
