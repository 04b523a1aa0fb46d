"""A table that a model looks up first and multiplies by last lies in one part."""

import json

import numpy as np
import onnx
import pytest
from mpi_jobs import dnnc_job
from support import dnnc, normal, write_case
from text_models import parse

from .comparison import TRAIN, assert_same_last_loss, assert_same_training, write

pytestmark = pytest.mark.usefixtures("in_own_folder")

WORDS, WIDTH, LAYERS = 400, 64, 12
TABLE_BYTES, LAYER_BYTES = 4 * WORDS * WIDTH, 4 * WIDTH * WIDTH
TOKENS = np.random.default_rng(0).integers(0, WORDS, 24)


def language_model(layers=LAYERS):
    body = " ".join(f"m{n} = MatMul(h{n}, w{n}) h{n + 1} = Tanh(m{n})" for n in range(layers))
    weights = {f"w{n}": normal(WIDTH, WIDTH, seed=n) / 8 for n in range(layers)}
    return parse(
        f"""tied (int64[n] x) => (float[n, {WORDS}] y) {{
            h0 = Gather(table, x)
            {body}
            turned = Transpose(table)
            logits = MatMul(h{layers}, turned)
            y = Softmax(logits)
        }}""",
        weights=weights | {"table": normal(WORDS, WIDTH) / 4},
    )


def parts_of(model, *flags):
    onnx.save(model, "inspected.onnx")
    return json.loads(dnnc("inspect", "inspected.onnx", "--json", *flags).stdout)["parts"]


def test_the_head_returns_to_the_first_part(tmp_path):
    first, last = parts_of(language_model(), "--split", 2)
    assert (first["head_node"], last["head_node"]) == ("MatMul 'logits'", None)
    assert last["weights_bytes"] % LAYER_BYTES == 0
    assert last["weights_bytes"] <= LAYERS * LAYER_BYTES
    assert ", and from MatMul 'logits' on" in dnnc("inspect", "inspected.onnx", "--split=2").stdout
    case = write_case(tmp_path / "case", language_model(), {"x": TOKENS})
    dnnc("verify", case, "--split", "cpu,cpu,cpu")
    dnnc_job("verify", case, "--split", 2)


@pytest.mark.parametrize(
    ("layers", "flags"),
    [
        (LAYERS, ["--split=2", "--micro-batch=4"]),
        (LAYERS, ["--split=cpu,opencl"]),
        (1, ["--split=3"]),
    ],
)
def test_the_head_stays_in_the_last_part(layers, flags):
    parts = parts_of(language_model(layers), *flags)
    assert not any(it["head_node"] for it in parts)
    assert parts[-1]["weights_bytes"] >= TABLE_BYTES


def test_a_table_that_learns_does_not_cross():
    write(language_model(), TOKENS, np.roll(TOKENS, 1))
    flags = ["--loss", "cross-entropy", "--optimizer", "sgd"]
    report = dnnc("inspect", "model.onnx", *flags, "--split=2", "--dim=n=8", "--json").stdout
    assert sum(it["bytes"] for it in json.loads(report)["crossings"]) < TABLE_BYTES / 4
    flags += ["--lr", 0.2, "--batch", 8, "--epochs", 2, "--validate", 0.25]
    whole = dnnc(*TRAIN, *flags, "-o", "whole.onnx").stdout
    parts = dnnc_job(*TRAIN, *flags, "--split", 2, "-o", "parts.onnx").stdout
    assert_same_training("parts.onnx")
    assert_same_last_loss(whole, parts)
