"""A graph under construction, which knows every shape in each of the runs that will test it."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper

RUNS = 3
MOST_ELEMENTS = 600_000
SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12)
EDGE_SIZES = (13, 15, 16, 17, 24, 31, 32, 33, 47, 48, 63, 64, 65, 97, 128, 129)

NARROW_TYPES = (np.float16, ml_dtypes.bfloat16)

# As NumPy's, but for every type. They come without annotations.
finfo: Callable[[type], Any] = ml_dtypes.finfo
iinfo: Callable[[type], Any] = ml_dtypes.iinfo

Extent = tuple[int, ...]  # one size for each run
Shape = tuple[Extent, ...]
Filler = Callable[[np.random.Generator, list[int]], NDArray[Any]]  # of an input, given its sizes


class UnsuitableError(Exception):
    """A step cannot be applied to this value."""


def need(condition: object) -> None:
    if not condition:
        raise UnsuitableError


def fixed(size: int) -> Extent:
    return (size,) * RUNS


ONE = fixed(1)


def is_fixed(extent: Extent) -> bool:
    return len(set(extent)) == 1


def size_of(extent: Extent) -> int:
    need(is_fixed(extent))
    return extent[0]


def each(function: Callable[..., int], *extents: Extent) -> Extent:
    return tuple(function(*sizes) for sizes in zip(*extents, strict=True))


def product(shape: Sequence[Extent]) -> Extent:
    return each(lambda *sizes: math.prod(sizes), ONE, *shape)


def replaced(shape: Shape, axis: int, *extents: Extent) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def type_number(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(frozen=True)
class Codes:
    """A quantised tensor, in the order in which operators take one."""

    name: str
    scale: str
    zero: str
    dtype: type

    def __iter__(self) -> Iterator[str]:
        return iter((self.name, self.scale, self.zero))


@dataclass(frozen=True)
class Value:
    """A tensor. Steps keep real elements near 1, so that one tolerance suits them all."""

    name: str
    shape: Shape
    dtype: type = np.float32
    codes: Codes | None = None  # that it was dequantised from

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_ever_empty(self) -> bool:
        return min(product(self.shape)) == 0


class Graph:
    def __init__(self, seed: int, attempt: int = 0) -> None:
        self.seed = seed
        self.random = random.Random(f"{seed} {attempt}")
        self.is_symbolic = self.chance(0.4)
        self.dtype: type = np.float32  # of new values
        self.has_doubles = True
        self.is_lossless = True  # its build rounds no weight or activation to fewer bits
        self.depth = 0  # of regions
        self.nodes: list[onnx.NodeProto] = []  # as the oracle computes them
        self.spellings: dict[str, list[onnx.NodeProto]] = {}  # what dnnc gets instead, by result
        self.computed: dict[str, type] = {}  # the results that rounding may disturb
        self.inputs: list[Value] = []
        self.fillers: dict[str, Filler] = {}  # of the inputs that are not simply random
        self.weights: dict[str, NDArray[Any]] = {}
        self.values: list[Value] = []  # that later steps may share
        self.steps: list[Step] = []  # that made those
        self.outputs: list[Value] = []
        self.name_count = 0

    def new_name(self) -> str:
        self.name_count += 1
        return f"g{self.seed}_{self.name_count}"

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def numbers(self) -> np.random.Generator:
        return np.random.default_rng(self.random.getrandbits(32))

    def size(self) -> int:
        return self.random.choice(SMALL_SIZES if self.chance(0.5) else EDGE_SIZES)

    def extent(self, size: int, least: int = 0) -> Extent:
        """`size` in the first run. In a symbolic graph, perhaps others in the rest."""
        if not self.is_symbolic or self.chance(0.5):
            return fixed(size)
        return (size, self.random.randint(1, size + 3), self.random.choice([least, 1, 1, 2]))

    def axis(self, x: Value) -> int:
        need(x.rank)
        return self.random.randrange(x.rank)

    def constant(self, values: ArrayLike, dtype: type = np.int64) -> str:
        name = self.new_name()
        self.weights[name] = np.asarray(values).astype(dtype)
        return name

    def real(self, values: ArrayLike) -> str:
        return self.constant(values, self.dtype)

    def weight(self, sizes: Sequence[int], scale: float = 1, mean: float = 0) -> str:
        need(math.prod(sizes) <= MOST_ELEMENTS)
        return self.real(self.numbers().normal(mean, scale, sizes))

    def input(self, shape: Sequence[Extent], filler: Filler | None = None) -> Value:
        need(max(product(shape)) <= MOST_ELEMENTS)
        self.inputs.append(Value(self.new_name(), tuple(shape), self.dtype))
        if filler:
            self.fillers[self.inputs[-1].name] = filler
        return self.inputs[-1]

    def operand(self, shape: Sequence[Extent]) -> Value:
        """An earlier value, a weight or a new input of this shape."""
        earlier = [v for v in self.values if (v.shape, v.dtype) == (tuple(shape), self.dtype)]
        if earlier and self.chance(0.6):
            return self.random.choice(earlier)
        if all(map(is_fixed, shape)) and self.chance(0.5):
            return Value(self.weight([extent[0] for extent in shape]), tuple(shape), self.dtype)
        return self.input(shape)

    def results(
        self, count: int, operator: str, *operands: Value | str, **attributes: Any
    ) -> list[str]:
        domain, _, operator = operator.rpartition(".")
        inputs = [value.name if isinstance(value, Value) else value for value in operands]
        names = [self.new_name() for _ in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names

    def node(self, operator: str, *operands: Value | str, **attributes: Any) -> str:
        return self.results(1, operator, *operands, **attributes)[0]

    def value(self, name: str, shape: Sequence[Extent]) -> Value:
        need(len(shape) <= 6 and max(product(shape)) <= MOST_ELEMENTS)
        self.computed[name] = self.dtype
        return Value(name, tuple(shape), self.dtype)

    def apply(
        self, operator: str, shape: Sequence[Extent], *operands: Value | str, **attributes: Any
    ) -> Value:
        return self.value(self.node(operator, *operands, **attributes), shape)

    def scaled(self, x: Value, scale: float) -> Value:
        return self.apply("Mul", x.shape, x, self.real(scale))

    def expose(self, x: Value) -> None:
        if not self.depth and x.name not in {output.name for output in self.outputs}:
            self.outputs.append(x)

    @contextmanager
    def computing_in(self, dtype: type) -> Iterator[None]:
        outer, self.dtype = self.dtype, dtype
        try:
            yield
        finally:
            self.dtype = outer

    @contextmanager
    def region(self) -> Iterator[list[onnx.NodeProto]]:
        outer, self.nodes = self.nodes, []
        self.depth += 1
        try:
            yield self.nodes
        finally:
            self.nodes = outer
            self.depth -= 1

    @contextmanager
    def spelling_of(self, name: str) -> Iterator[None]:
        """dnnc gets the nodes made here in place of those that led to `name`."""
        with self.region() as nodes:
            yield
        nodes[-1].output[0] = name
        self.spellings[name] = nodes


Step = Callable[[Graph, Value], Value]
Odds = Mapping[Step, float]
