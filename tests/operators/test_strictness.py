"""What dnnc does not understand is refused by name, and what is harmless is not."""

import numpy as np
import onnx
import pytest
from support import dnnc, normal, saved, write_case
from text_models import parse, refusal, verify

X = {"x": normal(2, 3)}
SCALED = """
    <domain: "local", opset_import: ["" : {opset}]>
    Scaled <slope> (a) => (b) {{ b = LeakyRelu <alpha: float = @slope {more}> (a) }}"""


def model_of(nodes, opset=21, functions="", **domains):
    model = parse(f"g (float[2,3] x) => (y) {{ {nodes} }} {functions}", opset)
    for domain, version in ({"com.microsoft": 1, "ai.onnx.ml": 3} | domains).items():
        model.opset_import.add(domain=domain, version=version)
    return model


def in_a_branch(node):
    return f"""
        top = ReduceMax <keepdims = 0> (x)
        c = IsNaN (top)
        y = If (c) <then_branch = t () => (a) {{ a = {node} }},
                    else_branch = e () => (b) {{ b = Neg (x) }}>"""


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ("y = Relu <leak = 0.5> (x)", 21, "attribute 'leak' is not supported"),
        ("y = Softmax <axes = [0]> (x)", 21, "the operator's attributes are: axis"),
        ("y = ReduceMean <axes = [0]> (x)", 18, "has it only before opset 18"),
        ("y = Shape <start = 1> (x)", 14, "has it only from opset 15"),
        ("y = ArgMax <select_last_index = 1> (x)", 11, "has it only from opset 12"),
        ("y = Softmax <axis = 0, axis = 1> (x)", 21, "'axis' is given twice"),
        ("y = Softmax <axis = 1.0> (x)", 21, "'axis' must be an integer, but is a float"),
        ("y = Transpose <perm = 0> (x)", 21, "must be a list of integers, but is an integer"),
        ('y = Elu <alpha = "2"> (x)', 21, "'alpha' must be a float, but is a string"),
        ("y = ReduceSum <keepdims = 2> (x)", 21, "'keepdims' must be 0 or 1, not 2"),
        ('y = Gelu <approximate = "fast"> (x)', 21, "which may be: none, tanh"),
        ("y = Elu <alpha: float = @slope> (x)", 21, "the node is in no function"),
        ("y = Constant <value_int = 1, value_float = 2.0> ()", 21, "value_float and value_int"),
        ("y, z = Split <num_outputs = 3, axis = 1> (x)", 21, "'num_outputs' is 3"),
        ("y = Relu (x, x)", 21, "input 1, 'x', is not supported"),
        ("y = Clip (x, x)", 10, "at opset 10, the operator takes at most 1 input"),
        ("y, z = Relu (x)", 21, "output 1, 'z', is not supported"),
        (in_a_branch("Relu <leak = 0.5> (x)"), 21, "attribute 'leak' is not supported"),
        (in_a_branch("Softmax <axis = 1.0> (x)"), 21, "'axis' must be an integer"),
        ("y = com.microsoft.Gelu <leak = 0.5> (x)", 21, "attribute 'leak' is not supported"),
        ("y = com.microsoft.FusedMatMul <transB = 1> (x, x, x)", 21, "input 2, 'x', is not"),
        ("y = Relu (x)", 99, "--assume-opset"),
        ("y = Invented (x)", 99, "opset is newer than dnnc knows"),
        ("y = Invented (x)", 21, "add an ONNX function of that name"),
        ("y = com.microsoft.nchwc.Conv (x)", 21, "ORT_ENABLE_EXTENDED"),
        ("y = ImageDecoder (x)", 21, "onnx.utils.extract_model"),
    ],
)
def test_refusal(tmp_path, nodes, opset, message):
    assert message in refusal(tmp_path, model_of(nodes, opset))


@pytest.mark.parametrize(
    ("call", "opset", "more", "message"),
    [
        ("<slope = 0.5> (x)", 21, ", leak = 1", "attribute 'leak' is not supported"),
        ("<slope = 0.5, leak = 1> (x)", 21, "", "the function does not declare it"),
        ("<slope = [1]> (x)", 21, "", "must be a float, but is a list of integers"),
        ("<slope = 0.5> (x, x)", 21, "", "the function takes at most 1 input"),
        ("<slope = 0.5> (x)", 99, "", "opset 99 is not supported"),
    ],
)
def test_refusal_in_a_function(tmp_path, call, opset, more, message):
    model = model_of(f"y = local.Scaled {call}", functions=SCALED.format(opset=opset, more=more))
    assert message in refusal(tmp_path, model)


def test_a_kernel_shape_must_be_that_of_the_weights(tmp_path):
    text = "g (float[1,1,5] x) => (y) { y = Conv <kernel_shape = [2]> (x, w) }"
    assert "'kernel_shape'" in refusal(tmp_path, parse(text, weights={"w": normal(1, 1, 3)}))


def test_harmless_attributes_and_inputs(tmp_path):
    model = model_of(
        """
        a = Relu <consumed_inputs = [0], __note = "a tool's own"> (x, "")
        b = Add <broadcast = 1> (a, x)
        flat = Constant <value_ints = [3, 2]> ()
        c = Reshape <allowzero = 0> (b, flat)
        d = Dropout <is_test = 1, seed = 3> (c)
        e = local.Scaled <slope = 2> (d)
        y = local.Unused <slope = 2.0> (e)""",
        13,
        SCALED.format(opset=13, more="")
        + '<domain: "local", opset_import: ["" : 13]> Unused <slope> (a) => (b) { b = Neg (a) }',
        **{"ai.onnx.ml": 99},  # which no node uses
    )
    total = (np.maximum(X["x"], 0) + X["x"]).reshape(3, 2)
    verify(tmp_path, model, (X, [-np.where(total < 0, 2 * total, total)]))


@pytest.mark.parametrize(
    ("domain", "node"),
    [("ai.onnx.ml", "ai.onnx.ml.Binarizer (x)"), ("com.microsoft", "com.microsoft.Gelu (x)")],
)
def test_each_domain_has_a_newest_opset(tmp_path, domain, node):
    assert f"opset 9 of {domain}" in refusal(tmp_path, model_of(f"y = {node}", **{domain: 9}))
    dnnc(tmp_path / "model.onnx", "--assume-opset", 29, "-o", tmp_path / "bundle")


def test_the_assumed_opset_gives_the_meaning(tmp_path):
    """Before opset 13, Softmax takes all the axes from the given one on."""
    powers = np.exp(X["x"])
    for opset, assumed, axes in ((99, 12, None), (99, 13, 0), (13, 12, 0)):
        model = model_of("y = Softmax <axis = 0> (x)", opset)
        case = write_case(tmp_path, model, (X, [powers / powers.sum(axes)]))
        dnnc("verify", case, "--assume-opset", assumed)
    newer = onnx.defs.onnx_opset_version() + 1
    assert (
        "--assume-opset" in dnnc(saved(tmp_path, model), "--assume-opset", newer, status=2).stderr
    )
