"""Corners of the passes and schedules, each of which once gave a wrong answer or a crash."""

import os

from networks import Network
from onnx import TensorProto
from support import dnnc

# NEON's kernels are plain C on any processor, so AddressSanitizer sees their partial vectors too.
SANITIZED = os.environ | {"CFLAGS": "-O0 -fsanitize=address"}


def verify(net, folder):
    dnnc("verify", net.write(folder), "--isa", "neon", "--threads", 1, env=SANITIZED)


def padded(net, x, *pads):
    return net.node("Pad", x, net.constant(pads))


def test_a_task_that_lies_wholly_in_padding_skips_an_earlier_window(tmp_path):
    net = Network(*({"n": n} for n in (4, 131)))
    pooled = net.node("MaxPool", net.input(1, 1, "n", 2003), kernel_shape=[2, 2])
    net.output("Neg", padded(net, pooled, 0, 0, 0, 0, 0, 0, 7, 0))
    verify(net, tmp_path)


def test_a_task_that_lies_wholly_in_padding_skips_an_earlier_map(tmp_path):
    net = Network()
    shared = net.node("Neg", net.input(1_000_001))
    net.output("Add", padded(net, shared, 0, 100_000), padded(net, shared, 1, 99_999))
    verify(net, tmp_path)


def test_a_size_from_data_is_unbounded_beside_many_open_sizes(tmp_path):
    net = Network(dict.fromkeys("abcde", 2), dict.fromkeys("abcde", 3))
    count = net.node("Ceil", net.node("Sigmoid", net.input(1)))
    count = net.node("Cast", count, to=TensorProto.INT64)
    repeated = net.node("Expand", net.input(*"abcde", 1), count)
    net.output("Softmax", repeated, axis=0)
    verify(net, tmp_path)
