"""Writes results as JSON, with the machine and the versions that gave them."""

import importlib.metadata
import json
import os
import platform
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench import BenchmarkError
from bench.host.environment import run, usable_cores
from models.command_line import progress

Record = dict[str, Any]  # As `json` reads it.

FORMAT = 1
PACKAGES = ("numpy", "onnxruntime", "openvino", "torch", "tensorflow", "tensorflow-cpu", "keras")


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return found[1] if found else platform.machine()


def commit_of(dnnc: Path) -> str | None:
    """The commit of the checkout that the program lies in. None if it is an installed one."""
    git: list[str | Path] = ["git", "-C", dnnc.parent]
    try:
        checkout = Path(run([*git, "rev-parse", "--show-toplevel"]).strip())
        commit = run([*git, "describe", "--always", "--dirty", "--exclude=*"]).strip()
    except (BenchmarkError, FileNotFoundError):
        return None
    return commit if (checkout / "compiler" / "pipeline.c").exists() else None


def write_json(path: Path, dnnc: Path, results: Mapping[str, object]) -> Record:
    """Returns what it wrote. docs/figures/ holds such files."""
    record = {
        "format": FORMAT,
        "command": shlex.join(["python3", "-m", "bench", *sys.argv[1:]]),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": commit_of(dnnc),
        "processor": processor(),
        "cores": usable_cores(),
        "system": platform.platform(),
        "versions": _versions(dnnc),
        **results,
    }
    text = json.dumps(record, indent=1, default=asdict) + "\n"
    path.write_text(text)
    progress(f"wrote {path}")
    return dict(json.loads(text))


def _versions(dnnc: Path) -> dict[str, str]:
    cc = shlex.split(os.environ.get("CC", "cc"))
    return {
        "dnnc": run([dnnc, "--version"]).strip(),
        "cc": run([*cc, "--version"]).partition("\n")[0],
        "python": platform.python_version(),
    } | {
        package: found.version
        for package in PACKAGES
        for found in importlib.metadata.distributions(name=package)
    }
