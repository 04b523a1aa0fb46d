"""Measures what deciding things at run time costs in dnnc.

minilm: built with a symbolic batch and sequence, against its build pinned at 1x128.
lstm: a cell in an ONNX Loop, against the same cell unrolled, and against calling the one-step
cell once per step from Python, through ctypes.
"""

import argparse
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from harness.environment import BASICS, find_dnnc, require
from harness.markdown import figure, table
from harness.options import add_build_options, add_timing_options, exit_with, progress

if TYPE_CHECKING:
    from harness.cases import Case
    from harness.race import Result

# A case, and its forms by title: the runtime and the ONNX file. The first is the yardstick.
Contest = tuple["Case", dict[str, tuple[str, Path]]]


def minilm_contest(_: Path) -> Contest:
    from harness.cases import make_missing, zoo_case

    make_missing(["minilm"], [1, None])
    pinned, symbolic = zoo_case("minilm", 1), zoo_case("minilm", None)
    return pinned, {"pinned": ("dnnc", pinned.model), "symbolic": ("dnnc", symbolic.model)}


def lstm_contest(folder: Path) -> Contest:
    from case_folder import run_model_file
    from harness import lstm_cell
    from harness.cases import Case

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


def hold(name: str, dnnc: Path, options: argparse.Namespace) -> dict[int, dict[str, "Result"]]:
    """Returns each form's result at each thread count."""
    from harness.deploy import build_bundle
    from harness.race import race
    from harness.runtimes import Job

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


def cells(result: "Result", yardstick: "Result") -> list[str]:
    if not (latency := result.latency):
        return ["failed", "", "", "", ""]
    ratio = f"{latency.median_ms / yardstick.latency.median_ms:.3f}" if yardstick.latency else ""
    times = [figure(latency.median_ms), figure(latency.p99_ms)]
    return [*times, f"{latency.spread:.1%}", f"{result.error:.1e}", ratio]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="minilm|lstm", help="by default, both")
    add_timing_options(parser)
    add_build_options(parser)
    options = parser.parse_args()
    if not set(options.names) <= set(CONTESTS):
        parser.error(f"choose from {', '.join(CONTESTS)}")
    require(*BASICS)

    from harness.record import write_json

    options.out.mkdir(parents=True, exist_ok=True)
    dnnc = find_dnnc(options.dnnc)
    held = {
        name: hold(name, dnnc, options) for name in CONTESTS if name in (options.names or CONTESTS)
    }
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


if __name__ == "__main__":
    exit_with(main)
