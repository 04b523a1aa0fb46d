"""What loops, checks, sorts and scatters ask of a GPU, as the logging driver sees it, and that the
loops still give the right values."""

import numpy as np
import pytest
from guarded import ERROR_VALUE, QUICK, QUICK_POCL, Program, Request
from support import dnnc, normal, reference, run, saved
from text_models import int64, parse

from bench.occupancy.estimate import LONG_LOOP, estimate_run
from bench.occupancy.logged_run import PROFILES, build_driver, read_profile, run_logged

# Each loop has a length of its own. Sizes are odd, so that a stack's slices are not aligned.
HIDDEN, FEATURES, WORDS = 35, 33, 11
LOOPS = parse(
    f"""
    loops (
        float[lstm, n, {FEATURES}] a, float[gru, n, {FEATURES}] b, float[late, n, {FEATURES}] c,
        float[rnn, n, {FEATURES}] d, float[cell, n, {FEATURES}] e, float[joined, n, {FEATURES}] f,
        int64[lookup, n] words, int32[n] lengths, float[n, {HIDDEN}] start, int64[n] rows,
        int64[n, 2] points
    ) => (
        float[] ya, float[] yb, float[] yc, float[] yd, float[] ye, float[] yf, float[] last_f,
        float[] before_f, float[] looked_up, int64[] counted, float[] picked, float[] scattered
    ) <int64 zero = {{0}}, int64 one = {{1}}, int64[1] zeros = {{0}}> {{
        ya = LSTM <hidden_size = {HIDDEN}> (a, w4, r4, "", lengths)
        yb = GRU <hidden_size = {HIDDEN}, direction = "reverse"> (b, w3, r3, "", lengths)
        yc = GRU <hidden_size = {HIDDEN}, linear_before_reset = 1> (c, w3, r3)
        yd = RNN <hidden_size = {HIDDEN}> (d, w1, r1)

        shape = Shape(e)
        trips = Gather(shape, zero)
        he, ce, ye = Loop <body = cell (int64 i, bool go, float[n, ?] h, float[n, ?] m)
                                  => (bool on, float[] h2, float[] m2, float[] out) {{
            on = Identity(go)
            x = Gather(e, i)
            from_x = MatMul(x, of_x)
            from_h = MatMul(h, of_h)
            gates = Add(from_x, from_h)
            keep, add = Split <axis = 1, num_outputs = 2> (gates)
            share = Sigmoid(keep)
            kept = Mul(share, m)
            m2 = Add(kept, add)
            h2 = Tanh(m2)
            out = Identity(h2)
        }}> (trips, "", start, start)

        sums = ReduceSum <keepdims = 0> (start, zeros)
        last_f, sum_f, yf, before_f = Scan <
            num_scan_inputs = 1, scan_input_directions = [1],
            body = joined (float[n, ?] h, float[?] s, float[n, ?] x)
                   => (float[] h2, float[] s2, float[] out, float[] old) {{
            both = Concat <axis = 1> (x, h)
            mixed = MatMul(both, of_both)
            h2 = Tanh(mixed)
            s2 = Neg(s)
            out = Mul(mixed, s)
            old = Identity(h)
        }}> (start, sums, f)

        looked_up, counted = Scan <num_scan_inputs = 1,
            body = lookup (float[n, ?] h, int64 k, int64[n] word) => (float[] h2, int64 k2) {{
            row = Gather(table, word)
            h2 = Add(h, row)
            k2 = Add(k, one)
        }}> (start, zero, words)

        is_long = Greater(trips, one)
        picked = If <then_branch = long () => (float[] p) {{ p = Gather(start, rows) }},
                     else_branch = short () => (float[] q) {{ q = Gather(table, rows) }}> (is_long)
        values = Cast <to = 1> (rows)
        scattered = ScatterND <reduction = "add"> (start, points, values)
    }}
    """,
    weights={f"w{gates}": normal(1, gates * HIDDEN, FEATURES) / 5 for gates in (1, 3, 4)}
    | {f"r{gates}": normal(1, gates * HIDDEN, HIDDEN) / 5 for gates in (1, 3, 4)}
    | {"of_x": normal(FEATURES, 2 * HIDDEN) / 5, "of_h": normal(HIDDEN, 2 * HIDDEN) / 5}
    | {"of_both": normal(FEATURES + HIDDEN, HIDDEN) / 8, "table": normal(WORDS, HIDDEN)},
)
LENGTHS = ("lstm", "gru", "late", "rnn", "cell", "joined", "lookup")

