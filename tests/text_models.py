"""Models in ONNX's text format, which suits subgraphs, with sequences and optionals as data."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import numpy_helper
from support import Arrays, dnnc, reference

Inputs = Mapping[str, Any]


def parse(text: str, opset: int = 21, weights: Arrays | None = None) -> onnx.ModelProto:
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, value in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def int64(value: ArrayLike) -> NDArray[np.int64]:
    return np.array(value, np.int64)


def _encode(
    value: Any, declared: onnx.ValueInfoProto
) -> onnx.OptionalProto | onnx.SequenceProto | onnx.TensorProto:
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value)
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value)
    return numpy_helper.from_array(np.asarray(value))


def _write(
    folder: Path, prefix: str, declarations: Iterable[onnx.ValueInfoProto], values: list[Any]
) -> None:
    folder.mkdir(exist_ok=True)
    for position, (declared, value) in enumerate(zip(declarations, values, strict=True)):
        path = folder / f"{prefix}_{position}.pb"
        path.write_bytes(_encode(value, declared).SerializeToString())


def _write_inputs(folder: Path, model: onnx.ModelProto, inputs: Inputs) -> None:
    _write(folder, "input", model.graph.input, [inputs[it.name] for it in model.graph.input])


def verify(
    folder: Path, model: onnx.ModelProto, *data_sets: Inputs | tuple[Inputs, list[Any]]
) -> None:
    """Each data set is `inputs`, checked against ONNX Runtime, or `(inputs, expected outputs)`."""
    onnx.save(model, folder / "model.onnx")
    for number, data in enumerate(data_sets):
        inputs, outputs = data if isinstance(data, tuple) else (data, reference(model, data))
        _write_inputs(folder / f"test_data_set_{number}", model, inputs)
        _write(folder / f"test_data_set_{number}", "output", model.graph.output, outputs)
    dnnc("verify", folder)


def run_failure(folder: Path, model: onnx.ModelProto, inputs: Inputs) -> str:
    """The message of a model that fails on these inputs."""
    onnx.save(model, folder / "model.onnx")
    _write_inputs(folder / "failing", model, inputs)
    return dnnc("run", folder / "model.onnx", "--data", folder / "failing", status=1).stderr


def refusal(folder: Path, model: onnx.ModelProto) -> str:
    """The message of a model that does not compile."""
    onnx.save(model, folder / "model.onnx")
    return dnnc(folder / "model.onnx", "-o", folder / "bundle", status=1).stderr
