"""Runs `dnnc verify` on the real models, making those that are missing, and prints a table."""

import argparse

from models.cases.verification import verify_all
from models.command_line import choose
from models.real.cases import DEFAULT_FOLDER, MODULES, ensure_case


def run(options: argparse.Namespace) -> bool:
    folders = (DEFAULT_FOLDER / name for name in choose(options.names, MODULES))
    return verify_all(options, (it if it.exists() else ensure_case(it.name) for it in folders))
