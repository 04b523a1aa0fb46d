"""Checks several runtimes' outputs, then times those that are right.

A machine's speed drifts, so the runtimes take many short turns, in an order that rotates.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from bench import BenchmarkError
from bench.runtimes.loaders import Job
from bench.timing.accuracy import checked_error, digest
from bench.timing.worker import Worker
from models.cases.folder import Array

TURN_SECONDS = 0.05
FEWEST_ROUNDS = 5


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p99_ms: float
    min_ms: float
    spread: float  # The interquartile range over the median.
    runs: int

    @staticmethod
    def of(seconds: Sequence[float]) -> "Latency":
        least, low, median, high = (1e3 * np.percentile(seconds, [0, 25, 50, 75])).tolist()
        p99 = 1e3 * float(np.percentile(seconds, 99, method="higher"))
        return Latency(median, p99, least, (high - low) / median, len(seconds))


@dataclass
class Result:
    """Has either a latency or the failure that kept the runtime from being timed."""

    failure: str | None = None
    latency: Latency | None = None
    error: float | None = None
    output_digest: str | None = None
    samples_per_second: float | None = None
    footprint: dict[str, float] = field(default_factory=dict)


def race(
    jobs: Mapping[str, Job],
    expected: Sequence[Array],
    seconds: float,
    tolerance: float,
    inexact: Collection[str] = (),
) -> dict[str, Result]:
    """The tolerance does not apply to the `inexact` jobs."""
    results = {name: Result() for name in jobs}
    with ExitStack() as stack:
        workers = {}
        slowest = TURN_SECONDS
        for name, job in jobs.items():
            worker = stack.enter_context(Worker(job))
            try:
                outputs = worker.outputs()
                limit = math.inf if name in inexact else tolerance
                results[name].error = checked_error(outputs, expected, limit)
                results[name].output_digest = digest(outputs)
                slowest = max(slowest, min(worker.time(0)))
                workers[name] = worker
            except BenchmarkError as error:
                results[name].failure = str(error)
        rounds = max(FEWEST_ROUNDS, round(seconds / slowest))
        _take_turns(workers, results, rounds, seconds / rounds)
    return results


def _take_turns(
    workers: Mapping[str, Worker], results: Mapping[str, Result], rounds: int, seconds: float
) -> None:
    times: dict[str, list[float]] = {name: [] for name in workers}
    order = list(workers)
    for _ in range(rounds):
        for name in order:
            try:
                times[name] += workers[name].time(seconds)
            except BenchmarkError as error:
                results[name].failure = str(error)
                del times[name]
        order = [name for name in order[1:] + order[:1] if name in times]
    for name in order:
        results[name].latency = Latency.of(times[name])
