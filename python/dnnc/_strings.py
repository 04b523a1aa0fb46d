"""Arrays of strings as a bundle has them: UTF-8 bytes, and the offset at which each string ends."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from dnnc._library import MAX_RANK, Array
from dnnc.errors import InvalidArgument

# Bytes that are not UTF-8 pass through a `str` as they do in a file's name.
ERRORS = "surrogateescape"


def _encoded(item: object) -> bytes:
    if isinstance(item, list | tuple | np.ndarray):
        raise ValueError("its rows differ in length")
    # As in ONNX Runtime, a missing value from pandas becomes "nan" or "None".
    return item if isinstance(item, bytes) else str(item).encode(errors=ERRORS)


def _pieces(items: list[Any]) -> tuple[bytes, list[Any]]:
    """All the bytes, and for each string something of its length."""
    try:
        joined = "".join(items)
    except TypeError:
        pieces = [_encoded(item) for item in items]
    else:
        if joined.isascii():
            return joined.encode(), items
        pieces = [item.encode(errors=ERRORS) for item in items]
    return b"".join(pieces), pieces


def pack_strings(name: str, given: Any) -> list[Array]:
    if given is None:
        raise InvalidArgument(f"input '{name}' is missing")
    try:
        array = np.asarray(given, None if hasattr(given, "__array__") else object)
        if array.dtype.kind not in "OUST":
            raise ValueError(f"its type is {array.dtype}")
        data, pieces = _pieces(array.ravel().tolist())
    except ValueError as error:
        raise InvalidArgument(f"input '{name}' is not an array of strings: {error}") from None
    if array.ndim > MAX_RANK:
        raise InvalidArgument(f"input '{name}' has more than {MAX_RANK} axes")
    ends = np.fromiter(accumulate(map(len, pieces)), np.int64, len(pieces))
    # The address of a writable buffer is quicker to get.
    return [np.frombuffer(bytearray(data), np.uint8), ends.reshape(array.shape)]


def unpack_strings(data: Array, ends: Array) -> Array:
    raw = data.tobytes()
    spans = pairwise([0, *ends.ravel().tolist()])
    strings = [raw[start:stop].decode(errors=ERRORS) for start, stop in spans]
    return np.array(strings, object).reshape(ends.shape)
