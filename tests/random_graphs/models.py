"""Turns graphs into ONNX models, by rewriting each node and dropping what no output needs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from random_graphs.graph import Graph, Value, is_fixed, type_number

OPSETS = {"": 23, "com.microsoft": 1}

Rewrite = Callable[[onnx.NodeProto], Iterable[onnx.NodeProto]]


def regions_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def needed_nodes(
    nodes: Sequence[onnx.NodeProto], needed: set[str], given: set[str], rewrite: Rewrite
) -> list[onnx.NodeProto]:
    """Adds to `needed` all that they read. `rewrite` may change the node that it is handed."""
    kept = []
    for original in reversed(nodes):
        if needed.isdisjoint(original.output) or given.issuperset(original.output):
            continue
        copy = onnx.NodeProto()
        copy.CopyFrom(original)
        for region in regions_of(copy):
            needed.update(output.name for output in region.output)
            inner = needed_nodes(region.node, needed, given, rewrite)
            region.ClearField("node")
            region.node.extend(inner)
        for node in reversed(list(rewrite(copy))):
            needed.update(node.input)
            kept.append(node)
    return kept[::-1]


def declaration(x: Value) -> onnx.ValueInfoProto:
    sizes = [e[0] if is_fixed(e) else "_".join(["n", *map(str, e)]) for e in x.shape]
    return helper.make_tensor_value_info(x.name, type_number(x.dtype), sizes)


def graph_of(
    g: Graph,
    rewrite: Rewrite,
    convert: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray,
) -> onnx.GraphProto:
    inputs = {x.name: x for x in g.inputs}
    needed = {x.name for x in g.outputs}
    nodes = needed_nodes(g.nodes, needed, set(inputs), rewrite)
    weights = {name: v for name, v in g.weights.items() if name in needed and name not in inputs}
    return helper.make_graph(
        nodes,
        "random",
        [declaration(x) for x in inputs.values() if x.name in needed],
        [helper.make_empty_tensor_value_info(x.name) for x in g.outputs],
        [numpy_helper.from_array(convert(array), name) for name, array in weights.items()],
    )


def tested_graph(g: Graph) -> onnx.GraphProto:
    return graph_of(g, lambda node: g.spellings.get(node.output[0], [node]))


def model_of(graphs: Iterable[onnx.GraphProto]) -> onnx.ModelProto:
    """The graphs side by side."""
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    model = onnx.ModelProto(ir_version=11, opset_import=opsets)
    for graph in graphs:
        model.graph.MergeFrom(graph)
    return model
