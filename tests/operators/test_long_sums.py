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


# Each is a product of x with itself, or a plain sum, over axes that are all open.
OPEN_SUMS = {
    "product": ("ki,kj->ij", ["n", 9]),
    "row_product": ("ik,jk->ij", [3, "n"]),
    "columns": ("kj->j", ["n", 9]),
    "rows": ("ik->i", [2, "n"]),
    "short_rows": ("kil->i", ["n", 2, "few"]),
    "two_axes": ("kli,klj->ij", ["n", "few", 3]),
}


@pytest.mark.parametrize(
    "flags", [[], ["-O0"], ["-t", "opencl", "--schedules", "gpu"]], ids=" ".join
)
def test_accuracy_does_not_depend_on_a_typical_size(tmp_path, flags):
    def data_set(length, spoiler=1000):
        inputs, sums = {}, []
        for name, (equation, shape) in OPEN_SUMS.items():
            x = np.full([{"n": length, "few": 3}.get(it, it) for it in shape], 0.7, np.float32)
            x.flat[0], x.flat[-1] = 30, spoiler
            inputs[name] = x
            operands = [x.astype(np.float64)] * (equation.count(",") + 1)
            sums.append(np.einsum(equation, *operands).astype(np.float32))
        return inputs, sums

    nodes = [
        helper.make_node("Einsum", [x] * (text.count(",") + 1), [f"{x}_sum"], equation=text)
        for x, (text, _) in OPEN_SUMS.items()
    ]
    data_sets = [data_set(n, 30) for n in (400_003, 6145, 2049, 1)] + [data_set(300_000, np.inf)]
    shapes = {name: shape for name, (_, shape) in OPEN_SUMS.items()}
    model = make_model(nodes, data_sets[0][0], [node.output[0] for node in nodes], shapes=shapes)
    check(tmp_path, model, *data_sets, flags=flags)


@pytest.mark.parametrize("flags", [[], ["-t", "opencl"]], ids=" ".join)
def test_the_mean_of_a_blank_image_is_accurate_enough_to_gate_on(tmp_path, flags):
    def data_set(width):
        levels = np.linspace(0.5, 1, 16, dtype=np.float32).reshape(1, 1, 1, 16)
        return {"x": np.broadcast_to(levels, (1, 12, width, 16))}, [levels]

    nodes = [helper.make_node("ReduceMean", ["x", "axes"], ["y"])]
    data_sets = [data_set(width) for width in (341, 500, 3)]
    shapes = {"x": [1, 12, "width", 16]}
    model = make_model(nodes, data_sets[0][0], ["y"], {"axes": np.array([1, 2])}, shapes=shapes)
    check(tmp_path, model, *data_sets, flags=[*flags, "--rtol", "5e-6", "--atol", "0"])
