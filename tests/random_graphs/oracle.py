"""What a graph should give, and how far from that a right answer may lie.

ONNX Runtime computes each graph in float32, unoptimised, and without its integer kernels, which
saturate on some processors. Most results simply agree within the promised accuracy. But a value
that is about to be quantised may lie on a tie, and one code that goes the other way changes much
that follows. So when a result differs, the oracle runs again with every value disturbed as rounding
might disturb it. A result is wrong if it strays much further than those runs do, at its worst
element or on average. Without a tie they do not stray, and the comparison stays strict.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper

from random_graphs.builds import BUILDS, Build
from random_graphs.generate import USUAL_THEMES, Recipe, grow
from random_graphs.graph import MOST_ELEMENTS, NARROW_TYPES, RUNS, Graph, Value, finfo, type_number
from random_graphs.models import graph_of, model_of, regions_of, tested_graph

Array = NDArray[Any]

# The largest error over the largest magnitude. bfloat16 has three bits fewer than float16.
ACCURACY = {np.float32: 2e-4, np.float16: 5e-3, ml_dtypes.bfloat16: 4e-2}
SUM_ERROR = 2e-6  # of a float32 sum of terms near 1
TIE_WIDTH = 2e-5  # wide enough for Winograd's error
LEEWAY = 2
NOISE_OFFSETS = 4096

# How far to push every tie one way, and how much noise to add.
TRIALS = [(1.0, 0.0), (-1.0, 0.0), *[(0.0, 1.0), (0.0, 0.3), (0.0, 0.05)] * 10]
NARROW_NUMBERS = {type_number(dtype) for dtype in NARROW_TYPES}


def widened(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype.type in NARROW_TYPES else array


def widen(declarations: Sequence[onnx.ValueInfoProto]) -> None:
    for declaration in declarations:
        if declaration.type.tensor_type.elem_type in NARROW_NUMBERS:
            declaration.type.tensor_type.elem_type = TensorProto.FLOAT


def in_float32(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    if node.op_type == "Cast" and node.attribute[0].i in NARROW_NUMBERS:
        node.attribute[0].i = TensorProto.FLOAT
    for region in regions_of(node):
        widen([*region.input, *region.output])
    return [node]


def disturbance(
    g: Graph, source: str, result: str, relative: float, absolute: float, leans: bool
) -> list[onnx.NodeProto]:
    with g.region() as nodes, g.computing_in(np.float32):
        start = g.constant([g.name_count % NOISE_OFFSETS])
        noise = g.node("Slice", "noise", start, g.node("Add", start, g.node("Size", source)))
        noise = g.node("Reshape", noise, g.node("Shape", source), allowzero=1)
        noise = g.node("Add", noise, "lean") if leans else noise
        factor = g.node("Add", g.node("Mul", noise, g.real(relative)), g.real(1))
        g.node("Add", g.node("Mul", source, factor), g.node("Mul", noise, g.real(absolute)))
    nodes[-1].output[0] = result
    return nodes


def with_disturbance(g: Graph, loss: float, node: onnx.NodeProto) -> list[onnx.NodeProto]:
    nodes = in_float32(node)
    if node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear"):
        source, node.input[0] = node.input[0], g.new_name()
        return disturbance(g, source, node.input[0], SUM_ERROR, TIE_WIDTH, leans=True) + nodes
    if (dtype := g.computed.get(node.output[0], int)) in ACCURACY:
        result, node.output[0] = node.output[0], g.new_name()
        errors = float(finfo(dtype).eps) + loss, SUM_ERROR + loss
        return nodes + disturbance(g, node.output[0], result, *errors, leans=False)
    return nodes


def session_of(graph: onnx.GraphProto) -> Any:
    widen(graph.input)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model_of([graph]).SerializeToString(), options)


def random_input(g: Graph, x: Value, run: int) -> Array:
    numbers = np.random.default_rng([*map(int, x.name[1:].split("_")), run])
    sizes = [extent[run] for extent in x.shape]
    if x.name in g.fillers:
        return np.asarray(g.fillers[x.name](numbers, sizes)).astype(x.dtype)
    if x.dtype in ACCURACY:
        return np.asarray(numbers.standard_normal(sizes, np.float32)).astype(x.dtype)
    return np.asarray(numbers.integers(0, 256, sizes, np.uint8)).view(x.dtype)


def gaps_between(actual: Array, expected: Array) -> Array:
    """NaNs and infinities must match. So must integers that are too large for a float64."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(actual.astype(np.float64) - expected)
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_same, 0, np.where(np.isnan(gaps) | (gaps == 0), np.inf, gaps))


