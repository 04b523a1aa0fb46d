"""The session, whose calls follow ONNX Runtime's."""

import copy
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from dnnc._build import inspect
from dnnc._library import Array
from dnnc._program import Program, Settings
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
    return NodeArg(entry["name"], f"tensor({element})", entry["shape"] or [])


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
        target = target or (_target_among(providers) if providers else "cpu")
        if threads is None:
            threads = sess_options.intra_op_num_threads if sess_options else 0
        words = compile_flags(target, threads, dims, flags)
        device = None if device is None else str(device)
        self._settings = Settings(
            path_or_bytes(model), words, device, threads, max_memory, check_weights
        )
        plain = Program(self._settings)
        loaded = plain.runner.model
        self._target = loaded.target
        self._inputs = [value.describe(loaded.dims) for value in plain.inputs.values()]
        self._outputs = [value.describe(loaded.dims) for value in plain.all_outputs]
        self._plain: Program | None = plain
        # A default is compiled in, so each set of them that a run overrides has its own build.
        self._overriding: dict[tuple[str, ...], Program] = {}
        self._building = threading.Lock()

    def get_inputs(self) -> list[NodeArg]:
        return copy.deepcopy(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return copy.deepcopy(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, which a run may feed or leave out."""
        ir_version, defaults = self._defaults
        return copy.deepcopy(defaults) if ir_version >= FIRST_IR_WITH_DEFAULTS else []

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
        program = self._open_program()
        if others := [name for name in input_feed if name not in program.inputs]:
            self._expect_defaults(others)
            if fed := tuple(sorted(name for name in others if input_feed[name] is not None)):
                program = self._overriding.get(fed) or self._build_overriding(program, fed)
        return program.run(output_names, input_feed, out)

    def reset(self) -> None:
        """Puts what the flags --state and --kv-cache keep back as it was at the start."""
        self._open_program().runner.reset()

    def close(self) -> None:
        """Frees the weights, workspaces and threads, once the runs under way have ended."""
        self._plain = None
        self._overriding = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_program(self) -> Program:
        program = self._plain
        if not program:
            raise InvalidArgument("the session is closed")
        return program

    @cached_property
    def _defaults(self) -> tuple[int, list[NodeArg]]:
        """With the model's IR version. Few sessions need these, so dnnc is asked only then."""
        report = inspect(self._settings.model)
        taken = {it.name for it in self._inputs}
        entries = [entry for entry in report["defaults"] if entry["name"] not in taken]
        return report["ir_version"], [_declared(entry) for entry in entries]

    def _expect_defaults(self, names: Sequence[str]) -> None:
        try:
            known, obstacle = {it.name for it in self._defaults[1]}, ""
        except CompileError as error:
            known, obstacle = set(), f"; its inputs with defaults are not known: {error}"
        for name in names:
            if name not in known:
                inputs = ", ".join(it.name for it in self._inputs)
                raise InvalidArgument(
                    f"the model has no input '{name}'; it has: {inputs}{obstacle}"
                )

    def _build_overriding(self, plain: Program, fed: tuple[str, ...]) -> Program:
        if plain.runner.model.has_state:  # another build would have another state
            raise InvalidArgument(
                f"a session with state can feed '{fed[0]}' only with --feed={fed[0]} in its flags"
            )
        programs = self._overriding
        with self._building:
            if fed not in programs:
                program = Program(self._settings, fed)
                if program.contents != plain.contents:
                    raise CompileError(
                        f"feeding '{fed[0]}' needs another build, but the model's files have "
                        "changed since the session was made"
                    )
                programs[fed] = program
            return programs[fed]
