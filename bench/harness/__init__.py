"""What the benchmark scripts share. Importing this also makes the scripts in models/ importable."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

sys.path.append(str(ROOT / "models"))
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or NumPy starts threads of its own, which spin.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class BenchmarkError(Exception):
    """A failure whose message is all that the user needs."""
