"""Sums of so many terms that one running total would drift. ONNX Runtime's does, so the expected
values come from float64."""

import numpy as np
import pytest
from onnx import helper
from support import check, make_model

SHAPES = {"columns": ((300_007, 3), [0]), "row": ((2_000_003,), [0])}
SHAPES |= {"pixels": ((2, 600, 700, 2), [1, 2]), "apart": ((300, 2, 9001), [0, 2])}


@pytest.mark.parametrize("flags", [[], ["-O0"], ["-t", "opencl"]], ids=" ".join)
def test_a_long_mean_keeps_its_accuracy(tmp_path, flags):
    inputs = {name: np.full(shape, 0.7, np.float32) for name, (shape, _) in SHAPES.items()}
    for x in inputs.values():
        x.flat[0] = x.flat[-1] = 1000  # so that neither end can be left out
    axes = {f"{name}_axes": np.array(axes) for name, (_, axes) in SHAPES.items()}
    nodes = [helper.make_node("ReduceMean", [x, f"{x}_axes"], [f"{x}_mean"]) for x in inputs]
    means = [
        x.mean(tuple(SHAPES[name][1]), np.float64, keepdims=True).astype(np.float32)
        for name, x in inputs.items()
    ]
    model = make_model(nodes, inputs, [node.output[0] for node in nodes], axes)
    check(tmp_path, model, (inputs, means), flags=flags)
