"""The session that trains. It runs the same code as `dnnc train`, and gives the same weights."""

import math
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import byref
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from dnnc._build import merge
from dnnc._library import Array
from dnnc._program import Settings, load
from dnnc._session import ModelSource, Target, compile_flags, path_or_bytes
from dnnc._trainer import Aspect, Result, Trainer
from dnnc._values import Value, stored_dtype, values_of
from dnnc.errors import InvalidArgument

Feed = Mapping[str, Any]

# The fields of the bundle's settings, by the keywords that set them.
SETTINGS = {
    "lr": "learning_rate",
    "momentum": "momentum",
    "second_momentum": "second_momentum",
    "epsilon": "epsilon",
    "weight_decay": "weight_decay",
    "clip": "clip",
    "warmup": "warmup_steps",
    "cosine_steps": "cosine_steps",
    "seed": "seed",
}


@dataclass(frozen=True)
class StepResult:
    loss: float
    """The mean over the terms."""
    terms: int
    """The labels that count; for the loss "output", the examples."""
    accuracy: float | None
    """For cross-entropy and bce."""
    gradient_norm: float = 0
    """Before clipping."""
    learning_rate: float = 0


@dataclass(frozen=True)
class Epoch:
    training: StepResult
    validation: StepResult | None


def _mean(results: Sequence[StepResult]) -> StepResult:
    counted = [it for it in results if it.terms]
    terms = sum(it.terms for it in counted)
    loss = sum(it.loss * it.terms for it in counted) / terms if terms else math.nan
    correct = [it.accuracy * it.terms for it in counted if it.accuracy is not None]
    return StepResult(loss, terms, sum(correct) / terms if correct else None)


def _patterns(flag: str, patterns: str | Sequence[str]) -> list[str]:
    return [f"{flag}={it}" for it in ([patterns] if isinstance(patterns, str) else patterns)]


