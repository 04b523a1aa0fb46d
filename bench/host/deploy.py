"""Builds a model's bundle as a user would."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.host.environment import run


@dataclass(frozen=True)
class Build:
    folder: Path
    dnnc_seconds: float
    cc_seconds: float


def build_bundle(dnnc: Path, model: Path, folder: Path, flags: Sequence[str]) -> Build:
    start = time.monotonic()
    run([dnnc, model, "--name", "model", "-o", folder, *flags])
    emitted = time.monotonic()
    run(["make", "shared"], folder)
    return Build(folder, emitted - start, time.monotonic() - emitted)
