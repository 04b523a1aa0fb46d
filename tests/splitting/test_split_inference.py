"""Split models give the whole model's results, as threads and as processes."""

import json
import os
import re
import signal
import subprocess

import numpy as np
import pytest
from mpi_jobs import dnnc_job, run_job
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, dnnc, normal, reference, run, saved, write_case
from text_models import int64, parse

from bench.host.mpi import ISOLATED, mpi_environment
from bench.workloads.stacked_lstm import stacked_lstm
from dnnc import InferenceSession

LLAMA = ROOT / "tests/cases/exports/llama_dynamo"
WIDTH = 96
WEIGHTS = {f"w{n}": normal(WIDTH, WIDTH, seed=n) / 10 for n in range(6)}

# With a part for almost each node, values skip parts, go backwards between trips, and have sizes
# that another part's branch, loop or data decide.
TANGLED = parse(
    """
    tangled (float[n, 96] x, int64[k] rows, int64 trips)
        => (float[?, ?] early, float[?, ?] y, float[?, ?, ?] all, int64[?, ?] places)
        <float zero = {0}, bool yes = {1}, int64[1] first = {0}> {
        early = MatMul(x, w0)
        total = ReduceSum <keepdims = 0> (x)
        is_positive = Greater(total, zero)
        a = If(is_positive) <
            then_branch = longer () => (float[?, ?] b) {
                c = MatMul(early, w1)
                b = Concat <axis = 0> (c, x)
            },
            else_branch = same () => (float[?, ?] d) { d = MatMul(x, w1) }>
        grown, last, all = Loop(trips, yes, a, x) <
            body = trip (int64 i, bool going, float[?, ?] list, float[?, ?] h)
                => (bool more, float[?, ?] longer_list, float[?, ?] next, float[?, ?] each) {
                e = MatMul(h, w2)
                longer_list = Concat <axis = 0> (list, e)
                f = MatMul(longer_list, w3)
                g = ReduceMean(f, first)
                j = Add(g, e)
                next = MatMul(j, w4)
                each = Tanh(next)
                length = Size(longer_list)
                limit = Constant <value_int = 2000> ()
                more = Less(length, limit)
            }>
        picked = Gather(grown, rows)
        y = MatMul(picked, w5)
        is_large = Greater(y, zero)
        places = NonZero(is_large)
    }""",
    weights=WEIGHTS,
)

LAYERS = parse(
    """
    layers (float[n, 96] x, int64[n] choice) => (float[n, 96] hidden, float[n, 96] y) {
        a = MatMul(x, w0)
        hidden = Relu(a)
        b = MatMul(hidden, w1)
        c = Gather(w3, choice)
        d = Mul(b, c)
        y = MatMul(d, w2)
    }""",
    weights=WEIGHTS,
)

# A sum in the first part and a cache in the second, which can fail after both are written.
STATEFUL = parse(
    """
    stateful (float[1, 96] x, float[1, 96] sum, float[past, 96] past, int64[1] row)
        => (float[1, 96] next_sum, float[?, 96] present, float[1, 96] y) {
        a = MatMul(x, w0)
        next_sum = Add(sum, a)
        b = MatMul(next_sum, w1)
        present = Concat <axis = 0> (past, b)
        y = Gather(present, row)
    }""",
    weights=WEIGHTS,
)


def layer_inputs(count):
    return {"x": normal(count, WIDTH), "choice": np.arange(count) % WIDTH}


def test_every_kind_of_value_crosses(tmp_path):
    sets = [
        {"x": sign * abs(normal(count, WIDTH)), "rows": int64(rows), "trips": int64(trips)}
        for sign, count, rows, trips in [(1, 3, [0, 8, 2], 2), (-1, 2, [1], 100), (1, 1, [], 1)]
    ]
    case = write_case(tmp_path, TANGLED, *sets)
    parts = ",".join(["cpu"] * 16)
    report = json.loads(dnnc("inspect", case / "model.onnx", "--split", parts, "--json").stdout)
    assert any(0 < it["to"] < it["from"] for it in report["crossings"])
    dnnc("verify", case, "--split", parts)


def test_a_decoder_keeps_its_cache_in_two_processes():
    assert "MISMATCH" not in dnnc_job("verify", LLAMA, "--kv-cache", "--split", 2).stdout


def test_parts_may_have_different_targets(tmp_path):
    case = write_case(tmp_path, LAYERS, layer_inputs(5), layer_inputs(1))
    flags = ["--split", "opencl,cpu", "--micro-batch", 2, "--isa", "portable", "--schedules"]
    dnnc("verify", case, *flags, "portable")
    assert "not 'neon'" in dnnc("verify", case, *flags, "neon", status=1).stderr
    report = json.loads(dnnc("bench", case / "model.onnx", "--split=cpu,opencl", "--json").stdout)
    assert report["device"].startswith("cpu + ") and report["launches"] >= 3


