"""Compares the int8 files of `dnnc quantize` and of ONNX Runtime's quantiser with float32.

Both get the same examples. ONNX Runtime runs every file, in its exact mode, on other examples. Its
quantiser tries each calibration method, with a scale for each channel. The exit status is 1 if any
of its files is closer to float32 than dnnc's.
"""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import quantization

from bench.figures.views import listed
from bench.host import environment
from bench.reports.record import write_json
from bench.runtimes.arrays import Array
from bench.workloads.cases import make_missing, zoo_case
from models.cases.folder import Tensors
from models.command_line import choose, progress
from models.inputs import passages, samples
from models.networks.catalog import MINILM

EXAMPLES = 16
METHODS = ("MinMax", "Entropy", "Percentile")

# By default ONNX Runtime also quantises what lies between a transformer's products, which ruins it.
ONLY_PRODUCTS: dict[str, Any] = {
    "op_types_to_quantize": ["MatMul"],
    "extra_options": {"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]},
}


def photographs() -> tuple[Tensors, Tensors]:
    """Parts of four photographs to calibrate on, and of the other four to judge by."""
    first, second = (samples.imagenet_crops(range(i, 8, 2), EXAMPLES // 4) for i in (0, 1))
    return {"image": first}, {"image": second}


def texts() -> tuple[Tensors, Tensors]:
    import transformers

    def inputs(ids: Array) -> Tensors:
        mask, types = np.ones_like(ids), np.zeros_like(ids)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}

    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    calibrating = passages.calibration_ids(tokenizer, EXAMPLES, 128)
    return inputs(calibrating), inputs(passages.evaluation_ids(tokenizer, 128))


# How to get a model's examples, and the settings of ONNX Runtime's quantiser that are tried.
MODELS: dict[str, tuple[Callable[[], tuple[Tensors, Tensors]], dict[str, dict[str, Any]]]] = {
    "resnet50": (photographs, {"": {}}),
    "minilm": (texts, {"": {}, ", only products": ONLY_PRODUCTS}),
}


def one_by_one(examples: Tensors) -> Iterator[Tensors]:
    for i in range(len(next(iter(examples.values())))):
        yield {name: array[i : i + 1] for name, array in examples.items()}


class Reader:
    def __init__(self, examples: Tensors) -> None:
        self._examples = one_by_one(examples)

    def get_next(self) -> Tensors | None:
        return next(self._examples, None)


def outputs_of(model: Path, examples: Tensors) -> Array:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    return np.concatenate([session.run(None, it)[0] for it in one_by_one(examples)])


def quantized_files(
    name: str, dnnc: Path, examples: Tensors, folder: Path
) -> Iterator[tuple[str, Path]]:
    """dnnc's comes first. Each takes the place of the one before."""
    model, path = zoo_case(name, 1).model, folder / "int8.onnx"
    flags = ["--validate", "0", "--costliest", "0"]
    for input_name, array in examples.items():
        np.save(folder / f"{input_name}.npy", array)
        flags += ["-i", f"{input_name}={folder / input_name}.npy"]
    environment.run([dnnc, "quantize", model, *flags, "-o", path])
    yield "dnnc", path
    for title, settings in MODELS[name][1].items():
        for method in METHODS:
            with contextlib.redirect_stdout(sys.stderr):
                quantization.quantize_static(
                    model,
                    path,
                    Reader(examples),
                    per_channel=True,
                    activation_type=quantization.QuantType.QUInt8,
                    calibrate_method=quantization.CalibrationMethod[method],
                    **settings,
                )
            yield f"ONNX Runtime, {method}{title}", path


def hold(name: str, dnnc: Path, folder: Path) -> list[dict[str, Any]]:
    calibrating, judging = MODELS[name][0]()
    expected = outputs_of(zoo_case(name, 1).model, judging)
    rows = []
    for quantiser, path in quantized_files(name, dnnc, calibrating, folder):
        error = np.linalg.norm(outputs_of(path, judging) - expected) / np.linalg.norm(expected)
        progress(f"{name}, {quantiser}: {error:.4f}")
        rows.append({"Model": name, "Quantiser": quantiser})
        rows[-1] |= {"MB": f"{path.stat().st_size / 1e6:.1f}", "Relative error": f"{error:.4f}"}
    return rows


def run(options: argparse.Namespace) -> bool:
    names = choose(options.names, MODELS)
    make_missing(names, [1])
    dnnc = environment.find_dnnc(options.dnnc)
    with tempfile.TemporaryDirectory(prefix="dnnc-quantize-") as folder:
        contests = [hold(name, dnnc, Path(folder)) for name in names]
    options.out.mkdir(parents=True, exist_ok=True)
    rows = [row for contest in contests for row in contest]
    print(listed(write_json(options.out / "quantizers.json", dnnc, {"results": rows})))
    errors = [[float(row["Relative error"]) for row in contest] for contest in contests]
    return all(ours <= min(theirs) for ours, *theirs in errors)
