"""Writes the fuzzers' first inputs into FOLDER/TARGET/, mostly from the onnx package's tests."""

import argparse
import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from backend_suite import suite_folder

HERE = Path(__file__).resolve().parent
CASES = HERE.parent / "cases"
MOST_BYTES = 6000  # larger inputs are slow, and reach nothing new


def with_constant_inputs(model: onnx.ModelProto, data: Path, first: int) -> bytes:
    """Shapes and axes that are known at compile time take other paths."""
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for position, value in reversed(list(enumerate(model.graph.input))[first:]):
        file = data / f"input_{position}.pb"
        if value.type.HasField("tensor_type") and file.exists():
            tensor = onnx.load_tensor(file)
            tensor.name = value.name
            changed.graph.initializer.append(tensor)
            del changed.graph.input[position]
    return bytes(changed.SerializeToString())


def with_open_dimensions(model: onnx.ModelProto) -> bytes:
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for value in changed.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_value > 1:
                dim.dim_param = f"n{dim.dim_value}"
    return bytes(changed.SerializeToString())


def with_external_data(model: onnx.ModelProto) -> bytes:
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for tensor in changed.graph.initializer:
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="external.data")
        tensor.external_data.add(key="offset", value="3")
    return bytes(changed.SerializeToString())


def models(cases: list[Path]) -> Iterator[bytes]:
    header = '<ir_version: 10, opset_import: ["": 23]>'
    for text in (HERE / "findings.txt").read_text().split("\n\n")[1:]:
        yield onnx.parser.parse_model(header + text).SerializeToString()
    for case in cases:
        model = onnx.load(case / "model.onnx")
        yield (case / "model.onnx").read_bytes()
        yield with_open_dimensions(model)
        yield with_external_data(model)
        for first in (0, 1):
            yield with_constant_inputs(model, case / "test_data_set_0", first)


def values(cases: list[Path]) -> Iterator[bytes]:
    for case in cases:
        for file in sorted(case.glob("test_data_set_0/*_0.pb")):
            yield file.read_bytes()


def arrays() -> Iterator[bytes]:
    types = ("?", "i1", "<u2", ">i4", "<i8", "<f2", ">f4", "<f8", "<c8", "<U2", "i4,f4")
    shapes = ((), (0,), (3,), (2, 3, 2))
    for dtype, shape, version in itertools.product(types, shapes, ((1, 0), (2, 0), (3, 0))):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, dtype).T, version)
        yield file.getvalue()


def tunings() -> Iterator[bytes]:
    for file in sorted(CASES.glob("tuning/*.json")):
        yield file.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth test case")
    options = parser.parse_args()
    files = sorted([*suite_folder().glob("*/*/model.onnx"), *CASES.glob("*/*/model.onnx")])
    cases = [file.parent for file in files if file.stat().st_size <= MOST_BYTES][:: options.every]
    targets = {"onnx": models(cases), "pb": values(cases), "npy": arrays(), "tuning": tunings()}
    for target, seeds in targets.items():
        folder = options.folder / target
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(dict.fromkeys(s for s in seeds if len(s) <= MOST_BYTES)):
            (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
