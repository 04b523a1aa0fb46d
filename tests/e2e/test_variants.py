"""Variants by size: each run picks one for every step, and all of them are right."""

import json
import os

import pytest
from networks import Network
from support import dnnc

LENGTHS = [1, 3, 31, 33, 515]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    net = Network(*({"tokens": length} for length in LENGTHS))
    x = net.node("MatMul", net.input(1, "tokens", 520), net.weight(520, 72))
    scores = net.node("MatMul", x, net.node("Transpose", x, perm=[0, 2, 1]))
    scaled = net.node("Mul", scores, net.weight(1))
    net.output("MatMul", net.node("Softmax", scaled), x)
    return net.write(tmp_path_factory.mktemp("variants"))


def conditions(case, *flags):
    report = json.loads(dnnc("inspect", case / "model.onnx", "--json", *flags).stdout)
    steps = report["kernel_sets"][0]["steps"]
    return {step["condition"] for step in steps if "condition" in step}


def test_short_and_long_runs_have_variants_unless_bounds_rule_them_out(case):
    assert {"tokens <= 32", "32 < tokens", "512 < tokens"} <= conditions(case, "--isa", "avx2")
    assert not conditions(case, "--isa", "avx2", "--dim", "tokens=100..200")


def test_every_variant_is_right(case):
    dnnc("verify", case, env=os.environ | {"CFLAGS": "-O0 -fsanitize=address"})


@pytest.mark.parametrize("data_set", [1, 4])
def test_bits_do_not_depend_on_the_threads(case, data_set, tmp_path):
    results = set()
    for threads in (1, 3):
        data = ["--data", case / f"test_data_set_{data_set}", "--threads", threads]
        dnnc("run", case / "model.onnx", *data, "--save", tmp_path)
        results.add((tmp_path / "output_0.npy").read_bytes())
    assert len(results) == 1
