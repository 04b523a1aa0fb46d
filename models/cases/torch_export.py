"""Exports PyTorch modules with `torch.onnx.export`: by its default exporter, or by tracing."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from models.cases.folder import MODEL_FILE, Tensors

# For each input that has symbolic dimensions, their labels by axis.
SymbolicAxes = Mapping[str, Mapping[int, str]]


class TensorsOnly(torch.nn.Module):  # type: ignore[misc]
    """Gives a model that deals in keywords and records a call from tensors to tensors."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call
        self.eval()

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.model, *inputs)


def _export(
    module: Any, folder: Path, example: Tensors, outputs: Sequence[str], **settings: Any
) -> None:
    torch.onnx.export(
        module,
        tuple(torch.from_numpy(array) for array in example.values()),
        folder / MODEL_FILE,
        input_names=list(example),
        output_names=list(outputs),
        **settings,
    )


def export(
    module: Any, folder: Path, example: Tensors, outputs: Sequence[str], symbolic: SymbolicAxes
) -> None:
    """`example` is in argument order. Its symbolic sizes must exceed 1, or PyTorch pins them."""
    shapes = tuple(dict(symbolic.get(name, {})) for name in example)
    # PyTorch sees `*inputs` as a single argument.
    shapes_by_argument = (shapes,) if isinstance(module, TensorsOnly) else shapes
    _export(
        module,
        folder,
        example,
        outputs,
        dynamic_shapes=shapes_by_argument if symbolic else None,
        external_data=False,  # One file is easier to copy, and all of these are under 2 GB.
        verbose=False,
    )


def export_by_tracing(
    module: Any, folder: Path, example: Tensors, outputs: Sequence[str], symbolic: SymbolicAxes
) -> None:
    """With the TorchScript exporter, which wrote most of the models that people have."""
    _export(
        module,
        folder,
        example,
        outputs,
        dynamic_axes={name: dict(axes) for name, axes in symbolic.items()},
        opset_version=17,
        dynamo=False,
    )
