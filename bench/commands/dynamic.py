"""Measures what deciding things at run time costs in dnnc.

minilm: built with a symbolic batch and sequence, against its build pinned at 1x128.
lstm: a cell in an ONNX Loop, against the same cell unrolled, and against calling the one-step
cell once per step from Python, through ctypes.
"""

import argparse
import tempfile
from pathlib import Path

from bench.host.deploy import build_bundle
from bench.host.environment import find_dnnc
from bench.reports.markdown import figure, table
from bench.reports.record import write_json
from bench.runtimes.loaders import Job
from bench.timing.race import Result, race
from bench.workloads import lstm_cell
from bench.workloads.cases import Case, make_missing, zoo_case
from models.cases.folder import run_model_file
from models.command_line import choose, progress

# A case, and its forms by title: the runtime and the ONNX file. The first is the yardstick.
Contest = tuple[Case, dict[str, tuple[str, Path]]]


def minilm_contest(_: Path) -> Contest:

    make_missing(["minilm"], [1, None])
    pinned, symbolic = zoo_case("minilm", 1), zoo_case("minilm", None)
    return pinned, {"pinned": ("dnnc", pinned.model), "symbolic": ("dnnc", symbolic.model)}


def lstm_contest(folder: Path) -> Contest:

    forms = {}
    for title, runtime, make in (
        ("unrolled", "dnnc", lstm_cell.unrolled),
        ("Loop", "dnnc", lstm_cell.looped),
        ("one ctypes call per step", "dnnc_steps", lstm_cell.single_step),
    ):
        path = folder / f"{make.__name__}.onnx"
        path.write_bytes(make().SerializeToString())
        forms[title] = (runtime, path)
    _, model = forms["Loop"]
    inputs = lstm_cell.make_inputs()
    return Case("lstm", 1, model, inputs, list(run_model_file(model, inputs).values())), forms


CONTESTS = {"minilm": minilm_contest, "lstm": lstm_contest}


def hold(name: str, dnnc: Path, options: argparse.Namespace) -> dict[int, dict[str, Result]]:
    """Returns each form's result at each thread count."""

    with tempfile.TemporaryDirectory(prefix="dnnc-dynamic-") as scratch:
        case, forms = CONTESTS[name](Path(scratch))
        for position, (title, (_, model)) in enumerate(forms.items()):
            progress(f"building {name}, {title}")
            build_bundle(dnnc, model, Path(scratch, str(position)), options.dnnc_flags)
        results = {}
        for threads in options.threads:
            progress(f"timing {name}, threads {threads}")
            jobs = {
                title: Job(runtime, Path(scratch, str(position)), case.inputs, threads)
                for position, (title, (runtime, _)) in enumerate(forms.items())
            }
            results[threads] = race(jobs, case.expected, options.seconds, options.tolerance)
        return results


def cells(result: Result, yardstick: Result) -> list[str]:
    if not (latency := result.latency):
        return ["failed", "", "", "", ""]
    ratio = f"{latency.median_ms / yardstick.latency.median_ms:.3f}" if yardstick.latency else ""
    times = [figure(latency.median_ms), figure(latency.p99_ms)]
    return [*times, f"{latency.spread:.1%}", f"{result.error:.1e}", ratio]


def run(options: argparse.Namespace) -> bool:
    names = choose(options.names, CONTESTS)
    options.out.mkdir(parents=True, exist_ok=True)
    dnnc = find_dnnc(options.dnnc)
    held = {name: hold(name, dnnc, options) for name in names}
    lines = []
    passes = True
    for name, by_threads in held.items():
        for threads, results in by_threads.items():
            yardstick, *_ = results.values()
            for title, result in results.items():
                lines.append([name, threads, title, *cells(result, yardstick)])
                if result.failure:
                    progress(f"{name}, {title}, threads {threads}: {result.failure}")
                    passes = False
    header = ["Model", "Threads", "Form", "Median ms", "p99 ms", "Spread", "Error", "Relative time"]
    print(table(header, lines))
    write_json(options.out / "dynamic.json", dnnc, {"results": held})
    return passes
