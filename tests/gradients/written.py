"""What random graphs are too small to reach: the algorithms of large layers, and long loops."""

from collections.abc import Mapping, Sequence

import numpy as np
from conformance.batches import add_prefix
from guarded import Array
from support import normal, reference
from text_models import int64, parse

from gradients.differences import Case, Run


def written_case(name: str, text: str, *runs: Mapping[str, Array]) -> Case:
    """Every float input is a source, unless it is a scalar."""
    model = parse(text)
    outputs = [reference(model, inputs) for inputs in runs]
    sources = [key for key, it in runs[0].items() if it.dtype == np.float32 and it.ndim]
    add_prefix(model.graph, f"{name}_")
    named = [{f"{name}_{key}": array for key, array in inputs.items()} for inputs in runs]
    prefixed = [f"{name}_{source}" for source in sources]
    return Case(name, model.graph, prefixed, list(map(Run, named, outputs)), {"": 21})


def filters(*shape: int) -> Array:
    return np.asarray(normal(*shape) / np.sqrt(np.prod(shape[1:])), np.float32)


def large_layers() -> Sequence[Case]:
    return [
        written_case(
            "winograd",
            """g (float[n, 40, 13, 18] x, float[36, 40, 3, 3] w) => (float[n, 36, 13, 17] y) {
                c = Conv <pads = [1, 1, 1, 0]> (x, w)  y = Tanh(c) }""",
            *({"x": normal(n, 40, 13, 18), "w": filters(36, 40, 3, 3)} for n in (3, 1)),
        ),
        written_case(
            "groups",
            """g (float[2, 15, 6, 7] x, float[12, 5, 3, 3] w) => (float[2, 12, 4, 5] y) {
                y = Conv <group = 3> (x, w) }""",
            {"x": normal(2, 15, 6, 7), "w": filters(12, 5, 3, 3)},
        ),
        written_case(
            "signal",
            """g (float[2, 64, n] x, float[72, 64, 5] w) => (float[2, 72, m] y) {
                y = Conv(x, w) }""",
            *({"x": normal(2, 64, n), "w": filters(72, 64, 5)} for n in (70, 5)),
        ),
        written_case(
            "norm",
            """g (float[5, 24, 55, 57] x, float[24] s, float[24] b, float[24, 1, 3, 3] d,
                  float[24, 24, 1, 1] w) => (float[5, 24, 28, 29] y) {
                c = Conv(x, w)
                n, mean, variance = BatchNormalization <training_mode = 1> (c, s, b, b, s)
                a = Softsign(n)
                y = Conv <group = 24, strides = [2, 2], pads = [1, 1, 1, 1]> (a, d) }""",
            {
                "x": normal(5, 24, 55, 57) + 2,
                "s": normal(24),
                "b": normal(24, seed=1),
                "d": filters(24, 1, 3, 3),
                "w": filters(24, 24, 1, 1),
            },
        ),
        written_case(
            "columns",
            """g (float[3, 90, 272] x, float[272, 100] w) => (float[3, 90, 100] y) {
                y = MatMul(x, w) }""",
            {"x": normal(3, 90, 272), "w": normal(272, 100)},
        ),
        written_case(
            "cell",
            """g (float[40, 8, 72] x, float[1, 288, 72] w, float[1, 288, 72] r, float[1, 576] b)
                => (float[40, 1, 8, 72] y) { y = LSTM <hidden_size = 72> (x, w, r, b) }""",
            {
                "x": normal(40, 8, 72),
                "w": normal(1, 288, 72) / 8,
                "r": normal(1, 288, 72, seed=1) / 8,
                "b": normal(1, 576),
            },
        ),
        written_case(
            "attention",
            """g (float[2, n, 8] q, float[2, 8, n] k, float[2, n, 8] v) => (float[2, n, 8] y) {
                s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v) }""",
            *(
                {"q": normal(2, n, 8), "k": normal(2, 8, n), "v": normal(2, n, 8, seed=1)}
                for n in (70, 3)
            ),
        ),
    ]


def long_loops() -> Sequence[Case]:
    """The first has a known number of trips. The data stop the second, at or between segments."""
    cell: dict[str, Array] = {"h": normal(2, 3), "w": filters(3, 3) / 2}
    return [
        written_case(
            "scan",
            """g (float[2, 3] h, float[3, 3] w, float[1030, 2, 3] xs)
                => (float[2, 3] last, float[1030, 2, 3] all) {
                last, all = Scan <num_scan_inputs = 1, body = b (float[2, 3] s, float[2, 3] x)
                    => (float[2, 3] t, float[2, 3] u) {
                    p = MatMul(s, w)  a = Add(p, x)  t = Tanh(a)  u = Mul(t, x) }> (h, xs) }""",
            {**cell, "xs": normal(1030, 2, 3)},
        ),
        written_case(
            "until",
            """g (float[2, 3] h, float[3, 3] w, int64 stop, bool go)
                => (float[2, 3] last, float[t, 2, 3] all) {
                last, all = Loop <body = b (int64 i, bool c, float[2, 3] s)
                    => (bool again, float[2, 3] t, float[2, 3] u) {
                    p = MatMul(s, w)  a = Add(p, h)  t = Tanh(a)  u = Mul(t, s)
                    again = Less(i, stop) }> ("", go, h) }""",
            *({**cell, "stop": int64(n), "go": np.array(True)} for n in (300, 127, 128, 0)),
        ),
    ]
