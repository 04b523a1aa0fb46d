"""Builds the logging driver of tests/logging_driver, runs a program on it, and reads its log."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any

from bench import BenchmarkError
from bench.host.environment import run
from models import ROOT

DRIVER = ROOT / "tests" / "logging_driver"
PROFILES = {name: DRIVER / "profiles" / f"{name}.txt" for name in ("card", "laptop", "phone")}
MADE_UP_COUNT = 300  # Every size that data decide, such as the number of detections.

Call = dict[str, Any]


def read_profile(path: Path) -> dict[str, str]:
    lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
    return {key: value for key, _, value in (line.partition(" ") for line in lines)}


def build_driver(folder: Path) -> Path:
    """Returns a folder of vendors, in which it is the only one."""
    library, vendors = folder / "liblogging.so", folder / "vendors"
    run(["cc", "-shared", "-fPIC", f"-I{ROOT}", *sorted(DRIVER.glob("*.c")), "-o", library])
    vendors.mkdir(exist_ok=True)
    (vendors / "logging.icd").write_text(f"{library}\n")
    return vendors


def environment(vendors: Path, profiles: Sequence[Path], log: Path) -> dict[str, str]:
    others = ("DNNC_DEVICE", "DNNC_SCHEDULES", "OCL_ICD_FILENAMES")
    return {name: value for name, value in os.environ.items() if name not in others} | {
        "OCL_ICD_VENDORS": str(vendors),
        "OCL_ICD_PLATFORM_SORT": "none",
        "DNNC_PROGRAM_CACHE": "off",
        "LOGGING_PROFILES": ":".join(map(str, profiles)),
        "LOGGING_LOG": str(log),
        "LOGGING_COUNT": str(MADE_UP_COUNT),
    }


@dataclass(frozen=True)
class Log:
    calls: list[Call]
    source: Path  # Of the last program that was built.

    @staticmethod
    def read(path: Path) -> "Log":
        calls = [json.loads(line) for line in path.read_text().splitlines()]
        return Log(calls, path.with_name(f"{path.name}.cl"))

    def named(self, name: str) -> list[Call]:
        return [call for call in self.calls if call["call"] == name]

    def last_run(self) -> list[Call]:
        """A run ends with a `finish`. Those before the last only learn the outputs' sizes.

        Creation ends with its last buffer, and the waiting calls that clear it or map it for good.
        """
        made = max(i for i, call in enumerate(self.calls) if call["call"] in ("buffer", "build"))
        before_launch = takewhile(lambda call: call["call"] != "launch", self.calls[made:])
        unmapped = {call["buffer"] for call in before_launch if call["call"] == "unmap"}

        def prepares(call: Call) -> bool:
            is_kept = call["call"] == "map" and call["buffer"] not in unmapped
            return bool(call.get("waits")) and (call["call"] == "write" or is_kept)

        runs: list[list[Call]] = [[]]
        for call in dropwhile(prepares, self.calls[made + 1 :]):
            if call["call"] == "finish":
                runs.append([])
            else:
                runs[-1].append(call)
        return next((it for it in runs[::-1] if any(c["call"] == "launch" for c in it)), [])


def run_logged(bundle: Path, flags: Sequence[str], vendors: Path, profile: Path) -> Log:
    """Runs the bench driver of a bundle that is named `model`."""
    log = bundle / "log"
    command = ["./model_bench", "--skip-weights-check", "--runs", "0", *flags]
    variables = environment(vendors, [profile], log)
    done = subprocess.run(command, cwd=bundle, env=variables, capture_output=True, text=True)
    if done.returncode:
        said = [line for line in done.stderr.splitlines() if not line.startswith("seeded input")]
        raise BenchmarkError(" ".join(said) or f"the run ended with {done.returncode}")
    return Log.read(log)
