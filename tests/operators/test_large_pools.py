"""Pools with large windows, which are taken one axis at a time."""

from pathlib import Path

import numpy as np
import pytest
from many_nodes import Model
from numpy.lib.stride_tricks import sliding_window_view
from support import normal


def test_geometries(tmp_path: Path) -> None:
    model = Model(19)
    x = model.input(normal(2, 3, 30, 37), ["n", 3, "height", 37])
    same = {"kernel_shape": [5, 5], "pads": [2, 2, 2, 2]}
    uneven = {"kernel_shape": [9, 8], "pads": [1, 4, 3, 0], "strides": [2, 2], "ceil_mode": 1}
    dilated = {"kernel_shape": [5, 7], "pads": [0, 3, 4, 1], "dilations": [2, 3]}
    model.output("MaxPool", x, count=2, **uneven)
    model.output("MaxPool", x, **dilated)
    model.output("MaxPool", model.input((normal(1, 2, 12, 19) * 30 - 60).astype(np.int8)), **same)
    model.output("AveragePool", x, **uneven)
    model.output("AveragePool", x, count_include_pad=1, **dilated)
    halves = model.input(np.round(normal(1, 2, 12, 19)).astype(np.float16))
    model.output("MaxPool", halves, count=2, **same)
    model.output("AveragePool", halves, **same)
    volume = model.input(normal(1, 2, 9, 10, 11))
    model.output("AveragePool", volume, kernel_shape=[3, 5, 6], auto_pad="SAME_LOWER")
    model.check(tmp_path)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_nan_and_infinities_stay_in_their_windows(tmp_path: Path, target: str) -> None:
    x = normal(1, 2, 24, 24)
    x[0, 0, 3, 4], x[0, 0, 20, 20], x[0, 1, :9, :9] = np.nan, np.inf, -np.inf
    model = Model(19)
    name = model.input(x)
    model.output("MaxPool", name, kernel_shape=[7, 7])
    model.output("AveragePool", name, kernel_shape=[7, 7])
    windows = sliding_window_view(x, (7, 7), (2, 3))
    model.check(tmp_path, [windows.max((4, 5)), windows.mean((4, 5))], ["-t", target])


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_work_grows_with_the_side_of_a_window(tmp_path: Path, operator: str) -> None:
    model = Model(19)
    x = normal(1, 8, 128, 128)
    model.output(operator, model.input(x), kernel_shape=[31, 31], pads=[15] * 4)
    assert model.flops(tmp_path) < 8 * 31 * x.size
