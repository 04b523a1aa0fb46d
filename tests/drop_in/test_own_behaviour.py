"""What dnnc.onnxruntime has that ONNX Runtime lacks, and what it refuses."""

import numpy as np
import pytest
from text_models import parse

import dnnc.onnxruntime as ort
from dnnc.onnxruntime.capi import _pybind_state as errors

CPU, OPENCL = "CPUExecutionProvider", "OpenCLExecutionProvider"
HALVE = parse(
    "g (float[2] x) => (float[2] y) { y = Mul(x, w) }", weights={"w": np.float32([0.5, 0.25])}
).SerializeToString()
FEED = {"x": np.float32([2, 8])}


def test_the_first_provider_that_works_is_used():
    assert ort.InferenceSession(HALVE, None, ort.get_available_providers()).get_providers() == [CPU]
    session = ort.InferenceSession(HALVE, None, [OPENCL, CPU], [{"device_id": 0}, {}])
    assert session.get_provider_options() == {OPENCL: {"device_id": "0"}, CPU: {}}
    assert session.run(None, FEED)[0].tolist() == [1, 2]

    absent = [(OPENCL, {"device_id": 99})]
    with pytest.warns(UserWarning, match=f"99.*falling back to {CPU}"):
        session.set_providers(absent)
    assert (session.get_providers(), session.run(None, FEED)[0].tolist()) == ([CPU], [1, 2])
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(errors.Fail, match="99"):
        ort.InferenceSession(HALVE, options, absent)
    with pytest.raises(ValueError, match="no option 'speed'"):
        ort.InferenceSession(HALVE, None, [(OPENCL, {"speed": 11})])


def test_entries_that_change_results_are_honoured():
    def halved(x, key, value):
        options = ort.SessionOptions()
        options.add_session_config_entry(key, value)
        return ort.InferenceSession(HALVE, options).run(None, {"x": np.float32([x, x])})[0][0]

    assert halved(2.0**-126, "session.set_denormal_as_zero", "0") == 2.0**-127
    assert halved(2.0**-126, "session.set_denormal_as_zero", "1") == 0
    with pytest.raises(errors.Fail, match="--frobnicate"):
        halved(1, "dnnc.flags", "-O0 --frobnicate")
    with pytest.raises(errors.Fail, match="--state"):
        halved(1, "dnnc.flags", "-O0 --state x=y")


def test_what_cannot_be_honoured_is_refused(tmp_path):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(FEED["x"])
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    for call, *arguments in [
        (options.add_initializer, "w", value),
        (options.add_external_initializers, ["w"], [value]),
        (options.register_custom_ops_library, "ops.so"),
        (options.add_session_config_entry, "session.load_model_format", "ORT"),
        (ort.RunOptions().add_active_adapter, None),
        (ort.OrtValue.ortvalue_from_numpy_with_onnx_type, np.uint8([1]), 22),
        (ort.InferenceSession, HALVE, options),
    ]:
        with pytest.raises(errors.NotImplemented, match="dnnc cannot honour"):
            call(*arguments)
    assert not list(tmp_path.iterdir())


def test_an_input_that_is_a_map_is_refused_at_once():
    model = parse(
        """g (map(string, float) x) => (float[1, 1] y) {
            y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a"]>(x)
        }"""
    )
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    with pytest.raises(errors.InvalidGraph, match="dnnc has no maps"):
        ort.InferenceSession(model.SerializeToString())
