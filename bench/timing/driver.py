"""Runs the bench driver that every bundle carries. Its source is in bench/driver."""

import json
import math
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype

from bench.host.environment import run
from bench.runtimes.arrays import Array

PROGRAM = "model_bench"

_MAX_RANK = 12
_HEADER = struct.Struct(f"{3 + _MAX_RANK}q")  # A BenchTensorHeader. The elements follow each.


def write_inputs(bundle: Path, arrays: Iterable[Array]) -> None:
    with (bundle / "inputs").open("wb") as file:
        for port, array in enumerate(arrays):
            shape = array.shape + (0,) * (_MAX_RANK - array.ndim)
            file.write(
                _HEADER.pack(port, np_dtype_to_tensor_dtype(array.dtype), array.ndim, *shape)
            )
            file.write(array.tobytes())


def command(threads: int, runs: int) -> list[str]:
    """To run in the bundle's folder, after `write_inputs`. With no runs, it only gets a result."""
    return [f"./{PROGRAM}", "--inputs", "inputs", "--threads", str(threads), "--runs", str(runs)]


def median_ms(bundle: Path, threads: int, runs: int) -> float:
    """The driver warms up first."""
    return float(json.loads(run([*command(threads, runs), "--json"], bundle))["median_ms"])


def outputs(bundle: Path) -> list[Array]:
    run([*command(threads=1, runs=0), "--outputs", "outputs"], bundle)
    arrays = []
    with (bundle / "outputs").open("rb") as file:
        while header := file.read(_HEADER.size):
            _, element_type, rank, *extents = _HEADER.unpack(header)
            dtype, shape = tensor_dtype_to_np_dtype(element_type), extents[:rank]
            elements = file.read(math.prod(shape) * dtype.itemsize)
            arrays.append(np.frombuffer(elements, dtype).reshape(shape))
    return arrays
