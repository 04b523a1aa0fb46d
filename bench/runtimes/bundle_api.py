"""Calls a bundle named `model` through the Python package's binding.

A session would check its inputs and allocate its outputs in every run. Here that is done first.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bench import BenchmarkError
from bench.runtimes.arrays import Array, aligned_array
from dnnc import Error
from dnnc._library import FIRST_DIM, Context, Model, Role, Status, describe
from dnnc._values import dtype_of


class Bundle:
    """A context for inputs of up to the given sizes. Other dimensions may grow to `longest`."""

    def __init__(
        self,
        folder: Path,
        shapes: Mapping[str, Sequence[int]],
        threads: int,
        longest: int = 0,
        schedules: str | None = None,
    ) -> None:
        try:
            self._model = Model(
                folder.resolve() / "libmodel.so", "model", threads=threads, schedules=schedules
            )
            max_dims = [longest] * len(self._model.dims)
            for port in self._model.inputs + self._model.outputs:
                if port.role != Role.TENSOR:
                    raise BenchmarkError(f"'{port.name.decode()}' is not a tensor")
            for port in self._model.inputs:
                for declared, extent in zip(port.shape, shapes[port.name.decode()], strict=False):
                    if declared <= FIRST_DIM:
                        max_dims[FIRST_DIM - declared] = extent
            self._threads = threads
            self.context = Context(self._model, threads, max_dims)
        except Error as error:
            raise BenchmarkError(str(error)) from None

    def _ordered(self, inputs: Mapping[str, Array]) -> list[Array]:
        arrays = [inputs[port.name.decode()] for port in self._model.inputs]
        for port, array in zip(self._model.inputs, arrays, strict=True):
            if array.dtype != dtype_of(port.type):
                raise BenchmarkError(f"input '{port.name.decode()}' must be {dtype_of(port.type)}")
        return arrays

    def prepare(
        self, inputs: Mapping[str, Array], outputs: Sequence[Array]
    ) -> Callable[[], Sequence[Array]]:
        """Returns a call that runs the model on these arrays, which must be contiguous."""
        arrays = self._ordered(inputs)
        tensors = describe(self._model.inputs, arrays), describe(self._model.outputs, outputs)
        vars(tensors[0])["arrays"] = arrays  # keeps them alive

        def run() -> Sequence[Array]:
            if status := self.context.run(*tensors):
                raise BenchmarkError(str(self.context.error(status)))
            return outputs

        return run

    def find_outputs(self, inputs: Mapping[str, Array]) -> list[Array]:
        """A run that lacks memory tells how much it needs. Other failures are left to the next."""
        given = describe(self._model.inputs, self._ordered(inputs))
        outputs = [aligned_array([0], dtype_of(port.type).name) for port in self._model.outputs]
        while True:
            tensors = describe(self._model.outputs, outputs)
            status = self.context.run(given, tensors)
            if status == Status.POOL:
                pool_bytes = 2 * self.context.pool_bytes_wanted()
                self.context = Context(
                    self._model, self._threads, self.context.max_dims, pool_bytes
                )
                continue
            shapes = [tuple(max(n, 0) for n in it.shape[: it.rank]) for it in tensors]
            if status not in (Status.OK, Status.CAPACITY) or shapes == [it.shape for it in outputs]:
                return outputs
            outputs = list(map(aligned_array, shapes, [it.dtype.name for it in outputs]))
