"""Classifies a photograph of a cat with pretrained ResNets, on both of dnnc's targets.

Exits with 1 unless each agrees with ONNX Runtime, in its top five and within the tolerance, and
the CPU gives the same bits at 1, 2, 3 and 8 threads.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from bench import BenchmarkError
from bench.host.deploy import build_bundle
from bench.host.environment import find_dnnc
from bench.reports.markdown import table
from bench.runtimes.loaders import Job
from bench.timing.accuracy import checked_error
from bench.timing.worker import Worker
from bench.workloads.cases import Case, make_missing, zoo_case
from models.cases.folder import Array
from models.command_line import choose, progress

MODELS = ("resnet18", "resnet50")
THREADS = {"cpu": (1, 2, 3, 8), "opencl": (1,)}


def run_target(case: Case, target: str, dnnc: Path, flags: list[str]) -> list[Array]:
    """Returns the logits at each of the target's thread counts."""

    progress(f"running {case.name} on {target}")
    logits = []
    with tempfile.TemporaryDirectory(prefix="dnnc-classify-") as scratch:
        build = build_bundle(dnnc, case.model, Path(scratch, "bundle"), ["-t", target, *flags])
        for threads in THREADS[target]:
            with Worker(Job("dnnc", build.folder, case.inputs, threads)) as worker:
                logits += worker.outputs()
    return logits


def top_five(logits: Array) -> list[int]:
    return [int(index) for index in logits[0].argsort()[::-1][:5]]


def describe_top_five(logits: Array) -> list[str]:
    from timm.data import ImageNetInfo

    classes = ImageNetInfo()
    weights = np.exp(logits[0] - logits.max())
    return [
        f"{classes.index_to_description(i).partition(',')[0]} {weights[i] / weights.sum():.2%}"
        for i in top_five(logits)
    ]


def classify(case: Case, dnnc: Path, options: argparse.Namespace) -> bool:

    (expected,) = case.expected
    columns = {"ONNX Runtime": describe_top_five(expected)}
    checks = []
    for target in options.targets or THREADS:
        try:
            logits, *others = run_target(case, target, dnnc, options.dnnc_flags)
            columns[f"dnnc, {target}"] = describe_top_five(logits)
            checks.append((top_five(logits) == top_five(expected), f"{target}: the same top five"))
            if others:
                is_same = all(other.tobytes() == logits.tobytes() for other in others)
                counts = ", ".join(map(str, THREADS[target]))
                checks.append((is_same, f"{target}: the same bits at {counts} threads"))
            error = checked_error([logits], [expected], options.tolerance)
            checks.append((True, f"{target}: error {error:.1e} of the largest value"))
        except BenchmarkError as failure:
            checks.append((False, f"{target}: {failure}"))
    print(f"## {case.name}\n\n{table(list(columns), zip(*columns.values(), strict=True))}")
    for passes, claim in checks:
        print(f"- {'ok' if passes else 'FAILED'}, {claim}")
    print()
    return all(passes for passes, _ in checks)


def run(options: argparse.Namespace) -> bool:
    names = choose(options.names, MODELS)
    make_missing(names, [1])
    dnnc = find_dnnc(options.dnnc)
    verdicts = [classify(zoo_case(name, 1), dnnc, options) for name in names]
    return all(verdicts)
