"""Times training in several processes.

`resnet18` races two processes against one, and against PyTorch's DistributedDataParallel. `digits`
compares the three ways to synchronise, with a slow link and with a slow worker. Each job runs in
network namespaces of its own. It needs Open MPI, iproute2, and two idle cores.
"""

import argparse
import os
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx

from bench.figures import distributed as views
from bench.host.environment import find_dnnc, module_command
from bench.host.environment import run as execute
from bench.host.mpi import ISOLATED, MPI_SETTINGS, on_hosts
from bench.reports.record import Record, write_json
from bench.workloads.training import LEARNING_RATE, MOMENTUM
from models import ROOT
from models.command_line import choose, progress

OVER_TCP = ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
STEPS, WARM_STEPS = 5, 2  # DistributedDataParallel rearranges its buckets in its second step
RESNET_MEGABITS = (1000, 200)

DIGITS_MEGABITS = 10
DIGITS_EPOCHS, DIGITS_BATCH = 10, 32
MODES = {"step": 2, "average:15": 2, "server": 3}  # the processes that make two workers


def build(dnnc: Path, model: Path, bundle: Path, flags: Sequence[str]) -> None:
    """An earlier build is kept if the same dnnc made it with the same flags."""
    stamp = bundle / "built"
    identity = f"{dnnc.stat().st_mtime} {flags}"
    if stamp.exists() and stamp.read_text() == identity:
        return
    progress(f"building {bundle.name}")
    execute([dnnc, model, "--loss", "cross-entropy", "--name", "net", "-o", bundle, *flags])
    execute(["make", "-C", bundle, "train", "train-mpi"])
    stamp.write_text(identity)


def printed_by(words: Sequence[object], folder: Path) -> str:
    return execute([str(word) for word in words], folder)


def times_in(printed: str) -> list[float]:
    return [float(it) for it in re.findall(r"; ([\d.]+) s$", printed, re.M)]


def parameter_bytes(model: Path) -> int:
    tensors = onnx.load(model).graph.initializer
    return sum(4 * int(np.prod(it.dims)) for it in tensors if it.data_type == it.FLOAT)


# ---- ResNet-18


