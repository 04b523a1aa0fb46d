"""Concat, scan, scatter and sort are primitives: they fold, and their code does not grow with
the number of their parts."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper
from support import check, dnnc, make_model, normal, reference

TARGETS = [["-t", "cpu"], ["-t", "opencl", "--schedules", "gpu"]]


def kernel_set(model_path, *flags):
    report = json.loads(dnnc("inspect", model_path, "--json", *flags).stdout)
    return report["kernel_sets"][0]


def test_steps_on_constants_fold_to_what_they_compute(tmp_path):
    table = normal(5, 300).round(1)  # with ties
    weights = {"table": table, "one": np.array(1), "zero": np.array(0), "k": np.array([7])}
    weights |= {"places": np.array([[3], [0], [3]]), "rows": normal(3, 300)}
    weights |= {"columns": np.array([[299, -1, 4]] * 5), "marks": normal(5, 3)}
    weights |= {f"part{i}": normal(2, 1 + i % 3, seed=i) for i in range(300)}
    steps = [
        helper.make_node("CumSum", ["table", "one"], ["along"]),
        helper.make_node("CumSum", ["table", "zero"], ["back"], exclusive=1, reverse=1),
        helper.make_node("TopK", ["table", "k"], ["top", "where"]),
        helper.make_node("TopK", ["table", "k"], ["bottom", "where_least"], largest=0),
        helper.make_node("ScatterND", ["table", "places", "rows"], ["added"], reduction="add"),
        helper.make_node("ScatterElements", ["table", "columns", "marks"], ["marked"], axis=1),
        helper.make_node("Concat", [f"part{i}" for i in range(300)], ["joined"], axis=1),
    ]
    outputs = [name for node in steps for name in node.output]
    model = make_model(steps, {}, outputs, weights)
    check(tmp_path, model, ({}, reference(model, {})))
    graph = dnnc(tmp_path / "model.onnx", "-o", tmp_path / "out", "--dump", "fold").stdout
    assert graph.count(" = map w") == len(outputs) == graph.count(" = ")


@pytest.mark.parametrize("flags", TARGETS, ids=" ".join)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_concat_of_many_open_lengths_is_one_function(tmp_path, axis, flags):
    count = 40

    def inputs(seed):
        lengths = np.random.default_rng(seed).integers(0, 6, count)
        return {f"x{i}": normal(*np.roll([n, 3], axis), seed=i) for i, n in enumerate(lengths)}

    shapes = {f"x{i}": [f"n{i}", 3][:: 1 - 2 * axis] for i in range(count)}
    nodes = [
        helper.make_node("Concat", list(shapes), ["joined"], axis=axis),
        helper.make_node("Softmax", ["joined"], ["y"], axis=0),
    ]
    model = make_model(nodes, inputs(0), ["joined", "y"], shapes=shapes)
    check(tmp_path, model, inputs(0), inputs(1), flags=flags)
    kernels = kernel_set(tmp_path / "model.onnx", *flags[:2])
    assert kernels["kernels"] > count
    assert kernels["distinct_kernels"] < count / 2


@pytest.mark.parametrize("count", [10, 40])
def test_the_inputs_alone_decide_a_sum_of_many_open_lengths(tmp_path, count):
    inputs = {f"x{i}": normal(2, 3) for i in range(count)}
    shapes = {name: [f"n{i}", 3] for i, name in enumerate(inputs)}
    node = helper.make_node("Concat", list(inputs), ["y"], axis=0)
    path = tmp_path / "model.onnx"
    onnx.save(make_model([node], inputs, ["y"], shapes=shapes), path)
    total = " + ".join(shape[0] for shape in shapes.values())
    assert f"float32[{total}, 3]" in dnnc("inspect", path).stdout
    dnnc(path, "-o", tmp_path / "out")
    assert "float32[n0 + n1 + " in (tmp_path / "out" / "model.h").read_text()


@pytest.mark.parametrize("flags", TARGETS, ids=" ".join)
@pytest.mark.parametrize("axis", [0, 1])
def test_the_parts_of_a_split_share_their_code(tmp_path, axis, flags):
    count = 60
    shape = ["n", "n"]
    shape[axis] = 3 * count
    inputs = [{"x": normal(*[n if it == "n" else it for it in shape])} for n in (4, 1)]
    parts = [f"y{i}" for i in range(count)]
    node = helper.make_node("Split", ["x"], parts, axis=axis, num_outputs=count)
    check(tmp_path, make_model([node], inputs[0], parts, shapes={"x": shape}), *inputs, flags=flags)
    assert kernel_set(tmp_path / "model.onnx", *flags[:2])["distinct_kernels"] == 1


@pytest.mark.parametrize("flags", [[], ["-t", "opencl", "--schedules", "cpu"]], ids=" ".join)
def test_a_scan_along_an_outer_axis_takes_whole_rows(tmp_path, flags):
    def data_set(length, width, drifts=False):
        x = np.full((length, 2, width), 0.7, np.float32) if drifts else normal(length, 2, width)
        backwards = np.cumsum(x[:0:-1], 0, np.float64)[::-1]
        sums = np.cumsum(x, 0, np.float64), np.pad(backwards, [(0, 1), (0, 0), (0, 0)])
        turned = np.cumsum(x.T, 1, np.float64)
        return {"x": x}, [y.astype(np.float32) for y in (*sums, turned)]

    nodes = [
        helper.make_node("CumSum", ["x", "zero"], ["forwards"]),
        helper.make_node("CumSum", ["x", "zero"], ["backwards"], exclusive=1, reverse=1),
        helper.make_node("Transpose", ["x"], ["t"]),
        helper.make_node("CumSum", ["t", "one"], ["turned"]),
    ]
    data_sets = [data_set(5, 1027), data_set(3, 512), data_set(1, 1), data_set(100_003, 9, True)]
    outputs, axes = ["forwards", "backwards", "turned"], {"zero": np.array(0), "one": np.array(1)}
    model = make_model(nodes, data_sets[0][0], outputs, axes, shapes={"x": ["n", 2, "width"]})
    check(tmp_path, model, *data_sets, flags=flags)


@pytest.mark.parametrize("flags", TARGETS, ids=" ".join)
def test_layers_that_differ_only_in_a_scale_share_their_code(tmp_path, flags):
    count = 6
    inputs = {f"x{i}": normal(5, 20, seed=i) for i in range(count)}
    nodes = []
    for i in range(count):
        nodes.append(helper.make_node("Constant", [], [f"s{i}"], value_float=0.3 + i))
        nodes.append(helper.make_node("Mul", [f"x{i}", f"s{i}"], [f"m{i}"]))
        nodes.append(helper.make_node("Tanh", [f"m{i}"], [f"y{i}"]))
    check(tmp_path, make_model(nodes, inputs, [f"y{i}" for i in range(count)]), inputs, flags=flags)
    assert kernel_set(tmp_path / "model.onnx", *flags[:2])["distinct_kernels"] == 1
