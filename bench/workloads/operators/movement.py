"""Operators that move data: views, gathers and scatters, sequences and control flow."""

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.parser import parse_graph

from bench.workloads.operators.graphs import (
    BATCH,
    HEIGHT,
    IMAGE,
    LENGTH,
    PHOTO,
    ROWS,
    TABLE,
    TOKENS,
    WIDTH,
    Case,
    Input,
    Size,
    codes,
    flags,
    floats,
    integers,
    op,
    sizes,
    uniform,
    weights,
)

END = 2**62


def transposes() -> Iterator[Case]:
    for remark, x, order in (
        ("of a matrix", floats(LENGTH, 768), [1, 0]),
        ("to NHWC", floats(*IMAGE), [0, 2, 3, 1]),
        ("to NCHW", floats(BATCH, HEIGHT, WIDTH, 64), [0, 3, 1, 2]),
        ("of each plane", floats(*IMAGE), [0, 1, 3, 2]),
        ("of all axes", floats(*IMAGE), [3, 2, 1, 0]),
        ("of colours to NHWC", floats(*PHOTO), [0, 2, 3, 1]),
        ("of colours to NCHW", floats(BATCH, *PHOTO[2:], 3), [0, 3, 1, 2]),
        ("of bytes to NCHW", codes(BATCH, *PHOTO[2:], 3), [0, 3, 1, 2]),
        ("of heads", floats(BATCH, LENGTH, 12, 64), [0, 2, 1, 3]),
        ("of keys", floats(BATCH, LENGTH, 12, 64), [0, 2, 3, 1]),
        ("of bytes", codes(LENGTH, 768), [1, 0]),
        ("of int64", integers(*TABLE, below=99), [1, 0]),
    ):
        yield Case(op("Transpose", x, perm=order), remark)
    yield Case(op("DepthToSpace", floats(*IMAGE), blocksize=2))
    yield Case(op("DepthToSpace", floats(*IMAGE), blocksize=4, mode="CRD"), "CRD")
    yield Case(op("SpaceToDepth", floats(*IMAGE), blocksize=2))


def views() -> Iterator[Case]:
    x, other = floats(*IMAGE), floats(*IMAGE, seed=1)
    yield Case(op("Reshape", x, [0, 64, -1]))
    yield Case(op("Flatten", x))
    yield Case(op("Squeeze", op("Unsqueeze", x, [1, 2]), [1]))
    yield Case(op("com.microsoft.ExpandDims", x, np.int32(1)))
    for axis in (1, 2, 3):
        yield Case(op("Concat", x, other, axis=axis), f"axis {axis}")
        yield Case(op("Split", x, axis=axis, num_outputs=2, results=2), f"axis {axis}")
        yield Case(op("Slice", x, [1], [-1], [axis]), f"axis {axis}")
        yield Case(op("Slice", x, [0], [END], [axis], [2]), f"axis {axis} step 2")
        yield Case(op("Slice", x, [-1], [-END], [axis], [-1]), f"axis {axis} reversed")
        yield Case(op("Tile", x, [1 + (axis == it) for it in range(4)]), f"axis {axis}")
    points = Size("points", 50000, 500000)
    yield Case(op("Concat", *(floats(points, 1, seed=n) for n in range(4)), axis=1), "of columns")
    yield Case(op("Split", floats(points, 4), axis=1, num_outputs=4, results=4), "of columns")
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield Case(op("Pad", x, [0, 0, 2, 2] * 2, mode=mode), mode)
    yield Case(op("Pad", x, [0, 4, 0, 0] * 2), "of channels")
    yield Case(op("com.microsoft.Pad", x, [0, 0, 1, 1] * 2))
    yield Case(op("Expand", floats(BATCH, 1, HEIGHT, WIDTH), [1, 64, 1, 1]), "outer")
    yield Case(op("Expand", floats(ROWS, 1), [1, 200]), "inner")
    yield Case(op("CenterCropPad", floats(*PHOTO), [200, 200], axes=[2, 3]))
    yield Case(op("Crop", x, border=[2, 2, 2, 2]), opset=9)
    yield Case(op("DynamicSlice", x, [1], [-1], [2]), opset=9)
    for name in ("Trilu", "com.microsoft.Trilu"):
        yield Case(op(name, x))
    lengths = integers(ROWS, below=100)
    yield Case(op("ReverseSequence", floats(*TABLE), lengths, batch_axis=0, time_axis=1))
    yield Case(op("EyeLike", floats(*TABLE)))
    one = numpy_helper.from_array(np.ones(1, np.float32))
    yield Case(op("ConstantOfShape", sizes(*TABLE), value=one))
    count = op("Cast", op("Size", floats(*TABLE)), to=TensorProto.FLOAT)
    yield Case(op("Range", 0.0, count, 1.0))


def distinct_rows(*shape: int | Size) -> Input:
    """Each column holds a shuffle of the rows' numbers, so no two updates meet."""
    return Input(shape, "int64", lambda sizes, _: uniform(sizes).argsort(0))


