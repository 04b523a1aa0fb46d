"""--updatable: a program takes the weights of any model of its structure, and of no other."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from narrow_networks import write_float_case, write_widened_case
from networks import CASES, DIGITS, Network
from onnx import helper, numpy_helper
from support import dnnc, make_model, model_source, normal, run
from text_models import parse

PROGRAM = Path(__file__).parent / "programs/update.c"
QUICK = os.environ | {"CFLAGS": "-O0"}

LAYER = """g (float[1, 4] x) => (float[1, 2] y) {
    a = MatMul(x, w) b = Mul(a, s) c = Add(b, t) y = Relu(c)
}"""


def save_layer(path, w, s, t, text=LAYER):
    onnx.save(
        parse(text, weights={k: np.float32(v) for k, v in zip("wst", (w, s, t), strict=True)}), path
    )
    return path


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    """Its first weights invite every shortcut: they are equal, and the scalars do nothing."""
    folder = tmp_path_factory.mktemp("product")
    dnnc(save_layer(folder / "model.onnx", np.ones((4, 2)), 1, 0), "--updatable", "-o", folder)
    run("make", "library", "CFLAGS=-O0", cwd=folder)
    run("cc", "-I.", PROGRAM, "libmodel.a", "-lm", "-lpthread", cwd=folder)
    return folder


def answers(product, *paths):
    lines = "".join(f"{path}\n" for path in (product / "model.weights", *paths))
    first, *others = run(product / "a.out", input=lines).stdout.splitlines()
    assert first == "10 10"
    return others


def test_a_running_program_takes_retrained_weights(product, tmp_path):
    live = tmp_path / "live.weights"
    live.write_bytes((product / "model.weights").read_bytes())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([product / "a.out"], **pipes) as program:

        def answer(path):
            program.stdin.write(f"{path}\n")
            return program.stdout.readline().strip()

        assert answer(live) == "10 10"
        renamed = LAYER.replace(" a ", " hidden ").replace("(a,", "(hidden,")
        retrained = save_layer(tmp_path / "second.onnx", np.eye(4, 2), -2, 7, renamed)
        dnnc("weights", retrained, "--like", live, "-o", live)
        assert answer("absent").endswith("; 10 10")  # the old file stays mapped
        assert answer(live) == "5 3"


@pytest.mark.parametrize(
    ("old", "new"),
    [("Relu", "Abs"), ("Mul(a, s) c = Add(b, t)", "Mul(a, t) c = Sub(b, s)"), ("x", "z")],
)
def test_another_structure_is_refused(old, new, product, tmp_path):
    other = save_layer(tmp_path / "model.onnx", np.ones((4, 2)), 1, 0, LAYER.replace(old, new))
    flags = ["--like", product / "model.weights", "-o", tmp_path / "new.weights"]
    assert "gives other code" in dnnc("weights", other, *flags, status=1).stderr
    assert not (tmp_path / "new.weights").exists()
    dnnc(other, "--updatable", "-o", tmp_path)
    (answer,) = answers(product, tmp_path / "model.weights")
    assert "belongs to another model" in answer and answer.endswith("; 10 10")


def test_damage_to_any_byte_is_refused(product, tmp_path):
    contents = (product / "model.weights").read_bytes()
    paths = [tmp_path / f"{place}.weights" for place in range(len(contents) + 1)]
    for place, path in enumerate(paths[:-1]):
        path.write_bytes(contents[:place] + bytes([contents[place] ^ 4]) + contents[place + 1 :])
    paths[-1].write_bytes(contents[:-1])
    refusals = answers(product, *paths)
    assert len(refusals) == len(paths) and all(".weights " in line for line in refusals)
    for path, complaint in [
        (paths[0], "not a weights"),
        (paths[-2], "damaged"),
        (paths[-1], "truncated"),
    ]:
        flags = ["--like", path, "-o", tmp_path / "new"]
        assert complaint in dnnc("weights", product / "model.onnx", *flags, status=1).stderr


def test_an_ordinary_file_keeps_version_1(product, tmp_path):
    dnnc(product / "model.onnx", "--weights", "file", "-o", tmp_path)
    plain = tmp_path / "model.weights"
    assert plain.read_bytes()[8] == 1 and not any(plain.read_bytes()[32:64])
    assert "has format version 1" in answers(product, plain)[0]
    result = dnnc("weights", product / "model.onnx", "--like", plain, "-o", plain, status=1)
    assert "without --updatable" in result.stderr


def weights_of(graph):
    """Every tensor but those that the manual counts as structure."""
    fixed = {node.input[1] for node in graph.node if node.op_type == "Pow"}
    fixed |= {
        name for node in graph.node if node.op_type in ("Resize", "Range") for name in node.input
    }
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    kinds = (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
    return [it for name, it in tensors.items() if name not in fixed and it.data_type not in kinds]


FILLS = {
    "zeros": lambda x: np.zeros_like(x),
    "ones": lambda x: np.ones_like(x),
    "noise": lambda x: (normal(*x.shape, seed=x.size) * 40).astype(np.int8).astype(x.dtype),
    "subnormals": lambda x: np.full(x.shape, 1e-40).astype(x.dtype) if x.itemsize == 4 else x,
}


def large_layers(folder):
    """Large enough for Winograd's and Strassen's algorithms, and followed by a threshold."""
    net = Network()
    image = net.node("Relu", net.conv(net.input(1, 64, 28, 28), 64, 64, 3, 3))
    net.output("ArgMax", net.conv(image, 64, 64, 3, 3))
    hidden = net.node("Relu", net.node("MatMul", net.input(1, 256, 8), net.weight(8, 768)))
    net.output("MatMul", hidden, net.weight(768, 768))
    onnx.save(net.model(), folder / "model.onnx")
    return folder


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        (large_layers, "--isa avx2"),
        (write_widened_case, "--isa avx2"),
        (write_float_case, "--weight-type int4"),
        (write_float_case, "--fp16 -t opencl"),
        ("cnn_qdq_torchscript", "--isa x86"),
        ("bert_dynamic_int8_torchscript", "--isa avx2"),
        ("llama_dynamo", "--isa neon"),
    ],
)
def test_no_value_shapes_the_code(case, flags, tmp_path):
    source = case(tmp_path) if callable(case) else CASES / "exports" / case
    model = onnx.load(source / "model.onnx")
    scales = {node.input[1] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    bundles = {}
    for name, fill in {"given": lambda x: x, **FILLS}.items():
        for tensor in weights_of(model.graph):
            values = np.asarray(fill(numpy_helper.to_array(tensor)))
            values = np.asarray(abs(values) + np.float32(0.5)) if tensor.name in scales else values
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        onnx.save(model, tmp_path / "filled.onnx")
        options = [*flags.split(), "--updatable", "--name", "model", "--no-validate"]
        dnnc(tmp_path / "filled.onnx", *options, "-o", tmp_path / name)
        bundles[name] = {it.name: it.read_bytes() for it in (tmp_path / name).iterdir()}
    files = {bundle.pop("model.weights") for bundle in bundles.values()}
    assert len(files) > 3
    # Rounding would lose such weights altogether, so they stay float32 and are no valid update.
    exceptions = ["subnormals"] if "--weight-type" in flags else []
    assert [name for name in FILLS if bundles[name] != bundles["given"]] == exceptions


@pytest.mark.parametrize("case", ["cnn_qdq_torchscript", "llama_dynamo"])
def test_hidden_weights_give_the_same_results(case):
    dnnc("verify", CASES / "exports" / case, "--updatable", env=QUICK)


def test_a_scale_that_needs_other_code_is_refused(tmp_path):
    model = onnx.load(CASES / "exports/cnn_qdq_torchscript/model.onnx")
    scales = {node.input[1] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    for tensor in model.graph.initializer:
        if tensor.name in scales:
            tensor.CopyFrom(numpy_helper.from_array(np.array(-2, np.float32), tensor.name))
    onnx.save(model, tmp_path / "model.onnx")
    result = dnnc(tmp_path / "model.onnx", "--updatable", "-o", tmp_path, status=1)
    assert "scale must be from 1e-30 to 1e30, not -2" in result.stderr


def test_a_filter_that_arrives_later_stays_exact(tmp_path):
    net = Network()
    net.output("Floor", net.conv(net.input(1, 64, 28, 28), 64, 64, 3, 3))
    onnx.save(net.model(), tmp_path / "model.onnx")
    for flags, has_winograd in [([], True), (["--updatable"], False)]:
        dnnc(tmp_path / "model.onnx", "--isa", "avx2", *flags, "-o", tmp_path / "out")
        assert ("winograd" in model_source(tmp_path / "out")) == has_winograd


def test_a_forest_takes_new_thresholds_and_votes(tmp_path):
    for name, threshold, votes in [
        ("first", 0.5, [1.0, 0, 0, 1]),
        ("second", -3.0, [0.2, 0.8, 0.6, 0.4]),
    ]:
        tree = helper.make_node(
            "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=2,
            nodes_treeids=[0] * 3, nodes_nodeids=[0, 1, 2], nodes_featureids=[1, 0, 0],
            nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values=[threshold, 0.0, 0.0],
            nodes_truenodeids=[1, 0, 0], nodes_falsenodeids=[2, 0, 0], target_treeids=[0] * 4,
            target_nodeids=[1, 1, 2, 2], target_ids=[0, 1, 0, 1],
            target_weights=[float(vote) for vote in votes],
        )  # fmt: skip
        model = make_model([tree], {"x": normal(1, 2)}, ["y"], domains={"ai.onnx.ml": 3})
        onnx.save(model, tmp_path / f"{name}.onnx")
    dnnc(tmp_path / "first.onnx", "--updatable", "-o", tmp_path)
    new = tmp_path / "second.weights"
    dnnc("weights", tmp_path / "second.onnx", "--like", tmp_path / "first.weights", "-o", new)
    assert np.float32(-3).tobytes() in new.read_bytes()


def test_the_file_remembers_the_flags(tmp_path):
    model = CASES / "exports/cnn_dynamo/model.onnx"
    dnnc(model, "--updatable", "--isa", "avx2,sse2", "--fp16", "--cores=8", "-o", tmp_path)
    dnnc("weights", model, "--like", tmp_path / "model.weights", "-o", tmp_path / "new")
    assert (tmp_path / "new").read_bytes() == (tmp_path / "model.weights").read_bytes()


@pytest.mark.parametrize("flags", ["--freestanding", "--weights embed", "--loss mse"])
def test_what_cannot_be_updated_is_refused(flags, tmp_path):
    result = dnnc(DIGITS / "model.onnx", "--updatable", *flags.split(), "-o", tmp_path, status=2)
    assert "--updatable" in result.stderr
