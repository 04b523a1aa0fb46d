"""Writes ONNX's protocol buffers, as far as the kit's models need them.

The kit may assume no package, so each message is spelled out by the numbers of its fields.
"""

from __future__ import annotations

import struct
from typing import Iterable, Mapping, Sequence, Union

FLOAT32, INT64 = 1, 7
OPSET = 23

Shape = Sequence[Union[int, str]]
Attribute = Union[int, float, str, Sequence[int]]


def _varint(number: int) -> bytes:
    number %= 1 << 64
    digits = [number >> shift & 127 for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([digit | 128 for digit in digits[:-1]] + digits[-1:])


def _field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _repeated(number: int, values: Iterable[int | str | bytes]) -> bytes:
    return b"".join(_field(number, value) for value in values)


def tensor(name: str, element: int, shape: Sequence[int], data: bytes) -> bytes:
    return _repeated(1, shape) + _field(2, element) + _field(8, name) + _field(9, data)


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, (int, float, str)):
        kind = 1 if isinstance(value, float) else 2 if isinstance(value, int) else 3
        return _field(1, name) + _field(kind + 1, value) + _field(20, kind)
    return _field(1, name) + _repeated(8, value) + _field(20, 7)


def node(
    op: str, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Attribute]
) -> bytes:
    named = _repeated(1, inputs) + _repeated(2, outputs) + _field(3, outputs[0]) + _field(4, op)
    return named + _repeated(5, (_attribute(*item) for item in attributes.items()))


def port(name: str, element: int = 0, shape: Shape = ()) -> bytes:
    """Without an element type, the port's type is left to be inferred."""
    dims = (_field(1 if isinstance(extent, int) else 2, extent) for extent in shape)
    declared = _field(2, _field(1, _field(1, element) + _field(2, _repeated(1, dims))))
    return _field(1, name) + (declared if element else b"")


def model(
    nodes: Iterable[bytes],
    weights: Iterable[bytes],
    inputs: Iterable[bytes],
    outputs: Iterable[bytes],
) -> bytes:
    parts = [_repeated(1, nodes), _field(2, "kit"), _repeated(5, weights)]
    graph = b"".join([*parts, _repeated(11, inputs), _repeated(12, outputs)])
    return _field(1, 10) + _field(8, _field(2, OPSET)) + _field(7, graph)
