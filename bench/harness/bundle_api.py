"""Calls a bundle named `model` through its generic interface. See runtime/bundle_api.h."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import BenchmarkError

Array = NDArray[Any]

MAX_RANK = 12
ERROR_CAPACITY = 4
ERROR_POOL = 5
DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
TYPES = {dtype: number for number, dtype in DTYPES.items()}

Shape = c_int64 * MAX_RANK


class Tensor(ctypes.Structure):
    _fields_ = (
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", Shape),
        ("data", c_void_p),
        ("capacity", c_size_t),
        ("device_buffer", c_void_p),
        ("device_offset", c_size_t),
    )


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("role", c_int32),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", Shape),
        ("labels", c_void_p),
        ("label_count", c_int32),
    )


class Info(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("target", c_char_p),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("dim_count", c_int32),
        ("inputs", POINTER(Port)),
        ("outputs", POINTER(Port)),
        ("dims", c_void_p),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("message", c_void_p),
        ("message_bytes", c_size_t),
        ("weights_path", c_char_p),
        ("weights", c_void_p),
        ("weights_bytes", c_size_t),
        ("device", c_char_p),
        ("opencl_queue", c_void_p),
        ("model_memory", c_void_p),
        ("threads", c_int32),
        ("max_dims", POINTER(c_int64)),
        ("pool_bytes", c_size_t),
        ("context_memory", c_void_p),
        ("context_bytes", c_size_t),
    )


def describe(arrays: Sequence[Array]) -> "ctypes.Array[Tensor]":
    """The arrays must be contiguous. The descriptors keep them alive."""
    tensors = [
        Tensor(TYPES[a.dtype.name], a.ndim, Shape(*a.shape), a.ctypes.data, a.nbytes)
        for a in arrays
    ]
    descriptors = (Tensor * len(tensors))(*tensors)
    vars(descriptors)["arrays"] = arrays
    return descriptors


def aligned_array(shape: Sequence[int], dtype: str) -> Array:
    """Starts at a cache line, as the tensors that the peers allocate do."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class Bundle:
    """A context with room for the given inputs, and the outputs of a first run on them."""

    def __init__(self, folder: Path, inputs: Mapping[str, Array], threads: int) -> None:
        self._library = ctypes.CDLL(str(folder / "libmodel.so"))
        self._library.model_describe.restype = POINTER(Info)
        self._library.model_error.restype = c_char_p
        self._library.model_pool_bytes_wanted.restype = c_size_t
        info = self._library.model_describe().contents
        input_ports = info.inputs[: info.input_count]
        output_ports = info.outputs[: info.output_count]
        for port in input_ports + output_ports:
            if port.role or port.type not in DTYPES:
                raise BenchmarkError(f"'{port.name.decode()}' is not a tensor that NumPy can hold")
        self._inputs = [inputs[port.name.decode()] for port in input_ports]
        max_dims = (c_int64 * info.dim_count)()
        for port, array in zip(input_ports, self._inputs, strict=True):
            for declared, extent in zip(port.shape, array.shape, strict=False):
                if declared <= -2:
                    max_dims[-2 - declared] = extent
        self._options = Options(
            size=ctypes.sizeof(Options),
            weights_path=bytes(folder / "model.weights"),
            threads=threads,
            max_dims=max_dims,
        )
        self._context = c_void_p()
        self._create()
        self.outputs = [aligned_array([0], DTYPES[port.type]) for port in output_ports]
        self._input_tensors = describe(self._inputs)
        self._output_tensors = describe(self.outputs)
        self._find_room()

    def run(self) -> Sequence[Array]:
        self.run_tensors(self._input_tensors, self._output_tensors)
        return self.outputs

    def run_tensors(self, inputs: "ctypes.Array[Tensor]", outputs: "ctypes.Array[Tensor]") -> None:
        if self._library.model_run_tensors(self._context, inputs, outputs):
            raise BenchmarkError(self._library.model_error(self._context).decode(errors="replace"))

    def _create(self) -> None:
        message = ctypes.create_string_buffer(16384)
        self._options.message = ctypes.addressof(message)
        self._options.message_bytes = len(message)
        self._library.model_destroy(self._context)
        if self._library.model_create(byref(self._context), byref(self._options)):
            raise BenchmarkError(message.value.decode(errors="replace"))

    def _find_room(self) -> None:
        """A run that lacks memory tells how much it needs. Other failures are left to `run`."""
        while True:
            status = self._library.model_run_tensors(
                self._context, self._input_tensors, self._output_tensors
            )
            if status == ERROR_POOL:
                self._options.pool_bytes = 2 * self._library.model_pool_bytes_wanted(self._context)
                self._create()
            elif status in (0, ERROR_CAPACITY):
                shapes = [tuple(max(n, 0) for n in t.shape[: t.rank]) for t in self._output_tensors]
                if shapes == [output.shape for output in self.outputs]:
                    return
                dtypes = [output.dtype.name for output in self.outputs]
                self.outputs = list(map(aligned_array, shapes, dtypes))
                self._output_tensors = describe(self.outputs)
            else:
                return
