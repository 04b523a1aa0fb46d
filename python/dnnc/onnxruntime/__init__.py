"""ONNX Runtime's inference API, on dnnc.

Either `import dnnc.onnxruntime as ort`, or leave a program as it is and start it with
`python -m dnnc.onnxruntime program.py`, or call `dnnc.onnxruntime.install()` before it.
"""

from dnnc._metadata import ModelMetadata
from dnnc.onnxruntime import backend, capi
from dnnc.onnxruntime._binding import IOBinding
from dnnc.onnxruntime._environment import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    __version__,
    create_and_register_allocator,
    cuda_version,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_device,
    get_version_string,
    package_name,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from dnnc.onnxruntime._install import install
from dnnc.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from dnnc.onnxruntime._ort_value import OrtValue, SparseTensor
from dnnc.onnxruntime._providers import get_all_providers, get_available_providers
from dnnc.onnxruntime._session import InferenceSession
from dnnc.onnxruntime._signature import NodeArg

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "SparseTensor",
    "__version__",
    "backend",
    "capi",
    "create_and_register_allocator",
    "cuda_version",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "package_name",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]