def test_a_loop_is_cut_between_its_layers(tmp_path):
    model = stacked_lstm(layers=4, units=128, steps=40)
    case = write_case(tmp_path, model, {"x": normal(3, 40, 128)})
    flags = [case / "model.onnx", "--split", 2, "--dim", "batch=3"]
    report = json.loads(dnnc("inspect", *flags, "--json").stdout)
    assert [it["first_node"] for it in report["parts"]] == [
        f"MatMul 'from_below{n}'" for n in (0, 2)
    ]
    assert [it["work_share"] for it in report["parts"]] == pytest.approx([0.5, 0.5], abs=0.02)
    assert report["crossings"] == [
        {"from": 0, "to": 1, "bytes": 40 * 3 * 128 * 4, "tensors": 40},
        {"from": 1, "to": 0, "bytes": 40 * 3 * 128 * 4, "tensors": 1},
    ]
    assert "0 to 1  61.4 kB  in 40 tensors" in dnnc("inspect", *flags).stdout
    uneven = json.loads(dnnc("inspect", flags[0], "--split", "cpu:3,cpu", "--json").stdout)
    assert uneven["parts"][1]["first_node"] == "MatMul 'from_below3'"
    dnnc("verify", case, "--split", "cpu,cpu")


def test_no_part_waits_for_a_product_of_all_trips(tmp_path):
    case = write_case(tmp_path, stacked_lstm(4, 128, 40), {"x": normal(3, 40, 128)})

    def multiplies_in_each_trip(source, *flags):
        folder = tmp_path / source
        dnnc(case / "model.onnx", "--dim", "batch=3", "--no-validate", "-o", folder, *flags)
        return "'from_below0'" in (folder / source).read_text().split("while (done0 < 40)")[1]

    assert not multiplies_in_each_trip("model.c")
    assert multiplies_in_each_trip("model_part0.c", "--split", 2)


def test_micro_batches_follow_each_other():
    session = InferenceSession(LAYERS, flags=["--split", "cpu,cpu,cpu", "--micro-batch", "2"])
    for count in (37, 2, 1, 0):  # the first takes two waves, and ends in half a micro-batch
        inputs = layer_inputs(count)
        for actual, expected in zip(
            session.run(None, inputs), reference(LAYERS, inputs), strict=True
        ):
            assert_allclose(actual, expected, atol=1e-5)
    inputs = layer_inputs(37)
    inputs["choice"][20] = WIDTH
    with pytest.raises(Exception, match=r"part \d: Gather 'c'"):
        session.run(None, inputs)
    inputs["choice"][20] = 0
    assert_allclose(session.run(["y"], inputs)[0], reference(LAYERS, inputs)[1], atol=1e-5)


