"""Checks that dnnc's weights follow PyTorch's for ten steps, with SGD and with AdamW.

A step amplifies rounding errors, so PyTorch in float32 drifts from itself in float64. The check
takes float64 for the truth, and measures how far each of the two is from it, as a share of the way
that the weights have moved. dnnc passes within 0.1%, or within three times what PyTorch has.
"""

import argparse
import copy
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from models.cases.folder import Array
from models.command_line import choose
from models.training import networks
from models.training.checkout import use_dnnc

STEPS = 10

TASKS: dict[str, Callable[[], networks.Task]] = {
    "resnet18": partial(networks.resnet18, batch=8, side=64),
    "transformer": partial(
        networks.bert, batch=4, length=16, layers=2, width=64, words=100, dropout=0
    ),
    "lstm": partial(networks.lstm, batch=4, length=12, features=20, width=24),
    "loop": networks.loop,
}
OPTIMIZERS: dict[str, dict[str, Any]] = {
    "sgd": {"lr": 1e-3, "momentum": 0.9, "weight_decay": 1e-2},
    "adamw": {"lr": 1e-4},
}
# At the usual rates, ReLUs that flip take PyTorch's own ResNet-18 a fifth of the way from float64,
# and then an error could hide.
RATE_SCALES = {"resnet18": 0.01}

Batches = list[tuple[Array, Array]]


def batches_of(task: networks.Task) -> Batches:
    """Each is the task's own, with its elements in another order."""
    random = np.random.default_rng(0)
    return [(random.permuted(task.data), random.permuted(task.labels)) for _ in range(STEPS)]


def train_in_pytorch(
    network: Any, batches: Batches, name: str, settings: dict[str, Any], dtype: Any
) -> dict[str, Array]:
    network = copy.deepcopy(network).to(dtype)
    make = torch.optim.SGD if name == "sgd" else torch.optim.AdamW
    optimizer = make(network.parameters(), **settings)
    for data, labels in batches:
        given = torch.from_numpy(data)
        optimizer.zero_grad()
        logits = network(given.to(dtype) if given.is_floating_point() else given)
        torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels)).backward()
        optimizer.step()
    return {key: value.double().numpy() for key, value in network.state_dict().items()}


def drift(
    ours: Mapping[str, Array], truth: Mapping[str, Array], start: Mapping[str, Array]
) -> float:
    error = sum(np.sum((ours[name] - truth[name]) ** 2) for name in start)
    return float(np.sqrt(error / sum(np.sum((truth[name] - start[name]) ** 2) for name in start)))


def run(options: argparse.Namespace) -> bool:
    dnnc = use_dnnc(options.dnnc)
    torch.set_num_threads(1)
    passes = True
    for name in choose(options.names, TASKS):
        task = networks.seeded(TASKS[name])
        batches = batches_of(task)
        start = {key: it.detach().double().numpy() for key, it in task.network.named_parameters()}
        with tempfile.TemporaryDirectory(prefix="dnnc-train-") as folder:
            model = Path(folder, "model.onnx")
            networks.export(task.network, task.data, model)
            for optimizer in options.optimizers or OPTIMIZERS:
                settings = OPTIMIZERS[optimizer].copy()
                settings["lr"] *= RATE_SCALES.get(name, 1)
                truth = train_in_pytorch(task.network, batches, optimizer, settings, torch.float64)
                theirs = train_in_pytorch(task.network, batches, optimizer, settings, torch.float32)
                allowed = drift(theirs, truth, start)
                for target in options.targets or ("cpu", "opencl"):
                    session = dnnc.TrainingSession(
                        model.read_bytes(),
                        "cross-entropy",
                        optimizer=optimizer,
                        target=target,
                        flags=options.dnnc_flags,
                        **settings,
                    )
                    for data, labels in batches:
                        session.step({"data": data}, labels)
                    own = drift(session.get_parameters(), truth, start)
                    follows = own <= max(1e-3, 3 * allowed)
                    passes = passes and follows
                    print(
                        f"{name}, {optimizer}, {target}: dnnc is {own:.1e} from float64, and "
                        f"PyTorch {allowed:.1e}: {'ok' if follows else 'FAILED'}",
                        flush=True,
                    )
    return passes
