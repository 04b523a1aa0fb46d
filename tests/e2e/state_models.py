"""The models behind programs/state.c. As a script, writes their bundles into a folder."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node
from support import dnnc, make_model, normal

CACHE = make_model(
    [
        make_node("Gather", ["table", "ids"], ["new"]),
        make_node("Concat", ["past", "new"], ["present"], axis=1),
        make_node("Einsum", ["new", "present"], ["scores"], equation="bqf,bkf->bqk"),
    ],
    {"past": normal(1, 1, 3), "ids": np.zeros((1, 1), np.int64)},
    ["present", "scores"],
    {"table": (np.arange(50)[:, None] + [0, 100, 200]).astype(np.float32)},
    shapes={"past": ["batch", "past", 3], "ids": ["batch", "tokens"]},
)

# A running sum with a batch of its own label, a sliding window, and a cache. The index is checked
# after all three have been written.
MIXED = make_model(
    [
        make_node("Identity", ["sum"], ["total"]),
        make_node("Add", ["sum", "x"], ["next_sum"]),
        make_node("Concat", ["window", "x"], ["longer"], axis=1),
        make_node("Slice", ["longer", "minus_two", "far", "one"], ["next_window"]),
        make_node("ReduceSum", ["next_window", "one"], ["recent"]),
        make_node("Concat", ["past_x", "x"], ["present_x"], axis=1),
        make_node("Gather", ["next_sum", "index"], ["entry"], axis=1),
    ],
    {name: normal(2, 1) for name in ("sum", "x", "window", "past_x")} | {"index": np.array(0)},
    ["total", "next_sum", "next_window", "recent", "present_x", "entry"],
    {"minus_two": [-2], "far": [1 << 40], "one": [1]},
    shapes={"sum": [None, 1], "x": ["n", 1], "window": ["n", None], "past_x": [None, None]},
)
MIXED_FLAGS = ["--state", "sum=next_sum", "--state", "window=next_window", "--kv-cache"]


OLD_DECODER = """
<ir_version: 8, opset_import: ["": 17]>
decoder (float[1, seq, 8] inputs_embeds, float[1, total] attention_mask, float[1, 1, past, 8] past)
    => (float[1, 1, seq, 8] y, float[1, 1, ?, 8] present)
< int64[1] second = {1}, int64[1] third = {2}, int64 zero = {0},
 int64 one = {1}, float hidden = {-1e9}, float nothing = {0}>
{
    x = Unsqueeze(inputs_embeds, second)
    present = Concat<axis = 2>(past, x)
    seq = Shape<start = 2, end = 3>(x)
    old = Shape<start = 2, end = 3>(past)
    square = Concat<axis = 0>(seq, seq)
    oblong = Concat<axis = 0>(seq, old)
    full = Expand(hidden, square)
    triangle = Trilu(full, one)
    zeros = Expand(nothing, oblong)
    causal = Concat<axis = 1>(zeros, triangle)

    is_kept = Cast<to = 9>(attention_mask)
    padded = Where(is_kept, causal, hidden)
    shape = Shape(padded)
    height = Gather(shape, zero)
    width = Gather(shape, one)
    rows = Range(zero, height, one)
    columns = Range(zero, width, one)
    upright = Unsqueeze(rows, second)
    all_rows = Expand(upright, shape)
    all_columns = Expand(columns, shape)
    row_index = Unsqueeze(all_rows, third)
    column_index = Unsqueeze(all_columns, third)
    index = Concat<axis = 2>(row_index, column_index)
    mask = ScatterND(causal, index, padded)

    keys = Transpose<perm = [0, 1, 3, 2]>(present)
    scores = MatMul(x, keys)
    masked = Add(scores, mask)
    weights = Softmax(masked)
    y = MatMul(weights, present)
}
"""


def write_bundles(folder: Path, target: str) -> None:
    for name, model, flags in ("cache", CACHE, ["--kv-cache"]), ("mixed", MIXED, MIXED_FLAGS):
        onnx.save(model, folder / f"{name}.onnx")
        dnnc(folder / f"{name}.onnx", *flags, "-t", target, "-o", folder / name)


if __name__ == "__main__":
    write_bundles(Path(sys.argv[1]), "cpu")
