"""Writes the digits as .npy files, and the digits model with random weights, in training mode.

The data are "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository, 1998, CC BY 4.0), as scikit-learn bundles them.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from sklearn.datasets import load_digits


def forget_weights(graph: onnx.GraphProto, random: np.random.Generator) -> None:
    """Starts each layer as PyTorch would, except that biases are zero."""
    for tensor in graph.initializer:
        shape = tuple(tensor.dims)
        if len(shape) > 1:
            values = random.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[1:]))
        else:
            values = np.full(shape, tensor.name.endswith(("weight", "running_var")))
        tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float32), tensor.name))


def put_in_training_mode(graph: onnx.GraphProto) -> None:
    """As an exporter writes a model for training: with an open batch, and BatchNorm's outputs."""
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    for node in graph.node:
        if node.op_type == "BatchNormalization":
            next(it for it in node.attribute if it.name == "training_mode").i = 1
            node.output.extend(f"{name}.next" for name in node.input[3:])


def main(source: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    digits = load_digits()
    order = random.permutation(len(digits.target))
    np.save(folder / "images.npy", (digits.images[order, np.newaxis] / 16).astype(np.float32))
    np.save(folder / "labels.npy", digits.target[order])
    model = onnx.load(source)
    forget_weights(model.graph, random)
    put_in_training_mode(model.graph)
    onnx.save(model, folder / "untrained.onnx")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
