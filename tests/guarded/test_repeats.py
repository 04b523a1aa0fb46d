"""One build gives the same bits however it is run, and its runs take no memory."""

import contextlib
import os
import subprocess

import numpy as np
import pytest
from support import normal, write_case
from text_models import int64, parse

from guarded import (
    ALLOCATION_TRAP,
    QUICK,
    QUICK_POCL,
    THREAD_COUNTS,
    THREAD_SANITIZER,
    FaultError,
    Program,
    bits_of,
    requests_of,
)

# Winograd, attention, a long sum, a loop and a size from data, each with several tasks.
LAYERS = """
    layers (float[1, 32, h, 28] x, int64 trips) => (float[] y, float[] total, int64[] found) {
        wide = Conv<pads = [1, 1, 1, 1]>(x, filters)
        image = Relu(wide)
        tokens = Reshape(image, token_shape)
        keys = Transpose<perm = [0, 2, 1]>(tokens)
        scores = MatMul(tokens, keys)
        shares = Softmax(scores)
        mixed = MatMul(shares, tokens)
        y = Loop(trips, "", mixed) <body = f (int64 i, bool c, float[] a) => (bool c, float[] b) {
            product = MatMul(a, matrix)
            b = Tanh(product)
        }>
        total = ReduceSum(image)
        large = Greater(y, limit)
        found = NonZero(large)
    }
"""
TINY = """
    tiny (float[h, 64] x, int64 count) => (float[] y, int64[] numbers) {
        product = MatMul(x, matrix)
        y = Softmax(product)
        range = Range(zero, count, one)
        numbers = CumSum(range, zero)
    }
"""


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    weights = {
        "filters": normal(32, 32, 3, 3) / 17,
        "matrix": normal(64, 64) / 8,
        "token_shape": int64([2, -1, 64]),
        "limit": np.array(2, np.float32),
    }
    data = [{"x": normal(1, 32, h, 28), "trips": int64(trips)} for h, trips in [(29, 3), (6, 2)]]
    return write_case(tmp_path_factory.mktemp("layers"), parse(LAYERS, weights=weights), *data)


@pytest.fixture(scope="module")
def tiny_case(tmp_path_factory):
    model = parse(TINY, weights={"matrix": normal(64, 8), "zero": int64(0), "one": int64(1)})
    return write_case(
        tmp_path_factory.mktemp("tiny"), model, {"x": normal(2, 64), "count": int64(5)}
    )


@pytest.fixture(scope="module")
def program(case):
    return Program(case / "bundle").build(case / "model.onnx", extras=[ALLOCATION_TRAP])


@contextlib.contextmanager
def load():
    with contextlib.ExitStack() as stack:
        for _ in range(min(len(os.sched_getaffinity(0)), 8)):
            process = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(process.kill)
        yield


def test_every_thread_count_gives_the_same_bits_and_allocates_nothing(case, program):
    requests = requests_of(case)
    results = [program.run(requests, threads, contexts=1, repeats=2) for threads in THREAD_COUNTS]
    assert all(bits_of(other) == bits_of(results[0]) for other in results)
    for result, request in zip(results[0], requests, strict=True):
        np.testing.assert_allclose(result.outputs[0], request.outputs[0], atol=2e-4)


def test_a_hundred_runs_under_load_give_the_same_bits(case, program):
    requests = requests_of(case)
    with load():
        results = program.run(requests, threads=4, contexts=1, repeats=100)
    assert bits_of(results) == bits_of(program.run(requests, threads=1))


def test_eight_contexts_run_at_once(case, program):
    assert bits_of(program.run(requests_of(case), threads=2, contexts=8, repeats=10))


def test_eight_contexts_run_at_once_on_opencl(tiny_case, tmp_path):
    program = Program(tmp_path, QUICK_POCL).build(tiny_case / "model.onnx", ["-t", "opencl"], QUICK)
    assert bits_of(program.run(requests_of(tiny_case), contexts=8, repeats=100))


def test_threads_and_contexts_do_not_race(case, tmp_path):
    program = Program(tmp_path).build(case / "model.onnx", compiler=THREAD_SANITIZER)
    assert bits_of(program.run(requests_of(case)[:1], threads=3))
    assert bits_of(program.run(requests_of(case)[1:], threads=2, contexts=2, repeats=1))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_memory_is_flat_over_100_000_runs(tiny_case, tmp_path, target):
    program = Program(tmp_path, QUICK_POCL).build(tiny_case / "model.onnx", ["-t", target], QUICK)
    assert bits_of(program.run(requests_of(tiny_case), contexts=1, repeats=100_000))
    assert program.growth < 512 << 10  # the smallest leak, 32 bytes a run, would make it 2.9 MB


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        ('free(strdup(""));', "a run called an allocator"),
        ("((volatile char *)inputs[0].data)[inputs[0].capacity];", "Segmentation fault"),
        ("*(char *)inputs[0].data = 0;", "Segmentation fault"),
        ("static char count; *(char *)outputs[0].data = count++;", "a repeat gave other bits"),
    ],
    ids=["allocation", "read past an input", "write to an input", "other bits"],
)
def test_the_driver_notices_a_misdeed(tiny_case, tmp_path, misdeed, complaint):
    wrapper = tmp_path / "wrapper.c"
    signature = "model_run_tensors(model_context *run, model_tensor *inputs, model_tensor *outputs)"
    wrapper.write_text(f"""
        #include "model_api.h"
        #include <stdlib.h>
        #include <string.h>
        int __real_{signature};
        int __wrap_{signature} {{
            int status = __real_model_run_tensors(run, inputs, outputs);
            {misdeed}
            return status;
        }}
    """)
    compiler = [*QUICK, "-Wl,--wrap=model_run_tensors"]
    program = Program(tmp_path / "bundle")
    program.build(tiny_case / "model.onnx", [], compiler, [ALLOCATION_TRAP, wrapper])
    with pytest.raises(FaultError, match=complaint):
        program.run(requests_of(tiny_case), contexts=1, repeats=1)
