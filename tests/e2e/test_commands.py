"""What run, verify, bench and --dump print and write."""

import json
import re

import numpy as np
import onnx
import pytest
from lookup_model import LOOKUP
from networks import CASES, DIGITS
from onnx import helper, numpy_helper
from support import dnnc, make_model, normal, write_case

pytestmark = pytest.mark.quick

MODEL = DIGITS / "model.onnx"


def test_run_summarises_each_output():
    text = dnnc("run", MODEL, "-i", f"image={DIGITS}/sample.npy").stdout
    assert "probabilities: float32[1, 10]" in text
    assert "at index 7" in text


@pytest.mark.parametrize("save_format", ["npy", "pb"])
def test_arrays_pass_through_unchanged(save_format, tmp_path):
    values = 50 + 10 * normal(2, 3, 4)
    types = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
    arrays = [values.astype(code) for code in types]
    arrays += [np.asfortranarray(values), values.astype(">i4"), np.array(1.5), np.zeros((0, 3))]
    inputs = {f"x{i}": array.astype(array.dtype.name) for i, array in enumerate(arrays)}
    nodes = [helper.make_node("Identity", [name], [f"y{name}"]) for name in inputs]
    onnx.save(make_model(nodes, inputs, [node.output[0] for node in nodes]), tmp_path / "m.onnx")
    flags = []
    for name, array in zip(inputs, arrays, strict=True):
        np.save(tmp_path / name, array)
        flags += ["-i", f"{name}={name}.npy"]

    dnnc("run", "m.onnx", *flags, "--save", "out", "--save-format", save_format, cwd=tmp_path)
    for position, expected in enumerate(inputs.values()):
        path = tmp_path / "out" / f"output_{position}.{save_format}"
        is_npy = save_format == "npy"
        saved = np.load(path) if is_npy else numpy_helper.to_array(onnx.load_tensor(path))
        np.testing.assert_array_equal(saved, expected, strict=True)


@pytest.mark.parametrize(
    ("expected", "passes"),
    [([1, 0, 100.01], True), ([1, 0, 100.1], False), ([np.nan, 0, 100], False), ([1, 0], False)],
)
def test_verify_holds_outputs_to_the_promised_accuracy(expected, passes, tmp_path):
    inputs = {"x": np.float32([1, -1, 100])}
    model = make_model([helper.make_node("Relu", ["x"], ["y"])], inputs, ["y"])
    case = write_case(tmp_path, model, inputs, (inputs, [np.float32(expected)]))
    errors = dnnc("verify", case, status=0 if passes else 1).stderr
    assert ("test_data_set_1: MISMATCH y" in errors) != passes


def test_verify_without_data_compares_with_the_plain_build():
    assert "against -O0: ok probabilities" in dnnc("verify", MODEL).stdout


def test_bench_prints_one_json_object():
    text = dnnc("bench", MODEL, "--runs", 7, "--threads", 2, "--profile", "--json").stdout
    report = json.loads(text)
    assert (report["runs"], report["threads"]) == (7, 2)
    assert 0 < report["median_ms"] <= report["p99_ms"]
    assert sum(step["ms"] for step in report["profile"]) > 0


def test_run_grows_the_pool_up_to_the_limit(tmp_path):
    count = 3_000_000  # more than the default pool holds
    onnx.save(LOOKUP, tmp_path / "m.onnx")
    np.save(tmp_path / "count.npy", count)
    command = ["run", "m.onnx", "-i", "count=count.npy"]
    assert str(count * (count - 1) // 2) in dnnc(*command, cwd=tmp_path).stdout
    assert "--max-memory" in dnnc(*command, "--max-memory", "20M", cwd=tmp_path, status=1).stderr


def test_dimensions_can_be_pinned_and_bounded(tmp_path):
    onnx.save(LOOKUP, tmp_path / "m.onnx")
    assert "rows: float32[5, 2]" in dnnc("run", "m.onnx", "--dim", "n=5", cwd=tmp_path).stdout
    dnnc("m.onnx", "--dim", "ids:0=2..9", "-o", "bundle", cwd=tmp_path)
    header = (tmp_path / "bundle/m.h").read_text()
    assert "from 2 to 9" in header
    assert "M_CONTEXT_BYTES(threads)" in header


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("name", ["detector_nms_dynamo", "while_if_torchscript"])
def test_every_stage_dumps(name, target, tmp_path):
    listed = re.search("one of: (.*)", dnnc(MODEL, "--dump", "?", status=2).stderr)
    stages = listed[1].split(", ")
    assert {"import", "fuse", "tile", "memory"} <= set(stages)
    command = [CASES / "exports" / name / "model.onnx", "-t", target, "-o", tmp_path, "--dump"]
    dumps = {stage: dnnc(*command, stage).stdout for stage in stages}
    assert all(dumps.values())
    assert dumps["fuse"] != dumps["import"]
