"""Measures fresh processes: the time to a first result, peak memory, and the size deployed."""

import statistics
from pathlib import Path

from bench.host.environment import run
from bench.runtimes.loaders import Job
from bench.timing import driver
from bench.timing.worker import Worker

STARTS = 3


def measure_footprint(job: Job) -> dict[str, float]:
    """Returns medians over a few starts, with the files already in the system's cache."""
    is_bundle = job.runtime in ("dnnc", "cpu_target")
    if is_bundle:
        _build_programs(job)
    start = _start_bundle if is_bundle else _start_peer
    starts = [start(job) for _ in range(STARTS)]
    return {key: statistics.median(figures[key] for figures in starts) for key in starts[0]}


def _start_peer(job: Job) -> dict[str, float]:
    with Worker(job) as worker:
        return worker.footprint()


def _build_programs(job: Job) -> None:
    source = Path(__file__).with_name("measure_process.c")
    run(["make", f"VPATH={source.parent}", driver.PROGRAM, source.stem], job.path)
    driver.write_inputs(job.path, job.inputs.values())


def _start_bundle(job: Job) -> dict[str, float]:
    """The bundle's bench program runs the model once. Its exit counts against it too."""
    once = driver.command(job.threads, runs=0)
    milliseconds, peak_bytes = run(["./measure_process", *once], job.path).split()
    deployed = [job.path / "libmodel.so", *job.path.glob("model.weights")]
    return {
        "first_result_ms": float(milliseconds),
        "peak_bytes": int(peak_bytes),
        "deployed_bytes": sum(path.stat().st_size for path in deployed),
    }
