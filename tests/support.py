"""Builds small ONNX models and runs them through dnnc, as a user would."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
DNNC = os.environ.get("DNNC", str(ROOT / "build" / "dnnc"))

Arrays = Mapping[str, NDArray[Any]]
DataSet = Arrays | tuple[Arrays, Sequence[ArrayLike]]
Result = subprocess.CompletedProcess[str]


def run(*words: object, status: int = 0, **options: Any) -> Result:
    """Runs a program and asserts its exit status."""
    command = [str(word) for word in words]
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=False, **options
    )
    assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"
    return result


def model_source(bundle: Path, name: str = "model") -> str:
    """All the C that was generated for the kernels and the run function."""
    paths = [*sorted(bundle.glob(f"{name}_kernels_*.c")), bundle / f"{name}.c"]
    return "".join(path.read_text() for path in paths)


def dnnc(*arguments: object, status: int = 0, **options: Any) -> Result:
    return run(DNNC, *arguments, status=status, **options)


def normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Arrays,
    outputs: Sequence[str],
    weights: Mapping[str, ArrayLike] | None = None,
    opset: int = 20,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    domains: Mapping[str, int] | None = None,
) -> onnx.ModelProto:
    """`inputs` and `weights` map names to arrays; `shapes` overrides declared input shapes."""
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(value.dtype),
            (shapes or {}).get(name, value.shape),
        )
        for name, value in inputs.items()
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        declared,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    opsets = {"": opset, **(domains or {})}
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def reference(model: onnx.ModelProto, inputs: Arrays) -> list[Any]:
    """ONNX Runtime's outputs, with its graph optimisation off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs))


def saved(folder: Path, model: onnx.ModelProto) -> Path:
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def write_case(folder: Path, model: onnx.ModelProto, *data_sets: DataSet) -> Path:
    """Each data set is `inputs`, checked against ONNX Runtime, or `(inputs, expected outputs)`."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for number, data in enumerate(data_sets):
        inputs, outputs = data if isinstance(data, tuple) else (data, reference(model, data))
        data_folder = folder / f"test_data_set_{number}"
        data_folder.mkdir(exist_ok=True)
        ordered = [inputs[value.name] for value in model.graph.input]
        for prefix, values in (("input", ordered), ("output", outputs)):
            for position, value in enumerate(values):
                tensor = numpy_helper.from_array(np.asarray(value))
                onnx.save_tensor(tensor, data_folder / f"{prefix}_{position}.pb")
    return folder


def check(
    folder: Path, model: onnx.ModelProto, *data_sets: DataSet, flags: Sequence[object] = ()
) -> Result:
    """Asserts that one build of the model passes `dnnc verify` on every data set."""
    return dnnc("verify", write_case(folder, model, *data_sets), *flags)
