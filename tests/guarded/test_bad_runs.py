"""Each way in which a run can fail gives a status, and the next run is as good as the first."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from support import normal, reference
from text_models import int64, parse

from guarded import (
    ERROR_CAPACITY,
    ERROR_POOL,
    ERROR_SHAPE,
    ERROR_VALUE,
    QUICK,
    QUICK_POCL,
    SANITIZERS,
    FaultError,
    Program,
    Request,
    bits_of,
    wild_values,
)

MODEL = parse(
    """
    fragile (
        float[n, 3] x, int64[2] rows, int32[2, 3] cells, int64[1, 2] points, int64[1, 1] targets,
        int32[3] divisors, int64[3] moduli, uint8 byte, int64[2] shape, int64[1] k, int64 count
    ) => (
        float[] picked, float[] taken, float[] found, float[] scattered, int32[] quotients,
        int64[] rests, uint8[] bytes, float[] reshaped, float[] best, int64[] last
    ) <int32[3] numbers = {-2147483648, 7, -7}, int64[3] longs = {9, -9, 8}, uint8 full = {255},
       float[1, 3] row = {1, 2, 3}, int64 zero = {0}, int64 one = {1}> {
        product = MatMul(x, matrix)
        picked = Gather(product, rows)
        taken = GatherElements(x, cells)
        found = GatherND(x, points)
        scattered = ScatterND(x, targets, row)
        quotients = Div(numbers, divisors)
        rests = Mod(longs, moduli)
        bytes = Div(full, byte)
        reshaped = Reshape(x, shape)
        best, places = TopK(x, k)
        range = Range(zero, count, one)
        sums = CumSum(range, zero)
        last = ReduceMax(sums)
    }
    """,
    weights={"matrix": normal(3, 40)},
)
GOOD = {
    "x": normal(4, 3),
    "rows": int64([3, -4]),
    "cells": np.array([[0, 3, -1], [2, 1, -4]], np.int32),
    "points": int64([[3, 2]]),
    "targets": int64([[1]]),
    "divisors": np.array([3, -2, 2], np.int32),
    "moduli": int64([4, 4, -3]),
    "byte": np.array(2, np.uint8),
    "shape": int64([2, 6]),
    "k": int64([2]),
    "count": int64(10),
}
LOWEST, HIGHEST = -(2**63), 2**63 - 1
BAD = [
    ("rows", [4, 0], ERROR_VALUE, "index is out of range"),
    ("rows", [0, -5], ERROR_VALUE, "index is out of range"),
    ("rows", [2**32, 0], ERROR_VALUE, "index is out of range"),
    ("rows", [LOWEST, HIGHEST], ERROR_VALUE, "index is out of range"),
    ("cells", [[0, 0, 0], [0, 0, 4]], ERROR_VALUE, "index is out of range"),
    ("points", [[0, 3]], ERROR_VALUE, "index is out of range"),
    ("targets", [[4]], ERROR_VALUE, "index is out of range"),
    ("divisors", [1, 1, 0], ERROR_VALUE, "divided by zero"),
    ("moduli", [0, 1, 1], ERROR_VALUE, "divided by zero"),
    ("byte", 0, ERROR_VALUE, "divided by zero"),
    ("shape", [2, 7], ERROR_VALUE, "Reshape"),
    ("shape", [HIGHEST, HIGHEST], ERROR_VALUE, "Reshape"),
    ("k", [4], ERROR_VALUE, "TopK"),
    ("k", [-1], ERROR_VALUE, "TopK"),
    ("k", [3], ERROR_CAPACITY, "'best'"),
    ("count", 10**6, ERROR_POOL, "pool"),
    ("count", HIGHEST, ERROR_VALUE, "Range"),
    ("x", normal(9, 3), ERROR_SHAPE, "'n'"),
    ("x", normal(4, 2), ERROR_SHAPE, "'x'"),
]


@pytest.fixture(scope="module")
def good():
    return Request(list(GOOD.values()), reference(MODEL, GOOD))


@pytest.fixture(scope="module", params=["cpu", "opencl"])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    onnx.save(MODEL, folder / "fragile.onnx")
    flags = ["-t", request.param, "--dim", "n=1..8"]
    compiler = SANITIZERS if request.param == "cpu" else QUICK
    return Program(folder / "bundle", QUICK_POCL).build(folder / "fragile.onnx", flags, compiler)


def changed(good, name, value):
    return replace(good, inputs=list((GOOD | {name: np.array(value, GOOD[name].dtype)}).values()))


@pytest.mark.parametrize("schedules", ["cpu", "gpu"])
def test_a_bad_run_gives_a_status_and_harms_nothing(program, good, schedules):
    program = replace(program, environment=QUICK_POCL | {"DNNC_SCHEDULES": schedules})
    requests = [r for name, value, *_ in BAD for r in (changed(good, name, value), good)]
    first, *results = program.run([good, *requests], pool_bytes=1 << 16)
    for actual, expected in zip(first.outputs, good.outputs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    for (name, _, status, cause), bad, after in zip(BAD, results[::2], results[1::2], strict=True):
        assert (bad.status, cause in bad.message) == (status, True), (name, bad.message)
        assert bits_of([after]) == bits_of([first])


def test_the_one_quotient_that_overflows_wraps(program, good):
    (result,) = program.run([changed(good, "divisors", [-1, -1, -1])])
    assert result.outputs[4].tolist() == [-(2**31), -7, 7]


def test_a_damaged_weights_file_is_refused(program, good):
    path = program.folder / "model.weights"
    whole = path.read_bytes()
    damaged = {
        b"": "not a weights file",
        whole[:63]: "not a weights file",
        whole[:64]: "truncated",
        whole[:-1]: "truncated",
        whole[:8] + b"\x63" + whole[9:]: "format version 99",
        whole[:16] + bytes([whole[16] ^ 1]) + whole[17:]: "another model",
        whole[:24] + b"\xff" * 8 + whole[32:]: "another model",
    }
    try:
        for contents, cause in damaged.items():
            path.write_bytes(contents)
            with pytest.raises(FaultError, match=f"exit status 1\n.*{cause}"):
                program.run([good])
    finally:
        path.write_bytes(whole)


def test_operators_that_compute_addresses_survive_wild_values():
    names = "gridsample|roialign|nonmaxsuppression|maxunpool|onehot|slice|constant_pad|resize"
    cases = list(wild_values.cases(f"^test_({names})", most=1))
    assert len(cases) > 7
    for case in cases:
        wild_values.check(case)
