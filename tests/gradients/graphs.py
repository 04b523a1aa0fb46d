"""Small random graphs, each with a branch or a loop, from the steps of random_graphs."""

import itertools
import math

import numpy as np
from random_graphs import control, dense, layers, transformer, views
from random_graphs.generate import Theme, take_step
from random_graphs.graph import RUNS, SMALL_SIZES, Extent, Graph, Odds, product
from random_graphs.models import graph_of
from random_graphs.oracle import random_input, session_of

from gradients.differences import Case, Run, nested
from gradients.suite import settings_in

MOST_ELEMENTS = 3000
MOST_NODES = 24
MOST_SOURCES = 6
ROUNDING = {"QuantizeLinear", "DequantizeLinear"}

STEPS: Odds = {
    **layers.STEPS,
    **views.STEPS,
    **transformer.STEPS,
    dense.grid_sample: 1,
    control.slice_by_data: 1,
    layers.change_precision: 0,
    layers.in_double: 0,
}
CONTROL_STEPS: Odds = {**control.STEPS, control.slice_by_data: 0, control.counted_loop: 1}


class SmallGraph(Graph):
    def size(self) -> int:
        return self.random.choice([*SMALL_SIZES, 17])


def small_shape(g: Graph) -> list[Extent]:
    return [g.extent(g.size()) for _ in range(g.random.choice([1, 2, 3, 3, 4, 4]))]


def attempt_case(seed: int, attempt: int) -> Case | None:
    g = SmallGraph(seed, attempt)
    odds = [CONTROL_STEPS, *[STEPS] * g.random.randint(1, 2)]
    for it in [STEPS, *g.random.sample(odds, len(odds))]:
        take_step(g, Theme(small_shape, it))
    g.expose(g.values[-1])
    graph = graph_of(g, lambda node: [node])
    operators = [node.op_type for region in nested(graph) for node in region.node]
    sizes = [*(max(product(x.shape)) for x in g.values), *(it.size for it in g.weights.values())]
    if max(sizes) > MOST_ELEMENTS or len(operators) > MOST_NODES or ROUNDING & {*operators}:
        return None
    weights = (
        it for it in graph.initializer if it.data_type == it.FLOAT and math.prod(it.dims) > 1
    )
    settings = settings_in(graph)
    floats = [it.name for it in (*graph.input, *weights) if it.name not in settings]
    sources = g.random.sample(floats, min(len(floats), MOST_SOURCES))
    names = {port.name for port in graph.input}
    inputs = [
        {x.name: random_input(g, x, run) for x in g.inputs if x.name in names}
        for run in range(RUNS if g.is_symbolic else 2)
    ]
    try:
        session = session_of(graph)
        runs = [Run(it, session.run(None, it)) for it in inputs]
    except Exception:  # ONNX Runtime refuses some empty tensors, with errors of no common class
        return None
    is_finite = all(np.isfinite(array).all() for run in runs for array in run.outputs)
    return Case(f"graph{seed}", graph, sources, runs) if sources and is_finite else None


def random_case(seed: int) -> Case:
    return next(filter(None, (attempt_case(seed, attempt) for attempt in itertools.count())))
