"""A model's inputs and outputs as Python values: arrays, lists for sequences, None for an absent
optional. In a bundle, one such value takes up to three ports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from dnnc._library import FIRST_DIM, MAX_RANK, Array, Dim, Port, Role, text_of
from dnnc._strings import pack_strings, unpack_strings
from dnnc.errors import InvalidArgument

# By ONNX's number: its name in ONNX, and in NumPy or ml_dtypes.
TYPES = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6e2m3", "float6_e2m3fn"),
    28: ("float6e3m2", "float6_e3m2fn"),
}
LAST_OF_NUMPY = 13
# A bundle extends the sign of these through the byte, and ml_dtypes does not.
SIGN_EXTENDED = (22, 26)


@cache
def dtype_of(number: int) -> np.dtype[Any]:
    name = TYPES[number][1]
    if number <= LAST_OF_NUMPY:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise InvalidArgument(f"an input or output of type {name} needs ml_dtypes") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def stored_dtype(port: Port) -> np.dtype[Any]:
    return np.dtype(np.int8) if port.type in SIGN_EXTENDED else dtype_of(port.type)


@dataclass(frozen=True)
class NodeArg:
    """An input or an output."""

    name: str
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    shape: list[int | str | None]
    """For each axis a number, an open dimension's name, or None if the run computes it."""
    labels: list[str] | None = None
    """Names for the last axis, such as a classifier's classes."""


class Value:
    """How one input or output maps to its ports."""

    def __init__(self, ports: Sequence[Port], first: int) -> None:
        self.name = text_of(ports[first].name)
        self.is_optional: bool = ports[first].role == Role.PRESENT
        self.position: int = first + self.is_optional  # of the port that holds the elements
        self.port = ports[self.position]
        self.is_sequence: bool = self.port.role == Role.ELEMENTS
        self.end = self.position + 1 + self.is_sequence
        self.dtype = dtype_of(self.port.type)
        # Whether an array of it goes to or from the bundle as it is.
        self.is_plain = self.end == first + 1 and self.port.type not in SIGN_EXTENDED

    def describe(self, dims: Sequence[Dim]) -> NodeArg:
        kind = f"tensor({TYPES[self.port.type][0]})"
        kind = f"seq({kind})" if self.is_sequence else kind
        shape = [
            n if n >= 0 else text_of(dims[FIRST_DIM - n].name) if n <= FIRST_DIM else None
            for n in self.port.shape[: 0 if self.is_sequence else self.port.rank]
        ]
        labels = [text_of(self.port.labels[i]) for i in range(self.port.label_count)]
        return NodeArg(
            self.name, f"optional({kind})" if self.is_optional else kind, shape, labels or None
        )

    def _as_array(self, given: Any) -> Array:
        """Copies only what is not laid out as the bundle reads it."""
        try:
            array = np.asarray(given)
            if not hasattr(given, "dtype") and array.dtype.kind in "biuf":
                fits = not array.size or array.dtype.kind != "f" or self.dtype.kind not in "biu"
                array = np.asarray(given, self.dtype) if fits else array
        except (ValueError, TypeError, OverflowError) as error:
            raise InvalidArgument(f"input '{self.name}' is not an array: {error}") from None
        if array.dtype != self.dtype and array.dtype.newbyteorder() != self.dtype:
            raise InvalidArgument(f"input '{self.name}' must be {self.dtype}, but is {array.dtype}")
        if array.ndim > MAX_RANK:
            raise InvalidArgument(f"input '{self.name}' has more than {MAX_RANK} axes")
        array = array.astype(stored_dtype(self.port), order="C", copy=False)
        return array if array.flags.aligned else array.copy()

    def to_ports(self, given: Any) -> list[Array]:
        if self.is_plain and type(given) is np.ndarray and given.dtype == self.dtype:
            flags = given.flags
            if flags.c_contiguous and flags.aligned and given.ndim <= MAX_RANK:
                return [given]
        if given is None and not self.is_optional:
            raise InvalidArgument(f"input '{self.name}' is missing")
        presence = [np.array(given is not None)] if self.is_optional else []
        if self.is_sequence:
            items = [self._as_array(item) for item in (() if given is None else given)]
            shapes = np.ones((len(items), 1 + MAX_RANK), np.int64)
            for row, item in zip(shapes, items, strict=True):
                row[: 1 + item.ndim] = item.ndim, *item.shape
            nothing = np.empty(0, stored_dtype(self.port))
            return [*presence, np.concatenate([nothing, *(it.ravel() for it in items)]), shapes]
        if given is None:
            shape = [max(extent, 0) for extent in self.port.shape[: self.port.rank]]
            given = np.zeros(shape, self.dtype)
        return [*presence, self._as_array(given)]

    def from_ports(self, arrays: Sequence[Array]) -> Array | list[Array] | None:
        if self.is_plain:
            return arrays[self.position]
        if self.is_optional and not arrays[self.position - 1]:
            return None
        elements = arrays[self.position].astype(self.dtype, copy=False)
        if not self.is_sequence:
            return elements
        items = []
        for rank, *extents in arrays[self.position + 1].tolist():
            count = math.prod(extents[:rank])
            items.append(elements[:count].reshape(extents[:rank]))
            elements = elements[count:]
        return items


class Strings(Value):
    """A tensor of strings, as an array of `str` objects. Its ports are the bytes and the ends."""

    def __init__(self, ports: Sequence[Port], first: int) -> None:
        super().__init__(ports, first + 1)
        self.dtype = np.dtype(object)
        self.is_plain = False

    def describe(self, dims: Sequence[Dim]) -> NodeArg:
        return replace(super().describe(dims), type="tensor(string)")

    def to_ports(self, given: Any) -> list[Array]:
        return pack_strings(self.name, given)

    def from_ports(self, arrays: Sequence[Array]) -> Array:
        return unpack_strings(arrays[self.position - 1], arrays[self.position])


def values_of(ports: Sequence[Port]) -> list[Value]:
    values: list[Value] = []
    while (first := values[-1].end if values else 0) < len(ports):
        values.append((Strings if ports[first].role == Role.BYTES else Value)(ports, first))
    return values
