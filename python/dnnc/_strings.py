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


def _pack(array: Array) -> list[Array]:
    """Encodes ASCII all at once, since its lengths are known."""
    if array.dtype.kind not in "OUST":
        raise ValueError(f"its type is {array.dtype}")
    if array.ndim > MAX_RANK:
        raise ValueError(f"it has more than {MAX_RANK} axes")
    pieces = array.ravel().tolist()
    try:
        data = bytearray("".join(pieces), "ascii")  # a writable buffer's address is quicker to get
    except (TypeError, UnicodeEncodeError):
        pieces = [it.encode("utf-8", ERRORS) if type(it) is str else _encoded(it) for it in pieces]
        data = bytearray().join(pieces)
    ends = np.array([*accumulate(map(len, pieces))], np.int64)
    return [np.frombuffer(data, np.uint8), ends.reshape(array.shape)]


def pack_strings(name: str, given: Any) -> list[Array]:
    if given is None:
        raise InvalidArgument(f"input '{name}' is missing")
    try:
        return _pack(np.asarray(given, None if hasattr(given, "__array__") else object))
    except ValueError as error:
        raise InvalidArgument(f"input '{name}' is not an array of strings: {error}") from None


def unpack_strings(data: Array, ends: Array) -> Array:
    raw = data.tobytes()
    spans = pairwise([0, *ends.ravel().tolist()])
    strings = [raw[start:stop].decode(errors=ERRORS) for start, stop in spans]
    return np.array(strings, object).reshape(ends.shape)