class TrainingSession:
    """A model compiled with its gradients and an optimiser. Calls from several threads take turns.

    Args:
        model: The path of an ONNX file, its bytes, or an `onnx.ModelProto`.
        loss, optimizer, only, freeze, lora: As the options of `dnnc train`.
        target, threads, device, dims, flags, max_memory: As for an `InferenceSession`.
        settings: What `configure` takes.
    """

    def __init__(
        self,
        model: ModelSource,
        loss: str,
        *,
        optimizer: Literal["sgd", "adam", "adamw"] = "adam",
        only: str | Sequence[str] = (),
        freeze: str | Sequence[str] = (),
        lora: int | None = None,
        target: Target = "cpu",
        threads: int = 0,
        device: str | int | None = None,
        dims: Mapping[str, int | tuple[int, int]] | None = None,
        flags: Sequence[str] = (),
        max_memory: int = 4 << 30,
        **settings: float,
    ) -> None:
        words = compile_flags(target, threads, dims, flags)
        words += [f"--loss={loss}", f"--optimizer={optimizer}"]
        words += _patterns("--only", only) + _patterns("--freeze", freeze)
        words += [] if lora is None else [f"--lora={lora}"]
        self._model = path_or_bytes(model)
        device = None if device is None else str(device)
        _, loaded = load(Settings(self._model, words, device, threads, max_memory, True), ())
        self._inputs = values_of(loaded.inputs)
        self._outputs = values_of(loaded.outputs)
        self._trainer: Trainer | None = Trainer(loaded, threads, max_memory)
        self._lock = threading.RLock()
        self.configure(**settings)

    def configure(self, **settings: float) -> None:
        """Sets any of lr, momentum, second_momentum, epsilon, weight_decay, clip, warmup,
        cosine_steps and seed, from the next step on. `cosine_steps` is where the rate reaches 0."""
        with self._turn() as trainer:
            fields = trainer.settings()
            for keyword, value in settings.items():
                if keyword not in SETTINGS:
                    raise TypeError(f"no setting is called {keyword}; there are {list(SETTINGS)}")
                setattr(fields, SETTINGS[keyword], value)
            trainer.call("set_settings", byref(fields))

    @property
    def steps(self) -> int:
        """The updates so far."""
        with self._turn() as trainer:
            return int(trainer.progress().steps)

    def step(self, inputs: Feed, labels: Any = None) -> StepResult:
        """Updates the parameters by the gradient of this batch and of any accumulated ones.

        If it raises an error, such as `NotFinite`, nothing has changed.
        """
        with self._turn() as trainer:
            result = trainer.take_batch("train_step_tensors", self._batch(inputs, labels))
            trainer.has_sums = False
            return self._result(result)

    def accumulate(self, inputs: Feed, labels: Any = None) -> StepResult:
        """Adds this batch's gradient to those that the next update uses."""
        with self._turn() as trainer:
            result = trainer.take_batch("accumulate_tensors", self._batch(inputs, labels))
            trainer.has_sums = True
            return self._result(result)

    def apply_gradients(self) -> StepResult:
        """Updates the parameters by the accumulated gradients."""
        with self._turn() as trainer:
            result = Result()
            trainer.call("apply_gradients", byref(result))
            trainer.has_sums = False
            return self._result(result)

    def discard_gradients(self) -> None:
        with self._turn() as trainer:
            trainer.model.function("discard_gradients", None)(trainer.context.handle)
            trainer.has_sums = False

    def evaluate(self, inputs: Feed, labels: Any = None) -> StepResult:
        """The loss without dropout, and with the running statistics."""
        with self._turn() as trainer:
            return self._result(trainer.take_batch("evaluate_tensors", self._batch(inputs, labels)))

    def run(self, output_names: Sequence[str] | None, inputs: Feed) -> list[Any]:
        """The named outputs, or all of them for None, as `evaluate` computes them."""
        by_name = {value.name: value for value in self._outputs}
        if unknown := [name for name in output_names or () if name not in by_name]:
            raise InvalidArgument(f"the model has no output '{unknown[0]}'; it has {list(by_name)}")
        with self._turn() as trainer:
            dtypes = [stored_dtype(port) for port in trainer.model.outputs]
            arrays = trainer.run(self._arrays(inputs), dtypes)
        wanted = [by_name[name] for name in output_names or ()] or self._outputs
        return [value.from_ports(arrays) for value in wanted]

    def fit(
        self,
        inputs: Feed,
        labels: Any = None,
        *,
        batch: int | None = None,
        epochs: int = 1,
        shuffle: bool = True,
        validate: float = 0,
    ) -> list[Epoch]:
        """Trains until `epochs` are done, counting any steps so far, as `dnnc train` does.

        Each array's first axis counts the examples. A scalar serves every batch. An input of
        floats takes numbers of any type. The batch is by default 32, or what the model fixes.
        """
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        given = [*arrays.values(), *([] if labels is None else [labels := np.asarray(labels)])]
        if len(counts := {len(array) for array in given if array.ndim}) != 1:
            raise InvalidArgument(f"the arrays must count the same examples, not {sorted(counts)}")
        (count,) = counts
        if not count:
            raise InvalidArgument("the arrays are empty")
        floats = {it.name: it.dtype for it in self._inputs if it.dtype.kind == "f"}
        unit = self._fixed_batch() or 1
        held = math.ceil(max(int(count * validate + 0.5), validate > 0) / unit) * unit
        used = (count - held) // unit * unit  # of each epoch's examples
        batch = batch if batch is not None else unit if unit > 1 else 32
        if batch < 1 or batch % unit or validate < 0 or used < 1:
            raise InvalidArgument(
                f"the batch must be a positive multiple of {unit}, and so many examples must train"
            )

        def take(action: Any, positions: Array) -> StepResult:
            part = {name: it[positions] if it.ndim else it for name, it in arrays.items()}
            part = {name: np.asarray(it, floats.get(name)) for name, it in part.items()}
            return self._in_parts(action, part, None if labels is None else labels[positions])

        with self._turn() as trainer:
            split = trainer.shuffled(np.arange(count), -1) if held and shuffle else np.arange(count)
            trained, held_out = split[: count - held], split[count - held :]
            per_epoch = math.ceil(used / batch)
            history = []
            for epoch in range(self.steps // per_epoch, epochs):
                order = (trainer.shuffled(trained, epoch) if shuffle else trained)[:used]
                starts = range(self.steps % per_epoch * batch, len(order), batch)
                steps = [take(self.step, order[at : at + batch]) for at in starts]
                checks = [
                    take(self.evaluate, held_out[at : at + batch]) for at in range(0, held, batch)
                ]
                history.append(Epoch(_mean(steps), _mean(checks) if held else None))
            return history

    def get_parameters(self) -> dict[str, Array]:
        """Float32 copies of all that training changes, with the running statistics."""
        with self._turn() as trainer:
            return {name: trainer.read(i, Aspect.VALUE) for name, i in trainer.positions.items()}

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Replaces those that are named."""
        with self._turn() as trainer:
            arrays = {}
            for name, values in parameters.items():
                if name not in trainer.positions:
                    raise InvalidArgument(f"'{name}' is not among the parameters")
                parameter = trainer.parameters[trainer.positions[name]]
                array = arrays[trainer.positions[name]] = np.asarray(values, np.float32, order="C")
                if array.shape != (shape := tuple(parameter.shape[: parameter.rank])):
                    raise InvalidArgument(f"'{name}' has the shape {shape}, not {array.shape}")
            for position, array in arrays.items():
                trainer.write(position, Aspect.VALUE, array)

    def get_gradients(self) -> dict[str, Array]:
        """Of the mean loss over the accumulated batches."""
        with self._turn() as trainer:
            terms = max(trainer.progress().terms, 1)
            return {
                name: trainer.read(i, Aspect.GRADIENT) / terms
                for name, i in trainer.positions.items()
                if not trainer.parameters[i].is_statistic
            }

    def save(self, path: str | os.PathLike[str], *, for_inference: bool = False) -> None:
        """Writes the model as ONNX, with the parameters as they are now.

        `for_inference` takes its BatchNormalization and Dropout out of training mode.
        """
        with tempfile.TemporaryDirectory(prefix="dnnc-") as temporary:
            checkpoint = Path(temporary, "parameters.safetensors")
            self.save_checkpoint(checkpoint)
            merge(
                self._model, checkpoint, Path(path).absolute(), ["--for-inference"] * for_inference
            )

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Writes the parameters, the moments and the number of steps, as safetensors."""
        with self._turn() as trainer:
            trainer.use_checkpoint("save_checkpoint", Path(path))

    def load_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Also reads those of `dnnc train`. The settings stay as they are."""
        with self._turn() as trainer:
            trainer.use_checkpoint("load_checkpoint", Path(path))
            trainer.has_sums = False

    def close(self) -> None:
        with self._lock:
            self._trainer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _turn(self) -> Iterator[Trainer]:
        with self._lock:
            if not self._trainer:
                raise InvalidArgument("the session is closed")
            yield self._trainer

    def _arrays(self, inputs: Feed) -> list[Array]:
        names = [value.name for value in self._inputs]
        if unknown := [name for name in inputs if name not in names]:
            raise InvalidArgument(f"the model has no input '{unknown[0]}'; it has {names}")
        return [array for it in self._inputs for array in it.to_ports(inputs.get(it.name))]

    def _batch(self, inputs: Feed, labels: Any) -> list[Array]:
        with self._turn() as trainer:
            if (labels is None) != (trainer.labels is None):
                raise InvalidArgument(
                    f"this loss {'needs' if labels is None else 'takes no'} labels"
                )
            if not trainer.labels:
                return self._arrays(inputs)
            port, array = Value([trainer.labels], 0), np.asarray(labels)
            if np.can_cast(array.dtype, port.dtype, "same_kind"):
                array = array.astype(port.dtype, copy=False)
            if array.ndim + 1 == port.port.rank:
                array = array[..., np.newaxis]
            elif array.ndim == port.port.rank + 1 and array.shape[-1] == 1:
                array = array[..., 0]
            return self._arrays(inputs) + port.to_ports(array)

    def _fixed_batch(self) -> int | None:
        size = next((it.port.shape[0] for it in self._inputs if it.port.rank), 0)
        return size if size > 0 else None

    def _in_parts(
        self, action: Any, inputs: Mapping[str, Array], labels: Array | None
    ) -> StepResult:
        """Cuts a batch into those of the size that the model fixes, if it does."""
        count = max(len(it) for it in (*inputs.values(), labels) if it is not None and it.ndim)
        size = self._fixed_batch() or count
        results = []
        try:
            for at in range(0, count, size):
                part = {name: it[at : at + size] if it.ndim else it for name, it in inputs.items()}
                call = self.accumulate if action == self.step and at + size < count else action
                results.append(call(part, None if labels is None else labels[at : at + size]))
        except BaseException:
            self.discard_gradients()
            raise
        return results[-1] if action == self.step else _mean(results)

    def _result(self, result: Result) -> StepResult:
        with self._turn() as trainer:
            has_accuracy = trainer.info.has_accuracy and result.terms
        accuracy = result.correct / result.terms if has_accuracy else None
        return StepResult(
            result.loss, result.terms, accuracy, result.gradient_norm, result.learning_rate
        )