LARGE = parse(
    """
    large (
        float[n] x, int64[n] at, int64[n, 2] points, float[1000, 1000] table, bool[n] mask,
        float[1, 4, side, side] image, int64[1, 4, side, side] places, float[1, boxes, 4] corners,
        float[1, 2, boxes] scores, float[1, 150000] logits
    ) => (
        float[] added, float[] replaced, float[] unpooled, float[] sums, float[] best,
        int64[] found, int64[] kept, float[] chosen, float[] taken, int64[] largest, int32[] drawn
    ) <int64 zero = {0}, int64[1] k = {200}> {
        added = ScatterElements <reduction = "add"> (x, at, x)
        replaced = ScatterND(table, points, x)
        unpooled = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (image, places)
        sums = CumSum(x, zero)
        best, order = TopK(x, k)
        found = NonZero(x)
        kept = NonMaxSuppression(corners, scores, k)
        chosen = Compress(x, mask)
        taken = Gather(x, at)
        largest = ArgMax(x)
        drawn = Multinomial(logits)
    }
    """
)


@pytest.fixture(scope="module")
def logger(tmp_path_factory):
    """Builds a model, and returns a function from its sizes to the log of a run on a card."""
    vendors = build_driver(tmp_path_factory.mktemp("driver"))

    def build(model):
        folder = tmp_path_factory.mktemp(model.graph.name)
        bundle = folder / "bundle"
        dnnc(saved(folder, model), "-t", "opencl", "--no-validate", "--name", "model", "-o", bundle)
        run("make", "model_bench", "CFLAGS=-O0", cwd=bundle)

        def log(**sizes):
            flags = [word for name in sizes for word in ("--dim", f"{name}={sizes[name]}")]
            return run_logged(bundle, flags, vendors, PROFILES["card"])

        return log

    return build


@pytest.fixture(scope="module")
def commands(logger):
    log = logger(LOOPS)
    return lambda **sizes: log(**dict.fromkeys(LENGTHS, 20) | {"n": 3} | sizes).last_run()


@pytest.mark.parametrize(
    ("loop", "count"),
    [("lstm", 2), ("gru", 2), ("late", 2), ("rnn", 1), ("cell", 2), ("joined", 2)],
)
def test_the_commands_of_a_step(commands, loop, count):
    assert len(commands(**{loop: 30})) - len(commands()) == 10 * count


def test_all_checks_are_read_once_at_the_end(commands):
    calls = commands()
    (wait,) = [place for place, call in enumerate(calls) if call.get("waits")]
    assert {call["call"] for call in calls[wait:]} == {"read"}


def test_no_work_item_loops_over_a_large_tensor(logger):
    log = logger(LARGE)(n=2_000_000, side=700, boxes=20_000)
    launches, _ = estimate_run(log, read_profile(PROFILES["card"]))
    assert {it.kernel: it.trips for it in launches if it.trips >= LONG_LOOP} == {}
    assert max(it.groups * it.group_size for it in launches) >= 2_000_000


def inputs(steps, batch):
    found = {name: normal(steps, batch, FEATURES, seed=ord(name)) for name in "abcdef"}
    found["words"] = np.arange(steps * batch).reshape(steps, batch) % WORDS
    found["lengths"] = np.int32([steps, 1, steps - 1][:batch])
    found |= {"start": normal(batch, HIDDEN), "rows": -np.arange(batch)}
    return found | {"points": int64([[0, 7]] * batch)}


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_the_loops_give_their_values_and_their_first_failure(target, tmp_path):
    environment = QUICK_POCL | {"DNNC_SCHEDULES": "gpu"}
    flags = ["-t", target, "--no-validate", *(f"--dim={it}=1..8" for it in (*LENGTHS, "n"))]
    program = Program(tmp_path / "bundle", environment).build(saved(tmp_path, LOOPS), flags, QUICK)
    good = [Request(list(it.values()), reference(LOOPS, it)) for it in (inputs(5, 3), inputs(1, 1))]

    def spoiled(steps, batch, *names):
        bad = inputs(steps, batch)
        for name in names:
            bad[name].flat[0] = 1 << 40
        return Request(list(bad.values()), good[steps == 1].outputs)

    failures = [
        (spoiled(5, 3, "words", "rows", "points"), "Gather 'row'"),
        (spoiled(5, 3, "rows", "points"), "Gather 'p'"),
        (spoiled(1, 1, "rows"), "Gather 'q'"),
        (spoiled(5, 3, "points"), "ScatterND"),
    ]
    results = program.run([*(request for request, _ in failures), *good])
    for (_, culprit), result in zip(failures, results, strict=False):
        assert (result.status, culprit in result.message) == (ERROR_VALUE, True), result.message
    for request, result in zip(good, results[len(failures) :], strict=True):
        for actual, expected in zip(result.outputs, request.outputs, strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-5)
