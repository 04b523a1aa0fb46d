"""Winograd's inner product, which dnnc chooses when it runs on a Zen or Zen 2 core."""

import os
import platform

import numpy as np
import pytest
from narrow_networks import codes
from networks import Network, native_isas
from onnx.reference import ReferenceEvaluator
from support import DNNC, make_model, run, write_case

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or "avx2" not in native_isas(), reason="needs AVX2"
)


def dnnc_on_zen(*arguments, **options):
    """Only the compiler is emulated. What it builds runs on this processor."""
    return run("qemu-x86_64", "-cpu", "EPYC", DNNC, *arguments, "--no-validate", **options)


@pytest.mark.full
def test_sums_are_exact(tmp_path):
    net, inputs = Network(), {}

    def product(operator, data, zero, weights, **attributes):
        inputs[name := f"x{len(inputs)}"] = data
        net.output(operator, name, *map(net.constant, (weights, np.uint8(zero))), **attributes)

    # The extremes, whose crossed products wrap int32 although the true sums do not.
    extremes = np.repeat(np.array([[0], [255], [0], [255], [1]], np.uint8), 32000, axis=1)
    product("MatMulInteger", extremes, 255, np.full((32000, 9), -128, np.int8))
    # Whole vectors of words, a part of one besides, and several sets of weights.
    product("MatMulInteger", codes(np.uint8, 13, 64), 128, codes(np.int8, 64, 40))
    product("MatMulInteger", codes(np.uint8, 6, 56), 200, codes(np.uint8, 56, 17))
    product("MatMulInteger", codes(np.uint8, 3, 5, 48), 99, codes(np.int8, 3, 48, 24))
    image, filters = codes(np.uint8, 1, 144, 5, 6), codes(np.int8, 40, 72, 3, 2)
    product("ConvInteger", image, 120, filters, pads=[1, 0, 1, 1], group=2)
    crossed = len(inputs)
    # Too few rows; and halves that would end in a single pair.
    product("MatMulInteger", codes(np.uint8, 1, 64), 128, codes(np.int8, 64, 40))
    product("MatMulInteger", codes(np.uint8, 8, 68), 128, codes(np.int8, 68, 16))
    model = make_model(net.nodes, inputs, net.outputs, net.weights)
    case = write_case(tmp_path, model, (inputs, ReferenceEvaluator(model).run(None, inputs)))
    strict = os.environ | {"CFLAGS": "-O1 -Wall -Wextra -Werror"}
    plan = dnnc_on_zen("verify", case, "--dump", "tile", env=strict).stdout
    assert plan.count("by crossed pairs") == crossed
