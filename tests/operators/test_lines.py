"""Maps and windows whose vectors cannot simply be loaded: divided, reflected, strided or across."""

import numpy as np
import pytest
from many_nodes import Model
from onnx import TensorProto
from support import check, normal

# Rows that are shorter than a vector, that end in a partial one, and that fill theirs.
SIZES = [(18, 38), (2, 4), (6, 32)]
BUILDS = {
    "pinned": ["--dim", "h=18", "--dim", "w=38"],
    "open": [],
    "avx2": ["--isa", "avx2"],
    "opencl": ["-t", "opencl", "--schedules", "cpu"],
}


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O1")
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")


def ints(*values):
    return np.array(values, np.int64)


def movements(height, width):
    model = Model(21)
    x = model.input(normal(1, 36, height, width), [1, 36, "h", "w"])
    colours = model.input(normal(height, width, 3), ["h", "w", 3])
    codes = model.input((40 * normal(height, width, 3)).astype(np.int8), ["h", "w", 3])
    model.output("Neg", model.output("Transpose", x, perm=[0, 2, 3, 1]))
    model.output("Transpose", x, perm=[0, 1, 3, 2])
    model.output("Transpose", codes, perm=[2, 0, 1])
    model.output("Transpose", codes, perm=[2, 1, 0])
    model.output("Sub", colours, normal(3))
    model.output("Tile", x, ints(1, 1, 1, 3))
    model.output("Slice", x, ints(-2), ints(-99), ints(3), ints(-1))
    for size in (2, 3):
        model.output("DepthToSpace", x, blocksize=size)
    doubled = model.output("Resize", x, "", np.float32([1, 1, 1, 4]))
    model.output("Slice", doubled, ints(1), ints(-2), ints(3))
    for mode in ("reflect", "edge", "wrap"):
        model.output("Pad", x, ints(0, 0, 1, 3, 0, 0, 0, 2), mode=mode)
    for stride in (2, 3, 4, 6):
        window = {"kernel_shape": [2, 5], "strides": [1, stride], "pads": [1, 2, 0, 3]}
        model.output("MaxPool", x, **window)
    return model


@pytest.mark.parametrize("build", BUILDS)
def test_movements(tmp_path, build):
    sizes = SIZES[:1] if build == "pinned" else SIZES
    data_sets = [movements(*size).inputs for size in sizes]
    check(tmp_path, movements(*SIZES[0]).proto(), *data_sets, flags=BUILDS[build])


@pytest.mark.parametrize("build", ["open", "opencl"])
def test_sampling_along_channels(tmp_path, build):
    model = Model(21)
    x = model.input(normal(1, 20, 18, 38), [1, 20, "h", "w"])
    grid = model.input(normal(1, 17, 19, 2))
    for border in ("zeros", "reflection"):
        model.output("GridSample", x, grid, padding_mode=border)
    model.output("Resize", x, "", np.float32([1, 1, 1.5, 2.5]), mode="linear")
    offsets = model.input(normal(1, 16, 17, 37))
    model.output("DeformConv", x, normal(9, 20, 2, 2), offsets, offset_group=2)
    model.check(tmp_path, flags=BUILDS[build])


