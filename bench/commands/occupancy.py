"""Estimates how well each launch would fill a GPU, and its floor in time. It needs no GPU.

Models run on a driver that only logs. The exit status is 1 if a launch with over 1% of a run's work
leaves over half of the device idle, if a work-item loops over a whole large tensor, or if a step of
an LSTM takes over two commands.
"""

import argparse
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench import BenchmarkError
from bench.commands.gpu_resources import find_models
from bench.host import environment
from bench.host.environment import find_dnnc
from bench.kit import workloads
from bench.kit.graph import Graph
from bench.occupancy.estimate import Estimate, estimate_run
from bench.occupancy.logged_run import PROFILES, Log, build_driver, read_profile, run_logged
from bench.reports.markdown import figure, table
from bench.reports.record import Record, write_json
from models.command_line import progress
from models.networks.catalog import NETWORKS

MOST_COMMANDS_PER_STEP = 2
PREFACE = """These are estimates, from a driver that runs nothing and from rates that are typical \
of each kind of device. No GPU was measured.
"""
LAUNCH_HEADER = ("Kernel", "Launches", "Groups", "Occupancy", "Work", "Floor, us", "Loop", "Fault")
RUN_HEADER = ("Run", "Profile", "Commands", "Waits", "Floor, ms", "Longest loop", "Faults")


@dataclass(frozen=True)
class Workload:
    runs: Mapping[str, Mapping[str, int]]  # The dimensions of each.
    flags: Sequence[str] = field(default_factory=list)


MADE_HERE: dict[str, tuple[Callable[[], Graph], Workload]] = {
    "decoder": (
        workloads.decoder,
        Workload({"prompt": {"tokens": 512}, "token": {"tokens": 1, "past": 4096}}, ["--kv-cache"]),
    ),
    "detector": (workloads.detector, Workload({"": {}})),
    "lstm-step": (
        lambda: workloads.lstm(steps="steps", layers=1),
        Workload({"short": {"steps": 10}, "long": {"steps": 110}}),
    ),
}


def launch_row(it: Estimate) -> list[object]:
    return [
        it.kernel,
        it.launches,
        f"{it.groups} x {it.group_size}",
        f"{it.occupancy:.0%}",
        f"{it.share:.1%}",
        figure(it.floor_s, 1e-6),
        f"{it.trips}{'+' if it.is_decided_by_data else ''}",
        ", ".join(it.faults),
    ]


def examine(name: str, profile: str, log: Log, shown: int) -> Record:
    estimates, others_s = estimate_run(log, read_profile(PROFILES[profile]))
    faults = [f"{it.kernel} is {' and '.join(it.faults)}" for it in estimates if it.faults]
    print(f"## {name} on the {profile} (estimated)\n")
    worst = estimates[: max(shown, len(faults))]
    print(table(LAUNCH_HEADER, map(launch_row, worst)))
    return {
        "commands": len(log.last_run()),
        "waits": sum(call.get("waits", False) for call in log.last_run()),
        "floor_ms": 1e3 * (others_s + sum(it.floor_s for it in estimates)),
        "longest_loop": max((it.trips for it in estimates), default=0),
        "faults": faults,
        "launches": [asdict(it) for it in worst],
    }


def count_steps(results: list[Record], workload: Workload) -> None:
    """A step's commands are what the longer of two runs adds, less a few for its larger tensors."""
    short, long = results
    if "commands" in short and "commands" in long:
        steps = workload.runs["long"]["steps"] - workload.runs["short"]["steps"]
        each = long["commands_per_step"] = (long["commands"] - short["commands"]) // steps
        if each > MOST_COMMANDS_PER_STEP:
            long["faults"].append(f"a step takes {each} commands")


def examine_model(
    name: str, dnnc: Path, folder: Path, vendors: Path, options: argparse.Namespace
) -> list[Record]:
    if name in MADE_HERE:
        make, workload = MADE_HERE[name]
        model = make().write(folder / "model.onnx")
    else:
        model, workload = find_models([name])[name], Workload({"": dict(options.dim)})
    bundle = folder / "bundle"
    flags = ["-t", "opencl", "--no-validate", *workload.flags, *options.dnnc_flags]
    environment.run([dnnc, model, "--name", "model", "-o", bundle, *flags])
    environment.run(["make", "model_bench", "CFLAGS=-O0"], bundle)
    results: list[Record] = []
    for profile in options.profiles or PROFILES:
        for variant, dims in workload.runs.items():
            title = f"{name} {variant}".strip()
            sizes = [word for item in dims.items() for word in ("--dim", "{}={}".format(*item))]
            try:
                log = run_logged(bundle, sizes, vendors, PROFILES[profile])
                found = examine(title, profile, log, options.worst)
            except BenchmarkError as error:
                found = {"faults": [str(error)]}
            results.append({"run": title, "profile": profile, **found})
        if name == "lstm-step":
            count_steps(results[-2:], workload)
    return results


def run_row(result: Record) -> list[object]:
    figures = [result.get(key, "") for key in ("run", "profile", "commands", "waits")]
    floor = figure(result.get("floor_ms"))
    return [*figures, floor, result.get("longest_loop", ""), len(result["faults"])]


def run(options: argparse.Namespace) -> bool:
    dnnc = find_dnnc(options.dnnc)
    results = []
    print(PREFACE)
    with tempfile.TemporaryDirectory(prefix="dnnc-occupancy-") as scratch:
        vendors = build_driver(Path(scratch))
        for name in options.names or [*NETWORKS, *MADE_HERE]:
            progress(name)
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                results += examine_model(name, dnnc, Path(folder), vendors, options)
    print(f"## All runs (estimated)\n\n{table(RUN_HEADER, map(run_row, results))}")
    for result in results:
        if result["faults"]:
            print(f"- {result['run']}, {result['profile']}: {'; '.join(result['faults'])}")
    options.out.mkdir(parents=True, exist_ok=True)
    write_json(options.out / "occupancy.json", dnnc, {"is_estimate": True, "results": results})
    return not any(result["faults"] for result in results)
