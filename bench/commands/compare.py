"""Compares dnnc with ONNX Runtime, OpenVINO, PyTorch and TensorFlow, or with ncnn and XNNPACK.

The name `wider` stands for all the models of the wider zoo, which run at batch 1.
Peers that are missing are installed into .venv. Outputs are checked before they are timed, and
the exit status is 1 if dnnc fails on any model. With `-t opencl` it checks and times the zoo on
your GPU, beside the CPU target and those of the frameworks' GPU back ends that are installed.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

from bench.host.environment import FRAMEWORKS, find_dnnc, require, usable_cores
from bench.host.opencl import Device, default_peers, use_device
from bench.host.processor import has_bfloat16
from bench.options import ONE_AND_ALL
from bench.reports import chart, comparison_tables, record
from bench.runtimes.peers import CPU_PEERS, DEFAULT_CPU_PEERS, PEERS
from bench.timing import comparison
from bench.workloads import cases, gemms
from models import ZOO
from models.command_line import UsageError, progress
from models.networks.catalog import NETWORKS
from models.wider.catalog import NETWORKS as WIDER


def settle_target(options: argparse.Namespace) -> Device | None:
    """Fills in the defaults that depend on the target."""
    if options.target == "cpu":
        options.peers = options.peers or list(DEFAULT_CPU_PEERS)
        if has_bfloat16():
            chosen = set(options.peers)
            options.peers = [name for name, it in PEERS.items() if {name, it.default_of} & chosen]
        if options.device or options.schedules or options.gemm is not None:
            raise UsageError("--device, --schedules and --gemm need -t opencl")
        if not set(options.peers) <= set(CPU_PEERS):
            raise UsageError(f"without -t opencl, the peers are {','.join(CPU_PEERS)}")
        return None
    device = use_device(find_dnnc(options.dnnc), options.device, options.schedules)
    progress(f"OpenCL on {device}")
    options.peers = options.peers or (
        default_peers(device) if options.gemm is None else ["clblast"]
    )
    if options.threads is ONE_AND_ALL:
        options.threads = [usable_cores()]
    return device


def with_wider_zoo(models: list[str]) -> list[str]:
    """Puts the folders of the wider zoo's models in place of their names, or of `wider`."""
    names = [it for model in models for it in (WIDER if model == "wider" else [model])]
    cases.make_missing_wider([name for name in names if name in WIDER])
    return [str(ZOO / name) if name in WIDER else name for name in names]


def run(options: argparse.Namespace) -> bool:
    options.latency_only = options.latency_only or bool(options.stage)
    if sys.platform != "linux" and not options.latency_only:
        raise UsageError("memory is measured only on Linux; give --latency-only")
    device = settle_target(options)
    require(*(module for peer in options.peers for module in PEERS[peer].modules))

    given = with_wider_zoo(options.names)
    models = list(dict.fromkeys(given or (NETWORKS if options.gemm is None else [])))
    for model in models:
        if model not in NETWORKS and not Path(model).exists():
            raise UsageError(f"{model} is neither a file nor one of {', '.join(NETWORKS)}")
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
        kept_bundles=options.out.resolve() / "bundles" if options.stage else None,
    )
    # Files come first, so that a bad one ends the run before the zoo has taken its time.
    files = [Path(model) for model in models if model not in NETWORKS]
    all_cases = itertools.chain(
        *(cases.file_cases(path, options.batches, dict(options.dim)) for path in files),
        (cases.zoo_case(name, batch) for batch in options.batches for name in names),
    )
    with tempfile.TemporaryDirectory(prefix="dnnc-gemms-") as folder:
        products = [] if options.gemm is None else gemms.gemm_cases(options.gemm, Path(folder))
        if options.stage == "build":
            return comparison.build_only(itertools.chain(all_cases, products), settings)
        rows = list(comparison.compare(itertools.chain(all_cases, products), settings))
    summaries = comparison.summarise(rows)

    details, overview = comparison_tables.details(rows), comparison_tables.overview(rows, summaries)
    heading = f"OpenCL on {device}\n\n" if device else ""
    print(heading + (overview if options.latency_only else details + overview))
    (options.out / "compare.md").write_text(heading + details + overview)
    results = {"target": options.target, "device": device, "summary": summaries, "results": rows}
    written = record.write_json(options.out / "compare.json", settings.dnnc, results)
    if summaries:
        pictures = [options.out / "compare.svg", options.out / "compare.png"]
        chart.draw_chart(written, str(device or written["processor"]), pictures)
        progress("and beside it compare.md, compare.svg and compare.png")
    ours = ("dnnc", "cpu_target", "other_schedules")
    return not any(
        row.runtimes[name].failure for row in rows for name in ours if name in row.runtimes
    )
