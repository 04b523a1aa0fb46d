"""Verifies batches of graphs, and reduces a failure to the shortest graph that shows it."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from support import DNNC

from random_graphs.generate import Sample, sample, write_samples


@dataclass(frozen=True)
class Build:
    machine: str = "native"  # or an instruction set, or "opencl"
    is_sanitized: bool = False

    def verify(self, case: Path) -> str:
        """What went wrong, or nothing."""
        flags = {"native": [], "opencl": ["-t", "opencl"]}.get(
            self.machine, ["--isa", self.machine]
        )
        c_flags = "-O0 -fsanitize=address" if self.is_sanitized else "-O1"
        result = subprocess.run(
            [DNNC, "verify", case, "--threads", "2", *flags],
            env={"CFLAGS": c_flags} | os.environ,
            capture_output=True,
            text=True,
            check=False,
        )
        return f"{result.stderr}exit status {result.returncode}" if result.returncode else ""

    def failure_of(self, samples: Sequence[Sample]) -> str:
        with tempfile.TemporaryDirectory() as folder:
            return self.verify(write_samples(Path(folder), samples))


@dataclass(frozen=True)
class Failure:
    samples: Sequence[Sample]
    message: str

    @property
    def name(self) -> str:
        return "_".join(str(s.graph.seed) for s in self.samples)


def shrink(build: Build, failure: Failure) -> Failure:
    """The shortest beginning of a lone graph that still fails."""
    graph = failure.samples[0].graph
    for steps in range(1, len(graph.values) - 1) if len(failure.samples) == 1 else ():
        shorter = sample(graph.seed, steps)
        if shorter and (message := build.failure_of([shorter])):
            return Failure([shorter], message)
    return failure


def find_failures(build: Build, samples: Sequence[Sample]) -> Iterator[Failure]:
    message = build.failure_of(samples) if samples else ""
    if not message:
        return
    if len(samples) == 1:
        yield Failure(samples, message)
        return
    # A mismatch names its graph. Anything else is found by halving.
    named = {int(seed) for seed in re.findall(r"MISMATCH g(\d+)_", message)}
    half = len(samples) // 2
    suspects: list[Sequence[Sample]] = [[s] for s in samples if s.graph.seed in named]
    parts = suspects or [samples[:half], samples[half:]]
    failures = [failure for part in parts for failure in find_failures(build, part)]
    yield from failures or [Failure(samples, message)]


def samples_of(seeds: range) -> list[Sample]:
    return [s for s in map(sample, seeds) if s]
