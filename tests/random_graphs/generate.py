"""Grows a graph from a seed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from random_graphs import (
    control,
    dense,
    layers,
    long_axes,
    masks,
    quantized,
    transformer,
    views,
    wrapping,
)
from random_graphs.graph import (
    NARROW_TYPES,
    Extent,
    Graph,
    Odds,
    UnsuitableError,
    Value,
    fixed,
    replaced,
)

MOST_STEPS = 8
ENOUGH_NODES = 30

STEPS: Odds = {
    **layers.STEPS,
    **views.STEPS,
    **transformer.STEPS,
    **control.STEPS,
    **dense.STEPS,
    **wrapping.STEPS,
    **masks.STEPS,
    **long_axes.STEPS,
}


def favouring(*odds: Odds, times: float = 1) -> Odds:
    return {**STEPS, **{step: times * weight for part in odds for step, weight in part.items()}}


def image(g: Graph) -> list[Extent]:
    sides = [g.extent(g.random.choice([1, 4, 7, 9, 14, 17, 28, 37, 56]), least=3) for _ in range(2)]
    return [g.extent(g.random.choice([1, 1, 2])), fixed(g.size()), *sides]


def tokens(g: Graph) -> list[Extent]:
    width = g.size() if g.chance(0.8) else g.random.choice([192, 256, 300, 515])
    batch = [g.extent(g.random.choice([1, 1, 2, 3]), least=1)] * g.chance(0.8)
    return [*batch, g.extent(g.size(), least=1), fixed(width)]


def any_shape(g: Graph) -> list[Extent]:
    if g.chance(0.3):
        return image(g)
    sizes = [g.size() for _ in range(g.random.choice([1, 2, 2, 3, 3, 3, 4, 5]))]
    if g.chance(0.3):
        sizes[g.random.randrange(len(sizes))] = g.random.choice([0, 257, 500, 1031])
    return [g.extent(size) for size in sizes]


def open_shape(g: Graph) -> list[Extent]:
    """At least its first axis is open."""
    g.is_symbolic = True
    rest = [g.extent(g.size(), least=1) for _ in range(g.random.choice([0, 1, 1, 2]))]
    return [(g.size() + 1, g.size(), 1), *rest]


@dataclass(frozen=True)
class Theme:
    """A graph favours a few steps, since some passes act only on a run of their like."""

    first_shape: Callable[[Graph], list[Extent]]
    odds: Odds
    narrow_share: float = 0.15  # of graphs, that start in float16 or bfloat16


IMAGE_STEPS: Odds = {
    layers.wide_convolution: 60,
    layers.convolution: 30,
    layers.inverted_residual: 15,
    layers.scaled_layer: 20,
    layers.pool: 12,
    views.pad: 12,
}
DENSE_STEPS: Odds = {
    layers.reduce: 1,
    layers.wide_convolution: 1,
    views.pad: 0.5,
    views.upsample: 0.5,
}
THEMES = {
    "mixed": Theme(any_shape, favouring(quantized.STEPS, times=0.2)),
    "image": Theme(image, favouring(IMAGE_STEPS)),
    "dense": Theme(dense.large_image, favouring(dense.STEPS, DENSE_STEPS, times=25)),
    "views": Theme(any_shape, favouring(views.STEPS, {layers.matmul: 3}, times=6)),
    "quantized-image": Theme(image, favouring(quantized.STEPS, times=20), 0),
    "quantized-tokens": Theme(tokens, favouring(quantized.STEPS, times=20), 0.1),
    "transformer": Theme(
        tokens, favouring(transformer.STEPS, {transformer.multi_head_attention: 4}, times=25), 0.2
    ),
    "control": Theme(any_shape, favouring(control.STEPS, times=6)),
    "wrapping": Theme(open_shape, favouring(wrapping.STEPS, times=80)),
    "masks": Theme(tokens, favouring(masks.STEPS, times=120)),
    "long-axes": Theme(
        open_shape, favouring(long_axes.STEPS, {long_axes.over_first_axis: 0.5}, times=120)
    ),
}
USUAL_THEMES = (*THEMES, "mixed", "image", "quantized-image")


@dataclass(frozen=True)
class Recipe:
    """All that decides a graph."""

    seed: int
    theme: str
    has_doubles: bool = True
    is_lossless: bool = True
    attempt: int = 0

    # With fewer steps, the result is a part of the same graph.
    first_step: int = 0
    last_step: int = MOST_STEPS


def first_value(g: Graph, theme: Theme) -> Value:
    shape = theme.first_shape(g)
    if quantized.convolution in theme.odds and g.chance(0.2):
        return quantized.quantized_input(g, shape, g.random.choice(quantized.BYTES))
    return g.operand(shape) if g.chance(0.15) else g.input(shape)  # a weight tests folding


def take_step(g: Graph, theme: Theme) -> None:
    """Draws steps until one suits."""
    while True:
        node_count, output_count, dtype = len(g.nodes), len(g.outputs), g.dtype
        try:
            if not g.values:
                return g.values.append(first_value(g, theme))
            (step,) = g.random.choices(list(theme.odds), list(theme.odds.values()))
            g.values.append(step(g, g.values[-1]))
            return g.steps.append(step)
        except UnsuitableError:
            del g.nodes[node_count:], g.outputs[output_count:]
            g.dtype = dtype


def stored_form(x: Value) -> Value:
    return Value(x.codes.name, x.shape, x.codes.dtype) if x.codes else x


def pinned(g: Graph, x: Value) -> Value:
    """Outputs are written at a model's end, too far from a graph's other kernels to share a task
    with them. Joining an empty tensor makes the last step stay where it is."""
    with g.computing_in(x.dtype):
        return g.apply("Concat", x.shape, x, g.input(replaced(x.shape, 0, fixed(0))), axis=0)


def grow(recipe: Recipe) -> Graph:
    g, theme = Graph(recipe.seed, recipe.attempt), THEMES[recipe.theme]
    g.has_doubles, g.is_lossless = recipe.has_doubles, recipe.is_lossless
    g.dtype = g.random.choice(NARROW_TYPES) if g.chance(theme.narrow_share) else np.float32
    ends_in_codes, is_pinned = g.chance(0.3), g.chance(0.5)
    take_step(g, theme)
    for _ in range(min(g.random.randint(2, MOST_STEPS), recipe.last_step)):
        if len(g.nodes) >= ENOUGH_NODES:
            break
        if len(g.values) > 1 and g.chance(0.1):
            g.expose(g.values[-1])
        take_step(g, theme)
        if len(g.steps) == recipe.first_step:
            g.outputs.clear()
    if recipe.first_step:
        start = stored_form(g.values[recipe.first_step])
        g.inputs.append(start)
        g.outputs = [x for x in g.outputs if x not in g.values[: recipe.first_step + 1]]
    last = stored_form(g.values[-1]) if ends_in_codes else g.values[-1]
    g.expose(pinned(g, last) if last.rank and is_pinned else last)
    return g
