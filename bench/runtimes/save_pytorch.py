"""Saves a model of the zoo for PyTorch: channels-last, with BatchNorm folded, by `torch.export`.

Loading that file, unlike making the module, is a fair measure of PyTorch's start and memory.
Usage: python -m bench.runtimes.save_pytorch NAME BATCH FILE
"""

import sys
from typing import Any

import torch
from torch.fx.experimental.optimization import fuse

from bench.workloads.cases import zoo_case
from models.cases.torch_export import TensorsOnly
from models.networks.catalog import load_module


def _call_channels_last(module: Any, *inputs: Any) -> Any:
    last = torch.channels_last
    return module(*(x.contiguous(memory_format=last) if x.ndim == 4 else x for x in inputs))


def main(name: str, batch: str, path: str) -> None:
    module = load_module(name)
    if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in module.modules()):
        module = fuse(module)
    module = TensorsOnly(module.to(memory_format=torch.channels_last), _call_channels_last)
    example = tuple(torch.tensor(array) for array in zoo_case(name, int(batch)).inputs.values())
    with torch.no_grad():
        torch.export.save(torch.export.export(module, example), path)


if __name__ == "__main__":
    main(*sys.argv[1:])
