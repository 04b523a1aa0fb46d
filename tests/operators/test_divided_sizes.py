"""Sizes that a model works out with Div, which rounds towards zero."""

import re

from support import dnnc, normal
from text_models import parse, run_failure, verify

# As PyTorch exports it: the size of the feature map comes before its convolution.
TOKENS = """
    g (float[1,2,h,w] x) => (float[1,3,?] y, int64[1] other)
    <int64[1] one = {1}, int64[1] four = {4}, int64[1] nine = {9}, int64[2] front = {1, 3}> {
        h = Shape <start = 2, end = 3> (x)
        w = Shape <start = 3> (x)
        h1 = Sub (h, four)
        h2 = Div (h1, four)
        h3 = Add (h2, one)
        w1 = Sub (w, four)
        w2 = Div (w1, four)
        w3 = Add (w2, one)
        count = Mul (h3, w3)
        shape = Concat <axis = 0> (front, count)
        short = Sub (h, nine)
        other = Div (short, four)
        map = Conv <strides = [4, 4]> (x, filters)
        y = Reshape (map, shape)
    }"""


def model():
    return parse(TOKENS, weights={"filters": normal(3, 2, 4, 4)})


def test_only_a_size_that_a_window_vouches_for_is_rounded_down(tmp_path):
    """`other` is -5 / 4 and -2 / 4, which rounding down would get wrong."""
    verify(tmp_path, model(), {"x": normal(1, 2, 4, 13)}, {"x": normal(1, 2, 7, 4)})
    graph = dnnc(tmp_path / "model.onnx", "-o", tmp_path / "out", "--dump", "fold").stdout
    assert set(re.findall(r"\((\w) \+ (-\d)\) % 4\) == 0", graph)) == {("h", "-9")}


def test_an_input_smaller_than_the_window_fails_the_run(tmp_path):
    assert "smaller than a window" in run_failure(tmp_path, model(), {"x": normal(1, 2, 3, 8)})
