"""Where the kit's parts lie, and how it runs programs."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Any, Dict, Mapping

KIT = Path(__file__).resolve().parent.parent
DNNC = KIT / "bin" / "dnnc"

Record = Dict[str, Any]  # As `json` reads it.


class KitError(Exception):
    """A failure whose message is all that a reader needs."""


def abridged(text: str, most: int = 800) -> str:
    text = text.strip()
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-most // 2 :]}"


def run(*words: object, env: Mapping[str, str] | None = None, seconds: float | None = None) -> str:
    """Returns what the command prints, or fails with its messages."""
    command = [str(word) for word in words]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=env, timeout=seconds
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KitError(str(error)) from error
    if done.returncode:
        said = "".join(
            line
            for line in (done.stdout + done.stderr).splitlines(keepends=True)
            if not line.startswith(("note: ", "seeded input")) and ": ok " not in line
        )
        raise KitError(f"{Path(command[0]).name} ended with {done.returncode}: {abridged(said)}")
    return done.stdout
