"""A bundle stands alone, is reproducible, and is written without harm to its folder."""

import json
import os
import shutil

import numpy as np
import onnx
import pytest
from networks import CASES, DIGITS
from onnx import helper
from support import DNNC, ROOT, check, dnnc, make_model, normal, run

MODEL = DIGITS / "model.onnx"


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize(
    ("compiler", "weights"), [("gcc", "embed"), ("clang", "file")], ids=["gcc", "clang"]
)
def test_a_copy_builds_without_warnings_and_runs(compiler, weights, target, tmp_path):
    model = CASES / "exports/detector_nms_dynamo/model.onnx"
    dnnc(model, "--name", "net", "-t", target, "--weights", weights, "-o", tmp_path / "first")
    folder = shutil.move(tmp_path / "first", tmp_path / "some other place")
    make = ["make", "-s", f"CC={compiler}", "CFLAGS=-O2 -Wall -Wextra -Werror"]
    run(*make, cwd=folder)
    assert "output 0: [" in run("./net_example", cwd=folder).stdout
    run(*make, "shared", cwd=folder)
    assert " T net_run\n" in run("nm", "-D", folder / "libnet.so").stdout
    timing = run(*make, "bench", "BENCH_FLAGS=--runs 3 --json", cwd=folder).stdout
    assert json.loads(timing)["runs"] == 3


@pytest.mark.parametrize(
    ("stem", "name", "flags"),
    [
        ("plan", "plan", []),
        ("bench", "bench", []),
        ("x", "x_model", []),
        ("open", "open", ["-t", "opencl"]),
        ("static", "static", ["--freestanding"]),
    ],
)
def test_a_name_that_the_runtime_or_the_system_uses_too(stem, name, flags, tmp_path):
    model = shutil.copy(MODEL, tmp_path / f"{stem}.onnx")
    dnnc(model, "-O0", *flags, "-o", tmp_path)
    assert f" {name}_run(" in (tmp_path / f"{name}.h").read_text()
    run("cc", "-fsyntax-only", "-Werror", *tmp_path.glob("*.c"))


@pytest.mark.parametrize("flag", ["-ffast-math", "-ffinite-math-only"])
def test_fast_math_stops_the_build(flag, tmp_path):
    dnnc(MODEL, "-o", tmp_path)
    errors = run("make", "model.o", f"CFLAGS=-O2 {flag}", cwd=tmp_path, status=2).stderr
    assert f"Build without {flag}" in errors


@pytest.mark.quick
@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("name", ["cnn_dynamo", "llama_dynamo", "while_if_torchscript"])
def test_bundles_are_byte_identical(name, target, tmp_path):
    case = CASES / "exports" / name
    dnnc(case / "model.onnx", "-t", target, "-o", tmp_path / "a")
    dnnc("model.onnx", "-t", target, "-o", tmp_path / "b", cwd=case)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.quick
def test_committed_files_are_current(tmp_path):
    run(ROOT / "scripts" / "regenerate", DNNC, tmp_path)
    fresh = contents(tmp_path)
    assert {"docs/operators.md", "generated/digits-opencl/digits.cl"} <= fresh.keys()
    committed = contents(ROOT / "generated")
    committed = {f"generated/{name}": text for name, text in committed.items()}
    committed["docs/operators.md"] = (ROOT / "docs" / "operators.md").read_bytes()
    stale = [name for name, text in fresh.items() if committed.get(name) != text]
    assert not stale, "run scripts/regenerate"


def test_the_default_folder_is_named_for_the_model(tmp_path):
    shutil.copy(MODEL, tmp_path / "my net-v2.onnx")
    dnnc("my net-v2.onnx", cwd=tmp_path)
    assert (tmp_path / "generated/my_net_v2-cpu/my_net_v2.h").exists()


@pytest.mark.parametrize("name", ["Makefile", "model.c"])
def test_foreign_files_are_never_overwritten(name, tmp_path):
    (tmp_path / name).write_text("mine")
    assert name in dnnc(MODEL, "-o", tmp_path, status=1).stderr
    assert contents(tmp_path) == {name: b"mine"}


def test_a_new_bundle_replaces_only_the_old_one(tmp_path):
    dnnc(MODEL, "-t", "opencl", "--weights", "file", "-o", tmp_path / "reused")
    (tmp_path / "reused" / "notes.txt").write_text("mine")
    for folder in ("reused", "fresh"):
        dnnc(MODEL, "-o", tmp_path / folder)
    assert contents(tmp_path / "reused") == contents(tmp_path / "fresh") | {"notes.txt": b"mine"}