def prepare_resnet(dnnc: Path, folder: Path, batch: int, flags: list[str]) -> None:
    for size in (batch, batch // 2):
        model = folder / f"resnet18-{size}.onnx"
        if not model.exists():
            from models.training import networks

            task = networks.seeded(networks.resnet18, batch=size)
            np.save(folder / f"data-{size}.npy", task.data)
            np.save(folder / f"labels-{size}.npy", task.labels)
            networks.export(task.network, task.data, model)
        build(dnnc, model, model.with_suffix(""), ["--optimizer", "sgd", *flags])


def resnet_jobs(batch: int) -> dict[str, list[list[object]]]:
    """The commands of a job run side by side."""

    def loop(program: str, shard: int, examples: int, threads: int = 1) -> list[object]:
        return [
            *(f"resnet18-{shard}/{program}", "--weights", f"resnet18-{shard}/net.weights"),
            *("-i", f"data=data-{examples}.npy", "--labels", f"labels-{examples}.npy"),
            *("--batch", examples, "--steps", STEPS, "--lr", LEARNING_RATE, "--momentum", MOMENTUM),
            *("--threads", threads, "--show-time", "--result", "result"),
        ]

    half = batch // 2
    two: list[object] = ["mpirun", "-n", 2]
    shared = loop("net_train_mpi", half, batch)
    return {
        "one": [loop("net_train", batch, batch)],
        "loopback": [[*ISOLATED, *two, *OVER_TCP, *shared]],
        "ddp": [[*ISOLATED, *two, *module_command("bench.runtimes.ddp"), batch, STEPS]],
        "threads": [loop("net_train", batch, batch, threads=2)],
        "apart": [loop("net_train", half, half)] * 2,
        **{str(it): [[*on_hosts(2, it), *two, *shared]] for it in RESNET_MEGABITS},
    }


def race_resnet(folder: Path, batch: int, rounds: int) -> Record:
    seconds: dict[str, list[float]] = defaultdict(list)
    with ThreadPoolExecutor() as pool:
        for _ in range(rounds):
            for name, commands in resnet_jobs(batch).items():
                progress(f"timing {name}")
                for printed in pool.map(lambda words: printed_by(words, folder), commands):
                    seconds[name] += [
                        b - a for a, b in pairwise(times_in(printed)[WARM_STEPS - 1 :])
                    ]
    return {
        "batch": batch,
        "parameter_bytes": parameter_bytes(folder / f"resnet18-{batch}.onnx"),
        "step_seconds": {name: statistics.median(it) for name, it in seconds.items()},
    }


# ---- The digits


def prepare_digits(dnnc: Path, folder: Path, flags: list[str]) -> None:
    if not (folder / "untrained.onnx").exists():
        script = ROOT / "examples" / "train_digits" / "prepare.py"
        execute([sys.executable, script, ROOT / "models" / "digits" / "model.onnx", folder])
    sizes = ["--optimizer", "adamw", "--dim", f"batch=1..{DIGITS_BATCH}", "--weights", "embed"]
    build(dnnc, folder / "untrained.onnx", folder / "digits", [*sizes, *flags])


def train_digits(folder: Path, mode: str, trouble: str, seed: int) -> Record:
    """Returns the time and the validation accuracy after each epoch."""
    program: list[object] = [
        *("digits/net_train_mpi", "-i", "image=images.npy", "--labels", "labels.npy"),
        *("--batch", DIGITS_BATCH, "--epochs", DIGITS_EPOCHS, "--validate", 0.2, "--seed", seed),
        *("--lr", 0.005, "--schedule", "cosine", "--sync", mode),
        *("--threads", 1, "--show-time", "--result", "result"),
    ]
    count = MODES[mode]
    last = [*module_command("bench.host.throttle"), *program] if trouble == "worker" else program
    hosts = on_hosts(count, DIGITS_MEGABITS if trouble == "link" else 0)
    printed = printed_by([*hosts, "mpirun", "-n", count - 1, *program, ":", "-n", 1, *last], folder)
    return {
        "seconds": times_in(printed),
        "accuracy": [float(it) for it in re.findall(r"validation .* ([\d.]+)%", printed)],
        "steps": int(re.findall(r"step (\d+):", printed)[-1]),
    }


def compare_modes(folder: Path, rounds: int) -> Record:
    runs: dict[str, dict[str, list[Record]]] = {mode: defaultdict(list) for mode in MODES}
    for seed in range(rounds):
        for mode in MODES:
            progress(f"training with --sync {mode} --seed {seed}")
            for trouble in views.TROUBLES:
                runs[mode][trouble].append(train_digits(folder, mode, trouble, seed))
    return {
        "megabits": DIGITS_MEGABITS,
        "parameter_bytes": parameter_bytes(folder / "untrained.onnx"),
        "runs": runs,
    }


def run(options: argparse.Namespace) -> bool:
    folder = options.out.absolute() / "distributed"
    folder.mkdir(parents=True, exist_ok=True)
    dnnc = find_dnnc(options.dnnc)
    os.environ.update(MPI_SETTINGS)
    names = choose(options.names, ["resnet18", "digits"])
    if "resnet18" in names:
        prepare_resnet(dnnc, folder, 2 * options.shard, options.dnnc_flags)
    if "digits" in names:
        prepare_digits(dnnc, folder, options.dnnc_flags)
    if "resnet18" in names and not options.build_only:
        results = race_resnet(folder, 2 * options.shard, options.rounds)
        print(views.processes(write_json(options.out / "processes.json", dnnc, results)))
    if "digits" in names and not options.build_only:
        results = compare_modes(folder, options.rounds)
        print(views.sync_modes(write_json(options.out / "sync-modes.json", dnnc, results)))
    return True
