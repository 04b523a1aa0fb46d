"""What ONNX Runtime tells and sets for a whole process.

dnnc has no logger, telemetry, arena, shared thread pool or CUDA libraries, and its random operators
always repeat their numbers. So the calls that set those up have nothing to do.
"""

from dataclasses import dataclass
from enum import IntEnum

__version__ = "1.32.0"  # the release whose behaviour the tests compare with
package_name = "onnxruntime"
cuda_version = ""


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"ORT Build Info: dnnc, standing in for ONNX Runtime {__version__}"


def get_device() -> str:
    return "CPU"  # programs take "GPU" to mean CUDA


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    def __init__(self, *settings: object) -> None:
        self.settings = settings


def _no_effect(*arguments: object, **keywords: object) -> None:
    """dnnc has nothing that this would set."""


create_and_register_allocator = _no_effect
disable_telemetry_events = _no_effect
enable_telemetry_events = _no_effect
preload_dlls = _no_effect
set_default_logger_severity = _no_effect
set_default_logger_verbosity = _no_effect
set_global_thread_pool_sizes = _no_effect
set_seed = _no_effect
