"""Networks that the zoo lacks: a decoder with a cache, a detector, and an LSTM of any length."""

from __future__ import annotations

import math

from .graph import Graph
from .onnx_file import FLOAT32, INT64

HEAD = 64  # The features of one attention head.


def decoder(layers: int = 4, heads: int = 16, words: int = 16000, context: int = 8192) -> Graph:
    """In Llama's form, with four heads of queries for each of keys. Compile it with --kv-cache."""
    g, width, shared = Graph(), heads * HEAD, heads // 4
    ids = g.input("input_ids", [1, "tokens"], INT64)
    positions = g.input("position_ids", [1, "tokens"], INT64)
    turns = [g.weight(context, HEAD // 2, deviation=0.7) for _ in ("cosines", "sines")]

    def normalized(x: str) -> str:
        return g("RMSNormalization", x, g.weight(width, mean=1))

    def split(x: str, count: int) -> str:
        projected = g.reshape(g.product(x, width, count * HEAD), 1, -1, count, HEAD)
        return g("Transpose", projected, perm=[0, 2, 1, 3])

    x = g("Gather", g.weight(words, width, deviation=1), ids)
    for layer in range(layers):
        y = normalized(x)
        q, k = (g("RotaryEmbedding", split(y, n), *turns, positions) for n in (heads, shared))
        past = [g.input(f"past_{it}{layer}", [1, shared, "past", HEAD]) for it in "kv"]
        names = [f"attention{layer}", f"present_k{layer}", f"present_v{layer}"]
        y, *present = g.named(names, "Attention", q, k, split(y, shared), "", *past, is_causal=1)
        g.outputs += present
        y = g.reshape(g("Transpose", y, perm=[0, 2, 1, 3]), 1, -1, width)
        x = g("Add", x, g.product(y, width, width))
        y = normalized(x)
        gate = g.product(y, width, 3 * width)
        y = g("Mul", g("Mul", gate, g("Sigmoid", gate)), g.product(y, width, 3 * width))
        x = g("Add", x, g.product(y, 3 * width, width))
    g.outputs.insert(0, g.product(normalized(x), width, words))
    return g


def _select_boxes(g: Graph, rows: str, count: int, classes: int) -> Graph:
    boxes, by_class = g.several(2, "Split", rows, g.integers(4, classes), axis=1)
    scores = g("ReduceMax", by_class, g.integers(1), keepdims=0)
    best, order = g.several(2, "TopK", scores, g.integers(min(count, 1000)))
    passed = g.reshape(g("NonZero", g("Greater", scores, g.number(0.25))), -1)
    batch = g.reshape(boxes, 1, -1, 4), g.reshape(scores, 1, 1, -1)
    limits = g.integers(300), g.literal(FLOAT32, [1], [0.5]), g.literal(FLOAT32, [1], [0.25])
    kept = g("NonMaxSuppression", *batch, *limits, center_point_box=1)
    kept = g("Gather", kept, g.literal(INT64, [], [2]), axis=1)
    g.output("Gather", boxes, kept)
    g.output("Gather", g("ArgMax", by_class, axis=1, keepdims=0), kept)
    g.output("Gather", scores, passed)
    g.output("ScatterND", g("Neg", scores), g.reshape(order, -1, 1), best)
    return g


def detector(side: int = 640, width: int = 32, classes: int = 80) -> Graph:
    """In YOLO's form: three scales of boxes, a threshold, NMS, and a map of the boxes' scores."""
    g = Graph()
    x, channels, scales = g.input("image", [1, 3, side, side]), 3, []
    for level, wider in enumerate((width // 2, width, 2 * width, 4 * width, 8 * width)):
        x, channels = g("Relu", g.conv(x, (channels, wider), 3, 2)), wider
        if level:
            x = g("Add", x, g("Relu", g.conv(x, (wider, wider), 3, gain=0.5)))
        if level >= 2:
            scales.append(g.reshape(g.conv(x, (wider, 4 + classes), gain=0.1), 4 + classes, -1))
    count = sum(math.ceil(side / stride) ** 2 for stride in (8, 16, 32))
    rows = g("Sigmoid", g("Transpose", g("Concat", *scales, axis=1), perm=[1, 0]))
    return _select_boxes(g, rows, count, classes)


def detections(count: int = 8400, classes: int = 80) -> Graph:
    """A detector's last steps alone. Its inputs are exact, so all devices select alike."""
    g = Graph()
    return _select_boxes(g, g("Abs", g.input("rows", [count, 4 + classes])), count, classes)


def lstm(batch: int = 1, steps: int | str = 100, layers: int = 2, units: int = 256) -> Graph:
    g = Graph()
    x = g.input("features", [steps, batch, units])
    for _ in range(layers):
        weights = [g.weight(1, 4 * units, units, deviation=units**-0.5) for _ in "WR"]
        x = g("LSTM", x, *weights, g.weight(1, 8 * units), hidden_size=units)
        x = g("Squeeze", x, g.integers(1))
    g.outputs.append(x)
    return g
