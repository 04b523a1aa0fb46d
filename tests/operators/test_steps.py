"""Scans, sorts, compaction, suppression and scatters, at sizes that are cut into many tasks. Each
model is built once with open sizes, and run from empty inputs up."""

import os

import numpy as np
import pytest
from guarded import QUICK, QUICK_POCL
from onnx import helper
from support import dnnc, make_model, normal, write_case

BUILDS = {
    "cpu": [],
    "gpu": ["-t", "opencl", "--schedules", "gpu"],
}
node = helper.make_node


@pytest.fixture(params=BUILDS)
def verify(request, tmp_path):
    def check(nodes, data_sets, weights=None, shapes=None, flags=()):
        used = {name for it in nodes for name in it.input}
        outputs = [name for it in nodes for name in it.output if name not in used]
        first = data_sets[0][0] if isinstance(data_sets[0], tuple) else data_sets[0]
        model = make_model(nodes, first, outputs, weights, shapes=shapes)
        case = write_case(tmp_path, model, *data_sets)
        env = os.environ | QUICK_POCL | {"CC": QUICK[0], "CFLAGS": " ".join(QUICK[1:])}
        dnnc("verify", case, *BUILDS[request.param], *flags, env=env)

    return check


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def test_scans(verify):
    def data_set(rows, length, axis):
        x, counts = normal(rows, length) + 0.7, integers(-(2**40), 2**40, length, rows)
        backwards = np.cumsum(x[:, ::-1], 1, np.float64)[:, ::-1] - x
        sums = np.cumsum(x, 1, np.float64), backwards, np.cumsum(x.T, 0, np.float64)
        inputs = {"x": x, "counts": counts, "axis": np.array(axis)}
        return inputs, [*(y.astype(np.float32) for y in sums), np.cumsum(counts, axis)]

    nodes = [
        node("CumSum", ["x", "one"], ["along"]),
        node("CumSum", ["x", "one"], ["back"], exclusive=1, reverse=1),
        node("Transpose", ["x"], ["turned"]),
        node("CumSum", ["turned", "zero"], ["down"]),
        node("CumSum", ["counts", "axis"], ["chosen"]),
    ]
    sizes = [(1, 140_001, 0), (3, 70_000, -2), (5, 333, 1), (2, 0, 1), (0, 4, 0)]
    weights = {"zero": np.array(0), "one": np.array(1)}
    verify(nodes, [data_set(*it) for it in sizes], weights, {"x": "mn", "counts": "nm"})


def test_reductions_to_one_value(verify):
    def data_set(rows):
        x, longs = normal(rows, 7).round(1) + 0.7, integers(-(2**40), 2**40, rows)
        expected = [np.float32(x.sum(dtype=np.float64)), longs.sum(), x[:, 0].argmax()]
        return {"x": x, "longs": longs, "column": x[:, 0]}, expected

    nodes = [
        node("ReduceSum", ["x"], ["sum"], keepdims=0),
        node("ReduceSum", ["longs"], ["total"], keepdims=0),
        node("ArgMax", ["column"], ["first"], keepdims=0),
    ]
    shapes = {"x": ["n", 7], "longs": "n", "column": "n"}
    verify(nodes, [data_set(rows) for rows in (200_003, 33, 1)], shapes=shapes)


def awkward(dtype, *shape):
    """Values with many ties, and with the ends of the type's range."""
    if np.issubdtype(dtype, np.floating):
        x = normal(*shape).round(2).astype(dtype)
        rare = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        x = integers(0, 1000, *shape, dtype=dtype)
        rare = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    for place, value in zip(integers(0, max(x.size, 1), min(x.size, 12)), rare * 6, strict=False):
        x.flat[place] = value
    return x


