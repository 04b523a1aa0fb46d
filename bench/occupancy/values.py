"""The values of a traced work-item, and C's arithmetic on them.

An integer that follows from a launch's arguments is known exactly. Whatever comes from memory is
Data, of which only the width is known.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Data:
    lanes: int = 1


@dataclass(frozen=True)
class Type:
    scalar: str
    lanes: int = 1

    @property
    def bytes(self) -> int:
        return SCALAR_BYTES[self.scalar] * self.lanes

    def convert(self, value: "Value") -> "Value":
        if not isinstance(value, int) or self.lanes > 1 or self.scalar in FLOATS:
            return Data(self.lanes)
        if self.scalar == "bool":
            return int(bool(value))
        span = 1 << 8 * self.bytes
        lowest = 0 if self.scalar.startswith("u") else -span // 2
        return (value - lowest) % span + lowest


@dataclass(frozen=True)
class Pointer:
    buffer: str | None  # The kernel's parameter; None in local or private memory.
    offset: int | None  # In bytes; None if data decide it.
    element: Type

    def moved(self, count: "Value") -> "Pointer":
        if self.offset is None or not isinstance(count, int):
            return Pointer(self.buffer, None, self.element)
        return Pointer(self.buffer, self.offset + count * self.element.bytes, self.element)


Value = int | Data | Pointer

FLOATS = {"half": 2, "float": 4, "double": 8}
_SIGNED = {"char": 1, "short": 2, "int": 4, "long": 8}
SCALAR_BYTES = {"void": 1, "bool": 1} | FLOATS | _SIGNED | {f"u{n}": b for n, b in _SIGNED.items()}
BUILT_IN_TYPES = {
    f"{scalar}{lanes if lanes > 1 else ''}": Type(scalar, lanes)
    for scalar in SCALAR_BYTES
    for lanes in (1, 2, 3, 4, 8, 16)
} | {"size_t": Type("ulong")}


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "<<": lambda a, b: a << b % 64,
    ">>": lambda a, b: a >> b % 64,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}

# OpenCL's functions of integers, as far as indices use them.
FUNCTIONS: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "mul24": operator.mul,
    "mad24": lambda a, b, c: a * b + c,
    "mul_hi": lambda a, b: a * b >> (32 if max(a, b) < 1 << 32 else 64),
    "clz": lambda x: (32 if x < 1 << 32 else 64) - x.bit_length(),
    "as_int": lambda x: (x + (1 << 31)) % (1 << 32) - (1 << 31),
    "as_uint": lambda x: x % (1 << 32),
}


def lanes_of(*values: Value) -> int:
    return max((value.lanes for value in values if isinstance(value, Data)), default=1)


def integer_literal(text: str) -> int:
    return int(re.sub("[uUlL]+$", "", text), 0)
