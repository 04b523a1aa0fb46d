"""A model's inputs and outputs as ONNX Runtime describes them: as the file declares them, with what
can be inferred filled in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dnnc._values import TYPES, dtype_of
from dnnc._values import NodeArg as Compiled

Shape = list[int | str | None]

STRING = 8
ELEMENT_NAMES = {number: names[0] for number, names in TYPES.items()} | {STRING: "string"}
ELEMENT_NUMBERS = {name: number for number, name in ELEMENT_NAMES.items()}


@dataclass(frozen=True, eq=False)
class NodeArg:
    name: str
    type: str
    _shape: tuple[int | str | None, ...] | None  # None if even the rank is unknown

    @property
    def shape(self) -> Shape:
        return list(self._shape or ())

    @cached_property
    def _dtype(self) -> np.dtype[Any] | None:
        """None unless it is a tensor, or an optional one."""
        found = re.fullmatch(r"(?:optional\()?tensor\((\w+)\)+", self.type)
        number = ELEMENT_NUMBERS.get(found[1]) if found else None
        return None if not number else np.dtype(object) if number == STRING else dtype_of(number)

    def __repr__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


def _element(name: str) -> str:
    return {"float32": "float", "float64": "double"}.get(name, name)


def _type_text(reported: str) -> str:
    """From the spelling of `dnnc inspect`, such as `sequence(map(int64,float32))`."""
    outer, _, inner = reported.removesuffix(")").partition("(")
    if outer == "map":
        key, _, value = inner.partition(",")
        return f"map({_element(key)},{_type_text(value)})"
    if inner:
        return f"{'seq' if outer == 'sequence' else outer}({_type_text(inner)})"
    return f"tensor({_element(outer)})"


def declared_arguments(
    entries: Sequence[Mapping[str, Any]], sizes: Mapping[str, int]
) -> list[NodeArg]:
    """From entries in the report of `dnnc inspect`. `sizes` replace the labels that they name."""
    arguments = []
    for entry in entries:
        kind, shape = _type_text(entry["type"]), entry["shape"]
        if shape is not None:
            shape = () if "seq(" in kind else tuple(sizes.get(extent, extent) for extent in shape)
        arguments.append(NodeArg(entry["name"], kind, shape))
    return arguments


def _merged_shape(declared: Sequence[int | str | None] | None, inferred: Shape) -> Shape:
    if declared is None or len(declared) != len(inferred):
        return inferred
    pairs = list(zip(declared, inferred, strict=True))
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        return [a if a == b else None for a, b in pairs]  # the declaration is wrong
    return [b if isinstance(b, int) or a is None else a for a, b in pairs]


def completed(declared: NodeArg, compiled: Compiled, labels: set[str]) -> NodeArg:
    """An output, with what the build knows. Of its open sizes, only `labels` are the model's."""
    kind = declared.type
    if "unknown" in kind:
        kind = "tensor(string)" if compiled.labels and "int64" in compiled.type else compiled.type
    inferred = [it if isinstance(it, int) or it in labels else None for it in compiled.shape]
    shape = [] if "seq(" in kind else _merged_shape(declared._shape, inferred)
    return NodeArg(declared.name, kind, tuple(shape))
