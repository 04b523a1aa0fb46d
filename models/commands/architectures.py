"""Checks dnnc on small, seeded forms of many architectures.

Each is exported by both of PyTorch's exporters, and one build of it is checked against
ONNX Runtime at two sizes.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import torch

from models import ZOO
from models.architectures import audio, language, vision
from models.cases.folder import create_once, write_data_sets
from models.cases.torch_export import TensorsOnly, export, export_by_tracing
from models.cases.verification import verify_all
from models.command_line import choose, progress

FOLDER = ZOO / "architectures"
NETWORKS = language.NETWORKS | vision.NETWORKS | audio.NETWORKS
EXPORTERS = {"dynamo": export, "torchscript": export_by_tracing}


def write_case(name: str, exporter: str, folder: Path) -> None:
    torch.manual_seed(0)
    network = NETWORKS[name]()
    module = TensorsOnly(network.model, network.call)
    example = network.data_sets[0]
    with torch.no_grad():
        count = len(module(*map(torch.from_numpy, example.values())))
        outputs = [f"output_{position}" for position in range(count)]
        EXPORTERS[exporter](module, folder, example, outputs, network.symbolic)
    write_data_sets(folder, network.data_sets)


def ensure_case(name: str, exporter: str) -> Path | None:
    """Returns None if PyTorch cannot export the network, or ONNX Runtime cannot run the file."""
    folder = FOLDER / f"{name}.{exporter}"
    try:
        if not folder.exists():
            create_once(folder, partial(write_case, name, exporter))
    except Exception as error:
        progress(f"{folder.name}: no case: {str(error).strip()[:300]!r}")
        return None
    return folder


def run(options: argparse.Namespace) -> bool:
    names = choose(options.names, NETWORKS)
    warnings.simplefilter("ignore")  # tracing warns of every size that a model reads
    torch.set_num_threads(1)
    cases = (
        ensure_case(name, exporter)
        for name in names
        for exporter in ([options.exporter] if options.exporter else EXPORTERS)
    )
    return verify_all(options, filter(None, cases))
