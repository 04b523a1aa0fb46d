"""Steps that only move data."""

import operator

import numpy as np

from random_graphs.graph import (
    ONE,
    Graph,
    Odds,
    Value,
    each,
    fixed,
    is_fixed,
    need,
    product,
    replaced,
    size_of,
)

LAST = 2**63 - 1


def permuted(g: Graph, x: Value, order: list[int]) -> Value:
    return g.apply("Transpose", [x.shape[axis] for axis in order], x, perm=order)


def transpose(g: Graph, x: Value) -> Value:
    need(x.rank > 1)
    return permuted(g, x, g.random.sample(range(x.rank), x.rank))


def regrouped(g: Graph, x: Value, first: int, stop: int, sizes: list[int]) -> Value:
    """Reshapes the axes from `first` to `stop`, as exporters do. One size may be -1."""
    known = -product([fixed(size) for size in sizes])[0]
    rest = each(lambda count: count // known, product(x.shape[first:stop]))
    need(-1 not in sizes or not x.is_ever_empty)
    middle = [rest if size < 0 else fixed(size) for size in sizes]
    before, after = g.node("Shape", x, end=first), g.node("Shape", x, start=stop)
    target = g.node("Concat", before, g.constant(sizes), after, axis=0)
    return g.apply("Reshape", [*x.shape[:first], *middle, *x.shape[stop:]], x, target, allowzero=1)


def factor_of(g: Graph, size: int) -> int:
    need(size)
    return g.random.choice([factor for factor in range(1, size + 1) if size % factor == 0])


def merge_axes(g: Graph, x: Value) -> Value:
    first = g.axis(x)
    return regrouped(g, x, first, g.random.randint(first + 1, x.rank), [-1])


def split_axes(g: Graph, x: Value) -> Value:
    first = g.axis(x)
    stop = min(first + g.random.randint(1, 2), x.rank)
    known = product([extent for extent in x.shape[first:stop] if is_fixed(extent)])
    return regrouped(g, x, first, stop, g.random.sample([factor_of(g, known[0]), -1], 2))


def shuffle_channels(g: Graph, x: Value) -> Value:
    need(x.rank > 1)
    channels = size_of(x.shape[1])
    groups = factor_of(g, channels)
    x = regrouped(g, x, 1, 2, [groups, channels // groups])
    return regrouped(g, permuted(g, x, [0, 2, 1, *range(3, x.rank)]), 1, 3, [channels])


def slice_axis(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    size = x.shape[axis][0]
    start = g.random.choice([0, 1, size // 2, -(size // 3) - 1])
    stop = g.random.choice([LAST, LAST, -1, size - size // 4])
    step = g.random.choice([1, 1, 1, 2, 3, -1, -2])
    if step < 0:
        need(not x.is_ever_empty)
        start, stop = -1, g.random.choice([-LAST, 0])
    extent = each(lambda length: len(range(length)[start:stop:step]), x.shape[axis])
    need(extent[0] or g.chance(0.2))
    operands = [g.constant([number]) for number in (start, stop, axis, step)]
    return g.apply("Slice", replaced(x.shape, axis, extent), x, *operands)


def split(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    size = size_of(x.shape[axis])
    need(size > 1)
    sizes = [cut := g.random.randint(1, size - 1), size - cut]
    names = g.results(2, "Split", x, g.constant(sizes), axis=axis)
    parts = [g.value(names[i], replaced(x.shape, axis, fixed(sizes[i]))) for i in range(2)]
    g.random.shuffle(parts)
    g.expose(parts[0])
    return parts[1]


def concat(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    parts = [x]
    for _ in range(g.random.randint(1, 3)):
        extent = g.random.choice([x.shape[axis], g.extent(g.size()), fixed(g.random.randint(0, 2))])
        parts.append(g.operand(replaced(x.shape, axis, extent)))
    g.random.shuffle(parts)
    total = each(lambda *sizes: sum(sizes), *(part.shape[axis] for part in parts))
    return g.apply("Concat", replaced(x.shape, axis, total), *parts, axis=axis)


def pad(g: Graph, x: Value) -> Value:
    """Wide margins leave whole tasks with nothing to read."""
    need(not x.is_ever_empty)
    axes = sorted({g.axis(x), g.axis(x)})
    mode = g.random.choice(["constant", "constant", "constant", "edge", "reflect"])
    pads = [g.random.choice([0, 0, 1, 2, 3, 3 * g.size()]) for _ in 2 * axes]
    shape = x.shape
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        need(mode != "reflect" or max(before, after) < min(shape[axis]))
        shape = replaced(shape, axis, each(operator.add, shape[axis], fixed(before + after)))
    filler = g.weight([]) if g.chance(0.3) else ""
    return g.apply("Pad", shape, x, g.constant(pads), filler, g.constant(axes), mode=mode)


def gather(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    size = min(x.shape[axis])
    need(size)
    indices = [g.random.randrange(-size, size) for _ in range(g.size())]
    if g.chance(0.3):
        return g.apply("Gather", replaced(x.shape, axis), x, g.constant(indices[0]), axis=axis)
    shape = replaced(x.shape, axis, fixed(len(indices)))
    return g.apply("Gather", shape, x, g.constant(indices), axis=axis)


def tile(g: Graph, x: Value) -> Value:
    need(x.rank)
    repeats = [g.random.choice([1, 1, 2, 3]) for _ in x.shape]
    shape = [product([extent, fixed(n)]) for extent, n in zip(x.shape, repeats, strict=True)]
    return g.apply("Tile", shape, x, g.constant(repeats))


def expand(g: Graph, x: Value) -> Value:
    axis = g.random.randint(0, x.rank)
    x = g.apply("Unsqueeze", [*x.shape[:axis], ONE, *x.shape[axis:]], x, g.constant([axis]))
    size = g.size()
    target = g.constant([size] + [1] * (x.rank - axis - 1))
    return g.apply("Expand", replaced(x.shape, axis, fixed(size)), x, target)


def upsample(g: Graph, x: Value) -> Value:
    need(x.rank == 4 and not x.is_ever_empty)
    scale = g.random.choice([2, 2, 4])
    shape = [*x.shape[:2], *(product([extent, fixed(scale)]) for extent in x.shape[2:])]
    scales = g.constant([1, 1, scale, scale], np.float32)
    return g.apply("Resize", shape, x, "", scales, mode=g.random.choice(["nearest", "linear"]))


STEPS: Odds = {
    transpose: 4,
    merge_axes: 2,
    split_axes: 3,
    shuffle_channels: 1,
    slice_axis: 4,
    split: 1,
    concat: 3,
    pad: 4,
    gather: 1,
    tile: 1,
    expand: 1,
    upsample: 1,
}
