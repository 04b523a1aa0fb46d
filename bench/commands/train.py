"""Times a training step, and its peak of memory, against PyTorch and Keras.

A step is the forward pass, the backward pass and the update. PyTorch runs eagerly, and under
torch.compile. The runtimes take turns, and each is stopped while another runs. The exported models,
dnnc's builds and torch.compile's are kept in the results' folder.
"""

import argparse
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench import BenchmarkError
from bench.figures.training import TITLES, training
from bench.host.environment import find_dnnc
from bench.reports.record import write_json
from bench.runtimes.loaders import Job
from bench.runtimes.trainers import open_session
from bench.timing.race import Latency, Result
from bench.timing.worker import Worker
from bench.workloads.training import OPTIMIZERS
from models.command_line import choose, progress

TURN_SECONDS = 0.3


def export(model: Path) -> None:
    """Also keeps the batch, and PyTorch's loss on it without dropout."""
    import torch

    from models.training import networks

    progress(f"exporting {model.stem}")
    task = networks.seeded(getattr(networks, model.stem))
    networks.export(task.network, task.data, model)
    with torch.no_grad():
        logits = task.network.eval()(torch.from_numpy(task.data))
        loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(task.labels)).item()
    np.savez(model.with_suffix(".npz"), data=task.data, labels=task.labels, loss=loss)


def build(model: Path, flags: list[str]) -> None:
    if not model.with_suffix(".npz").exists():
        export(model)
    progress(f"building {model.stem}")
    model.with_suffix(".flags").write_text("\n".join(flags))
    kept = np.load(model.with_suffix(".npz"))
    with open_session(model, threads=1) as session:
        loss = session.evaluate({"data": kept["data"]}, kept["labels"]).loss
    if not abs(loss - kept["loss"]) <= 2e-4 * kept["loss"]:
        raise BenchmarkError(f"{model.stem}: the loss is {loss}, and PyTorch's {kept['loss']}")


def start(worker: Worker) -> Result:
    try:
        return Result(footprint={"peak_bytes": worker.footprint()["peak_bytes"]})
    except BenchmarkError as error:
        progress(f"failed: {error}")
        return Result(failure=str(error))


def race(
    model: Path, runtimes: list[str], thread_counts: list[int], rounds: int
) -> dict[int, dict[str, Result]]:
    """The workers start side by side, since that may take minutes and is not timed."""
    kept = np.load(model.with_suffix(".npz"))
    batch = {name: kept[name] for name in ("data", "labels")}
    progress(f"starting {model.stem} in {', '.join(TITLES[name] for name in runtimes)}")
    with ThreadPoolExecutor(os.cpu_count()) as pool, ExitStack() as stack:
        workers = {
            (name, n): stack.enter_context(Worker(Job(f"train-{name}", model, batch, n)))
            for name in runtimes
            for n in thread_counts
        }
        results = dict(zip(workers, pool.map(start, workers.values()), strict=True))
        order = [key for key in workers if not results[key].failure]
        times: dict[tuple[str, int], list[float]] = defaultdict(list)
        for _ in range(rounds):
            for key in order:
                times[key] += workers[key].time(TURN_SECONDS)
            order = order[1:] + order[:1]
    for key, seconds in times.items():
        results[key].latency = Latency.of(seconds)
    return {n: {name: results[name, n] for name in runtimes} for n in thread_counts}


def run(options: argparse.Namespace) -> bool:
    folder = options.out.absolute() / "train"
    folder.mkdir(parents=True, exist_ok=True)
    dnnc = find_dnnc(options.dnnc)
    os.environ.update(
        DNNC=str(dnnc),
        DNNC_CACHE=str(folder / "dnnc"),
        TORCHINDUCTOR_CACHE_DIR=str(folder / "inductor"),
        TORCHINDUCTOR_COMPILE_THREADS="1",  # or its idle compilers outlive the worker
    )
    results = {}
    for name in choose(options.names, OPTIMIZERS):
        model = folder / f"{name}.onnx"
        build(model, options.dnnc_flags)
        rounds = 0 if options.build_only else options.rounds
        results[name] = race(model, ["dnnc", *options.peers], options.threads, rounds)
    if not options.build_only:
        print(training(write_json(options.out / "training.json", dnnc, {"results": results})))
    races = [race for by_threads in results.values() for race in by_threads.values()]
    return not any(result.failure for race in races for result in race.values())
