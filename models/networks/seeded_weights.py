"""Gives a PyTorch CNN seeded weights whose activations neither vanish nor explode."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from models.inputs import samples


def seeded_cnn(make_network: Callable[[], Any]) -> Any:
    torch.manual_seed(0)
    network = make_network().eval()
    hooks = []
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            hooks.append(layer.register_forward_pre_hook(_draw_with_unit_output))
        elif isinstance(layer, nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(_adopt_statistics))
    # One pass suffices: each layer is set just before it runs, on the input that it will see.
    with torch.no_grad():
        network(torch.from_numpy(samples.imagenet_photographs(len(samples.PHOTOGRAPHS))))
    for hook in hooks:
        hook.remove()
    return network


def _draw_with_unit_output(layer: Any, inputs: tuple[Any]) -> None:
    layer.weight.normal_()
    layer.weight /= layer.forward(*inputs).std()
    if layer.bias is not None:
        layer.bias.normal_(std=0.1)


def _adopt_statistics(layer: Any, inputs: tuple[Any]) -> None:
    variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
    layer.running_mean.copy_(mean)
    layer.running_var.copy_(variance)
    layer.weight.uniform_(0.8, 1.2)
    # With ReLUs cutting at the mean, a deep random network is chaotic and magnifies rounding.
    layer.bias.uniform_(0.5, 1.5)
