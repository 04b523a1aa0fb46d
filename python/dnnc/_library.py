"""A bundle's shared library, through its generic interface. This mirrors NAME_api.h."""

import ctypes
import os
import struct
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from dnnc.errors import Error, InvalidArgument, NotFinite, RunError

Array = NDArray[Any]

MAX_RANK = 12
FIRST_DIM = -2  # a port's extent for dimension n is FIRST_DIM - n
MESSAGE_BYTES = 16384


class Status(IntEnum):
    OK = 0
    ARGUMENT = 1
    SHAPE = 2
    VALUE = 3
    CAPACITY = 4
    POOL = 5
    WEIGHTS = 7
    NOT_FINITE = 11


class Role(IntEnum):
    TENSOR = 0
    ELEMENTS = 1
    SHAPES = 2
    PRESENT = 3
    BYTES = 4
    ENDS = 5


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


class ShapeKind(IntEnum):
    EXACT = 0
    BOUNDED = 1
    UNBOUNDED = 2


class OutputShape(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("rank", c_int32), ("shape", Shape), ("elements", c_int64))


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("role", c_int32),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", Shape),
        ("labels", POINTER(c_char_p)),
        ("label_count", c_int32),
    )


class Dim(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("min", c_int64), ("max", c_int64))


class Info(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("target", c_char_p),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("dim_count", c_int32),
        ("inputs", POINTER(Port)),
        ("outputs", POINTER(Port)),
        ("dims", POINTER(Dim)),
        ("state_count", c_int32),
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
        ("read_clock", c_void_p),
        ("schedules", c_char_p),
        ("program_cache", c_char_p),
        ("skip_weights_check", c_int32),
        ("flush_subnormals", c_int64),
    )


def text_of(raw: bytes) -> str:
    return raw.decode(errors="replace")


class BadWeights(RunError):
    """The weights file is missing, damaged or that of another build."""


def error_for(status: int, message: bytes) -> Error:
    if status == Status.WEIGHTS:
        return BadWeights(text_of(message))
    if status == Status.NOT_FINITE:
        return NotFinite(text_of(message))
    is_callers = status in (Status.ARGUMENT, Status.SHAPE, Status.VALUE)
    error = (InvalidArgument if is_callers else RunError)(text_of(message))
    error._status = status
    return error


# By rank, a Tensor up to its capacity. One call that packs it is quicker than setting each field.
PACKERS = [
    struct.Struct(f"ii{rank}q{8 * (MAX_RANK - rank)}xPN").pack_into for rank in range(MAX_RANK + 1)
]
TENSOR_BYTES = ctypes.sizeof(Tensor)


def _address(array: Any) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):  # read-only, empty or from ml_dtypes
        return int(array.ctypes.data)  # takes several times as long


def describe(ports: Sequence[Port], arrays: Sequence[Array]) -> "ctypes.Array[Tensor]":
    """The arrays must be contiguous, and must outlive the descriptors."""
    tensors = (Tensor * len(ports))()
    for i, array in enumerate(arrays):
        rank, address = array.ndim, _address(array)
        PACKERS[rank](
            tensors, i * TENSOR_BYTES, ports[i].type, rank, *array.shape, address, array.nbytes
        )
    return tensors


def _release(free: Callable[[c_void_p], None], handle: c_void_p, pid: int, _parent: object) -> None:
    # A forked child has none of the threads that this would wait for.
    if os.getpid() == pid:
        free(handle)


def _own(owner: object, free: Any, handle: c_void_p, parent: object = None) -> None:
    """Frees `handle` with its owner, before `parent`. At exit a run may still be using it."""
    weakref.finalize(owner, _release, free, handle, os.getpid(), parent).atexit = False


class Model:
    """The code and the weights, which any number of contexts share."""

    def __init__(
        self,
        library: Path,
        name: str,
        device: str | None = None,
        threads: int = 0,
        check_weights: bool = True,
        flush_subnormals: bool = False,
        schedules: str | None = None,
    ) -> None:
        try:
            self._library = ctypes.CDLL(str(library))
        except OSError as error:
            raise RunError(f"cannot load the model's library: {error}") from None
        self._name = name
        self.flush_subnormals = flush_subnormals
        info = self.function("describe", POINTER(Info))().contents
        self.target = text_of(info.target)
        self.inputs: list[Port] = info.inputs[: info.input_count]
        self.outputs: list[Port] = info.outputs[: info.output_count]
        self.dims: list[Dim] = info.dims[: info.dim_count]
        self.has_state: bool = info.state_count > 0
        options = Options(
            weights_path=os.fsencode(library.with_name(f"{name}.weights")),
            device=None if device is None else device.encode(),
            threads=threads,
            schedules=None if schedules is None else schedules.encode(),
            skip_weights_check=not check_weights,
        )
        self.handle = self.create("model_load", options)
        _own(self, self.function("model_free", None), self.handle)

    def function(self, name: str, result: Any = c_int) -> Any:
        function = self._library[f"{self._name}_{name}"]
        function.restype = result
        return function

    def create(self, function: str, options: Options, *arguments: c_void_p) -> c_void_p:
        message = ctypes.create_string_buffer(MESSAGE_BYTES)
        options.size = ctypes.sizeof(Options)
        options.message = ctypes.addressof(message)
        options.message_bytes = MESSAGE_BYTES
        handle = c_void_p()
        if status := self.function(function)(byref(handle), *arguments, byref(options)):
            raise error_for(status, message.value)
        return handle


class Context:
    """A workspace and threads, for one run at a time."""

    def __init__(
        self, model: Model, threads: int, max_dims: Sequence[int], pool_bytes: int = 0
    ) -> None:
        self.max_dims = list(max_dims)
        self.pool_bytes = pool_bytes
        self.pid = os.getpid()
        self._model = model
        self._run = model.function("run_tensors")
        self._infer_shapes = model.function("infer_shapes_tensors")
        options = Options(
            threads=threads,
            max_dims=(c_int64 * len(max_dims))(*max_dims),
            pool_bytes=pool_bytes,
            flush_subnormals=model.flush_subnormals,
        )
        self.handle = model.create("context_create", options, model.handle)
        _own(self, model.function("destroy", None), self.handle, model)

    def run(self, inputs: "ctypes.Array[Tensor]", outputs: "ctypes.Array[Tensor]") -> int:
        """Returns a status. Other Python threads run meanwhile."""
        status: int = self._run(self.handle, inputs, outputs)
        return status

    def infer_shapes(self, inputs: "ctypes.Array[Tensor]") -> "ctypes.Array[OutputShape]":
        shapes = (OutputShape * len(self._model.outputs))()
        if status := self._infer_shapes(self.handle, inputs, shapes):
            raise self.error(status)
        return shapes

    def reset(self) -> None:
        if status := self._model.function("reset")(self.handle):
            raise self.error(status)

    def error(self, status: int) -> Error:
        return error_for(status, self._model.function("error", c_char_p)(self.handle))

    def pool_bytes_wanted(self) -> int:
        return int(self._model.function("pool_bytes_wanted", c_size_t)(self.handle))
