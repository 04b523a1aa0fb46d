"""Runs packages that use ONNX Runtime, unchanged, on it and on dnnc.

Each runs with its own default options and threads. The results must be the same; the times include
the package's own work before and after the model.
"""

import argparse
import importlib.metadata
import os
import shlex
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench import BenchmarkError
from bench.figures.packages import packages
from bench.host.environment import find_dnnc, module_command
from bench.reports.record import write_json
from bench.timing.accuracy import checked_error
from bench.timing.ratio import Ratio
from bench.timing.worker import Worker
from bench.workloads.packages import PROGRAMS
from models.command_line import choose, progress

TURN_SECONDS = 0.3


def race(name: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    plain = module_command("bench.timing.serve_package")
    flags = f"--flags={shlex.join(options.dnnc_flags)}"
    on_dnnc = [sys.executable, "-P", "-m", "dnnc.onnxruntime", flags, *plain]
    job = (name, folder)
    progress(f"building {name}")
    with Worker(job, on_dnnc) as building:
        _, build_seconds, _ = building.ask("first_result")
    progress(f"timing {name}")
    with Worker(job, plain) as theirs, Worker(job, on_dnnc) as ours:
        (expected, expected_arrays), their_start, their_runtime = theirs.ask("first_result")
        (found, arrays), our_start, our_runtime = ours.ask("first_result")
        if "dnnc" in their_runtime or "dnnc" not in our_runtime:
            raise BenchmarkError(f"it ran on '{their_runtime}' and on '{our_runtime}'")
        if not expected or found != expected:
            raise BenchmarkError(f"dnnc gives {found}, and ONNX Runtime {expected}")
        error = checked_error(arrays, expected_arrays, options.tolerance)
        pairs = [
            [statistics.median(worker.time(TURN_SECONDS)) for worker in (theirs, ours)]
            for _ in range(options.rounds)
        ]
    return {
        "package": name,
        "version": importlib.metadata.version(name),
        "task": PROGRAMS[name].task,
        "error": error if arrays else None,
        "onnxruntime_ms": 1e3 * statistics.median(pair[0] for pair in pairs),
        "dnnc_ms": 1e3 * statistics.median(pair[1] for pair in pairs),
        "ratio": Ratio.of(pairs),
        "first_result_s": {"onnxruntime": their_start, "dnnc": our_start, "build": build_seconds},
    }


def run(options: argparse.Namespace) -> bool:
    names = choose(options.names, PROGRAMS)
    dnnc = find_dnnc(options.dnnc)
    options.out.mkdir(parents=True, exist_ok=True)
    results = []
    with tempfile.TemporaryDirectory(prefix="dnnc-packages-") as scratch:
        os.environ |= {
            "DNNC": str(dnnc),
            "DNNC_CACHE": str(options.cache or Path(scratch, "cache")),
        }
        for name in names:
            folder = Path(scratch, name)
            folder.mkdir()
            PROGRAMS[name].write_inputs(folder)
            try:
                results.append(race(name, folder, options))
            except BenchmarkError as error:
                progress(f"{name}: {error}")
    print(packages(write_json(options.out / "packages.json", dnnc, {"results": results})), end="")
    return len(results) == len(names)
