"""A bad model gives exit status 1 and bad usage 2, with the cause, and nothing is left behind."""

import os
import random
import subprocess

import onnx
import pytest
from networks import DIGITS
from onnx import helper
from support import DNNC, dnnc, make_model, normal

pytestmark = pytest.mark.quick

MODEL = DIGITS / "model.onnx"


def refusal(path):
    before = set(path.parent.iterdir())
    result = dnnc(path, "-o", path.parent / "new" / "bundle", status=1)
    assert result.stdout == ""
    assert path.name in result.stderr
    assert "bug in dnnc" not in result.stderr
    assert set(path.parent.iterdir()) == before
    return result.stderr


def refusal_of(nodes, folder):
    inputs = {"x": normal(2, 3), "y": normal(4, 5)}
    onnx.save(make_model(nodes, inputs, ["z"], domains={"acme": 1}), folder / "bad.onnx")
    return refusal(folder / "bad.onnx")


def test_missing_file(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (MODEL.read_bytes()[:5000], "truncated"),
        (MODEL.read_bytes()[:-1], "truncated"),
    ],
    ids=["empty", "cut", "last-byte-cut"],
)
def test_files_that_are_not_models(contents, cause, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(contents)
    assert cause in refusal(tmp_path / "bad.onnx")


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    inner = helper.make_node("Nested", ["x"], ["r"], domain="acme")
    branch = helper.make_graph([inner], "branch", [], [helper.make_empty_tensor_value_info("r")])
    nodes = [
        helper.make_node("Frobnicate", ["x"], ["a"], "early"),
        helper.make_node("Frobnicate", ["a"], ["b"], "late"),
        helper.make_node("Custom", ["b"], ["c"], domain="acme"),
        helper.make_node("If", ["c"], ["z"], then_branch=branch, else_branch=branch),
    ]
    message = refusal_of(nodes, tmp_path)
    for expected in ("Frobnicate", "'early'", "acme.Custom", "acme.Nested"):
        assert message.count(expected) == 1


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [("MatMul", ["x", "y"]), ("Add", ["x", "y"]), ("Add", ["x"]), ("Relu", ["undefined"])],
)
def test_an_invalid_node_is_named(operator, inputs, tmp_path):
    message = refusal_of([helper.make_node(operator, inputs, ["z"], "culprit")], tmp_path)
    assert "culprit" in message
    assert operator in message


def test_damaged_models_never_crash_the_compiler(tmp_path):
    model = onnx.load(MODEL)
    intact = model.SerializeToString()
    nodes_end = sum(node.ByteSize() for node in model.graph.node)
    chooser = random.Random(0)
    compiler = os.environ.get("DNNC_SANITIZED", DNNC)
    for _ in range(60):
        damaged = bytearray(intact)
        damaged[chooser.randrange(-150, nodes_end)] ^= 1 << chooser.randrange(8)
        (tmp_path / "m.onnx").write_bytes(damaged)
        command = [compiler, tmp_path / "m.onnx", "-o", tmp_path / "bundle", "--no-validate"]
        result = subprocess.run(command, capture_output=True, check=False, timeout=120)
        is_refused = result.returncode == 1 and result.stderr.startswith(b"dnnc: ")
        assert result.returncode == 0 or is_refused, result.stderr
        assert b"bug in dnnc" not in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--frobnicate", "--frobnicate"),
        ("-t cuda", "cuda"),
        ("-t", "needs a value"),
        ("--isa mmx", "mmx"),
        ("--isa avx2 -t opencl", "--isa"),
        ("--name 3d", "identifier"),
        ("--name x", "clash"),
        ("--dim batch", "DIM=N"),
        ("--dim batch=5..2", "--dim"),
        ("--dim absent=1", "no such dimension"),
        ("--dump nowhere", "import"),
        ("--threads 2", "does not apply"),
        ("second.onnx", "second.onnx"),
    ],
)
def test_bad_usage(flags, cause, tmp_path):
    assert cause in dnnc(MODEL, *flags.split(), cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_no_arguments():
    assert "--help" in dnnc(status=2).stderr


def test_a_truncated_or_misnamed_input(tmp_path):
    (tmp_path / "cut.npy").write_bytes((DIGITS / "sample.npy").read_bytes()[:-1])
    assert "truncated" in dnnc("run", MODEL, "-i", f"image={tmp_path}/cut.npy", status=1).stderr
    assert "it has: image" in dnnc("run", MODEL, "-i", "picture=cut.npy", status=1).stderr
