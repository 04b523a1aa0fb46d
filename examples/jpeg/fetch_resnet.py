"""Fetches microsoft/resnet-50, and writes it as resnet50.onnx and classes.txt into a folder.

The graph is written out here, so that no training framework has to be installed.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"


class Builder:
    def __init__(self, weights: dict[str, Any]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def layer(self, x: str, name: str, stride: int = 1) -> str:
        kernel = f"{name}.convolution.weight"
        pad = self.weights[kernel].shape[-1] // 2
        x = self.node("Conv", x, kernel, strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", x, *(f"{name}.normalization.{it}" for it in parts))

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.node("Relu", self.layer(x, f"{name}.layer.0"))
        y = self.node("Relu", self.layer(y, f"{name}.layer.1", stride))
        y = self.layer(y, f"{name}.layer.2")
        if f"{name}.shortcut.convolution.weight" in self.weights:
            x = self.layer(x, f"{name}.shortcut", stride)
        return self.node("Relu", self.node("Add", y, x))


def resnet(weights: dict[str, Any], depths: list[int]) -> onnx.ModelProto:
    weights["mean"] = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
    weights["deviation"] = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
    net = Builder(weights)
    x = net.node("Div", net.node("Sub", "image", "mean"), "deviation")
    x = net.node("Relu", net.layer(x, "resnet.embedder.embedder", 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        for layer in range(depth):
            stride = 2 if stage and not layer else 1
            x = net.block(x, f"resnet.encoder.stages.{stage}.layers.{layer}", stride)
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    x = net.node("Gemm", x, "classifier.1.weight", "classifier.1.bias", transB=1)
    net.nodes.append(helper.make_node("Softmax", [x], ["probabilities"]))

    used = {name for node in net.nodes for name in node.input}
    classes = len(weights["classifier.1.bias"])
    graph = helper.make_graph(
        net.nodes,
        "resnet",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, [1, classes])],
        [numpy_helper.from_array(weights[name], name) for name in sorted(used & weights.keys())],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def main(folder: Path) -> None:
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    model = resnet(load_file(hf_hub_download(REPOSITORY, "model.safetensors")), config["depths"])
    names = [config["id2label"][str(number)] for number in range(len(config["id2label"]))]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in names))
    partial = folder / "resnet50.partial"
    partial.write_bytes(model.SerializeToString())
    partial.replace(folder / "resnet50.onnx")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: fetch_resnet.py FOLDER")
    main(Path(sys.argv[1]))
