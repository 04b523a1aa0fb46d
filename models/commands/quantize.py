"""Quantises zoo models with ONNX Runtime's tools, as their users would, into zoo/NAME_FORM/."""

import argparse

from models.command_line import choose
from models.networks.catalog import NETWORKS
from models.networks.quantized import DEFAULT_NAMES, ensure_quantized


def run(options: argparse.Namespace) -> bool:
    for name in choose(options.names or DEFAULT_NAMES, NETWORKS):
        ensure_quantized(name, options.form, options.folder)
    return True
