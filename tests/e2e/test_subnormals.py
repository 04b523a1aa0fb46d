"""Subnormal weights are dropped only where that cannot show, and an option flushes the rest."""

import os
from pathlib import Path

import numpy as np
from halving_model import halving
from networks import Network
from onnx.helper import make_node
from support import check, dnnc, make_model, normal, run, saved

QUICK = {**os.environ, "CFLAGS": "-O0"}
TINY = np.float32(1e-39)


def two_layers(first, second, scale=1.0):
    nodes = [
        make_node("MatMul", ["x", "first"], ["a"]),
        make_node("Relu", ["a"], ["b"]),
        make_node("MatMul", ["b", "second"], ["c"]),
        make_node("Relu", ["c"], ["d"]),
        make_node("Mul", ["d", "scale"], ["y"]),
    ]
    weights = {"first": first, "second": second, "scale": np.float32(scale)}
    return make_model(nodes, {"x": normal(4, 32)}, ["y"], weights)


def stored_subnormals(folder, model):
    dnnc(saved(folder, model), "--weights", "file", "--no-validate", "-o", folder / "bundle")
    return np.count_nonzero(np.fromfile(folder / "bundle" / "model.weights", np.float32) == TINY)


def test_only_dwarfed_weights_of_hidden_layers_become_zero(tmp_path):
    first, second = normal(32, 32), normal(32, 32, seed=1)
    first[0, :3] = second[5] = second[:, 7] = TINY
    assert stored_subnormals(tmp_path, two_layers(first, second)) == 3 + 32


def test_huge_inputs_and_huge_scales_still_meet_their_weights(tmp_path):
    first, second = normal(32, 32), normal(32, 32, seed=1) * TINY
    first[0] = TINY
    huge = np.zeros((4, 32), np.float32)
    huge[:, 0] = 3e38
    check(tmp_path, two_layers(first, second, 1e38), {"x": normal(4, 32)}, {"x": huge})


def test_tiny_probabilities_reach_a_logarithm_or_a_scale(tmp_path):
    net = Network()
    classes = np.repeat(np.eye(5, dtype=np.float32), 4, axis=0)
    net.output(
        "Log", net.node("MatMul", net.node("Softmax", net.input(3, 20)), net.constant(classes))
    )
    # This softmax runs across the product's sums, so all the terms of one may be tiny.
    across = net.node("MatMul", net.node("Softmax", net.input(20, 20), axis=0), net.input(20, 5))
    rows = np.exp(np.linspace(80, 0, 20, dtype=np.float32))[:, None]
    net.output("Mul", across, net.constant(rows))
    hidden = net.node(
        "Relu",
        net.node("MatMul", net.input(20, 20), net.constant(np.eye(20, dtype=np.float32) * 2)),
    )
    net.output("Log", net.node("MatMul", hidden, net.constant(np.maximum(classes, TINY))))
    sharp = np.tile(np.linspace(-80, 0, 20, dtype=np.float32), (20, 1))
    inputs = [sharp[:3], sharp.T.copy(), normal(20, 5), np.eye(20, dtype=np.float32)]
    check(tmp_path, net.model(), dict(zip(net.shapes, inputs, strict=True)))


def test_the_option_flushes_on_every_thread_and_keeps_the_callers_mode(tmp_path):
    dnnc(saved(tmp_path, halving(1 << 20)), "--name", "halving", "-o", tmp_path / "bundle")
    run("make", "library", cwd=tmp_path / "bundle", env=QUICK)
    source = Path(__file__).parent / "programs" / "flush.c"
    run("cc", "-Ibundle", source, "bundle/libhalving.a", "-lm", "-lpthread", cwd=tmp_path)
    run(tmp_path / "a.out")


def test_the_flag_reaches_the_run_and_opencl_refuses_it(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([2 * TINY, 4]))
    command = ["run", saved(tmp_path, halving(2)), "-i", f"x={tmp_path / 'x.npy'}"]
    for flags, first in (([], TINY), (["--flush-subnormals"], 0)):
        dnnc(*command, *flags, "--save", tmp_path)
        assert np.load(tmp_path / "output_0.npy").tolist() == [first, 2]
    refusal = dnnc(*command, "--flush-subnormals", "-t", "opencl", status=1)
    assert "can flush subnormals" in refusal.stderr
