"""`onnxruntime.backend`, which takes inputs in the model's order."""

from typing import Any

from dnnc._session import path_or_bytes
from dnnc.onnxruntime._options import SessionOptions
from dnnc.onnxruntime._session import InferenceSession


class OnnxRuntimeBackendRep:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> list[Any]:
        """Takes a list, or the one input of a model that has no more."""
        names = [it.name for it in self._session.get_inputs()]
        if not isinstance(inputs, list) and len(names) != 1:
            raise RuntimeError(f"the model has {len(names)} inputs, so it needs a list")
        values = inputs if isinstance(inputs, list) else [inputs]
        return self._session.run(None, dict(zip(names, values, strict=False)))


def supports_device(device: str) -> bool:
    return device == "CPU"


def is_compatible(model: Any, device: str | None = None, **kwargs: Any) -> bool:
    return supports_device(device or "CPU")


def prepare(model: Any, device: str | None = None, **kwargs: Any) -> OnnxRuntimeBackendRep:
    """Keywords that are attributes of `SessionOptions` set those."""
    if not is_compatible(model, device):
        raise RuntimeError(f"dnnc has no device '{device}'")
    if isinstance(model, OnnxRuntimeBackendRep):
        return model
    if isinstance(model, InferenceSession):
        return OnnxRuntimeBackendRep(model)
    options = SessionOptions(**{k: it for k, it in kwargs.items() if k in SessionOptions.__slots__})
    return OnnxRuntimeBackendRep(InferenceSession(path_or_bytes(model), options))


def run(model: Any, inputs: Any, device: str | None = None, **kwargs: Any) -> list[Any]:
    return prepare(model, device, **kwargs).run(inputs)
