"""Split training follows the weights of the whole model."""

import json

import numpy as np
import onnx
import pytest
from mpi_jobs import dnnc_job
from support import dnnc, normal
from text_models import parse

from bench.workloads.stacked_lstm import stacked_lstm

from .comparison import TRAIN, assert_same_last_loss, assert_same_training, write

pytestmark = pytest.mark.usefixtures("in_own_folder")

# With statistics, dropout, and a table that the first part and the last both read.
NETWORK = parse(
    """
    network (int64[n, 8] x) => (float[n, 50] y) <float ratio = {0.25}, bool trains = {1}> {
        a = Gather(table, x)
        b = Conv <pads = [1, 1]> (a, filters)
        c, next_mean, next_variance = BatchNormalization <training_mode = 1>
            (b, scale, shift, mean, variance)
        d = Relu(c)
        e = Flatten(d)
        f = MatMul(e, wide)
        g = Dropout(f, ratio, trains)
        h = MatMul(g, narrow)
        i = Tanh(h)
        y = Gemm <transB = 1> (i, table)
    }""",
    weights={
        "table": normal(50, 16),
        "filters": normal(16, 8, 3) / 5,
        "scale": np.ones(16, np.float32),
        "shift": np.zeros(16, np.float32),
        "mean": np.zeros(16, np.float32),
        "variance": np.ones(16, np.float32),
        "wide": normal(256, 64) / 16,
        "narrow": normal(64, 16) / 8,
    },
)


def test_gradients_flow_back_through_a_loop_in_two_processes():
    write(
        stacked_lstm(layers=2, units=64, steps=10), normal(12, 10, 64), normal(12, 10, 64, seed=1)
    )
    flags = ["--loss", "mse", "--optimizer", "sgd", "--lr", 5, "--momentum", 0.9, "--clip", 0.01]
    flags += ["--batch", 4, "--epochs", 2]
    dnnc(*TRAIN, *flags, "-o", "whole.onnx")
    dnnc_job(*TRAIN, *flags, "--split", 2, "-o", "parts.onnx")
    assert_same_training("parts.onnx")


def test_a_loop_that_trains_sends_one_tensor_each_way_in_a_trip():
    onnx.save(stacked_lstm(layers=4, units=128, steps=40), "model.onnx")
    report = json.loads(dnnc("inspect", "model.onnx", "--loss=mse", "--split=2", "--json").stdout)
    assert report["parts"][1]["first_node"] == "MatMul 'from_below2'"
    # Besides those, only the labels cross, and the states for a weight's gradient.
    assert [it["tensors"] for it in report["crossings"]] == [42, 40]


def test_micro_batches_flow_through_three_parts_and_a_checkpoint_suits_any_split():
    tokens = np.random.default_rng(0).integers(0, 50, (50, 8))
    write(NETWORK, tokens, tokens[:, 0])
    flags = ["--loss", "cross-entropy", "--optimizer", "sgd", "--lr", 0.1, "--momentum", 0.5]
    flags += ["--batch", 37, "--micro-batch", 2, "--validate", 0.1]
    whole = dnnc(*TRAIN, *flags, "--epochs", 2, "-o", "whole.onnx").stdout
    flags += ["--checkpoint", "run", "-o", "parts.onnx"]
    dnnc(*TRAIN, *flags, "--epochs", 1, "--split", "cpu,cpu,cpu")
    parts = dnnc(*TRAIN, *flags, "--epochs", 2, "--split", "cpu,opencl").stdout
    assert "resuming after step 2" in parts
    assert_same_training("parts.onnx")
    assert_same_last_loss(whole, parts)


def test_split_does_not_go_with_data_parallel_training():
    flags = ["--loss", "mse", "-o", "out.onnx", "--split", 2, "--processes", 2]
    write(NETWORK, np.zeros((4, 8), np.int64), normal(4, 50))
    assert "cannot go with --processes" in dnnc(*TRAIN, *flags, status=2).stderr
