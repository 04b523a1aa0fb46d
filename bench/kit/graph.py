"""A network under construction: ONNX nodes, whose weights are drawn only when it is written."""

from __future__ import annotations

import math
import random
import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Callable, Sequence

from . import onnx_file
from .onnx_file import FLOAT32, INT64, Attribute, Shape


@dataclass(frozen=True)
class Normal:
    """A float32 tensor of seeded numbers."""

    name: str
    shape: tuple[int, ...]
    deviation: float = 1.0
    mean: float = 0.0

    @property
    def seed(self) -> int:
        return zlib.crc32(self.name.encode())


@dataclass(frozen=True)
class Literal:
    element: int
    shape: tuple[int, ...]
    numbers: tuple[float, ...]

    @property
    def data(self) -> bytes:
        code = "f" if self.element == FLOAT32 else "q"
        return struct.pack(f"<{len(self.numbers)}{code}", *self.numbers)


@dataclass(frozen=True)
class Node:
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Attribute]


@lru_cache(maxsize=None)
def _pool(deviation: float, mean: float) -> bytes:
    generator, count = random.Random(0), 8191
    return struct.pack(f"<{count}f", *(generator.gauss(mean, deviation) for _ in range(count)))


def draw(tensor: Normal) -> bytes:
    """Python draws too slowly for millions of weights, so they are pieces of a shorter draw."""
    pool, generator = _pool(tensor.deviation, tensor.mean), random.Random(tensor.seed)
    wanted, piece = 4 * math.prod(tensor.shape), 4 * 509
    starts = (4 * generator.randrange((len(pool) - piece) // 4) for _ in range(0, wanted, piece))
    return b"".join(pool[start : start + piece] for start in starts)[:wanted]


Draw = Callable[[Normal], bytes]


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.weights: list[Normal] = []
        self.literals: dict[str, Literal] = {}
        self.inputs: dict[str, tuple[int, Shape]] = {}
        self.outputs: list[str] = []

    def input(self, name: str, shape: Shape, element: int = FLOAT32) -> str:
        self.inputs[name] = element, shape
        return name

    def weight(self, *shape: int, deviation: float = 0.1, mean: float = 0) -> str:
        self.weights.append(Normal(f"w{len(self.weights)}", shape, deviation, mean))
        return self.weights[-1].name

    def literal(self, element: int, shape: Sequence[int], numbers: Sequence[float]) -> str:
        name = f"c{len(self.literals)}"
        self.literals[name] = Literal(element, tuple(shape), tuple(numbers))
        return name

    def integers(self, *numbers: int) -> str:
        return self.literal(INT64, [len(numbers)], numbers)

    def number(self, number: float) -> str:
        return self.literal(FLOAT32, [], [number])

    def named(
        self, outputs: Sequence[str], op: str, *inputs: str, **attributes: Attribute
    ) -> Sequence[str]:
        self.nodes.append(Node(op, inputs, tuple(outputs), attributes))
        return outputs

    def several(self, count: int, op: str, *inputs: str, **attributes: Attribute) -> Sequence[str]:
        outputs = [f"{op.lower()}{len(self.nodes)}_{i}" for i in range(count)]
        return self.named(outputs, op, *inputs, **attributes)

    def __call__(self, op: str, *inputs: str, **attributes: Attribute) -> str:
        return self.named([f"{op.lower()}{len(self.nodes)}"], op, *inputs, **attributes)[0]

    def output(self, op: str, *inputs: str, **attributes: Attribute) -> None:
        self.outputs.append(self(op, *inputs, **attributes))

    # ---- Layers. With a gain of 1, a layer keeps the size of its input; a ReLU after it needs 2.

    def conv(
        self,
        x: str,
        channels: tuple[int, int],
        size: int = 1,
        stride: int = 1,
        groups: int = 1,
        gain: float = 2,
    ) -> str:
        depth = channels[0] // groups
        deviation = math.sqrt(gain / (depth * size * size))
        kernel = self.weight(channels[1], depth, size, size, deviation=deviation)
        pads = [0 if size == stride else size // 2] * 4
        bias = self.weight(channels[1])
        return self("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads, group=groups)

    def product(self, x: str, depth: int, width: int, gain: float = 1) -> str:
        return self("MatMul", x, self.weight(depth, width, deviation=math.sqrt(gain / depth)))

    def dense(self, x: str, depth: int, width: int, gain: float = 1) -> str:
        return self("Add", self.product(x, depth, width, gain), self.weight(width))

    def reshape(self, x: str, *shape: int) -> str:
        return self("Reshape", x, self.integers(*shape))

    def write(self, path: Path, draws: Draw = draw) -> Path:
        tensors = [onnx_file.tensor(it.name, FLOAT32, it.shape, draws(it)) for it in self.weights]
        for name, it in self.literals.items():
            tensors.append(onnx_file.tensor(name, it.element, it.shape, it.data))
        path.write_bytes(
            onnx_file.model(
                (onnx_file.node(it.op, it.inputs, it.outputs, it.attributes) for it in self.nodes),
                tensors,
                (onnx_file.port(name, *declared) for name, declared in self.inputs.items()),
                map(onnx_file.port, self.outputs),
            )
        )
        return path
