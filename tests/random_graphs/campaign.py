"""Checks batches of graphs, and reduces a failure to the smallest graph that shows it."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from guarded import ERROR_POOL, Array, FaultError, Program, Request
from support import DNNC, write_case

from random_graphs.builds import Build
from random_graphs.generate import Recipe
from random_graphs.graph import RUNS
from random_graphs.models import model_of
from random_graphs.oracle import Sample, sample_of

HANG = 300  # seconds. A run takes about one, unless its work is quadratic in a long axis


def request_of(samples: Sequence[Sample], run: int) -> Request:
    inputs = [s.inputs[run][declared.name] for s in samples for declared in s.tested.input]
    outputs: list[Array] = [
        np.asarray(array, x.dtype)
        for s in samples
        for array, x in zip(s.expected[run], s.graph.outputs, strict=True)
    ]
    return Request(inputs, outputs)


def outline(model: onnx.ModelProto) -> str:
    """The model as text, with the larger weights shown as inputs."""
    graph = model.graph
    large = [weight for weight in graph.initializer if math.prod(weight.dims) > 8]
    ports = [onnx.helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in large]
    small = [weight for weight in graph.initializer if math.prod(weight.dims) <= 8]
    inputs = [*graph.input, *ports]
    return onnx.printer.to_text(
        onnx.helper.make_graph(graph.node, "g", inputs, graph.output, small)
    )


@dataclass(frozen=True)
class Failure:
    samples: Sequence[Sample]
    message: str

    @property
    def name(self) -> str:
        return "_".join(str(s.recipe.seed) for s in self.samples)

    def save(self, folder: Path) -> Path:
        """As a case for `dnnc verify`, with the model in text too."""
        model = model_of(s.tested for s in self.samples)
        names = [declared.name for declared in model.graph.input]
        requests = [request_of(self.samples, run) for run in range(RUNS)]
        data_sets = [(dict(zip(names, r.inputs, strict=True)), r.outputs) for r in requests]
        write_case(folder, model, *data_sets)
        (folder / "model.txt").write_text(outline(model))
        return folder


@dataclass(frozen=True)
class Checker:
    build: Build
    compares_unoptimized: bool = False
    dnnc: str = DNNC

    def outputs(self, samples: Sequence[Sample], *flags: str) -> list[list[Array]]:
        """By run, then by output."""
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "model.onnx"
            onnx.save(model_of(s.tested for s in samples), model)
            program = Program(Path(folder) / "bundle", self.build.environment, time_limit=HANG)
            program.build(model, [*self.build.flags, *flags], self.build.compiler, dnnc=self.dnnc)
            requests = [request_of(samples, run) for run in range(RUNS)]
            for pool_bytes in (32 << 20, 1 << 30):
                results = program.run(requests, pool_bytes=pool_bytes)
                if all(result.status != ERROR_POOL for result in results):
                    break
        for run, result in enumerate(results):
            if result.status:
                raise FaultError(f"run {run} failed: {result.message}")
        return [result.outputs for result in results]

    def complaints(self, samples: Sequence[Sample]) -> Iterator[Failure]:
        """One about the whole batch if it does not run, or else one for each wrong graph."""
        try:
            outputs = self.outputs(samples)
            plain = self.outputs(samples, "-O0") if self.compares_unoptimized else None
        except FaultError as error:
            yield Failure(samples, str(error))
            return
        first = 0
        for s in samples:
            own = slice(first, first := first + len(s.graph.outputs))
            lossy = replace(s, loss=self.build.loss)
            found = judge(lossy, [o[own] for o in outputs], plain and [o[own] for o in plain])
            if message := next(filter(None, found), ""):
                yield Failure([s], message)

    def failures(self, samples: Sequence[Sample]) -> Iterator[Failure]:
        """A graph is blamed alone only if it fails alone."""
        for failure in self.complaints(samples):
            if len(samples) == 1:
                yield failure
                continue
            half = len(samples) // 2
            is_named = len(failure.samples) == 1
            parts = [failure.samples] if is_named else [samples[:half], samples[half:]]
            smaller = [found for part in parts for found in self.failures(part)]
            yield from smaller or [Failure(samples, failure.message)]

    def first_failure(self, recipes: Iterable[Recipe]) -> Failure | None:
        samples = filter(None, map(sample_of, recipes))
        return next((failure for s in samples for failure in self.complaints([s])), None)

    def shrink(self, failure: Failure) -> Failure:
        """Drops steps from a lone graph's end, and then from its beginning."""
        if len(failure.samples) > 1:
            return failure
        recipe, steps = failure.samples[0].recipe, len(failure.samples[0].graph.values) - 1
        heads = (replace(recipe, last_step=step) for step in range(1, steps))
        failure = self.first_failure(heads) or failure
        recipe, steps = failure.samples[0].recipe, len(failure.samples[0].graph.values) - 1
        tails = (replace(recipe, first_step=step) for step in reversed(range(1, steps)))
        return self.first_failure(tails) or failure


def judge(s: Sample, outputs: list[list[Array]], plain: list[list[Array]] | None) -> Iterator[str]:
    for run, arrays in enumerate(outputs):
        for output, array in enumerate(arrays):
            yield s.complaint(run, output, array)
            if plain and (message := s.complaint(run, output, plain[run][output])):
                yield f"at -O0, {message}"
            if plain and (message := s.complaint(run, output, array, plain[run][output])):
                yield f"against -O0, {message}"
