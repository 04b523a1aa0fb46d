"""The three sets of kernels for GPUs: attention, variants for decoding, and products of bytes."""

import json
import os
import re

import numpy as np
import pytest
from gpu_networks import gpu_kernels
from guarded import QUICK_POCL
from narrow_networks import codes
from networks import CASES, Network
from support import dnnc, make_model, normal, run, write_case

QUICK = os.environ | QUICK_POCL | {"CFLAGS": "-O0"}
SETS = ["gpu", "small", "direct"]


def verify(case, schedules, *flags, env=QUICK):
    return dnnc("verify", case, "-t", "opencl", "--schedules", schedules, *flags, env=env)


@pytest.fixture(scope="module")
def attention_case(tmp_path_factory):
    """Wider than a work-group, with rising scores, and a row that is masked throughout."""
    net = Network()
    shapes = {"q": [2, "rows", 21], "k": [2, 21, "keys"], "mask": ["rows", "keys"]}
    shapes["v"] = [2, "keys", 133]
    scores = net.node("Add", net.node("MatMul", "q", "k"), "mask")
    net.output("MatMul", net.node("Softmax", scores), "v")

    def data(**sizes):
        arrays = {name: normal(*(sizes.get(n, n) for n in shape)) for name, shape in shapes.items()}
        arrays["mask"] += np.arange(sizes["keys"], dtype=np.float32) / 8
        arrays["mask"][:, : sizes["keys"] // 3] = arrays["mask"][3:4] = -np.inf
        return arrays

    sets = [data(rows=r, keys=k) for r, k in ((1, 1), (1, 4500), (5, 130), (37, 70), (600, 3))]
    model = make_model(net.nodes, sets[0], net.outputs, shapes=shapes)
    return write_case(tmp_path_factory.mktemp("attention"), model, *sets)


@pytest.mark.parametrize("schedules", SETS)
def test_attention_is_right_at_every_size(attention_case, schedules):
    verify(attention_case, schedules)


@pytest.mark.parametrize("name", ["llama_dynamo", "gpt2_torchscript", "vit_fp16_dynamo"])
def test_exported_attention_stores_no_scores(name, tmp_path):
    dnnc(CASES / "exports" / name / "model.onnx", "-t", "opencl", "--no-validate", "-o", tmp_path)
    for schedules in SETS:
        kernels = gpu_kernels((tmp_path / "model.cl").read_text(), schedules)
        softmaxes = [kernel for kernel in kernels if re.match(r"\w*softmax", kernel)]
        assert softmaxes and all("weight_sum" in it and "scratch" not in it for it in softmaxes)


def test_one_token_has_kernels_of_its_own_which_split_the_keys():
    model = CASES / "exports" / "llama_dynamo" / "model.onnx"
    report = json.loads(dnnc("inspect", model, "-t", "opencl", "--kv-cache", "--json").stdout)
    assert [it["machine"] for it in report["kernel_sets"]] == [*SETS, "cpu"]
    steps = report["kernel_sets"][0]["steps"]
    assert any("_joined" in step["name"] and "softmax" in step["name"] for step in steps)
    assert any("condition" in step for step in steps if step["name"].startswith("matmul"))


def test_a_set_that_would_not_differ_is_left_out_and_may_still_be_asked_for(tmp_path):
    net = Network()
    net.output("Neg", net.input(5))
    case = net.write(tmp_path)
    dnnc(case / "model.onnx", "-t", "opencl", "-o", tmp_path / "out")
    source = (tmp_path / "out" / "model.cl").read_text()
    assert re.findall(r"KERNEL_SET == \d // (\w+)", source) == ["gpu", "cpu"]
    verify(case, "direct")


def test_a_small_winograd_transform_is_shared_out_by_lines(tmp_path):
    net = Network()
    net.outputs.append(net.conv(net.input(1, 16, 17, 18), 16, 16, 3, 3, pads=[1] * 4))
    assert "line0 == 1" in verify(net.write(tmp_path), "gpu", "--dump", "merge").stdout


# ---- Products of bytes


@pytest.fixture(scope="module")
def byte_case(tmp_path_factory):
    net = Network()
    inputs, expected = {}, []
    for rows, depth in (9, 37), (1, 300), (2, 8200):
        x, weights = codes(np.int8, rows, depth), codes(np.int8, depth, 21)
        inputs[f"x{rows}"] = x
        net.output("MatMulInteger", f"x{rows}", net.constant(weights))
        expected.append(x.astype(np.int32) @ weights.astype(np.int32))
    model = make_model(net.nodes, inputs, net.outputs, net.weights)
    return write_case(tmp_path_factory.mktemp("bytes"), model, (inputs, expected))


@pytest.mark.parametrize("schedules", SETS)
def test_products_of_bytes_are_exact_without_the_extension(byte_case, schedules):
    verify(byte_case, schedules)


@pytest.mark.full
def test_the_extension_is_used_where_it_exists(byte_case, tmp_path):
    dnnc(byte_case / "model.onnx", "-t", "opencl", "-o", tmp_path)
    flags = ["-x", "cl", "-cl-std=CL3.0", "-target", "spir64", "-S", "-emit-llvm", "-o", "-"]
    assert "dot_4x8packed_ss_int" in run("clang-15", *flags, tmp_path / "model.cl").stdout

    def outputs():
        run("make", "model_bench", cwd=tmp_path, env=QUICK)
        command = ["./model_bench", "--runs", 0, "--schedules", "gpu", "--outputs", "outputs"]
        run(*command, cwd=tmp_path, env=QUICK)
        return (tmp_path / "outputs").read_bytes()

    # PoCL lacks it, so the specification's formula stands in.
    plain, source = outputs(), (tmp_path / "model_data.c").read_text()
    formula = " + ".join(f"as_char4(a).s{i} * as_char4(b).s{i}" for i in range(4))
    stand_in = f"#define dot_4x8packed_ss_int(a, b) ({formula})\\n#if 1"
    condition = "#if defined(__opencl_c_integer_dot_product_input_4x8bit_packed)"
    assert condition in source
    (tmp_path / "model_data.c").write_text(source.replace(condition, stand_in))
    assert outputs() == plain
