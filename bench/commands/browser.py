"""Times models as WebAssembly in headless Chromium, against native sse2 code and onnxruntime-web.

It needs an x86-64 machine with Chromium, Clang, lld and wasi-libc. Each runtime's first output is
checked.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx.helper import np_dtype_to_tensor_dtype

from bench.figures.browser import browser
from bench.host import environment
from bench.host.browser import BROWSER, call_in_browser
from bench.reports.record import Record, write_json
from bench.timing import driver
from bench.timing.accuracy import checked_error
from bench.workloads.cases import Case, file_cases, make_missing, zoo_case
from models import ROOT
from models.command_line import progress
from models.networks.catalog import NETWORKS

DEFAULT_MODELS = ("mobilenet_v2", "minilm", "resnet18")
NATIVE_RUNS = 20


def find_case(name: str) -> Case:
    if name not in NETWORKS:
        return next(file_cases(Path(name), [1], {}))
    make_missing([name], [1])
    return zoo_case(name, 1)


def build(dnnc: Path, case: Case, folder: Path, flags: list[str], goal: str) -> Path:
    environment.run([dnnc, case.model, "--name", "model", "-o", folder, *flags])
    environment.run(["make", f"-j{environment.usable_cores()}", goal], folder)
    return folder


def prepare_page(case: Case, folder: Path, peer: Path | None) -> Record:
    """Returns the job, but for its threads and rounds."""
    shutil.copy(ROOT / "bench/timing/browser_race.mjs", folder)
    inputs = []
    for position, (name, array) in enumerate(case.inputs.items()):
        array.tofile(folder / (file := f"input{position}"))
        element = np_dtype_to_tensor_dtype(array.dtype)
        inputs.append({"name": name, "type": element, "shape": array.shape, "file": file})
    if peer:
        (folder / "model.onnx").symlink_to(case.model)
        for path in peer, peer.with_suffix(".wasm"):
            (folder / path.name).symlink_to(path.resolve(strict=True))
    graph = onnx.load(case.model, load_external_data=False).graph
    return {
        "inputs": inputs,
        "output": graph.output[0].name,
        "elements": case.expected[0].size,
        "peer": peer and peer.name,
    }


def race(dnnc: Path, case: Case, folder: Path, options: argparse.Namespace) -> list[Record]:
    web = build(dnnc, case, folder / "web", ["--isa", "wasm", *options.dnnc_flags], "all")
    native = build(
        dnnc, case, folder / "sse2", ["--isa", "sse2", *options.dnnc_flags], driver.PROGRAM
    )
    driver.write_inputs(native, case.inputs.values())
    job = prepare_page(case, web, options.onnxruntime_web)
    expected = case.expected[0]
    results = []
    for threads in options.threads:
        progress(f"timing {case.name} on {threads}")
        turn = job | {"threads": threads, "rounds": options.rounds}
        (web / "job.json").write_text(json.dumps(turn))
        times = {"sse2": driver.median_ms(native, threads, NATIVE_RUNS)}
        for racer in call_in_browser(web / "browser_race.mjs"):
            output = np.array(racer["output"], expected.dtype).reshape(expected.shape)
            checked_error([output], [expected], options.tolerance)
            times[racer["name"]] = median(racer["times"])
        code = [web / "model.wasm", *set(web.glob("model*.mjs")) - {web / "model_wasi.mjs"}]
        size = sum(path.stat().st_size for path in code)
        results.append({"model": case.name, "threads": threads, "ms": times, "code_bytes": size})
    return results


def run(options: argparse.Namespace) -> bool:
    dnnc = environment.find_dnnc(options.dnnc)
    version = environment.run([environment.find_program(BROWSER), "--version"]).split()[1]
    results = []
    for name in options.names or DEFAULT_MODELS:
        with tempfile.TemporaryDirectory() as folder:
            results += race(dnnc, find_case(name), Path(folder), options)
    peer = options.onnxruntime_web
    record = {
        "chromium": version,
        "peer_bytes": peer and peer.with_suffix(".wasm").stat().st_size,
        "results": results,
    }
    options.out.mkdir(parents=True, exist_ok=True)
    print(browser(write_json(options.out / "browser.json", dnnc, record)), end="")
    return True