def distances(actual: Array, expected: Array) -> Array:
    """The largest and the mean."""
    gaps = gaps_between(actual, expected)
    return np.array([gaps.max(initial=0), gaps.sum() / max(gaps.size, 1)])


@dataclass
class Sample:
    recipe: Recipe
    graph: Graph
    tested: onnx.GraphProto
    inputs: list[dict[str, Array]]  # by run
    expected: list[list[Array]]  # by run, then by output
    loss: float = 0  # the error that a lossy build may add to each value

    @functools.cached_property
    def accuracy(self) -> float:
        dtypes = {*self.graph.computed.values(), np.float32}
        return max(ACCURACY.get(dtype, 0) for dtype in dtypes)

    @functools.cached_property
    def disturbed_session(self) -> Any:
        rewrite = functools.partial(with_disturbance, self.graph, self.loss)
        graph = graph_of(self.graph, rewrite, widened)
        for name in ("lean", "noise"):
            graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return session_of(graph)

    def disturbed(self, run: int, lean: float, width: float, seed: int) -> list[Array]:
        noise = (
            2 * np.random.default_rng(seed).random(MOST_ELEMENTS + NOISE_OFFSETS, np.float32) - 1
        )
        feed = {name: widened(array) for name, array in self.inputs[run].items()}
        feed |= {"lean": np.array(lean, np.float32), "noise": width * noise}
        return list(self.disturbed_session.run(None, feed))

    def strayings(self, run: int, output: int) -> Iterator[Array]:
        """How far the disturbed runs have strayed so far, from none of them to all."""
        yield (furthest := np.zeros(2))
        for seed, (lean, width) in enumerate(TRIALS):
            result = self.disturbed(run, lean, width, seed)[output]
            yield (furthest := np.maximum(furthest, distances(result, self.expected[run][output])))

    def complaint(self, run: int, output: int, actual: Array, other: Array | None = None) -> str:
        """Why `actual` is not the oracle's answer, or the `other` build's; or nothing."""
        x = self.graph.outputs[output]
        expected = self.expected[run][output] if other is None else widened(other)
        title = f"{x.name} in run {run}"
        if (actual.dtype, actual.shape) != (np.dtype(x.dtype), expected.shape):
            wanted = f"{np.dtype(x.dtype)}{list(expected.shape)}"
            return f"{title} is {actual.dtype}{list(actual.shape)}, but should be {wanted}"
        actual = widened(actual)
        errors = distances(actual, expected)
        largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
        allowed = self.accuracy * largest if x.dtype in ACCURACY else 0
        for strayed in self.strayings(run, output):
            if (errors <= allowed + LEEWAY * strayed).all():
                return ""
        gaps = gaps_between(actual, expected)
        worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
        return (
            f"{title}, of shape {list(actual.shape)}, is {actual[worst]} at {list(worst)} but "
            f"should be {expected[worst]}; the mean error is {errors[1]:.2g}, and rounding "
            f"explains {strayed[0]:.2g} at worst and {strayed[1]:.2g} on average"
        )


def sample_of(recipe: Recipe) -> Sample | None:
    """None if ONNX Runtime cannot run the graph, as with some empty tensors."""
    g = grow(recipe)
    tested = tested_graph(g)
    names = {declared.name for declared in tested.input}
    inputs = [
        {x.name: random_input(g, x, run) for x in g.inputs if x.name in names}
        for run in range(RUNS)
    ]
    plain = graph_of(g, in_float32, widened)
    try:
        session = session_of(plain)
        feeds = ({name: widened(array) for name, array in arrays.items()} for arrays in inputs)
        return Sample(recipe, g, tested, inputs, [session.run(None, feed) for feed in feeds])
    except Exception:  # its errors share no narrower class
        return None


def draw(recipe: Recipe) -> Sample:
    attempts = (sample_of(replace(recipe, attempt=attempt)) for attempt in itertools.count())
    return next(sample for sample in attempts if sample)


def samples_of(
    seeds: range, themes: Sequence[str] = USUAL_THEMES, build: Build = BUILDS["native"]
) -> list[Sample]:
    traits = build.has_doubles, not build.loss
    return [draw(Recipe(seed, themes[seed % len(themes)], *traits)) for seed in seeds]
