"""Attention, norms and feed-forward blocks, in the several ways that exporters write each."""

import math
from typing import Any

import numpy as np

from random_graphs import layers, quantized
from random_graphs.graph import (
    ONE,
    Extent,
    Graph,
    Odds,
    Value,
    each,
    finfo,
    fixed,
    need,
    replaced,
    size_of,
)
from random_graphs.views import factor_of, permuted, regrouped

EPSILON = 0.1  # large, so that a norm does not magnify rounding
HEADS_FIRST = [0, 2, 1, 3]


def mean_of_rows(g: Graph, x: Value) -> Value:
    return g.apply("ReduceMean", [*x.shape[:-1], ONE], x, g.constant([-1]))


def norm(g: Graph, x: Value) -> Value:
    """LayerNorm or RMSNorm over the last axis, as one node or spelled out."""
    need(x.rank and not x.is_ever_empty)
    scale, is_centred = g.operand(x.shape[-1:]), g.chance(0.5)
    if g.chance(0.4):
        operator = "LayerNormalization" if is_centred else "RMSNormalization"
        return g.apply(operator, x.shape, x, scale, epsilon=EPSILON)
    x = g.apply("Sub", x.shape, x, mean_of_rows(g, x)) if is_centred else x
    square = ("Pow", g.real(2)) if g.chance(0.5) else ("Mul", x.name)
    spread = mean_of_rows(g, g.apply(square[0], x.shape, x, square[1]))
    spread = g.apply("Sqrt", spread.shape, g.node("Add", spread, g.real(EPSILON)))
    if g.chance(0.5):
        return g.apply("Mul", x.shape, g.apply("Div", x.shape, x, spread), scale)
    return g.apply("Mul", x.shape, scale, g.node("Mul", x, g.node("Reciprocal", spread)))


def group_norm(g: Graph, x: Value) -> Value:
    need(x.rank > 2 and not x.is_ever_empty)
    channels = size_of(x.shape[1])
    operands = x, g.weight([channels]), g.weight([channels])
    if g.chance(0.4):
        return g.apply("InstanceNormalization", x.shape, *operands, epsilon=EPSILON)
    groups = factor_of(g, channels)
    return g.apply("GroupNormalization", x.shape, *operands, num_groups=groups, epsilon=EPSILON)


def softmax_spelled_out(g: Graph, x: Value) -> Value:
    need(x.rank and not x.is_ever_empty)
    axes = g.constant([g.axis(x)])
    powers = g.apply("Exp", x.shape, g.node("Sub", x, g.node("ReduceMax", x, axes)))
    return g.apply("Div", x.shape, powers, g.node("ReduceSum", powers, axes))


def linear(g: Graph, x: Value, width: int) -> Value:
    depth = size_of(x.shape[-1])
    need(depth)
    shape = [*x.shape[:-1], fixed(width)]
    if g.chance(0.25):
        return g.random.choice(quantized.PRODUCTS)(g, x, width)
    y = g.apply("MatMul", shape, x, g.weight([depth, width], 1 / math.sqrt(depth)))
    return g.apply("Add", shape, y, g.weight([width], 0.5)) if g.chance(0.6) else y


def gelu_spelled_out(g: Graph, x: Value) -> Value:
    error = g.apply("Erf", x.shape, g.node("Div", x, g.real(math.sqrt(2))))
    return g.scaled(g.apply("Mul", x.shape, x, g.node("Add", error, g.real(1))), 0.5)


def feed_forward(g: Graph, x: Value) -> Value:
    need(x.rank > 1)
    hidden = g.size() * g.random.choice([1, 1, 4])
    y = g.random.choice([layers.activation, gelu_spelled_out])(g, linear(g, x, hidden))
    if g.chance(0.4):
        y = g.apply("Mul", y.shape, y, linear(g, x, hidden))
    return g.apply("Add", x.shape, x, linear(g, y, size_of(x.shape[-1])))


def projections(g: Graph, x: Value, widths: list[int]) -> list[Value]:
    shapes = [replaced(x.shape, 2, fixed(width)) for width in widths]
    if g.chance(0.4):
        return [g.input(shape) for shape in shapes[:-1]] + [linear(g, x, widths[-1])]
    if g.chance(0.5):
        return [linear(g, x, width) for width in widths]
    names = g.results(3, "Split", linear(g, x, sum(widths)), g.constant(widths), axis=-1)
    return list(map(g.value, names, shapes))


def rotated(g: Graph, x: Value) -> Value:
    """A rotary position embedding."""
    batch, _, length, size = x.shape
    half = size[0] // 2
    if g.chance(0.4):
        tables = [g.scaled(g.input([batch, length, fixed(half)]), 0.7) for _ in range(2)]
        return g.apply("RotaryEmbedding", x.shape, x, *tables, interleaved=g.random.randint(0, 1))
    first, second = g.results(2, "Split", x, axis=-1, num_outputs=2)
    turned = g.node("Concat", g.node("Neg", second), first, axis=-1)
    terms = [g.node("Mul", part, g.input([length, size])) for part in (x.name, turned)]
    return g.scaled(g.apply("Add", x.shape, *terms), 0.7)


