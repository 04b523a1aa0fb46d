"""The networks that training is checked and timed on, in PyTorch, and their export for training."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from models.cases.folder import Array


@dataclass(frozen=True)
class Task:
    """A classifier with seeded weights, and one batch for it."""

    network: Any
    data: Array
    labels: Array


def _task(network: Any, data: Any, classes: int) -> Task:
    return Task(network.train(), data.numpy(), torch.randint(classes, (len(data),)).numpy())


def resnet18(batch: int = 8, side: int = 224) -> Task:
    from torchvision import models

    return _task(models.resnet18(), torch.randn(batch, 3, side, side), 1000)


def mobilenet_v2(batch: int = 8, side: int = 224) -> Task:
    from torchvision import models

    return _task(models.mobilenet_v2(), torch.randn(batch, 3, side, side), 1000)


class Logits(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any) -> Any:
        return self.model(tokens).logits


def bert(
    batch: int = 8,
    length: int = 128,
    layers: int = 4,
    width: int = 256,
    words: int = 30522,
    dropout: float = 0.1,
) -> Task:
    """By default BERT-Mini, with a head for two classes."""
    from transformers import BertConfig, BertForSequenceClassification

    config = BertConfig(
        vocab_size=words,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        intermediate_size=4 * width,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    # Token 0 is padding, whose embedding PyTorch leaves alone.
    tokens = torch.randint(1, words, (batch, length))
    return _task(Logits(BertForSequenceClassification(config)), tokens, 2)


class Recurrent(nn.Module):  # type: ignore[misc]
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, width, num_layers=2, batch_first=True)
        self.head = nn.Linear(width, 10)

    def forward(self, sequences: Any) -> Any:
        return self.head(self.lstm(sequences)[0][:, -1])


def lstm(batch: int = 32, length: int = 64, features: int = 128, width: int = 256) -> Task:
    return _task(Recurrent(features, width), torch.randn(batch, length, features), 10)


class Pondering(nn.Module):  # type: ignore[misc]
    """Applies a cell until its states add up to enough, so the data decide how often."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = nn.Linear(width, width)
        self.head = nn.Linear(width, 10)

    def forward(self, x: Any) -> Any:
        state, effort = x, torch.zeros(())
        while bool(effort < 5):
            state = torch.tanh(self.cell(state) + x)
            effort = effort + state[0].abs().mean()
        return self.head(state)


# The same network. Tracing would unroll its loop.
PONDERING = """
<ir_version: 10, opset_import: ["" : 17]>
pondering (float[batch, width] data) => (float[batch, 10] logits)
    <float none = {0}, float enough = {5}, int64 first = {0}, bool starts = {1}> {
    last, total = Loop ("", starts, data, none) <body = trip (
        int64 number, bool going, float[batch, width] state, float effort
    ) => (bool goes_on, float[batch, width] next, float spent) {
        mixed = Gemm <transB = 1> (state, "cell.weight", "cell.bias")
        driven = Add (mixed, data)
        next = Tanh (driven)
        row = Gather (next, first)
        sizes = Abs (row)
        size = ReduceMean <keepdims = 0> (sizes)
        spent = Add (effort, size)
        goes_on = Less (spent, enough)
    }>
    logits = Gemm <transB = 1> (last, "head.weight", "head.bias")
}"""


def loop(batch: int = 4, width: int = 24) -> Task:
    return _task(Pondering(width), torch.randn(batch, width), 10)


def seeded(make: Callable[..., Task], **sizes: Any) -> Task:
    torch.manual_seed(0)
    return make(**sizes)


def export(network: Any, data: Array, path: Path) -> None:
    """Keeps the network's mode, and each parameter under its own name. The input is `data`."""
    before = {name: value.clone() for name, value in network.state_dict().items()}
    if isinstance(network, Pondering):
        _write_pondering(path, before)
        return
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.from_numpy(np.array(data)),),
            str(path),
            input_names=["data"],
            output_names=["logits"],
            opset_version=17,
            dynamo=False,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
        )
    network.load_state_dict(before)
    _mend_export(path, before, network.training)


def _write_pondering(path: Path, state: dict[str, Any]) -> None:
    import onnx

    model = onnx.parser.parse_model(PONDERING.replace("width", str(len(state["cell.bias"]))))
    for name, values in state.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.numpy(), name))
    onnx.save(model, path)


def _mend_export(path: Path, state: dict[str, Any], trains: bool) -> None:
    """Tracing has moved the running statistics. It also leaves attention's dropout switched off."""
    import onnx

    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if "running_" in tensor.name:
            tensor.CopyFrom(onnx.numpy_helper.from_array(state[tensor.name].numpy(), tensor.name))
    idle = [it for it in model.graph.node if it.op_type == "Dropout" and len(it.input) == 2]
    if trains and idle:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "trains"))
        for node in idle:
            node.input.append("trains")
    onnx.save(model, path)
