"""dnnc as an `onnx.backend`. The device is "CPU" or "OPENCL", which may be followed by `:N`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from dnnc._session import InferenceSession, Target
from dnnc.errors import InvalidArgument

TARGETS: dict[str, Target] = {"CPU": "cpu", "OPENCL": "opencl"}
SESSION_KEYWORDS = ("threads", "dims", "flags", "max_memory", "check_weights")


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InvalidArgument(f"the model has {len(names)} inputs, but got {len(values)}")
    return dict(zip(names, values, strict=True))


class DnncRep(base.BackendRep):
    def __init__(self, session: InferenceSession, all_inputs: Sequence[str] = ()) -> None:
        self.session = session
        self._all_inputs = all_inputs
        self._input_names = [value.name for value in session.get_inputs()]
        self._result = base.namedtupledict("Outputs", [it.name for it in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, one array, or a list in the model's order. A list that is longer than the
        inputs without a default counts those with one too."""
        names: Sequence[str] = self._input_names
        if isinstance(inputs, list | tuple) and len(names) < len(inputs) <= len(self._all_inputs):
            names = self._all_inputs[: len(inputs)]
        return self._result(*self.session.run(None, _by_name(inputs, names)))


class DnncBackend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() in TARGETS

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> DnncRep:
        """Keywords that `InferenceSession` has go to it. ONNX's test runner passes others too."""
        if not cls.supports_device(device):
            raise InvalidArgument(f"dnnc has no device '{device}'; it has: {', '.join(TARGETS)}")
        kind, _, number = device.partition(":")
        options = {key: kwargs[key] for key in SESSION_KEYWORDS if key in kwargs}
        target = TARGETS[kind.upper()]
        session = InferenceSession(model, target=target, device=number or None, **options)
        declared = model.graph.input if isinstance(model, onnx.ModelProto) else []
        return DnncRep(session, [it.name for it in declared])

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        given = _by_name(inputs, [name for name in node.input if name])
        arrays = {name: np.asarray(value) for name, value in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
            for name, it in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = onnx.defs.onnx_opset_version() if not node.domain else 1
        model = helper.make_model(
            helper.make_graph([node], "node", declared, results),
            opset_imports=[helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = DnncBackend.is_compatible
prepare = DnncBackend.prepare
run_model = DnncBackend.run_model
run_node = DnncBackend.run_node
supports_device = DnncBackend.supports_device
