"""Builds a model's bundle as a user would."""

import hashlib
import os
import shutil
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


def build_bundle(
    dnnc: Path, model: Path, folder: Path, flags: Sequence[str], goal: str = "shared"
) -> Build:
    """The bundle is named `model`, and `goal` is a target of its Makefile."""
    start = time.monotonic()
    run([dnnc, model, "--name", "model", "-o", folder, *flags])
    emitted = time.monotonic()
    run(["make", goal], folder)
    return Build(folder, emitted - start, time.monotonic() - emitted)


def build_key(dnnc: Path, model: Path, flags: Sequence[str]) -> str:
    """Changes when dnnc, the model's file, the flags or the C compiler's settings do."""
    settings = [os.environ.get(name) for name in ("CC", "CPPFLAGS", "CFLAGS", "LDFLAGS")]
    sources = (str(model.resolve()), model.stat().st_mtime_ns, list(flags), settings)
    return hashlib.sha256(repr(sources).encode() + dnnc.read_bytes()).hexdigest()


def cached_bundle(
    dnnc: Path, model: Path, folder: Path, flags: Sequence[str], goal: str = "shared"
) -> Path:
    """As `build_bundle`, unless the folder holds that very build."""
    key, stamp = build_key(dnnc, model, flags), folder / "build.key"
    if not (stamp.exists() and stamp.read_text() == key):
        stamp.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)  # Or make would keep objects of other CFLAGS.
        folder.parent.mkdir(parents=True, exist_ok=True)
        build_bundle(dnnc, model, folder, flags, goal)
        stamp.write_text(key)
    return folder
