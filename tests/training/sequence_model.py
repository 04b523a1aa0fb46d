"""A small language model with dropout. As a program, it writes that to the given path."""

import sys

import onnx
from support import normal
from text_models import parse

LANGUAGE_MODEL = parse(
    """
    lm (int64[n, s] tokens) => (float[n, s, 11] y) <float ratio = {0.3}, bool trains = {1}> {
        a = Gather(table, tokens)
        b = MatMul(a, w)
        c = Relu(b)
        d = Dropout(c, ratio, trains)
        y = MatMul(d, v)
    }""",
    weights={"table": normal(11, 32), "w": normal(32, 32) / 6, "v": normal(32, 11) / 6},
)

if __name__ == "__main__":
    onnx.save(LANGUAGE_MODEL, sys.argv[1])
