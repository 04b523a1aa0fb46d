"""Steps with regions, which nest, and with sizes that data decide."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from random_graphs import layers, quantized, transformer
from random_graphs.graph import (
    Graph,
    Odds,
    Step,
    UnsuitableError,
    Value,
    each,
    fixed,
    need,
    replaced,
    size_of,
    type_number,
)

DEEPEST = 3


def subgraph(
    nodes: Sequence[onnx.NodeProto], inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]
) -> onnx.GraphProto:
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "region", inputs, results)


def declared(g: Graph, name: str, shape: Sequence[None] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, type_number(g.dtype), shape)


def loop_inputs(trip: str, goes_on: str) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(trip, TensorProto.INT64, []),
        helper.make_tensor_value_info(goes_on, TensorProto.BOOL, []),
    ]


def same_shape(g: Graph, x: Value) -> Value:
    """The body of a region."""
    steps: list[Step] = [layers.activation, layers.binary, layers.softmax, layers.attention]
    steps += [transformer.norm, transformer.feed_forward, quantized.add]
    steps += [branch, counted_loop, scan] * (g.depth < DEEPEST)
    for _ in range(g.random.randint(1, 2)):
        node_count = len(g.nodes)
        try:
            x = g.random.choice(steps)(g, x)
        except UnsuitableError:
            del g.nodes[node_count:]
            x = layers.binary(g, x)
    return x


def branch(g: Graph, x: Value) -> Value:
    condition = g.node("Less", g.input([]), g.weight([], 0.1))
    arms = {}
    for name in ("then_branch", "else_branch"):
        with g.region() as nodes:
            arms[name] = subgraph(nodes, [], [same_shape(g, x).name])
    return g.apply("If", x.shape, condition, **arms)


def counted_loop(g: Graph, x: Value) -> Value:
    """A `for` loop, or a `while` loop that counts by itself. The body reads the trip."""
    trip, goes_on, carried = (g.new_name() for _ in range(3))
    is_while = g.chance(0.5)
    limit = g.node("Size", g.input([g.extent(g.random.randint(0, 3))]))
    with g.region() as nodes:
        y = g.apply("Tanh", x.shape, same_shape(g, Value(carried, x.shape, g.dtype)))
        y = g.apply("Sub", x.shape, y, g.node("Cast", trip, to=type_number(g.dtype)))
        again = g.node("Less", trip, limit) if is_while else g.node("Identity", goes_on)
    body = subgraph(nodes, [*loop_inputs(trip, goes_on), declared(g, carried)], [again, y.name])
    return g.apply("Loop", x.shape, "" if is_while else limit, g.constant(True, bool), x, body=body)


def scan(g: Graph, x: Value) -> Value:
    need(not x.is_ever_empty)
    axis = g.axis(x)
    shape = replaced(x.shape, axis)
    state, item = g.new_name(), g.new_name()
    with g.region() as nodes:
        y = g.apply("Tanh", shape, same_shape(g, g.apply("Add", shape, state, item)))
        yields = [y.name, g.node("Sub", y, item)]
    ports = [declared(g, name, [None] * len(shape)) for name in (state, item, *yields)]
    attributes = {
        "body": helper.make_graph(nodes, "region", ports[:2], ports[2:]),
        "scan_input_axes": [axis],
        "scan_output_axes": [axis],
        "scan_input_directions": [g.random.randint(0, 1)],
    }
    _, collected = g.results(2, "Scan", g.operand(shape), x, num_scan_inputs=1, **attributes)
    return g.apply("Identity", x.shape, collected)


def loop(g: Graph, x: Value) -> Value:
    """Two values trade places on each trip, a third grows, and a fourth is collected."""
    axis = g.axis(x)
    trips = g.extent(g.random.randint(1, 3), least=1)
    limit = g.node("Size", g.input([trips]))
    trip, goes_on, a, b, grown = (g.new_name() for _ in range(5))
    carried = [declared(g, a), declared(g, b), declared(g, grown, [None] * x.rank)]
    with g.region() as nodes:
        y = g.apply("Tanh", x.shape, same_shape(g, Value(b, x.shape, g.dtype)))
        copies = [g.node("Identity", name) for name in (goes_on, a)]
        longer = g.node("Concat", grown, y, axis=axis)
        yields = [copies[0], y.name, copies[1], longer, g.node("Neg", y)]
    body = subgraph(nodes, [*loop_inputs(trip, goes_on), *carried], yields)
    length = each(lambda size, count: size * (count + 1), x.shape[axis], trips)
    shapes = [x.shape, x.shape, replaced(x.shape, axis, length), (trips, *x.shape)]
    operands = [limit, g.constant(True, bool), x.name, g.operand(x.shape).name, x.name]
    names = g.results(4, "Loop", *operands, body=body)
    chosen = g.random.randrange(4)
    return g.apply("Identity", shapes[chosen], names[chosen])


def recurrent(g: Graph, x: Value) -> Value:
    need(x.rank == 3 and not x.is_ever_empty and max(x.shape[0]) < 70)
    operator, gates = g.random.choice([("LSTM", 4), ("GRU", 3)])
    direction, ways = g.random.choice([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    depth, hidden = size_of(x.shape[2]), g.size()
    weights = [g.weight([ways, gates * hidden, size], size**-0.5) for size in (depth, hidden)]
    bias = g.weight([ways, 2 * gates * hidden], 0.5)
    shape = [x.shape[0], fixed(ways), x.shape[1], fixed(hidden)]
    return g.apply(operator, shape, x, *weights, bias, hidden_size=hidden, direction=direction)


def slice_by_data(g: Graph, x: Value) -> Value:
    """The length comes from a tensor's values, so the compiler cannot know it."""
    axis = g.axis(x)
    need(min(x.shape[axis]))
    length = g.random.randint(1, min(x.shape[axis]))
    with g.computing_in(np.float32):
        zero = g.node("Floor", g.node("Sigmoid", g.input([fixed(1)])))
    stop = g.node("Add", g.node("Cast", zero, to=TensorProto.INT64), g.constant([length]))
    shape = replaced(x.shape, axis, fixed(length))
    return g.apply("Slice", shape, x, g.constant([0]), stop, g.constant([axis]))


STEPS: Odds = {branch: 1, counted_loop: 0.5, scan: 0.5, loop: 1, recurrent: 1, slice_by_data: 1}
