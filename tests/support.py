"""Builds small ONNX models and runs them through dnnc, as a user would."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
DNNC = os.environ.get("DNNC", str(ROOT / "build" / "dnnc"))


def dnnc(*arguments, status=0, **options):
    """Runs dnnc and asserts its exit status."""
    command = [DNNC, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"
    return result


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def make_model(nodes, inputs, outputs, weights=None, opset=20, shapes=None, domains=None):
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


def reference(model, inputs):
    """ONNX Runtime's outputs, with its graph optimisation off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def write_case(folder, model, *data_sets):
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


def check(folder, model, *data_sets, flags=()):
    """Asserts that one build of the model passes `dnnc verify` on every data set."""
    return dnnc("verify", write_case(folder, model, *data_sets), *flags)
