"""Checks that ten times the nodes or weights cost dnnc at most 15 times the CPU time and memory.

With --huge, it also runs a model with over 2 GB of external weights, which needs 5 GB of disk.
It needs GNU time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

DNNC = os.environ.get("DNNC", str(Path(__file__).resolve().parent.parent / "build" / "dnnc"))
MOST_GROWTH = 15


class Builder:
    """A graph with the input "x". Its weights are seeded, and lie in a file beside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)
        (folder / "model.data").write_bytes(b"")

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, values: NDArray[Any]) -> str:
        tensor = numpy_helper.from_array(values, f"w{len(self.weights)}")
        with (self.folder / "model.data").open("ab") as file:
            tensor.external_data.add(key="location", value="model.data")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            file.write(tensor.raw_data)
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        self.weights.append(tensor)
        return str(tensor.name)

    def uniform(self, *shape: int) -> NDArray[np.float32]:
        return self.random.random(shape, np.float32) - np.float32(0.5)

    def weight(self, *shape: int) -> str:
        return self.constant(self.uniform(*shape))

    def save(self, shape: list[int | str], *outputs: str) -> Path:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "scaling", [x], results, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())
        return self.folder / "model.onnx"


def elementwise_chain(it: Builder, nodes: int) -> Path:
    x = "x"
    while len(it.nodes) < nodes:
        x = it.add("Tanh", it.add("Add", x, it.weight(64)))
    return it.save([8, 64], x)


def dense_chain(it: Builder, nodes: int) -> Path:
    x = "x"
    while len(it.nodes) < nodes:
        x = it.add("Relu", it.add("MatMul", x, it.weight(16, 16)))
    return it.save(["batch", 16], x)


def residual_blocks(it: Builder, nodes: int) -> Path:
    def convolve(x: str) -> str:
        return it.add("Conv", x, it.weight(8, 8, 3, 3), it.weight(8), pads=[1] * 4)

    x = "x"
    while len(it.nodes) < nodes:
        x = it.add("Relu", it.add("Add", x, convolve(it.add("Relu", convolve(x)))))
    return it.save([1, 8, 8, 8], x)


def attention_blocks(it: Builder, nodes: int) -> Path:
    x = "x"
    while len(it.nodes) < nodes:
        normal = it.add("LayerNormalization", x, it.weight(16))
        q, k, v = (it.add("MatMul", normal, it.weight(16, 16)) for _ in range(3))
        scores = it.add("Softmax", it.add("MatMul", q, it.add("Transpose", k)))
        x = it.add("Add", x, it.add("MatMul", scores, v))
    return it.save(["tokens", 16], x)


def branches(it: Builder, count: int) -> list[str]:
    return [it.add("MatMul", "x", it.weight(16, 16)) for _ in range(count)]


def wide_sum(it: Builder, nodes: int) -> Path:
    total, *others = branches(it, nodes // 3)
    for other in others:
        total = it.add("Add", total, it.add("Mul", other, other))
    return it.save(["batch", 16], total)


def wide_concat(it: Builder, nodes: int) -> Path:
    return it.save([4, 16], it.add("Concat", *branches(it, nodes), axis=1))


def many_outputs(it: Builder, nodes: int) -> Path:
    return it.save([4, 16], *branches(it, nodes))


def skip_connections(it: Builder, nodes: int) -> Path:
    """As in a U-Net, half of all tensors are live at once."""
    skips = ["x"]
    while len(skips) < nodes // 3:
        skips.append(it.add("MatMul", skips[-1], it.weight(16, 16)))
    x = skips.pop()
    while skips:
        x = it.add("Add", it.add("MatMul", x, it.weight(16, 16)), skips.pop())
    return it.save([4, 16], x)


def dense_weights(it: Builder, megabytes: int) -> Path:
    x = "x"
    for _ in range(megabytes // 4):
        x = it.add("Relu", it.add("MatMul", x, it.weight(1000, 1000)))
    return it.save([1, 1000], x)


def one_large_weight(it: Builder, megabytes: int) -> Path:
    return it.save([1, 1000], it.add("MatMul", "x", it.weight(1000, 250 * megabytes)))


Shape = Callable[[Builder, int], Path]
BY_NODES = (elementwise_chain, dense_chain, residual_blocks, attention_blocks)
BY_WIDTH = (wide_sum, wide_concat, many_outputs, skip_connections)
SMALL_SIZES: dict[Shape, int] = {
    **dict.fromkeys((*BY_NODES, *BY_WIDTH), 2000),
    **dict.fromkeys((dense_weights, one_large_weight), 40),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.megabytes:5.0f} MB"


def cost_of(*arguments: object) -> Cost:
    """GNU time forks dnnc, whose peak memory would otherwise start at this process's own."""
    command = ["time", "--format", "%U %S %M", DNNC, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    user, system, kibibytes = map(float, result.stderr.split()[-3:])
    return Cost(user + system, kibibytes * 1024 / 1e6)


def compilation_cost(shape: Shape, size: int, target: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        return cost_of(shape(Builder(Path(folder)), size), "-t", target, "-o", f"{folder}/bundle")


def scales(shape: Shape, target: str) -> bool:
    small, large = (compilation_cost(shape, SMALL_SIZES[shape] * n, target) for n in (1, 10))
    time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    print(
        f"{shape.__name__:18} {small}  {large}  time x{time:<5.1f} memory x{memory:.1f}", flush=True
    )
    return max(time, memory) <= MOST_GROWTH


def runs_huge_model(folder: Path) -> bool:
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
    cost = cost_of("run", it.save([2], x), "-i", f"x={folder}/x.npy", "--save", folder)
    error = np.abs(np.load(folder / "output_0.npy") - expected).max() / np.abs(expected).max()
    gigabytes = (folder / "model.data").stat().st_size / 1e9
    print(f"{gigabytes:.2f} GB of weights: {cost} to compile and run, error {error:.1e}")
    return bool(error <= 2e-4)


def main() -> int:
    shapes = {shape.__name__: shape for shape in SMALL_SIZES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", choices=shapes, default=list(shapes))
    parser.add_argument("--target", choices=("cpu", "opencl"), default="cpu")
    parser.add_argument("--huge", action="store_true")
    options = parser.parse_args()
    results = [scales(shapes[name], options.target) for name in options.shapes]
    if options.huge:
        with tempfile.TemporaryDirectory() as folder:
            results.append(runs_huge_model(Path(folder)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
