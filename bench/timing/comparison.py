"""Compares dnnc with its peers, case by case."""

import hashlib
import itertools
import math
import statistics
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench import BenchmarkError
from bench.host.deploy import Build, build_bundle, cached_bundle
from bench.host.environment import module_command, run, usable_cores
from bench.runtimes import conversions
from bench.runtimes.loaders import Job
from bench.runtimes.peers import PEERS, TITLES, baselines
from bench.timing.footprint import measure_footprint
from bench.timing.race import Result, race
from bench.workloads.cases import Case
from models.command_line import progress

MOST_BUILDS_AT_ONCE = 4  # The largest models take gigabytes to compile.


@dataclass(frozen=True)
class Settings:
    dnnc: Path
    dnnc_flags: Sequence[str]
    peers: Sequence[str]
    threads: Sequence[int]
    seconds: float
    tolerance: float
    latency_only: bool
    target: str
    kept_bundles: Path | None = None  # Where builds are kept from one run to the next.


@dataclass(frozen=True)
class Row:
    model: str
    batch: int
    threads: int
    runtimes: dict[str, Result]
    speedup: float | None


@dataclass(frozen=True)
class Summary:
    batch: int
    threads: int
    models: int
    geometric_mean: float
    lowest: float
    lowest_model: str


def compare(cases: Iterable[Case], settings: Settings) -> Iterator[Row]:
    """Builds a few cases side by side, unless builds are timed, and only then times them."""
    at_once = min(usable_cores(), MOST_BUILDS_AT_ONCE) if settings.latency_only else 1
    remaining = iter(cases)
    while group := list(itertools.islice(remaining, at_once)):
        progress("building " + ", ".join(f"{case.name} at batch {case.batch}" for case in group))
        with tempfile.TemporaryDirectory(prefix="dnnc-compare-") as scratch:
            folders = [Path(scratch) / str(position) for position in range(len(group))]
            with ThreadPoolExecutor() as pool:
                builds = list(pool.map(_build, group, folders, itertools.repeat(settings)))
            for case, folder, build in zip(group, folders, builds, strict=True):
                yield from _compare_case(case, folder, build, settings)


def build_only(cases: Iterable[Case], settings: Settings) -> bool:
    """Fills `kept_bundles`, and returns whether every case could be built."""
    failures = 0
    for case in cases:
        progress(f"building {case.name} at batch {case.batch}")
        with tempfile.TemporaryDirectory(prefix="dnnc-compare-") as scratch:
            if isinstance(build := _build(case, Path(scratch) / "0", settings), BenchmarkError):
                progress(f"  {build}")
                failures += 1
    return not failures


def summarise(rows: Sequence[Row]) -> list[Summary]:
    groups: dict[tuple[int, int], list[tuple[float, str]]] = {}
    for row in rows:
        if row.speedup:
            groups.setdefault((row.batch, row.threads), []).append((row.speedup, row.model))
    return [
        Summary(*key, len(group), statistics.geometric_mean(s for s, _ in group), *min(group))
        for key, group in sorted(groups.items())
    ]


def _build(case: Case, folder: Path, settings: Settings) -> Build | BenchmarkError:
    folder.mkdir()
    try:
        flags = ["-t", settings.target, *settings.dnnc_flags]
        if not settings.kept_bundles:
            return build_bundle(settings.dnnc, case.model, folder / "bundle", flags)
        # Files of one name, or one file at several batch sizes, may be built side by side.
        place = hashlib.sha256(bytes(case.model.resolve())).hexdigest()[:8]
        kept = settings.kept_bundles / f"{case.name}-{case.batch}-{place}"
        (folder / "bundle").symlink_to(cached_bundle(settings.dnnc, case.model, kept, flags))
        return Build(kept, math.nan, math.nan)
    except BenchmarkError as error:
        return error


def _compare_case(
    case: Case, folder: Path, build: Build | BenchmarkError, settings: Settings
) -> Iterator[Row]:
    paths = {"dnnc": build.folder} if isinstance(build, Build) else {}
    failures = {} if isinstance(build, Build) else {"dnnc": str(build)}
    for peer in settings.peers:
        if PEERS[peer].framework in (None, case.framework):
            try:
                paths[peer] = _model_for(peer, case, folder, settings)
            except BenchmarkError as error:
                failures[peer] = str(error)

    first_digest = None
    for threads in settings.threads:
        jobs = {name: Job(name, path, case.inputs, threads) for name, path in paths.items()}
        results = {name: Result(failure) for name, failure in failures.items()}
        inexact = [peer for peer in settings.peers if PEERS[peer].default_of]
        results |= race(jobs, case.expected, settings.seconds, settings.tolerance, inexact)
        first_digest = first_digest or results["dnnc"].output_digest
        if results["dnnc"].output_digest not in (None, first_digest):
            results["dnnc"] = Result("wrong output: its bits depend on the thread count")
        for name, result in results.items():
            if result.latency:
                result.samples_per_second = 1e3 * case.batch / result.latency.median_ms
                if not settings.latency_only and name not in ("other_schedules", "clblast"):
                    result.footprint = measure_footprint(jobs[name])
        if isinstance(build, Build) and results["dnnc"].footprint:
            results["dnnc"].footprint.update(
                dnnc_seconds=build.dnnc_seconds, cc_seconds=build.cc_seconds
            )
        row = Row(case.name, case.batch, threads, results, _speedup(results))
        progress(_describe(row))
        yield row


def _model_for(peer: str, case: Case, folder: Path, settings: Settings) -> Path:
    if peer == "cpu_target":
        return build_bundle(settings.dnnc, case.model, folder / peer, []).folder
    if peer == "other_schedules":
        return folder / "bundle"
    if peer in ("ncnn", "ncnn_default"):
        return conversions.for_ncnn(case.model, case.inputs)
    if peer == "xnnpack":
        return conversions.for_litert(case.model, case.inputs)
    if PEERS[peer].framework == "torch":
        saved = folder / "model.pt2"
        arguments = [case.name, str(case.batch), str(saved)]
        run([*module_command("bench.runtimes.save_pytorch"), *arguments])
        return saved
    return case.model.with_suffix(".keras") if peer == "tensorflow" else case.model


def _speedup(results: dict[str, Result]) -> float | None:
    medians = {name: result.latency.median_ms for name, result in results.items() if result.latency}
    others = [medians[name] for name in baselines(results) if name in medians]
    return min(others) / medians["dnnc"] if others and "dnnc" in medians else None


def _describe(row: Row) -> str:
    times = ", ".join(
        f"{TITLES[name]} " + (f"{result.latency.median_ms:.4g} ms" if result.latency else "failed")
        for name, result in row.runtimes.items()
    )
    speedup = f": {row.speedup:.2f}x" if row.speedup else ""
    return f"  {row.model}, batch {row.batch}, threads {row.threads}: {times}{speedup}"
