"""What the benchmark scripts share. Importing this also makes models/ and python/ importable."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

sys.path.append(str(ROOT / "models"))
sys.path.insert(0, str(ROOT / "python"))
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or NumPy starts threads of its own, which spin.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class BenchmarkError(Exception):
    """A failure whose message is all that the user needs."""
