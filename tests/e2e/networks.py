"""The networks that the end-to-end tests compile, built one operator at a time."""

import math
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper
from support import ROOT, Arrays, make_model, normal, write_case

DIGITS = ROOT / "models" / "digits"
CASES = ROOT / "tests" / "cases"


def native_isas() -> list[str]:
    """The vector instruction sets that this processor runs."""
    if platform.machine() == "aarch64":
        return ["neon"]
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"avx2": {"avx2", "fma"}, "avx512": {"avx512f", "avx512dq", "avx512vl", "avx512bw"}}
    return [isa for isa, needed in needs.items() if needed <= flags]


class Network:
    """Each of `sizes` gives the symbolic extents of one data set. With one, they are static."""

    def __init__(self, *sizes: dict[str, int]) -> None:
        self.sizes = sizes or ({},)
        self.nodes: list[onnx.NodeProto] = []
        self.shapes: dict[str, Sequence[int | str]] = {}
        self.weights: dict[str, ArrayLike] = {}
        self.outputs: list[str] = []

    def input(self, *shape: int | str) -> str:
        name = f"x{len(self.shapes)}"
        self.shapes[name] = shape
        return name

    def constant(self, value: ArrayLike) -> str:
        name = f"w{len(self.weights)}"
        self.weights[name] = value
        return name

    def weight(self, *shape: int) -> str:
        scale = np.float32(math.sqrt(shape[0] / math.prod(shape)))
        return self.constant(normal(*shape, seed=len(self.weights)) * scale)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def output(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.outputs.append(self.node(operator, *inputs, **attributes))
        return self.outputs[-1]

    def conv(self, x: str, *shape: int, **attributes: Any) -> str:
        return self.node("Conv", x, self.weight(*shape), self.weight(shape[0]), **attributes)

    def data(self, sizes: dict[str, int]) -> Arrays:
        return {
            name: normal(*(sizes[it] if isinstance(it, str) else it for it in shape), seed=seed)
            for seed, (name, shape) in enumerate(self.shapes.items())
        }

    def model(self, **options: Any) -> onnx.ModelProto:
        shapes = self.shapes if len(self.sizes) > 1 else None
        inputs = self.data(self.sizes[0])
        return make_model(self.nodes, inputs, self.outputs, self.weights, shapes=shapes, **options)

    def write(self, folder: Path, **options: Any) -> Path:
        return write_case(folder, self.model(**options), *map(self.data, self.sizes))


def convolutions(net: Network) -> None:
    x = net.input("batch", 6, "height", "width")
    net.outputs += [
        net.conv(x, 19, 6, 3, 3, pads=[1, 1, 1, 1]),
        net.conv(x, 37, 6, 1, 1),
        net.conv(x, 5, 6, 5, 3, strides=[2, 3], pads=[2, 0, 1, 1]),
        net.conv(x, 9, 2, 3, 2, group=3, dilations=[2, 1], pads=[2, 1, 2, 0]),
        net.conv(x, 12, 1, 3, 3, group=6, auto_pad="SAME_UPPER"),
        net.conv(net.input("batch", 3, "width"), 17, 3, 4, strides=[2]),
    ]


def mobile_block(net: Network) -> None:
    x = net.input("batch", 7, "height", "width")
    wide = net.node("Relu", net.conv(x, 43, 7, 1, 1))
    mixed = net.node("HardSwish", net.conv(wide, 43, 1, 3, 3, group=43, pads=[1, 1, 1, 1]))
    y = net.node("Add", net.conv(mixed, 7, 43, 1, 1), x)
    net.output("Sigmoid", net.conv(y, 7, 1, 5, 5, group=7, strides=[2, 2], pads=[2, 2, 2, 2]))


def winograd(net: Network) -> None:
    x = net.input("batch", 67, "height", "width")
    y = net.node("Relu", net.conv(x, 70, 67, 3, 3, pads=[1, 1, 1, 1]))
    net.outputs.append(net.conv(y, 65, 70, 3, 3))


def pools_and_concats(net: Network) -> None:
    x = net.input("batch", 5, "height", "width")
    window = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
    parts = [net.conv(x, 11, 5, 1, 1), net.node("MaxPool", x, **window), net.conv(x, 3, 5, 1, 1)]
    y = net.output("Concat", *parts, axis=1)
    net.output("MaxPool", y, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)
    net.output("AveragePool", y, strides=[2, 1], **window)
    net.output("AveragePool", x, count_include_pad=1, **window)
    net.output("GlobalAveragePool", y)
    net.output("Concat", net.node("Tanh", x), x, axis=3)


def products(net: Network) -> None:
    x = net.input("batch", "height", 45)
    net.output("Gelu", net.node("MatMul", x, net.weight(45, 71)))
    net.output("MatMul", x, net.input("batch", 45, "width"))
    net.output("MatMul", x, net.weight(45))
    net.output("MatMul", net.input(1, 1301), net.weight(1301, 83))
    net.output("Gemm", net.input("height", 1301), net.weight(35, 1301), net.weight(35), transB=1)
    net.output("Gemm", net.input("width", 13), net.input("width", "height"), transA=1, alpha=0.5)


def rows(net: Network) -> None:
    x = net.input("batch", "height", "width")
    net.output("Softmax", x)
    net.output("LogSoftmax", x, axis=1)
    net.output("ReduceMax", x, net.constant([0, 2]))
    net.output("Erf", net.node("Transpose", x, perm=[0, 2, 1]))
    net.output("LayerNormalization", net.input("height", 77), net.weight(77), net.weight(77))


def attention(net: Network) -> None:
    x = net.input("batch", "width", 30)

    def heads(*perm: int) -> str:
        projected = net.node("MatMul", x, net.weight(30, 30))
        split = net.node("Reshape", projected, net.constant([0, 0, 3, 10]))
        return net.node("Transpose", split, perm=perm)

    scores = net.node("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
    masked = net.node("Add", scores, net.input("batch", 1, 1, "width"))
    mixed = net.node("MatMul", net.node("Softmax", masked), heads(0, 2, 1, 3))
    merged = net.node("Transpose", mixed, perm=[0, 2, 1, 3])
    y = net.node("Add", x, net.node("Reshape", merged, net.constant([0, 0, 30])))
    net.output("LayerNormalization", y, net.weight(30), net.weight(30))


SCHEDULES = (convolutions, mobile_block, winograd, pools_and_concats, products, rows, attention)

# No extent is a multiple of a vector or a tile. The last are smaller than either.
RAGGED = ({"batch": 2, "height": 23, "width": 37}, {"batch": 1, "height": 3, "width": 5})


def every_schedule(*sizes: dict[str, int]) -> Network:
    net = Network(*sizes)
    for add_to in SCHEDULES:
        add_to(net)
    return net
