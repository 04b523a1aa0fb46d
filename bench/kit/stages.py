"""The kit's stages, and the jobs of each. What is most worth knowing comes first."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Callable, Sequence

from .cases import EXTRAS, SMALL_EXTRAS
from .tools import KIT, Record
from .zoo import SMALL, ZOO

PRECISIONS = ["fp32", "fp16"]
RACED = 5  # The first of the zoo, unless models are named.


@dataclass(frozen=True)
class Job:
    name: str
    function: str  # In jobs.py.
    arguments: Sequence[Any] = ()


@dataclass(frozen=True)
class Plan:
    is_quick: bool
    named: Sequence[str]  # Models, in place of the usual ones.
    pytorch: Record  # What the first stage found.

    def among(self, full: Sequence[str], small: Sequence[str]) -> list[str]:
        if self.named:
            return [name for name in self.named if name in (*full, *small)]
        return list(small if self.is_quick else full)

    @property
    def zoo(self) -> list[str]:
        return self.among([*ZOO], [*SMALL])

    @property
    def extras(self) -> list[str]:
        return self.among([*EXTRAS], [*SMALL_EXTRAS])

    @property
    def raced(self) -> list[str]:
        return self.zoo if self.named else self.zoo[: 1 if self.is_quick else RACED]

    @property
    def large_batch(self) -> int:
        return 2 if self.is_quick else 32


def schedules(plan: Plan) -> list[Job]:
    """The networks that reach every schedule run with each set for GPUs."""
    manifest = json.loads((KIT / "manifest.json").read_text())
    jobs = [
        Job(f"{case.name}, {name}", "check_stored", [f"schedules/{case.name}", name])
        for case in sorted((KIT / "cases" / "schedules").iterdir())
        for name in manifest["gpu_sets"]
    ]
    jobs += [
        Job(case.name, "check_stored", [f"exports/{case.name}", ""])
        for case in sorted((KIT / "cases" / "exports").iterdir())
    ]
    return [jobs[0], jobs[-1]] if plan.is_quick else jobs


def models(plan: Plan) -> list[Job]:
    """Rounding to float16 would change which boxes are detected."""
    sizes = [(name, 1) for name in plan.zoo + plan.extras]
    sizes += [(name, plan.large_batch) for name in plan.raced]
    return [
        Job(f"{name}, {batch}", "check_model", [name, batch, precisions])
        for name, batch in sizes
        for precisions in [PRECISIONS[:1] if name in plan.extras else PRECISIONS]
    ]


def profiles(plan: Plan) -> list[Job]:
    sizes = [(name, batch) for name in plan.raced for batch in (1, plan.large_batch)]
    sizes += [(name, 1) for name in plan.extras + plan.zoo if name not in plan.raced]
    return [Job(f"{name}, {batch}", "profile", [name, batch]) for name, batch in sizes]


def races(plan: Plan) -> list[Job]:
    device = plan.pytorch.get("device")
    return [
        Job(f"{name}, {batch}, {precision}", "race", [name, batch, precision, device])
        for name in plan.raced
        for precision in PRECISIONS
        for batch in (1, plan.large_batch)
    ]


def tunings(plan: Plan) -> list[Job]:
    seconds = 60 if plan.is_quick else 180
    batches = [1] if plan.is_quick else [1, plan.large_batch]
    return [
        Job(f"{name}, {batch}", "tune", [name, batch, seconds])
        for batch in batches
        for name in plan.raced[:2]
    ]


@dataclass(frozen=True)
class Stage:
    jobs: Callable[[Plan], list[Job]]
    is_timed: bool  # And so runs one job at a time.


STAGES = {
    "device": Stage(lambda plan: [Job("pytorch", "find_pytorch")], True),
    "schedules": Stage(schedules, False),
    "peak": Stage(lambda plan: [Job("peak", "measure_peak")], True),
    "zoo": Stage(models, False),
    "profile": Stage(profiles, True),
    "race": Stage(races, True),
    "tune": Stage(tunings, True),
}
