"""Layers that are computed by another algorithm than the direct sum."""

import os

import numpy as np
import pytest
from networks import Network
from support import check, dnnc, normal

QUICK_BUILD = os.environ | {"CFLAGS": "-O0"}
SIZES = ({"n": 1, "long": 301, "h": 23, "w": 29}, {"n": 2, "long": 70, "h": 5, "w": 8})


def dump(case, stage, *flags):
    return dnnc(case / "model.onnx", "-o", case / "out", "--dump", stage, *flags).stdout


def layer(net, shape, outputs, kernel, group=1, **attributes):
    x = net.input(*shape)
    return net.conv(x, outputs, shape[1] // group, *kernel, group=group, **attributes)


@pytest.mark.parametrize("sizes", [SIZES[:1], SIZES], ids=["pinned", "open"])
def test_winograd_of_every_kind(sizes, tmp_path):
    net = Network(*sizes)
    transposed = layer(net, ("n", 40, "h", "w"), 40, [3, 3], pads=[1, 0, 2, 1])
    net.output("Transpose", transposed, perm=[0, 3, 2, 1])
    net.outputs += [
        layer(net, ("n", 64, "long"), 50, [7], pads=[9, 9], dilations=[3]),
        layer(net, ("n", 48, "long"), 50, [23], pads=[11, 0]),
        layer(net, ("n", 256, "long"), 128, [3], strides=[2]),
        layer(net, ("n", 32, "long"), 96, [15], strides=[4], pads=[2, 3]),
        layer(net, ("n", 64, "h", "w"), 48, [1, 7], strides=[2, 1], pads=[0, 3, 0, 3]),
        layer(net, ("n", 96, "h", "w"), 96, [3, 3], group=2, pads=[2] * 4, dilations=[2, 1]),
        layer(net, ("n", 32, 5, "h", "w"), 40, [3, 3, 3], strides=[2, 1, 1], pads=[1] * 6),
        layer(net, ("n", 32, 3, "h", "w"), 40, [3, 3, 3]),
    ]
    case = net.write(tmp_path)
    # The bias has left each contraction for its last transform.
    assert dump(case, "algorithms", "--isa", "avx2").count("then total  //") == len(net.outputs)
    dnnc("verify", case, env=QUICK_BUILD)


def test_a_spectrum_of_silence_stays_zero(tmp_path):
    net = Network()
    spectrum = net.node("Conv", net.input(1, 1, 16000), net.weight(258, 1, 256), strides=[64])
    power = net.node("Add", net.node("Mul", spectrum, spectrum), net.constant(np.float32(1e-20)))
    net.output("Log", power)
    sound = np.zeros((1, 1, 16000), np.float32)
    sound[..., ::1000] = 100 * normal(16)
    check(tmp_path, net.model(), {"x0": sound})
