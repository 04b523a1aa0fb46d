"""Exports the wider zoo: networks for segmentation, video, audio, detection and more."""

import argparse

from models.command_line import choose
from models.wider.cases import ensure_case
from models.wider.catalog import NETWORKS


def run(options: argparse.Namespace) -> bool:
    for name in choose(options.names, NETWORKS):
        ensure_case(name, options.folder)
    return True
