"""A notation for small graphs whose sizes may be pinned or open, and usual or ten times that.

`op("Softmax", floats(*TOKENS), axis=1)` is a graph. An operand is an `Input`, another `op`, None
for one that is left out, or else a constant.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.runtimes.arrays import Array, aligned_array


@dataclass(frozen=True)
class Size:
    """An extent that an open build leaves open."""

    label: str
    usual: int
    large: int


Extent = int | Size

# In each of these shapes, the large sizes give ten times the elements.
BATCH, HEIGHT, WIDTH = Size("batch", 1, 1), Size("height", 56, 140), Size("width", 56, 224)
LENGTH, ROWS = Size("length", 256, 2560), Size("rows", 1000, 10000)
IMAGE = (BATCH, 64, HEIGHT, WIDTH)
PHOTO = (BATCH, 3, Size("photo_height", 224, 560), Size("photo_width", 224, 896))
TOKENS = (BATCH, LENGTH, 768)
TABLE = (ROWS, 100)


def extent_of(extent: Extent, is_large: bool) -> int:
    return extent if isinstance(extent, int) else extent.large if is_large else extent.usual


@dataclass(frozen=True, eq=False)
class Input:
    shape: Sequence[Extent]
    dtype: str
    make: Callable[[tuple[int, ...], bool], Any]  # From the shape, and whether it is the large one.

    def values(self, is_large: bool) -> Array:
        shape = tuple(extent_of(extent, is_large) for extent in self.shape)
        array = aligned_array(shape, self.dtype)
        array[...] = self.make(shape, is_large)
        return array


@cache
def _noise() -> Array:
    return np.random.default_rng(0).random(4_000_037, np.float32)


def uniform(shape: Sequence[int], seed: int = 0) -> Array:
    """In [0, 1). Drawing new numbers for each case would take longer than racing it."""
    start, count = seed * 100_003 % 1_000_000, math.prod(shape)
    return np.resize(_noise()[start : start + count], shape)


def floats(
    *shape: Extent, low: float = -3, high: float = 3, dtype: str = "float32", seed: int = 0
) -> Input:
    return Input(shape, dtype, lambda sizes, _: low + (high - low) * uniform(sizes, seed))


def integers(*shape: Extent, below: Extent, dtype: str = "int64", seed: int = 0) -> Input:
    return Input(
        shape,
        dtype,
        lambda sizes, large: (uniform(sizes, seed) * np.float64(extent_of(below, large))) // 1,
    )


def codes(*shape: Extent, seed: int = 0) -> Input:
    return integers(*shape, below=256, dtype="uint8", seed=seed)


def flags(*shape: Extent, seed: int = 0) -> Input:
    return integers(*shape, below=2, dtype="bool", seed=seed)


def sizes(*extents: Extent, dtype: str = "int64") -> Input:
    """The numbers themselves, as an input."""
    return Input([len(extents)], dtype, lambda _, large: [extent_of(it, large) for it in extents])


def weights(*shape: int, seed: int = 1) -> Array:
    return (uniform(shape, seed) - np.float32(0.5)) * np.float32(0.2)


def weight_codes(*shape: int, dtype: str = "int8") -> Array:
    """Of seven bits, so that ONNX Runtime's products cannot saturate on any processor."""
    return np.asarray(uniform(shape, 2) * 128 - (64 if dtype == "int8" else 0), dtype)


@dataclass(frozen=True, eq=False)
class Op:
    operator: str  # As `dnnc operators` spells it.
    operands: Sequence[Any]
    attributes: Mapping[str, Any]
    results: int = 1  # As an operand, it stands for its first.

    def nodes(self) -> Iterator["Op"]:
        for operand in self.operands:
            if isinstance(operand, Op):
                yield from operand.nodes()
        yield self


def op(operator: str, /, *operands: Any, results: int = 1, **attributes: Any) -> Op:
    return Op(operator, operands, attributes, results)


@dataclass(frozen=True)
class Case:
    graph: Op
    remark: str = ""  # Sets it apart from other cases of the same operators.
    opset: int = 21
    ml_opset: int = 3
    tolerance: float = 2e-4
    rounds: bool = False  # Its integers are rounded floats, so a tie may move them by 1.
    is_random: bool = False  # So only its shape is checked.
    title: str = field(default="", kw_only=True)  # In place of a long list of operators.

    @property
    def operators(self) -> list[str]:
        return [node.operator for node in dict.fromkeys(self.graph.nodes())]

    @property
    def name(self) -> str:
        names = "+".join(self.operators).replace("com.microsoft.", "ms.")
        return f"{self.title or names.replace('ai.onnx.ml.', '')} {self.remark}".strip()

    @property
    def inputs(self) -> dict[str, Input]:
        found = [it for node in self.graph.nodes() for it in node.operands if isinstance(it, Input)]
        return {f"x{position}": it for position, it in enumerate(dict.fromkeys(found))}

    def model(self, is_open: bool, is_large: bool) -> onnx.ModelProto:
        def declared(extent: Extent) -> int | str:
            if is_open and isinstance(extent, Size):
                return extent.label
            return extent_of(extent, is_large)

        graph = helper.make_graph([], "case", [], [])
        names: dict[Input | Op, str] = {it: name for name, it in self.inputs.items()}
        for name, it in self.inputs.items():
            element = helper.np_dtype_to_tensor_dtype(np.dtype(it.dtype))
            shape = list(map(declared, it.shape))
            graph.input.append(helper.make_tensor_value_info(name, element, shape))

        def name_of(operand: Any) -> str:
            if operand is None or isinstance(operand, Input | Op):
                return names[operand] if operand else ""
            value = np.float32(operand) if type(operand) is float else operand
            name = f"w{len(graph.initializer)}"
            graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
            return name

        for node in dict.fromkeys(self.graph.nodes()):
            domain, _, operator = node.operator.rpartition(".")
            results = [f"y{len(graph.node)}_{n}" for n in range(node.results)]
            operands = list(map(name_of, node.operands))
            made = helper.make_node(operator, operands, results, domain=domain, **node.attributes)
            graph.node.append(made)
            names[node] = results[0]
        graph.output.extend(map(helper.make_empty_tensor_value_info, graph.node[-1].output))
        opsets = {"": self.opset, "ai.onnx.ml": self.ml_opset, "com.microsoft": 1}
        imports = [helper.make_opsetid(*it) for it in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)
