"""Compares models that are split in two MPI processes with the whole ones.

`decoder` generates text with SmolLM2-135M, and takes each process's peak memory. `loop` times
stacked LSTM layers in one Loop, which needs two idle cores, and trains them both ways.
"""

import argparse
import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench.commands.decode import find_case
from bench.figures.splitting import splitting
from bench.host import environment
from bench.host.mpi import ISOLATED, MPI_SETTINGS
from bench.reports.record import Record, write_json
from bench.workloads.stacked_lstm import stacked_lstm
from models import ROOT
from models.command_line import UsageError, progress

PROMPT = [504, 4340, 282, 4649, 314, 7042, 28, 284, 357, 314, 1343, 327]
TOKENS = 64
LAYERS, UNITS, STEPS = 4, 256, 200
BATCH, TRAINING_STEPS = 16, 4
WORK = {
    "Inference, batch 1": ["--dim", "batch=1"],
    f"Inference, batch {BATCH}": ["--dim", f"batch={BATCH}"],
    f"Training step, batch {BATCH}": ["--dim", f"batch={BATCH}", "--loss", "mse"],
}
SPLIT = ["--split", "2"]
MPIRUN = [*ISOLATED, "mpirun", "-n", "2"]


def build(dnnc: Path, model: Path, folder: Path, flags: Sequence[str], target: str) -> None:
    progress(f"building {folder.name}")
    environment.run([dnnc, model, "-o", folder, *flags])
    environment.run(["make", f"-j{environment.usable_cores()}", target], folder)


def generate(dnnc: Path, model: Path, folder: Path, is_split: bool) -> tuple[list[str], list[int]]:
    """Returns the tokens, and the peak bytes of each process."""
    flags = ["--kv-cache", "--name", "decoder", *(SPLIT if is_split else [])]
    build(dnnc, model, folder, flags, "library")
    with_mpi = ["mpicc", "-DDECODER_WITH_MPI", "decoder_mpi.c"]
    compiler = with_mpi if is_split else ["cc"]
    sources = [str(ROOT / "examples/generate/generate.c"), "libdecoder.a"]
    environment.run([*compiler, "-O2", "-I.", *sources, "-lm", "-lpthread", "-o", "run"], folder)
    environment.run(["cc", ROOT / "bench/timing/measure_process.c", "-o", "measure"], folder)
    words = " ".join(map(str, ["--threads", 1, "--tokens", TOKENS, *PROMPT]))
    command = ["sh", "-c", f"./measure ./run {words} > printed$((OMPI_COMM_WORLD_RANK))"]
    environment.run([*(MPIRUN if is_split else []), *command], folder)
    printed = [(folder / f"printed{rank}").read_text().split() for rank in range(1 + is_split)]
    return printed[0][:-2], [int(it[-1]) for it in printed]


def measure_decoder(dnnc: Path, folder: Path, _rounds: int) -> Record:
    model = find_case("smollm2") / "model.onnx"
    whole, (whole_bytes,) = generate(dnnc, model, folder / "decoder", is_split=False)
    split, part_bytes = generate(dnnc, model, folder / "decoder-split", is_split=True)
    differing = [n for n, pair in enumerate(zip(whole, split, strict=True)) if len(set(pair)) > 1]
    return {
        "model": "SmolLM2-135M",
        "tokens": len(whole),
        "same_tokens": min(differing, default=len(whole)),
        "whole_bytes": whole_bytes,
        "part_bytes": part_bytes,
    }


def time_ways(whole: Path, split: Path, rounds: int) -> dict[str, float]:
    """The ways take turns, and each has the median of its medians."""
    ways = {
        "whole": (whole, ["./model_bench", "--threads", "1"]),
        "split": (split, [*MPIRUN, "./model_bench_mpi", "--threads", "1"]),
        "threads": (whole, ["./model_bench", "--threads", "2"]),
    }
    times: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(rounds):
        for way, (folder, command) in ways.items():
            report = environment.run([*command, "--runs", "5", "--json"], folder)
            times[way].append(json.loads(report)["median_ms"])
    return {way: statistics.median(each) for way, each in times.items()}


def training_drift(dnnc: Path, folder: Path) -> float:
    """The largest difference of a weight, over the largest change in its tensor."""
    generator = np.random.default_rng(0)
    for name in ("x", "y"):
        np.save(folder / name, generator.standard_normal((2 * BATCH, STEPS, UNITS), np.float32))
    train = [str(dnnc), "train", "model.onnx", "-i", "x=x.npy", "--labels", "y.npy"]
    train += ["--loss", "mse", "--optimizer", "sgd", "--lr", "10", "--momentum", "0.9"]
    train += ["--threads", "1", "--batch", str(BATCH), "--steps", str(TRAINING_STEPS)]
    environment.run([*train, "-o", "whole.onnx"], folder)
    environment.run([*ISOLATED, *train, *SPLIT, "-o", "split.onnx"], folder)
    before, whole, split = (
        [numpy_helper.to_array(it) for it in onnx.load(folder / name).graph.initializer]
        for name in ("model.onnx", "whole.onnx", "split.onnx")
    )
    return max(
        float(abs(c - b).max() / abs(b - a).max())
        for a, b, c in zip(before, whole, split, strict=True)
        if a.dtype == np.float32
    )


def measure_loop(dnnc: Path, folder: Path, rounds: int) -> Record:
    model = folder / "model.onnx"
    onnx.save(stacked_lstm(LAYERS, UNITS, STEPS), model)
    timings = []
    for number, (name, flags) in enumerate(WORK.items()):
        whole, split = folder / f"loop{number}", folder / f"loop{number}-split"
        build(dnnc, model, whole, flags, "model_bench")
        build(dnnc, model, split, [*flags, *SPLIT], "mpi")
        timings.append({"name": name, "ms": time_ways(whole, split, rounds)})
    return {
        **{"layers": LAYERS, "units": UNITS, "steps": STEPS, "timings": timings},
        **{"training_steps": TRAINING_STEPS, "drift": training_drift(dnnc, folder)},
    }


MEASURES = {"decoder": measure_decoder, "loop": measure_loop}


def run(options: argparse.Namespace) -> bool:
    if unknown := set(options.names) - set(MEASURES):
        raise UsageError(f"choose from {', '.join(MEASURES)}, not {', '.join(sorted(unknown))}")
    dnnc = environment.find_dnnc(options.dnnc)
    os.environ.update(MPI_SETTINGS)
    folder = options.out.resolve() / "split"
    folder.mkdir(parents=True, exist_ok=True)
    succeeded = True
    for name in options.names or MEASURES:
        result = MEASURES[name](dnnc, folder, options.rounds)
        record = write_json(options.out / f"split-{name}.json", dnnc, {name: result})
        print(splitting(record))
        succeeded &= result.get("same_tokens") == result.get("tokens")
    return succeeded
