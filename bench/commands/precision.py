"""Compares dnnc with ONNX Runtime and OpenVINO on the same int8 files.

The yardstick is ONNX Runtime's exact mode, since its default one saturates on AVX2. Each runtime's
error is given against that mode and against the float32 model. Every runtime is timed whatever its
error, and the exit status is 1 if dnnc fails or is further from the exact mode than the tolerance.
With --isa, they all run as they would on a processor without VNNI.
"""

import argparse
import math
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.host.deploy import build_bundle
from bench.host.environment import find_dnnc
from bench.host.processor import IsaLimit
from bench.reports.markdown import figure, table
from bench.reports.record import write_json
from bench.runtimes.loaders import Job
from bench.timing.accuracy import checked_error
from bench.timing.race import Result, race
from bench.timing.worker import Worker
from bench.workloads.cases import make_missing, zoo_case
from models.cases.folder import MODEL_FILE
from models.command_line import choose, progress
from models.networks.catalog import NETWORKS
from models.networks.quantized import DEFAULT_NAMES, ensure_quantized

TOLERANCE = 2e-2
OURS, EXACT, FLOAT = "dnnc", "ONNX Runtime, exact", "dnnc, float32"


@dataclass(frozen=True)
class Contest:
    weights_bytes: int
    float_file_bytes: int
    weights_share: float  # The first over the second.
    errors_against_float: dict[str, float]
    by_threads: dict[int, dict[str, Result]]  # The errors here are against the exact mode.


def hold(
    name: str, dnnc: Path, options: argparse.Namespace, limit: IsaLimit | None, scratch: Path
) -> Contest:
    original, model = zoo_case(name, 1), ensure_quantized(name, options.form) / MODEL_FILE
    progress(f"building {name}")
    flags = ["--weights", "file", *(["--isa", limit.isa] if limit else []), *options.dnnc_flags]
    bundle = build_bundle(dnnc, model, scratch / "int8", flags).folder
    entrants = {
        OURS: ("dnnc", bundle),
        EXACT: ("onnxruntime_exact", model),
        "ONNX Runtime, default": ("onnxruntime", model),
        "OpenVINO": ("openvino", model),
        FLOAT: ("dnnc", build_bundle(dnnc, original.model, scratch / "float32", flags).folder),
    }
    outputs = {}
    for title, entrant in entrants.items():
        with Worker(Job(*entrant, original.inputs, 1, limit)) as worker:
            outputs[title] = worker.outputs()
    by_threads = {}
    for threads in options.threads:
        progress(f"timing {name}, threads {threads}")
        jobs = {title: Job(*it, original.inputs, threads, limit) for title, it in entrants.items()}
        by_threads[threads] = race(jobs, outputs[EXACT], options.seconds, math.inf)
    ours, theirs = (bundle / "model.weights").stat().st_size, original.model.stat().st_size
    return Contest(
        ours,
        theirs,
        ours / theirs,
        {title: checked_error(it, original.expected, math.inf) for title, it in outputs.items()},
        by_threads,
    )


def speedup(results: Mapping[str, Result], over: str) -> float | None:
    ours, theirs = results[OURS].latency, results[over].latency
    return theirs.median_ms / ours.median_ms if ours and theirs else None


def latency_table(contests: Mapping[str, Contest]) -> str:
    rows = []
    for name, contest in contests.items():
        for threads, results in contest.by_threads.items():
            for title, result in results.items():
                cells = ["failed", "", "", "", ""]
                if result.latency:
                    cells = [figure(result.latency.median_ms), f"{result.latency.spread:.1%}"]
                    cells += [figure(speedup(results, title)), f"{result.error:.1e}"]
                    cells += [f"{contest.errors_against_float[title]:.1e}"]
                rows.append([name, threads, title, *cells])
    header = ["Model", "Threads", "Runtime", "Median ms", "Spread", "dnnc's speed-up"]
    return table([*header, "Error against exact", "Error against float32"], rows)


def geometric_means(contests: Sequence[Contest]) -> dict[int, dict[str, float | None]]:
    """Of dnnc's speed-ups, by thread count and runtime. A failure on any model leaves none."""
    means: dict[int, dict[str, float | None]] = {}
    for threads, results in contests[0].by_threads.items():
        means[threads] = {}
        for title in (title for title in results if title != OURS):
            ratios = [speedup(contest.by_threads[threads], title) or 0 for contest in contests]
            means[threads][title] = statistics.geometric_mean(ratios) if all(ratios) else None
    return means


def size_table(contests: Mapping[str, Contest]) -> str:
    rows = []
    for name, contest in contests.items():
        ours, theirs = contest.weights_bytes, contest.float_file_bytes
        rows.append([name, figure(ours, 1e6), figure(theirs, 1e6), f"{contest.weights_share:.1%}"])
    return table(["Model", "Weights file, MB", "float32 ONNX file, MB", "Share"], rows)


def report_faults(contests: Mapping[str, Contest]) -> bool:
    """Returns whether dnnc has none."""
    passes = True
    for name, contest in contests.items():
        for threads, results in contest.by_threads.items():
            for title, result in results.items():
                fault = result.failure
                if title == OURS and result.error and result.error > TOLERANCE:
                    fault = f"the error is {result.error:.2g}, above {TOLERANCE:g}"
                if fault:
                    progress(f"{name}, {title}, threads {threads}: {fault}")
                    passes = passes and title not in (OURS, FLOAT)
    return passes


def run(options: argparse.Namespace) -> bool:
    names = choose(options.names or DEFAULT_NAMES, NETWORKS)
    make_missing(names, [1])
    options.out.mkdir(parents=True, exist_ok=True)
    dnnc = find_dnnc(options.dnnc)
    limit = IsaLimit.build(options.isa, options.out) if options.isa else None
    contests = {}
    for name in names:
        with tempfile.TemporaryDirectory(prefix="dnnc-precision-") as scratch:
            contests[name] = hold(name, dnnc, options, limit, Path(scratch))

    means = geometric_means(list(contests.values()))
    rows = [[n, title, figure(mean)] for n, each in means.items() for title, mean in each.items()]
    summary = table(["Threads", "Over", "Geometric mean of dnnc's speed-ups"], rows)
    print(latency_table(contests), summary, size_table(contests), sep="\n")
    record: dict[str, object] = {"summary": means, "results": contests}
    if limit:
        print(limit.describe())
        record["isa_limit"] = limit.describe()
    write_json(options.out / "precision.json", dnnc, record)
    return report_faults(contests)
