"""The architectures of the benchmark zoo, with BatchNorm folded in and seeded weights.

The zoo itself is exported from frameworks, and weighs far more than a kit may. Each function here
takes the size of the batch.
"""

from __future__ import annotations

from functools import partial
from typing import Callable, Sequence

from . import workloads
from .graph import Graph

BRANCH_GAIN = 0.4  # Of what a residual block adds.


class Cnn(Graph):
    """Follows the latest value and its channels, so that layers can be listed in order."""

    def __init__(self, batch: int, side: int = 224) -> None:
        super().__init__()
        self.x, self.channels = self.input("image", [batch, 3, side, side]), 3

    def activated(self, x: str, activation: str) -> str:
        if activation == "Relu6":
            return self("Clip", x, self.number(0), self.number(6))
        if activation == "Silu":
            return self("Mul", x, self("Sigmoid", x))
        return self(activation, x) if activation else x

    def layer(
        self,
        channels: int,
        size: int = 1,
        stride: int = 1,
        groups: int = 1,
        then: str = "Relu",
        gain: float = 1,
    ) -> str:
        """Gains keep values from vanishing, which would hide the errors of earlier layers."""
        x = self.conv(
            self.x, (self.channels, channels), size, stride, groups, gain * (2 if then else 1)
        )
        self.x, self.channels = self.activated(x, then), channels
        return self.x

    def depthwise(self, size: int = 3, stride: int = 1, then: str = "") -> str:
        return self.layer(self.channels, size, stride, self.channels, then)

    def pool(self, size: int = 3, stride: int = 2, pad: int = 1, op: str = "MaxPool") -> str:
        self.x = self(op, self.x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[pad] * 4)
        return self.x

    def join(self, *parts: tuple[str, int]) -> None:
        self.x = self("Concat", *(x for x, _ in parts), axis=1)
        self.channels = sum(channels for _, channels in parts)

    def shuffle(self, groups: int, side: int) -> None:
        x = self.reshape(self.x, 0, groups, -1, side, side)
        self.x = self.reshape(self("Transpose", x, perm=[0, 2, 1, 3, 4]), 0, -1, side, side)

    @property
    def here(self) -> tuple[str, int]:
        return self.x, self.channels

    def back_to(self, place: tuple[str, int]) -> Cnn:
        self.x, self.channels = place
        return self

    def classify(self, *hidden: int, places: int = 0) -> Graph:
        """Pools the image, unless its `places` are given."""
        x = self("Flatten", self.x if places else self("GlobalAveragePool", self.x))
        depth = self.channels * (places or 1)
        for width in hidden:
            x, depth = self("Relu", self.dense(x, depth, width, gain=2)), width
        self.outputs.append(self.dense(x, depth, 1000))
        return self


def alexnet(batch: int) -> Graph:
    g = Cnn(batch)
    for layers in [(64, 11, 4)], [(192, 5)], [(384, 3), (256, 3), (256, 3)]:
        for layer in layers:
            g.layer(*layer)
        g.pool(pad=0)
    return g.classify(4096, 4096, places=36)


def vgg16(batch: int) -> Graph:
    g = Cnn(batch)
    for channels, count in (64, 2), (128, 2), (256, 3), (512, 3), (512, 3):
        for _ in range(count):
            g.layer(channels, 3)
        g.pool(2, pad=0)
    return g.classify(4096, 4096, places=49)


INCEPTIONS = (
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
)


def googlenet(batch: int) -> Graph:
    g = Cnn(batch)
    g.layer(64, 7, 2)
    g.pool()
    g.layer(64)
    g.layer(192, 3)
    for blocks in INCEPTIONS:
        g.pool()
        for direct, narrow, wide, narrower, small, pooled in blocks:
            start = g.here
            parts = [(g.layer(direct), direct)]
            for first, second in (narrow, wide), (narrower, small):
                g.back_to(start).layer(first)
                parts.append((g.layer(second, 3), second))
            g.back_to(start).pool(stride=1)
            g.join(*parts, (g.layer(pooled), pooled))
    return g.classify()


def resnet(
    counts: Sequence[int], widening: int, batch: int, width: int = 64, side: int = 224
) -> Graph:
    g = Cnn(batch, side)
    g.layer(width, 7, 2)
    g.pool()
    for level, count in enumerate(counts):
        for block in range(count):
            start, inner, stride = g.here, width << level, 2 if level and not block else 1
            if widening > 1:
                g.layer(inner)
            g.layer(inner, 3, stride)
            branch = g.layer(inner * widening, 1 if widening > 1 else 3, then="", gain=BRANCH_GAIN)
            if g.back_to(start).channels != inner * widening:
                g.layer(inner * widening, 1, stride, then="")
            g.x = g("Relu", g("Add", branch, g.x))
    return g.classify()


def squeezenet(batch: int) -> Graph:
    g = Cnn(batch)
    g.layer(64, 3, 2)
    for widths in (16, 16), (32, 32), (48, 48, 64, 64):
        g.pool(pad=0)
        for width in widths:
            squeezed = g.layer(width), width
            g.join(*((g.back_to(squeezed).layer(4 * width, size), 4 * width) for size in (1, 3)))
    g.output("Flatten", g("GlobalAveragePool", g.layer(1000)))
    return g


def mobilenet_v1(batch: int) -> Graph:
    g = Cnn(batch)
    g.layer(32, 3, 2, then="Relu6")
    for channels in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        g.depthwise(3, 2 if channels > max(g.channels, 64) else 1, "Relu6")
        g.layer(channels, then="Relu6")
    return g.classify()


