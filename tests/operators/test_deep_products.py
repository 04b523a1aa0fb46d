"""Products whose reduction is long enough to be cut into blocks, against float64."""

import numpy as np
import pytest
from onnx import helper
from support import check, dnnc, make_model, model_source, normal


@pytest.mark.parametrize("flags", [[], ["--isa", "sse2"], ["-t", "opencl"]], ids=" ".join)
def test_blocks_of_depth_add_up(tmp_path, flags):
    weights = {"w": normal(8209, 70), "bias": normal(70), "taps": normal(40, 950, 3, 3)}
    nodes = [
        helper.make_node("Gemm", ["x", "w", "bias"], ["product"]),
        helper.make_node("Tanh", ["product"], ["curved"]),
        helper.make_node("Conv", ["image", "taps"], ["features"], strides=[2, 3]),
        helper.make_node("MatMul", ["a", "b"], ["both_vary"]),
    ]

    def inputs(rows):
        x, image = normal(rows, 8209) / 64, normal(1, 950, 9, 20)
        return {"x": x, "image": image, "a": normal(2, 29, 8500), "b": normal(2, 8500, 33)}

    outputs = ["curved", "features", "both_vary"]
    model = make_model(nodes, inputs(1), outputs, weights, shapes={"x": ["rows", 8209]})
    check(tmp_path, model, inputs(131), inputs(1), inputs(7), flags=flags)


def test_very_many_blocks_keep_their_accuracy(tmp_path):
    def data_set(depth, last=0.7):
        x = np.full((24, depth), 0.7, np.float32)
        x[-1, -1] = last
        rows = x.astype(np.float64)
        return {"x": x, "w": x.T.copy()}, [(rows @ rows.T).astype(np.float32)]

    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = make_model([node], data_set(1)[0], ["y"], shapes={"x": [24, "k"], "w": ["k", 24]})
    flags = ["--isa", "sse2", "--dim", "k=9000..2000000"]
    check(
        tmp_path, model, data_set(1_100_000), data_set(9000), data_set(18_001, np.inf), flags=flags
    )
    dnnc(tmp_path / "model.onnx", *flags, "-o", tmp_path / "out")
    assert "lost" in model_source(tmp_path / "out")
