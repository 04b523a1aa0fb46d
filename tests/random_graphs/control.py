"""Steps with regions, and with sizes that data decide."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx
from onnx import TensorProto, helper

from random_graphs import layers
from random_graphs.graph import Graph, Value, each, fixed, need, replaced


@contextmanager
def region(g: Graph) -> Iterator[list[onnx.NodeProto]]:
    outer, g.nodes = g.nodes, []
    try:
        yield g.nodes
    finally:
        g.nodes = outer


def subgraph(
    nodes: Sequence[onnx.NodeProto], inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]
) -> onnx.GraphProto:
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "region", inputs, results)


def same_shape(g: Graph, x: Value) -> Value:
    for _ in range(g.random.randint(1, 3)):
        steps = [layers.activation, layers.binary, layers.softmax, layers.attention]
        x = g.random.choice(steps)(g, x)
    return x


def branch(g: Graph, x: Value) -> Value:
    condition = g.node("Less", g.input([]), g.weight([], 0.1))
    arms = {}
    for name in ("then_branch", "else_branch"):
        with region(g) as nodes:
            arms[name] = subgraph(nodes, [], [same_shape(g, x).name])
    return g.apply("If", x.shape, condition, **arms)


def loop(g: Graph, x: Value) -> Value:
    """Two values trade places on each trip, a third grows, and a fourth is collected."""
    axis = g.axis(x)
    trips = g.extent(g.random.randint(1, 3), least=1)
    limit = g.node("Size", g.input([trips]))
    trip, goes_on, a, b, grown = (g.new_name() for _ in range(5))
    inputs = [
        helper.make_tensor_value_info(trip, TensorProto.INT64, []),
        helper.make_tensor_value_info(goes_on, TensorProto.BOOL, []),
        *(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (a, b)),
        helper.make_tensor_value_info(grown, TensorProto.FLOAT, [None] * x.rank),
    ]
    with region(g) as nodes:
        y = g.apply("Tanh", x.shape, same_shape(g, Value(b, x.shape)))
        copies = [g.node("Identity", name) for name in (goes_on, a)]
        longer = g.node("Concat", grown, y, axis=axis)
        yields = [copies[0], y.name, copies[1], longer, g.node("Neg", y)]
    length = each(lambda size, count: size * (count + 1), x.shape[axis], trips)
    shapes = [x.shape, x.shape, replaced(x.shape, axis, length), (trips, *x.shape)]
    results = [Value(g.new_name(), shape) for shape in shapes]
    operands = [limit, g.constant(True, bool), x.name, g.operand(x.shape).name, x.name]
    names = [result.name for result in results]
    g.nodes.append(helper.make_node("Loop", operands, names, body=subgraph(nodes, inputs, yields)))
    result = g.random.choice(results)
    return g.apply("Identity", result.shape, result)


def slice_by_data(g: Graph, x: Value) -> Value:
    """The length comes from a tensor's values, so the compiler cannot know it."""
    axis = g.axis(x)
    need(min(x.shape[axis]))
    length = g.random.randint(1, min(x.shape[axis]))
    zero = g.node("Floor", g.node("Sigmoid", g.input([fixed(1)])))
    stop = g.node("Add", g.node("Cast", zero, to=TensorProto.INT64), g.constant([length]))
    shape = replaced(x.shape, axis, fixed(length))
    return g.apply("Slice", shape, x, g.constant([0]), stop, g.constant([axis]))


STEPS = {branch: 1, loop: 1, slice_by_data: 1}
