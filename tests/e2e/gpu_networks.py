"""Networks that reach every GPU schedule, and are small enough for an interpreter."""

import re

import numpy as np
from networks import Network

# No extent is a multiple of a vector or a tile. The last are smaller than either.
RAGGED = (
    {"batch": 2, "height": 5, "width": 7, "tokens": 21},
    {"batch": 1, "height": 3, "width": 2, "tokens": 3},
)


def convolutions(net: Network) -> None:
    x = net.input("batch", 6, "height", "width")
    y = net.node("Relu", net.conv(x, 12, 6, 3, 3, pads=[1, 1, 1, 1]))
    y = net.conv(y, 12, 1, 3, 3, group=12, pads=[1, 1, 1, 1])
    net.outputs += [net.conv(y, 19, 12, 1, 1), net.conv(x, 9, 2, 3, 2, group=3, strides=[2, 1])]
    net.outputs.append(net.conv(x, 7, 6, 3, 2, strides=[3, 2]))  # No windows overlap: no Winograd.
    net.output("MaxPool", y, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)
    net.output("GlobalAveragePool", y)
    net.output("MaxPool", x, kernel_shape=[2, 2], pads=[1, 0, 0, 1])
    # A row of known width is what lets a work-item take several places of it.
    z = net.node("Transpose", net.input(1, "height", 18, 132), perm=[0, 3, 1, 2])
    z = net.conv(z, 132, 1, 1, 3, group=132, pads=[0, 1, 0, 1])
    net.output("Transpose", z, perm=[0, 2, 3, 1])


def products(net: Network) -> None:
    x = net.input(1, "height", 45)
    net.output("Gelu", net.node("MatMul", x, net.weight(45, 21)))
    net.output("MatMul", x, net.input(45, "width"))
    net.output("MatMul", net.input(3, 301), net.weight(301, 10))
    net.output("MatMul", net.input(1, 301), net.weight(301, 23))
    net.output("Gemm", net.input(1, 301), net.input(5, 301), transB=1)
    net.output("Gemm", net.input("width", 13), net.input("width", "height"), transA=1, alpha=0.5)
    whole = net.node("Cast", x, to=6)
    net.output("MatMul", whole, net.constant(np.arange(45 * 6, dtype=np.int32).reshape(45, 6)))


def rows(net: Network) -> None:
    x = net.input("batch", "height", "width")
    net.output("Softmax", x)
    net.output("LogSoftmax", x, axis=1)
    net.output("ReduceMax", x, net.constant([0, 2]))
    net.output("CumSum", x, net.constant(1))
    net.output("ReduceSum", net.input(3, 1031), net.constant([1]))
    net.output("ReduceMean", net.input(301, 7), net.constant([0]))


def norm(net: Network) -> None:
    net.output("LayerNormalization", net.input("height", 77), net.weight(77), net.weight(77))


def wide_softmax(net: Network) -> None:
    net.output("Softmax", net.input("height", 260))


def attention(net: Network) -> None:
    queries, keys, values = (net.input("batch", 1, "tokens", 10) for _ in range(3))
    scores = net.node("MatMul", queries, net.node("Transpose", keys, perm=[0, 1, 3, 2]))
    masked = net.node("Add", scores, net.input("batch", 1, 1, "tokens"))
    net.output("MatMul", net.node("Softmax", masked), values)


def decoding(net: Network) -> None:
    """One row over many keys, of which the first blocks are masked."""
    scores = net.node("MatMul", net.input("batch", 1, 6), net.input("batch", 6, 333))
    mask = net.constant(np.where(np.arange(333) < 140, -np.inf, 0).astype(np.float32))
    weights = net.node("Softmax", net.node("Add", scores, mask))
    net.output("MatMul", weights, net.input("batch", 333, 19))


def stored_scores(net: Network) -> None:
    """Like attention, but without a Softmax."""
    scores = net.node("MatMul", net.input("batch", "tokens", 10), net.input("batch", 10, "tokens"))
    net.output("MatMul", net.node("Relu", scores), net.input("batch", "tokens", 10))


def deep_products(net: Network) -> None:
    net.output("Relu", net.node("MatMul", net.input(2, 2051), net.weight(2051, 6)))


def gpu_networks() -> dict[str, Network]:
    """Each with static sizes, and most with symbolic ones, for which the tiles are larger."""
    networks: dict[str, Network] = {}
    for add_to in convolutions, products, rows, norm, wide_softmax, attention:
        for kind, sizes in ("static", RAGGED[:1]), ("symbolic", RAGGED):
            add_to(networks.setdefault(f"{add_to.__name__}-{kind}", Network(*sizes)))
    for add_to in decoding, stored_scores, deep_products:
        add_to(networks.setdefault(f"{add_to.__name__}-static", Network(RAGGED[0])))
    return networks


def gpu_kernels(source: str, name: str = "gpu") -> list[str]:
    """The text of each kernel of one of a bundle's sets, from its name on, then of its stages."""
    kernels = re.search(rf"KERNEL_SET == \d // {name}\n(.*?)\n#elif KERNEL_SET", source, re.DOTALL)
    assert kernels
    parts = [text.partition("__kernel void ") for text in kernels[1].split("\n// ---- ")[1:]]
    return [kernel + stages for stages, _, kernel in parts]
