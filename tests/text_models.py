"""Models in ONNX's text format, which suits subgraphs, with sequences and optionals as data."""

import numpy as np
import onnx
from onnx import numpy_helper
from support import dnnc, reference


def parse(text, opset=21, weights=None):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, value in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def int64(value):
    return np.array(value, np.int64)


def _encode(value, declared):
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value)
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value)
    return numpy_helper.from_array(np.asarray(value))


def _write(folder, prefix, declarations, values):
    folder.mkdir(exist_ok=True)
    for position, (declared, value) in enumerate(zip(declarations, values, strict=True)):
        path = folder / f"{prefix}_{position}.pb"
        path.write_bytes(_encode(value, declared).SerializeToString())


def _write_inputs(folder, model, inputs):
    _write(folder, "input", model.graph.input, [inputs[it.name] for it in model.graph.input])


def verify(folder, model, *data_sets):
    """Each data set is `inputs`, checked against ONNX Runtime, or `(inputs, expected outputs)`."""
    onnx.save(model, folder / "model.onnx")
    for number, data in enumerate(data_sets):
        inputs, outputs = data if isinstance(data, tuple) else (data, reference(model, data))
        _write_inputs(folder / f"test_data_set_{number}", model, inputs)
        _write(folder / f"test_data_set_{number}", "output", model.graph.output, outputs)
    dnnc("verify", folder)


def run_failure(folder, model, inputs):
    """The message of a model that fails on these inputs."""
    onnx.save(model, folder / "model.onnx")
    _write_inputs(folder / "failing", model, inputs)
    return dnnc("run", folder / "model.onnx", "--data", folder / "failing", status=1).stderr


def refusal(folder, model):
    """The message of a model that does not compile."""
    onnx.save(model, folder / "model.onnx")
    return dnnc(folder / "model.onnx", "-o", folder / "bundle", status=1).stderr
