"""A graph under construction, which knows every shape in each of the runs that will test it."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper

RUNS = 3
MOST_ELEMENTS = 600_000
SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12)
EDGE_SIZES = (13, 15, 16, 17, 24, 31, 32, 33, 47, 48, 63, 64, 65, 97, 128, 129)

Extent = tuple[int, ...]  # one size for each run
Shape = tuple[Extent, ...]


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


@dataclass(frozen=True)
class Value:
    """A float32 tensor. Steps keep its elements near 1, so that one tolerance suits them all."""

    name: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_ever_empty(self) -> bool:
        return min(product(self.shape)) == 0


class Graph:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.random = random.Random(seed)
        self.is_symbolic = self.random.random() < 0.4
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[Value] = []
        self.weights: dict[str, NDArray[Any]] = {}
        self.values: list[Value] = []  # that later steps may share
        self.outputs: list[Value] = []
        self.name_count = 0

    def new_name(self) -> str:
        self.name_count += 1
        return f"g{self.seed}_{self.name_count}"

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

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
        self.weights[name] = np.asarray(values, dtype)
        return name

    def weight(self, sizes: Sequence[int], scale: float = 1, mean: float = 0) -> str:
        need(math.prod(sizes) <= MOST_ELEMENTS)
        values = np.random.default_rng(self.random.getrandbits(32)).normal(mean, scale, sizes)
        return self.constant(values, np.float32)

    def input(self, shape: Sequence[Extent]) -> Value:
        need(max(product(shape)) <= MOST_ELEMENTS)
        self.inputs.append(Value(self.new_name(), tuple(shape)))
        return self.inputs[-1]

    def operand(self, shape: Sequence[Extent]) -> Value:
        """An earlier value, a weight or a new input of this shape."""
        earlier = [value for value in self.values if value.shape == tuple(shape)]
        if earlier and self.chance(0.6):
            return self.random.choice(earlier)
        if all(map(is_fixed, shape)) and self.chance(0.5):
            return Value(self.weight([extent[0] for extent in shape]), tuple(shape))
        return self.input(shape)

    def node(self, operator: str, *operands: Value | str, **attributes: Any) -> str:
        names = [value.name if isinstance(value, Value) else value for value in operands]
        self.nodes.append(helper.make_node(operator, names, [self.new_name()], **attributes))
        return str(self.nodes[-1].output[0])

    def apply(
        self, operator: str, shape: Sequence[Extent], *operands: Value | str, **attributes: Any
    ) -> Value:
        need(len(shape) <= 6 and max(product(shape)) <= MOST_ELEMENTS)
        return Value(self.node(operator, *operands, **attributes), tuple(shape))

    def scaled(self, x: Value, scale: float) -> Value:
        return self.apply("Mul", x.shape, x, self.constant(scale, np.float32))
