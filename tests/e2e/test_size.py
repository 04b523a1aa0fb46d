"""What a deployed ResNet-50 weighs and needs, besides its weights."""

import re

import numpy as np
import onnx
from networks import Network
from support import dnnc, run


def resnet50():
    """The layers of ResNet-50. Their code does not depend on the weights, which are all alike."""
    net = Network()

    def weight(*shape):
        return net.constant(np.full(shape, 0.001, np.float32))

    def conv(x, outputs, inputs, side, stride=1):
        window = {"strides": [stride] * 2, "pads": [side // 2] * 4}
        return net.node("Conv", x, weight(outputs, inputs, side, side), weight(outputs), **window)

    x = net.node("Relu", conv(net.input(1, 3, 224, 224), 64, 3, 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for width, depth in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(depth):
            stride = 2 if width > 64 and block == 0 else 1
            y = net.node("Relu", conv(x, width, channels, 1))
            y = conv(net.node("Relu", conv(y, width, width, 3, stride)), 4 * width, width, 1)
            shortcut = x if block else conv(x, 4 * width, channels, 1, stride)
            x = net.node("Relu", net.node("Add", y, shortcut))
            channels = 4 * width
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    net.output("Gemm", x, weight(1000, channels), weight(1000), transB=1)
    return net.model()


def test_a_resnet50_program_is_small_and_needs_only_the_c_library(tmp_path):
    onnx.save(resnet50(), tmp_path / "net.onnx")
    dnnc("net.onnx", "-o", ".", cwd=tmp_path)
    run("make", "LDFLAGS=-s", cwd=tmp_path)
    assert "output 0: [1, 1000]" in run("./net_example", cwd=tmp_path).stdout
    assert (tmp_path / "net_example").stat().st_size <= 400_000
    needed = re.findall(r"NEEDED +(\w+)", run("objdump", "-p", tmp_path / "net_example").stdout)
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libpthread", "ld"}
