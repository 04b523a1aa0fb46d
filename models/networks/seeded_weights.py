"""Gives a PyTorch network seeded weights whose activations neither vanish nor explode."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from models.cases.folder import Array
from models.inputs import samples

PRODUCTS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d)
FEWEST_VALUES = 32  # With fewer, some channels would by chance have almost no variance.


def seeded_cnn(make_network: Callable[[], Any]) -> Any:
    return seeded(make_network, samples.imagenet_photographs(len(samples.PHOTOGRAPHS)))


def seeded(make_network: Callable[[], Any], examples: Array) -> Any:
    torch.manual_seed(0)
    network = make_network().eval()
    hooks = []
    for layer in network.modules():
        if isinstance(layer, PRODUCTS):
            hooks.append(layer.register_forward_pre_hook(_draw_with_unit_output))
        elif isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            hooks.append(layer.register_forward_pre_hook(_adopt_statistics))
    # One pass suffices: each layer is set just before it runs, on the input that it will see.
    with torch.no_grad():
        network(torch.from_numpy(examples))
    for hook in hooks:
        hook.remove()
    return network


def _draw_with_unit_output(layer: Any, inputs: tuple[Any]) -> None:
    layer.weight.normal_()
    layer.weight /= layer.forward(*inputs).std()
    if layer.bias is not None:
        layer.bias.normal_(std=0.1)


def _adopt_statistics(layer: Any, inputs: tuple[Any]) -> None:
    (x,) = inputs
    variance, mean = torch.var_mean(x, dim=(0, *range(2, x.ndim)))
    if x[:, 0].numel() < FEWEST_VALUES:
        variance += variance.mean()
    layer.running_mean.copy_(mean)
    layer.running_var.copy_(variance)
    layer.weight.uniform_(0.8, 1.2)
    # With ReLUs cutting at the mean, a deep random network is chaotic and magnifies rounding.
    layer.bias.uniform_(0.5, 1.5)
