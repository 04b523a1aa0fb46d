"""OrtValue. Every one lies in the host's memory, as a NumPy array or a list."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from dnnc._library import Array
from dnnc._values import TYPES, dtype_of
from dnnc.onnxruntime._errors import refusal
from dnnc.onnxruntime._signature import ELEMENT_NAMES, ELEMENT_NUMBERS, STRING

NUMBERS_BY_DTYPE = {names[1]: number for number, names in TYPES.items()} | {"object": STRING}
# ONNX Runtime packs several of these into a byte, where an array has one in each.
PACKED_TYPES = (21, 22, 23, 25, 26, 27, 28)


def expect_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"dnnc keeps values only in the host's memory, not on '{device_type}'")


def _dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    """From a NumPy type, or ONNX's number for one."""
    if not isinstance(element_type, int):
        element_type = NUMBERS_BY_DTYPE.get(np.dtype(element_type).name, STRING)
    if element_type in PACKED_TYPES:
        raise refusal(f"packed {ELEMENT_NAMES[element_type]}", "give `run` an array of ml_dtypes")
    if element_type not in TYPES:
        raise RuntimeError("an OrtValue can be made only of a numeric type that ONNX has")
    return dtype_of(element_type)


class OrtValue:
    def __init__(self, value: Any, data_type: str | None = None) -> None:
        self._value = value
        self._type = data_type or f"tensor({ELEMENT_NAMES[NUMBERS_BY_DTYPE[value.dtype.name]]})"

    @classmethod
    def ortvalue_from_numpy(
        cls, array: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """Shares the memory of a contiguous array."""
        expect_host(device_type)
        return cls(np.asarray(array, _dtype(array.dtype), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Takes the array's bytes as elements of that type."""
        dtype = _dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"the elements of {dtype} and {data.dtype} differ in size")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        expect_host(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    @classmethod
    def _at_address(cls, address: int, shape: Sequence[int], element_type: DTypeLike | int) -> Self:
        dtype = _dtype(element_type)
        size = math.prod(shape) * dtype.itemsize
        if size and not address:
            raise RuntimeError("the buffer's address is null")
        memory = (ctypes.c_char * size).from_address(address)
        return cls(np.ndarray(shape, dtype, memoryview(memory)))

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise RuntimeError("only an OrtValue that holds a tensor can be converted to an array")
        return self._value

    def data_ptr(self) -> int:
        return int(self.numpy().ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return self._type

    def element_type(self) -> int:
        return ELEMENT_NUMBERS[self._type.rpartition("(")[2].rstrip(")")]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return self.has_value() and "seq(tensor(" in self._type

    def update_inplace(self, data: "Array | OrtValue") -> None:
        own, new = self.numpy(), np.asarray(data)
        if (new.size, new.dtype) != (own.size, own.dtype):
            raise RuntimeError(f"the OrtValue needs {own.size} elements of {own.dtype}")
        own[...] = new.reshape(own.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = np.asarray(self.numpy(), dtype)
        return array.copy() if copy else array

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()


class SparseTensor:
    """Programs name it in their annotations. dnnc takes and gives only dense tensors."""

    @classmethod
    def sparse_coo_from_numpy(cls, *arguments: object) -> Self:
        raise refusal("a sparse tensor", "pass it as a dense one")

    sparse_csr_from_numpy = sparse_coo_from_numpy