def gathers() -> Iterator[Case]:
    x, table = floats(*IMAGE), floats(*TABLE)
    yield Case(op("Gather", weights(3000, 768), integers(BATCH, LENGTH, below=3000)), "embedding")
    yield Case(op("Gather", weights(256), integers(*TABLE, below=256)), "of elements")
    for axis in (1, 2, 3):
        yield Case(op("Gather", x, integers(48, below=56), axis=axis), f"axis {axis}")
        yield Case(op("GatherElements", x, integers(*IMAGE, below=56), axis=axis), f"axis {axis}")
    for name in ("GatherND", "com.microsoft.GatherND"):
        yield Case(op(name, table, integers(ROWS, 1, below=ROWS)), "of rows")
    yield Case(op("GatherND", table, integers(ROWS, 20, 2, below=100)), "of elements")
    updates = floats(*TABLE, seed=1)
    yield Case(op("ScatterElements", table, distinct_rows(*TABLE), updates))
    places = integers(*TABLE, below=100)
    yield Case(op("ScatterElements", table, places, updates, axis=1, reduction="add"), "add")
    yield Case(op("Scatter", table, distinct_rows(*TABLE), updates), opset=10)
    yield Case(op("ScatterND", table, distinct_rows(ROWS, 1), updates))
    cache, token = floats(1, 12, LENGTH, 64), floats(1, 12, 1, 64)
    yield Case(op("TensorScatter", cache, token, integers(1, below=200)), opset=24)
    yield Case(op("OneHot", integers(ROWS, below=100), 100, np.array([0, 1], np.float32)))
    yield Case(op("NonZero", flags(*TABLE)))
    yield Case(op("Compress", table, flags(ROWS), axis=0), "of rows")
    yield Case(op("Compress", table, flags(Size("elements", 100000, 1000000))), "of elements")
    yield Case(op("Unique", integers(Size("items", 5000, 50000), below=999), results=4))


def control_flow() -> Iterator[Case]:
    x, state = floats(LENGTH, 768), floats(768)
    branches = {
        "then_branch": parse_graph("g () => (float[] b) { b = Neg (x1) }"),
        "else_branch": parse_graph("g () => (float[] c) { c = Abs (x1) }"),
    }
    yield Case(op("Add", op("If", flags(1), **branches), x))
    body = """g (int64 i, bool go, float[768] a) => (bool on, float[768] b) {
        on = Identity (go)
        b = Neg (a)
    }"""
    yield Case(op("Loop", op("Size", floats(LENGTH)), True, state, body=parse_graph(body)))
    body = """g (float[768] a, float[768] row) => (float[768] b, float[768] c) {
        b = Add (a, row)
        c = Neg (b)
    }"""
    yield Case(op("Scan", state, x, body=parse_graph(body), num_scan_inputs=1, results=2))
    rows = op("SplitToSequence", x, 16)
    yield Case(op("ConcatFromSequence", rows, axis=1))
    mapped = op(
        "SequenceMap", rows, body=parse_graph("g (float[] a) => (float[] b) { b = Neg (a) }")
    )
    yield Case(op("ConcatFromSequence", mapped, axis=0))
    three = op("SequenceInsert", op("SequenceConstruct", x, floats(LENGTH, 768, seed=1)), x)
    yield Case(op("SequenceAt", op("SequenceErase", three, 0), 1), title="SequenceInsert+Erase+At")


def pairs() -> Iterator[Case]:
    """Neighbours that exported models are full of."""
    x, image = floats(*TOKENS), floats(*IMAGE)
    yield Case(op("Mul", x, op("Sigmoid", x)))
    yield Case(op("Relu", op("Add", image, floats(*IMAGE, seed=1))))
    yield Case(op("Where", op("Less", x, 0.0), 0.0, x))
    scores = floats(12, LENGTH, 64)
    yield Case(op("Softmax", op("Where", flags(LENGTH, 64), scores, -1e9)))
    yield Case(op("Softmax", op("Transpose", image, perm=[0, 2, 3, 1])))
    yield Case(op("Add", op("Transpose", x, perm=[0, 2, 1]), floats(BATCH, 768, LENGTH)))
    channels_last = op("Transpose", image, perm=[0, 2, 3, 1])
    normalized = op("LayerNormalization", channels_last, weights(64), weights(64))
    yield Case(op("Transpose", normalized, perm=[0, 3, 1, 2]))
    picture = op("Transpose", codes(BATCH, *PHOTO[2:], 3), perm=[0, 3, 1, 2])
    yield Case(op("Div", op("Cast", picture, to=TensorProto.FLOAT), 255.0))
    groups = op("Transpose", floats(BATCH, 2, 32, HEIGHT, WIDTH), perm=[0, 2, 1, 3, 4])
    yield Case(op("Reshape", groups, [0, 64, -1]))
    left, right = op("Slice", x, [0], [384], [2]), op("Slice", x, [384], [768], [2])
    yield Case(op("Concat", op("Neg", right), left, axis=2))
    yield Case(op("ArgMax", op("Softmax", floats(*TABLE)), axis=1))
    yield Case(op("ReduceSum", op("Mul", x, floats(BATCH, LENGTH, 1)), [1]))
    yield Case(op("MaxPool", op("Pad", image, [0, 0, 1, 1] * 2), kernel_shape=[3, 3]))


def cases() -> Iterator[Case]:
    for group in (transposes, views, gathers, control_flow, pairs):
        yield from group()
