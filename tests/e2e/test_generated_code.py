"""The generated C is meant to be read."""

import re

import pytest
from networks import CASES, DIGITS
from support import dnnc, model_source, normal
from text_models import parse, verify


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    dnnc(DIGITS / "model.onnx", "--isa", "avx2", "-o", folder)
    return model_source(folder)


def test_stages_are_functions_named_after_their_work(digits):
    stages = re.findall(r"^STAGE k\d+_(\w+)\(", digits, re.MULTILINE)
    assert {"pad", "maxpool", "gemm", "softmax_max", "softmax_exp", "softmax_sum"} <= set(stages)


def test_the_run_function_names_its_tensors(digits):
    assert "INPUT(image), WEIGHT(conv1_weight)" in digits
    assert "WEIGHT(dense_bias)" in digits
    assert "run->weights" not in digits
    assert "run->workspace" not in digits


@pytest.mark.parametrize("name", ["llama_dynamo", "detector_nms_dynamo"])
def test_lines_fit_a_screen(name, tmp_path):
    dnnc(CASES / "exports" / name / "model.onnx", "--isa", "avx2", "--no-validate", "-o", tmp_path)
    lines = model_source(tmp_path).splitlines()
    assert not [line for line in lines if len(line) > 100 and not line.startswith("#")]


def test_names_that_become_one_identifier_stay_apart(tmp_path):
    names = ["w", "W", "w_v2", "cpu_w", "w__"]
    steps = " ".join(f"x{i + 1} = MatMul (x{i}, {name})" for i, name in enumerate(names))
    text = f"g (float[3,5] x0) => (float[3,5] x{len(names)}) {{ {steps} }}"
    weights = {name: normal(5, 5) * (i + 1) for i, name in enumerate(names)}
    verify(tmp_path, parse(text, weights=weights), {"x0": normal(3, 5)})
    dnnc(tmp_path / "model.onnx", "-t", "opencl", "-o", tmp_path / "out")  # two sets of kernels
