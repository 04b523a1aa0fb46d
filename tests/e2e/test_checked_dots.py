"""Products of bytes without VNNI, whose 16-bit sums must never overflow, whatever the operands."""

import os
import platform

import numpy as np
import pytest
from narrow_networks import codes
from networks import Network, native_isas
from onnx.reference import ReferenceEvaluator
from support import dnnc, make_model, model_source, write_case

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")

APART = 13  # More rows than a tile has, so that one row's large byte hides no other's.
# On either side of the limits for weights of 127 and of -128, in sums of 8, of 4 and of 2.
LEVELS = (31, 32, 33, 63, 64, 65, 127, 128, 129, 130, 255)


def rows_at_the_limits(depth):
    """Tiles of one level, and then tiles that are safe but for one byte, at each place in turn."""
    parts = [np.full((2 * APART, depth), level, np.uint8) for level in LEVELS]
    for level in 31, 63, 127:
        parts.append(np.full((APART * depth, depth), level, np.uint8))
        parts[-1][APART * np.arange(depth), np.arange(depth)] = 255
    return np.concatenate(parts)


def few_large_weights(depth, columns):
    """Safe for any data, except for one pair or two in a few of the columns."""
    generator = np.random.default_rng([depth, columns])
    weights = generator.integers(-16, 17, (depth, columns)).astype(np.int8)
    for turn in range(8):
        pair = 8 * generator.integers(depth // 8) + 2 * generator.integers(2) + np.arange(2)
        places, size = ([*pair, *pair + 4], 60) if turn % 2 else (pair, 127)
        weights[places, generator.integers(columns)] = generator.choice([size, -size - 1])
    return weights


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    net, inputs = Network(), {}

    def product(operator, data, weights, **attributes):
        inputs[name := f"x{len(inputs)}"] = data
        net.output(operator, name, net.constant(weights), **attributes)

    # Whole chunks; less than a vector; and an odd number of words, which end in part of a chunk.
    for depth, weight in (128, 127), (24, -128), (84, -128):
        product("MatMulInteger", rows_at_the_limits(depth), np.full((depth, 9), weight, np.int8))
    # In each panel, a different one of the long sums has the large weights.
    weights = np.where(np.arange(128)[:, None] // 16 % 4 == np.arange(64) // 16, -128, 1)
    weights[(np.arange(128)[:, None] // 2 + np.arange(64) // 32) % 2 == 0] = 0
    product("MatMulInteger", rows_at_the_limits(128), weights.astype(np.int8))
    product("MatMulInteger", rows_at_the_limits(104), few_large_weights(104, 150))
    product("MatMulInteger", np.full((1, 200), 255, np.uint8), few_large_weights(200, 300))
    product("MatMulInteger", codes(np.uint8, 7, 40), codes(np.int8, 40, 21))
    filters = few_large_weights(6 * 32, 40).T.reshape(40, 3, 2, 32).transpose(0, 3, 1, 2)
    image = np.full((1, 64, 5, 6), 255, np.uint8)
    product("ConvInteger", image, filters, pads=[1, 0, 1, 1], group=2)
    small = codes(np.uint8, 1, 64, 4, 5) // 4
    product("ConvInteger", small, few_large_weights(4 * 64, 24).T.reshape(24, 64, 2, 2))
    model = make_model(net.nodes, inputs, net.outputs, net.weights)
    expected = ReferenceEvaluator(model).run(None, inputs)
    return write_case(tmp_path_factory.mktemp("checked"), model, (inputs, expected))


@pytest.mark.parametrize("isa", native_isas())
def test_sums_are_exact(case, isa, tmp_path):
    plan = dnnc(case / "model.onnx", "--isa", isa, "-o", tmp_path, "--dump", "tile").stdout
    assert plan.count("by checked dots") == plan.count(" contract ") == 9
    assert "v_dot_by_fours(" in model_source(tmp_path)
    assert "v_dot_in_halves(" in model_source(tmp_path)
    dnnc("verify", case, "--isa", isa, env=os.environ | {"CFLAGS": "-O1 -Wall -Wextra -Werror"})


def test_the_check_reads_only_the_data(case):
    flags = {"CC": "clang", "CFLAGS": "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"}
    assert dnnc("verify", case, "--isa", "avx2", env=os.environ | flags).stderr == ""
