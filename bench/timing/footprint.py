"""Measures fresh processes: the time to a first result, peak memory, and the size deployed."""

import statistics
import struct
from pathlib import Path

from onnx.helper import np_dtype_to_tensor_dtype

from bench.host.environment import run
from bench.runtimes.loaders import Job
from bench.timing.worker import Worker

STARTS = 3

HEADER_RANK = 12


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
    run(["make", f"VPATH={source.parent}", "model_bench", source.stem], job.path)
    with (job.path / "inputs").open("wb") as file:
        for port, array in enumerate(job.inputs.values()):
            shape = array.shape + (0,) * (HEADER_RANK - array.ndim)
            header = (port, np_dtype_to_tensor_dtype(array.dtype), array.ndim, *shape)
            # A BenchTensorHeader, then the elements.
            file.write(struct.pack(f"{len(header)}q", *header) + array.tobytes())


def _start_bundle(job: Job) -> dict[str, float]:
    """The bundle's bench program runs the model once. Its exit counts against it too."""
    once = ["./model_bench", "--runs", "0", "--threads", str(job.threads), "--inputs", "inputs"]
    milliseconds, peak_bytes = run(["./measure_process", *once], job.path).split()
    deployed = [job.path / "libmodel.so", *job.path.glob("model.weights")]
    return {
        "first_result_ms": float(milliseconds),
        "peak_bytes": int(peak_bytes),
        "deployed_bytes": sum(path.stat().st_size for path in deployed),
    }
