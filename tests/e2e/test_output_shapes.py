"""Shapes before a run: in C, in the generated example, and in Python's first run."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import support
from output_shapes_model import SHAPES
from support import run

import dnnc
from dnnc._library import Context

PROGRAM = Path(__file__).parent / "programs/output_shapes.c"


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_the_shapes_are_those_of_the_run(target, tmp_path):
    onnx.save(SHAPES, tmp_path / "shapes.onnx")
    support.dnnc("shapes.onnx", "-t", target, "-o", ".", cwd=tmp_path)
    run("make", "CFLAGS=-O0 -Wall -Wextra -Werror", cwd=tmp_path)
    libraries = ["libshapes.a", "-lm", "-lpthread", "-lOpenCL"]
    run("cc", "-I.", PROGRAM, *libraries, "-o", "program", cwd=tmp_path)
    run("./program", cwd=tmp_path)
    assert "output 0: [3, 1, 4]" in run("./shapes_example", 3, 11, cwd=tmp_path).stdout


def test_a_first_run_in_python_is_not_repeated(monkeypatch, tmp_path):
    monkeypatch.setenv("DNNC", str(support.DNNC))
    monkeypatch.setenv("DNNC_CACHE", str(tmp_path))
    runs = []
    original = Context.run
    monkeypatch.setattr(Context, "run", lambda *given: runs.append(1) or original(*given))
    session = dnnc.InferenceSession(SHAPES.SerializeToString())
    for width in 9, 41:
        feed = {"x": np.ones((2, 1, width), np.float32), "count": np.array(width)}
        shapes = [output.shape for output in session.run(None, feed)]
        assert shapes == [(2, 1, (width - 3) // 2), (3, 2 * width), (width,), ()]
    assert len(runs) == 2
