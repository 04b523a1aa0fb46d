"""Runs the backend suite of the onnx package through the code that dnnc generates.

A case passes if `dnnc verify` accepts it at the suite's own tolerances. Those that do not pass are
listed in expected_failures.txt, and the run fails on any departure from that list.
"""

import argparse
import fnmatch
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import onnx

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from backend_suite import suite_folder  # noqa: E402

from conformance.batches import batch_key, write_batch  # noqa: E402

TARGETS = ("cpu", "opencl")
SECONDS_PER_CASE = 900


class Outcome(StrEnum):
    PASSES = "passes"
    REFUSED = "refused"
    DIFFERS = "differs"
    BREAKS = "breaks"  # a crash, a hang, or any other error


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    rtol: float
    atol: float


@dataclass(frozen=True)
class Expectation:
    outcome: Outcome
    reason: str


class SetupError(Exception):
    """The run cannot start."""


def find_cases() -> list[Case]:
    cases = [
        Case(model.parent.name, model, **json.loads(model.with_name("data.json").read_text()))
        for model in suite_folder().glob("*/*/model.onnx")
    ]
    return sorted(cases, key=lambda case: case.name)


def select(cases: list[Case], patterns: list[str]) -> list[Case]:
    """The cases whose names contain any of the patterns, in which * and ? are wildcards."""
    chosen: set[Case] = set()
    for pattern in patterns:
        found = [case for case in cases if fnmatch.fnmatchcase(case.name, f"*{pattern}*")]
        if not found:
            raise SetupError(f"no case matches '{pattern}'")
        chosen.update(found)
    return [case for case in cases if case in chosen or not patterns]


def operators_in(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}"
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def sample(cases: list[Case], count: int) -> list[Case]:
    """Takes the case with the most operators not yet seen, and starts again once all are seen."""
    shuffled = sorted(cases, key=lambda case: hashlib.sha256(case.name.encode()).digest())
    left = {case: set(operators_in(onnx.load(case.model).graph)) for case in shuffled}
    unseen: set[str] = set()
    while left and len(cases) - len(left) < count:
        unseen = unseen or set().union(*left.values())
        unseen -= left.pop(max(left, key=lambda case: len(left[case] & unseen)))
    return [case for case in cases if case not in left]


def read_expectations(path: Path, target: str, cases: list[Case]) -> dict[str, Expectation]:
    names = {case.name for case in cases}
    expectations = {}
    for number, line in enumerate(path.read_text().splitlines(), 1):
        match line.split(maxsplit=3):
            case []:
                pass
            case [word, *_] if word.startswith("#"):
                pass
            case [name, *_] if name not in names:
                raise SetupError(f"{path}:{number}: onnx {onnx.__version__} has no case {name}")
            case [name, "all" | "cpu" | "opencl" as where, "refused" | "differs" as outcome, why]:
                if where in ("all", target):
                    expectations[name] = Expectation(Outcome(outcome), why)
            case _:
                raise SetupError(f"{path}:{number}: expected NAME TARGET refused|differs REASON")
    return expectations


def execute(command: list[str]) -> tuple[int, str]:
    """Gives the exit status and the output. A hang is ended along with the programs it started."""
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        process_group=0,
    ) as process:
        try:
            output, _ = process.communicate(timeout=SECONDS_PER_CASE)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output = f"no result after {SECONDS_PER_CASE} seconds"
        return process.wait(), output


def classify(status: int, output: str) -> Outcome:
    """Every failure has exit status 1, so its message tells the kind."""
    if status == 0:
        return Outcome.PASSES
    if status != 1 or re.search("bug in dnnc|compiler failed|run failed|Sanitizer", output):
        return Outcome.BREAKS
    if re.search(r"\d+ outputs? differs?$", output):
        return Outcome.DIFFERS
    return Outcome.REFUSED if re.search("unsupported|not supported", output) else Outcome.BREAKS


def run_case(case: Case, dnnc: str, target: str) -> tuple[Outcome, str]:
    options = ["-t", target, "--rtol", str(case.rtol), "--atol", str(case.atol)]
    status, output = execute([dnnc, "verify", str(case.model.parent), *options])
    return classify(status, output), output.strip() or f"exit status {status}"


def run_batch(batch: list[Case], dnnc: str, target: str) -> list[tuple[Outcome, str]]:
    """The cases pass together, or else each is run alone."""
    if len(batch) > 1:
        with tempfile.TemporaryDirectory(prefix="dnnc-conformance-") as scratch:
            write_batch(Path(scratch), [case.model for case in batch])
            result = run_case(replace(batch[0], model=Path(scratch, "model.onnx")), dnnc, target)
        if result[0] == Outcome.PASSES:
            return [result] * len(batch)
    return [run_case(case, dnnc, target) for case in batch]


def batches_of(cases: Iterable[Case], listed: Container[str], size: int) -> list[list[Case]]:
    groups: dict[object, list[Case]] = {}
    for case in cases:
        is_alone = size == 1 or case.name in listed
        key = case if is_alone else (batch_key(case.model), case.rtol, case.atol)
        groups.setdefault(key, []).append(case)
    return [it[i : i + size] for it in groups.values() for i in range(0, len(it), size)]


def judge(outcome: Outcome, output: str, listed: Expectation | None) -> tuple[str, str]:
    if outcome != (listed.outcome if listed else Outcome.PASSES):
        remark = f", but is listed as '{listed.outcome}'" if listed else ""
        return "failed", f": its outcome is '{outcome}'{remark}\n{output}".replace("\n", "\n    ")
    return ("skipped", f": {outcome}: {listed.reason}") if listed else ("passed", "")


def run_cases(
    cases: list[Case], expectations: dict[str, Expectation], options: argparse.Namespace
) -> Counter[str]:
    tally: Counter[str] = Counter()
    pool = ThreadPoolExecutor(options.jobs)
    try:
        futures = {
            pool.submit(run_batch, batch, options.dnnc, options.target): batch
            for batch in batches_of(cases, expectations, options.batch)
        }
        for future in as_completed(futures):
            for case, (outcome, output) in zip(futures[future], future.result(), strict=True):
                verdict, detail = judge(outcome, output, expectations.get(case.name))
                tally[verdict] += 1
                print(f"[{tally.total()}/{len(cases)}] {case.name} {verdict}{detail}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return tally


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("patterns", nargs="*", metavar="PATTERN", help="part of a case's name; may hold * or ?")
    option("--target", choices=TARGETS, default="cpu")
    option("--jobs", type=positive, default=os.cpu_count(), metavar="N", help="cases at a time")
    option("--batch", type=positive, default=1, metavar="N", help="cases in one build")
    option("--sample", type=positive, metavar="N", help="N cases, covering the most operators")
    option("--dnnc", default=str(HERE.parents[1] / "build" / "dnnc"), metavar="PATH")
    option(
        "--expected",
        type=Path,
        default=HERE / "expected_failures.txt",
        metavar="FILE",
        help="another list of expected failures, such as one for a device",
    )
    return parser.parse_intermixed_args()


def main() -> int:
    options = parse_options()
    try:
        if not shutil.which(options.dnnc):
            raise SetupError(f"cannot run {options.dnnc}; build it, or give --dnnc")
        cases = find_cases()
        expectations = read_expectations(options.expected, options.target, cases)
        cases = select(cases, options.patterns)
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    if options.sample:
        cases = sample(cases, options.sample)
    tally = run_cases(cases, expectations, options)
    print(f"{tally['passed']} passed, {tally['failed']} failed, {tally['skipped']} skipped")
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
