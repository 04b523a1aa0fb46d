"""What each architecture provides, and the seeded weights and inputs that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from models.cases.folder import Array, Tensors
from models.cases.torch_export import SymbolicAxes


@dataclass(frozen=True)
class Network:
    model: Any
    call: Callable[..., Any]  # from the model and the inputs, to a tuple of tensors
    data_sets: list[Tensors]  # the first is the exporter's example
    symbolic: SymbolicAxes


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def enliven(model: Any) -> Any:
    """Default weights are so small or so uniform that they would hide a wrong mask or bias."""
    with torch.no_grad():
        for weights in model.parameters():
            noise = torch.randn_like(weights)
            fan_in = weights.numel() // max(weights.shape[0], 1) if weights.ndim > 1 else 0
            weights.copy_(noise / fan_in**0.5 if fan_in > 1 else weights + 0.1 * noise)
    return model.eval()


def calibrate(model: Any, run: Callable[[], Any]) -> None:
    """Gives each BatchNorm the statistics of a run, so that the input reaches the last layer."""
    norms = [it for it in model.modules() if isinstance(it, torch.nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    with torch.no_grad():
        run()
    for norm in norms:
        norm.eval().running_var += 0.1 * norm.running_var.mean()