def with_past(g: Graph, x: Value, past: Extent) -> Value:
    total = each(lambda old, new: old + new, past, x.shape[2])
    earlier = g.input(replaced(x.shape, 2, past))
    present = g.apply("Concat", replaced(x.shape, 2, total), earlier, x, axis=2)
    g.expose(present)
    return present


def repeated_heads(g: Graph, x: Value, times: int) -> Value:
    if times == 1:
        return x
    wide = g.node("Expand", g.node("Unsqueeze", x, g.constant([2])), g.constant([times, 1, 1]))
    heads = x.shape[1][0]
    y = g.value(wide, [x.shape[0], fixed(heads), fixed(times), *x.shape[2:]])
    return regrouped(g, y, 1, 3, [heads * times])


def visible_keys(g: Graph, scores: Value) -> str:
    """A causal or a padding mask. The first key is always visible."""
    batch, _, length, total = scores.shape
    sizes = g.node("Shape", g.input([length, total]))
    counts = [g.node("Gather", sizes, g.constant(axis)) for axis in range(2)]
    rows, columns = (g.node("Range", g.constant(0), count, g.constant(1)) for count in counts)
    rows = g.node("Unsqueeze", rows, g.constant([1]))
    if g.chance(0.5):
        return g.node("LessOrEqual", columns, rows)
    kept = g.node("Less", g.input([batch, ONE, ONE, total]), g.real(0.5))
    return g.node("Or", kept, g.node("Equal", columns, g.node("Mul", rows, g.constant(0))))


def masked(g: Graph, scores: Value) -> Value:
    lowest = g.random.choice([-math.inf, -1e4, float(finfo(g.dtype).min) / 2])
    match g.random.choice(["none", "bias", "select", "add"]):
        case "bias":
            return g.apply("Add", scores.shape, scores, layers.broadcast_operand(g, scores))
        case "select":
            return g.apply("Where", scores.shape, visible_keys(g, scores), scores, g.real(lowest))
        case "add":
            penalty = g.node("Where", visible_keys(g, scores), g.real(0), g.real(lowest))
            return g.apply("Add", scores.shape, scores, penalty)
    return scores


def attend(g: Graph, queries: Value, keys: Value, values: Value) -> Value:
    shape = replaced(queries.shape, 3, keys.shape[2])
    scale = 1 / math.sqrt(queries.shape[3][0])
    result_shape = replaced(queries.shape, 3, values.shape[3])
    if g.chance(0.25):
        mask = [visible_keys(g, Value("", shape))] if g.chance(0.5) else []
        attributes: dict[str, Any] = {"softcap": 2.0} if not mask and g.chance(0.3) else {}
        attributes["is_causal"] = int(not mask and shape[2] == shape[3] and g.chance(0.6))
        return g.apply("Attention", result_shape, queries, keys, values, *mask, **attributes)
    times = queries.shape[1][0] // keys.shape[1][0]
    keys, values = (repeated_heads(g, x, times) for x in (keys, values))
    keys = permuted(g, keys, [0, 1, 3, 2])
    if g.chance(0.4):
        scores = g.apply("MatMul", shape, *(g.scaled(x, math.sqrt(scale)) for x in (queries, keys)))
    else:
        scores = g.apply("Div", shape, g.apply("MatMul", shape, queries, keys), g.real(1 / scale))
    weights = g.apply("Softmax", shape, masked(g, scores), axis=-1)
    if g.chance(0.3):  # as PyTorch guards against rows with nothing visible
        weights = g.apply("Where", shape, g.node("IsNaN", weights), g.real(0), weights)
    if g.chance(0.1):
        g.expose(weights)
    return g.apply("MatMul", result_shape, weights, values)


def multi_head_attention(g: Graph, x: Value) -> Value:
    need(x.rank == 3 and not x.is_ever_empty)
    key_heads, times = g.random.choice([1, 2, 3]), g.random.choice([1, 1, 1, 2, 3])
    size = g.random.choice([2, 5, 8, 16, 24, 32, 33, 64])
    counts = [key_heads * times, key_heads, key_heads]
    sizes = [size, size, size if g.chance(0.8) else g.size()]
    flat = projections(g, x, [int(width) for width in np.multiply(counts, sizes)])
    queries, keys, values = (
        permuted(g, regrouped(g, part, 2, 3, [count, size]), HEADS_FIRST)
        for part, count, size in zip(flat, counts, sizes, strict=True)
    )
    if size % 2 == 0 and g.chance(0.3):
        queries, keys = rotated(g, queries), rotated(g, keys)
    if g.chance(0.3):
        past = g.extent(g.size())
        keys, values = with_past(g, keys, past), with_past(g, values, past)
    y = permuted(g, attend(g, queries, keys, values), HEADS_FIRST)
    return regrouped(g, y, 2, 4, [counts[0] * sizes[2]])


STEPS: Odds = {
    norm: 2,
    group_norm: 1,
    softmax_spelled_out: 0.5,
    feed_forward: 1,
    multi_head_attention: 1,
}
