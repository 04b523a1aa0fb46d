"""Trains a model in the current folder, whole and split, and compares the two."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from numpy.typing import ArrayLike, NDArray
from onnx import numpy_helper

TRAIN = ["train", "model.onnx", "-i", "x=x.npy", "--labels", "y.npy"]


def write(model: onnx.ModelProto, inputs: ArrayLike, labels: ArrayLike) -> None:
    onnx.save(model, "model.onnx")
    np.save("x.npy", inputs)
    np.save("y.npy", labels)


def weights_of(path: str) -> dict[str, NDArray[np.float32]]:
    tensors = onnx.load(Path(path)).graph.initializer
    return {it.name: numpy_helper.to_array(it) for it in tensors if it.dims and it.data_type == 1}


def assert_same_training(path: str) -> None:
    before, whole, parts = map(weights_of, ("model.onnx", "whole.onnx", path))
    for name, start in before.items():
        change = abs(whole[name] - start).max()
        assert change > 1e-3, name
        assert_allclose(parts[name], whole[name], atol=1e-3 * change, rtol=0, err_msg=name)


def assert_same_last_loss(whole: str, parts: str) -> None:
    last_losses = [float(it.split("validation loss ")[-1].split(",")[0]) for it in (whole, parts)]
    assert last_losses[1] == pytest.approx(last_losses[0], rel=1e-3)