def top(x, k, axis, largest):
    """NaN is the largest, and ties keep their order."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return [np.take_along_axis(x, order, axis), order]


def test_top_k(verify):
    def data_set(rows, length, k):
        x, longs = awkward(np.float32, rows, length), awkward(np.int64, length, rows)
        inputs = {"x": x, "longs": longs, "k": np.array([k])}
        return inputs, [*top(x, k, 1, True), *top(longs, k, 0, False)]

    nodes = [
        node("TopK", ["x", "k"], ["best", "places"]),
        node("TopK", ["longs", "k"], ["least", "rows"], axis=0, largest=0),
    ]
    sizes = [(1, 100_003, 30), (2, 5_001, 5_001), (3, 2_500, 1_100), (4, 17, 1), (2, 40, 0)]
    sizes += [(3, 33, 17), (2, 0, 0), (0, 20, 3), (1, 1, 1)]
    verify(nodes, [data_set(*it) for it in sizes], shapes={"x": "mn", "longs": "nm"})


def test_pinned_top_k_of_other_types(verify):
    cases = [(np.float16, 300, 20), (np.float64, 700, 700), (np.uint32, 100, 3)]
    cases += [(np.uint64, 200, 9), (np.int8, 9, 9)]
    nodes, inputs, weights, expected = [], {}, {}, []
    for i, (dtype, length, k) in enumerate(cases):
        inputs[f"x{i}"], weights[f"k{i}"] = awkward(dtype, 2, length), np.array([k])
        nodes.append(node("TopK", [f"x{i}", f"k{i}"], [f"y{i}", f"at{i}"], largest=i % 2))
        expected += top(inputs[f"x{i}"], k, 1, i % 2)
    verify(nodes, [(inputs, expected)], weights)


def test_compaction(verify):
    def data_set(rows, share):
        x = integers(0, 40, rows, 3) * (np.random.default_rng(rows).random((rows, 3)) < share)
        wanted = x[:, 0] > 0
        sets = np.unique(x, True, True, True, axis=0) if rows else [x, *[x[:, 0]] * 3]
        values, firsts, inverse, counts = sets
        expected = [np.array(np.nonzero(x)), x[wanted], values, firsts, inverse.ravel(), counts]
        return {"x": x, "wanted": wanted}, expected

    nodes = [
        node("NonZero", ["x"], ["places"]),
        node("Compress", ["x", "wanted"], ["chosen"], axis=0),
        node("Unique", ["x"], ["values", "firsts", "inverse", "counts"], axis=0),
    ]
    data_sets = [data_set(*it) for it in [(20_001, 0.5), (3_000, 0.001), (64, 1), (70, 0), (0, 1)]]
    verify(nodes, data_sets, shapes={"x": ["n", 3], "wanted": ["n"]})


def test_suppression(verify):
    def data_set(count, limit, threshold):
        corners = np.random.default_rng(count).random((2, count, 2), np.float32)
        boxes = np.concatenate([corners, corners + 0.1 + 0.02 * normal(2, count, 2)], 2)
        settings = {"limit": np.array([limit]), "least": np.array([threshold], np.float32)}
        return {"boxes": boxes, "scores": normal(2, 3, count).round(1)} | settings

    inputs = ["boxes", "scores", "limit", "overlap", "least"]
    sizes = [(1_500, 2**40, -9), (1_500, 70, 0), (700, 900, 1.5), (512, 600, -9), (9, 2, 9)]
    sizes += [(0, 5, 0), (20, 0, 0)]
    verify(
        [node("NonMaxSuppression", inputs, ["chosen"])],
        [data_set(*it) for it in sizes],
        {"overlap": np.array([0.3], np.float32)},
        {"boxes": [2, "n", 4], "scores": [2, 3, "n"]},
    )


def test_scatters_take_duplicates_in_order(verify):
    def data_set(count, size):
        # Most updates share one target, and the others a few each.
        places = integers(-size, size, count, 1) * (integers(0, 3, 1, count).T == 0)
        data = {"table": normal(size, 5), "places": places, "rows": normal(count, 5)}
        data |= {"cells": integers(-size, size, count, 5), "pairs": integers(-5, 5, count, 2)}
        return data | {"longs": integers(-9, 9, size, 5), "odd": integers(0, 5, count) * 2 + 1}

    nodes = [
        node("ScatterND", ["table", "places", "rows"], ["added"], reduction="add"),
        node("ScatterElements", ["table", "cells", "rows"], ["most"], reduction="max"),
        node("ScatterElements", ["table", "cells", "rows"], ["last"]),
        node("ScatterND", ["longs", "pairs", "odd"], ["products"], reduction="mul"),
    ]
    shapes = {name: ["size", 5] for name in ("table", "longs")} | {"odd": ["n"]}
    shapes |= {"places": ["n", 1], "rows": ["n", 5], "cells": ["n", 5], "pairs": ["n", 2]}
    sizes = [(20_000, 900), (300, 5), (1, 7), (0, 5)]
    data_sets = []
    for inputs in (data_set(*it) for it in sizes):
        added, most, last = (inputs["table"].astype(np.float64) for _ in range(3))
        products, cells = inputs["longs"].copy(), (inputs["cells"], np.arange(5))
        np.add.at(added, inputs["places"][:, 0], inputs["rows"])
        np.maximum.at(most, cells, inputs["rows"])
        for targets, row in zip(inputs["cells"], inputs["rows"], strict=True):
            last[targets, np.arange(5)] = row
        np.multiply.at(products, tuple(inputs["pairs"].T), inputs["odd"])
        data_sets.append((inputs, [*np.float32([added, most, last]), products]))
    verify(nodes, data_sets, shapes=shapes)


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=" ".join)
def test_a_long_sum_into_one_element_does_not_drift(verify, flags):
    count = 200_000
    updates = np.full(count, 0.1, np.float32)
    updates[[7, 100]] = np.inf, np.nan
    places = np.zeros(count, np.int64)
    places[[7, 8, 100, 101]] = 1, 1, 2, 2
    inputs = {"x": np.ones(3, np.float32), "places": places, "updates": updates}
    inputs |= {"half": np.ones(3, np.float16), "halves": updates.astype(np.float16)}
    nodes = [
        node("ScatterElements", ["x", "places", "updates"], ["y"], reduction="add"),
        node("ScatterElements", ["half", "places", "halves"], ["z"], reduction="add"),
    ]
    totals = [
        np.array([1 + (count - 4) * float(kind(0.1)), np.inf, np.nan], kind)
        for kind in (np.float32, np.float16)
    ]
    verify(nodes, [(inputs, totals)], flags=flags)
