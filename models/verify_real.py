"""Runs `dnnc verify` on the real models, making those that are missing, and prints a table."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from real_models import DEFAULT_FOLDER, MODULES, ensure_case

ROW = "| {:<15} | {:<6} | {:>7} | {:>13} | {:>7} |"


def verify(dnnc: str, folder: Path, flags: list[str]) -> bool:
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


def main() -> None:
    built = Path(__file__).resolve().parent.parent / "build" / "dnnc"
    parser = argparse.ArgumentParser(description=__doc__, epilog="names: " + " ".join(MODULES))
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    parser.add_argument("--dnnc", default=os.environ.get("DNNC", str(built)), metavar="PATH")
    parser.add_argument(
        "--dnnc-flags",
        type=shlex.split,
        default=[],
        metavar="FLAGS",
        help="as in --dnnc-flags='-t opencl'",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MODULES]:
        parser.error(f"no model named {', '.join(unknown)}; choose from {', '.join(MODULES)}")
    if not shutil.which(options.dnnc):
        parser.error(f"{options.dnnc} is not a program; build it, or give --dnnc PATH")

    folders = [DEFAULT_FOLDER / name for name in options.names or MODULES]
    for folder in folders:
        if not folder.exists():
            try:
                ensure_case(folder.name)
            except ModuleNotFoundError as error:
                sys.exit(f"{error}: to make {folder.name}, pip install -r models/requirements.txt")
    print(ROW.format("Model", "Result", "Outputs", "Largest error", "Seconds"))
    print(ROW.format("-" * 15, "-" * 6, "------:", "------------:", "------:"))
    verdicts = [verify(options.dnnc, folder, options.dnnc_flags) for folder in folders]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
