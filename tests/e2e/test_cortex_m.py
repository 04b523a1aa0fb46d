"""--isa cortex-m: the dual multiply, and quantised layers that compute with no floats."""

import os
import re

import numpy as np
import onnx
import pytest
from narrow_networks import codes, write_integer_case
from networks import CASES, Network
from onnx.reference import ReferenceEvaluator
from support import DNNC, dnnc, make_model, run
from test_freestanding import ON_CORTEX_M

from bench.commands.microcontroller import measure


class Quantized(Network):
    """Each layer is a float operator between dequantisations and a quantisation."""

    def __init__(self):
        super().__init__()
        self.steps = {}

    def given(self, scale, zero):
        self.steps["x"] = (self.constant(np.float32(scale)), self.constant(zero))
        return "x"

    def real(self, x):
        return self.node("DequantizeLinear", x, *self.steps[x]) if x in self.steps else x

    def code(self, x, scale, zero):
        steps = (self.constant(np.float32(scale)), self.constant(zero))
        self.steps[name := self.output("QuantizeLinear", x, *steps)] = steps
        return name

    def apply(self, operator, *inputs, **attributes):
        return self.node(operator, *map(self.real, inputs), **attributes)

    def convolve(self, x, *shape, **attributes):
        scales = np.linspace(0.4, 1, shape[0], dtype=np.float32) / (127 * np.prod(shape[1:]) ** 0.5)
        weights = [self.constant(codes(np.int8, *shape)), self.constant(scales.astype(np.float32))]
        filters = self.node("DequantizeLinear", *weights, axis=0)
        return self.apply("Conv", x, filters, self.weight(shape[0]), **attributes)

    def built(self, x):
        return make_model(self.nodes, {"x": x}, self.outputs, self.weights, opset=21)


def every_layer(shape=(1, 5, 9, 11)):
    net, window = Quantized(), {"kernel_shape": [3, 3], "pads": [1] * 4}
    x = net.given(0.0213, np.int8(-9))
    bounds = [net.constant(np.float32(it)) for it in (0, 1.5)]
    a = net.code(net.node("Relu", net.convolve(x, 7, 5, 3, 3, pads=[1] * 4)), 0.0171, np.int8(-128))
    b = net.code(net.node("LeakyRelu", net.convolve(x, 7, 5, 1, 1)), 0.0233, np.uint8(31))
    depthwise = net.convolve(x, 5, 1, 3, 3, group=5, pads=[1] * 4, strides=[2, 1])
    net.code(net.node("Clip", depthwise, *bounds), 0.0119, np.int8(-100))
    net.code(net.apply("Add", a, b), 0.0409, np.int8(-70))
    net.code(net.apply("Mul", x, x), 0.0377, np.uint8(0))
    net.code(net.apply("Concat", a, x, axis=1), 0.0291, np.int8(-20))
    net.code(net.apply("MaxPool", x, **window), 0.0213, np.int8(-9))
    net.code(net.apply("AveragePool", x, **window), 0.0151, np.int8(3))
    net.code(net.apply("GlobalAveragePool", x), 0.0057, np.int8(3))
    for activation in "Sigmoid", "HardSwish", "Tanh":
        net.code(net.apply(activation, x), 0.0111, np.int8(-30))
    gate = net.code(net.apply("Sigmoid", b), 1 / 255, np.uint8(0))
    net.code(net.apply("Mul", b, gate), 0.0197, np.int8(-90))
    image = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    return net.built(image), {"x": image}


def outputs_of(model, inputs, folder, **options):
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", inputs["x"])
    dnnc(
        "run",
        "model.onnx",
        "--isa",
        "cortex-m",
        "-i",
        "x=x.npy",
        "--save",
        "out",
        cwd=folder,
        **options,
    )
    return [np.load(folder / "out" / f"output_{i}.npy") for i in range(len(model.graph.output))]


