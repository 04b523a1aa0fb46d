"""Compares dnnc with ONNX Runtime, OpenVINO, PyTorch and TensorFlow.

Peers that are missing are installed into .venv. Outputs are checked before they are timed, and
the exit status is 1 if dnnc fails on any model. With `-t opencl` it checks and times the zoo on
your GPU, beside the CPU target and those of the frameworks' GPU back ends that are installed.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

from harness.environment import BASICS, FRAMEWORKS, find_dnnc, require
from harness.opencl import Device, default_peers, use_device
from harness.options import (
    add_build_options,
    add_timing_options,
    count,
    counts,
    exit_with,
    progress,
    usable_cores,
)
from harness.peers import CPU_PEERS, PEERS


def peers(text: str) -> list[str]:
    chosen = text.split(",")
    if not set(chosen) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(PEERS)}")
    return [name for name in PEERS if name in chosen]


def dimension(text: str) -> tuple[str, int]:
    label, size = text.rsplit("=", 1)
    return label, count(size)


def gemm_shape(text: str) -> tuple[int, int, int]:
    rows, columns, depth = map(count, text.split("x"))
    return rows, columns, depth


def add_opencl_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-t", dest="target", choices=["cpu", "opencl"], default="cpu")
    parser.add_argument(
        "--device", help="for OpenCL, as for dnnc; by default a GPU if there is one"
    )
    parser.add_argument(
        "--schedules", choices=["gpu", "cpu"], help="for OpenCL; by default those for the device"
    )
    parser.add_argument(
        "--gemm",
        type=gemm_shape,
        nargs="*",
        metavar="MxNxK",
        help="for OpenCL, time matrix products against CLBlast; by default the zoo's large ones",
    )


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
        metavar="NAME,...",
        help=f"by default {','.join(CPU_PEERS)}; the last two run only the zoo's models. "
        f"For OpenCL there are also {','.join(name for name in PEERS if name not in CPU_PEERS)}",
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
    add_opencl_options(parser)
    add_timing_options(parser)
    add_build_options(parser)
    return parser


def settle_target(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Device | None:
    """Fills in the defaults that depend on the target."""
    if options.target == "cpu":
        options.peers = options.peers or list(CPU_PEERS)
        if options.device or options.schedules or options.gemm is not None:
            parser.error("--device, --schedules and --gemm need -t opencl")
        if not set(options.peers) <= set(CPU_PEERS):
            parser.error(f"without -t opencl, the peers are {','.join(CPU_PEERS)}")
        return None
    device = use_device(find_dnnc(options.dnnc), options.device, options.schedules)
    progress(f"OpenCL on {device}")
    options.peers = options.peers or (
        default_peers(device) if options.gemm is None else ["clblast"]
    )
    if options.threads is parser.get_default("threads"):
        options.threads = [usable_cores()]
    return device


def main() -> bool:
    parser = make_parser()
    options = parser.parse_args()
    if sys.platform != "linux" and not options.latency_only:
        parser.error("memory is measured only on Linux; give --latency-only")
    device = settle_target(parser, options)
    require(*BASICS, "matplotlib", *({"openvino"} & set(options.peers)))

    from harness import cases, chart, comparison, gemms, record, report
    from zoo import NETWORKS

    models = list(dict.fromkeys(options.models or (NETWORKS if options.gemm is None else [])))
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
        target=options.target,
    )
    # Files come first, so that a bad one ends the run before the zoo has taken its time.
    files = [Path(model) for model in models if model not in NETWORKS]
    all_cases = itertools.chain(
        *(cases.file_cases(path, options.batches, dict(options.dim)) for path in files),
        (cases.zoo_case(name, batch) for batch in options.batches for name in names),
    )
    with tempfile.TemporaryDirectory(prefix="dnnc-gemms-") as folder:
        products = [] if options.gemm is None else gemms.gemm_cases(options.gemm, Path(folder))
        rows = list(comparison.compare(itertools.chain(all_cases, products), settings))
    summaries = comparison.summarise(rows)

    details, overview = report.details(rows), report.overview(rows, summaries)
    heading = f"OpenCL on {device}\n\n" if device else ""
    print(heading + (overview if options.latency_only else details + overview))
    (options.out / "compare.md").write_text(heading + details + overview)
    results = {"target": options.target, "device": device, "summary": summaries, "results": rows}
    record.write_json(options.out / "compare.json", settings.dnnc, results)
    if summaries:
        chart.draw_chart(
            rows, summaries, options.out / "compare", str(device or record.processor())
        )
        progress("and beside it compare.md, compare.svg and compare.png")
    ours = ("dnnc", "cpu_target", "other_schedules")
    return not any(
        row.runtimes[name].failure for row in rows for name in ours if name in row.runtimes
    )


if __name__ == "__main__":
    exit_with(main)