ODD_NAMES = [
    "*/ #error comment /*",
    "line\n#error newline",
    "backslash\\",
    "trigraph??/",
    '"); int quote; ("',
    "%s%n @NAME@ bundle_run",
    "\x1b[2Jescape",
    "int",
    "名前",
    "a.b",
    "a_b",
]


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_names_stay_text(target, tmp_path):
    inputs = {name: normal(3, seed=seed) for seed, name in enumerate(ODD_NAMES)}
    nodes = [helper.make_node("Relu", [name], [f"y{name}"], name) for name in ODD_NAMES]
    outputs = [node.output[0] for node in nodes]
    model = make_model(nodes, inputs, outputs, shapes={name: [name] for name in ODD_NAMES})
    assert "\x1b" not in check(tmp_path, model, inputs, flags=["-t", target]).stdout

    folder = tmp_path / "bundle"
    dnnc(tmp_path / "model.onnx", "-t", target, "-o", folder)
    run("cc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", *folder.glob("*.c"))
    bench = dnnc("bench", tmp_path / "model.onnx", "-t", target, "--runs", 1, "--profile", "--json")
    assert any("int quote" in step["nodes"] for step in json.loads(bench.stdout)["profile"])


def test_external_data_is_found_beside_the_model(tmp_path):
    weights = normal(40, 30)
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = make_model([product], {"x": normal(2, 40)}, ["y"], {"w": weights})
    for folder in ("model", "elsewhere"):
        (tmp_path / folder).mkdir()
    onnx.save(model, tmp_path / "model/m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "elsewhere/m.data").write_bytes(bytes(weights.nbytes))
    np.save(tmp_path / "x.npy", normal(2, 40))
    command = ["run", "../model/m.onnx", "-i", "x=../x.npy", "--save", "."]
    dnnc(*command, cwd=tmp_path / "elsewhere")
    result = np.load(tmp_path / "elsewhere/output_0.npy")
    np.testing.assert_allclose(result, normal(2, 40) @ weights, atol=1e-4)

    (tmp_path / "model/m.data").write_bytes(b"short")
    assert "truncated" in dnnc(*command, cwd=tmp_path / "elsewhere", status=1).stderr
    (tmp_path / "model/m.data").unlink()
    assert "m.data' is missing" in dnnc(*command, cwd=tmp_path / "elsewhere", status=1).stderr


def test_shared_builds_the_library_without_make(tmp_path):
    flags = ["--shared", "-O0", "-o", tmp_path / "out"]
    broken = dnnc(MODEL, *flags, env=os.environ | {"CFLAGS": "-ffast-math"}, status=1)
    assert "C compiler failed" in broken.stderr and not (tmp_path / "out").exists()
    assert "--amalgamate" in dnnc(MODEL, *flags, "--amalgamate", status=2).stderr
    assert "--isa wasm" in dnnc(MODEL, *flags, "--isa", "wasm", status=2).stderr
    dnnc(MODEL, *flags, env=os.environ | {"CFLAGS": "-O0"})
    run("cc", "model_example.c", "./libmodel.so", cwd=tmp_path / "out")
    assert "[1, 10]" in run("./a.out", cwd=tmp_path / "out").stdout


@pytest.mark.parametrize("flags", ["-t opencl", "--freestanding"])
def test_cmake_builds_a_bundle_within_a_project(flags, tmp_path):
    dnnc(MODEL, "--name", "digits", "-O0", *flags.split(), "-o", tmp_path / "model")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nadd_subdirectory(model)\n"
        "add_executable(app model/digits_example.c)\ntarget_link_libraries(app dnnc::digits)\n"
    )
    run("cmake", "-B", "build", "-DCMAKE_C_FLAGS=-ffast-math", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert "[1, 10]" in run(tmp_path / "build/app").stdout


def test_a_projects_own_cmake_file_stays(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    for _ in range(2):
        dnnc(MODEL, "--no-validate", "-o", tmp_path)
        assert (tmp_path / "CMakeLists.txt").read_text() == "mine"
    assert (tmp_path / "model.c").exists()


def test_the_declarations_of_opencl_are_those_of_khronos(tmp_path):
    """C accepts a second declaration or macro only if it is the same as the first."""
    ours = ROOT / "runtime/opencl/bundle_opencl_api.h"
    (tmp_path / "both.c").write_text(f'#include <CL/cl.h>\n#include "{ours}"\n')
    run("cc", "-DCL_TARGET_OPENCL_VERSION=120", "-Werror", "-fsyntax-only", tmp_path / "both.c")
