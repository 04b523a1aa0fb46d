"""Graphs that can be made at any size, to see how dnnc's own cost grows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


class Builder:
    """A graph with the input "x". Its weights are seeded, and lie in a file beside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.other_inputs: list[onnx.ValueInfoProto] = []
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

    def input(self, shape: list[int | str]) -> str:
        name = f"x{len(self.other_inputs)}"
        self.other_inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def uniform(self, *shape: int) -> NDArray[np.float32]:
        return self.random.random(shape, np.float32) - np.float32(0.5)

    def weight(self, *shape: int) -> str:
        return self.constant(self.uniform(*shape))

    def save(self, shape: list[int | str], *outputs: str) -> Path:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(
            self.nodes, "scaling", [x, *self.other_inputs], results, self.weights
        )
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


def open_concat(it: Builder, inputs: int) -> Path:
    """Each input has an open length of its own."""
    others = [it.input([f"n{i}", 16]) for i in range(inputs - 1)]
    return it.save(["n", 16], it.add("Concat", "x", *others, axis=0))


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
    open_concat: 100,
    **dict.fromkeys((dense_weights, one_large_weight), 40),
}
