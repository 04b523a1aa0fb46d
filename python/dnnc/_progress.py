"""Tells a person at a terminal how a build is going, since a large one takes a minute or more.

With $DNNC_PROGRESS set, dnnc writes each step to standard error as it would on a terminal: after a
code that erases the line, and with no end of line. Its messages have no such codes in them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

ERASE_LINE = "\r\033[K"
SECONDS_BETWEEN = 0.25


def is_watched() -> bool:
    is_terminal = sys.stderr and sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    return bool(sys.stderr and (is_terminal or os.environ.get("DNNC_PROGRESS")))


def _show(line: str) -> None:
    # A line that wraps could not be erased.
    room = shutil.get_terminal_size().columns - 1
    print(ERASE_LINE + line[:room], end="", file=sys.stderr, flush=True)


def _pieces(log: Path) -> list[str]:
    return log.read_bytes().decode(errors="replace").split(ERASE_LINE)


def _follow(process: subprocess.Popen[bytes], log: Path, title: str) -> int:
    started = time.monotonic()
    while True:
        steps = [piece for piece in _pieces(log) if piece and "\n" not in piece]
        step = steps[-1] if steps else "reading the model"
        _show(f"dnnc: first use of {title}, {time.monotonic() - started:.0f} s: {step}")
        try:
            return process.wait(SECONDS_BETWEEN)
        except subprocess.TimeoutExpired:
            continue


def run_watched(
    command: Sequence[str | Path], environment: Mapping[str, str], title: str
) -> subprocess.CompletedProcess[str]:
    """Runs dnnc, with one line on standard error that is erased at the end."""
    with tempfile.TemporaryDirectory(prefix="dnnc-") as temporary:
        log = Path(temporary, "log")
        variables = {**environment, "DNNC_PROGRESS": "1"}
        with open(log, "wb") as file:
            process = subprocess.Popen(
                command, env=variables, stdout=subprocess.DEVNULL, stderr=file
            )
        try:
            status = _follow(process, log, title)
        finally:
            process.terminate()  # if this thread has been interrupted
            process.wait()
            _show("")
        messages = "".join(piece for piece in _pieces(log) if "\n" in piece)
    return subprocess.CompletedProcess(command, status, "", messages)
