"""Joins several cases into one model, since a build costs far more than a small case does."""

from collections.abc import Sequence
from pathlib import Path

import onnx


def add_prefix(graph: onnx.GraphProto, prefix: str) -> None:
    for value in (*graph.input, *graph.output):
        value.name = prefix + value.name
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = prefix + dim.dim_param
    for tensor in (*graph.initializer, *(it.values for it in graph.sparse_initializer)):
        tensor.name = prefix + tensor.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                add_prefix(attribute.g, prefix)
    graph.ClearField("value_info")


def batch_key(path: Path) -> object:
    """Cases can be joined if their keys are equal."""
    model = onnx.load(path)
    ports = (*model.graph.input, *model.graph.output)
    is_plain = all(port.type.HasField("tensor_type") for port in ports)
    if not is_plain or model.functions or path.parents[1].name != "node":
        return path
    if len(list(path.parent.glob("*/*.pb"))) != len(ports):
        return path
    return frozenset((it.domain, it.version) for it in model.opset_import)


def write_batch(folder: Path, paths: Sequence[Path]) -> None:
    joined = onnx.load(paths[0])
    joined.graph.Clear()
    data = folder / "test_data_set_0"
    data.mkdir()
    for number, path in enumerate(paths):
        graph = onnx.load(path).graph
        add_prefix(graph, f"case{number}_")
        for side in ("input", "output"):
            for position, port in enumerate(getattr(graph, side)):
                tensor = onnx.load_tensor(path.parent / data.name / f"{side}_{position}.pb")
                tensor.name = port.name
                place = len(getattr(joined.graph, side)) + position
                onnx.save_tensor(tensor, data / f"{side}_{place}.pb")
        joined.graph.MergeFrom(graph)
    onnx.save(joined, folder / "model.onnx")
