"""A model on one target, which takes what ONNX Runtime takes.

A build needs every input's rank, and takes two axes with one label to be one size. ONNX Runtime
asks for neither, and takes an array of any rank for a scalar. So a scalar, or an input without a
rank, gets a build for each rank that it is given, and a label that a run contradicts is untied in
a new build, which then serves the later runs too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dnnc._builds import Builds
from dnnc._library import MAX_RANK, Array
from dnnc._program import Program
from dnnc._saved import Variant
from dnnc.errors import Error, InvalidArgument
from dnnc.onnxruntime import _errors
from dnnc.onnxruntime._conversions import Conversion, as_input, output_conversion
from dnnc.onnxruntime._errors import failure, translated
from dnnc.onnxruntime._signature import NodeArg, completed


def _fits(argument: NodeArg, given: Any) -> bool:
    """Whether a value has the declared type, rank and fixed sizes."""
    if argument._dtype is None or given is None:
        return not isinstance(given, np.ndarray)
    shape = argument._shape or given.shape
    return len(shape) == given.ndim and all(
        a == b or not isinstance(a, int) for a, b in zip(shape, given.shape, strict=True)
    )


class AdaptedModel:
    def __init__(
        self, builds: Builds, inputs: list[NodeArg], defaults: list[NodeArg], outputs: list[NodeArg]
    ) -> None:
        self._builds = builds
        self._inputs = {it.name: it for it in [*inputs, *defaults]}
        self._defaults = {it.name for it in defaults}
        tensors = [it for it in inputs if "seq(" not in it.type and "map(" not in it.type]
        self._unranked = [it.name for it in tensors if it._shape is None]
        self._scalars = [it.name for it in tensors if it._shape == ()]
        self._labels = sorted(
            {label for it in self._inputs.values() for label in it.shape if isinstance(label, str)}
        )
        self._untied: set[str] = set()
        self._prepared: dict[Variant, tuple[Program, dict[str, Conversion]]] = {}
        self.outputs = outputs
        if not self._unranked:
            self._prepare(())

    def run(
        self, names: Sequence[str], feed: Mapping[str, Any], out: Mapping[str, Array] | None = None
    ) -> list[Any]:
        """Writes the outputs in `out` into those arrays."""
        values = self._values(feed)
        try:
            program, conversions = self._prepare(self._variant(values))
            results = program.run(names, values, out)
        except Error as error:
            if isinstance(error, InvalidArgument):
                if not all(_fits(self._inputs[name], it) for name, it in values.items()):
                    raise failure(_errors.InvalidArgument, error) from None
                if contradicted := self._contradicted_labels(values) - self._untied:
                    self._untied = self._untied | contradicted
                    return self.run(names, feed, out)
            raise translated(error) from None
        for position, name in enumerate(names if conversions else ()):
            if name in conversions and results[position] is not None:
                results[position] = conversions[name](results[position])
        return results

    def _values(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        values = {}
        for name, given in feed.items():
            if given is None:
                continue
            if name not in self._inputs:
                raise failure(_errors.InvalidArgument, f"Invalid input name: {name}")
            values[name] = as_input(self._inputs[name], given)
        return values

    def _variant(self, values: Mapping[str, Any]) -> Variant:
        ranked = self._unranked + [it for it in self._scalars if np.ndim(values.get(it, 0))]
        if not ranked and not self._untied and self._defaults.isdisjoint(values):
            return ()
        flags = [f"--feed={name}" for name in sorted(self._defaults.intersection(values))]
        for name in ranked:
            if len(shape := np.shape(values.get(name, 0))) > MAX_RANK:
                raise InvalidArgument(f"input '{name}' has more than {MAX_RANK} axes")
            # Operators that want a scalar take one element, if they know that it is one.
            extent = "1" if name in self._scalars and set(shape) == {1} else "?"
            flags.append(f"--shape={name}={','.join(extent * len(shape))}")
        if self._untied:
            for name, argument in self._inputs.items():
                if any(isinstance(extent, str) for extent in argument.shape):
                    flags.append(f"--shape={name}={','.join(map(self._axis, argument.shape))}")
        return tuple(flags)

    def _axis(self, extent: int | str | None) -> str:
        """For --shape, which cannot spell every label."""
        if extent is None or extent in self._untied:
            return "?"
        return f"d{self._labels.index(extent)}" if isinstance(extent, str) else str(extent)

    def _contradicted_labels(self, values: Mapping[str, Any]) -> set[str]:
        sizes: dict[str, set[int]] = {}
        for name, given in values.items():
            for label, size in zip(
                self._inputs[name].shape, getattr(given, "shape", ()), strict=False
            ):
                if isinstance(label, str):
                    sizes.setdefault(label, set()).add(size)
        return {label for label, seen in sizes.items() if len(seen) > 1}

    def _prepare(self, variant: Variant) -> tuple[Program, dict[str, Conversion]]:
        if prepared := self._prepared.get(variant):
            return prepared
        program = self._builds.get(variant)
        compiled = {it.name: it.describe(program.runner.model.dims) for it in program.all_outputs}
        if program.runner.model.has_state or compiled.keys() != {it.name for it in self.outputs}:
            raise InvalidArgument(
                "flags such as --state change a model's inputs and outputs, so they "
                "cannot be used in the place of ONNX Runtime"
            )
        outputs = [completed(it, compiled[it.name], set(self._labels)) for it in self.outputs]
        conversions = {it.name: output_conversion(it, compiled[it.name]) for it in outputs}
        if not variant:
            self.outputs = outputs
        self._prepared[variant] = program, {k: it for k, it in conversions.items() if it}
        return self._prepared[variant]
