"""Steps that hash positions and sizes, in integer arithmetic that wraps. Results must be exact."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from random_graphs.graph import (
    ONE,
    Graph,
    Odds,
    Shape,
    Value,
    iinfo,
    need,
    type_number,
)

# The multipliers of well-known hashes and generators, and numbers at the ends of the types.
LARGE = (
    *(73856093, 1103515245, 2654435761, 6364136223846793005, 0x9E3779B97F4A7C15),
    *(2**31 - 1, 2**31, 2**32, 2**40 + 1, 3**38, 5**27, 2**62, 2**63 - 9, 2**63),
)
SMALL = (2, 3, 5, 7, 16, 1000, 48271)


@dataclass(frozen=True)
class Hasher:
    """Combines integers that all broadcast to one shape."""

    g: Graph
    dtype: type = np.int64

    def number(self) -> str:
        g, limits = self.g, iinfo(self.dtype)
        chosen = g.random.choice(LARGE if g.chance(0.75) else SMALL) * g.random.choice([1, 1, -1])
        return g.constant((chosen - limits.min) % 2**limits.bits + limits.min, self.dtype)

    def divisor(self) -> str:
        g = self.g
        is_negative = iinfo(self.dtype).min < 0 and g.chance(0.2)
        return g.constant(g.random.choice([*SMALL, 2**31 - 1]) * (-1) ** is_negative, self.dtype)

    def extreme(self, a: str, b: str) -> str:
        """The oracle's own Max and Min are wrong for some large integers."""
        g, is_max = self.g, self.g.chance(0.5)
        y = g.node("Where", g.node("Less", a, b), *([b, a] if is_max else [a, b]))
        with g.spelling_of(y):
            g.node("Max" if is_max else "Min", a, b)
        return y

    def power(self, a: str) -> str:
        """The oracle's own Pow goes through float64."""
        g, y, exponent = self.g, a, self.g.random.choice([2, 3, 5, 9])
        for _ in range(exponent - 1):
            y = g.node("Mul", y, a)
        with g.spelling_of(y):
            g.node("Pow", a, g.constant(exponent))
        return y

    def signed_step(self, a: str, b: str) -> str:
        g = self.g
        match g.random.randrange(5):
            case 0:
                return self.extreme(a, b)
            case 1:
                return self.power(a)
            case 2:
                return g.node(g.random.choice(["Neg", "Abs"]), a)
            case 3:
                return g.node("Where", g.node("Less", a, b), self.number(), a)
        other = Hasher(g, g.random.choice([np.int32, np.int64, np.uint32, np.uint64]))
        y = other.plain_step(g.node("Cast", a, to=type_number(other.dtype)), other.number())
        return g.node("Cast", y, to=type_number(self.dtype))

    def plain_step(self, a: str, b: str) -> str:
        g = self.g
        operator = g.random.choice(["Mul", "Mul", "Mul", "Add", "Sub", "BitwiseXor", "Div", "Mod"])
        return g.node(operator, a, self.divisor() if operator in ("Div", "Mod") else b)

    def spread(self, source: str) -> str:
        """Most hashes begin with a product that overflows."""
        g = self.g
        y = g.node("Cast", source, to=type_number(self.dtype))
        y = self.power(y) if g.chance(0.15) else y
        for _ in range(g.random.choice([0, 1, 1, 2, 2])):
            y = g.node("Mul", y, self.number())
            y = g.node("Add", y, self.number()) if g.chance(0.3) else y
        return y

    def mix(self, sources: list[str]) -> str:
        """Each source takes part, so the result has the shape of them all."""
        g = self.g
        y, *others = (self.spread(name) for name in sources)
        for other in others:
            y = g.node(g.random.choice(["Add", "Add", "Sub", "Mul", "BitwiseXor"]), y, other)
        for _ in range(g.random.choice([0, 1, 1, 2, 4])):
            step = self.plain_step if g.chance(0.6) else self.signed_step
            y = step(y, g.random.choice(others) if others and g.chance(0.3) else self.number())
        return y


def _length(g: Graph, x: Value, axis: int) -> str:
    return g.node("Gather", g.node("Shape", x), g.constant(axis))


def _positions(g: Graph, x: Value, axis: int) -> str:
    return g.node("Range", g.constant(0), _length(g, x, axis), g.constant(1))


def _hash(g: Graph, sources: list[str]) -> str:
    hasher = Hasher(g, np.int64 if g.chance(0.8) else np.int32)
    return g.node("Cast", hasher.mix(sources), to=TensorProto.INT64)


def _expose(g: Graph, name: str, shape: Shape) -> None:
    if g.chance(0.6):
        g.expose(Value(name, shape, np.int64))
    else:
        g.expose(Value(g.node("Less", name, g.constant(0)), shape, np.bool_))


def hashed_noise(g: Graph, x: Value) -> Value:
    """As a hashed position encoding, or a dropout mask from a counter."""
    need(not x.is_ever_empty)
    axes = sorted({g.axis(x) for _ in range(g.random.randint(1, 3))})
    shape = tuple(extent if axis in axes else ONE for axis, extent in enumerate(x.shape))
    sources = []
    for axis in axes:
        along = [-1 if other == axis else 1 for other in range(x.rank)]
        sources.append(g.node("Reshape", _positions(g, x, axis), g.constant(along)))
    if g.chance(0.3):
        sources.append(g.node("Size", x) if g.chance(0.5) else _length(g, x, g.axis(x)))
    if g.chance(0.25):
        with g.computing_in(np.uint8):
            sources.append(g.input(shape).name)
    hashed = _hash(g, g.random.sample(sources, len(sources)))
    if g.chance(0.7):
        _expose(g, hashed, shape)
    noise = g.node("Cast", g.node("Mod", hashed, g.constant(7)), to=type_number(g.dtype))
    return g.apply("Add", x.shape, x, g.apply("Mul", shape, noise, g.real(0.25)))


def hashed_gather(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    need(not x.is_ever_empty)
    places = g.node("Mod", _hash(g, [_positions(g, x, axis)]), _length(g, x, axis))
    return g.apply("Gather", x.shape, x, places, axis=axis)


def hashed_roll(g: Graph, x: Value) -> Value:
    """The hash of a size decides other sizes, so the host computes it."""
    axis = g.axis(x)
    need(not x.is_ever_empty)
    length = g.node("Shape", x, start=axis, end=axis + 1)
    cut, axes = g.node("Mod", _hash(g, [length]), length), g.constant([axis])
    parts = g.node("Slice", x, cut, length, axes), g.node("Slice", x, g.constant([0]), cut, axes)
    return g.apply("Reshape", x.shape, g.node("Concat", *parts, axis=axis), g.node("Shape", x))


STEPS: Odds = {hashed_noise: 1, hashed_gather: 0.4, hashed_roll: 0.3}
