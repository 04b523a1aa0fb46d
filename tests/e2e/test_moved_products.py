"""Products that move past the linear steps around them, to where they have less to do."""

import numpy as np
import pytest
from networks import Network
from support import dnnc
from test_algorithms import QUICK_BUILD, dump

SIZES = ({"n": 1, "h": 6, "w": 5}, {"n": 2, "h": 2, "w": 3})


def hidden(net, channels, *places):
    return net.node("Relu", net.conv(net.input("n", 3, *places), channels, 3, 1, 1))


def resized(net, x, factor, mode):
    scales = net.constant(np.array([1, 1, factor, factor], np.float32))
    return net.node("Resize", x, "", scales, mode=mode)


def products(case):
    """The shape of each product's result, and its depth."""
    lines = [line for line in dump(case, "fold").splitlines() if "= contract" in line]
    found = [
        (line.split("[")[1].split("]")[0], line.split("over [")[1].split("]")[0]) for line in lines
    ]
    return [(shape, depth.split(",")[0]) for shape, depth in found if not depth.startswith("3,")]


@pytest.mark.parametrize("sizes", [SIZES[:1], SIZES], ids=["pinned", "open"])
def test_products_move_before_upsampling(sizes, tmp_path):
    net = Network(*sizes)
    x = hidden(net, 16, "h", "w")
    last = net.node("Transpose", x, perm=[0, 2, 3, 1])
    wide = net.node("Add", net.node("MatMul", last, net.weight(16, 200)), net.weight(200))
    parts = [
        resized(net, net.node("Transpose", wide, perm=[0, 3, 1, 2]), 4, "linear"),
        resized(net, hidden(net, 170, "h", "w"), 4, "nearest"),
        net.node("Relu", resized(net, x, 4, "cubic")),
    ]
    net.outputs.append(net.conv(net.node("Concat", *parts, axis=1), 21, 386, 1, 1))
    case = net.write(tmp_path)
    small, large = ("1, 21, 6, 5", "1, 21, 24, 20")
    expected = [("1, 6, 5, 21", "16"), (small, "170"), (large, "16")]
    assert len(sizes) > 1 or products(case) == expected
    assert [depth for _, depth in products(case)] == ["16", "170", "16"]
    dnnc("verify", case, env=QUICK_BUILD)


def test_a_product_moves_past_an_average(tmp_path):
    net = Network({"n": 2})
    product = net.node("Conv", hidden(net, 20, 8, 6), net.weight(9, 20, 1, 1))
    net.output("AveragePool", product, kernel_shape=[2, 2], strides=[2, 2])
    case = net.write(tmp_path)
    assert products(case) == [("2, 9, 4, 3", "20")]
    dnnc("verify", case, env=QUICK_BUILD)


def test_products_stay_where_they_must(tmp_path):
    net = Network({"n": 1})
    ones = net.constant(np.ones((8, 64, 1, 1), np.float32))
    counts = net.node("Conv", resized(net, hidden(net, 64, 4, 4), 2, "linear"), ones)
    net.output("Sqrt", counts)  # it counts on exact zeros
    upsampled = [resized(net, hidden(net, 64, 4, 4), 2, "linear") for _ in range(2)]
    net.outputs.append(upsampled[0])
    for data in [
        upsampled[0],  # it is needed anyway
        net.node("Mul", upsampled[1], net.input(1, 64, 1, 1)),
        resized(net, net.input(1, 64, 4, 4), 2, "linear"),  # the caller's numbers may be infinite
    ]:
        net.outputs.append(net.conv(data, 8, 64, 1, 1))
    assert products(net.write(tmp_path)) == [("1, 8, 8, 8", "64")] * 4
