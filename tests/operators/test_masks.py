"""Where a filter's sums are exact and a model decides by them, no rewrite may round them."""

import numpy as np
import pytest
from guarded import QUICK_POCL
from onnx import TensorProto, helper
from support import check, dnnc, make_model, normal, saved

CHANNELS = 16
SHAPE = (1, CHANNELS, 24, 24)
ONES = np.ones((CHANNELS, CHANNELS, 3, 3), np.float32)
WEIGHTS = {
    "ones": ONES,
    "ninths": ONES / 9,
    "ones5": np.ones((CHANNELS, CHANNELS, 5, 5), np.float32),
    "edges": np.round(2 * normal(*ONES.shape)) / 4,
    "learned": normal(*ONES.shape),
    "zero": np.float32(0),
    "tiny": np.float32(1e-8),
    "tenth": np.float32(0.1),
    "threshold": np.float32(0.1) * np.float32(7),
    "flat": np.array([CHANNELS, -1]),
    "trips": np.array(2),
}


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), output.split(), **attributes)


def conv(inputs, output, pad=1):
    return node("Conv", inputs, output, pads=[pad] * 4)


def region(nodes, inputs, outputs):
    declared = [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()]
    results = map(helper.make_empty_tensor_value_info, outputs.split())
    return helper.make_graph(nodes, "region", declared, list(results))


def branch(weights):
    return region([conv(f"x {weights}", f"by_{weights}")], {}, f"by_{weights}")


GROWING = region(
    [
        node("Greater", "count zero", "on"),
        node("Cast", "on", "grown", to=TensorProto.FLOAT),
        conv("grown ones", "recount"),
        node("Identity", "goes", "again"),
    ],
    {
        "trip": (TensorProto.INT64, []),
        "goes": (TensorProto.BOOL, []),
        "count": (TensorProto.FLOAT, SHAPE),
    },
    "again recount",
)
AS_INTEGERS = {"to": TensorProto.INT32}

# Each reads `x`, a sparse mask in a float input, and ends in a result that must be exact.
EXACT = {
    "compared": [conv("x ones", "a"), node("Greater", "a zero", "y")],
    "cast": [conv("x ones5", "a", 2), node("Cast", "a", "y", **AS_INTEGERS)],
    "dyadic": [
        conv("x edges", "a"),
        node("Floor", "a", "b"),
        node("Cast", "b", "y", **AS_INTEGERS),
    ],
    "normalised": [conv("x ninths", "a"), node("Equal", "a zero", "y")],
    "scaled": [
        conv("x ones", "a"),
        node("Mul", "a tenth", "b"),
        node("Equal", "b threshold", "y"),
    ],
    "far": [
        conv("x ones", "a"),
        node("MaxPool", "a", "b", kernel_shape=[2, 2]),
        node("Concat", "b b", "c", axis=2),
        conv("c edges", "d"),
        node("Reshape", "d flat", "e"),
        node("Less", "e zero", "y"),
    ],
    "ties": [conv("x ones", "a"), node("ArgMax", "a", "y", axis=3)],
    "learned": [
        node("Greater", "x zero", "a"),
        node("Cast", "a", "b", to=TensorProto.FLOAT),
        conv("b learned", "c"),
        node("Equal", "c zero", "y"),
    ],
    "divisor": [conv("x ones", "a"), node("Add", "a tiny", "b"), node("Div", "a b", "y")],
    "branch": [
        node("If", "flag", "a", then_branch=branch("ones"), else_branch=branch("edges")),
        node("Greater", "a zero", "y"),
    ],
    "loop": [helper.make_node("Loop", ["trips", "", "x"], ["y"], body=GROWING)],
}
INPUTS = {"x": (normal(*SHAPE) > 2.3).astype(np.float32), "flag": np.array(True)}


def renamed(nodes, prefix):
    own = {name for n in nodes for name in n.output}
    for original in nodes:
        copy = helper.make_node("", [], [])
        copy.CopyFrom(original)
        for names in (copy.input, copy.output):
            names[:] = [f"{prefix}_{name}" if name in own else name for name in names]
        yield copy


@pytest.mark.parametrize("flags", [[], ["-t", "opencl"]], ids=str)
def test_filters_of_masks_stay_exact(tmp_path, monkeypatch, flags):
    for name, value in (QUICK_POCL | {"CFLAGS": "-O0"}).items():
        monkeypatch.setenv(name, value)
    nodes = [n for name, chain in EXACT.items() for n in renamed(chain, name)]
    check(
        tmp_path, make_model(nodes, INPUTS, [f"{x}_y" for x in EXACT], WEIGHTS), INPUTS, flags=flags
    )


@pytest.mark.parametrize(
    "nodes",
    [
        [conv("x ones", "a"), node("Relu", "a", "y")],
        [conv("x learned", "a"), node("LeakyRelu", "a", "y")],
        [
            conv("x ones", "a"),
            node("Conv", "a learned", "b", dilations=[2, 2]),
            node("Sign", "b", "y"),
        ],
    ],
    ids=["undecided", "learned", "decided after a learned layer"],
)
def test_other_convolutions_keep_winograd(tmp_path, nodes):
    model = saved(tmp_path, make_model(nodes, INPUTS, ["y"], WEIGHTS))
    flags = ["--isa", "avx2", "--dump", "algorithms", "-o", tmp_path / "bundle"]
    assert "map pick(" in dnnc(model, *flags).stdout  # a transform
