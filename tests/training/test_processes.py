"""Training in several processes: the same bits, the three ways to synchronise, and faults."""

import json
import os
import signal
import struct
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from mpi_jobs import dnnc_job, run_job
from numpy.testing import assert_allclose
from support import DNNC, dnnc, normal, run
from text_models import parse

from bench.host.mpi import ISOLATED, mpi_environment, on_hosts

# 44 examples train, so each epoch has two batches of 19, which no number of shards divides, and one
# of 6, which leaves shards empty. `wide` fills more than one bucket.
COUNT = 55
IMAGES = normal(COUNT, 2, 6, 6)
LABELS = IMAGES[:, 0, :3].sum(axis=2).argmax(axis=1)
NETWORK = parse(
    """
    network (float[n, 2, 6, 6] x) => (float[n, 3] y) <float ratio = {0.25}, bool trains = {1}> {
        a = Conv <pads = [1, 1, 1, 1]> (x, filters)
        b, next_mean, next_variance = BatchNormalization <training_mode = 1>
            (a, scale, shift, mean, variance)
        c = Flatten(b)
        d = Dropout(c, ratio, trains)
        e = MatMul(d, wide)
        f = Tanh(e)
        y = MatMul(f, head)
    }""",
    weights={
        "filters": normal(8, 2, 3, 3) / 4,
        "scale": np.ones(8, np.float32),
        "shift": np.zeros(8, np.float32),
        "mean": np.zeros(8, np.float32),
        "variance": np.ones(8, np.float32),
        "wide": normal(288, 1000) / 20,
        "head": normal(1000, 3) / 30,
    },
)
COMPILING = ["--loss", "cross-entropy", "--optimizer", "adamw"]
BUNDLING = [*COMPILING, "--name", "learner", "--dim", "n=1..19", "--weights", "file"]
LOOPING = ["-i", "x=x.npy", "--labels", "y.npy", "--batch", 19, "--validate", 0.2, "--clip", 2]
PATIENCE = 600  # seconds
TRAIN = ["train", "model.onnx", *COMPILING, *LOOPING, "-o", "trained.onnx"]


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory, environment):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("processes"))
        patch.setenv("CFLAGS", "-O1")
        onnx.save(NETWORK, "model.onnx")
        np.save("x.npy", IMAGES)
        np.save("y.npy", LABELS)
        yield


@pytest.fixture(autouse=True)
def no_checkpoint():
    Path("run").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def programs(folder):
    dnnc("model.onnx", *BUNDLING, "-o", ".")
    run("make", "train", "train-mpi", "CFLAGS=-O1 -Wall -Wextra -Werror")


def loop(processes, *flags):
    program = ["mpirun", "-n", processes, "./learner_train_mpi"]
    return [*(program if processes > 1 else ["./learner_train"]), *LOOPING, *flags]


def result_of(processes, *flags):
    run_job(*loop(processes, "--result", "result", *flags))
    return Path("result").read_bytes()


def opened(contents):
    """A checkpoint's metadata and tensors."""
    start = 8 + struct.unpack_from("<Q", contents)[0]
    header = json.loads(contents[8:start])
    metadata = header.pop("__metadata__")
    data = contents[start:]
    return metadata, {
        name: np.frombuffer(data[slice(*it["data_offsets"])], np.float32).reshape(it["shape"])
        for name, it in header.items()
    }


def processes_under(job, name):
    found = []
    for line in run("ps", "-A", "-o", "ppid=,pid=,comm=").stdout.splitlines():
        parent, child, command = line.split(maxsplit=2)
        if int(parent) == job:
            found += [int(child)] if command == name[:15] else processes_under(int(child), name)
    return found


