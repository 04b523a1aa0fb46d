"""The cases of ONNX's backend suite that have a gradient: floats in, and floats out."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from backend_suite import suite_folder
from conformance.batches import add_prefix
from guarded import Array, requests_of
from onnx import TensorProto
from onnx.defs import OpSchema

from gradients.differences import Case, Run, nested

EXPECTED_FAILURES = Path(__file__).parents[1] / "conformance" / "expected_failures.txt"
OLDEST_OPSET = 10  # whose Slice takes inputs, as the loss needs

# Inputs that ONNX leaves unmarked, or marks wrongly, but that a model does not vary smoothly.
SETTINGS = {
    "Dropout": {1},
    "DynamicQuantizeLinear": {0},
    "MaxRoiPool": {1},
    "MelWeightMatrix": {3, 4},
    "OneHot": {0, 1},
    "Range": {0, 1, 2},
    "Resize": {1, 2},
    "RoiAlign": {1},
    "Upsample": {1},
}
# Operators whose results in float64 are others, or that a small step does not change.
WITHOUT_DIFFERENCES = {
    *("Bernoulli", "BitCast", "Cast", "CastLike", "DequantizeLinear", "QuantizeLinear"),
    *("Gradient", "TreeEnsemble"),
}
# Cases whose inputs lie where the slope is infinite. Their operators have others.
SINGULAR = {"test_acosh_example", "test_mvn_zero_variance"}


@functools.cache
def settings_of(operator: str, domain: str) -> set[int]:
    """The positions of the inputs that have no gradient."""
    schema = onnx.defs.get_schema(operator, domain) if onnx.defs.has(operator, domain) else None
    integers = {
        position
        for position, formal in enumerate(schema.inputs if schema else [])
        if formal.differentiation_category == OpSchema.DifferentiationCategory.NonDifferentiable
    }
    return SETTINGS.get(operator, integers if operator not in ("DFT", "STFT") else set())


def settings_in(graph: onnx.GraphProto) -> set[str]:
    return {
        name
        for region in nested(graph)
        for node in region.node
        for position, name in enumerate(node.input)
        if position in settings_of(node.op_type, node.domain)
    }


def off_the_kinks(array: Array, seed: int) -> Array:
    """The suite likes whole numbers, which tie. These stay in the domains of Sqrt and Acos."""
    noise = np.random.default_rng(seed).uniform(0.001, 0.01, array.shape)
    return np.asarray(array * (1 - noise) + (np.abs(array) < 1) * noise**2, np.float32)


def narrowed(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype == np.float64 else array


def case_of(folder: Path) -> Case | None:
    model = onnx.load(folder / "model.onnx")
    graph = model.graph
    opsets = {it.domain: it.version for it in model.opset_import}
    operators = {node.op_type for region in nested(graph) for node in region.node}
    is_plain = all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output))
    if not is_plain or model.functions or graph.initializer or operators & WITHOUT_DIFFERENCES:
        return None
    if opsets.setdefault("", OLDEST_OPSET) < OLDEST_OPSET:
        opsets[""] = OLDEST_OPSET
        if operators & {"Scan", "Upsample", "Slice", "TopK"}:
            return None
    add_prefix(graph, f"{folder.name}_")
    (request, *_) = requests_of(folder)
    for port in graph.input:  # some operators have cases only in float64
        if port.type.tensor_type.elem_type == TensorProto.DOUBLE:
            port.type.tensor_type.elem_type = TensorProto.FLOAT
    outputs = [
        (port, array)
        for port, array in zip(graph.output, map(narrowed, request.outputs), strict=True)
        if array.dtype == np.float32
    ]
    settings = settings_in(graph)
    inputs = {
        port.name: narrowed(array) for port, array in zip(graph.input, request.inputs, strict=True)
    }
    floats = [it.name for it in graph.input if it.type.tensor_type.elem_type == TensorProto.FLOAT]
    sources = [name for name in floats if name not in settings and np.isfinite(inputs[name]).all()]
    if not sources or not outputs or any(np.isnan(array).any() for _, array in outputs):
        return None
    inputs |= {name: off_the_kinks(inputs[name], seed) for seed, name in enumerate(sources)}
    kept = [onnx.helper.make_empty_tensor_value_info(port.name) for port, _ in outputs]
    graph.ClearField("output")
    graph.output.extend(kept)
    return Case(folder.name, graph, sources, [Run(inputs, [it for _, it in outputs])], opsets)


def suite_cases(*patterns: str) -> Iterator[Case]:
    """Without those that dnnc refuses anyway, or that only spell out another case's operator."""
    lines = EXPECTED_FAILURES.read_text().splitlines()
    refused = {line.split()[0] for line in lines if " refused " in line}
    for pattern in patterns or ["*"]:
        for folder in sorted((suite_folder() / "node").glob(f"test_{pattern}")):
            is_wanted = folder.name not in refused | SINGULAR and "_expanded" not in folder.name
            if is_wanted and (case := case_of(folder)):
                yield case
