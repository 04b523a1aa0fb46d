"""The options of a session and of a run. One that only tunes ONNX Runtime is kept and has no
effect. One that would change the results is honoured or refused."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from dnnc.onnxruntime._errors import refusal


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


COMPILED_IN = "weights are compiled in; put them in the model, or make them inputs with defaults"


def _entry(entries: Mapping[str, str], owner: str, key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    # These have no effect.
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    _providers: list[tuple[str, dict[str, Any]]] = field(default_factory=list)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key in ("session.load_model_format", "session.save_model_format") and value == "ORT":
            raise refusal(f"{key}=ORT", "it reads and writes only ONNX files")
        if key == "session.model_external_initializers_file_folder_path" and value:
            raise refusal(key, "external data must lie beside the model's file")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, "SessionOptions", key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """The dimension stays open, and so takes that size too."""

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_initializer(self, *arguments: object) -> NoReturn:
        raise refusal("add_initializer", COMPILED_IN)

    def add_external_initializers(self, *arguments: object) -> NoReturn:
        raise refusal("add_external_initializers", COMPILED_IN)

    def add_external_initializers_from_files_in_memory(self, *arguments: object) -> NoReturn:
        raise refusal("add_external_initializers_from_files_in_memory", COMPILED_IN)

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise refusal("register_custom_ops_library", "such a library runs only in ONNX Runtime")


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    terminate: bool = False
    """Fails every run that starts while it is set."""

    # These have no effect.
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, "RunOptions", key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        raise refusal("add_active_adapter", "feed the adapter's weights as inputs")
