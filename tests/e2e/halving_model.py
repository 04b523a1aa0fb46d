"""A model that halves its input. As a script, it writes the one that programs/flush.c uses."""

import sys

import numpy as np
import onnx
from onnx.helper import make_node
from support import make_model, normal


def halving(count: int) -> onnx.ModelProto:
    node = make_node("Mul", ["x", "half"], ["y"])
    return make_model([node], {"x": normal(count)}, ["y"], {"half": np.array(0.5, np.float32)})


if __name__ == "__main__":
    onnx.save(halving(8), sys.argv[1])
