"""IOBinding: values that stay attached to a session's inputs and outputs from run to run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from dnnc._library import Array
from dnnc._values import LAST_OF_NUMPY
from dnnc.onnxruntime._ort_value import OrtValue, expect_host

if TYPE_CHECKING:
    from dnnc.onnxruntime._session import InferenceSession


def _is_direct(value: OrtValue, others: Sequence[Any]) -> bool:
    """Whether a run can write straight into the value. Otherwise the result is copied there."""
    if not value.is_tensor() or value.element_type() > LAST_OF_NUMPY:
        return False
    array = value.numpy()
    arrays = [it for it in others if isinstance(it, np.ndarray)]
    is_plain = array.flags.carray and array.dtype != object
    return is_plain and not any(np.may_share_memory(array, other) for other in arrays)


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue._value)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        expect_host(device_type)
        self._bind_input(name, OrtValue._at_address(buffer_ptr, shape, element_type).numpy())

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, the next run allocates one, and later runs write into that."""
        expect_host(device_type)
        if buffer_ptr is None:
            self._outputs[name] = OrtValue(None, "none")
        elif element_type is None or shape is None:
            raise ValueError("memory of your own needs `element_type` and `shape`")
        else:
            self._outputs[name] = OrtValue._at_address(buffer_ptr, shape, element_type)

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [it._value.copy() if it.has_value() else None for it in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Nothing is ever under way between runs."""

    synchronize_outputs = synchronize_inputs

    def _bind_input(self, name: str, value: Any) -> None:
        inputs = [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
        if not any(it.name == name for it in inputs):
            raise RuntimeError(f"Failed to find NodeArg with name: {name} in the def list")
        self._inputs[name] = value

    def _direct_outputs(self) -> dict[str, Array]:
        direct: dict[str, Array] = {}
        for name, value in self._outputs.items():
            if _is_direct(value, [*self._inputs.values(), *direct.values()]):
                direct[name] = value.numpy()
        return direct

    def _receive(self, results: Sequence[OrtValue]) -> None:
        for (name, bound), result in zip(list(self._outputs.items()), results, strict=True):
            if not bound.is_tensor():
                self._outputs[name] = result
            elif result._value is not bound._value:
                if (bound.data_type(), bound.shape()) != (result.data_type(), result.shape()):
                    raise RuntimeError(
                        f"output '{name}' is a {result.data_type()} of shape {result.shape()}, "
                        f"but is bound to a {bound.data_type()} of shape {bound.shape()}"
                    )
                bound.update_inplace(result)
