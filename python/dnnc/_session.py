"""The session, whose calls follow ONNX Runtime's."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np

from dnnc._build import NAME, build, cache_folder
from dnnc._library import Array, Model
from dnnc._runner import Runner
from dnnc._values import NodeArg, Value, values_of
from dnnc.errors import InvalidArgument

Target = Literal["cpu", "opencl"]
Provider = str | tuple[str, Mapping[str, Any]]

PROVIDERS: dict[str, Target] = {"CPUExecutionProvider": "cpu", "OpenCLExecutionProvider": "opencl"}
MOST_THREADS = 1024


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource = str | os.PathLike[str] | bytes | ModelProto


@dataclass
class SessionOptions:
    intra_op_num_threads: int = 0
    """0 means as many as the process may use."""


def get_available_providers() -> list[str]:
    return list(PROVIDERS)


def _target_among(providers: Sequence[Provider]) -> Target:
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    known = [name for name in names if name in PROVIDERS]
    if not known:
        raise InvalidArgument(f"dnnc has none of the providers {names}, but {list(PROVIDERS)}")
    if known[0] != names[0]:
        warnings.warn(f"dnnc has no {names[0]}, and uses {known[0]}", stacklevel=3)
    return PROVIDERS[known[0]]


def _path_or_bytes(model: ModelSource) -> Path | bytes:
    if isinstance(model, str | os.PathLike):
        return Path(model).absolute()
    if isinstance(model, bytes):
        return model
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"the model must be a path, bytes or a ModelProto, not {type(model)}")
    return model.SerializeToString()


def _named(values: Mapping[str, Value], name: str, kind: str) -> Value:
    if name not in values:
        raise InvalidArgument(f"the model has no {kind} '{name}'; it has: {', '.join(values)}")
    return values[name]


class InferenceSession:
    """A compiled model. Any number of threads may call `run` at once.

    Args:
        model: The path of an ONNX file, its bytes, or an `onnx.ModelProto`.
        sess_options, providers: ONNX Runtime's way to give `threads` and `target`.
        target: "cpu", the default, or "opencl".
        threads: For each run; by default, as many as the process may use.
        device: For OpenCL: "gpu", "cpu", a number or part of a name.
        dims: Pins a dimension to a number, or bounds it by a pair. Open ones need no entry.
        flags: Further compile options of the dnnc command, such as `["--no-winograd"]`.
        max_memory: The most bytes for the pool, and for each output of a computed size.
    """

    def __init__(
        self,
        model: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        *,
        target: Target | None = None,
        threads: int | None = None,
        device: str | int | None = None,
        dims: Mapping[str, int | tuple[int, int]] | None = None,
        flags: Sequence[str] = (),
        max_memory: int = 4 << 30,
    ) -> None:
        target = target or (_target_among(providers) if providers else "cpu")
        if threads is None:
            threads = sess_options.intra_op_num_threads if sess_options else 0
        if not 0 <= threads <= MOST_THREADS:
            raise InvalidArgument(f"threads must be from 0 to {MOST_THREADS}, not {threads}")
        if isinstance(flags, str):
            raise TypeError("flags must be a list of words, not one string")
        words = ["-t", target, "--weights", "file", *map(os.fspath, flags)]
        for name, size in (dims or {}).items():
            bounds = size if isinstance(size, Sequence) else [size]
            words += ["--dim", f"{name}={'..'.join(map(str, bounds))}"]
        with cache_folder() as cache:
            folder = build(_path_or_bytes(model), words, cache)
            loaded = Model(folder, NAME, None if device is None else str(device))
        self._target = loaded.target
        self._dims = loaded.dims
        self._inputs = {value.name: value for value in values_of(loaded.inputs)}
        self._all_outputs = values_of(loaded.outputs)  # a model may list one name twice
        self._outputs = {value.name: value for value in self._all_outputs}
        self._runner: Runner | None = Runner(loaded, threads, max_memory)

    def get_inputs(self) -> list[NodeArg]:
        return [value.describe(self._dims) for value in self._inputs.values()]

    def get_outputs(self) -> list[NodeArg]:
        return [value.describe(self._dims) for value in self._all_outputs]

    def get_providers(self) -> list[str]:
        return [name for name, target in PROVIDERS.items() if target == self._target]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        out: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None, as arrays that the caller owns.

        Contiguous inputs are read where they lie. `out` gives arrays, of the exact type and shape,
        for outputs to be written into. `run_options` is ignored.
        """
        runner = self._open_runner()
        wanted = [_named(self._outputs, name, "output") for name in output_names or ()]
        for name in input_feed:
            _named(self._inputs, name, "input")
        inputs: list[Array] = []
        for name, value in self._inputs.items():
            inputs += value.to_ports(input_feed.get(name))
        arrays = runner.run(inputs, self._given_outputs(out, inputs) if out else {})
        return [value.from_ports(arrays) for value in wanted or self._all_outputs]

    def reset(self) -> None:
        """Puts what the flags --state and --kv-cache keep back as it was at the start."""
        self._open_runner().reset()

    def close(self) -> None:
        """Frees the weights, workspaces and threads, once the runs under way have ended."""
        self._runner = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_runner(self) -> Runner:
        runner = self._runner
        if not runner:
            raise InvalidArgument("the session is closed")
        return runner

    def _given_outputs(self, out: Mapping[str, Array], inputs: list[Array]) -> dict[int, Array]:
        given: dict[int, Array] = {}
        for name, array in out.items():
            value = _named(self._outputs, name, "output")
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
