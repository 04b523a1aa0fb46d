"""Lists of axes or sizes whose own length is open, and the numbers that stand for "no limit"."""

import numpy as np
import pytest
from support import normal
from text_models import int64, parse, refusal, run_failure, verify

X = normal(2, 1, 4)


def test_axes_of_open_length(tmp_path):
    model = parse("""
        g (float[2,1,n] x, int64[k] axes, int64[s] starts, int64[e] ends, int64[p] pads)
            => (kept, same, total, part, padded) {
            kept = ReduceMean (x, axes)
            same = ReduceMax <noop_with_empty_axes = 1> (x, axes)
            dropped = ReduceSum <keepdims = 0> (x, axes)
            total = ReduceL2 <keepdims = 0> (dropped)
            part = Slice (x, starts, ends, axes)
            padded = Pad (x, pads, "", axes)
        }""")
    feeds = [
        {"x": X, "axes": int64(axes), "pads": int64([1, 2] * len(axes))}
        | {"starts": int64([-1] * len(axes)), "ends": int64([9] * len(axes))}
        for axes in ([-1], [2, 0], [0, 1, 2])
    ]
    none = {name: int64([]) for name in feeds[0]} | {"x": X}
    verify(tmp_path, model, *feeds, (none, [X.mean(keepdims=True), X, abs(X.sum()), X, X]))
    too_many = feeds[0] | {"axes": int64([0, 1, 2, 0])}
    assert "at most 3 elements" in run_failure(tmp_path, model, too_many)


def test_sizes_of_open_length(tmp_path):
    model = parse("""
        g (float[2,1,4] x, int64[a] shape, int64[b] repeats, int64[c] sizes, int64[d] axes,
           float[e] scales, int64[2,f] places)
            => (float[?,?] flat, tiled, left, right, float[?,?] squeezed, resized,
                float[?,?] rows) {
            rows = GatherND (x, places)
            flat = Reshape (x, shape)
            tiled = Tile (x, repeats)
            left, right = Split <axis = 2> (x, sizes)
            squeezed = Squeeze (x, axes)
            resized = Resize (x, "", scales)
        }""")
    feed = {"x": X, "shape": int64([4, -1]), "repeats": int64([1, 2, 3]), "sizes": int64([1, 3])}
    feed |= {"axes": int64([1]), "scales": np.float32([1, 2, 2])}
    feed |= {"places": int64([[1, 0], [0, -1]])}
    verify(tmp_path, model, feed)
    assert "needs 3 elements" in run_failure(tmp_path, model, feed | {"repeats": int64([1, 2])})


def test_an_output_needs_one_rank(tmp_path):
    model = parse("g (float[8] x, int64[k] shape) => (y) { y = Reshape (x, shape) }")
    assert "--dim" in refusal(tmp_path, model)


@pytest.mark.parametrize("end", [2**31 - 1, 2**31 + 8])
def test_a_large_end_is_not_always_the_end(tmp_path, end):
    """The axis has over 2^31 elements, but nothing stores it."""
    text = """
        g (int8[n] x) => (last, count) <int64[1] all = {-1}> {
            side = Shape (x)
            square = Concat <axis = 0> (side, side)
            rows = Expand (x, square)
            line = Reshape (rows, all)
            last = Slice (line, start, end)
            rest = Slice (line, start, no_end)
            count = Size (rest)
        }"""
    ends = {"start": int64([end - 3]), "end": int64([end]), "no_end": int64([2**63 - 1])}
    x = np.arange(47000).astype(np.int8)
    expected = [x[np.arange(end - 3, end) % x.size], int64(x.size**2 - end + 3)]
    verify(tmp_path, parse(text, weights=ends), ({"x": x}, expected))