@contextmanager
def started(*words):
    """Enters once the job has saved a checkpoint. A test that fails does not wait for the job."""
    words = [*ISOLATED, *words, "--checkpoint", "run", "--checkpoint-every", 2, "--steps", 10**6]
    job = subprocess.Popen(
        list(map(str, words)),
        env=mpi_environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        deadline = time.monotonic() + PATIENCE
        while not os.path.exists("run"):
            assert job.poll() is None, last_words(job)
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield job
    finally:
        job.terminate()


def last_words(job):
    """Waits for all the processes that hold the pipe."""
    return job.communicate(timeout=PATIENCE)[1]


def test_the_trained_file_depends_on_the_shards_and_not_on_the_processes():
    flags = [*TRAIN, "--shards", 8, "--epochs", 2]
    dnnc(*flags, env={**os.environ, "MPICC": "/absent", "MPIRUN": "/absent"})
    alone = Path("trained.onnx").read_bytes()
    for processes in (2, 4, 8):
        os.remove("trained.onnx")
        dnnc_job(*flags, "--processes", processes)
        assert Path("trained.onnx").read_bytes() == alone
    os.remove("trained.onnx")
    words = ["--processes", 3, "--launcher-options", "--display-map"]
    printed = run(*on_hosts(3), DNNC, *flags, *words, env=mpi_environment(), timeout=600).stdout
    assert printed.count("Data for node") == 3
    assert Path("trained.onnx").read_bytes() == alone


def test_a_job_with_a_killed_process_resumes_with_fewer():
    with started(DNNC, *TRAIN, "--shards", 8, "--processes", 4) as job:
        os.kill(processes_under(job.pid, "bench")[2], signal.SIGKILL)
        assert "one of its processes has died" in last_words(job)
    assert job.returncode == 1
    steps = ["--steps", int(opened(Path("run").read_bytes())[0]["steps"]) + 4]
    dnnc(*TRAIN, "--shards", 8, *steps)
    unbroken = Path("trained.onnx").read_bytes()
    os.remove("trained.onnx")
    assert "resuming" in dnnc_job(*TRAIN, "--processes", 3, "--checkpoint", "run", *steps).stdout
    assert Path("trained.onnx").read_bytes() == unbroken


def test_the_job_ends_with_dnnc():
    with started(DNNC, *TRAIN, "--shards", 8, "--processes", 2) as job:
        job.kill()
        last_words(job)
    dnnc("merge", "model.onnx", "--checkpoint", "run", "-o", "merged.onnx")


def test_uneven_shares_and_parts_give_the_same_checkpoint(programs):
    flags = ["--shards", 7, "--micro-batch", 2, "--steps", 4]
    assert result_of(3, *flags) == result_of(1, *flags, "--threads", 2)


def test_a_process_reads_its_shard_holds_its_moments_and_sends_early(programs):
    source = Path(__file__).with_name("lone_process.c")
    run("cc", "-Wall", "-Wextra", "-Werror", "-I.", source, "liblearner.a", "-lm", "-lpthread")
    first_send, launches, *fetched, saved_bytes = map(int, run("./a.out").stdout.split())
    assert 0 < first_send < launches - 2
    assert fetched == [1, 4, 4]
    assert saved_bytes == pytest.approx(2 * 4 * 291_000 * 3 / 4, rel=0.01)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_one_shard_that_outgrows_the_pool(target):
    """Example 13 makes a tensor of 20 MB, in the second step and the second process."""
    model = parse(
        """
        g (float[n, 1] size, float[n, 4] x) => (float[n, 16] y)
            <float one = {1}, int64 axis = {0}> {
            most = ReduceMax <keepdims = 0> (size)
            places = Range(one, most, one)
            sums = CumSum(places, axis)
            least = ReduceMin <keepdims = 0> (sums)
            product = MatMul(x, w)
            y = Mul(product, least)
        }""",
        weights={"w": normal(4, 16)},
    )
    onnx.save(model, "pool.onnx")
    np.save("size.npy", np.where(np.arange(24) == 13, 5e6, 3)[:, None])
    np.save("rows.npy", normal(24, 4))
    np.save("goals.npy", normal(24, 16))
    flags = ["train", "pool.onnx", "-t", target, "-i", "size=size.npy", "-i", "x=rows.npy"]
    flags += ["--labels", "goals.npy", "--loss", "mse", "--batch", 8, "--no-shuffle", "--shards", 2]
    dnnc(*flags, "--epochs", 2, "-o", "alone.onnx")
    flags += ["--processes", 2, "--checkpoint", "run", "-o", "shared.onnx"]
    assert "raise --max-memory" in dnnc_job(*flags, "--max-memory", "17M", status=1).stderr
    dnnc_job(*flags, "--epochs", 2)
    assert Path("shared.onnx").read_bytes() == Path("alone.onnx").read_bytes()


def test_shards_give_the_gradient_of_the_batch_in_parts(programs):
    """One process's accumulation is checked against the formulas elsewhere."""
    flags = ["--batch", 16, "--steps", 3]
    _, parts = opened(result_of(1, *flags, "--micro-batch", 4))
    _, shards = opened(result_of(2, *flags, "--shards", 4))
    assert_allclose(shards["dnnc.history"][:, :6], parts["dnnc.history"][:, :6], rtol=1e-4)
    for name in ("filters", "scale", "wide", "head"):
        expected = parts[f"dnnc.first_moment.{name}"]
        assert abs(shards[f"dnnc.first_moment.{name}"] - expected).max() < 2e-4 * expected.max()


def test_running_means_follow_the_whole_batch(programs):
    flags = ["--steps", 3, "--lr", 0]
    expected = opened(result_of(1, *flags))[1]["mean"]
    assert_allclose(opened(result_of(1, *flags, "--shards", 5))[1]["mean"], expected, atol=1e-6)


def test_a_checkpoint_from_before_shards_is_resumed_by_several(programs):
    saved = result_of(1, "--steps", 2)
    note = b',"--shards":"1"'
    assert note in saved
    Path("run").write_bytes(saved.replace(note, b" " * len(note)))
    job = run_job(*loop(2, "--checkpoint", "run", "--steps", 3))
    assert "made with --shards 1, and this run has 2" in job.stderr
    assert opened(Path("run").read_bytes())[0]["steps"] == "3"


def test_averaging_learns_and_repeats(programs):
    flags = ["--sync", "average:2", "--epochs", 6]
    saved = result_of(3, *flags)
    assert result_of(3, *flags, "--checkpoint", "run") == saved
    history = opened(saved)[1]["dnnc.history"]
    assert history[:, 2].tolist() == [19, 19, 6] * 6
    assert history[-3:, 1].mean() < history[:3, 1].mean() / 3


def test_averaging_takes_the_mean(programs):
    """With one step, the mean of the processes' running means is that of the whole batch."""
    flags = ["--steps", 1, "--batch", 18]
    expected = opened(result_of(1, *flags))[1]["mean"]
    mean = opened(result_of(2, *flags, "--sync", "average:1"))[1]["mean"]
    assert_allclose(mean, expected, atol=1e-6)


def test_a_server_with_one_worker_takes_the_steps_of_one_process(programs):
    run_job(*loop(2, "--sync", "server", "--checkpoint", "run", "--steps", 2))
    _, served = opened(result_of(2, "--sync", "server", "--checkpoint", "run", "--steps", 5))
    for name, expected in opened(result_of(1, "--steps", 5))[1].items():
        columns = slice(6 if name == "dnnc.history" else None)
        assert np.array_equal(served[name][..., columns], expected[..., columns])


def test_a_server_with_three_workers_learns(programs):
    history = opened(result_of(4, "--sync", "server", "--epochs", 8))[1]["dnnc.history"]
    assert history[:, 2].tolist() == [19, 19, 6] * 8
    assert history[-3:, 1].mean() < history[:3, 1].mean() / 2


@pytest.mark.parametrize("sync", ["step", "server"])
def test_a_stalled_process_ends_the_job(programs, sync):
    with started(*loop(2, "--sync", sync, "--stall-limit", 5)) as job:
        stalled = max(processes_under(job.pid, "learner_train_mpi"))
        os.kill(stalled, signal.SIGSTOP)
        assert "has waited 5 seconds for process" in last_words(job)
    assert job.returncode == 1
    dnnc("merge", "model.onnx", "--checkpoint", "run", "-o", "merged.onnx")


def test_a_failure_in_one_process_leaves_the_steps_before_it(programs):
    np.save("bad.npy", np.where(np.arange(COUNT).reshape(-1, 1, 1, 1) == 36, np.nan, IMAGES))
    flags = ["-i", "x=bad.npy", "--no-shuffle"]
    message = run_job(*loop(2, *flags, "--checkpoint", "run"), status=1).stderr
    assert "step 2: the loss is not finite" in message
    before = opened(result_of(1, *flags, "--shards", 2, "--steps", 1))[1]
    assert np.array_equal(opened(Path("run").read_bytes())[1]["wide"], before["wide"])


def test_processes_that_differ_are_refused(programs):
    first = ["mpirun", "-n", 1, "./learner_train_mpi", *LOOPING, "--checkpoint", "run"]
    message = run_job(*first, ":", *first[1:], "--lr", 0.5, status=1).stderr
    assert 'process 0 has "--lr 0.001", but process 1 has "--lr 0.5"' in message

    other = onnx.load("model.onnx")
    other.graph.initializer[-1].CopyFrom(
        onnx.numpy_helper.from_array(normal(1000, 3, seed=1), "head")
    )
    onnx.save(other, "other.onnx")
    dnnc("other.onnx", *BUNDLING, "-o", "other")
    run("make", "-C", "other", "train-mpi", "CFLAGS=-O0")
    second = ["-n", 1, "other/learner_train_mpi", *first[4:], "--weights", "other/learner.weights"]
    assert 'process 0 has "model ' in run_job(*first, ":", *second, status=1).stderr
    assert not os.path.exists("run")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--processes", 4, "--shards", 2], "--shards must be at least 4"),
        (["--sync", "server"], "needs --processes 2"),
        (["--processes", 2, "--sync", "average"], "average:K"),
        (["--processes", 2, "--sync", "average:0"], "average:K"),
        (["--processes", 2, "--sync", "server", "--shards", 2], "only to --sync step"),
        (["--launcher-options", "-v"], "needs --processes"),
        (["--stall-limit", 0], "more than 0"),
    ],
)
def test_bad_usage(flags, complaint):
    assert complaint in dnnc(*TRAIN, *flags, status=2).stderr


