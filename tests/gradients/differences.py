"""Compares gradients, computed in float32, with central differences in float64.

Each output is weighted with random numbers, and the sum is the loss. One build gives its gradient
for each source, through ONNX's Gradient operator. Another, of the forward graph alone with every
float widened, gives the loss a small step either way along a random direction of one source. The
slope between those must be the gradient's product with that direction. A wrong element changes that
product by about its own error, so one direction checks a whole tensor.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from guarded import Array, FaultError, Program, Request
from onnx import TensorProto, helper, numpy_helper
from random_graphs.builds import BUILDS, Build
from support import DNNC

TRAINING = "ai.onnx.preview.training"
STEP = 1e-7
ACCURACY = 2e-4  # of a gradient, relative to its length
NOISE = 2e-6  # what float32 leaves of a gradient that cancels, relative to the weights' length
POOL_BYTES = 64 << 20

Inputs = Mapping[str, Array]


@dataclass(frozen=True)
class Run:
    inputs: Inputs
    outputs: Sequence[Array]  # only their shapes count


@dataclass(frozen=True)
class Case:
    """A graph whose outputs are all float32. Its names differ from those of every other case."""

    name: str
    graph: onnx.GraphProto
    sources: Sequence[str]  # inputs or initializers
    runs: Sequence[Run]
    opsets: Mapping[str, int] = field(default_factory=lambda: {"": 23})

    @cached_property
    def constants(self) -> dict[str, Array]:
        stored = (tensor for tensor in self.graph.initializer if tensor.name in self.sources)
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in stored}

    def values(self, run: int) -> dict[str, Array]:
        return {**self.runs[run % len(self.runs)].inputs, **self.constants}

    def outputs(self, run: int) -> Sequence[Array]:
        return self.runs[run % len(self.runs)].outputs

    @cached_property
    def weights(self) -> list[Array]:
        """Of each output's elements, for its largest size."""
        sizes = [
            max(a.size for a in it) for it in zip(*(r.outputs for r in self.runs), strict=True)
        ]
        return [
            np.random.default_rng(i).standard_normal(size, np.float32)
            for i, size in enumerate(sizes)
        ]

    def direction(self, run: int, source: int) -> Array:
        shape = self.values(run)[self.sources[source]].shape
        return np.asarray(np.random.default_rng([run, source]).standard_normal(shape))


