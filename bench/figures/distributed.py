"""The views of the benchmark of several processes, and the model of a step's cost."""

import math
from dataclasses import dataclass
from statistics import mean, median

from bench.reports.markdown import figure, table
from bench.reports.record import Record

TROUBLES = {"none": "No trouble", "link": "Slow link", "worker": "Slow worker"}
TARGET_ACCURACY = 98.0

RIVALS = {
    "one": "dnnc, one process of one thread",
    "loopback": "dnnc, two processes, TCP on loopback",
    "ddp": "PyTorch's DistributedDataParallel, two processes, gloo on loopback",
    "threads": "dnnc, one process of two threads",
    "apart": "dnnc, two halves of the batch that exchange nothing",
}


def processes(record: Record) -> str:
    """For `distributed resnet18`."""
    seconds = record["step_seconds"]
    rows = [
        [title, figure(seconds[name], 1e-3), f"{seconds['one'] / seconds[name]:.2f}x"]
        for name, title in RIVALS.items()
    ]
    return (
        f"One step of ResNet-18 on {record['batch']} images. Each process has one thread, unless "
        f"the row says otherwise:\n\n{table(['Trained by', 'Milliseconds', 'Speed-up'], rows)}"
    )


def _seconds_to_target(run: Record) -> float:
    reached = zip(run["seconds"], run["accuracy"], strict=True)
    return next((float(at) for at, accuracy in reached if accuracy >= TARGET_ACCURACY), math.inf)


def sync_modes(record: Record) -> str:
    """For `distributed digits`."""
    rows = []
    for mode, by_trouble in record["runs"].items():
        finals = [run["accuracy"][-1] for runs in by_trouble.values() for run in runs]
        times = [median(map(_seconds_to_target, by_trouble[it])) for it in TROUBLES]
        cells = [figure(it) if it < math.inf else "failed" for it in times]
        spread = f"{min(finals):.1f} to {max(finals):.1f}%"
        rows.append([f"`{mode}`", f"{mean(finals):.1f}%", spread, *cells])
    return (
        "The digits model with two workers: its validation accuracy at the end, and the seconds "
        f"until an epoch first ends at {TARGET_ACCURACY:g}% or more. The slow link carries "
        f"{record['megabits']} Mbit/s, and the slow worker runs for a quarter of the time:\n\n"
        + table(["`--sync`", "Mean accuracy", "Over all runs", *TROUBLES.values()], rows)
    )


# ---- The model of cost

TCP_PAYLOAD = 1448 / 1514  # of an Ethernet frame
LATENCY = 50e-6
MESSAGE_SECONDS = 5e-6  # of the processor, to send one and receive one
BACKWARD_SHARE = 2 / 3


@dataclass(frozen=True)
class Step:
    """A step with --sync step, where each process has one shard and a link of its own."""

    compute: float  # the seconds of one shard's step alone
    parameter_bytes: int
    seconds_per_byte: float = 0  # that the processor spends on a byte that it sends

    def seconds(self, processes: int, megabits: float, overlaps: bool = True) -> float:
        share = (processes - 1) / processes
        bucket = min(self.parameter_bytes, max(1 << 20, processes << 14))
        rate = megabits * 1e6 / 8 * TCP_PAYLOAD
        on_the_link = 2 * share * self.parameter_bytes / rate  # the gradients, and the new values
        # All buckets of gradients but the last leave during the backward pass.
        early = share * (self.parameter_bytes - bucket) / rate
        hidden = min(early, BACKWARD_SHARE * self.compute) if overlaps else 0
        messages = 2 * math.ceil(self.parameter_bytes / bucket) * (processes - 1)
        handling = 2 * share * self.parameter_bytes * self.seconds_per_byte
        waiting = (2 + 2 * math.ceil(math.log2(processes))) * LATENCY
        return self.compute + on_the_link - hidden + messages * MESSAGE_SECONDS + handling + waiting


def _resnet_step(resnet: Record) -> Step:
    """The one fitted parameter comes from the run on loopback, whose link takes no time."""
    seconds, size = resnet["step_seconds"], resnet["parameter_bytes"]
    return Step(seconds["apart"], size, max(seconds["loopback"] - seconds["apart"], 0) / size)


def _digits_seconds(digits: Record, trouble: str) -> float:
    return float(median(it["seconds"][-1] / it["steps"] for it in digits["runs"]["step"][trouble]))


def cost_model(resnet: Record, digits: Record) -> str:
    """Compares the model with the runs on limited links, none of which it was fitted to."""
    checks = [
        ("ResNet-18", _resnet_step(resnet), int(name), seconds)
        for name, seconds in resnet["step_seconds"].items()
        if name.isdigit()
    ]
    small = Step(_digits_seconds(digits, "none"), digits["parameter_bytes"])
    checks.append(("Digits", small, digits["megabits"], _digits_seconds(digits, "link")))
    rows = [
        [
            name,
            megabits,
            figure(measured, 1e-3),
            figure(step.seconds(2, megabits), 1e-3),
            f"{step.seconds(2, megabits) / measured - 1:+.0%}",
            figure(step.seconds(2, megabits, overlaps=False), 1e-3),
        ]
        for name, step, megabits, measured in checks
    ]
    header = ["Network", "Mbit/s", "Measured", "Model", "Error", "Model without overlap"]
    return f"A step of two hosts on limited links, in milliseconds:\n\n{table(header, rows)}"


def projection(resnet: Record) -> str:
    machines = (8, 16, 32, 64, 128, 256)
    measured = _resnet_step(resnet)
    rows = []
    for faster in (1, 16):
        step = Step(measured.compute / faster, measured.parameter_bytes, measured.seconds_per_byte)
        for gigabits in (1, 10, 100):
            cells = [f"{step.compute / step.seconds(n, 1000 * gigabits):.0%}" for n in machines]
            rows.append([figure(step.compute, 1e-3), gigabits, *cells])
    return (
        f"**A projection, not a measurement.** The share of a step that a machine spends on its "
        f"own {resnet['batch'] // 2} images of ResNet-18, by the number of machines. The first "
        "three rows have the measured core, and the others a machine that computes 16 times as "
        f"fast:\n\n{table(['Milliseconds alone', 'Gbit/s', *map(str, machines)], rows)}"
    )
