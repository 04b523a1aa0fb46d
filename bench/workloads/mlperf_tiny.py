"""The four architectures of MLPerf Tiny, with random weights, as ONNX Runtime quantises them.

As in that benchmark, each takes and gives int8, and batch normalisation is folded into the weights.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from models.cases.folder import MODEL_FILE, Tensors, write_data_sets

Value = tuple[str, int]  # A name, and its channels.


class Layers:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.generator = np.random.default_rng(0)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weight_and_bias(self, *shape: int) -> list[str]:
        spread = math.sqrt(2 / math.prod(shape[1:]))
        for array in (
            self.generator.normal(0, spread, shape),
            self.generator.normal(0, 0.1, shape[0]),
        ):
            name = f"w{len(self.weights)}"
            self.weights.append(numpy_helper.from_array(array.astype(np.float32), name))
        return [weight.name for weight in self.weights[-2:]]

    def conv(self, x: Value, channels: int, *window: int, stride: int = 1, group: int = 1) -> Value:
        weights = self.weight_and_bias(channels, x[1] // group, *window)
        options = {"strides": [stride] * 2, "group": group, "auto_pad": "SAME_UPPER"}
        return self.node("Conv", x[0], *weights, **options), channels

    def relu(self, x: Value) -> Value:
        return self.node("Relu", x[0]), x[1]

    def separable(self, x: Value, channels: int, stride: int = 1) -> Value:
        x = self.relu(self.conv(x, x[1], 3, 3, stride=stride, group=x[1]))
        return self.relu(self.conv(x, channels, 1, 1))

    def dense(self, x: Value, width: int) -> Value:
        return self.node("Gemm", x[0], *self.weight_and_bias(width, x[1]), transB=1), width

    def classify(self, x: Value, classes: int) -> None:
        features = self.node("Flatten", self.node("GlobalAveragePool", x[0]))
        self.node("Softmax", self.dense((features, x[1]), classes)[0])


def ds_cnn(net: Layers, x: Value) -> None:
    x = net.relu(net.conv(x, 64, 10, 4, stride=2))
    for _ in range(4):
        x = net.separable(x, 64)
    net.classify(x, 12)


def mobilenet(net: Layers, x: Value) -> None:
    x = net.relu(net.conv(x, 8, 3, 3, stride=2))
    for channels, stride in [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2)]:
        x = net.separable(x, channels, stride)
    for channels, stride in [*[(128, 1)] * 5, (256, 2), (256, 1)]:
        x = net.separable(x, channels, stride)
    net.classify(x, 2)


def resnet(net: Layers, x: Value) -> None:
    x = net.relu(net.conv(x, 16, 3, 3))
    for channels, stride in (16, 1), (32, 2), (64, 2):
        y = net.conv(net.relu(net.conv(x, channels, 3, 3, stride=stride)), channels, 3, 3)
        shortcut = x if stride == 1 else net.conv(x, channels, 1, 1, stride=stride)
        x = net.relu((net.node("Add", shortcut[0], y[0]), channels))
    net.classify(x, 10)


def autoencoder(net: Layers, x: Value) -> None:
    for width in [*[128] * 4, 8, *[128] * 4]:
        x = net.relu(net.dense(x, width))
    net.dense(x, 640)


ARCHITECTURES: dict[str, tuple[Callable[[Layers, Value], None], tuple[int, ...]]] = {
    "ds_cnn": (ds_cnn, (1, 1, 49, 10)),
    "mobilenet": (mobilenet, (1, 3, 96, 96)),
    "resnet8": (resnet, (1, 3, 32, 32)),
    "autoencoder": (autoencoder, (1, 640)),
}


def float_model(name: str) -> onnx.ModelProto:
    build, shape = ARCHITECTURES[name]
    net = Layers()
    build(net, ("x", shape[1]))
    given = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    result = helper.make_tensor_value_info(net.nodes[-1].name, onnx.TensorProto.FLOAT, (1, None))
    graph = helper.make_graph(net.nodes, name, [given], [result], net.weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return onnx.shape_inference.infer_shapes(model)


def multiply_adds(name: str) -> dict[str, int]:
    """Of the layers that are "dense", and of those that are "depthwise"."""
    graph = float_model(name).graph
    shapes = {it.name: it.type.tensor_type.shape.dim for it in [*graph.value_info, *graph.output]}
    depths = {it.name: math.prod(it.dims[1:]) for it in graph.initializer}
    counts = {"dense": 0, "depthwise": 0}
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm"):
            has_groups = any(it.name == "group" and it.i > 1 for it in node.attribute)
            results = math.prod(dim.dim_value for dim in shapes[node.output[0]])
            counts["depthwise" if has_groups else "dense"] += results * depths[node.input[1]]
    return counts


class _Samples:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._left = list(np.random.default_rng(1).uniform(-1, 1, (8, *shape)).astype(np.float32))

    def get_next(self) -> Tensors | None:
        return {"x": self._left.pop()} if self._left else None


def write_case(name: str, folder: Path) -> None:
    shape, path = ARCHITECTURES[name][1], folder / MODEL_FILE
    quantization.quantize_static(float_model(name), path, _Samples(shape), per_channel=True)
    model = onnx.load(path)
    graph = model.graph
    (first,) = (node for node in graph.node if "x" in node.input)
    (last,) = (node for node in graph.node if graph.output[0].name in node.output)
    for port, node, codes in (graph.input, first, first.output), (graph.output, last, last.input):
        graph.node.remove(node)
        port[0].name = codes[0]
        port[0].type.tensor_type.elem_type = onnx.TensorProto.INT8
    onnx.save(model, path)
    given = np.random.default_rng(2).integers(-128, 128, shape, np.int8)
    write_data_sets(folder, [{first.output[0]: given}], is_quantized=True)
