"""`dnnc quantize`. ONNX Runtime runs each file that it writes, and is the judge of its error."""

import json
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from networks import Network
from onnx import numpy_helper
from support import dnnc, normal, reference, saved, write_case
from text_models import parse

QUICK = ["--validate", 0, "--costliest", 0]


def quantize(folder, examples, *flags, status=0):
    for name, array in examples.items():
        np.save(folder / f"{name}.npy", array)
        flags += ("-i", f"{name}={folder / name}.npy")
    model, out = folder / "model.onnx", folder / "out.onnx"
    result = dnnc("quantize", model, "-o", out, *flags, status=status)
    if status:
        assert not out.exists()
        return result.stderr
    return onnx.load(out), json.loads(result.stdout) if "--json" in flags else result.stdout


def errors(original, quantized, inputs):
    pairs = zip(reference(quantized, inputs), reference(original, inputs), strict=True)
    return [np.linalg.norm(ours - exact) / np.linalg.norm(exact) for ours, exact in pairs]


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


def correlated(count, depth):
    """Rows that lie near a few directions, as a trained network's activations do."""
    return normal(count, 8) @ normal(8, depth) + np.float32(0.1) * normal(count, depth)


def run_exactly(path, inputs):
    """With ONNX Runtime's own integer kernels, in the mode that does not saturate."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def small_cnn():
    net = Network({"n": 2}, {"n": 3})
    stem = net.node("Conv", net.input("n", 3, 8, 8), net.weight(8, 3, 3, 3), pads=[1] * 4)
    statistics = [net.constant(np.abs(normal(8, seed=i)) + np.float32(0.5)) for i in range(4)]
    stem = net.node("Relu", net.node("BatchNormalization", stem, *statistics))
    # One filter has died, and only its bias is left.
    filters = normal(8, 1, 3, 3) * np.float32([1e-12, *[0.3] * 7])[:, None, None, None]
    x = net.node("Conv", stem, net.constant(filters), net.weight(8), group=8, pads=[1] * 4)
    x = net.node("Relu", net.node("Add", net.conv(x, 8, 8, 1, 1), stem))
    x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.node("ConvTranspose", x, net.weight(8, 4, 2, 2), net.weight(4), strides=[2, 2])
    net.output("Gemm", net.node("Flatten", x), net.weight(10, 256), net.weight(10), transB=1)
    model = net.model()
    model.metadata_props.add(key="labels", value="kept")
    return onnx.shape_inference.infer_shapes(model)


def test_a_cnn_becomes_integer_kernels(tmp_path):
    model, images = small_cnn(), normal(50, 3, 8, 8)
    saved(tmp_path, model)
    quantized, report = quantize(tmp_path, {"x0": images}, "--json", "--costliest", 0)
    onnx.checker.check_model(quantized, full_check=True)
    assert quantized.metadata_props == model.metadata_props
    assert "BatchNormalization" not in operators(quantized)
    (error,) = errors(model, quantized, {"x0": images[40:]})
    assert error < 0.03
    assert (report["calibration_examples"], report["held_out_examples"]) == (40, 10)
    assert report["outputs"][0]["relative_error"] == pytest.approx(error, rel=0.05)
    inputs = {"x0": images[:2]}
    outputs = run_exactly(tmp_path / "out.onnx", inputs)
    case = write_case(tmp_path / "case", quantized, (inputs, outputs))
    graph = dnnc("verify", case, "--dim", "n=2", "--dump", "narrow").stdout
    products = [line for line in graph.splitlines() if "= contract" in line]
    assert len(products) >= 4
    assert all(" of int32(" in line for line in products)


def test_the_costliest_layer_is_found_and_can_stay_float(tmp_path):
    # The middle layer's data have one huge channel, which meets only zeros.
    first, middle = normal(32, 32), normal(32, 32, seed=1)
    first[:, 0] *= 300
    middle[0] = 0
    text = """m (float[n, 32] x) => (float[n, 32] y) {
        a = MatMul(x, first) b = MatMul(a, middle) y = MatMul(b, last)
    }"""
    model = parse(text, weights={"first": first, "middle": middle, "last": normal(32, 32, seed=2)})
    saved(tmp_path, model)
    examples = {"x": normal(160, 32)}
    quantized, report = quantize(tmp_path, examples, "--keep-costliest", 1, "--json")
    layers = {it["name"]: it for it in report["layers"]}
    assert [it["type"] for it in layers.values()] == ["int8", "float32", "int8"]
    assert layers["b"]["cost"] > 10 * max(layers["a"]["cost"], layers["y"]["cost"]) > 0
    assert errors(model, quantized, examples)[0] < 0.03
    by_name, _ = quantize(tmp_path, examples, "--keep-float", "[b]", "--costliest", 0)
    assert by_name == quantized


def test_a_rare_outlier_is_clipped_and_an_input_on_a_grid_is_exact(tmp_path):
    text = """m (float[n, 1, 4096] x, float[n, 1, 4096] pixels) => (float[] y, float[] z) {
        y = Conv(x, w) z = Conv(pixels, w)
    }"""
    saved(tmp_path, parse(text, weights={"w": normal(2, 1, 1)}))
    x, pixels = normal(320, 1, 4096), np.resize(np.arange(256, dtype=np.float32), (320, 1, 4096))
    x[0, 0, 0] = 100
    quantized, _ = quantize(tmp_path, {"x": np.asfortranarray(x), "pixels": pixels}, *QUICK)
    values = {it.name: numpy_helper.to_array(it) for it in quantized.graph.initializer}
    assert 20 < 255 * values["x_scale"] < 60
    assert values["pixels_scale"] == 1


def test_a_large_channel_does_not_drown_the_others(tmp_path):
    """With one scale for the data as they are, the error would be over 0.1."""
    weights, rows = normal(64, 24), normal(64, 64)
    weights[5] /= 30
    rows[:, 5] *= 30
    text = "m (float[n, 64] x) => (float[n, 24] y) { y = Gemm(x, w, b) }"
    model = parse(text, weights={"w": weights, "b": normal(24)})
    saved(tmp_path, model)
    quantized, _ = quantize(tmp_path, {"x": rows}, *QUICK)
    assert errors(model, quantized, {"x": rows})[0] < 0.05


def test_constant_data_and_a_state_of_zeros_keep_their_values(tmp_path):
    text = """m (float[4, 32] x, float[4, 32] state) => (float[4, 32] y, float[4, 32] next) {
        a = MatMul(x, w) b = MatMul(queries, u) c = Add(a, queries) d = Add(c, b) y = MatMul(d, v)
        next = MatMul(state, r)
    }"""
    weights = {name: normal(32, 32, seed=i) / 8 for i, name in enumerate("wuvr")}
    weights["queries"] = normal(4, 32) * np.float32([20, *[1] * 31])
    saved(tmp_path, model := parse(text, weights=weights))
    x = normal(32, 32)
    quantized, report = quantize(tmp_path, {"x": x, "state": 0 * x}, *QUICK)
    assert "3 in int8, 1 in float32" in report
    assert max(errors(model, quantized, {"x": x[:4], "state": x[4:8]})) < 0.05


def test_shared_weights_are_written_once(tmp_path):
    text = """m (float[n, 4, 8] x) => (float[n, 4, 8] y) {
        a = Conv<pads = [1, 1]>(x, w) b = Conv<pads = [1, 1]>(a, w)
        c = MatMul(b, u) d = MatMul(c, u) y = MatMul(d, u)
    }"""
    model = parse(text, weights={"w": normal(4, 4, 3) / 3, "u": normal(8, 8) / 3})
    saved(tmp_path, model)
    inputs = {"x": normal(32, 4, 8)}
    quantized, _ = quantize(tmp_path, inputs, *QUICK)
    assert [it.dims for it in quantized.graph.initializer if it.dims[1:]] == [[4, 4, 3], [8, 8]]
    assert errors(model, quantized, inputs)[0] < 0.05
    outputs = run_exactly(tmp_path / "out.onnx", inputs)
    dnnc("verify", write_case(tmp_path / "case", quantized, (inputs, outputs)))


def language_model():
    table = normal(128, 64)
    text = """m (int64[n, 6] ids, float[n, 1, past, 64] past_key) =>
        (float[n, 6, 128] logits, float[n, 1, all, 64] present_key) {
        x = Gather(table, ids)
        keys = MatMul(x, w)
        one = Constant<value_ints = [1]>()
        new = Unsqueeze(keys, one)
        present_key = Concat<axis = 2>(past_key, new)
        logits = MatMul(keys, head)
    }"""
    weights = {"table": table, "head": table.T.copy(), "w": normal(64, 64) / 8}
    return parse(text, 17, weights)


@pytest.mark.parametrize(("kind", "limit"), [("int8", 0.03), ("int4", 0.1)])
def test_a_tied_embedding_is_written_once_and_stored_once(kind, limit, tmp_path):
    model = language_model()
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    model, ids = language_model(), np.arange(240).reshape(40, 6) % 128
    quantized, _ = quantize(tmp_path, {"ids": ids}, "--kv-cache", "--weight-type", kind, *QUICK)
    onnx.checker.check_model(quantized, full_check=True)
    assert (tmp_path / "out.onnx.data").stat().st_size < 1.7 * 128 * 64
    inputs = {"ids": ids, "past_key": np.zeros((40, 1, 0, 64), np.float32)}
    assert max(errors(model, quantized, inputs)) < limit
    flags = ["--isa", "portable", "--weights", "file", "--name", "m"]
    dnnc(tmp_path / "out.onnx", *flags, "-o", tmp_path / "bundle")
    assert (tmp_path / "bundle" / "m.weights").stat().st_size < 1.9 * 128 * 64


def test_calibrated_four_bits_beat_the_nearest_codes(tmp_path):
    net = Network({"n": 2}, {"n": 3})
    x = net.input("n", 96)
    net.output("MatMul", x, net.weight(96, 21))
    net.output("Gemm", x, net.weight(40, 96), net.weight(40), transB=1)
    model, rows = net.model(), correlated(2176, 96)
    saved(tmp_path, model)
    quantized, _ = quantize(tmp_path, {"x0": rows[:2048]}, "--weight-type", "int4", *QUICK)
    assert "QuantizeLinear" not in operators(quantized)
    # The nearest codes, in blocks of 32 normal weights, lose 0.08.
    assert max(errors(model, quantized, {"x0": rows[2048:]})) < 0.02
    dnnc("verify", write_case(tmp_path / "case", quantized, {"x0": rows[:3]}))


def test_an_old_opset_is_raised_without_changing_the_results(tmp_path):
    text = """m (float[1, 32] x) => (float[1, 32] y, float[1, 2, 4, 4] soft, float[1, 1, 4] mean,
        float[1, 2, 2, 4] half, float[1, 1, 4, 4] rest, float[1, 2, 1, 4] chosen,
        float[1, 2, 2, 2] bins) {
        y = MatMul(x, w)
        image = Reshape(x, shape)
        soft = Softmax<axis = 2>(image)
        dropped = Dropout<ratio = 0.5>(image)
        sum = ReduceSum<axes = [1], keepdims = 0>(dropped)
        mean = ReduceMean<axes = [1]>(sum)
        half, other = Split<axis = 2>(image)
        front, rest = Split<axis = 1, split = [1, 1]>(image)
        bins = RoiAlign<output_height = 2, output_width = 2>(image, box, which)
        chosen = If(yes) <
            then_branch = t () => (float[1, 2, 1, 4] a) { a = ReduceMax<axes = [2]>(image) },
            else_branch = e () => (float[1, 2, 1, 4] b) { b = ReduceMin<axes = [2]>(image) }>
    }"""
    weights = {"w": normal(32, 32), "shape": np.int64([1, 2, 4, 4]), "yes": np.array(True)}
    model = parse(text, 11, weights | {"box": np.float32([[0, 1, 2, 3]]), "which": np.int64([0])})
    saved(tmp_path, model)
    rows = normal(4, 32)
    quantized, _ = quantize(tmp_path, {"x": rows}, "--weight-type", "int4", *QUICK)
    onnx.checker.check_model(quantized, full_check=True)
    assert quantized.opset_import[0].version == 21
    assert max(errors(model, quantized, {"x": rows[:1]})[1:]) < 1e-6


PRODUCT = (
    "m (float[n, 32] x, float[n, 32] b) => (float[n, 32] y) { a = MatMul(x, w) y = Add(a, b) }"
)
ROWS = normal(8, 32)


@pytest.mark.parametrize(
    ("examples", "flags", "status", "message"),
    [
        ({}, [], 2, "give examples for each input"),
        ({"x": ROWS}, [], 2, "give the examples of input 'b'"),
        ({"x": ROWS}, ["--kv-cache"], 1, "--kv-cache"),
        ({"x": ROWS, "b": ROWS[:3]}, [], 1, "has 3 examples"),
        ({"x": ROWS, "b": ROWS[:, :5]}, [], 1, "does not hold examples for input 'b'"),
        ({"x": ROWS, "b": np.float64(ROWS)}, [], 1, "holds float64, but input 'b' takes float32"),
        ({"x": ROWS[:1], "b": ROWS[:1]}, [], 1, "1 example is too few"),
        ({"x": ROWS * np.nan, "b": ROWS}, [], 1, "give 'x' values that are NaN"),
        ({"x": ROWS * np.nan, "b": ROWS}, ["--weight-type", "int4"], 1, "values that are NaN"),
        ({"x": ROWS, "b": ROWS}, ["--keep-float", "conv*"], 2, "matches no layer"),
        ({"x": ROWS, "b": ROWS}, ["--keep-float", "*"], 1, "nothing to quantise"),
        ({"x": ROWS, "b": ROWS}, ["--keep-costliest", 1], 1, "keeps every layer"),
        ({"x": ROWS * 0, "b": ROWS}, [], 1, "give the layers only zeros"),
        ({"x": ROWS, "b": ROWS}, ["--validate", 1], 2, "less than 1"),
    ],
)
def test_bad_input_is_refused_by_name(examples, flags, status, message, tmp_path):
    saved(tmp_path, parse(PRODUCT, weights={"w": normal(32, 32)}))
    assert message in quantize(tmp_path, examples, *flags, status=status)


def test_the_model_and_the_examples_are_never_overwritten(tmp_path):
    model = saved(tmp_path, parse(PRODUCT, weights={"w": normal(32, 32)}))
    np.save(rows := tmp_path / "x.npy", ROWS)
    for path in model, rows:
        result = dnnc("quantize", model, "-i", f"x={rows}", "-i", f"b={rows}", "-o", path, status=2)
        assert "would overwrite" in result.stderr
