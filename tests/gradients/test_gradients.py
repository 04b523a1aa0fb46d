"""A sample of the campaigns of `python -m gradients`, and what those are too small to reach."""

import json

import numpy as np
import onnx
import pytest
import support
from random_graphs.builds import BUILDS
from support import normal
from text_models import parse

import dnnc
from gradients.differences import TRAINING, Checker, backward_graph, model_of
from gradients.graphs import random_case
from gradients.sabotage import is_caught
from gradients.written import filters, large_layers, long_loops


@pytest.mark.quick
def test_random_graphs():
    assert Checker().complaints([random_case(seed) for seed in range(20)]) == {}


def test_random_graphs_on_a_gpus_kernels():
    assert Checker(BUILDS["pocl-gpu"]).complaints([random_case(seed) for seed in (20, 21)]) == {}


def test_a_value_that_grows_along_open_axes_is_taped_in_the_pool():
    # Its bound in the workspace has a coefficient beyond int64.
    assert Checker().complaints([random_case(1669)]) == {}


def test_long_loops():
    assert Checker().complaints(long_loops()) == {}


def test_large_layers():
    assert Checker().complaints(large_layers()) == {}


def test_a_wrong_rule_is_caught():
    assert is_caught("erf's derivative is off by one part in 200")


def plan_of(model, folder, *flags):
    onnx.save(model, path := folder / "model.onnx")
    words = ("--isa", "avx2", "--no-validate", "--dump", "tile", "-o", folder / "bundle")
    return support.dnnc(path, *words, *flags).stdout


@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("winograd", "over [winograd_n, 3, 6]"),  # tiles, in place of 13 x 17 pixels
        ("norm", "of pick("),  # two sums in one pass
        ("cell", "at [0, 216]; t"),  # one program for the gates' gradients
        ("groups", "float32[3, 4, 5, 3, 3] order"),  # a product for each group
        ("columns", "float32[17, 3, 90, 16] = map"),  # the data, in panels
    ],
)
def test_large_layers_reach_their_algorithms(name, sign, tmp_path):
    (case,) = (it for it in large_layers() if it.name == name)
    assert sign in plan_of(model_of([backward_graph(case)], case.opsets), tmp_path)


def test_parameters_learn_through_winograd(tmp_path, monkeypatch):
    """Their layout is then the algorithm's own. The check is the same bundle without it."""
    monkeypatch.setenv("DNNC", support.DNNC)
    monkeypatch.setenv("CFLAGS", "-O0")
    text = """g (float[4, 48, 12, 12] x) => (float[4, 40, 12, 12] y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, w)  a = Tanh(c)
        y = Conv <pads = [1, 1, 1, 1]> (a, v) }"""
    model = parse(text, weights={"w": filters(64, 48, 3, 3), "v": filters(40, 64, 3, 3)})
    assert "over [3, 3, " not in plan_of(model, tmp_path, "--loss", "mse")
    found = []
    for flags in ([], ["--no-winograd"]):
        session = dnnc.TrainingSession(tmp_path / "model.onnx", loss="mse", flags=flags)
        session.accumulate({"x": normal(4, 48, 12, 12)}, normal(4, 40, 12, 12))
        found.append(session.get_gradients())
    for name, direct in found[1].items():
        assert 0 < np.abs(found[0][name] - direct).max() < 2e-5 * np.abs(direct).max()


def workspace_bytes(model, folder):
    onnx.save(model, path := folder / "model.onnx")
    result = support.dnnc("inspect", path, "--loss", "mse", "--json", "--no-validate")
    return json.loads(result.stdout)["kernel_sets"][0]["workspace_bytes"]


def test_a_long_loop_keeps_few_states(tmp_path):
    text = """g (float[16, 64] x) => (float[16, 64] y) <int64 trips = {10000}> {
        y = Loop <body = b (int64 i, bool c, float[16, 64] s) => (bool d, float[16, 64] t) {
            p = MatMul(s, w)  a = Add(p, x)  t = Tanh(a)  d = Identity(c) }> (trips, "", x) }"""
    states = 10000 * 16 * 64 * 4
    assert workspace_bytes(parse(text, weights={"w": filters(64, 64)}), tmp_path) < states / 10


def with_gradient(nodes, source):
    other = "t" if source == "x" else "x"
    model = parse(
        f"""g (float[2, 2] x, float[2, 2] t) => (float[2, 2] d) {{ {nodes}
            d = {TRAINING}.Gradient <xs = ["{source}"], zs = ["{other}"], y = "y">
                ({source}, {other}) }}"""
    )
    model.opset_import.extend(map(onnx.helper.make_opsetid, (TRAINING, "ai.onnx.ml"), (1, 1)))
    return model


def test_what_has_no_gradient_is_refused_only_if_one_is_needed(tmp_path):
    nodes = """[machine] s = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1,
        nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.5, 0.0, 0.0],
        nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0],
        target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [1.0, 2.0]> (x)
        y = Mul(s, t)"""
    assert "yield" in plan_of(with_gradient(nodes, "t"), tmp_path)
    onnx.save(with_gradient(nodes, "x"), path := tmp_path / "refused.onnx")
    message = support.dnnc(path, "-o", tmp_path / "refused", status=1).stderr
    assert "TreeEnsembleRegressor 'machine'" in message
    assert "a gradient is needed here, but this operator has none" in message
    assert not (tmp_path / "refused").exists()
