"""Grows a graph from a seed, and writes several graphs as one case for `dnnc verify`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from support import Arrays, make_model, reference, write_case

from random_graphs import control, layers, views
from random_graphs.graph import RUNS, Graph, UnsuitableError, Value, fixed, is_fixed, replaced

Step = Callable[[Graph, Value], Value]

MOST_STEPS = 8
STEPS: dict[Step, int] = {**layers.STEPS, **views.STEPS, **control.STEPS}

# Each graph favours a few steps, since some passes act only on a run of their like.
IMAGE_THEME = {layers.wide_convolution: 60, layers.convolution: 30, views.pad: 12, layers.pool: 12}
VIEW_THEME = {step: 6 * weight for step, weight in views.STEPS.items()} | {layers.matmul: 20}
THEMES: list[Mapping[Step, int]] = [
    STEPS,
    STEPS | IMAGE_THEME,
    STEPS,
    STEPS | VIEW_THEME,
    STEPS | IMAGE_THEME,
]


def theme_of(g: Graph) -> Mapping[Step, int]:
    return THEMES[g.seed % len(THEMES)]


def first_value(g: Graph) -> Value:
    choice = g.random.choice
    start = g.operand if g.chance(0.25) else g.input  # a weight tests constant folding
    if g.chance(0.9 if theme_of(g).items() >= IMAGE_THEME.items() else 0.3):
        sides = [g.extent(choice([1, 4, 7, 9, 14, 17, 28, 37, 56]), least=3) for _ in range(2)]
        return start([g.extent(choice([1, 1, 2])), fixed(g.size()), *sides])
    sizes = [g.size() for _ in range(choice([1, 2, 2, 3, 3, 3, 4, 5]))]
    if g.chance(0.3):
        sizes[g.random.randrange(len(sizes))] = choice([0, 257, 500, 1031])
    return start([g.extent(size) for size in sizes])


def take_step(g: Graph) -> None:
    """Draws steps until one suits."""
    while True:
        node_count, input_count = len(g.nodes), len(g.inputs)
        try:
            if not g.values:
                return g.values.append(first_value(g))
            (step,) = g.random.choices(list(theme_of(g)), list(theme_of(g).values()))
            return g.values.append(step(g, g.values[-1]))
        except UnsuitableError:
            del g.nodes[node_count:], g.inputs[input_count:]


def pinned(g: Graph, x: Value) -> Value:
    """Outputs are written at a model's end, too far from a graph's other kernels to share a task
    with them. Joining an empty tensor makes the last step stay where it is."""
    nothing = g.input(replaced(x.shape, 0, fixed(0)))
    return g.apply("Concat", x.shape, x, nothing, axis=0)


def grow(seed: int, most_steps: int = MOST_STEPS) -> Graph:
    """With fewer steps, the result is the beginning of the same graph."""
    g = Graph(seed)
    take_step(g)
    for _ in range(min(g.random.randint(2, MOST_STEPS), most_steps)):
        if len(g.values) > 1 and g.chance(0.1):
            g.outputs.append(g.values[-1])
        take_step(g)
    last = g.values[-1]
    g.outputs.append(pinned(g, last) if last.rank and seed % 2 else last)
    return g


def inputs_of(g: Graph, run: int) -> Arrays:
    numbers = np.random.default_rng([g.seed, run])
    return {
        value.name: numbers.standard_normal([extent[run] for extent in value.shape], np.float32)
        for value in g.inputs
    }


def model_of(graphs: Sequence[Graph]) -> onnx.ModelProto:
    shapes: dict[str, list[int | str]] = {
        value.name: [e[0] if is_fixed(e) else "_".join(["n", *map(str, e)]) for e in value.shape]
        for g in graphs
        for value in g.inputs
    }
    return make_model(
        [node for g in graphs for node in g.nodes],
        {name: array for g in graphs for name, array in inputs_of(g, 0).items()},
        [value.name for g in graphs for value in g.outputs],
        {name: array for g in graphs for name, array in g.weights.items()},
        shapes=shapes,
    )


@dataclass(frozen=True)
class Sample:
    graph: Graph
    expected: list[list[Any]]  # by run, then by output


def sample(seed: int, most_steps: int = MOST_STEPS) -> Sample | None:
    """None if ONNX Runtime cannot run the graph, as with some empty tensors."""
    g = grow(seed, most_steps)
    model = model_of([g])
    try:
        return Sample(g, [reference(model, inputs_of(g, run)) for run in range(RUNS)])
    except Exception:  # its errors share no narrower class
        return None


def write_samples(folder: Path, samples: Sequence[Sample]) -> Path:
    data_sets = [
        (
            {name: array for s in samples for name, array in inputs_of(s.graph, run).items()},
            [array for s in samples for array in s.expected[run]],
        )
        for run in range(RUNS)
    ]
    return write_case(folder, model_of([s.graph for s in samples]), *data_sets)