def nested(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nested(attribute.g)


def widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def widen_tensor(tensor: onnx.TensorProto) -> None:
    if tensor.data_type == TensorProto.FLOAT:
        tensor.CopyFrom(
            numpy_helper.from_array(widened(numpy_helper.to_array(tensor)), tensor.name)
        )


def forward_graph(case: Case) -> onnx.GraphProto:
    """In float64, with every source as an input."""
    graph = onnx.GraphProto()
    graph.CopyFrom(case.graph)
    for tensor in [it for it in graph.initializer if it.name in case.sources]:
        graph.initializer.remove(tensor)
        graph.input.append(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
    for region in nested(graph):
        for port in (*region.input, *region.output):
            if port.type.tensor_type.elem_type == TensorProto.FLOAT:
                port.type.tensor_type.elem_type = TensorProto.DOUBLE
        for tensor in region.initializer:
            widen_tensor(tensor)
        for node in region.node:  # whose mean and deviation are float32 by default
            names = {attribute.name for attribute in node.attribute}
            if node.op_type == "LayerNormalization" and "stash_type" not in names:
                node.attribute.append(helper.make_attribute("stash_type", TensorProto.FLOAT))
        for attribute in (it for node in region.node for it in node.attribute):
            if attribute.HasField("t"):
                widen_tensor(attribute.t)
            if attribute.name in ("to", "dtype", "stash_type") and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.DOUBLE
    return graph


def backward_graph(case: Case) -> onnx.GraphProto:
    """Its outputs are the sources' gradients."""
    graph = onnx.GraphProto()
    graph.CopyFrom(case.graph)
    graph.ClearField("output")

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{case.name}/{len(graph.node)}"
        graph.node.append(
            helper.make_node(operator, inputs, [name], None, None, None, **attributes)
        )
        return name

    def constant(values: Array) -> str:
        name = f"{case.name}/constant{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    terms = []
    for output, weights in zip(case.graph.output, case.weights, strict=True):
        elements = node("Reshape", output.name, constant(np.array([-1])))
        shares = node("Slice", constant(weights), constant(np.array([0])), node("Shape", elements))
        terms.append(node("Mul", elements, shares))
    loss = node("Concat", *terms, axis=0)
    others = [port.name for port in graph.input if port.name not in case.sources]
    names = [f"{source}/gradient" for source in case.sources]
    named: dict[str, Any] = {"xs": case.sources, "y": loss, **({"zs": others} if others else {})}
    inputs = [*case.sources, *others]
    graph.node.append(helper.make_node("Gradient", inputs, names, None, None, TRAINING, **named))
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return graph


def model_of(graphs: Iterable[onnx.GraphProto], opsets: Mapping[str, int]) -> onnx.ModelProto:
    imports = [helper.make_opsetid(*opset) for opset in {**opsets, TRAINING: 1}.items()]
    model = onnx.ModelProto(ir_version=11, opset_import=imports)
    for graph in graphs:
        model.graph.MergeFrom(graph)
    return model


def loss_of(case: Case, outputs: Sequence[Array], other: Sequence[Array]) -> float:
    """Less that of `other`. Outputs that stay infinite do not count."""
    with np.errstate(invalid="ignore"):
        changes = [np.where(a == b, 0, a - b).ravel() for a, b in zip(outputs, other, strict=True)]
    return float(sum(it @ w[: it.size] for it, w in zip(changes, case.weights, strict=True)))


def shares(results: Sequence[Array], counts: Iterable[int]) -> Iterator[Sequence[Array]]:
    first = 0
    for count in counts:
        yield results[first : (first := first + count)]


@dataclass(frozen=True)
class Checker:
    """Cases that are checked together have the same opsets."""

    build: Build = BUILDS["native"]
    dnnc: str = DNNC

    def execute(self, model: onnx.ModelProto, requests: Sequence[Request]) -> list[list[Array]]:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, path := Path(folder) / "model.onnx")
            program = Program(Path(folder) / "bundle", self.build.environment)
            program.build(path, self.build.flags, self.build.compiler, dnnc=self.dnnc)
            results = program.run(requests, threads=1, pool_bytes=POOL_BYTES)
        if messages := [result.message for result in results if result.status]:
            raise FaultError(messages[0])
        return [result.outputs for result in results]

    def gradients(self, cases: Sequence[Case], runs: int) -> list[list[Sequence[Array]]]:
        """By run, by case and by source."""
        requests = [
            Request(
                [case.values(run)[port.name] for case in cases for port in case.graph.input],
                [case.values(run)[source] for case in cases for source in case.sources],
            )
            for run in range(runs)
        ]
        results = self.execute(model_of(map(backward_graph, cases), cases[0].opsets), requests)
        return [list(shares(it, (len(case.sources) for case in cases))) for it in results]

    def slopes(self, cases: Sequence[Case], runs: int) -> Array:
        """By run, by source and by case."""
        graphs = [forward_graph(case) for case in cases]
        most = max(len(case.sources) for case in cases)

        def request(run: int, source: int, step: float) -> Request:
            inputs = []
            for case, graph in zip(cases, graphs, strict=True):
                values = {name: widened(array) for name, array in case.values(run).items()}
                for name in case.sources[source : source + 1]:
                    values[name] = np.asarray(values[name] + step * case.direction(run, source))
                inputs += [values[port.name] for port in graph.input]
            return Request(inputs, [widened(it) for case in cases for it in case.outputs(run)])

        places = [(run, source) for run in range(runs) for source in range(most)]
        requests = [request(*place, step) for place in places for step in (STEP, -STEP)]
        plain = Checker(replace(BUILDS["native"], flags=("--no-validate",)))
        results = plain.execute(model_of(graphs, cases[0].opsets), requests)
        counts = [len(case.graph.output) for case in cases]
        changes = [
            list(map(loss_of, cases, shares(ahead, counts), shares(behind, counts)))
            for ahead, behind in zip(results[::2], results[1::2], strict=True)
        ]
        return np.asarray(np.reshape(changes, (runs, most, -1)) / (2 * STEP))

    def complaints(self, cases: Sequence[Case]) -> dict[str, str]:
        """By the names of the cases that are wrong, or that do not run."""
        runs = max(len(case.runs) for case in cases)
        try:
            gradients, slopes = self.gradients(cases, runs), self.slopes(cases, runs)
        except FaultError as error:
            if len(cases) == 1:
                return {cases[0].name: str(error)}
            half = len(cases) // 2
            found = self.complaints(cases[:half]) | self.complaints(cases[half:])
            return found or {cases[0].name: f"only in a batch: {error}"}
        found = {}
        for number, case in enumerate(cases):
            for run in range(len(case.runs)):
                for message in judge(case, run, gradients[run][number], slopes[run, :, number]):
                    found[case.name] = message
        return found


def judge(case: Case, run: int, gradients: Sequence[Array], slopes: Array) -> Iterator[str]:
    noise = NOISE * sum(np.linalg.norm(weights) for weights in case.weights)
    for source, (name, gradient) in enumerate(zip(case.sources, gradients, strict=True)):
        direction = case.direction(run, source)
        if gradient.shape != direction.shape:
            yield f"{name} has a gradient of shape {gradient.shape} in run {run}"
            continue
        slope = np.vdot(gradient, direction)
        length = np.linalg.norm(gradient.astype(np.float64))
        if not (np.isfinite(length) and abs(slope - slopes[source]) <= ACCURACY * length + noise):
            yield (
                f"{name} in run {run} has the slope {slope:.6g}, but should have "
                f"{slopes[source]:.6g}; the gradient's length is {length:.3g}"
            )
