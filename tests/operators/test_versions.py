"""What the newest opsets added or changed, and what only the oldest had, on both targets."""

import ml_dtypes
import numpy as np
import pytest
from many_nodes import Model
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from support import normal
from text_models import int64, parse, refusal, run_failure

pytestmark = pytest.mark.usefixtures("plain_builds")
on_both_targets = pytest.mark.parametrize("target", ["cpu", "opencl"])


@pytest.fixture
def plain_builds(monkeypatch):
    """These models have many small kernels, on which the C optimiser would spend all the time."""
    monkeypatch.setenv("CFLAGS", "-O0")


def check_with_onnx(model, folder, target="cpu"):
    """ONNX Runtime lacks these opsets, so ONNX's own evaluator gives the values."""
    expected = ReferenceEvaluator(model.proto()).run(None, model.inputs)
    model.check(folder, expected, ["-t", target])


def test_attention_windows(tmp_path):
    model = Model(25)
    query = model.input(normal(2, 4, 3, 8), ["n", 4, "new", 8])
    key = model.input(normal(2, 2, 7, 8), ["n", 2, "keys", 8])
    past = model.input(normal(2, 2, 5, 8), ["n", 2, "past", 8])
    for window in ({"left_window_size": 0}, {"left_window_size": 2, "right_window_size": 1}):
        model.output("Attention", query, key, key, **window)
        model.output("Attention", query, key, key, "", past, past, count=3, **window)
    counts = model.input(int64([7, 2]))
    model.output("Attention", query, key, key, "", "", "", counts, left_window_size=1, is_causal=1)
    model.output("Attention", query, key, key, left_window_size=2**63 - 1, right_window_size=0)
    check_with_onnx(model, tmp_path)


def test_recurrent_layers_of_language_models(tmp_path):
    model = Model(29)
    key = model.input(normal(2, 3, 8) / 3, ["n", "t", 8])
    value, decay, rate = (
        model.input(it, ["n", "t", it.shape[2]])
        for it in (normal(2, 3, 18), -abs(normal(2, 3, 24)), abs(normal(2, 3, 6)))
    )
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    model.output("LinearAttention", key, key, value, "", decay, rate, count=3, **heads)
    x = model.input(normal(2, 4, 3), ["n", 4, "t"])
    model.output(
        "CausalConvWithState", x, normal(4, 1, 3), "", normal(2, 4, 6), count=2, dilation=3
    )
    check_with_onnx(model, tmp_path)


@on_both_targets
def test_changed_meanings(tmp_path, target):
    model = Model(29)
    size = model.input(int64(9))
    model.output("HammingWindow", size)
    model.output("HammingWindow", int64(8), alpha=0.6, beta=0.3, periodic=0)
    x = model.input(normal(2, 3, 4, 6), ["n", 3, "h", "w"])
    for mode in ("DCR", "CRD"):
        model.output("SpaceToDepth", x, blocksize=2, mode=mode)
    model.output("MeanVarianceNormalization", x, axes=[1, -1], epsilon=0.5)
    model.output("Gemm", x, normal(5, 4), normal(5), transA=1, transB=1, alpha=0.5)
    model.output("Gemm", model.input(normal(4)), normal(4, 5), transA=1)
    model.output("DynamicQuantizeLinear", model.input(np.zeros(3, np.float32)), count=3)
    for dtype in (np.int8, np.int32, np.int64):
        limits = np.iinfo(dtype)
        values = model.input(np.array([[limits.min], [-8], [0], [5], [limits.max]], dtype))
        counts = np.array([0, 1, limits.bits - 1, limits.bits, limits.max, -1, limits.min], dtype)
        for direction in ("LEFT", "RIGHT"):
            model.output("BitShift", values, model.input(counts), direction=direction)
            model.output("BitShift", values, counts[1:2], direction=direction)
    check_with_onnx(model, tmp_path, target)


def test_hamming_window_keeps_its_old_weights_before_opset_29(tmp_path):
    model = Model(28)
    model.output("HammingWindow", int64(4))
    model.check(tmp_path, [np.array([4, 25, 46, 25], np.float32) / 46])


def test_a_zero_remainder_takes_the_sign_of_the_divisor(tmp_path):
    model = Model(28)
    a, b = np.array([[4, -4, 0.0, -0.0], [-2, 2, -3, 3]], np.float32)
    model.output("Reciprocal", model.output("Mod", model.input(a), model.input(b)))
    model.check(tmp_path, [0 * b, np.inf * b])


