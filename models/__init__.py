"""Makes the models that dnnc is tried on. `python -m models` lists the commands."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ZOO = ROOT / "models" / "zoo"
