"""On a mismatch, `dnnc verify` names the node at which the build first parts from -O0."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper
from support import dnnc, make_model, normal, write_case
from text_models import parse

# Folding `big` into the product's weights overflows, though no value of the model does. Storing the
# product prevents the folding, so the fault hides from whoever exposes every intermediate.
OVERFLOW = {"w": np.abs(normal(8, 8)) * np.float32(1e25), "big": np.full(8, 1e20, np.float32)}
OVERFLOW["w"][0, 0] *= -1e-3  # weights of one sign would be taken for a filter, and kept exact
TINY = {"x": np.abs(normal(4, 8)) * np.float32(1e-25)}
MAGNIFIER = {"axes": np.int64([1]), "big": np.float32(2**20)}
FOLDED = "product = MatMul({0}, w) {1} = Mul(product, big)"


def mismatch(folder, model, inputs, *flags):
    case = write_case(folder, model, (inputs, []))
    command = ["verify", case / "model.onnx", "--data", case / "test_data_set_0", *flags]
    return dnnc(*command, status=1).stderr


def culprit(report):
    found = re.search("the first node that diverges from -O0 is (.*)", report)
    assert found, report
    return found[1]


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_fault_that_needs_fusion_is_not_hidden_by_the_search(target, tmp_path):
    text = f"""m (float[4, 8] x) => (float[4, 8] y) {{
        {FOLDED.format("x", "scaled")} y = Sqrt(scaled)
    }}"""
    report = mismatch(tmp_path, parse(text, weights=OVERFLOW), TINY, "-t", target)
    assert culprit(report) == "Mul 'scaled'"
    assert "only when fused" in report
    assert re.search("in kernel .*MatMul 'product', Mul 'scaled'", report)


def test_a_case_blames_the_convolution_that_spreads_an_infinity(tmp_path):
    text = """m (float[N, 32, 16, 16] x) => (float[N, 32, 16, 16] y) {
        a = Abs(x) b = Conv <pads = [1, 1, 1, 1]> (a, w) y = Tanh(b)
    }"""
    model = parse(text, weights={"w": np.abs(normal(32, 32, 3, 3)) / 300})
    finite, infinite = normal(1, 32, 16, 16), normal(1, 32, 16, 16)
    infinite[0, 0, 5, 5] = np.inf
    case = write_case(tmp_path, model, {"x": finite}, {"x": infinite})
    report = dnnc("verify", case, status=1).stderr
    assert "test_data_set_1: the -O0 build gives the expected outputs" in report
    assert culprit(report) == "Conv 'b'"
    assert "its inputs are the same in both builds" in report


def test_the_search_enters_loops_branches_and_functions(tmp_path):
    text = f"""m (float[4, 8] x) => (float[4, 8] y) {{
        trips = Constant <value = int64 {{3}}> ()
        y = Loop(trips, , x) <body = body (
            int64 i, bool go, float[4, 8] v
        ) => (bool go, float[4, 8] next) {{
            one = Constant <value = int64 {{1}}> ()
            second = Equal(i, one)
            next = If(second) <
                then_branch = a () => (float[4, 8] called) {{ called = local.Scale(v, w, big) }},
                else_branch = b () => (float[4, 8] kept) {{ kept = Abs(v) }}>
        }}>
    }}
    <domain: "local", opset_import: ["" : 21]>
    Scale (x, w, big) => (y) {{ {FOLDED.format("x", "scaled")} y = Log(scaled) }}
    """
    assert culprit(mismatch(tmp_path, parse(text, weights=OVERFLOW), TINY)) == (
        "Mul 'scaled', in the body of local.Scale 'called', in the then-branch of If 'next', "
        "in trip 2 of Loop 'y'"
    )


def test_wrong_expected_outputs_are_not_blamed_on_optimisation(tmp_path):
    nodes = [
        helper.make_node("Relu", ["x"], ["right"], "first"),
        helper.make_node("Neg", ["right"], ["hidden"], "second"),
        helper.make_node("Abs", ["hidden"], ["early"], "third"),
        helper.make_node("Neg", ["early"], ["late"], "fourth"),
    ]
    x = np.float32([1, 2])
    model = make_model(nodes, {"x": x}, ["late", "right", "early"])
    report = dnnc("verify", write_case(tmp_path, model, ({"x": x}, [x, x, -x])), status=1).stderr
    assert "optimisation is not the cause" in report
    assert "the earliest wrong output is 'early', from Abs 'third'" in report
    assert "no right output vouches for: Neg 'second'\n" in report
    assert "diverges" not in report


def test_a_node_that_magnifies_rounding_is_found_between_two_caches(tmp_path):
    text = """m (float[4, 300] x, float[P] past_a, float[P] past_b)
            => (float[Q] y, float[Q] present_a, float[Q] present_b) {
        sum = ReduceSum <keepdims = 0> (x, axes) far = Mul(sum, big)
        present_a = Concat <axis = 0> (past_a, far) wave = Sin(present_a)
        present_b = Concat <axis = 0> (past_b, sum) y = Add(wave, present_b)
    }"""
    onnx.save(parse(text, weights=MAGNIFIER), tmp_path / "m.onnx")
    report = dnnc("verify", tmp_path / "m.onnx", "--kv-cache", status=1).stderr
    assert culprit(report) == "Sin 'wave'"
    assert "magnifies a small difference in its input 'present_a'" in report
    assert "cannot be cut" not in report
    assert report.count("seeded input") == 1


def test_a_case_blames_the_layer_that_a_lossy_option_spoils(tmp_path):
    # The outliers meet only zeros, but set the scale of 8-bit weights.
    mild, spiky = normal(64, 64), normal(64, 64, seed=1)
    mild[:, 0], spiky[0] = 0, 1e6
    text = """m (float[4, 64] x) => (float[4, 64] y) {
        a = MatMul(x, mild) b = MatMul(a, spiky) y = MatMul(b, mild)
    }"""
    model = parse(text, weights={"mild": mild, "spiky": spiky})
    case = write_case(tmp_path, model, {"x": normal(4, 64)})
    report = dnnc("verify", case, "--weight-type", "int8", status=1).stderr
    assert "the -O0 build gives the expected outputs" in report
    assert culprit(report) == "MatMul 'b'"