def test_new_arithmetic(tmp_path):
    model = Model(29)
    x = model.input(normal(5, 19), ["m", 19])
    other = model.input(normal(5, 19, seed=1), ["m", 19])
    model.output("SwiGLU", x, other, alpha=1.5)
    model.output("GeGLU", x, other, approximate="tanh")
    tiny = model.input(normal(19) * np.float32(1e-9))
    model.output("Expm1", tiny)
    model.output("Log1p", tiny)
    model.output("LogCumSumExp", model.input(normal(3, 700) * 60, ["r", "c"]), axis=-1)
    groups = model.input(int64([[0, 3], [3, 3], [1, 0], [2, 1], [0, 0]]), ["m", 2])
    model.output("GroupedMatMul", x, normal(4, 19, 21), groups, normal(4, 21))
    model.output("GroupedMatMul", x, normal(4, 21, 19), groups, transB=1)
    model.output("GroupedMatMul", x, model.input(normal(4, 19, 3), ["g", 19, 3]), groups)
    check_with_onnx(model, tmp_path)


def test_a_group_must_exist(tmp_path):
    text = "g (float[1,2] x, int64[1,1] i) => (y) { y = GroupedMatMul (x, w, i) }"
    model = parse(text, 29, {"w": normal(3, 2, 2)})
    assert "out of range" in run_failure(tmp_path, model, {"x": normal(1, 2), "i": int64([[-1]])})


def test_a_near_certain_class_keeps_its_small_logarithm(tmp_path):
    model = Model(13)
    scores = model.input(np.array([[0, -30, -31]], np.float32))
    model.output("SoftmaxCrossEntropyLoss", scores, int64([0]))
    model.output("LogSoftmax", model.input(np.array([2, 2, -np.inf], np.float32)))
    halves = np.array([-np.log(2), -np.log(2), -np.inf], np.float32)
    model.check(tmp_path, [np.float32(np.exp(-30) + np.exp(-31)), halves])


def test_scattered_means_do_not_overflow(tmp_path):
    model, expected = Model(29), []
    places = model.input(np.array([0, -3, 1], np.int32))
    for dtype in (np.int8, np.int64, np.uint64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        data, updates = np.array([[high, low, 7], [high, high - 1, low + 1]], dtype)
        model.output("ScatterElements", model.input(data), places, updates, reduction="mean")
        expected.append(np.array([high - 1, low, 7], dtype))
    data = np.array([[3e38, 1e38], [2e38, 0]], np.float32)
    model.output("ScatterND", model.input(data), int64([[0], [0]]), data, reduction="mean")
    expected.append(np.array([[8e38 / 3, 2e38 / 3], [2e38, 0]], np.float32))
    model.check(tmp_path, expected)


def test_packing(tmp_path):
    model = Model(29)
    packings = [{"bits": bits} for bits in (1, 3, 8)]
    packings += [{"radix": r, "group_size": g} for r, g in ((3, 5), (5, 3), (3, 39), (256, 7))]
    for number, packing in enumerate(packings):
        radix = packing.get("radix") or 2 ** packing["bits"]
        codes = np.random.default_rng(number).integers(radix, size=(83, 2), dtype=np.uint8)
        x, count = model.input(codes, ["n", 2]), model.input(int64(83))
        for storage in (TensorProto.UINT8, TensorProto.UINT32):
            words = model.output("Pack", x, axis=0, output_type=storage, **packing)
            model.output("Unpack", words, count, axis=-2, **packing)
    check_with_onnx(model, tmp_path)


BLOCKS = {32: "q4_0 18 q4_1 20 q5_0 22 q5_1 24 q8_0 34 q8_1 36 iq4_nl 18 mxfp4 17"}
BLOCKS |= {64: "q2_0 18 nvfp4 36", 128: "q1_0 18"}
BLOCKS[256] = "q2_k 84 q3_k 110 q4_k 144 q5_k 176 q6_k 210 q8_k 292 iq4_xs 136 tq1_0 54 tq2_0 66"


def test_gguf_formats(tmp_path):
    """Any bytes make a block. Each element is compared, since the scales differ so widely."""
    model = Model(29)
    for elements, listed in BLOCKS.items():
        for name, size in zip(listed.split()[::2], listed.split()[1::2], strict=True):
            blocks = np.random.default_rng(0).integers(256, size=(24, int(size)), dtype=np.uint8)
            blocks[:4, 0] = [0, 1, 127, 255]
            for operand in (model.input(blocks.ravel()), blocks.ravel()):
                shape = [8, 3 * elements]
                model.output("DequantizePacked", operand, format=f"gguf:{name}", shape=shape)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model.proto()).run(None, model.inputs)
    model.check(tmp_path, expected, ["--rtol", 1e-6, "--atol", 0])


