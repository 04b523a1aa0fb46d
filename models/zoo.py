"""Forwards `python models/zoo.py` to `python -m models zoo`, and `import zoo` to its functions."""

import importlib.util
import sys
from pathlib import Path

if "models" not in sys.modules:  # Python was given this folder, and not the one above it.
    _spec = importlib.util.spec_from_file_location("models", Path(__file__).parent / "__init__.py")
    assert _spec and _spec.loader
    sys.modules["models"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["models"])

from models.__main__ import main
from models.networks.cases import ensure_case
from models.networks.catalog import load_module

__all__ = ["ensure_case", "load_module"]

if __name__ == "__main__":
    main(["zoo", *sys.argv[1:]])
