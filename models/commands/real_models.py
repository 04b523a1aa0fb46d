"""Writes real models exactly as their exporter or publisher wrote them, for `dnnc verify`.

Each gets two sets of real inputs of different sizes, with ONNX Runtime's outputs.
"""

import argparse

from models.command_line import choose
from models.real.cases import MODULES, ensure_case


def run(options: argparse.Namespace) -> bool:
    for name in choose(options.names, MODULES):
        ensure_case(name, options.folder)
    return True
