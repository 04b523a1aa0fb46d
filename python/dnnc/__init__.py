"""Compiles an ONNX model to native code, and calls it with NumPy arrays.

session = dnnc.InferenceSession("model.onnx")
outputs = session.run(None, {"image": image})
"""

from dnnc._metadata import ModelMetadata
from dnnc._session import InferenceSession, SessionOptions, get_available_providers
from dnnc._training import Epoch, StepResult, TrainingSession
from dnnc._values import NodeArg
from dnnc.errors import CompileError, Error, InvalidArgument, NotFinite, RunError

__all__ = [
    "CompileError",
    "Epoch",
    "Error",
    "InferenceSession",
    "InvalidArgument",
    "ModelMetadata",
    "NodeArg",
    "NotFinite",
    "RunError",
    "SessionOptions",
    "StepResult",
    "TrainingSession",
    "get_available_providers",
]