def test_a_format_with_a_codebook_is_refused(tmp_path):
    node = 'y = DequantizePacked <format = "gguf:iq1_s", shape = [256]> (x)'
    assert "gguf:q4_k" in refusal(tmp_path, parse(f"g (uint8[50] x) => (y) {{ {node} }}", 29))


@on_both_targets
def test_floats_of_six_bits(tmp_path, target):
    model, expected = Model(28), []
    x = np.linspace(-33, 33, 529, dtype=np.float32)
    for dtype in (ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn):
        every = np.arange(63, dtype=np.uint8).view(dtype)
        model.output("Cast", model.input(every), to=TensorProto.FLOAT)
        model.output("Cast", model.input(x), to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        unpacked = TensorProto(dims=[63], int32_data=range(63))
        unpacked.data_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        model.output("Constant", value=unpacked)
        expected += [every.astype(np.float32), x.astype(dtype), every]
    model.check(tmp_path, expected, ["-t", target])


@on_both_targets
def test_experimental_operators(tmp_path, target):
    model = Model(8)
    x = model.input(normal(2, 3, 6, 7), ["n", 3, "h", "w"])
    model.output("ImageScaler", x, scale=0.25, bias=[1.0, -2.0, 3.0])
    model.output("Affine", x, alpha=2.0, beta=-1.0)
    model.output("Scale", x, scale=3.0)
    model.output("ScaledTanh", x, alpha=2.0, beta=0.5)
    model.output("ParametricSoftplus", x, alpha=2.0, beta=-3.0)
    model.output("ThresholdedRelu", x, alpha=0.5)
    model.output("Crop", x, border=[1, 2, 3, 0])
    model.output("Crop", x, border=[3, 1, 0, 0], scale=[2, 3])
    model.output("DynamicSlice", x, model.input(int64([1, -4])), int64([9, -1]), int64([3, 2]))
    model.output("MeanVarianceNormalization", x)
    model.output("MeanVarianceNormalization", x, across_channels=1, normalize_variance=0)
    model.check(tmp_path, flags=["-t", target])


def test_old_operators_that_onnx_runtime_lacks(tmp_path):
    model = Model(1)
    values = normal(2, 3)
    x = model.input(values)
    model.output("ConstantFill", x, value=1.5, extra_shape=[2])
    model.output("ConstantFill", int64([4]), value=3.0, input_as_shape=1, dtype=TensorProto.INT32)
    model.output("GivenTensorFill", values=[1.0, 2.0], shape=[2, 1])
    model.output("Tile", x, np.float32(2), np.float32(1))
    fills = [np.full((2, 3, 2), 1.5, np.float32), np.full(4, 3, np.int32), np.float32([[1], [2]])]
    model.check(tmp_path, [*fills, np.tile(values, (1, 2))])


def test_the_forms_of_opset_6(tmp_path):
    model = Model(6)
    values, slopes = normal(2, 3, 4), normal(3)
    x, column = model.input(values), slopes[:, None]
    model.output("Add", x, slopes, broadcast=1, axis=1)
    model.output("PRelu", x, slopes)
    model.output("Clip", x, min=-0.5, max=0.25)
    model.output("Pad", x, pads=[0, 0, 1, 0, 0, 0], value=2.0)
    model.output("Slice", x, starts=[1], ends=[3], axes=[2])
    model.output("Dropout", x, is_test=1, ratio=0.5)
    model.output("BatchNormalization", x, slopes, slopes, slopes, slopes**2, is_test=1, epsilon=0.0)
    model.output("Gemm", model.input(values[0]), values[1], slopes, transB=1, broadcast=1)
    model.output("ReduceSum", x, axes=[1], keepdims=0)
    expected = [values + column, np.where(values < 0, values * column, values)]
    expected += [values.clip(-0.5, 0.25), np.insert(values, 0, 2, axis=2), values[..., 1:3], values]
    expected += [(values - column) * np.sign(column) + column, values[0] @ values[1].T + slopes]
    model.check(tmp_path, [*expected, values.sum(1)])