def inverted_residuals(
    levels: Sequence[tuple[int, int, int, int]], then: str, excites: bool, batch: int
) -> Graph:
    """Each level has its channels, blocks, stride and window."""
    g = Cnn(batch)
    g.layer(32, 3, 2, then=then)
    for level, (channels, count, stride, size) in enumerate(levels):
        for block in range(count):
            start, narrow = g.here
            if level:
                g.layer(6 * narrow, then=then)
            wide = g.depthwise(size, 1 if block else stride, then), g.channels
            if excites:
                g.x = g("GlobalAveragePool", g.x)
                g.layer(narrow // 4, then=then)
                g.x = g("Mul", wide[0], g.layer(wide[1], then="Sigmoid"))
            gain = (BRANCH_GAIN if block else 1) * (4 if excites else 1)
            g.layer(channels, then="", gain=gain)
            g.x = g("Add", g.x, start) if block else g.x
    g.layer(1280, then=then)
    return g.classify()


MOBILENET_V2 = [(16, 1, 1, 3), (24, 2, 2, 3), (32, 3, 2, 3), (64, 4, 2, 3), (96, 3, 1, 3)]
MOBILENET_V2 += [(160, 3, 2, 3), (320, 1, 1, 3)]
EFFICIENTNET_B0 = [(16, 1, 1, 3), (24, 2, 2, 3), (40, 2, 2, 5), (80, 3, 2, 3), (112, 3, 1, 5)]
EFFICIENTNET_B0 += [(192, 4, 2, 5), (320, 1, 1, 3)]


def shufflenet_v1(batch: int, groups: int = 3) -> Graph:
    g = Cnn(batch)
    g.layer(24, 3, 2)
    g.pool()
    for channels, count, side in (240, 4, 28), (480, 8, 14), (960, 4, 7):
        for block in range(count):
            start = g.here
            g.layer(channels // 4, groups=groups if start[1] > 24 else 1)
            g.shuffle(groups, side if block else 2 * side)
            g.depthwise(stride=1 if block else 2)
            g.layer(
                channels if block else channels - start[1], groups=groups, then="", gain=BRANCH_GAIN
            )
            if block:
                g.x = g("Add", g.x, start[0])
            else:
                g.join(g.here, (g.back_to(start).pool(op="AveragePool"), start[1]))
            g.x = g("Relu", g.x)
    return g.classify()


def shufflenet_v2(batch: int) -> Graph:
    g = Cnn(batch)
    g.layer(24, 3, 2)
    g.pool()
    for half, count, side in (58, 4, 28), (116, 8, 14), (232, 4, 7):
        for block in range(count):
            if block:
                kept, changed = g.several(2, "Split", g.x, axis=1, num_outputs=2)
                start = changed, half
            else:
                start = g.here
                g.depthwise(stride=2)
                kept = g.layer(half)
            g.back_to(start).layer(half)
            g.depthwise(stride=1 if block else 2)
            g.join((kept, half), (g.layer(half), half))
            g.shuffle(2, side)
    g.layer(1024)
    return g.classify()


def encode(g: Graph, x: str, layers: int, heads: int, width: int) -> str:
    for _ in range(layers):
        y = g("LayerNormalization", x, g.weight(width, mean=1), g.weight(width))
        q, k, v = (
            g("Transpose", g.reshape(g.dense(y, width, width), 0, 0, heads, -1), perm=[0, 2, 1, 3])
            for _ in range(3)
        )
        y = g.reshape(g("Transpose", g("Attention", q, k, v), perm=[0, 2, 1, 3]), 0, 0, -1)
        x = g("Add", x, g.dense(y, width, width))
        y = g("LayerNormalization", x, g.weight(width, mean=1), g.weight(width))
        x = g("Add", x, g.dense(g("Gelu", g.dense(y, width, 4 * width)), 4 * width, width))
    return g("LayerNormalization", x, g.weight(width, mean=1), g.weight(width))


def minilm(batch: int, layers: int = 6, heads: int = 12, tokens: int = 128) -> Graph:
    """From embedded tokens on."""
    g = Graph()
    g.outputs.append(
        encode(g, g.input("x", [batch, tokens, 32 * heads]), layers, heads, 32 * heads)
    )
    return g


def vit_b16(batch: int) -> Graph:
    """It averages the patches, in place of a token for the class."""
    g = Cnn(batch)
    x = g("Transpose", g.reshape(g.layer(768, 16, 16, then=""), 0, 0, -1), perm=[0, 2, 1])
    x = encode(g, g("Add", x, g.weight(196, 768)), 12, 12, 768)
    g.outputs.append(g.dense(g("ReduceMean", x, g.integers(1), keepdims=0), 768, 1000))
    return g


# Those that tell most about a GPU come first, since time may run out.
ZOO: dict[str, Callable[[int], Graph]] = {
    "resnet50": partial(resnet, (3, 4, 6, 3), 4),
    "minilm": minilm,
    "mobilenet_v2": partial(inverted_residuals, MOBILENET_V2, "Relu6", False),
    "vit_b16": vit_b16,
    "lstm": workloads.lstm,
    "resnet18": partial(resnet, (2, 2, 2, 2), 1),
    "efficientnet_b0": partial(inverted_residuals, EFFICIENTNET_B0, "Silu", True),
    "googlenet": googlenet,
    "squeezenet1_1": squeezenet,
    "mobilenet_v1": mobilenet_v1,
    "shufflenet_v1": shufflenet_v1,
    "shufflenet_v2": shufflenet_v2,
    "alexnet": alexnet,
    "vgg16": vgg16,
}

SMALL: dict[str, Callable[[int], Graph]] = {
    "small_resnet": partial(resnet, (1,), 1, width=16, side=32),
    "small_encoder": partial(minilm, layers=1, heads=2, tokens=20),
    "small_lstm": partial(workloads.lstm, steps=5, layers=1, units=32),
}
