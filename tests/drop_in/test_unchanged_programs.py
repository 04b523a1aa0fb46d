"""One command or call puts dnnc in ONNX Runtime's place, with or without a compiler."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import run
from text_models import parse

PROGRAM = """
import importlib.metadata, multiprocessing, sys
import numpy as np
import onnxruntime as ort
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def work(path):
    session, x = ort.InferenceSession(path), np.float32([1, 2])
    try:
        session.run(None, {"x": x[:1]})
    except InvalidArgument:
        return session.run(None, {"x": x})[0].tolist(), "dnnc" in ort.get_build_info()

if __name__ == "__main__":
    assert importlib.metadata.version("onnxruntime") == ort.__version__
    assert InferenceSession is ort.InferenceSession
    assert _pybind_state.Fail is ort.capi.onnxruntime_pybind11_state.Fail
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*work(sys.argv[1]), *pool.apply(work, [sys.argv[1]]))
"""
ON_DNNC = "[2.0, 6.0] True [2.0, 6.0] True\n"
LAUNCHER = [sys.executable, "-m", "dnnc.onnxruntime"]


def write_model(folder, weights):
    text = "g (float[2] x) => (float[2] y) { y = Mul(x, w) }"
    model = parse(text, weights={"w": np.float32(weights)})
    (folder / "data").unlink(missing_ok=True)
    external = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(model, folder / "model.onnx", **external)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (folder / "program.py").write_text(PROGRAM)
    write_model(folder, [2, 3])
    return folder


def test_a_program_and_its_children_run_on_dnnc(app):
    plain = run(sys.executable, "program.py", "model.onnx", cwd=app)
    assert plain.stdout == ON_DNNC.replace("True", "False")
    assert run(*LAUNCHER, "program.py", "model.onnx", cwd=app).stdout == ON_DNNC
    assert run(*LAUNCHER, "-m", "program", "model.onnx", cwd=app).stdout == ON_DNNC


def test_one_call_does_it_where_onnx_runtime_is_not_installed(app, tmp_path, monkeypatch):
    for path in Path(np.__file__).parent.parent.glob("numpy*"):
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    bare = [sys.executable, "-S", "-c"]
    assert "No module named" in run(*bare, "import onnxruntime", status=1).stderr
    script = """import dnnc.onnxruntime; dnnc.onnxruntime.install()
import importlib.metadata, program
print(*program.work("model.onnx"), importlib.metadata.version("onnxruntime"))"""
    assert run(*bare, script, cwd=app).stdout == "[2.0, 6.0] True 1.32.0\n"


def test_builds_ship_with_a_program_and_need_no_compiler(app, tmp_path, monkeypatch):
    saving = ["--save", tmp_path / "sessions", "--flags=--isa portable"]
    assert run(*LAUNCHER, *saving, "program.py", "model.onnx", cwd=app).stdout == ON_DNNC
    elsewhere = shutil.copytree(app, tmp_path / "elsewhere")
    (tmp_path / "sessions").rename(elsewhere / "sessions")
    monkeypatch.setenv("CC", "false")
    monkeypatch.setenv("DNNC_CACHE", str(tmp_path / "cache"))
    loading = [*LAUNCHER, "--load", "sessions", sys.executable, "program.py", "model.onnx"]
    assert run(*loading, cwd=elsewhere).stdout == ON_DNNC
    assert not (tmp_path / "cache").exists()
    write_model(elsewhere, [4, 5])  # only the external data differ
    assert "has no session for" in run(*loading, cwd=elsewhere, status=1).stderr


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ([], 2, "name a program"),
        (["--load", "absent", "program.py"], 2, "no folder 'absent'"),
        (["--load", ".", "--flags=-O0", "program.py"], 2, "built already"),
        (["no-such-command"], 127, "cannot start 'no-such-command'"),
    ],
)
def test_bad_usage(words, status, cause, app):
    assert cause in run(*LAUNCHER, *words, cwd=app, status=status).stderr


def test_it_is_too_late_once_onnx_runtime_is_imported():
    script = "import onnxruntime, dnnc.onnxruntime; dnnc.onnxruntime.install()"
    assert "already imported" in run(sys.executable, "-c", script, status=1).stderr


def test_a_terminal_shows_a_build_and_nothing_else_does(app, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    shutil.copy(app / "data", tmp_path)
    command = [sys.executable, "-c", "import dnnc, sys; dnnc.InferenceSession(sys.argv[1])"]

    def shown(path):
        ours, theirs = pty.openpty()
        with os.fdopen(ours, "rb", 0) as terminal, os.fdopen(theirs, "wb", 0) as end:
            subprocess.run([*command, path], stderr=end, check=True)
            end.write(b"$")
            text = b""
            while not text.endswith(b"$"):
                text += terminal.read(4096)
        return text.decode()

    path = shutil.copy(app / "model.onnx", tmp_path / "odd\x1b[2J.onnx")
    first = shown(path)
    assert r"dnnc: first use of 'odd\x1b[2J.onnx', 0 s: " in first
    assert first.endswith("\r\x1b[K$")
    assert shown(path) == "$"
    assert run(*command, shutil.copy(path, tmp_path / "other.onnx")).stderr == ""
    monkeypatch.setenv("DNNC_PROGRESS", "1")
    (tmp_path / "data").unlink()
    last = run(*command, tmp_path / "other.onnx", status=1).stderr.splitlines()[-1]
    assert last.startswith("dnnc.errors.CompileError: /") and "data' is missing" in last
