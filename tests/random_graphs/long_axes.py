"""Steps that sum along an open axis, which may be far longer than the compiler expects.

The terms are mostly equal, so the errors of a running total add up and do not cancel. ONNX
Runtime's own totals then drift, so the oracle works in float64.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from random_graphs.graph import (
    ONE,
    Extent,
    Graph,
    Odds,
    Shape,
    Value,
    fixed,
    is_fixed,
    need,
    replaced,
    type_number,
)

LENGTHS = (20_011, 40_000, 65_537, 150_001)
EPSILON = 0.1

Operation = Callable[[Graph, Value, int], Value]


def steady(numbers: np.random.Generator, sizes: list[int]) -> NDArray[np.float64]:
    """Some elements stand out, so that a wrong index shows. Of a small tensor, all do."""
    varied = numbers.uniform(0.1, 2, sizes)
    stands_out = numbers.random(sizes) < (0.02 if varied.size > min(LENGTHS) / 2 else 1)
    return np.where(stands_out, varied, numbers.uniform(0.55, 0.95))


def _wide(g: Graph, x: Value | str) -> str:
    return g.node("Cast", x, to=TensorProto.DOUBLE)


def _spelled(
    g: Graph, wide: str, shape: Sequence[Extent], operator: str, *operands: Any, **attributes: Any
) -> Value:
    """dnnc gets the operator in place of the float64 result `wide`."""
    name = g.node("Cast", wide, to=type_number(g.dtype))
    with g.spelling_of(name):
        g.node(operator, *operands, **attributes)
    return Value(name, tuple(shape), g.dtype)


def _apply(
    g: Graph, operator: str, shape: Sequence[Extent], *operands: Value | str, **attributes: Any
) -> Value:
    """The oracle widens the operands that are given as values."""
    widened = (_wide(g, x) if isinstance(x, Value) else x for x in operands)
    wide = g.node(operator, *widened, **attributes)
    return _spelled(g, wide, shape, operator, *operands, **attributes)


def _reduced(g: Graph, kind: str, x: Value, axis: int) -> Value:
    return _apply(g, f"Reduce{kind}", replaced(x.shape, axis, ONE), x, g.constant([axis]))


def _moved(g: Graph, x: Value, axis: int, rank: int, place: int) -> Value:
    """With `rank` axes, of which the one that was `axis` is at `place`."""
    need(x.rank <= rank)
    if added := rank - x.rank:
        x = Value(
            g.node("Unsqueeze", x, g.constant(range(added))), (*[ONE] * added, *x.shape), g.dtype
        )
    order = [other for other in range(rank) if other != axis + added]
    order.insert(place, axis + added)
    shape = tuple(x.shape[other] for other in order)
    return Value(g.node("Transpose", x, perm=order), shape, g.dtype)


def _standardised(g: Graph, x: Value, axes: Sequence[int], is_centred: bool = True) -> str:
    wide = _wide(g, x)
    if is_centred:
        wide = g.node("Sub", wide, g.node("ReduceMean", wide, g.constant(axes)))
    variance = g.node("ReduceMean", g.node("Mul", wide, wide), g.constant(axes))
    return g.node("Div", wide, g.node("Sqrt", g.node("Add", variance, g.constant(EPSILON, float))))


# ---- Reductions that are broadcast back


def softmax(g: Graph, x: Value, axis: int) -> Value:
    return _apply(g, "Softmax", x.shape, x, axis=axis)


def log_softmax(g: Graph, x: Value, axis: int) -> Value:
    return _apply(g, "LogSoftmax", x.shape, x, axis=axis)


def centred(g: Graph, x: Value, axis: int) -> Value:
    return Value(g.node("Sub", x, _reduced(g, "Mean", x, axis)), x.shape, g.dtype)


def rescaled(g: Graph, x: Value, axis: int) -> Value:
    sizes = Value(g.node("Abs", x), x.shape, g.dtype)
    scale = g.node(
        "Add", _reduced(g, g.random.choice(["Max", "Max", "Mean"]), sizes, axis), g.real(1)
    )
    return Value(g.node("Div", x, scale), x.shape, g.dtype)


def training_batch_norm(g: Graph, x: Value, axis: int) -> Value:
    need(x.rank > 1 and axis != 1 and is_fixed(x.shape[1]))
    wide = _standardised(g, x, [0, *range(2, x.rank)])
    ones, zeros = (g.real(np.full(x.shape[1][0], number)) for number in (1, 0))
    y = _spelled(
        g,
        wide,
        x.shape,
        "BatchNormalization",
        x,
        ones,
        zeros,
        zeros,
        ones,
        epsilon=EPSILON,
        training_mode=1,
    )
    g.spellings[y.name][-1].output.extend([g.new_name(), g.new_name()])  # the running statistics
    return y


def instance_norm(g: Graph, x: Value, axis: int) -> Value:
    x = _moved(g, x, axis, 3, 2)
    ones, zeros = (g.real(np.full(x.shape[1][0], number)) for number in (1, 0))
    wide = _standardised(g, x, [2])
    return _spelled(g, wide, x.shape, "InstanceNormalization", x, ones, zeros, epsilon=EPSILON)


def layer_norm(g: Graph, x: Value, axis: int) -> Value:
    is_centred, scale = g.chance(0.5), g.input(x.shape[axis:], steady)
    wide = g.node("Mul", _standardised(g, x, range(axis, x.rank), is_centred), _wide(g, scale))
    operator = "LayerNormalization" if is_centred else "RMSNormalization"
    return _spelled(g, wide, x.shape, operator, x, scale, axis=axis, epsilon=EPSILON)


# ---- Other sums


def reduction(g: Graph, x: Value, axis: int) -> Value:
    return _reduced(g, g.random.choice(["Sum", "Mean", "L2", "SumSquare", "LogSumExp"]), x, axis)


def global_pool(g: Graph, x: Value, axis: int) -> Value:
    x = _moved(g, x, axis, 3, 2)
    wide = g.node("ReduceMean", _wide(g, x), g.constant([2]))
    return _spelled(g, wide, (*x.shape[:2], ONE), "GlobalAveragePool", x)


def running_sum(g: Graph, x: Value, axis: int) -> Value:
    flags = {flag: g.random.randint(0, 1) for flag in ("exclusive", "reverse")}
    return _apply(g, "CumSum", x.shape, x, g.constant(axis), **flags)


def matmul(g: Graph, x: Value, axis: int) -> Value:
    rank, width = max(x.rank, 2), fixed(g.random.choice([1, 2, 3]))
    left = _moved(g, x, axis, rank, rank - 1)
    if g.chance(0.4):  # a Gram matrix
        right = _moved(g, x, axis, rank, rank - 2)
    else:
        right = g.input([x.shape[axis], width], steady)
    return _apply(g, "MatMul", (*left.shape[:-1], right.shape[-1]), left, right)


def gemm(g: Graph, x: Value, axis: int) -> Value:
    need(x.rank == 2)
    other = g.input([fixed(g.random.choice([1, 3])), x.shape[axis]], steady)
    shape = (x.shape[1 - axis], other.shape[0])
    return _apply(g, "Gemm", shape, x, other, transA=1 - axis, transB=1, alpha=0.5)


def convolution(g: Graph, x: Value, axis: int) -> Value:
    """The long axis is that of the channels, or that of the taps. The window covers the input."""
    x = _moved(g, x, axis, 3, g.random.choice([1, 1, 2]))
    weights = g.input([fixed(g.random.choice([1, 2])), *x.shape[1:]], steady)
    wide = g.node("Einsum", _wide(g, x), _wide(g, weights), equation="nck,mck->nm")
    wide = g.node("Unsqueeze", wide, g.constant([2]))
    return _spelled(g, wide, (x.shape[0], weights.shape[0], ONE), "Conv", x, weights)


def attention(g: Graph, x: Value, axis: int) -> Value:
    """A few queries meet many keys."""
    keys = _moved(g, x, axis, 4, 2)
    queries = g.input(replaced(keys.shape, 2, fixed(g.random.choice([1, 2]))), steady)
    scores = g.node(
        "MatMul", _wide(g, queries), g.node("Transpose", _wide(g, keys), perm=[0, 1, 3, 2])
    )
    weights = g.node("Softmax", g.node("Mul", scores, g.constant(0.25, float)))
    wide = g.node("MatMul", weights, _wide(g, keys))
    return _spelled(g, wide, queries.shape, "Attention", queries, keys, keys, scale=0.25)


BROADCAST_BACK: list[Operation] = [softmax, log_softmax, centred, rescaled, training_batch_norm]
OPERATIONS: list[Operation] = [
    *(*BROADCAST_BACK, instance_norm, layer_norm, global_pool, gemm, attention),
    *(reduction, running_sum, matmul, convolution) * 2,
]


def _long_shape(g: Graph) -> tuple[Shape, int]:
    """Only the first run is long."""
    others = [fixed(g.random.choice([1, 2, 3, 4, 17])) for _ in range(g.random.randint(0, 2))]
    axis = g.random.choice([0, g.random.randint(0, len(others))])
    length = (g.random.choice(LENGTHS), g.random.randint(5, 3000), 1)
    return (*others[:axis], length, *others[axis:]), axis


def long_sum(g: Graph, x: Value) -> Value:
    """It makes an output of its own, which is never disturbed, and leaves `x` to other steps."""
    need(g.is_lossless and not g.depth)
    shape, axis = _long_shape(g)
    with g.computing_in(np.float32):
        y = g.input(shape, steady)
        if g.chance(0.3):
            y = Value(g.node(g.random.choice(["Relu", "Sqrt", "Sigmoid"]), y), y.shape)
        if g.chance(0.2):
            y = rescaled(g, y, axis)
        g.expose(g.random.choice(OPERATIONS)(g, y, axis))
    return g.apply("Identity", x.shape, x)


def over_first_axis(g: Graph, x: Value) -> Value:
    """At ordinary sizes, and among other steps."""
    need(x.rank and not is_fixed(x.shape[0]) and not x.is_ever_empty)
    return g.apply("Identity", x.shape, g.random.choice(BROADCAST_BACK)(g, x, 0))


STEPS: Odds = {long_sum: 0.5, over_first_axis: 3}
