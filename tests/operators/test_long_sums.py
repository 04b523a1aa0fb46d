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


@pytest.mark.parametrize("flags", [[], ["-t", "opencl"]], ids=" ".join)
def test_a_long_running_sum_keeps_its_accuracy(tmp_path, flags):
    def data_set(length):
        x = np.full((2, length), 0.7, np.float32)
        x[1, length // 2] = np.inf
        backwards = np.cumsum(x[:, :0:-1], 1, np.float64)[:, ::-1]
        sums = np.cumsum(x, 1, np.float64), np.pad(backwards, [(0, 0), (0, 1)])
        return {"x": x}, [y.astype(np.float32) for y in sums]

    nodes = [
        helper.make_node("CumSum", ["x", "axis"], ["forwards"]),
        helper.make_node("CumSum", ["x", "axis"], ["backwards"], exclusive=1, reverse=1),
    ]
    data_sets = [data_set(length) for length in (300_007, 2048, 2049, 1)]
    outputs, shapes = ["forwards", "backwards"], {"x": [2, "n"]}
    model = make_model(nodes, data_sets[0][0], outputs, {"axis": np.array(1)}, shapes=shapes)
    check(tmp_path, model, *data_sets, flags=flags)
