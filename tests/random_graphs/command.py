"""Checks random graphs against ONNX Runtime and against the -O0 build.

Run it as `PYTHONPATH=tests python -m random_graphs`. Finished batches are noted in the folder for
failures, so the same command resumes, for as long as dnnc and these tests are unchanged.
"""

import argparse
import hashlib
import json
import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import guarded
from support import DNNC

from random_graphs.builds import BUILDS, MIXES
from random_graphs.campaign import Checker
from random_graphs.generate import THEMES, USUAL_THEMES
from random_graphs.oracle import samples_of


@dataclass(frozen=True)
class Batch:
    first: int
    stop: int
    build: str
    themes: list[str]
    compares_unoptimized: bool
    version: str

    @property
    def key(self) -> str:
        return json.dumps(asdict(self))


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def check(batch: Batch, dnnc: str, keep: Path) -> dict[str, Any]:
    start, build = cpu_seconds(), BUILDS[batch.build]
    samples = samples_of(range(batch.first, batch.stop), batch.themes, build)
    checker = Checker(build, batch.compares_unoptimized, dnnc)
    failures = [
        f"FAILED {failure.save(keep / f'{batch.build}_{failure.name}')}\n{failure.message}"
        for failure in map(checker.shrink, checker.failures(samples))
    ]
    return {"key": batch.key, "failures": failures, "seconds": cpu_seconds() - start}


def version_of_tools() -> str:
    sources = [*Path(__file__).parent.glob("*.py"), *guarded.HERE.glob("*.*"), Path(DNNC)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()[:16]


def batches_of(options: argparse.Namespace) -> list[Batch]:
    builds = [build for name in options.builds for build in MIXES.get(name, [name])]
    stop, version, every = options.seed + options.count, version_of_tools(), options.unoptimized
    return [
        Batch(
            first,
            min(first + options.batch, stop),
            builds[first // options.batch % len(builds)],
            list(options.themes),
            every > 0 and first // options.batch % every == 0,
            version,
        )
        for first in range(options.seed, stop, options.batch)
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="random_graphs", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first graph")
    add("--count", type=int, default=200, help="how many graphs")
    add("--batch", type=int, default=20, help="graphs in each model")
    add("--builds", nargs="+", default=["cpu"], choices=[*MIXES, *BUILDS], help="taken in turn")
    add("--themes", nargs="+", default=USUAL_THEMES, choices=THEMES, help="by default, all")
    add("--unoptimized", type=int, default=4, metavar="N", help="build every Nth batch at -O0 too")
    add("--jobs", type=int, default=1, help="batches to check at once")
    add("--keep", type=Path, default=Path("build/random_graphs"), help="the folder for failures")
    return parser.parse_args()


def read_journal(path: Path) -> dict[str, dict[str, Any]]:
    lines = path.read_text().splitlines() if path.exists() else []
    records = [json.loads(line) for line in lines if line.endswith("}")]  # a kill may cut one
    return {record["key"]: record for record in records}


def main() -> int:
    options = parse_options()
    options.keep.mkdir(parents=True, exist_ok=True)
    journal = options.keep / "journal.jsonl"
    batches, records = batches_of(options), read_journal(journal)
    checked = failed = seconds = 0
    with tempfile.TemporaryDirectory() as folder:
        dnnc = shutil.copy(DNNC, folder)  # so that a rebuild does not disturb the campaign
        pool = ProcessPoolExecutor(options.jobs, get_context("spawn"))
        try:
            waiting = [batch for batch in batches if batch.key not in records]
            futures = {b.key: pool.submit(check, b, dnnc, options.keep) for b in waiting}
            for batch in batches:
                record = records.get(batch.key) or futures[batch.key].result()
                if batch.key not in records:
                    with journal.open("a") as file:
                        file.write("\n" + json.dumps(record))
                checked += batch.stop - batch.first
                failed += len(record["failures"])
                seconds += record["seconds"]
                summary = f"{checked} checked, {failed} failed, {seconds:.0f} CPU seconds"
                print(*record["failures"], f"{batch.build}: {summary}", sep="\n", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return 1 if failed else 0