def test_a_failure_in_one_part_leaves_the_state_of_all():
    flags = ["--state", "sum=next_sum", "--kv-cache", "--dim", "past=0..8"]
    whole = InferenceSession(STATEFUL, flags=flags)
    parts = InferenceSession(STATEFUL, flags=[*flags, "--split", "cpu,cpu"])
    for step in range(4):
        inputs = {"x": normal(1, WIDTH, seed=step), "row": int64([step // 2])}
        with pytest.raises(Exception, match="part 1: Gather 'y'"):
            parts.run(None, inputs | {"row": int64([step + 1])})
        assert_allclose(parts.run(None, inputs)[0], whole.run(None, inputs)[0], atol=1e-5)
    parts.reset()
    whole.reset()
    inputs = {"x": normal(1, WIDTH), "row": int64([0])}
    assert_allclose(parts.run(None, inputs)[0], whole.run(None, inputs)[0], atol=1e-5)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """Two builds of one model, each with its weights in files."""
    folder = tmp_path_factory.mktemp("bundles")
    model = saved(folder, LAYERS)
    for name, flags in {"a": [], "b": ["--micro-batch", 4]}.items():
        dnnc(model, "--split", 2, "--weights", "file", "-o", folder / name, *flags)
    run("make", "-C", folder / "a", "all", "model_bench", "mpi", "CFLAGS=-O0 -Wall -Wextra -Werror")
    objects = [it for it in (folder / "a").glob("*.o") if it.name != "model_parts.o"]
    for path in objects:  # only the tables differ
        (folder / "b" / path.name).write_bytes(path.read_bytes())
    run("make", "-C", folder / "b", "mpi", "CFLAGS=-O0")
    return folder


def program(folder, name="a"):
    return [folder / name / "model_bench_mpi", "--weights", folder / name / "model.weights"]


def test_threads_and_processes_give_the_same_bits(bundles):
    flags = ["--dim", "n=700", "--runs", 0, "--outputs"]  # in several letters
    run("./model_bench", *flags, "../threads", cwd=bundles / "a")
    run_job("mpirun", "-n", 2, *program(bundles), *flags, bundles / "processes")
    assert (bundles / "threads").stat().st_size > 2 * 700 * WIDTH * 4
    assert_array_equal(np.fromfile(bundles / "threads"), np.fromfile(bundles / "processes"))


def test_a_job_that_does_not_fit_is_refused(bundles):
    result = run_job("mpirun", "-n", 3, *program(bundles), status=1)
    assert "split in 2 parts, but there are 3 processes" in result.stderr
    other = ["-n", 1, *program(bundles, "b")]
    result = run_job("mpirun", "-n", 1, *program(bundles), ":", *other, status=1)
    assert "started differently" in result.stderr
    (bundles / "b/model_part1.weights").unlink()
    result = run_job("mpirun", "-n", 2, *program(bundles, "b"), status=1)
    assert "part 1: cannot read" in result.stderr


def test_builds_that_differ_only_in_a_kernel_have_different_fingerprints(tmp_path):
    """With several sets, or many kernels, those lie in files of their own."""

    def fingerprint(slope):
        text = f"""g (float[n, 96] x) => (float[n, 96] y) {{
            a = MatMul(x, w0) b = MatMul(a, w1) y = LeakyRelu <alpha = {slope}> (b)
        }}"""
        model = saved(tmp_path, parse(text, weights=WEIGHTS))
        dnnc(model, "--split", 2, "--isa", "avx2,sse2", "--no-validate", "-o", tmp_path)
        return re.search(r"fingerprint = (\w+)", (tmp_path / "model_parts.c").read_text())[1]

    assert fingerprint(0.1) == fingerprint(0.1) != fingerprint(0.2)


@pytest.mark.parametrize(
    ("sign", "message"),
    [(signal.SIGSTOP, "has waited 2 seconds for process 1"), (signal.SIGKILL, "signal 9")],
)
def test_a_process_that_stalls_or_dies_ends_the_job(sign, message, bundles, tmp_path):
    os.mkfifo(tmp_path / "inputs")
    own = [*program(bundles), "--inputs", "inputs", "--stall-limit", 2]
    noting = ["sh", "-c", 'echo $$ > pid && exec "$@"', "sh"]
    words = [*ISOLATED, "mpirun", "-n", 1, *own, ":", "-n", 1, *noting, *own]
    with subprocess.Popen(
        list(map(str, words)), cwd=tmp_path, env=mpi_environment(), stderr=subprocess.PIPE
    ) as job:
        with open(tmp_path / "inputs", "wb"):  # which process 0 opens once all have joined
            os.kill(int((tmp_path / "pid").read_text()), sign)
        assert message in job.communicate(timeout=120)[1].decode()
    assert job.returncode


def test_a_failure_in_another_process_is_reported(tmp_path):
    np.save(tmp_path / "choice.npy", int64([WIDTH]))
    flags = ["--split", 3, "-i", f"choice={tmp_path / 'choice.npy'}"]
    result = dnnc_job("run", saved(tmp_path, LAYERS), *flags, status=1)
    assert "Gather 'c': an index is out of range" in result.stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--split 1", 2, "from 2 to 64"),
        ("--split cpu", 2, "from 2 to 64 parts"),
        ("--split cpu,tpu", 2, "not 'tpu'"),
        ("--split cpu:0,cpu", 2, "share"),
        ("--split cpu,cpu -t opencl", 2, "cannot go with -t"),
        ("--split 2 --freestanding", 2, "cannot go with --freestanding"),
        ("--split 2 --amalgamate", 2, "cannot go with --amalgamate"),
        ("--micro-batch 2", 2, "needs --split"),
        ("--split 40", 1, "too few nodes"),
        ("--split 2 --micro-batch 2 --dim n=8", 1, "must be open"),
    ],
)
def test_what_cannot_be_split_is_refused(flags, status, message, tmp_path):
    result = dnnc(saved(tmp_path, LAYERS), "-o", tmp_path / "out", *flags.split(), status=status)
    assert message in result.stderr and not (tmp_path / "out").exists()


def test_strings_cross_but_are_not_divided_into_micro_batches(tmp_path):
    case = ROOT / "tests/cases/strings/text_tfidf_pipeline"
    dnnc("verify", case, "--split", "cpu,cpu")
    flags = ["--split", 2, "--micro-batch", 2, "-o", tmp_path]
    assert "holds strings" in dnnc(case / "model.onnx", *flags, status=1).stderr


@pytest.mark.parametrize(
    "mixing",
    [
        "b = Softmax <axis = 0> (a)",
        "b = CumSum(a, zero)",
        "b = Slice(a, back, far, first, back)",
        "b = Gather(a, order)",
        "t = Transpose(a) square = MatMul(a, t) b = MatMul(square, a)",
        "size = Shape <end = 1> (a) count = Cast <to = 1> (size) b = Div(a, count)",
        "both = Concat <axis = 0> (a, x) b, rest = Split <num_outputs = 2> (both)",
    ],
)
def test_micro_batches_are_refused_where_examples_mix(mixing, tmp_path):
    model = parse(
        f"""
        mixing (float[n, 96] x, int64[n] order) => (float[n, 96] y)
            <int64 zero = {{0}}, int64[1] back = {{-1}}, int64[1] first = {{0}},
             int64[1] far = {{-9223372036854775807}}> {{
            a = MatMul(x, w0)
            {mixing}
            c = Add(a, b)
            y = MatMul(c, w1)
        }}""",
        weights=WEIGHTS,
    )
    flags = ["--split", 2, "--micro-batch", 2, "-o", tmp_path / "out"]
    assert (
        "keeps the examples of a batch apart"
        in dnnc(saved(tmp_path, model), *flags, status=1).stderr
    )
