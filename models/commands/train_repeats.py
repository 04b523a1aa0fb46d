"""Checks that `dnnc train` writes the same bytes at 1, 2, 3 and 16 threads, and after a kill.

The transformer has dropout, and ResNet-18 has BatchNorm in training mode.
"""

import argparse
import hashlib
import os
import signal
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from models.command_line import CommandError, choose
from models.training import networks
from models.training.checkout import dnnc_program

TASKS = {
    "transformer": partial(networks.bert, batch=8, length=64, layers=2, width=128, words=1000),
    "resnet18": partial(networks.resnet18, batch=8, side=64),
}
STEPS = 9


def train(command: list[str], output: Path) -> str:
    result = subprocess.run([*command, "-o", output], capture_output=True, text=True, check=False)
    if result.returncode:
        raise CommandError(result.stderr.strip())
    return hashlib.sha256(output.read_bytes()).hexdigest()[:16]


def kill_midway(command: list[str], checkpoint: Path, output: Path) -> None:
    with subprocess.Popen(
        [*command, "-o", output], stdout=subprocess.DEVNULL, process_group=0
    ) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.002)
        if process.poll() is not None:
            raise CommandError("the training ended before it could be killed")
        os.killpg(process.pid, signal.SIGKILL)


def digests_of(task: networks.Task, folder: Path, options: argparse.Namespace) -> dict[str, str]:
    random = np.random.default_rng(0)
    networks.export(task.network, task.data, folder / "model.onnx")
    for name, batch in (("data", task.data), ("labels", task.labels)):
        np.save(folder / name, np.concatenate([random.permuted(batch) for _ in range(3)]))
    command = [dnnc_program(options.dnnc), "train", f"{folder}/model.onnx", *options.dnnc_flags]
    command += ["-i", f"data={folder}/data.npy", "--labels", f"{folder}/labels.npy"]
    command += ["--loss=cross-entropy", "--optimizer=adamw", "--clip=1", f"--steps={STEPS}"]
    output, checkpoint = folder / "trained.onnx", folder / "run.safetensors"
    digests = {f"{n} threads": train([*command, f"--threads={n}"], output) for n in (1, 2, 3, 16)}
    command += [f"--checkpoint={checkpoint}", "--checkpoint-every=4"]
    kill_midway([*command, "--threads=1"], checkpoint, output)
    return digests | {"killed and resumed": train([*command, "--threads=2"], output)}


def run(options: argparse.Namespace) -> bool:
    passes = True
    for name in choose(options.names, TASKS):
        with tempfile.TemporaryDirectory(prefix="dnnc-train-") as folder:
            digests = digests_of(networks.seeded(TASKS[name]), Path(folder), options)
        repeats = len(set(digests.values())) == 1
        passes = passes and repeats
        print(f"{name}: {digests}: {'ok' if repeats else 'FAILED'}", flush=True)
    return passes
