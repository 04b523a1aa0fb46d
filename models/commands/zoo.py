"""Exports the benchmark models, each with inputs and ONNX Runtime's outputs for them."""

import argparse

from models.command_line import choose
from models.networks.cases import ensure_case
from models.networks.catalog import NETWORKS


def run(options: argparse.Namespace) -> bool:
    for name in choose(options.names, NETWORKS):
        ensure_case(name, None if options.dynamic else options.batch, options.folder)
    return True
