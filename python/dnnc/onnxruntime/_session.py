"""ONNX Runtime's InferenceSession."""

import copy
import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from dnnc._build import inspect
from dnnc._library import Array
from dnnc._metadata import TEXTS, ModelMetadata
from dnnc._program import Settings
from dnnc._session import FIRST_IR_WITH_DEFAULTS, MOST_THREADS, PROVIDERS, Provider, compile_flags
from dnnc.errors import Error
from dnnc.onnxruntime import _errors
from dnnc.onnxruntime._binding import IOBinding
from dnnc.onnxruntime._errors import cause_of, failure, refusal
from dnnc.onnxruntime._install import builds_for
from dnnc.onnxruntime._model import AdaptedModel
from dnnc.onnxruntime._options import RunOptions, SessionOptions
from dnnc.onnxruntime._ort_value import OrtValue
from dnnc.onnxruntime._profile import Profile
from dnnc.onnxruntime._providers import CPU, OPENCL, Providers, usable_providers, warn
from dnnc.onnxruntime._signature import NodeArg, declared_arguments

NO_VERSION = 2**63 - 1
NO_LIMIT = 2**62  # ONNX Runtime takes what memory a run needs
RUN_ERRORS = (_errors.Fail, _errors.InvalidArgument, _errors.RuntimeException)


def _read(model: Path | bytes) -> Any:
    if isinstance(model, Path) and not model.exists():
        raise failure(_errors.NoSuchFile, f"Load model {model} failed. File doesn't exist")
    try:
        return inspect(model)
    except Error as error:
        raise failure(_errors.InvalidProtobuf, error) from None


def _metadata(reported: Mapping[str, Any]) -> ModelMetadata:
    return ModelMetadata(
        **{name: reported[name] for name in TEXTS},
        version=NO_VERSION if reported["version"] is None else reported["version"],
        custom_metadata_map={it["key"]: it["value"] for it in reported["properties"]},
    )


def _write_equivalent(model: Path | bytes, declared: Any, path: str) -> None:
    """Programs load this file later. dnnc has no optimised form of it, so it is a copy."""
    if path.endswith(".ort") or declared["data_files"]:
        raise refusal("optimized_model_filepath", "it writes neither .ort files nor external data")
    contents = model if isinstance(model, bytes) else model.read_bytes()
    if not (os.path.isfile(path) and Path(path).read_bytes() == contents):
        Path(path).write_bytes(contents)


