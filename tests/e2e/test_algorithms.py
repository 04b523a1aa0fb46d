"""Layers that are computed by another algorithm than the direct sum."""

import os
import re

import numpy as np
import pytest
from networks import Network
from onnx.helper import make_node
from support import check, dnnc, make_model, normal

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
        layer(net, ("n", 32, 110, 111), 40, [3, 3]),  # its tiles lie position by position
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


@pytest.mark.parametrize("sizes", [SIZES[:1], SIZES], ids=["pinned", "open"])
def test_small_groups_share_vectors(sizes, tmp_path):
    net = Network(*sizes)
    image = ("n", 40, "h", "w")
    hidden = net.node("Relu", layer(net, image, 40, [3, 3], group=10, pads=[1] * 4))
    residual = net.node("Add", net.conv(hidden, 40, 8, 3, 3, group=5, pads=[1] * 4), hidden)
    net.outputs += [
        net.conv(residual, 24, 40, 1, 1),
        layer(net, ("n", 14, "h", "w"), 14, [3, 3], group=7, strides=[2, 2], pads=[1, 0, 0, 1]),
        layer(net, ("n", 10, "long"), 15, [5], group=5, dilations=[2], pads=[4, 1]),
        layer(net, ("n", 8, 3, "h", "w"), 8, [3, 3, 3], group=2, pads=[1] * 6),
    ]
    case = net.write(tmp_path)
    assert dump(case, "algorithms", "--isa", "avx2").count("= reduce +") == 5
    dnnc("verify", case, env=QUICK_BUILD)
    dnnc("verify", case, "-t", "opencl", "--schedules", "gpu")


def test_depthwise_layers_with_several_outputs_for_each_input(tmp_path):
    net = Network(*SIZES)
    net.outputs += [
        layer(net, ("n", 19, "h", "w"), 57, [3, 3], group=19, pads=[1] * 4),
        layer(net, ("n", 2, "long"), 40, [9], group=2, strides=[2]),
    ]
    dnnc("verify", net.write(tmp_path), env=QUICK_BUILD)


def hidden_rows(net, *rows, width):
    return net.node("Relu", net.node("MatMul", net.input(*rows, 8), net.weight(8, width)))


def count_strassen(case, *flags):
    return len(
        re.findall(
            r"float32\[\w+, 7, \d+, \d+\] = contract",
            dump(case, "algorithms", "--isa", "avx2", *flags),
        )
    )


def test_strassen_with_odd_rows_and_ragged_halves(tmp_path):
    net = Network({"n": 1}, {"n": 2})
    tokens = hidden_rows(net, "n", 131, width=778)
    product = net.node("Add", net.node("MatMul", tokens, net.weight(778, 778)), tokens)
    net.output("Softmax", product)
    image = net.node("Relu", layer(net, ("n", 8, 13, 11), 768, [1, 1]))
    wide = net.node("Relu", net.conv(image, 770, 768, 1, 1))
    net.outputs += [wide, net.conv(wide, 770, 1, 3, 3, group=770)]
    case = net.write(tmp_path)
    assert count_strassen(case) == 2
    assert count_strassen(case, "--no-winograd") == 0
    dnnc("verify", case, env=QUICK_BUILD)


def test_strassen_leaves_alone_what_it_would_spoil(tmp_path):
    net = Network({"open": 128}, {"open": 1})
    even = normal(768, 768)
    scales = np.where(np.arange(768) == 5, 1e-4, 1).astype(np.float32)
    for data, weights in [
        (net.input(1, 128, 768), even),  # the caller's rows may differ much in size
        (hidden_rows(net, 128, width=768), even),  # these are examples
        (hidden_rows(net, 1, "open", width=768), even),
        (hidden_rows(net, 1, 128, width=768), even * scales),
        (hidden_rows(net, 1, 128, width=768), even * scales[:, None]),
        (hidden_rows(net, 1, 128, width=768), even),  # the only one that may
    ]:
        net.output("Relu", net.node("MatMul", data, net.constant(weights)))
    assert count_strassen(net.write(tmp_path)) == 1


def test_attention_has_no_subnormal_weights(tmp_path):
    net = Network()
    scores = net.input(2, 9, 20)
    net.output("MatMul", net.node("Softmax", scores), net.input(2, 20, 5))
    net.output("Log", net.node("Softmax", net.input(3, 20)))  # this one needs its tiny results
    masked = normal(2, 9, 20) + np.where(normal(2, 9, 20, seed=1) > 0, -100, 0).astype(np.float32)
    sharp = np.linspace(-80, 0, 60, dtype=np.float32).reshape(20, 3).T.copy()
    check(tmp_path, net.model(), {"x0": masked, "x1": normal(2, 20, 5), "x2": sharp})
    assert dump(net.write(tmp_path / "dumped"), "powers").count("< -64") == 1


def test_quantised_attention_has_no_subnormal_weights(tmp_path):
    net = Network()
    mixed = net.node("MatMul", net.node("Softmax", net.input(2, 9, 20)), net.input(2, 20, 5))
    net.nodes.append(make_node("DynamicQuantizeLinear", [mixed], ["codes", "scale", "zero"]))
    net.outputs.append("codes")
    net.output("Sqrt", "scale")  # as a normalisation after the next layer does
    assert dump(net.write(tmp_path), "powers").count("< -64") == 1


def test_windows_inside_and_at_the_edges_of_an_open_image(tmp_path):
    net = Network(*SIZES)
    image = net.node("Relu", layer(net, ("n", 3, "h", "w"), 19, [1, 1]))
    net.outputs += [
        net.conv(image, 19, 1, 3, 11, group=19, pads=[1, 5, 1, 5]),
        net.conv(image, 19, 1, 3, 5, group=19, pads=[1, 4, 0, 1], strides=[1, 2], dilations=[1, 2]),
    ]
    net.output("MaxPool", image, kernel_shape=[3, 3], pads=[1] * 4)
    dnnc("verify", net.write(tmp_path), env=QUICK_BUILD)


def test_a_dense_block_copies_once_for_each_layer(tmp_path):
    net = Network(*SIZES)
    parts = [layer(net, ("n", 3, "h", "w"), 5, [1, 1])]
    for _ in range(4):
        joined = net.node("Relu", net.node("Concat", *parts, axis=1))
        parts.append(net.conv(joined, 5, 5 * len(parts), 1, 1))
    net.output("Neg", net.node("Concat", *parts, axis=1))
    net.output("Neg", net.node("Concat", *parts, axis=2))  # along another axis, so it takes all 5
    case = net.write(tmp_path)
    assert dump(case, "concats").count("] in t") == 4 * 2 + 5
    dnnc("verify", case, env=QUICK_BUILD)


def test_deep_layers_on_signals_keep_their_errors_small(tmp_path):
    """A vocoder magnifies those errors."""
    inputs, weights = {"x": normal(1, 192, 280)}, {"w": normal(96, 192, 5) / 31}
    model = make_model([make_node("Conv", ["x", "w"], ["y"])], inputs, ["y"], weights)
    windows = np.lib.stride_tricks.sliding_window_view(inputs["x"].astype(np.float64), 5, axis=2)
    exact = np.einsum("ncpk,ock->nop", windows, weights["w"]).astype(np.float32)
    check(tmp_path, model, (inputs, [exact]), flags=["--rtol", "0", "--atol", "2e-5"])
