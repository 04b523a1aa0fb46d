"""An initializer with an input's name is that input's default, which data or --feed override."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import dnnc, run
from test_divergence import OVERFLOW, TINY, culprit
from text_models import parse

X, GAIN, BIAS = np.float32([1, 2, 3]), np.float32([10, 20, 30]), np.float32([100, 200, 300])
DEFAULTS = {"gain": np.float32([2, 2, 2]), "bias": np.float32([1, 1, 1])}
TEXT = """g (float[3] gain, float[3] x, float[3] bias) => (float[3] y) {
    scaled = Mul(x, gain) y = Add(scaled, bias)
}"""


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")


@pytest.fixture
def model(tmp_path):
    onnx.save(parse(TEXT, weights=DEFAULTS), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def write_set(folder, inputs, output=None):
    """`inputs` maps a file's number to an array, or to a name and an array."""
    folder.mkdir()
    for number, value in inputs.items():
        name, array = value if isinstance(value, tuple) else (None, value)
        onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"input_{number}.pb")
    if output is not None:
        onnx.save_tensor(numpy_helper.from_array(np.float32(output)), folder / "output_0.pb")
    return folder


def output_of(model, *flags):
    dnnc("run", model, "--save", model.parent / "saved", *flags)
    return np.load(model.parent / "saved/output_0.npy").tolist()


@pytest.mark.parametrize(("target", "ir_version"), [("cpu", 10), ("cpu", 3), ("opencl", 10)])
def test_data_sets_may_differ_in_what_they_feed(tmp_path, target, ir_version):
    proto = parse(TEXT, weights=DEFAULTS)
    proto.ir_version = ir_version
    onnx.save(proto, tmp_path / "model.onnx")
    sets = [
        ({0: X}, [3, 5, 7]),
        ({0: GAIN, 1: X}, [11, 41, 91]),
        ({1: X, 2: BIAS}, [102, 204, 306]),
        ({0: GAIN, 1: X, 2: BIAS}, [110, 240, 390]),
        ({0: ("x", X), 1: ("bias", BIAS)}, [102, 204, 306]),
        ({0: ("x", GAIN), 1: ("x", X)}, [11, 41, 91]),  # names that cannot be right are passed over
    ]
    for number, (inputs, output) in enumerate(sets):
        write_set(tmp_path / f"test_data_set_{number}", inputs, output)
    assert dnnc("verify", tmp_path, "-t", target).stdout.count("ok y: exact") == len(sets)


def test_run_takes_data_or_else_the_default(model, tmp_path):
    np.save(tmp_path / "bias.npy", BIAS)
    only_x = ["--data", write_set(tmp_path / "x", {0: X})]
    assert output_of(model, *only_x, "-i", f"bias={tmp_path}/bias.npy") == [102, 204, 306]
    assert output_of(model, *only_x, "--feed", "bias") == [3, 5, 7]
    assert output_of(model, "--data", write_set(tmp_path / "all", {0: GAIN, 1: X})) == [11, 41, 91]


def test_a_default_may_decide_a_shape_or_lack_a_declared_one(tmp_path):
    text = """g (float[n] x, int64[2] shape, float[1] gain) => (float[?, ?] y) {
        scaled = Mul(x, gain) y = Reshape(scaled, shape)
    }"""
    proto = parse(text, weights={"shape": np.int64([1, -1])})
    proto.graph.input[2].type.tensor_type.ClearField("shape")
    values, places = numpy_helper.from_array(np.float32([2]), "gain"), np.int64([0])
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(places), [1])
    proto.graph.sparse_initializer.append(sparse)
    onnx.save(proto, tmp_path / "model.onnx")
    write_set(tmp_path / "test_data_set_0", {0: X}, [[2, 4, 6]])
    fed = {0: X, 1: np.int64([3, 1]), 2: np.float32([5])}
    write_set(tmp_path / "test_data_set_1", fed, [[5], [10], [15]])
    dnnc("verify", tmp_path)


