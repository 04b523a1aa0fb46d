"""Builds bundles for other systems, and runs them where this machine can."""

import contextlib
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from support import DNNC

# No single code page of Windows can spell this.
FOREIGN_NAME = "grüße 名前"
MINGW = "x86_64-w64-mingw32-gcc"


def zig(target: str) -> str:
    return shlex.join([sys.executable, "-m", "ziglang", "cc", "-target", target])


# The variables with which dnnc builds for each system, and starts what it built.
SYSTEMS = {
    "windows": {"CC": MINGW, "DNNC_EMULATOR": "wine"},
    "windows-clang": {"CC": zig("x86_64-windows-gnu"), "DNNC_EMULATOR": "wine"},
    "musl": {"CC": "musl-gcc", "LDFLAGS": "-static"},
}


@contextlib.contextmanager
def windows(prefix: Path) -> Iterator[dict[str, str]]:
    """Gives the variables of a Wine that keeps running, which saves seconds for each program."""
    prefix.mkdir(parents=True, exist_ok=True)
    variables = {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}

    def call(*command: str) -> None:
        # Wine's daemons would hold a pipe open.
        quiet = subprocess.DEVNULL
        subprocess.run(command, env=os.environ | variables, stdout=quiet, stderr=quiet, check=True)

    call("wineserver", "--persistent=600")
    try:
        call("wineboot", "--init")
        yield variables
    finally:
        call("wineserver", "--kill")
        call("wineserver", "--wait")


def verify(case: Path, variables: dict[str, str], folder: Path, *flags: str) -> str | None:
    """Returns what went wrong. The program has threads, and its weights, inputs and outputs are
    files in a folder whose name is not ASCII."""
    (folder / FOREIGN_NAME).mkdir(exist_ok=True)
    result = subprocess.run(
        [DNNC, "verify", case, "--weights", "file", "--threads", "3", "--no-validate", *flags],
        env=os.environ | variables | {"TMPDIR": str(folder / FOREIGN_NAME)},
        capture_output=True,
        text=True,
        check=False,
    )
    data_sets = list(case.glob("test_data_set_*"))
    has_passed = data_sets and all(f"{it.name}: ok" in result.stdout for it in data_sets)
    return None if has_passed and not result.returncode else result.stdout + result.stderr
