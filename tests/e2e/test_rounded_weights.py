"""How closely --weight-type rounds, and that a tied embedding is stored once."""

import numpy as np
import pytest
from support import dnnc, normal, saved, write_case
from text_models import parse

TIED = """m (int64[n] ids) => (float[n, 128] x, float[n, 200] logits) {
    x = Gather(table, ids)
    logits = MatMul(x, head)
}"""


def stored_bytes(folder, *flags):
    dnnc(folder / "model.onnx", "--weights", "file", "--name", "m", "-o", folder / "out", *flags)
    return (folder / "out" / "m.weights").stat().st_size


@pytest.mark.parametrize(
    ("flags", "size"),
    [
        ("", 4),
        ("--weight-type fp16", 2),
        ("--weight-type int8", 1),
        ("--weight-type int4", 1),
        ("--weight-type int8 -t opencl", 1),
    ],
)
def test_a_tied_embedding_is_stored_once(flags, size, tmp_path):
    table = normal(200, 128)
    model = parse(TIED, weights={"table": table, "head": table.T.copy()})
    case = write_case(tmp_path, model, {"ids": np.int64([0, 199, 17, -1])})
    assert stored_bytes(case, *flags.split()) < 1.6 * size * table.size  # panels are padded
    dnnc("verify", case, *flags.split())


def test_a_table_that_differs_in_its_last_weight_is_not_tied(tmp_path):
    table = normal(200, 128)
    head = table.T.copy()
    head[-1, -1] += 1
    model = parse(TIED, weights={"table": table, "head": head})
    dnnc("verify", write_case(tmp_path, model, {"ids": np.int64([199])}))


def lost_by_plain_rounding(weights, kind):
    """With a grid from each block's least weight to its greatest."""
    blocks = weights.T.reshape(-1, 64 if kind == "int8" else 32)
    steps = np.abs(blocks).max(1) / 127 if kind == "int8" else np.ptp(blocks, axis=1) / 15
    return np.linalg.norm(blocks - np.round(blocks / steps[:, None]) * steps[:, None])


@pytest.mark.parametrize("kind", ["int8", "int4"])
def test_scales_are_searched_and_small_channels_get_finer_steps(kind, tmp_path):
    weights = normal(128, 256)
    weights[::16] /= 10
    text = "m (float[128, 128] x) => (float[128, 256] y) { y = MatMul(x, w) }"
    model = saved(tmp_path, parse(text, weights={"w": weights}))
    np.save(tmp_path / "x.npy", np.eye(128, dtype=np.float32))
    dnnc("run", model, "--weight-type", kind, "-i", f"x={tmp_path}/x.npy", "--save", tmp_path)
    lost = np.load(tmp_path / "output_0.npy") - weights
    assert np.linalg.norm(lost) < 0.96 * lost_by_plain_rounding(weights, kind)
    assert lost[::16].std() < 0.15 * lost.std()


def test_weights_too_tiny_for_a_scale_are_not_rounded_to_zero(tmp_path):
    text = "m (float[2, 64] x) => (float[2, 64] y) { y = MatMul(x, w) }"
    model = parse(text, weights={"w": normal(64, 64) * np.float32(1e-37)})
    case = write_case(tmp_path, model, {"x": normal(2, 64) * np.float32(1e37)})
    dnnc("verify", case, "--weight-type", "int8")
