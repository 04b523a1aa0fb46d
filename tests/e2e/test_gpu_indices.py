"""GPU kernels of open size compute their indices in 32 bits, wherever that is right."""

import numpy as np
from networks import Network
from support import dnnc

from bench.occupancy.logged_run import PROFILES, build_driver, environment

GPU_SET = ["-t", "opencl", "--device", "Portable", "--schedules", "gpu"]


def test_multipliers_divide_exactly(tmp_path):
    sizes = [(5, 1), (3, 2), (9, 7), (2, 65536), (2, 65537), (65535, 3), (0, 4), (4, 0)]
    net = Network(*({"n": n, "m": m} for n, m in sizes))
    net.output("Transpose", net.input("n", 3, "m"), perm=[2, 1, 0])
    case = net.write(tmp_path)
    assert (
        "_div_by("
        in dnnc(case / "model.onnx", *GPU_SET[:2], "--dump", "merge", "-o", tmp_path / "out").stdout
    )
    dnnc("verify", case, *GPU_SET)


def test_an_index_that_outgrows_the_tensors_keeps_64_bits(tmp_path):
    net = Network({"n": 3}, {"n": 70_000})
    x = net.input("n")
    length = net.node("Squeeze", net.node("Shape", x))
    places = net.node("Range", net.constant(np.int64(0)), length, net.constant(np.int64(1)))
    squares = net.node("Mul", places, places)
    net.output("Gather", x, net.node("Div", squares, length))
    dnnc("verify", net.write(tmp_path), *GPU_SET)


def test_a_tensor_beyond_32_bits_is_refused_with_the_cause(tmp_path):
    net = Network({"n": 2}, {"n": 3})
    outer = net.node("MatMul", net.input("n", 2), net.input(2, "n"))
    net.output("MatMul", net.weight(2, 2), net.node("MatMul", net.input(2, "n"), outer))
    command = ["bench", net.write(tmp_path) / "model.onnx", "-t", "opencl", "--runs", 1]
    env = environment(build_driver(tmp_path), [PROFILES["card"]], tmp_path / "log")
    np.save(tmp_path / "rows.npy", np.zeros((50_000, 2), np.float32))
    np.save(tmp_path / "columns.npy", np.zeros((2, 50_000), np.float32))
    for name, file in ("x0", "rows"), ("x1", "columns"), ("x2", "columns"):
        command += ["-i", f"{name}={tmp_path / file}.npy"]
    assert "too large for the 32-bit indices" in dnnc(*command, env=env, status=1).stderr
