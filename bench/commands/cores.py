"""Estimates from each model's plan how much 16 and 64 cores could speed it up. Nothing is run.

Launches follow one another, and each takes as long as the core with most of its tasks. The cycles
are the planner's own estimates. Cores are taken never to compete for memory, so the result is an
upper bound, and no measurement. Each model is planned as by default, and with --cores 64.
"""

import argparse
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import BenchmarkError
from bench.commands.gpu_resources import find_models
from bench.figures.cores import cores
from bench.host import environment
from bench.reports.markdown import table
from bench.reports.record import write_json
from models.command_line import progress

CORES = (16, 64)
PLANS = {"default": [], f"--cores {max(CORES)}": ["--cores", str(max(CORES))]}
RENDEZVOUS_CYCLES = 3000  # As the planner assumes, to wake the threads and wait for them.


@dataclass(frozen=True)
class Launch:
    name: str
    trips: float
    tasks: int
    cycles: float  # Of all its tasks, in one trip.

    def cycles_on(self, count: int) -> float:
        rendezvous = RENDEZVOUS_CYCLES if min(count, self.tasks) > 1 else 0
        return self.trips * (self.cycles / self.tasks * math.ceil(self.tasks / count) + rendezvous)


def read_launches(dnnc: Path, model: Path, flags: Sequence[str]) -> tuple[str, list[Launch]]:
    """Returns the instruction set too."""
    report = json.loads(
        environment.run([dnnc, "inspect", model, "--json", "--no-validate", *flags])
    )
    steps = [step for step in report["kernel_sets"][0]["steps"] if step.get("tasks")]
    if report["target"] != "cpu" or not any(step.get("cycles") for step in steps):
        raise BenchmarkError(f"{model} has no kernels with estimates for a processor")
    return report["isa"], [Launch(s["name"], s["trips"], s["tasks"], s["cycles"]) for s in steps]


def cycles_on(launches: Sequence[Launch], count: int) -> float:
    return sum(launch.cycles_on(count) for launch in launches)


def slowest(launches: Sequence[Launch], shown: int) -> str:
    most = max(CORES)
    rows = [
        [it.name, it.tasks]
        + [f"{it.cycles_on(count) / cycles_on(launches, count):.1%}" for count in (1, most)]
        for it in sorted(launches, key=lambda it: -it.cycles_on(most))[:shown]
    ]
    return table(["Launch", "Tasks", "Share of the time on 1 core", f"On {most}"], rows)


def run(options: argparse.Namespace) -> bool:
    models = find_models(options.names)
    dnnc = environment.find_dnnc(options.dnnc)
    results = []
    for name, model in models.items():
        progress(f"planning {name}")
        plans = {}
        for plan, flags in PLANS.items():
            isa, plans[plan] = read_launches(dnnc, model, [*flags, *options.dnnc_flags])
            if options.worst:
                print(f"{name}, {plan}:\n\n{slowest(plans[plan], options.worst)}")
        alone = cycles_on(plans["default"], 1)
        bounds = {
            plan: {count: round(alone / cycles_on(launches, count), 3) for count in (1, *CORES)}
            for plan, launches in plans.items()
        }
        results.append({"model": name, "isa": isa, "cycles": alone, "bounds": bounds})
    options.out.mkdir(parents=True, exist_ok=True)
    print(cores(write_json(options.out / "cores.json", dnnc, {"results": results})), end="")
    return True
