"""Races every operator, and common pairs of them, against ONNX Runtime.

Each case runs with its sizes pinned and open, at the usual size and at ten times that. The worst
ratios are listed first. The exit status is 1 if a case fails or gives a wrong output.
"""

import argparse
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from bench import BenchmarkError
from bench.host.environment import find_dnnc, usable_cores
from bench.host.small_builds import build_library, digest_of
from bench.reports.markdown import figure, table
from bench.reports.record import write_json
from bench.timing.operator_race import race_case
from bench.workloads.operators.catalogue import all_cases
from bench.workloads.operators.graphs import Case, floats, op
from models.command_line import UsageError, progress


@dataclass(frozen=True)
class Entry:
    case: Case
    is_open: bool
    is_large: bool

    @property
    def name(self) -> str:
        shapes, size = "open" if self.is_open else "pinned", "large" if self.is_large else "usual"
        return f"{self.case.name}, {shapes}, {size}"

    def folder(self, out: Path) -> Path:
        """One open build serves both sizes."""
        name = self.name.rpartition(",")[0] if self.is_open else self.name
        return out / "operators" / re.sub(r"\W+", "_", name)


@dataclass(frozen=True)
class Result:
    name: str
    dnnc_us: float
    onnxruntime_us: float
    speedup: float
    error: float


# Its times are those of the calls alone.
EMPTY = Entry(Case(op("Neg", floats(1)), title="empty"), False, False)


def build(entries: list[Entry], dnnc: Path, options: argparse.Namespace) -> dict[Path, str]:
    """Returns the failures. A folder that holds the very build is left alone."""
    objects = options.out / "operators" / "objects"
    objects.mkdir(parents=True, exist_ok=True)
    tools = digest_of(dnnc.read_bytes(), repr(options.dnnc_flags).encode()).encode()
    failures = {}

    def build_one(folder: Path, entry: Entry) -> None:
        model = entry.case.model(entry.is_open, entry.is_large).SerializeToString()
        key, stamp = digest_of(tools, model), folder / "build.key"
        if stamp.exists() and stamp.read_text() == key:
            return
        stamp.unlink(missing_ok=True)
        folder.mkdir(exist_ok=True)
        try:
            build_library(dnnc, model, options.dnnc_flags, folder, objects)
            stamp.write_text(key)
        except BenchmarkError as error:
            failures[folder] = str(error)

    builds = {entry.folder(options.out): entry for entry in entries}
    progress(f"bringing {len(builds)} builds up to date")
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(build_one, builds, builds.values()))
    return failures


def measure(entry: Entry, options: argparse.Namespace) -> tuple[float, float, float]:
    folder = entry.folder(options.out)
    if not (folder / "build.key").exists():
        raise BenchmarkError("it has not been built")
    return race_case(
        entry.case, folder, entry.is_open, entry.is_large, options.threads, options.seconds
    )


def race(entries: list[Entry], options: argparse.Namespace) -> tuple[list[Result], dict[str, str]]:
    # A call of ONNX Runtime costs more, which dnnc is charged too.
    our_call, their_call, _ = measure(EMPTY, options)
    progress(f"timing {len(entries)} cases")
    results, failures = [], {}
    for entry in entries:
        try:
            ours, theirs, error = measure(entry, options)
        except Exception as failure:  # ONNX Runtime's have no other base class
            failures[entry.name] = str(failure)
            continue
        ours += max(their_call - our_call, 0)
        results.append(Result(entry.name, 1e6 * ours, 1e6 * theirs, theirs / ours, error))
    return sorted(results, key=lambda result: result.speedup), failures


def report(results: list[Result], dnnc: Path, options: argparse.Namespace, **more: object) -> None:
    rows = [
        [it.name, figure(it.dnnc_us), figure(it.onnxruntime_us), f"{it.speedup:.2f}x"]
        for it in results
    ]
    mean = geometric_mean(result.speedup for result in results)
    print(table(["Case", "dnnc, µs", "ONNX Runtime, µs", "Speed-up"], rows))
    print(f"The geometric mean of {len(results)} cases is {mean:.2f}x.")
    record = {"threads": options.threads, "geometric_mean": mean, **more, "results": results}
    write_json(options.out / "operators.json", dnnc, record)


def run(options: argparse.Namespace) -> bool:
    entries = [
        entry
        for case in all_cases()
        for is_open in (False, True)
        for is_large in (False, True)
        if options.pattern.search((entry := Entry(case, is_open, is_large)).name)
    ]
    if not entries:
        raise UsageError(f"no case matches '{options.pattern.pattern}'; --stage list names them")
    if options.stage == "list":
        print("\n".join(entry.name for entry in entries))
        return True
    dnnc = find_dnnc(options.dnnc)
    unbuilt = build([EMPTY, *entries], dnnc, options) if options.stage != "time" else {}
    failures = {
        entry.name: unbuilt[folder]
        for entry in [EMPTY, *entries]
        if (folder := entry.folder(options.out)) in unbuilt
    }
    if options.stage != "build" and EMPTY.name not in failures:
        results, wrong = race([it for it in entries if it.name not in failures], options)
        failures |= wrong
        if results:
            report(results, dnnc, options, failures=failures)
    for name, failure in failures.items():
        progress(f"{name} FAILED: {failure}")
    return not failures
