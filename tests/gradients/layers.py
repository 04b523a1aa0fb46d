"""Random layers that are large enough for Winograd's algorithm, panels, and sums in chunks."""

import math
import random

from support import normal

from gradients.differences import Case
from gradients.written import filters, written_case

NORMS = [
    "n = Add(c, b)",
    "n = InstanceNormalization(c, s, b)",
    "n, mean, variance = BatchNormalization <training_mode = 1> (c, s, b, b, s)",
]


def declared(shape: list[int], open_axis: int) -> str:
    return ", ".join("open" if axis == open_axis else str(it) for axis, it in enumerate(shape))


def random_layer(seed: int) -> Case:
    """A convolution with a norm and an activation. The batch, a side or nothing is open."""
    choose = random.Random(seed).choice
    rank = choose([1, 2, 2, 2, 3])
    taps = [choose([1, 2, 3, 3, 3, 5][: 5 if rank == 3 else 6]) for _ in range(rank)]
    stride = choose([1, 1, 1, 2])
    inputs, outputs = (choose([16, 24, 34, 64, 256]) for _ in range(2))
    groups = choose([1, 1, 1, 2, math.gcd(inputs, outputs)])
    most_products = 1.5e8
    places = min(most_products * groups / (inputs * outputs * math.prod(taps)), 4e5 / outputs)
    batch = choose([2, 3, 5])
    side = max(round((places / batch) ** (1 / rank)), 3) * stride
    shape = [batch, inputs, *(side + choose([2, 3]) for _ in range(rank))]
    open_axis = choose([-1, 0, 2])
    norm = choose(NORMS)
    shift = [outputs, *[1] * rank] if "Add" in norm else [outputs]
    weights = {
        "w": filters(outputs, inputs // groups, *taps),
        "s": normal(outputs),
        "b": normal(*shift, seed=1),
    }
    ports = ", ".join(f"float{list(array.shape)} {name}" for name, array in weights.items())
    text = f"""g (float[{declared(shape, open_axis)}] x, {ports}) => (float[] y) {{
        c = Conv <group = {groups}, strides = {[stride] * rank},
                  pads = {[choose([0, it // 2]) for it in taps * 2]}> (x, w)
        {norm}  y = {choose(["Tanh", "Softsign", "Identity"])}(n) }}"""
    smaller = [1 if axis == 0 else 9 for axis in range(len(shape))]
    other = [smaller[axis] if axis == open_axis else it for axis, it in enumerate(shape)]
    runs = ({"x": normal(*it, seed=seed), **weights} for it in (shape, other))
    return written_case(f"layer{seed}", text, *runs)
