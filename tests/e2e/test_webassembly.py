"""`--isa wasm`: its kernels under WASI, and its ES module in Node and in Chromium."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from lookup_model import LOOKUP
from narrow_networks import write_integer_case, write_widened_case
from networks import DIGITS, Network
from onnx.helper import make_node
from state_models import CACHE
from support import DNNC, ROOT, dnnc, make_model, reference, run, write_case

from bench.host.browser import call_in_browser

PROGRAMS = Path(__file__).parent / "programs"
STRICT = "-O1 -Wall -Wextra -Werror"
TEXT = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 20]>
    text (string[n] words) => (string[n] doubled) { doubled = StringConcat(words, words) }
""")
ODD_NAME = '\ufeff"same"'
TEXT.graph.node.append(make_node("Identity", ["words"], [ODD_NAME]))
TEXT.graph.output.append(onnx.helper.make_value_info(ODD_NAME, TEXT.graph.input[0].type))


def network():
    net = Network({"batch": 1, "side": 9}, {"batch": 3, "side": 64})
    x = net.node("Relu", net.conv(net.input("batch", 3, "side", "side"), 16, 3, 3, 3))
    net.output("GlobalAveragePool", net.conv(x, 24, 16, 1, 1))
    return net.model()


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    zig = [f"CC={sys.executable} -m ziglang cc"]
    for name, model, flags, make in [
        ("lookup", LOOKUP, [], []),
        ("cache", CACHE, ["--kv-cache"], ["CFLAGS=-O0"]),
        ("text", TEXT, [], zig),
        ("net", network(), ["--weights", "file"], []),
    ]:
        onnx.save(model, folder / f"{name}.onnx")
        dnnc(f"{name}.onnx", "--isa", "wasm", *flags, "-o", name, cwd=folder)
        run("make", "-s", f"CFLAGS={STRICT}", *make, cwd=folder / name)
    shutil.copy(PROGRAMS / "module.mjs", folder)
    return folder


def in_node(script):
    code = f"console.log(JSON.stringify(await (await import('./{script.name}')).main()))"
    words = ["node", "--input-type=module", "-e", code]
    return json.loads(run(*words, cwd=script.parent, timeout=300).stdout)


@pytest.mark.full
@pytest.mark.parametrize(
    ("call", "threads"),
    [
        (in_node, 3),
        (call_in_browser, 3),
        (lambda script: call_in_browser(script, is_isolated=False), 1),
    ],
    ids=["node", "isolated page", "plain page"],
)
def test_the_module(bundles, call, threads):
    alone, shared = call(bundles / "module.mjs")
    assert (alone.pop("threads"), shared.pop("threads")) == (1, threads)
    assert alone == shared
    model = onnx.load(bundles / "net.onnx")
    for key, shape in ("outputs", (1, 3, 9, 9)), ("larger", (3, 3, 64, 64)):
        x = (np.arange(np.prod(shape)) * 37 % 64 / 32 - 1).reshape(shape).astype(np.float32)
        [expected] = reference(model, {model.graph.input[0].name: x})
        np.testing.assert_allclose(alone[key][0], expected.ravel(), atol=2e-4 * abs(expected).max())


@pytest.mark.full
def test_the_types_take_right_calls_and_refuse_wrong_ones(bundles):
    (bundles / "user.mts").write_text("""
        import { load, ModelError } from './lookup/lookup.mjs';
        import * as text from './text/text.mjs';
        const model = await load({ maxDims: { n: 4 } });
        const ids = { data: new BigInt64Array(1), shape: [1] };
        const scales = { data: new Float32Array(1), shape: [1, 1] };
        const rows: Float32Array = model.run({ ids, scales, count: ids.data }).rows.data;
        const words = { data: ['a'], shape: [1] };
        const doubled: string[] = (await text.load()).run({ words }).doubled.data;
        const isFull = (error: unknown) => error instanceof ModelError && error.code === 'FULL';
        // @ts-expect-error
        model.run({ ids: scales, scales, count: ids.data });
        // @ts-expect-error
        await load({ maxDims: { m: 4 } });
    """)
    flags = ["--strict", "--noEmit", "--target", "es2022", "--module", "nodenext"]
    run("tsc", *flags, "user.mts", cwd=bundles)


@pytest.mark.full
def test_the_example_page_names_what_is_drawn(tmp_path):
    ignored = shutil.ignore_patterns("build")
    folder = shutil.copytree(ROOT / "examples/browser", tmp_path / "page", ignore=ignored)
    run("make", f"DNNC={DNNC}", f"DIGITS={DIGITS / 'model.onnx'}", cwd=folder)
    assert (folder / "build/digits.wasm").stat().st_size < 100_000
    script = Path(shutil.copy(PROGRAMS / "draw_digits.mjs", folder))
    isolated, plain = call_in_browser(script), call_in_browser(script, is_isolated=False)
    assert isolated.pop("status") == "Ready, on two threads."
    assert plain.pop("status") == "Ready, on one thread."
    assert isolated == plain and plain["left"] == ""
    said = {digit: answer[:11] for digit, answer in plain["answers"].items()}
    assert said == {digit: f"This is a {digit}" for digit in "02367"}


def verify(case):
    dnnc("verify", case, "--isa", "wasm", env=os.environ | {"CFLAGS": STRICT})


@pytest.mark.full
def test_every_schedule(symbolic_case):
    verify(symbolic_case)


@pytest.mark.full
@pytest.mark.parametrize("write", [write_integer_case, write_widened_case])
def test_narrow_products(write, tmp_path):
    verify(write(tmp_path))


@pytest.mark.full
def test_weights_that_make_node_collect_garbage(tmp_path):
    table = np.arange(20 << 20, dtype=np.int32)
    inputs = {"ids": np.array([0, len(table) - 1])}
    model = make_model(
        [make_node("Gather", ["table", "ids"], ["y"])], inputs, ["y"], {"table": table}
    )
    verify(write_case(tmp_path, model, (inputs, [table[inputs["ids"]]])))


@pytest.mark.parametrize(
    ("flags", "words"), [(["--loss", "mse"], "cannot train"), (["--shared"], "no shared library")]
)
def test_what_cannot_work_is_refused(flags, words, tmp_path):
    result = dnnc(DIGITS / "model.onnx", "--isa", "wasm", *flags, "-o", tmp_path, status=2)
    assert words in result.stderr
