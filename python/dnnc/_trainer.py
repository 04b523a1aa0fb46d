"""A training bundle's context, which grows as batches need it to. This mirrors NAME_training.h."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path

import numpy as np

from dnnc._library import (
    FIRST_DIM,
    MAX_RANK,
    Array,
    Context,
    Model,
    Port,
    Shape,
    Status,
    describe,
    text_of,
)
from dnnc.errors import RunError


class Aspect(IntEnum):
    VALUE = 0
    GRADIENT = 1
    FIRST_MOMENT = 2
    SECOND_MOMENT = 3


class Parameter(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("is_statistic", c_int32),
        ("rank", c_int32),
        ("shape", Shape),
        ("count", c_int64),
        ("offset", c_int64),
        ("order", ctypes.c_uint8 * MAX_RANK),
    )


class TrainingInfo(ctypes.Structure):
    _fields_ = (
        ("loss", c_char_p),
        ("optimizer", c_char_p),
        ("labels", POINTER(Port)),
        ("class_count", c_int64),
        ("has_accuracy", c_int32),
        ("moment_count", c_int32),
        ("parameter_count", c_int32),
        ("parameters", POINTER(Parameter)),
    )


class Settings(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("learning_rate", c_double),
        ("momentum", c_double),
        ("second_momentum", c_double),
        ("epsilon", c_double),
        ("weight_decay", c_double),
        ("clip", c_double),
        ("warmup_steps", c_int64),
        ("cosine_steps", c_int64),
        ("seed", ctypes.c_uint64),
    )


class Result(ctypes.Structure):
    _fields_ = (
        ("loss", c_double),
        ("terms", c_int64),
        ("correct", c_int64),
        ("gradient_norm", c_double),
        ("learning_rate", c_double),
    )


class Progress(ctypes.Structure):
    _fields_ = (
        ("steps", c_int64),
        ("examples", c_int64),
        ("terms", c_int64),
        ("correct", c_int64),
        ("loss", c_double),
    )


class Trainer:
    """The parameters live in the context, so they move whenever a larger one is needed."""

    def __init__(self, model: Model, threads: int, max_memory: int) -> None:
        self.model = model
        self._threads = threads
        self._max_memory = max_memory
        self.info = model.function("describe_training", POINTER(TrainingInfo))().contents
        self.parameters: list[Parameter] = self.info.parameters[: self.info.parameter_count]
        self.positions = {text_of(it.name): i for i, it in enumerate(self.parameters)}
        self.labels: Port | None = self.info.labels.contents if self.info.labels else None
        self.ports = [*model.inputs, *([self.labels] if self.labels else [])]
        self.has_sums = False
        self._context: Context | None = None

    @property
    def context(self) -> Context:
        if not self._context:
            least = [min(max(dim.min, 1), dim.max) for dim in self.model.dims]
            self._context = Context(self.model, self._threads, least)
        if self._context.pid != os.getpid():
            raise RunError("a training session cannot be used after a fork")
        return self._context

    def call(self, function: str, *arguments: object, context: Context | None = None) -> None:
        context = context or self.context
        if status := self.model.function(function)(context.handle, *arguments):
            raise context.error(status)

    def settings(self) -> Settings:
        settings: Settings = self.model.function("get_settings", Settings)(self.context.handle)
        return settings

    def progress(self) -> Progress:
        progress: Progress = self.model.function("get_progress", Progress)(self.context.handle)
        return progress

    def aspects_of(self, position: int) -> list[Aspect]:
        moments = 0 if self.parameters[position].is_statistic else self.info.moment_count
        return [Aspect.VALUE, *list(Aspect)[Aspect.FIRST_MOMENT :][:moments]]

    def read(self, position: int, aspect: Aspect) -> Array:
        parameter = self.parameters[position]
        values = np.empty(parameter.shape[: parameter.rank], np.float32)
        memory = c_void_p(values.ctypes.data), c_size_t(values.size)
        self.call("read_parameter", position, int(aspect), *memory)
        return values

    def write(
        self, position: int, aspect: Aspect, values: Array, context: Context | None = None
    ) -> None:
        """`values` must be contiguous float32."""
        memory = c_void_p(values.ctypes.data), c_size_t(values.size)
        self.call("write_parameter", position, int(aspect), *memory, context=context)

    def use_checkpoint(self, function: str, path: Path) -> None:
        self.call(function, os.fsencode(path), None)

    def shuffled(self, items: Array, epoch: int) -> Array:
        order = np.array(items, np.int64)
        arguments = c_int64(order.size), ctypes.c_uint64(self.settings().seed), c_int64(epoch)
        self.model.function("shuffle", None)(c_void_p(order.ctypes.data), *arguments)
        return order

    def _move_to(self, max_dims: Sequence[int], pool_bytes: int) -> None:
        larger = Context(self.model, self._threads, max_dims, pool_bytes)
        for position in range(len(self.parameters)):
            for aspect in self.aspects_of(position) + [Aspect.GRADIENT] * self.has_sums:
                self.write(position, aspect, self.read(position, aspect), larger)
        self.call("set_settings", byref(self.settings()), context=larger)
        self.call("set_progress", byref(self.progress()), context=larger)
        self._context = larger

    def make_room(self, arrays: Sequence[Array]) -> Context:
        """What is out of range is left for the call to refuse, with the cause."""
        dims = self.context.max_dims.copy()
        for port, array in zip(self.ports, arrays, strict=False):
            for declared, extent in zip(port.shape[: port.rank], array.shape, strict=False):
                if declared <= FIRST_DIM:
                    dim = FIRST_DIM - declared
                    dims[dim] = max(dims[dim], min(extent, self.model.dims[dim].max))
        if dims != self.context.max_dims:
            self._move_to(dims, self.context.pool_bytes)
        return self.context

    def grow_pool(self) -> None:
        wanted = self.context.pool_bytes_wanted()
        if wanted + 64 > self._max_memory:
            raise RunError(f"the batch needs at least {wanted} bytes, which exceeds max_memory")
        self._move_to(self.context.max_dims, min(2 * wanted, self._max_memory))

    def take_batch(self, function: str, arrays: Sequence[Array]) -> Result:
        self.make_room(arrays)
        tensors, result = describe(self.ports, arrays), Result()
        while status := self.model.function(function)(self.context.handle, tensors, byref(result)):
            if status != Status.POOL:
                raise self.context.error(status)
            self.grow_pool()
        return result

    def run(self, arrays: Sequence[Array], dtypes: Sequence[np.dtype]) -> list[Array]:
        """A run that lacks room for an output tells that output's shape."""
        self.make_room(arrays)
        outputs = [np.empty(0, dtype) for dtype in dtypes]
        while True:
            tensors = describe(self.model.outputs, outputs)
            status = self.context.run(describe(self.model.inputs, arrays), tensors)
            shapes = [tuple(max(n, 0) for n in it.shape[: it.rank]) for it in tensors]
            if status == Status.OK:
                return [it.reshape(shape) for it, shape in zip(outputs, shapes, strict=True)]
            if status == Status.POOL:
                self.grow_pool()
            elif status == Status.CAPACITY and shapes != [it.shape for it in outputs]:
                outputs = [np.empty(*pair) for pair in zip(shapes, dtypes, strict=True)]
            else:
                raise self.context.error(status)