def test_a_batch_needs_an_example_for_each_shard(programs):
    message = run(*loop(1, "--shards", 20, "--result", "result"), status=2).stderr
    assert "a batch of 19 is too small for 20 shards" in message
    message = run(*loop(1, "--shards", 45, "--result", "result"), status=2).stderr
    assert "44 examples to train on are enough for at most 44 shards" in message


def test_an_old_checkpoint_is_not_taken_for_the_result_of_a_job():
    flags = [*TRAIN, "--shards", 8, "--checkpoint", "run"]
    dnnc(*flags, "--steps", 1)
    os.remove("trained.onnx")
    message = dnnc_job(*flags, "--processes", 2, status=1, MPIRUN="true").stderr
    assert "the job could not start" in message
    assert not os.path.exists("trained.onnx")


def test_a_launcher_of_another_mpi_is_noticed(programs):
    """Such a launcher starts processes that each find themselves alone."""
    message = run(*loop(1, "--processes", 2, "--result", "result"), status=1).stderr
    assert "should have 2 processes, but has 1" in message


def test_a_missing_mpi_is_named():
    absent = {**os.environ, "MPIRUN": "no-mpirun"}
    assert "install Open MPI" in dnnc(*TRAIN, "--processes", 2, status=1, env=absent).stderr
