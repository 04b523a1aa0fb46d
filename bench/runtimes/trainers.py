"""How each runtime is set up to train. Each function returns a call that takes one step.

A job's path is the exported model, whose stem names the network. Each loader takes a step itself,
so that the peak of memory includes the optimiser's state and whatever a second step adds.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.workloads.training import KERAS_FORMS, LEARNING_RATE, MOMENTUM, OPTIMIZERS

if TYPE_CHECKING:
    from bench.runtimes.loaders import Job, Run
    from dnnc import TrainingSession


def open_session(model: Path, threads: int) -> "TrainingSession":
    """The flags are those that `bench train` has left beside the model."""
    from dnnc import TrainingSession

    optimizer: Any = OPTIMIZERS[model.stem]
    flags = model.with_suffix(".flags").read_text().splitlines()
    return TrainingSession(
        model,
        "cross-entropy",
        optimizer=optimizer,
        threads=threads,
        flags=flags,
        lr=LEARNING_RATE,
        momentum=MOMENTUM,
    )


def _warmed(step: "Run") -> "Run":
    step()
    return step


def load_dnnc(job: "Job") -> "Run":
    session = open_session(job.path, job.threads)
    return _warmed(lambda: [session.step({"data": job.inputs["data"]}, job.inputs["labels"]).loss])


def load_pytorch(job: "Job", compiles: bool = False) -> "Run":
    """With channels-last images and fused optimisers, which are its fastest on a processor."""
    import torch

    from models.training import networks

    torch.set_num_threads(job.threads)
    torch.set_num_interop_threads(1)
    network = networks.seeded(getattr(networks, job.path.stem)).network
    data, labels = torch.from_numpy(job.inputs["data"]), torch.from_numpy(job.inputs["labels"])
    if data.ndim == 4:
        network = network.to(memory_format=torch.channels_last)
        data = data.contiguous(memory_format=torch.channels_last)
    is_sgd = OPTIMIZERS[job.path.stem] == "sgd"
    make = partial(torch.optim.SGD, momentum=MOMENTUM) if is_sgd else torch.optim.AdamW
    optimizer = make(network.parameters(), lr=LEARNING_RATE, fused=True)

    def forward() -> Any:
        return torch.nn.functional.cross_entropy(network(data), labels)

    compute_loss = torch.compile(forward) if compiles else forward

    def step() -> list[float]:
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return _warmed(step)


def load_keras(job: "Job") -> "Run":
    import keras
    import tensorflow

    tensorflow.config.threading.set_intra_op_parallelism_threads(job.threads)
    tensorflow.config.threading.set_inter_op_parallelism_threads(1)
    data = job.inputs["data"]
    data = data.transpose(0, 2, 3, 1) if data.ndim == 4 else data
    given = keras.Input(data.shape[1:], len(data), data.dtype.name)
    model = keras.Model(given, KERAS_FORMS[job.path.stem](keras.layers, given))
    is_sgd = OPTIMIZERS[job.path.stem] == "sgd"
    make = partial(keras.optimizers.SGD, momentum=MOMENTUM) if is_sgd else keras.optimizers.AdamW
    model.compile(make(LEARNING_RATE), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    batch = tensorflow.constant(data), tensorflow.constant(job.inputs["labels"])
    # What `fit` runs for each batch, without the callbacks and the iterator around it.
    train_step = tensorflow.function(model.train_step)
    return _warmed(lambda: [float(train_step(batch)["loss"])])


_PYTORCH = ("torch", "torchvision", "transformers.models.bert.modeling_bert")

TRAINERS: dict[str, tuple[tuple[str, ...], Callable[["Job"], "Run"]]] = {
    "train-dnnc": (("dnnc",), load_dnnc),
    "train-eager": (_PYTORCH, load_pytorch),
    "train-compile": (_PYTORCH, partial(load_pytorch, compiles=True)),
    "train-keras": (("tensorflow", "keras"), load_keras),
}
