"""The commands that time the OpenCL target, and that compile its kernels for GPUs."""

import json
import sys

import pytest
from networks import RAGGED, Network
from support import DNNC, ROOT, run

DIGITS = ROOT / "models" / "digits" / "model.onnx"


def bench(*arguments, status=0):
    return run(sys.executable, "-m", "bench", *arguments, "--dnnc", DNNC, cwd=ROOT, status=status)


def compare(out, *flags):
    command = ["compare", "-t", "opencl", "--device", "Portable", "--out", out]
    text = bench(*command, "--seconds", 0.02, "--latency-only", *flags)
    assert "this is not a GPU" in text.stdout
    record = json.loads((out / "compare.json").read_text())
    (row,) = record["results"]
    assert all(result["error"] <= 2e-4 for result in row["runtimes"].values())
    return record, row, {name: it["latency"]["median_ms"] for name, it in row["runtimes"].items()}


def test_both_sets_are_compared_with_the_cpu_target(tmp_path):
    record, row, medians = compare(tmp_path, DIGITS)
    assert (record["device"]["kind"], record["device"]["schedules"]) == ("cpu", "cpu")
    assert set(medians) == {"dnnc", "other_schedules", "cpu_target"}
    assert row["speedup"] == pytest.approx(medians["cpu_target"] / medians["dnnc"])


@pytest.mark.full
def test_a_product_is_compared_with_clblast(tmp_path):
    _, row, medians = compare(tmp_path, "--gemm", "5x19x7")
    assert row["speedup"] == pytest.approx(medians["clblast"] / medians["dnnc"])


def resources(out, file, status):
    return bench("gpu-resources", file, "--for", "amd", "--out", out, status=status).stdout


@pytest.mark.full
def test_a_transformer_needs_no_spills_and_little_local_memory(tmp_path):
    report = resources(tmp_path, ROOT / "tests/cases/exports/bert_dynamo/model.onnx", status=0)
    kernels, registers, local_bytes, spills, stack = map(int, report.split("|")[-6:-1])
    assert kernels and registers and 0 < local_bytes <= 32768 and spills == stack == 0
    (row,) = json.loads((tmp_path / "gpu-resources.json").read_text())["results"]
    assert (row["vendor"], row["registers"], row["local_bytes"]) == ("amd", registers, local_bytes)


@pytest.mark.full
def test_a_small_deep_layer_joins_its_slices_without_spills(tmp_path):
    net = Network()
    net.output("Relu", net.node("MatMul", net.input(196, 480), net.weight(480, 192)))
    resources(tmp_path, net.write(tmp_path) / "model.onnx", status=0)


@pytest.mark.full
def test_an_open_convolution_has_no_spills_and_no_64_bit_division(tmp_path):
    net = Network(*RAGGED)
    net.outputs.append(net.conv(net.input("batch", 16, "height", "width"), 32, 16, 3, 3))
    resources(tmp_path, net.write(tmp_path) / "model.onnx", status=0)


@pytest.mark.full
def test_spills_long_divisions_and_too_much_local_memory_fail_the_check(tmp_path):
    sums = range(40)
    (tmp_path / "greedy.cl").write_text(
        "kernel void wide(global int *x) { local int a[9000]; a[x[0]] = 1;\n"
        "barrier(CLK_LOCAL_MEM_FENCE); x[2] = a[x[1]]; }\n"
        "kernel void slow(global long *x) { x[0] /= x[1]; }\n"
        "kernel void deep(global volatile float8 *x) { x += get_local_id(0);\n"
        + "".join(f"float8 v{i} = x[0];\n" for i in sums)
        + "".join(f"x[0] = v{i};\n" for i in sums)
        + "}\n"
    )
    report = resources(tmp_path, tmp_path / "greedy.cl", status=1)
    assert "wide takes 36000 local bytes" in report and "deep spills" in report
    assert "slow has 64-bit divisions (1)" in report
