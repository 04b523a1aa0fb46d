"""Padding, tiling and reordering, with symbolic extents and with amounts that come at run time."""

from pathlib import Path

import numpy as np
from many_nodes import Model
from support import normal


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def test_padding(tmp_path: Path) -> None:
    model = Model(21)
    x = model.input(normal(2, 5, 4), ["n", "h", 4])
    for mode in ("constant", "reflect", "edge", "wrap"):
        model.output("Pad", x, ints(0, 2, 1, 1, 3, 3), mode=mode)
        model.output("Pad", x, ints(0, -1, 2, 0, 2, -1), mode=mode)
        model.output(
            "Pad", x, model.input(ints(1, 2, 3, -1)), "", model.input(ints(-1, 1)), mode=mode
        )
    model.output("Pad", x, ints(0, 1, -2, 0, 0, 5), np.array(-np.inf, np.float32))
    model.output("CenterCropPad", x, ints(2, 7), axes=[1, -1])
    model.output("CenterCropPad", x, model.input(ints(5, 8, 1)))
    model.check(tmp_path)


def test_a_border_may_be_wider_than_its_axis(tmp_path: Path) -> None:
    model = Model(21)
    values = np.arange(3, dtype=np.float32).reshape(1, 3)
    x = model.input(values)
    for mode in ("reflect", "wrap"):
        model.output("Pad", x, ints(2, 7, 1, 8), mode=mode)
    amounts = ((2, 1), (7, 8))
    model.check(tmp_path, [np.pad(values, amounts, "reflect"), np.pad(values, amounts, "wrap")])


def test_reordering(tmp_path: Path) -> None:
    model = Model(21)
    x = model.input(normal(2, 8, 4, 6), ["n", 8, "h", "w"])
    model.output("Tile", x, ints(2, 1, 3, 1))
    model.output("Tile", x, model.input(ints(1, 2, 1, 2)))
    model.output("Tile", x, ints(1, 0, 1, 2))
    model.output("Trilu", x, np.array(-1), upper=0)
    model.output("Trilu", x, model.input(np.array(2)))
    model.output("DepthToSpace", x, blocksize=2, mode="DCR")
    model.output("DepthToSpace", x, blocksize=2, mode="CRD")
    model.output("SpaceToDepth", x, blocksize=2)
    model.output("ReverseSequence", x, model.input(ints(3, 8)), batch_axis=0, time_axis=1)
    indices = model.input(ints(0, -1, 4, 9, -9, 2).reshape(2, 3), ["n", 3])
    model.output("OneHot", indices, np.array(5), np.array([-1, 3], np.float32), axis=1)
    model.output("EyeLike", indices, k=1, dtype=1)
    model.check(tmp_path)
