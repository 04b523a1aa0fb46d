"""ShuffleNet V1 1.0x with three groups (Zhang et al., 2017), which torchvision and timm lack."""

from typing import Any

import torch
from torch import nn

GROUPS = 3
STEM_CHANNELS = 24
STAGES = ((240, 4), (480, 8), (960, 4))  # (channels, units)


def make_network() -> Any:
    layers = [_conv_norm(3, STEM_CHANNELS, size=3, stride=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    inputs = STEM_CHANNELS
    for outputs, units in STAGES:
        for _ in range(units):
            layers.append(_Unit(inputs, outputs))
            inputs = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


class _Unit(nn.Module):  # type: ignore[misc]
    """A residual unit. One that widens also halves the image, and concatenates its shortcut."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.widens = inputs != outputs
        narrow = outputs // 4
        # The stem has too few channels to split into groups.
        self.reduce = _conv_norm(inputs, narrow, groups=1 if inputs == STEM_CHANNELS else GROUPS)
        self.depthwise = _conv_norm(
            narrow, narrow, size=3, stride=2 if self.widens else 1, groups=narrow
        )
        self.expand = _conv_norm(narrow, outputs - (inputs if self.widens else 0), groups=GROUPS)

    def forward(self, x: Any) -> Any:
        branch = self.expand(self.depthwise(_shuffle_channels(self.reduce(x).relu())))
        if self.widens:
            return torch.cat([nn.functional.avg_pool2d(x, 3, 2, 1), branch], dim=1).relu()
        return (x + branch).relu()


def _conv_norm(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> Any:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _shuffle_channels(x: Any) -> Any:
    batch, channels, height, width = x.shape
    grouped = x.view(batch, GROUPS, channels // GROUPS, height, width)
    return grouped.transpose(1, 2).reshape(batch, channels, height, width)
