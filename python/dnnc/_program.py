"""One build of a session's model, loaded and ready to run on named values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dnnc._build import NAME, Build, build, cache_folder, discard
from dnnc._library import Array, BadWeights, Model
from dnnc._runner import Runner
from dnnc._values import Value, values_of
from dnnc.errors import InvalidArgument


@dataclass(frozen=True)
class Settings:
    model: Path | bytes
    flags: Sequence[str]
    device: str | None
    threads: int
    max_memory: int
    check_weights: bool
    flush_subnormals: bool = False


def open_library(library: Path, it: Settings) -> Model:
    return Model(library, NAME, it.device, it.threads, it.check_weights, it.flush_subnormals)


def load(settings: Settings, more_flags: Sequence[str]) -> tuple[Build, Model]:
    flags = [*settings.flags, *more_flags]
    with cache_folder() as cache:
        built = build(settings.model, flags, cache)
        try:
            return built, open_library(built.library, settings)
        except BadWeights:
            discard(built.library.parent)
        built = build(settings.model, flags, cache)
        return built, open_library(built.library, settings)


def _output(outputs: Mapping[str, Value], name: str) -> Value:
    if name not in outputs:
        raise InvalidArgument(f"the model has no output '{name}'; it has: {', '.join(outputs)}")
    return outputs[name]


class Program:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.inputs = {value.name: value for value in values_of(model.inputs)}
        self.all_outputs = values_of(model.outputs)  # a model may list one name twice
        self._outputs = {value.name: value for value in self.all_outputs}
        self.runner = Runner(model, settings.threads, settings.max_memory)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        out: Mapping[str, Array] | None,
    ) -> list[Any]:
        wanted = [_output(self._outputs, name) for name in output_names or ()]
        inputs: list[Array] = []
        for name, value in self.inputs.items():
            inputs += value.to_ports(input_feed.get(name))
        arrays = self.runner.run(inputs, self._given_outputs(out, inputs) if out else {})
        return [value.from_ports(arrays) for value in wanted or self.all_outputs]

    def _given_outputs(self, out: Mapping[str, Array], inputs: list[Array]) -> dict[int, Array]:
        given: dict[int, Array] = {}
        for name, array in out.items():
            value = _output(self._outputs, name)
            if not value.is_plain:
                raise InvalidArgument(f"output '{name}' has a type that `out` cannot take")
            if not isinstance(array, np.ndarray) or array.dtype != value.dtype:
                raise InvalidArgument(f"out['{name}'] must be an array of {value.dtype}")
            if not array.flags.carray or array.ndim != value.port.rank:
                raise InvalidArgument(
                    f"out['{name}'] must be contiguous and writable, with {value.port.rank} axes"
                )
            if any(np.may_share_memory(array, other) for other in [*inputs, *given.values()]):
                raise InvalidArgument(f"out['{name}'] overlaps an input or another output")
            given[value.position] = array
        return given
