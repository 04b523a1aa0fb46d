"""ONNX's backend suite, as folders that `dnnc verify` reads.

The onnx package builds its node cases in memory, which takes a while, so they are written once, to
build/backend-suite. Run as a program, this prints that folder.
"""

import fcntl
import functools
import hashlib
import json
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import DATA_DIR, load_model_tests

FOLDER = Path(__file__).resolve().parent.parent / "build" / "backend-suite"


def encoded(value: Any, declared: onnx.ValueInfoProto) -> Any:
    if isinstance(value, onnx.TensorProto):
        return value
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, declared.name)
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, declared.name)
    return numpy_helper.from_array(np.asarray(value), declared.name)


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def write_data_set(
    folder: Path, graph: onnx.GraphProto, inputs: Sequence[Any], outputs: Sequence[Any]
) -> None:
    folder.mkdir()
    sides = ("input", inputs, fed_inputs(graph)), ("output", outputs, list(graph.output))
    for side, values, ports in sides:
        for position, (value, port) in enumerate(zip(values, ports, strict=False)):
            (folder / f"{side}_{position}.pb").write_bytes(encoded(value, port).SerializeToString())


def ramps(graph: onnx.GraphProto) -> list[Any]:
    """The inputs that onnx's own runner feeds a `real` case."""
    shapes = [
        [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim]
        for value in fed_inputs(graph)
    ]
    return [(np.arange(np.prod(s)).reshape(s) / np.prod(s)).astype(np.float32) for s in shapes]


def write_case(case: TestCase, folder: Path) -> None:
    if case.model_dir:
        shutil.copytree(case.model_dir, folder)
    else:
        folder.mkdir(parents=True)
        light = Path(DATA_DIR, "light", f"light_{case.model_name}")
        model = case.model or onnx.load(f"{light}.onnx")
        onnx.save(model, folder / "model.onnx")
        data_sets = case.data_sets or [
            (ramps(model.graph), [onnx.load_tensor(f"{light}_output_0.pb")])
        ]
        for number, (inputs, outputs) in enumerate(data_sets):
            write_data_set(folder / f"test_data_set_{number}", model.graph, inputs, outputs)
    # onnx's own runner allows a bfloat16 two units in its last place.
    results = onnx.load(folder / "model.onnx").graph.output
    is_coarse = all(it.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for it in results)
    rtol = max(case.rtol, 2**-6) if is_coarse else case.rtol
    (folder / "data.json").write_text(json.dumps({"rtol": rtol, "atol": case.atol}))


@functools.cache
def suite_folder() -> Path:
    """Holds KIND/NAME/model.onnx, beside the case's data sets and its tolerances in data.json."""
    source = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    stamp, wanted = FOLDER / "written-by", f"onnx {onnx.__version__}, {source}\n"
    FOLDER.parent.mkdir(exist_ok=True)
    with FOLDER.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(FOLDER, ignore_errors=True)
            with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
                for kind in ("node", "simple", "real"):
                    for case in load_model_tests(kind=kind):
                        write_case(case, FOLDER / kind / case.name)
            stamp.write_text(wanted)
    return FOLDER


if __name__ == "__main__":
    print(suite_folder())
