"""Compares dnnc with ONNX Runtime, OpenVINO, PyTorch and TensorFlow.

Peers that are missing are installed into .venv. Outputs are checked before they are timed, and
the exit status is 1 if dnnc fails on any model.
"""

import argparse
import itertools
import sys
from pathlib import Path

from harness.environment import BASICS, FRAMEWORKS, find_dnnc, require
from harness.options import (
    add_build_options,
    add_timing_options,
    count,
    counts,
    exit_with,
    progress,
)
from harness.peers import PEERS


def peers(text: str) -> list[str]:
    chosen = text.split(",")
    if not set(chosen) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(PEERS)}")
    return [name for name in PEERS if name in chosen]


def dimension(text: str) -> tuple[str, int]:
    label, size = text.rsplit("=", 1)
    return label, count(size)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        metavar="NAME|FILE.onnx",
        help="models of the zoo, ONNX files or folders with test data; by default the whole zoo",
    )
    parser.add_argument(
        "--peers",
        type=peers,
        default=list(PEERS),
        metavar="NAME,...",
        help=f"by default {','.join(PEERS)}; the last two run only the zoo's models",
    )
    parser.add_argument(
        "--batches",
        type=counts,
        default=[1, 8, 32],
        metavar="N,...",
        help="by default 1,8,32; a file that pins its batch or has test data runs as it is",
    )
    parser.add_argument(
        "--dim",
        type=dimension,
        action="append",
        default=[],
        metavar="LABEL=N",
        help="the size of a file's open dimension; by default 1",
    )
    parser.add_argument(
        "--latency-only",
        action="store_true",
        help="skip the time to a first result, memory, size and build times",
    )
    add_timing_options(parser)
    add_build_options(parser)
    return parser


def main() -> bool:
    parser = make_parser()
    options = parser.parse_args()
    if sys.platform != "linux" and not options.latency_only:
        parser.error("memory is measured only on Linux; give --latency-only")
    require(*BASICS, "matplotlib", *({"openvino"} & set(options.peers)))

    from harness import cases, chart, comparison, record, report
    from zoo import NETWORKS

    models = list(dict.fromkeys(options.models or NETWORKS))
    for model in models:
        if model not in NETWORKS and not Path(model).exists():
            parser.error(f"{model} is neither a file nor one of {', '.join(NETWORKS)}")
    names = [model for model in models if model in NETWORKS]
    frameworks = {NETWORKS[name].framework for name in names}
    frameworks &= {PEERS[peer].framework for peer in options.peers}
    require(*(module for framework in frameworks for module in FRAMEWORKS[framework]))
    cases.make_missing(names, options.batches)
    options.out.mkdir(parents=True, exist_ok=True)

    settings = comparison.Settings(
        dnnc=find_dnnc(options.dnnc),
        dnnc_flags=options.dnnc_flags,
        peers=options.peers,
        threads=options.threads,
        seconds=options.seconds,
        tolerance=options.tolerance,
        latency_only=options.latency_only,
    )
    # Files come first, so that a bad one ends the run before the zoo has taken its time.
    files = [Path(model) for model in models if model not in NETWORKS]
    all_cases = itertools.chain(
        *(cases.file_cases(path, options.batches, dict(options.dim)) for path in files),
        (cases.zoo_case(name, batch) for batch in options.batches for name in names),
    )
    rows = list(comparison.compare(all_cases, settings))
    summaries = comparison.summarise(rows)

    details, overview = report.details(rows), report.overview(rows, summaries)
    print(overview if options.latency_only else details + overview)
    (options.out / "compare.md").write_text(details + overview)
    results = {"summary": summaries, "results": rows}
    record.write_json(options.out / "compare.json", settings.dnnc, results)
    if summaries:
        chart.draw_chart(rows, summaries, options.out / "compare")
        progress("and beside it compare.md, compare.svg and compare.png")
    return not any(row.runtimes["dnnc"].failure for row in rows)


if __name__ == "__main__":
    exit_with(main)
