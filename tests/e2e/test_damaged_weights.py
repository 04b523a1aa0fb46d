"""Creation checks the contents of a weights file."""

from pathlib import Path

import onnx
import pytest
from support import dnnc, normal, run
from text_models import parse

PROGRAM = Path(__file__).parent / "programs/damage.c"


# The larger is shared between threads. Both end in padding, and in part of a checksum's block.
@pytest.mark.parametrize(("target", "rows"), [("cpu", 3001), ("opencl", 7)])
def test_any_damage_is_refused(target, rows, tmp_path):
    text = """g (int64[1] row) => (float[1, 1001] y) {
        picked = Gather(table, row) y = Add(picked, bias)
    }"""
    model = parse(text, weights={"table": normal(rows, 1001), "bias": normal(1001)})
    onnx.save(model, tmp_path / "model.onnx")
    bundle = tmp_path / "bundle"
    dnnc(tmp_path / "model.onnx", "-t", target, "--weights", "file", "-o", bundle)
    run("make", "model_bench", "CFLAGS=-O1", cwd=bundle)
    run("cc", "-I.", PROGRAM, "libmodel.a", "-lm", "-lpthread", "-lOpenCL", cwd=bundle)
    run(bundle / "a.out", bundle / "model.weights", 57)

    once = ["./model_bench", "--runs", 0]
    run(*once, cwd=bundle)
    contents = bytearray((bundle / "model.weights").read_bytes())
    contents[len(contents) // 2] ^= 1
    (bundle / "model.weights").write_bytes(contents)
    assert "model.weights is damaged" in run(*once, cwd=bundle, status=1).stderr
    run(*once, "--skip-weights-check", cwd=bundle)
