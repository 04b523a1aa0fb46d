"""--state and --kv-cache: the API, the commands, the example, and what a cache must never cost."""

import json
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx.parser import parse_model
from state_models import CACHE, OLD_DECODER, write_bundles
from support import ROOT, check, dnnc, make_model, normal, reference, run, saved

EXPORTS = ROOT / "tests" / "cases" / "exports"
DECODERS = ["gpt2_torchscript", "llama_dynamo", "llama_dynamo_opset23"]
LLAMA = EXPORTS / "llama_dynamo" / "model.onnx"
STRICT = ["cc", "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
LIBRARIES = ["-lm", "-lpthread", "-lOpenCL"]


def stored_shapes(dump):
    """Of what kernels write to memory. A stage, which lives in scratch, is indented."""
    return re.findall(r"^t\d+: \w+\[(.*?)\].* = (?:map|reduce|contract)", dump, re.MULTILINE)


@pytest.mark.parametrize("target", [pytest.param("cpu", marks=pytest.mark.quick), "opencl"])
def test_api(tmp_path, target):
    write_bundles(tmp_path, target)
    for name in "cache", "mixed":
        run("make", f"lib{name}.a", "CFLAGS=-O0", cwd=tmp_path / name)
    source = Path(__file__).parent / "programs" / "state.c"
    archives = ["cache/libcache.a", "mixed/libmixed.a"]
    run(*STRICT, "-Icache", "-Imixed", source, *archives, *LIBRARIES, cwd=tmp_path)
    run(tmp_path / "a.out")


@pytest.mark.parametrize(
    ("name", "target"), [(DECODERS[0], "cpu"), (DECODERS[2], "cpu"), (DECODERS[1], "opencl")]
)
def test_exported_decoders(name, target):
    result = dnnc("verify", EXPORTS / name, "--kv-cache", "-t", target)
    assert result.stdout.count(": ok present_") == 12


@pytest.mark.parametrize("name", DECODERS)
def test_nothing_passes_over_the_whole_cache_or_all_pairs_of_tokens(tmp_path, name):
    model = EXPORTS / name / "model.onnx"
    dump = dnnc(model, "--kv-cache", "--dump", "tile", "--no-validate", "-o", tmp_path).stdout
    assert (tmp_path / "model.h").read_text().count("appended in place") == 4
    with_past = [shape.split(", ") for shape in stored_shapes(dump) if "past" in shape]
    assert with_past
    for shape in with_past:
        assert "seq" not in shape and "16" not in shape, dump


def test_half_precision_cache_with_odd_sizes(tmp_path):
    """The values are projected late, among the nodes that handle the scores."""
    nodes = [
        make_node("Concat", ["past_key", "x"], ["present_key"], axis=1),
        make_node("Transpose", ["present_key"], ["turned"], perm=[0, 2, 1]),
        make_node("Div", ["turned", "root"], ["scaled"]),
        make_node("MatMul", ["x", "scaled"], ["scores"]),
        make_node("Softmax", ["scores"], ["weights"]),
        make_node("Tanh", ["x"], ["value"]),
        make_node("Concat", ["past_value", "value"], ["present_value"], axis=1),
        make_node("MatMul", ["weights", "present_value"], ["y"]),
    ]

    def inputs(tokens, past):
        sizes = {"x": tokens, "past_key": past, "past_value": past}
        return {k: normal(3, n, 21, seed=len(k)).astype(np.float16) for k, n in sizes.items()}

    shapes = {"x": [3, "tokens", 21], "past_key": [3, "past", 21], "past_value": [3, "past", 21]}
    outputs = ["y", "present_key", "present_value"]
    model = make_model(nodes, inputs(1, 1), outputs, {"root": np.float16(4)}, shapes=shapes)
    flags = ["--kv-cache", "--dump", "tile"]
    dump = check(tmp_path, model, inputs(9, 0), inputs(1, 70), flags=flags).stdout
    assert stored_shapes(dump)
    assert not any("past" in shape for shape in stored_shapes(dump)), dump


def test_an_older_exports_mask_takes_no_memory(tmp_path):
    """It joins zeros to a triangle, and assigns to a slice. Its length has a label of its own."""
    model = parse_model(OLD_DECODER)

    def inputs(tokens, past):
        mask = np.ones((1, past + tokens), np.float32)
        mask[0, 1:3] = 0
        x, cache = normal(1, tokens, 8), normal(1, 1, past, 8)
        return {"inputs_embeds": x, "attention_mask": mask, "past": cache}

    flags = ["--kv-cache", "--dump", "tile"]
    dump = check(tmp_path, model, inputs(9, 0), inputs(2, 20), flags=flags).stdout
    assert "[1, 1, seq, seq + past]" in dump
    assert not any(shape.count("seq") > 1 for shape in stored_shapes(dump)), dump


def test_a_model_that_is_nothing_but_state(tmp_path):
    model = make_model([make_node("Exp", ["a"], ["b"])], {"a": normal(3)}, ["b"])
    assert (
        "b: float32[3]\n  1 1 1\n" in dnnc("run", saved(tmp_path, model), "--state", "a=b").stdout
    )


def test_bench_starts_every_run_from_the_given_cache():
    data = LLAMA.parent / "test_data_set_2"
    result = dnnc("bench", LLAMA, "--kv-cache", "--data", data, "--runs", 50, "--json")
    assert json.loads(result.stdout)["runs"] == 50  # The mask fits only that length.


def test_a_pinned_length_fills_the_cache_for_a_run(tmp_path):
    result = dnnc("run", saved(tmp_path, CACHE), "--kv-cache", "--dim", "past=20")
    assert "present: float32[1, 21, 3]" in result.stdout


def test_a_pinned_length_fills_the_cache_for_tuning(tmp_path):
    flags = ["--kv-cache", "--dim", "past=20", "--dim", "tokens=1", "--isa", "portable"]
    # This stands for the run, which it ends with the driver's arguments as its message.
    (tmp_path / "tell").write_text('echo "$@"; exit 1')
    variables = os.environ | {"DNNC_EMULATOR": f"sh {tmp_path}/tell", "CFLAGS": "-O0"}
    model = saved(tmp_path, CACHE)
    result = dnnc("tune", model, *flags, "-o", tmp_path / "tuning", status=1, env=variables)
    assert re.findall(r"--dim past=(\d+)", result.stderr)[-1] == "20"


def test_a_past_of_the_wrong_type_is_named(tmp_path):
    np.save(tmp_path / "past.npy", np.zeros((1, 3)))
    given = ["-i", f"past={tmp_path}/past.npy"]
    result = dnnc("run", saved(tmp_path, CACHE), "--kv-cache", *given, status=1)
    assert "must be float32[batch, past, 3], but is float64[1, 3]" in result.stderr


def test_inspect_sees_the_mask_as_the_compiler_does(tmp_path):
    model = parse_model(OLD_DECODER)
    model.graph.output.add(name="is_kept")
    report = json.loads(dnnc("inspect", saved(tmp_path, model), "--kv-cache", "--json").stdout)
    assert report["outputs"][-1]["shape"] == [1, "seq + past"]


def test_the_example_generates_onnx_runtimes_tokens(tmp_path):
    model = onnx.load(LLAMA)
    tokens = np.random.default_rng(0).integers(0, 256, 131).tolist()
    prompt = list(tokens)
    pasts = {port.name: np.zeros((1, 2, 0, 16), np.float32) for port in model.graph.input[3:]}
    for _ in range(6):
        ids = np.array([tokens])
        inputs = {"attention_mask": np.ones_like(ids), "position_ids": np.arange(ids.size)[None]}
        logits = reference(model, {"input_ids": ids} | inputs | pasts)[0]
        tokens.append(int(logits[0, -1].argmax()))

    dnnc(LLAMA, "--kv-cache", "--name", "decoder", "-o", tmp_path)
    run("make", "libdecoder.a", "CFLAGS=-O0", cwd=tmp_path)
    source = ROOT / "examples" / "generate" / "generate.c"
    run(*STRICT, "-I.", source, "libdecoder.a", *LIBRARIES, cwd=tmp_path)
    program = tmp_path / "a.out"
    assert run(program, "--tokens", 6, *prompt).stdout.split() == [str(t) for t in tokens[131:]]
    assert "out of range" in run(program, 256, status=1).stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--state", "past"], 2, "INPUT=OUTPUT"),
        (["--state", "past=future"], 2, "its outputs are: present, scores"),
        (["--state", "past=present", "--state", "past=scores"], 2, "only one pair"),
        (["--state", "ids=scores"], 1, "cannot become input 'ids'"),
        (["--kv-cache", "--dim", "past=5", "--dim", "tokens=1"], 1, "do not pin"),
        (["--kv-cache", "--dim", "past=5"], 1, "do not pin"),
        (["--kv-cache", "--dim", "past=5..500"], 2, "starts empty"),
        (["--kv-cache", "--freestanding"], 1, "--dim past=0..N --dim tokens=N"),
    ],
)
def test_bad_pairs(tmp_path, flags, status, message):
    result = dnnc(saved(tmp_path, CACHE), *flags, "-o", tmp_path / "out", status=status)
    assert message in result.stderr


def test_a_model_without_a_cache(tmp_path):
    model = ROOT / "models" / "digits" / "model.onnx"
    assert "--state INPUT=OUTPUT" in dnnc(model, "--kv-cache", "-o", tmp_path, status=1).stderr
