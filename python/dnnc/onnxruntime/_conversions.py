"""Between the values that ONNX Runtime takes and gives, and those of a build."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dnnc._library import Array
from dnnc._values import NodeArg as Compiled
from dnnc.onnxruntime._errors import InvalidArgument, failure, refusal
from dnnc.onnxruntime._ort_value import OrtValue
from dnnc.onnxruntime._signature import NodeArg

Conversion = Callable[[Array], Any]


def _spelled(array: Array) -> Array:
    """ONNX Runtime takes each object's `str`, even that of bytes."""
    items = array.ravel().tolist()
    if bytes not in set(map(type, items)):
        return array
    return np.array([str(item) for item in items], object).reshape(array.shape)


def as_input(argument: NodeArg, given: Any) -> Any:
    """Returns an array, a list for a sequence, or None for an OrtValue that is empty."""
    if isinstance(given, OrtValue):
        return given._value
    if isinstance(given, np.ndarray):
        if argument._dtype is None:
            raise failure(InvalidArgument, f"input '{argument.name}' must be a list of arrays")
        return _spelled(given) if given.dtype.hasobject else given
    if not isinstance(given, list):
        raise RuntimeError(f"input '{argument.name}' must be an array or a list, not {type(given)}")
    if argument._dtype is None:
        return given
    try:
        return as_input(argument, np.array(given, argument._dtype))
    except (ValueError, TypeError, OverflowError) as error:
        raise RuntimeError(f"input '{argument.name}' is not a tensor: {error}") from None


def _to_names(labels: list[str]) -> Conversion:
    names = np.array(labels, object)
    return lambda indices: names[indices.ravel()].reshape(indices.shape)


def _to_dictionaries(labels: list[str] | list[int]) -> Conversion:
    # ONNX Runtime's maps are ordered by key, and keep the last of equal keys.
    columns: dict[Any, int] = dict(sorted((key, i) for i, key in enumerate(labels)))
    keys, order = list(columns), np.array(list(columns.values()))
    return lambda scores: [
        dict(zip(keys, row, strict=True))
        for row in scores.reshape(-1, len(labels)).take(order, axis=1).tolist()
    ]


def output_conversion(argument: NodeArg, compiled: Compiled) -> Conversion | None:
    """A build gives a class as its index, and a ZipMap as its scores, each with `labels`."""
    if not compiled.labels:
        return None
    if "tensor(int64)" in compiled.type:
        return _to_names(compiled.labels)
    if argument.type.startswith("seq(map(string,"):
        return _to_dictionaries(compiled.labels)
    if argument.type.startswith("seq(map(int64,"):
        return _to_dictionaries([int(label) for label in compiled.labels])
    raise refusal(f"output '{argument.name}'", "the model must declare it as a sequence of maps")
