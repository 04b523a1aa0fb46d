"""Writes the kit's models as cases for `dnnc verify`: a model, inputs, and what they should give.

With PyTorch, that draws the weights and computes the expected outputs. Without it, or for a model
that it does not run, the standard library draws and dnnc's CPU target computes.
"""

from __future__ import annotations

import math
import shutil
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Callable, Mapping, Sequence

from . import graph as graphs
from . import onnx_file, workloads
from .graph import Graph, Literal, Normal
from .tools import DNNC, run
from .zoo import SMALL, ZOO


@dataclass(frozen=True)
class Extra:
    """A model that is not the zoo's. It has no batch, and no peer."""

    make: Callable[[], Graph]
    data_sets: Sequence[Mapping[str, int]] = ({},)  # The open sizes of each.
    flags: Sequence[str] = field(default_factory=list)


EXTRAS = {
    "decoder": Extra(
        workloads.decoder,
        [{"tokens": 1, "past": 4096}, {"tokens": 128, "past": 0}],
        ["--kv-cache"],
    ),
    "detections": Extra(workloads.detections),
}
SMALL_EXTRAS = {
    "small_decoder": Extra(
        partial(workloads.decoder, layers=1, heads=4, words=100, context=100),
        [{"tokens": 1, "past": 70}, {"tokens": 9, "past": 0}],
        ["--kv-cache"],
    ),
    "small_detections": Extra(partial(workloads.detections, 500, 3)),
}


def extra_of(name: str) -> Extra | None:
    return EXTRAS.get(name) or SMALL_EXTRAS.get(name)


def graph_of(name: str, batch: int) -> Graph:
    extra = extra_of(name)
    return extra.make() if extra else {**ZOO, **SMALL}[name](batch)


def _write_inputs(data: Path, graph: Graph, sizes: Mapping[str, int], draw: graphs.Draw) -> None:
    data.mkdir()
    for number, (name, (element, declared)) in enumerate(graph.inputs.items()):
        shape = tuple(sizes[it] if isinstance(it, str) else it for it in declared)
        if element == onnx_file.FLOAT32:
            values = draw(Normal(name, shape))
        else:  # Tokens and positions, which both count on from the cache.
            numbers = range(sizes["past"], sizes["past"] + math.prod(shape))
            values = Literal(element, shape, tuple(numbers)).data
        (data / f"input_{number}.pb").write_bytes(onnx_file.tensor(name, element, shape, values))


def _write_with_pytorch(folder: Path, graph: Graph) -> None:
    from . import pytorch

    graph.write(folder / "model.onnx", pytorch.draw)
    _write_inputs(folder / "test_data_set_0", graph, {}, pytorch.draw)
    result = pytorch.expected(graph)
    tensor = onnx_file.tensor("", onnx_file.FLOAT32, result.shape, pytorch.bytes_of(result))
    (folder / "test_data_set_0" / "output_0.pb").write_bytes(tensor)


def _write_alone(folder: Path, graph: Graph, data_sets: Sequence[Mapping[str, int]]) -> None:
    model = graph.write(folder / "model.onnx")
    for number, sizes in enumerate(data_sets):
        data = folder / f"test_data_set_{number}"
        _write_inputs(data, graph, sizes, graphs.draw)
        run(DNNC, "run", model, "--data", data, "--save", data, "--save-format", "pb")


def ensure_case(work: Path, name: str, batch: int, has_pytorch: bool) -> Path:
    """The folder appears whole or not at all."""
    extra = extra_of(name)
    uses_pytorch = has_pytorch and not extra
    folder = work / "cases" / f"{name}-{batch}-{'pytorch' if uses_pytorch else 'cpu'}"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        if uses_pytorch:
            _write_with_pytorch(draft, graph_of(name, batch))
        else:
            _write_alone(draft, graph_of(name, batch), extra.data_sets if extra else [{}])
        draft.rename(folder)
    return folder
