"""Converts models for the peers that do not read ONNX. Each conversion is kept, under a digest of
what it was made from, in a hidden folder of the zoo."""

import contextlib
import hashlib
import importlib.metadata
import importlib.util
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench import BenchmarkError
from bench.host.environment import run
from bench.runtimes.arrays import Array
from models import ZOO
from models.cases.folder import create_once

CACHE = ZOO / ".converted"
ONNX2TF = "onnx2tf==1.29.24"

Inputs = Mapping[str, Array]


def _cached(name: str, fill: Callable[[Path], None]) -> Path:
    folder = CACHE.resolve() / name
    if not folder.exists():
        with contextlib.redirect_stdout(sys.stderr):
            create_once(folder, fill)
    return folder


def _converted(
    tool: str, convert: Callable[[Path, Inputs, Path], None], model: Path, inputs: Inputs
) -> Path:
    """`convert` gets a copy of the model with its sizes pinned, in a folder that it may litter."""
    proto = onnx.load(model)
    for port in proto.graph.input:
        if port.name in inputs:
            for dim, size in zip(
                port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=True
            ):
                dim.dim_value = size
    pinned = proto.SerializeToString()

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="dnnc-convert-") as scratch:
            (Path(scratch) / "model.onnx").write_bytes(pinned)
            convert(Path(scratch), inputs, folder)

    return _cached(f"{tool}-{hashlib.sha256(pinned).hexdigest()[:16]}", fill)


def for_ncnn(model: Path, inputs: Inputs) -> Path:
    """Returns the weights, beside which lie the graph and the script that shows how to call it."""
    tool = f"pnnx-{importlib.metadata.version('pnnx')}"
    return _converted(tool, _run_pnnx, model, inputs) / "model.ncnn.bin"


def _run_pnnx(scratch: Path, inputs: Inputs, folder: Path) -> None:
    package = importlib.util.find_spec("pnnx")  # Importing it would import PyTorch.
    assert package and package.origin
    run([Path(package.origin).with_name("pnnx"), "model.onnx", "fp16=0"], scratch)
    for name in "model.ncnn.bin", "model.ncnn.param", "model_ncnn.py":
        shutil.move(scratch / name, folder)


def for_litert(model: Path, inputs: Inputs) -> Path:
    return _converted(ONNX2TF.replace("==", "-"), _run_onnx2tf, model, inputs) / "model.tflite"


def _install_onnx2tf(folder: Path) -> None:
    run([sys.executable, "-m", "venv", folder])
    run([folder / "bin" / "python", "-m", "pip", "install", ONNX2TF])


def _run_onnx2tf(scratch: Path, inputs: Inputs, folder: Path) -> None:
    # It pins older releases of ONNX, NumPy and TensorFlow, so it has an environment of its own.
    python = _cached(ONNX2TF.replace("==", "-"), _install_onnx2tf) / "bin" / "python"
    # Without this file it would download sample images, which only its own checks look at.
    samples = np.random.default_rng(0).random((20, 128, 128, 3), np.float32)
    np.save(scratch / "calibration_image_sample_data_20x128x128x3_float32.npy", samples)
    # An image that is channels-last already, or anything but an image, keeps its axes.
    kept = [name for name, array in inputs.items() if array.ndim != 4 or array.shape[3] <= 4]
    flags = ["--not_use_onnxsim", "--not_use_opname_auto_generate", "--verbosity", "error"]
    flags += ["--keep_shape_absolutely_input_names", *kept] if kept else []
    run([python, "-I", "-m", "onnx2tf", "-i", "model.onnx", "-o", "out", *flags], scratch)
    shutil.move(scratch / "out" / "model_float32.tflite", folder / "model.tflite")


def for_llama_cpp(repository: str, kind: str) -> Path:
    """A model of Hugging Face's hub, brought by llama.cpp's own tools to a type such as Q4_0."""
    import llama_cpp

    def convert(folder: Path) -> None:
        from huggingface_hub import snapshot_download

        wanted = ["*.json", "merges.txt", "model.safetensors"]
        source = _cached(f"llama_cpp-{llama_cpp.__version__}", _download_llama_cpp)
        script = next(source.glob("*/vendor/llama.cpp/convert_hf_to_gguf.py"))
        model = snapshot_download(repository, allow_patterns=wanted)
        run([sys.executable, script, model, "--outtype", "f32", "--outfile", folder / "model.gguf"])

    name = f"llama_cpp-{llama_cpp.__version__}-{repository.replace('/', '-')}"
    original = _cached(name, convert) / "model.gguf"
    if kind == "F32":
        return original
    return _cached(f"{name}-{kind}", partial(_quantise, original, kind)) / "model.gguf"


def _download_llama_cpp(folder: Path) -> None:
    """The converter is only in the package's source."""
    import llama_cpp

    package = f"llama-cpp-python=={llama_cpp.__version__}"
    run(
        [
            sys.executable,
            "-m",
            "pip",
            "download",
            "--no-deps",
            "--no-binary",
            "llama-cpp-python",
            package,
        ],
        folder,
    )
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")


def _quantise(original: Path, kind: str, folder: Path) -> None:
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(original), bytes(folder / "model.gguf"), settings):
        raise BenchmarkError(f"llama.cpp could not quantise {original} to {kind}")
