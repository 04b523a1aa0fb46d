"""Runs `dnnc verify` on case folders, and prints a table."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from models import ROOT
from models.command_line import UsageError

ROW = "| {:<36} | {:<6} | {:>7} | {:>13} | {:>7} |"


def verify_all(options: argparse.Namespace, folders: Iterable[Path]) -> bool:
    """Returns whether there were any, and all passed."""
    dnnc = options.dnnc or os.environ.get("DNNC", str(ROOT / "build" / "dnnc"))
    if not shutil.which(dnnc):
        raise UsageError(f"{dnnc} is not a program; build it, or give its path with --dnnc")
    print(ROW.format("Model", "Result", "Outputs", "Largest error", "Seconds"))
    print(ROW.format("-" * 36, "-" * 6, "------:", "------------:", "------:"))
    verdicts = [_verify(dnnc, folder, options.dnnc_flags) for folder in folders]
    return bool(verdicts) and all(verdicts)


def _verify(dnnc: str, folder: Path, flags: list[str]) -> bool:
    start = time.monotonic()
    command = [dnnc, "verify", str(folder), *flags]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    seconds = f"{time.monotonic() - start:.1f}"
    lines = done.stdout + done.stderr
    checked = len(re.findall(r": (?:ok|MISMATCH) ", lines))
    errors = [float(error) for error in re.findall(r"error (\S+) of the largest", lines)]
    passes = done.returncode == 0
    largest = f"{max(errors):.1e}" if errors else "0" if passes else ""
    print(
        ROW.format(folder.name, "ok" if passes else "FAILED", checked, largest, seconds), flush=True
    )
    if not passes:
        print(done.stderr.strip() or f"dnnc ended with {done.returncode}", file=sys.stderr)
    return passes
