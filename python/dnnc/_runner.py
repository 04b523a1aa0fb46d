"""Runs a model on arrays of any size, finding the memory that a bundle leaves to its caller."""

import contextlib
import ctypes
import math
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dnnc._library import (
    FIRST_DIM,
    Array,
    Context,
    Model,
    OutputShape,
    ShapeKind,
    Status,
    Tensor,
    describe,
)
from dnnc._values import stored_dtype
from dnnc.errors import InvalidArgument, RunError

UNBOUNDED = 2**31 - 1
# The room at first for an output whose size data decide. Pages that stay unwritten cost nothing.
FIRST_ROOM_BYTES = 16 << 20
LEAST_ROOM = 1 << 13  # elements, afterwards


@dataclass(slots=True)
class _Sizes:
    """What follows from the inputs' shapes. The next run often has the same."""

    inputs: list[tuple[int, ...]]
    dims: list[int]
    outputs: Sequence[Sequence[int]] | None  # once it is known that nothing else decides them


class Runner:
    """Each run takes a context that is idle, or makes one, so threads never wait for each other.
    State lives in a context, so a model with state has only one, which cannot be replaced."""

    def __init__(self, model: Model, threads: int, max_memory: int) -> None:
        self.model = model
        self._threads = threads
        self._max_memory = max_memory
        self._idle: list[Context] = []
        self._dtypes = [stored_dtype(port) for port in model.outputs]
        self._declared = [port.shape[: port.rank] for port in model.outputs]
        self._is_fixed = all(extent >= 0 for shape in self._declared for extent in shape)
        self._last: _Sizes | None = None
        self._room = [0] * len(model.outputs)  # in elements, for outputs whose size data decide
        self._dim_places = [
            (FIRST_DIM - extent, position, axis)
            for position, port in enumerate(model.inputs)
            for axis, extent in enumerate(port.shape[: port.rank])
            if extent <= FIRST_DIM
        ]
        self._least = [dim.min for dim in model.dims]
        self._most = [dim.max for dim in model.dims]
        self._turn = threading.Lock() if model.has_state else contextlib.nullcontext()
        if model.has_state:
            if open_dims := [dim.name.decode() for dim in model.dims if dim.max >= UNBOUNDED]:
                raise InvalidArgument(
                    f"a model with state needs `dims` to pin or bound {', '.join(open_dims)}"
                )
            self._idle.append(Context(model, threads, self._most))

    def reset(self) -> None:
        if self.model.has_state:
            with self._turn:
                self._idle[0].reset()

    def run(self, inputs: Sequence[Array], given: Mapping[int, Array]) -> list[Array]:
        """Takes and returns one array for each port. `given` has the caller's own outputs."""
        shapes, sizes = [array.shape for array in inputs], self._last
        if not sizes or sizes.inputs != shapes:
            sizes = self._last = self._sizes_for(shapes)
        with self._turn:
            while True:
                context = self._take_context(sizes.dims)
                try:
                    outputs = self._attempt(context, inputs, sizes, given)
                except _PoolOverflow as overflow:
                    pool_bytes = min(2 * overflow.wanted, self._max_memory)
                    context = Context(self.model, self._threads, context.max_dims, pool_bytes)
                else:
                    return outputs
                finally:
                    self._idle.append(context)

    def _sizes_for(self, shapes: list[tuple[int, ...]]) -> _Sizes:
        dims = self._least.copy()
        for dim, position, axis in self._dim_places:
            # What is out of range is left for the run to refuse, with the cause.
            if axis < len(shapes[position]):
                dims[dim] = min(max(dims[dim], shapes[position][axis]), self._most[dim])
        return _Sizes(shapes, dims, self._declared if self._is_fixed else None)

    def _take_context(self, dims: list[int]) -> Context:
        try:
            context = self._idle.pop()
        except IndexError:
            return Context(self.model, self._threads, dims)
        fits = dims == context.max_dims or all(map(int.__le__, dims, context.max_dims))
        if self.model.has_state or (fits and context.pid == os.getpid()):
            return context
        # Sizes that creep up, such as a decoder's, should seldom need a new context.
        roomy = [
            had if needed <= had else min(max(needed, 2 * had), most)
            for needed, had, most in zip(dims, context.max_dims, self._most, strict=True)
        ]
        pool_bytes = context.pool_bytes
        del context
        try:
            return Context(self.model, self._threads, roomy, pool_bytes)
        except RunError:
            return Context(self.model, self._threads, dims, pool_bytes)

    def _new_output(self, position: int, foreseen: OutputShape) -> Array:
        dtype = self._dtypes[position]
        most = self._max_memory // dtype.itemsize
        room = min(self._room[position] or FIRST_ROOM_BYTES // dtype.itemsize, most)
        if foreseen.kind == ShapeKind.UNBOUNDED:
            return np.empty(room, dtype)
        if foreseen.kind == ShapeKind.BOUNDED:
            return np.empty(min(room, foreseen.elements), dtype)
        if foreseen.elements > most and -1 in self._declared[position]:
            return np.empty(0, dtype)  # the run then fails, and `_make_room` refuses
        return np.empty(foreseen.shape[: foreseen.rank], dtype)

    def _is_settled(self, shape: OutputShape, dtype: np.dtype[Any]) -> bool:
        is_exact: bool = shape.kind == ShapeKind.EXACT
        return is_exact and shape.elements * dtype.itemsize <= self._max_memory

    def _new_outputs(
        self,
        context: Context,
        inputs: "ctypes.Array[Tensor]",
        sizes: _Sizes,
        given: Mapping[int, Array],
    ) -> list[Array]:
        shapes = context.infer_shapes(inputs)
        if given:  # now, since a run that changes the state cannot be taken back
            self._expect_shapes(given, [tuple(shape.shape[: shape.rank]) for shape in shapes])
        if not self.model.has_state and all(map(self._is_settled, shapes, self._dtypes)):
            sizes.outputs = [shape.shape[: shape.rank] for shape in shapes]
        return [given[i] if i in given else self._new_output(i, it) for i, it in enumerate(shapes)]

    def _expect_shapes(self, given: Mapping[int, Array], shapes: Sequence[tuple[int, ...]]) -> None:
        for position, array in given.items():
            if -1 not in shapes[position] and shapes[position] != array.shape:
                raise InvalidArgument(
                    f"output '{self.model.outputs[position].name.decode()}' has the shape "
                    f"{shapes[position]}, but its array in `out` has {array.shape}"
                )

    def _attempt(
        self, context: Context, inputs: Sequence[Array], sizes: _Sizes, given: Mapping[int, Array]
    ) -> list[Array]:
        input_tensors = describe(self.model.inputs, inputs)
        known = None if given else sizes.outputs
        outputs: list[Array] = (
            list(map(np.empty, known, self._dtypes))
            if known
            else self._new_outputs(context, input_tensors, sizes, given)
        )
        while True:
            tensors = describe(self.model.outputs, outputs)
            status = context.run(input_tensors, tensors)
            if not status and known:
                return outputs
            shapes = [tuple(tensor.shape[: tensor.rank]) for tensor in tensors]
            if status == Status.POOL and not self.model.has_state:
                wanted = context.pool_bytes_wanted()
                if wanted + 64 <= self._max_memory:
                    raise _PoolOverflow(wanted)
                raise RunError(f"the run needs at least {wanted} bytes, which exceeds max_memory")
            if status not in (Status.OK, Status.CAPACITY):
                raise context.error(status)
            self._expect_shapes(given, shapes)
            if status == Status.OK:
                break
            if not self._make_room(outputs, shapes):
                raise context.error(status)
        for position, (array, shape) in enumerate(zip(outputs, shapes, strict=True)):
            if array.shape != shape:
                self._room[position] = max(self._room[position], 2 * math.prod(shape), LEAST_ROOM)
                array.resize(shape, refcheck=False)  # in place, giving back what was spare
        return outputs

    def _make_room(self, outputs: list[Array], shapes: Sequence[tuple[int, ...]]) -> bool:
        """A run may learn only at its end that an output is too small, so growth leaves room."""
        has_grown = False
        for position, shape in enumerate(shapes):
            count = math.prod(shape)
            if -1 in shape or count <= outputs[position].size:
                continue
            most = self._max_memory // outputs[position].itemsize
            if count > most:
                name = self.model.outputs[position].name.decode()
                raise RunError(f"output '{name}' has the shape {shape}, which exceeds max_memory")
            room = self._room[position] = min(max(count, 2 * self._room[position]), most)
            outputs[position] = np.empty(room, self._dtypes[position])
            has_grown = True
        return has_grown


class _PoolOverflow(Exception):
    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
