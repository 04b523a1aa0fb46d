"""Checks that ten times the nodes or weights cost dnnc at most 15 times the CPU time and memory.

With --huge, it also runs a model with over 2 GB of external weights, which needs 5 GB of disk.
It needs GNU time.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from bench import BenchmarkError
from bench.host.environment import find_dnnc
from bench.workloads.large_graphs import SMALL_SIZES, Builder, Shape
from models.command_line import choose

MOST_GROWTH = 15


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.megabytes:5.0f} MB"


def cost_of(dnnc: Path, *arguments: object) -> Cost:
    """GNU time forks dnnc, whose peak memory would otherwise start at this process's own."""
    command = ["time", "--format", "%U %S %M", str(dnnc), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BenchmarkError(result.stderr)
    user, system, kibibytes = map(float, result.stderr.split()[-3:])
    return Cost(user + system, kibibytes * 1024 / 1e6)


def compilation_cost(dnnc: Path, shape: Shape, size: int, target: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        return cost_of(
            dnnc, shape(Builder(Path(folder)), size), "-t", target, "-o", f"{folder}/bundle"
        )


def scales(dnnc: Path, shape: Shape, target: str) -> bool:
    small, large = (compilation_cost(dnnc, shape, SMALL_SIZES[shape] * n, target) for n in (1, 10))
    time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    print(
        f"{shape.__name__:18} {small}  {large}  time x{time:<5.1f} memory x{memory:.1f}", flush=True
    )
    return max(time, memory) <= MOST_GROWTH


def runs_huge_model(dnnc: Path, folder: Path) -> bool:
    """An embedding table of over 2 GiB, read at both ends, then products stored after it."""
    it = Builder(folder)
    width, rows_per_part, parts = 1024, 8192, 66
    table = it.weight(rows_per_part, width)
    for _ in range(parts - 1):
        last_part = it.uniform(rows_per_part, width)
        with (folder / "model.data").open("ab") as file:
            file.write(last_part.tobytes())
    it.weights[0].dims[0] = rows_per_part * parts
    first_row = np.fromfile(folder / "model.data", np.float32, width)
    expected = np.stack([first_row, last_part[-1]])
    x = it.add("Gather", table, it.add("Cast", "x", to=onnx.TensorProto.INT64))
    for _ in range(3):
        matrix = it.uniform(width, width)
        x, expected = it.add("MatMul", x, it.constant(matrix)), expected @ matrix
    np.save(folder / "x.npy", np.array([0, rows_per_part * parts - 1], np.float32))
    cost = cost_of(dnnc, "run", it.save([2], x), "-i", f"x={folder}/x.npy", "--save", folder)
    error = np.abs(np.load(folder / "output_0.npy") - expected).max() / np.abs(expected).max()
    gigabytes = (folder / "model.data").stat().st_size / 1e9
    print(f"{gigabytes:.2f} GB of weights: {cost} to compile and run, error {error:.1e}")
    return bool(error <= 2e-4)


def run(options: argparse.Namespace) -> bool:
    shapes = {shape.__name__: shape for shape in SMALL_SIZES}
    names = [] if options.shapes == [] else choose(options.shapes or [], shapes)
    dnnc = find_dnnc(options.dnnc)
    results = [scales(dnnc, shapes[name], options.target) for name in names]
    if options.huge:
        with tempfile.TemporaryDirectory() as folder:
            results.append(runs_huge_model(dnnc, Path(folder)))
    return all(results)
