"""What is timed: a model, its inputs and the outputs that they should give."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench import BenchmarkError
from bench.host.environment import FRAMEWORKS, module_command, require
from models import ZOO
from models.cases.folder import MODEL_FILE, Array, run_model_file
from models.command_line import progress
from models.networks.cases import case_path
from models.networks.catalog import NETWORKS
from models.wider.catalog import NETWORKS as WIDER
from models.wider.catalog import Published


@dataclass(frozen=True)
class Case:
    name: str
    batch: int
    model: Path
    inputs: dict[str, Array]
    expected: list[Array]
    framework: str | None = None  # What the model was exported from, if it is the zoo's.


def make_missing(names: Sequence[str], batches: Sequence[int | None]) -> None:
    """Exports the zoo's models in other processes, so that no framework lingers in this one."""
    missing = [(n, batch) for n in names for batch in batches if not case_path(n, batch).exists()]
    require(*(module for name, _ in missing for module in FRAMEWORKS[NETWORKS[name].framework]))
    for name, batch in missing:
        size = ["--dynamic"] if batch is None else ["--batch", str(batch)]
        command = [*module_command("models"), "zoo", name, *size]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            raise BenchmarkError(f"{name} could not be exported")


def make_missing_wider(names: Sequence[str]) -> None:
    """Likewise, for the wider zoo."""
    if not (missing := [name for name in names if not (ZOO / name).exists()]):
        return
    published = [it.package for it in map(WIDER.get, missing) if isinstance(it, Published)]
    require(*FRAMEWORKS["torch"], *published)
    command = [*module_command("models"), "wider", *missing]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise BenchmarkError("the wider zoo could not be exported")


def zoo_case(name: str, batch: int | None) -> Case:
    """A batch of None is the symbolic model, on the inputs of batch 1."""
    folder = case_path(name, batch)
    inputs = dict(_read_tensors(folder, "input"))
    expected = [array for _, array in _read_tensors(folder, "output")]
    return Case(name, batch or 1, folder / MODEL_FILE, inputs, expected, NETWORKS[name].framework)


def model_file(path: Path) -> tuple[str, Path]:
    """Returns a name for an ONNX file or a case's folder, and the file."""
    model = Path(os.path.abspath(path / MODEL_FILE if path.is_dir() else path))
    return model.parent.name if model.name == MODEL_FILE else model.stem, model


def file_cases(path: Path, batches: Sequence[int], dims: Mapping[str, int]) -> Iterator[Case]:
    """Uses the test data beside a model.onnx, if any. Otherwise inputs are seeded, at each batch
    size if the model leaves that open, and ONNX Runtime, not optimising, says what is expected."""
    name, model = model_file(path)
    ports = _input_ports(model)
    if model.name == MODEL_FILE and (outputs := _read_tensors(model.parent, "output")):
        given = zip(ports, _read_tensors(model.parent, "input"), strict=False)
        inputs = {port.name: array for port, (_, array) in given}
        expected = [array for _, array in outputs]
        yield Case(name, _batch_of([*inputs.values(), *expected]), model, inputs, expected)
        return
    is_open = any(_has_open_batch(port, dims) for port in ports)
    for batch in batches if is_open else [1]:
        generator = np.random.default_rng(0)
        inputs = {port.name: _seeded(port, batch, dims, generator) for port in ports}
        progress(f"seeded {', '.join(f'{n}{list(array.shape)}' for n, array in inputs.items())}")
        try:
            expected = list(run_model_file(model, inputs).values())
        except Exception as error:
            raise BenchmarkError(
                f"{model}: ONNX Runtime fails on seeded inputs, so give other sizes with --dim, "
                f"or real inputs in test_data_set_0/ beside a {MODEL_FILE}: {error}"
            ) from error
        samples = batch if is_open else _batch_of([*inputs.values(), *expected])
        yield Case(name, samples, model, inputs, expected)


def _read_tensors(folder: Path, role: str) -> list[tuple[str, Array]]:
    tensors: list[tuple[str, Array]] = []
    while (path := folder / "test_data_set_0" / f"{role}_{len(tensors)}.pb").exists():
        tensor = onnx.load_tensor(path)
        tensors.append((tensor.name, onnx.numpy_helper.to_array(tensor)))
    return tensors


def _input_ports(model: Path) -> list[onnx.ValueInfoProto]:
    try:
        graph = onnx.load(model, format="protobuf", load_external_data=False).graph
    except Exception as error:
        raise BenchmarkError(f"{model} is not an ONNX model: {error}") from error
    weights = {tensor.name for tensor in graph.initializer}
    ports = [port for port in graph.input if port.name not in weights]
    for port in ports:
        if not port.type.HasField("tensor_type"):
            raise BenchmarkError(f"{model}: only tensors can be compared, unlike '{port.name}'")
    return ports


def _batch_of(arrays: Sequence[Array]) -> int:
    """The first extent, if all inputs and outputs share it."""
    extents = {array.shape[0] if array.ndim > 1 else 1 for array in arrays}
    return extents.pop() if len(extents) == 1 else 1


def _has_open_batch(port: onnx.ValueInfoProto, dims: Mapping[str, int]) -> bool:
    first = port.type.tensor_type.shape.dim[:1]
    return any(dim.dim_value <= 0 and dim.dim_param not in dims for dim in first)


def _seeded(
    port: onnx.ValueInfoProto, batch: int, dims: Mapping[str, int], generator: np.random.Generator
) -> Array:
    """As dnnc seeds them: floats are normal, integers are 1, and other open dimensions are 1."""
    shape = [
        dim.dim_value if dim.dim_value > 0 else dims.get(dim.dim_param, 1 if axis else batch)
        for axis, dim in enumerate(port.type.tensor_type.shape.dim)
    ]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
    return (generator.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)).astype(dtype)
