"""Writes a network of the wider zoo as a case, at batch 1."""

import importlib.metadata
import shutil
import warnings
from functools import partial
from pathlib import Path

import onnx

from models import ZOO
from models.cases.folder import MODEL_FILE, Tensors, create_once, write_data_sets
from models.wider.catalog import NETWORKS, Network, Published

CALIBRATION_BATCH = 2  # A BatchNorm after a global pool has one value for each example.


def ensure_case(name: str, zoo: Path = ZOO) -> Path:
    """Returns the model's folder, written first if need be."""
    create_once(zoo / name, partial(_write_case, NETWORKS[name]))
    return zoo / name


def _write_case(network: Network | Published, folder: Path) -> None:
    inputs = _copy(network, folder) if isinstance(network, Published) else _export(network, folder)
    write_data_sets(folder, [inputs])


def _copy(network: Published, folder: Path) -> Tensors:
    published = importlib.metadata.distribution(network.package).locate_file(network.path)
    shutil.copyfile(str(published), folder / MODEL_FILE)
    return {onnx.load(folder / MODEL_FILE).graph.input[0].name: network.make_input(1)}


def _export(network: Network, folder: Path) -> Tensors:
    import torch

    from models.cases.torch_export import TensorsOnly, export_by_tracing
    from models.networks.seeded_weights import seeded

    examples = network.make_input(CALIBRATION_BATCH)
    module = seeded(lambda: TensorsOnly(network.make(), network.call), examples)
    inputs = {"input": examples[:1]}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # of each size that is read
        count = len(module(torch.from_numpy(inputs["input"])))
        export_by_tracing(module, folder, inputs, [f"output_{i}" for i in range(count)], {})
    return inputs
