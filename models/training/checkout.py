"""Finds the dnnc program and the Python package of this checkout."""

import importlib
import os
import sys
from typing import Any

from models import ROOT


def dnnc_program(given: str | None) -> str:
    return given or os.environ.get("DNNC") or str(ROOT / "build" / "dnnc")


def use_dnnc(given: str | None) -> Any:
    """Returns the package, set up to compile with that program."""
    os.environ["DNNC"] = dnnc_program(given)
    sys.path.insert(0, str(ROOT / "python"))
    return importlib.import_module("dnnc")