def test_a_file_that_repeats_the_default_leaves_it_a_constant(model, tmp_path):
    def inputs_compiled(name, gain):
        data = write_set(tmp_path / name, {0: gain, 1: X})
        dump = dnnc("run", model, "--data", data, "--dump", "import").stdout
        return re.findall(r"= input +// (\w+)", dump)

    assert inputs_compiled("same", DEFAULTS["gain"]) == ["x"]
    assert inputs_compiled("other", GAIN) == ["gain", "x"]


@pytest.mark.parametrize("command", [["bench", "--runs", 1], ["tune", "-o", "tuning"]])
def test_timed_runs_use_the_data_too(tmp_path, command):
    text = "g (float[3] x, int64[1] pick) => (float[1] y) { y = Gather(x, pick) }"
    onnx.save(parse(text, weights={"pick": np.int64([0])}), tmp_path / "m.onnx")
    data = write_set(tmp_path / "data", {0: X, 1: np.int64([7])})
    assert "Gather" in dnnc(*command, "m.onnx", "--data", data, status=1, cwd=tmp_path).stderr


def test_the_search_for_a_divergence_follows_a_fed_input(tmp_path):
    text = """m (float[4, 8] x) => (float[4, 8] y) {
        a = Abs(x) product = MatMul(a, w) scaled = Mul(product, big) root = Sqrt(scaled)
        y = Neg(root)
    }"""
    proto = parse(text, weights={**OVERFLOW, "x": np.zeros((4, 8), np.float32)})
    onnx.save(proto, tmp_path / "m.onnx")
    data = write_set(tmp_path / "data", {0: TINY["x"]})
    report = dnnc("verify", tmp_path / "m.onnx", "--data", data, status=1).stderr
    assert culprit(report) == "Mul 'scaled'"


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({0: GAIN, 1: X, 2: BIAS, 3: X}, "input_3.pb: no input takes this file"),
        ({0: ("gain", GAIN)}, "no input_N.pb file holds the input 'x'"),
        ({0: GAIN, 2: BIAS}, "input_1.pb': No such file"),
        ({0: np.float32([1, 2]), 1: X}, "input 'gain' must be float32[3]"),
    ],
)
def test_data_that_do_not_fit_are_refused(model, tmp_path, inputs, cause):
    data = write_set(tmp_path / "data", inputs)
    assert cause in dnnc("run", model, "--data", data, status=1).stderr


def test_an_expected_output_too_many_is_pointed_out(model, tmp_path):
    data = write_set(tmp_path / "test_data_set_0", {0: X}, [3, 5, 7])
    (data / "output_1.pb").symlink_to("output_0.pb")
    assert "output_1.pb is not checked" in dnnc("verify", tmp_path).stderr


def test_a_bundle_takes_what_feed_names(model, tmp_path):
    summary = dnnc(model, "--feed", "gain", "-o", tmp_path / "out").stdout
    assert re.search("defaults: .* for bias; --feed", summary)
    (tmp_path / "user.c").write_text("""
        #include "model.h"
        #include <stdio.h>
        int main(void) {
            model_context *context;
            float y[3], gain[] = {10, 20, 30}, x[] = {1, 2, 3};
            if (model_create(&context, NULL) || model_run(context, gain, x, y))
                return 1;
            printf("%g %g %g", y[0], y[1], y[2]);
        }""")
    run("make", "-C", tmp_path / "out", "library")
    run("cc", "-Iout", "user.c", "out/libmodel.a", "-lm", "-lpthread", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "11 41 91"

    report = json.loads(dnnc("inspect", model, "--feed", "gain", "--json").stdout)
    assert [it["name"] for it in report["inputs"]] == ["gain", "x"]
    assert report["defaults"] == [{"name": "bias", "type": "float32", "shape": [3]}]
    refusal = dnnc(model, "--feed", "scaled", status=2).stderr
    assert "no such input; those with a default are: gain, bias" in refusal
