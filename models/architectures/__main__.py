"""Exports small, seeded forms of many architectures with both of PyTorch's exporters, and checks
one build of each against ONNX Runtime at two sizes."""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import torch

from architectures import audio, language, vision
from case_folder import create_once, write_data_sets
from torch_export import TensorsOnly, export, export_by_tracing
from verification import add_dnnc_options, verify_all

FOLDER = Path(__file__).parent.parent / "zoo" / "architectures"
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
        print(f"{folder.name}: no case: {str(error).strip()[:300]!r}", file=sys.stderr, flush=True)
        return None
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="names: " + " ".join(NETWORKS))
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    parser.add_argument("--exporter", choices=EXPORTERS, help="by default, both")
    add_dnnc_options(parser)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NETWORKS]:
        parser.error(f"no architecture named {', '.join(unknown)}")

    warnings.simplefilter("ignore")  # tracing warns of every size that a model reads
    torch.set_num_threads(1)
    cases = (
        ensure_case(name, exporter)
        for name in options.names or NETWORKS
        for exporter in ([options.exporter] if options.exporter else EXPORTERS)
    )
    sys.exit(0 if verify_all(options, filter(None, cases)) else 1)


main()
