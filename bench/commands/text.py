"""Races a scikit-learn pipeline for text against ONNX Runtime, both called from Python.

The pipeline has two columns of categories, TF-IDF with 20,000 terms, and 100 boosted trees. The
times include the conversion of arrays of `str`. The exit status is 1 if the outputs differ.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import onnxruntime

import dnnc
from bench import BenchmarkError
from bench.host.environment import find_dnnc
from bench.reports.markdown import figure, table
from bench.reports.record import write_json
from bench.timing.accuracy import checked_error
from bench.workloads.text import pipeline_model, tickets
from models.command_line import progress

ROWS = (1, 1000)
TOLERANCE = 2e-4
SECONDS_PER_TURN = 0.2
SECONDS_TO_REST = 0.05  # so that the other runtime's threads stop spinning


def median_ms(call: Callable[[], object]) -> float:
    time.sleep(SECONDS_TO_REST)
    times: list[float] = []
    stop = time.perf_counter() + SECONDS_PER_TURN
    while (start := time.perf_counter()) < stop or len(times) < 3:
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * median(times)


def race(model: bytes, threads: int, rounds: int) -> list[dict[str, object]]:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    sessions = (
        dnnc.InferenceSession(model, threads=threads),
        onnxruntime.InferenceSession(model, settings),
    )
    results: list[dict[str, object]] = []
    for rows in ROWS:
        calls = [partial(it.run, None, tickets(rows, seed=2)) for it in sessions]
        (labels, scores), (expected_labels, expected) = (call() for call in calls)
        if not np.array_equal(labels, expected_labels):
            raise BenchmarkError(f"the labels of {rows} rows differ")
        error = checked_error([scores], [expected], TOLERANCE)
        ours, theirs = np.median([[median_ms(call) for call in calls] for _ in range(rounds)], 0)
        results.append(
            {
                "Rows": rows,
                "Threads": threads,
                "dnnc, ms": figure(ours),
                "ONNX Runtime, ms": figure(theirs),
                "Speed-up": f"{theirs / ours:.2f}x",
                "Error": f"{error:.1e}",
            }
        )
    return results


def run(options: argparse.Namespace) -> bool:
    program = find_dnnc(options.dnnc)
    os.environ["DNNC"] = str(program)
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / "text.onnx"
    if not path.exists():
        progress("training the pipeline")
        path.write_bytes(pipeline_model().SerializeToString())
    model = path.read_bytes()
    results = [row for it in options.threads for row in race(model, it, options.rounds)]
    print(table(list(results[0]), [list(row.values()) for row in results]))
    write_json(options.out / "text.json", program, {"results": results})
    return True