class InferenceSession:
    """Any number of threads may run it at once.

    Packages subclass it and read its private attributes, so those have ONNX Runtime's names.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        is_bytes = isinstance(path_or_bytes, bytes)
        self._model_path = None if is_bytes else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if is_bytes else None
        self._source = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes).absolute()
        )
        options = self._sess_options = copy.deepcopy(sess_options or SessionOptions())
        self._enable_fallback = int(kwargs.get("enable_fallback", 1)) == 1
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._started_ns = self._profile.started_ns if self._profile else 0
        self._workers = ThreadPoolExecutor(os.cpu_count(), "dnnc")  # it starts them on demand

        declared = self._declared = _read(self._source)
        self._model_meta = _metadata(declared["metadata"])
        self._inputs_meta = declared_arguments(declared["inputs"], options._sizes)
        is_modern = declared["ir_version"] >= FIRST_IR_WITH_DEFAULTS
        self._overridable_initializers = declared_arguments(
            declared["defaults"] if is_modern else [], options._sizes
        )
        self._required = {it.name for it in self._inputs_meta if not it.type.startswith("optional")}
        if options.optimized_model_filepath:
            _write_equivalent(self._source, declared, options.optimized_model_filepath)
        # Their builds come later, and programs often delete the file at once.
        is_deferred = any(entry["shape"] is None for entry in declared["inputs"])
        if is_deferred and isinstance(self._source, Path) and not declared["data_files"]:
            self._source = self._source.read_bytes()
        self.set_providers(providers or options._providers, provider_options)
        if self._profile:
            self._profile.add("session_initialization", self._started_ns)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._model_meta)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> Providers:
        return copy.deepcopy(self._provider_options)

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        usable = usable_providers(
            providers or [], provider_options if providers else None, self._enable_fallback
        )
        if OPENCL in usable:
            try:
                self._use(usable)
                return
            except _errors.Fail as error:
                is_off = self._sess_options._entries.get("session.disable_cpu_ep_fallback") == "1"
                if is_off or not self._enable_fallback:
                    raise
                warn(f"{OPENCL} failed: {cause_of(error)}; falling back to {CPU}")
        self._use({CPU: {}})

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        return self._run(self._checked(output_names, input_feed), input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = self._checked(output_names, input_dict_ort_values)
        return self._wrapped(names, self._run(names, input_dict_ort_values, run_options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, error)`. No error is an empty one."""
        names, feed = list(self._checked(output_names, input_feed)), dict(input_feed)

        def work() -> None:
            try:
                outputs, cause = self._run(names, feed, run_options), ""
            except Exception as error:
                outputs, cause = [], cause_of(error)
            callback(outputs, user_data, cause)

        self._workers.submit(work).add_done_callback(Future.result)  # logs what `callback` raised

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("IOBinding must be used with the session that created it.")
        if not (names := list(iobinding._outputs)):
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            results = self._run(names, iobinding._inputs, run_options, iobinding._direct_outputs())
        except RUN_ERRORS as error:
            raise RuntimeError(f"Error in execution: {cause_of(error)}") from None
        iobinding._receive(self._wrapped(names, results))

    def end_profiling(self) -> str:
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._started_ns

    def _settings(self, providers: Providers) -> Settings:
        options, first = self._sess_options, next(iter(providers))
        threads = min(max(options.intra_op_num_threads, 0), MOST_THREADS)
        pinned: dict[str, int | tuple[int, int]] = {
            f"{entry['name']}:{axis}": options._sizes[label]
            for entry in self._declared["inputs"]
            for axis, label in enumerate(entry["shape"] or ())
            if label in options._sizes and "(" not in entry["type"]
        }
        flags = shlex.split(options._entries.get("dnnc.flags", ""))
        return Settings(
            self._source,
            compile_flags(PROVIDERS[first], threads, pinned, flags),
            providers[first].get("device_id"),
            threads,
            NO_LIMIT,
            check_weights=True,
            flush_subnormals=options._entries.get("session.set_denormal_as_zero") == "1",
        )

    def _use(self, providers: Providers) -> None:
        outputs = declared_arguments(self._declared["outputs"], self._sess_options._sizes)
        try:
            builds = builds_for(self._settings(providers), self._declared)
            self._sess = AdaptedModel(
                builds, self._inputs_meta, self._overridable_initializers, outputs
            )
        except Error as error:
            kind = _errors.InvalidGraph if self._declared["unsupported"] else _errors.Fail
            raise failure(kind, error) from None
        self._outputs_meta = self._sess.outputs
        self._providers, self._provider_options = list(providers), providers

    def _checked(self, names: Sequence[str] | None, feed: Mapping[str, Any]) -> Sequence[str]:
        """Returns the names of the outputs that are wanted."""
        if not self._required <= feed.keys():
            missing = [
                it.name for it in self._inputs_meta if it.name in self._required - feed.keys()
            ]
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
            )
        if isinstance(names, str) and names:
            raise TypeError("the output names must be a list, not one string")
        return names or [it.name for it in self._outputs_meta]

    def _run(
        self,
        names: Sequence[str],
        feed: Mapping[str, Any],
        options: RunOptions | None,
        out: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        if options and options.terminate:
            raise failure(_errors.Fail, "Exiting due to terminate flag being set to true.")
        if not (profile := self._profile):
            return self._sess.run(names, feed, out)
        started_ns = time.time_ns()
        results = self._sess.run(names, feed, out)
        profile.add("model_run", started_ns)
        return results

    def _wrapped(self, names: Sequence[str], results: Sequence[Any]) -> list[OrtValue]:
        types = {it.name: it.type for it in self._outputs_meta}
        return [
            OrtValue(it, None if hasattr(it, "dtype") else types[name])
            for name, it in zip(names, results, strict=True)
        ]
