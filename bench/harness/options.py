"""The command-line options that the scripts share, and how they end."""

import argparse
import math
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from harness import ROOT, BenchmarkError


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    return sorted({count(item) for item in text.split(",")})


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def add_build_options(parser: argparse.ArgumentParser, has_tolerance: bool = True) -> None:
    parser.add_argument("--dnnc", metavar="PATH", help="by default $DNNC, or else build/dnnc")
    parser.add_argument(
        "--dnnc-flags",
        type=shlex.split,
        default=[],
        metavar="FLAGS",
        help="compile options, as in --dnnc-flags=--no-winograd",
    )
    if has_tolerance:
        parser.add_argument(
            "--tolerance",
            type=positive,
            default=2e-4,
            metavar="ERROR",
            help="the largest error over the largest expected magnitude; by default 2e-4",
        )


def add_timing_options(parser: argparse.ArgumentParser, has_seconds: bool = True) -> None:
    parser.add_argument(
        "--threads",
        type=counts,
        default=sorted({1, usable_cores()}),
        metavar="N,...",
        help="by default one, and all",
    )
    if has_seconds:
        parser.add_argument(
            "--seconds",
            type=positive,
            default=3.0,
            help="of timed runs, for each runtime and configuration; by default 3",
        )
    parser.add_argument(
        "--out",
        type=Path,
        default=ROOT / "build-bench",
        metavar="DIR",
        help="where the results go; by default build-bench/",
    )


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def exit_with(main: Callable[[], bool]) -> NoReturn:
    """Exits with 0 if `main` returns true, and otherwise with 1."""
    try:
        sys.exit(0 if main() else 1)
    except (BenchmarkError, OSError) as error:
        sys.exit(f"{Path(sys.argv[0]).name}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
