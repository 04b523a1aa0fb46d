"""Measures what --isa x86 and --updatable cost, and races sse2 against ONNX Runtime without AVX.

Each model is built for this processor's best set alone, for all of x86, and to be updatable. The
x86 bundle also runs with sse2 forced. Its peer is a copy of ONNX Runtime that finds no AVX, and so
takes the kernels that it would take on a processor of before 2011.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from bench.commands.gpu_resources import find_models
from bench.figures.sets import sets
from bench.host import environment
from bench.host.deploy import cached_bundle
from bench.host.processor import onnxruntime_without_avx
from bench.reports.record import write_json
from bench.runtimes.loaders import Job
from bench.timing.race import race
from bench.workloads.cases import file_cases, make_missing, model_file
from models.cases.folder import MODEL_FILE
from models.command_line import progress
from models.networks.catalog import NETWORKS
from models.networks.quantized import ensure_quantized

MODELS = ("mobilenet_v2", "resnet18", "minilm", "mobilenet_v2_int8", "minilm_int8")
SETS = ("avx512+vnni", "avx512", "avx2+vnni", "avx2", "sse2")


def inspect(dnnc: Path, model: Path, *flags: str) -> Any:
    return json.loads(environment.run([dnnc, "inspect", model, "--json", "--no-validate", *flags]))


def find_model(name: str) -> Path:
    if name.endswith("_int8") and (original := name.removesuffix("_int8")) in NETWORKS:
        make_missing([original], [1])
        return ensure_quantized(original) / MODEL_FILE
    return find_models([name])[name]


def measure(name: str, model: Path, dnnc: Path, options: argparse.Namespace) -> dict[str, Any]:
    (case,) = file_cases(model, [1], {})
    best = inspect(dnnc, model)["isa"]
    weights = {isa: inspect(dnnc, model, "--isa", isa)["weights_bytes"] for isa in ("x86", *SETS)}
    builds = {"alone": [best], "x86": ["x86"], "updatable": [best, "--updatable"]}
    jobs = {}
    for title, flags in builds.items():
        progress(f"building {name}, {title}")
        folder = options.out / "sets" / name / title
        cached_bundle(dnnc, model, folder, ["--isa", *flags, *options.dnnc_flags])
        jobs[title] = Job("dnnc", folder, case.inputs, threads=1)
    jobs["sse2"] = Job("dnnc_sse2", jobs["x86"].path, case.inputs, threads=1)
    jobs["onnxruntime"] = Job("onnxruntime", model, case.inputs, threads=1)
    progress(f"timing {name}")
    # A quantised network's error is reported but not limited, since ties round either way.
    inexact = list(jobs) if "int8" in name else []
    with onnxruntime_without_avx(options.out / "sets"):
        results = race(jobs, case.expected, options.seconds, options.tolerance, inexact)
    return {
        "model": model_file(model)[0],
        "isa": best,
        "weights_bytes": weights,
        "results": results,
    }


def run(options: argparse.Namespace) -> bool:
    dnnc = environment.find_dnnc(options.dnnc)
    models = {name: find_model(name) for name in options.names or MODELS}
    rows = [measure(name, model, dnnc, options) for name, model in models.items()]
    failures = [
        f"{row['model']}, {title}: {result.failure}"
        for row in rows
        for title, result in row["results"].items()
        if result.failure
    ]
    for failure in failures:
        progress(failure)
    if not failures:
        print(sets(write_json(options.out / "sets.json", dnnc, {"results": rows})), end="")
    return not failures
