"""Writes a model's folder in the layout of the ONNX test data, which `dnnc verify` reads."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = Mapping[str, Array]

MODEL_FILE = "model.onnx"


def create_once(folder: Path, fill: Callable[[Path], None]) -> None:
    """Has `fill` write `folder` unless it exists. The folder appears whole or not at all."""
    if folder.exists():
        print(f"{folder}: exists, skipped", flush=True)
        return
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # A killed run may have left one.
    partial.mkdir(parents=True)
    start = time.monotonic()
    try:
        fill(partial)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    print(f"{folder}: written in {time.monotonic() - start:.0f} s", flush=True)


def run_reference(folder: Path, inputs: Tensors) -> dict[str, Array]:
    """Runs the folder's model in ONNX Runtime. The outputs are in the graph's order."""
    return run_model_file(folder / MODEL_FILE, inputs)


def run_model_file(model: Path, inputs: Tensors) -> dict[str, Array]:
    return _run(_open_session(model), inputs)


def write_data_sets(folder: Path, data_sets: Sequence[Tensors], is_quantized: bool = False) -> None:
    """Writes each set of inputs, with ONNX Runtime's outputs, as `test_data_set_N`."""
    session = _open_session(folder / MODEL_FILE, is_quantized)
    for index, inputs in enumerate(data_sets):
        data_folder = folder / f"test_data_set_{index}"
        data_folder.mkdir(exist_ok=True)
        in_graph_order = {port.name: inputs[port.name] for port in session.get_inputs()}
        _write_tensors(data_folder, "input", in_graph_order)
        _write_tensors(data_folder, "output", _run(session, in_graph_order))


def _open_session(model: Path, is_quantized: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    # Expected values should come from the graph as written, not from a peer's rewrite of it.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if is_quantized:
        # On AVX2 its integer products saturate, unless the optimiser is there to pick exact ones.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def _run(session: Any, inputs: Tensors) -> dict[str, Array]:
    values = session.run(None, dict(inputs))
    ports = session.get_outputs()
    return {port.name: as_tensor(value) for port, value in zip(ports, values, strict=True)}


def as_tensor(value: Any) -> Array:
    """dnnc turns a final ZipMap, a list of {label: probability}, into an [N, classes] tensor."""
    if isinstance(value, list):
        return np.array([[row[label] for label in sorted(row)] for row in value], np.float32)
    return np.asarray(value)


def _write_tensors(data_folder: Path, role: str, tensors: Tensors) -> None:
    for index, (name, array) in enumerate(tensors.items()):
        tensor = onnx.numpy_helper.from_array(array, name)
        (data_folder / f"{role}_{index}.pb").write_bytes(tensor.SerializeToString())
