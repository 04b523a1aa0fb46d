"""The session, whose calls follow ONNX Runtime's."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from dnnc._builds import Builds
from dnnc._library import Array
from dnnc._metadata import ModelMetadata, metadata_of
from dnnc._program import Settings
from dnnc._values import NodeArg
from dnnc.errors import CompileError, InvalidArgument

Target = Literal["cpu", "opencl"]
Provider = str | tuple[str, Mapping[str, Any]]

PROVIDERS: dict[str, Target] = {"CPUExecutionProvider": "cpu", "OpenCLExecutionProvider": "opencl"}
MOST_THREADS = 1024
FIRST_IR_WITH_DEFAULTS = 4  # before it, every weight had to be an input too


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


def path_or_bytes(model: ModelSource) -> Path | bytes:
    if isinstance(model, str | os.PathLike):
        return Path(model).absolute()
    if isinstance(model, bytes):
        return model
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"the model must be a path, bytes or a ModelProto, not {type(model)}")
    return model.SerializeToString()


def compile_flags(
    target: Target,
    threads: int,
    dims: Mapping[str, int | tuple[int, int]] | None,
    flags: Sequence[str],
) -> list[str]:
    """Also checks the number of threads."""
    if not 0 <= threads <= MOST_THREADS:
        raise InvalidArgument(f"threads must be from 0 to {MOST_THREADS}, not {threads}")
    if isinstance(flags, str):
        raise TypeError("flags must be a list of words, not one string")
    words = ["-t", target, "--weights", "file", *map(os.fspath, flags)]
    for name, size in (dims or {}).items():
        bounds = size if isinstance(size, Sequence) else [size]
        words += ["--dim", f"{name}={'..'.join(map(str, bounds))}"]
    return words


def _declared(entry: Mapping[str, Any]) -> NodeArg:
    """From an entry in the report of `dnnc inspect`."""
    element = {"float32": "float", "float64": "double"}.get(entry["type"], entry["type"])
    return NodeArg(entry["name"], f"tensor({element})", list(entry["shape"] or []))


class InferenceSession:
    """A compiled model. Any number of threads may call `run` at once.

    Args:
        model: The path of an ONNX file, its bytes, an `onnx.ModelProto`, or a folder from `save`.
        sess_options, providers: ONNX Runtime's way to give `threads` and `target`.
        target: "cpu", the default, or "opencl".
        threads: For each run; by default, as many as the process may use.
        device: For OpenCL: "gpu", "cpu", a number or part of a name.
        dims: Pins a dimension to a number, or bounds it by a pair. Open ones need no entry.
        flags: Further compile options of the dnnc command, such as `["--no-winograd"]`.
        max_memory: The most bytes for the pool, and for each output of a computed size.
        check_weights: Whether to read the cached weights through, and rebuild damaged ones.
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
        check_weights: bool = True,
    ) -> None:
        target = target or (_target_among(providers) if providers else None)
        if threads is None:
            threads = sess_options.intra_op_num_threads if sess_options else 0
        words = compile_flags(target or "cpu", threads, dims, flags)
        device = None if device is None else str(device)
        builds = Builds(
            Settings(path_or_bytes(model), words, device, threads, max_memory, check_weights)
        )
        if builds.folder and (dims or flags):
            raise InvalidArgument("a saved session is built already, so it takes no dims or flags")
        plain = builds.get()
        loaded = plain.runner.model
        if builds.folder and target not in (None, loaded.target):
            raise InvalidArgument(f"the saved session is for {loaded.target}, not {target}")
        self._target = loaded.target
        self._inputs = [value.describe(loaded.dims) for value in plain.inputs.values()]
        self._outputs = [value.describe(loaded.dims) for value in plain.all_outputs]
        self._metadata = metadata_of(loaded)
        self._builds: Builds | None = builds

    def get_inputs(self) -> list[NodeArg]:
        return copy.deepcopy(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return copy.deepcopy(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, which a run may feed or leave out."""
        is_modern = self._open_builds().declared["ir_version"] >= FIRST_IR_WITH_DEFAULTS
        return self._defaults() if is_modern else []

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._metadata)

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
        builds = self._open_builds()
        program = builds.get()
        if others := [name for name in input_feed if name not in program.inputs]:
            self._expect_defaults(others)
            fed = sorted(name for name in others if input_feed[name] is not None)
            if fed and program.runner.model.has_state:  # another build would have another state
                raise InvalidArgument(
                    f"a session with state can feed '{fed[0]}' only with --feed={fed[0]} "
                    "in its flags"
                )
            program = builds.get(tuple(f"--feed={name}" for name in fed))
        return program.run(output_names, input_feed, out)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a folder that `InferenceSession` loads without a compiler or the model's file."""
        self._open_builds().save(Path(folder))

    def reset(self) -> None:
        """Puts what the flags --state and --kv-cache keep back as it was at the start."""
        self._open_builds().get().runner.reset()

    def close(self) -> None:
        """Frees the weights, workspaces and threads, once the runs under way have ended."""
        self._builds = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_builds(self) -> Builds:
        builds = self._builds
        if not builds:
            raise InvalidArgument("the session is closed")
        return builds

    def _defaults(self) -> list[NodeArg]:
        taken = {it.name for it in self._inputs}
        entries = self._open_builds().declared["defaults"]
        return [_declared(entry) for entry in entries if entry["name"] not in taken]

    def _expect_defaults(self, names: Sequence[str]) -> None:
        try:
            known, obstacle = {it.name for it in self._defaults()}, ""
        except CompileError as error:
            known, obstacle = set(), f"; its inputs with defaults are not known: {error}"
        for name in names:
            if name not in known:
                inputs = ", ".join(it.name for it in self._inputs)
                raise InvalidArgument(
                    f"the model has no input '{name}'; it has: {inputs}{obstacle}"
                )