@pytest.mark.parametrize("tools", [{}, pytest.param(ON_CORTEX_M, marks=pytest.mark.full)])
def test_codes_are_those_of_float_arithmetic(tools, tmp_path):
    model, inputs = every_layer()
    found = outputs_of(model, inputs, tmp_path, env=os.environ | tools)
    for ours, theirs in zip(found, ReferenceEvaluator(model).run(None, inputs), strict=True):
        wrong = ours.astype(int) - theirs
        assert abs(wrong).max() <= 1 and np.count_nonzero(wrong) <= wrong.size / 200


def test_ties_go_to_even_where_scales_are_powers_of_two(tmp_path):
    net = Quantized()
    x = net.given(0.25, np.int8(3))
    net.code(net.apply("AveragePool", x, kernel_shape=[2, 2]), 0.25, np.int8(1))
    net.code(net.real(x), 0.5, np.uint8(77))
    inputs = {"x": np.random.default_rng(0).integers(-128, 128, (1, 3, 8, 8), np.int8)}
    model = net.built(inputs["x"])
    expected = ReferenceEvaluator(model).run(None, inputs)
    for ours, theirs in zip(outputs_of(model, inputs, tmp_path), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_tiny_factors_keep_their_digits(tmp_path):
    net = Quantized()
    x, step = net.given(1e-10, np.int16(3)), 2.8713e-8
    net.code(net.apply("Mul", x, x), 1.3e-12, np.uint8(0))
    net.code(net.apply("LeakyRelu", x, alpha=0.3), step, np.int8(5))
    gains = net.constant(np.float32([[-0.7], [0], [1.1]]))
    scaled = net.node("Add", net.apply("Mul", x, gains), net.constant(np.float32(4e-7)))
    net.code(net.node("LeakyRelu", scaled, alpha=0.3), step, np.int8(5))
    is_above = net.apply("Greater", x, net.constant(np.float32(0)))
    net.code(net.apply("Where", is_above, x, net.constant(np.float32(1e-6))), step, np.int8(5))
    inputs = {"x": np.random.default_rng(0).integers(-30000, 30000, (3, 40), np.int16)}
    inputs["x"][:, :3] = 2, 3, 4
    model = net.built(inputs["x"])
    expected = ReferenceEvaluator(model).run(None, inputs)
    for ours, theirs in zip(outputs_of(model, inputs, tmp_path), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.full
@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m4"])
def test_no_soft_float_routine_is_needed(core, tmp_path):
    onnx.save(every_layer()[0], tmp_path / "model.onnx")
    dnnc("model.onnx", "--isa", "cortex-m", "-o", ".", cwd=tmp_path)
    flags = f"-mcpu={core} -mfloat-abi=soft -Os -Wall -Wextra -Werror -c model.c"
    run("arm-none-eabi-gcc", *flags.split(), cwd=tmp_path)
    needed = set(run("arm-none-eabi-nm", "-uj", "model.o", cwd=tmp_path).stdout.split())
    assert needed and not [
        it for it in needed if re.match(r"__aeabi_(c?[fd]|u?[il]2[fd])|\w+f$", it)
    ]
    listing = run("arm-none-eabi-objdump", "-d", "model.o", cwd=tmp_path).stdout
    assert ("smlad" in listing) == (core == "cortex-m4")


@pytest.mark.full
def test_sums_of_integers_are_exact(tmp_path):
    case = write_integer_case(tmp_path)
    dnnc("verify", case, "--isa", "cortex-m", env=os.environ | ON_CORTEX_M, timeout=300)


def test_an_exported_network_with_floats_at_its_ends():
    dnnc("verify", CASES / "exports" / "cnn_qdq_torchscript", "--isa", "cortex-m")


@pytest.mark.full
def test_the_benchmark_accounts_for_a_whole_run():
    found = measure(DNNC, "ds_cnn", ["--isa", "cortex-m"], 0)
    # The dual multiply alone takes half an instruction for each product.
    for kind, products in found["multiply_adds"].items():
        assert products / 2 < found["instructions"][kind]
    assert found["instructions"]["soft_float"] < found["instructions"]["dense"] / 100