@pytest.mark.parametrize("flags", [[], ["--isa", "sse2"], ["-t", "opencl"]])
def test_masks_integers_and_casts(tmp_path, flags):
    edges = [0.9, -0.9, 255.5, -129, 2**31, -(2**31), 2**32 + 512, -3e9, 2.0**54 + 2**31, 1e30]
    reals = np.resize(np.float32(edges), 301)
    a = np.resize(np.int32([7, -7, 0, 2**31 - 1, -(2**31) + 1, 12, -13]), 301)
    b = np.resize(np.int32([2, -2, 3, -1, 1, 2**31 - 1]), 301)
    p, q = normal(301) > 0, normal(301, seed=1) > 0
    model = Model(21)
    x, left, right, first, second = (model.input(it, ["n"]) for it in (reals, a, b, p, q))
    wrapped = np.array([int(it) % 2**32 if it < 1e20 else 0 for it in reals], np.uint32)
    position = model.input(np.array(2**63 - 1))
    steps = model.output("Range", np.array(0), model.input(np.array(301)), np.array(1))
    expected = [np.arange(301)]
    for operator, operands, attributes, result in (
        ("Cast", [x], {"to": TensorProto.INT32}, wrapped.astype(np.int32)),
        ("Cast", [x], {"to": TensorProto.INT8}, wrapped.astype(np.int8)),
        ("Div", [left, right], {}, np.trunc(a / b).astype(np.int32)),
        ("Mod", [left, right], {}, a % b),
        ("BitwiseNot", [left], {}, ~a),
        ("Or", [first, second], {}, p | q),
        ("Equal", [first, second], {}, p == q),
        ("Less", [left, right], {}, a < b),
        ("Where", [first, left, right], {}, np.where(p, a, b)),
        ("Less", [steps, position], {}, np.ones(301, bool)),
        ("Equal", [steps, np.array(37)], {}, np.arange(301) == 37),
        ("ArgMin", [left], {"select_last_index": 1}, ints(298)),
    ):
        model.output(operator, *operands, **attributes)
        expected.append(result)
    model.check(tmp_path, expected, flags)


@pytest.mark.parametrize("flags", [[], ["--isa", "sse2"], ["-t", "opencl", "--schedules", "cpu"]])
def test_wide_numbers_remainders_and_tables(tmp_path, flags):
    a, b = normal(13, 21).astype(np.float64), normal(21, 19, seed=1).astype(np.float64)
    edges = [0, -0.0, 0.1, -0.3, 1, 3, 2.9999998, -6, np.nan]
    tops, bottoms = (np.float32(it).ravel() for it in np.meshgrid(edges, edges))
    whole = np.arange(-150, 151) * 3**35
    codes = np.arange(-128, 128).astype(np.int8)
    model = Model(21)
    left, numbers = model.input(a, ["m", 21]), model.input(whole, ["n"])
    model.output("MatMul", left, b)
    model.output("Gemm", left, left, transA=1)
    model.output("Mod", model.input(tops), model.input(bottoms), fmod=1)
    model.output("Less", model.output("Add", numbers, numbers), np.array(7))
    reals = model.output("DequantizeLinear", model.input(codes), np.float32(0.05), np.int8(3))
    model.output("QuantizeLinear", model.output("Tanh", reals), np.float32(0.01), np.int8(-5))
    model.outputs[-3:-1] = []
    with np.errstate(invalid="ignore"):
        expected = [a @ b, a.T @ a, np.fmod(tops, bottoms), 2 * whole, 2 * whole < 7]
    expected.append((np.rint(100 * np.tanh(0.05 * (codes - 3.0))) - 5).astype(np.int8))
    model.check(tmp_path, expected, flags)


@pytest.mark.parametrize("flags", [[], ["-t", "opencl", "--schedules", "gpu"]])
def test_regions_of_uneven_sizes(tmp_path, flags):
    model = Model(21)
    x = model.input(normal(2, 24, 18, 38))
    corners = np.float32(
        [[0, 0, 37, 17], [3, 4, 5, 6], [9, 9, 9, 9], [-4, 2, 50, 7], [7, 1, 20, 30]]
    )
    batches = ints(0, 1, 1, 0, 1)
    regions, owners = model.input(corners, ["n", 4]), model.input(batches, ["n"])
    model.output("RoiAlign", x, regions, owners, output_height=5, output_width=6)
    boxes = model.input(np.column_stack([batches, corners]).astype(np.float32), ["n", 5])
    model.output("MaxRoiPool", x, boxes, pooled_shape=[4, 7])
    model.check(tmp_path, flags=flags)
