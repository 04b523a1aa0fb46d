"""Checks dnnc on the architectures as ONNX Runtime's optimisers and quantisers rewrite them.

The tools are basic and extended, a session's levels of optimisation; bert, gpt2, bart, t5, clip and
unet, the transformer optimiser's kinds; and the quantisers dynamic, qdq, qoperator, nbits and bnb4.
"""

import argparse
import logging
import shutil
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnx

from models import ZOO
from models.cases.folder import MODEL_FILE, Tensors, create_once, write_data_sets
from models.cases.rewriting import TOOLS
from models.cases.verification import verify_all
from models.command_line import choose, progress
from models.commands.architectures import NETWORKS, ensure_case

FOLDER = ZOO / "rewritten"
CHAINS = [
    *("basic", "extended", "bert", "gpt2", "unet", "dynamic", "bert+dynamic", "dynamic+extended"),
    *("nbits", "nbits+extended", "bnb4"),
]


def read_inputs(case: Path) -> list[Tensors]:
    return [
        {
            tensor.name: onnx.numpy_helper.to_array(tensor)
            for tensor in map(onnx.load_tensor, data_set.glob("input_*.pb"))
        }
        for data_set in sorted(case.glob("test_data_set_*"))
    ]


def write_case(original: Path, chain: str, folder: Path) -> None:
    data_sets = read_inputs(original)
    source = original / MODEL_FILE
    for tool in chain.split("+"):
        TOOLS[tool](source, folder / "next.onnx", data_sets)
        source = (folder / "next.onnx").replace(folder / MODEL_FILE)
    if chain == "unet":  # ONNX Runtime has its operators only on a GPU.
        for data_set in original.glob("test_data_set_*"):
            shutil.copytree(data_set, folder / data_set.name)
    else:
        write_data_sets(folder, data_sets)
    nodes = onnx.load(source).graph.node
    progress(f"{chain} writes: {' '.join(sorted({it.op_type for it in nodes if it.domain}))}")


def cases(names: list[str], chains: list[str]) -> Iterator[Path]:
    """Leaves out those that a tool cannot write, or that ONNX Runtime cannot run."""
    for name in names:
        original = ensure_case(name, "torchscript")
        if not original:
            continue
        for chain in chains:
            folder = FOLDER / f"{name}.{chain}"
            try:
                if not folder.exists():
                    create_once(folder, partial(write_case, original, chain))
            except Exception as error:
                progress(f"{folder.name}: no case: {str(error).strip()[:300]!r}")
                continue
            yield folder


def run(options: argparse.Namespace) -> bool:
    names = choose(options.names, NETWORKS)
    for chain in options.tools:
        choose(chain.split("+"), TOOLS)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)  # The quantisers report every node.
    return verify_all(options, cases(names, options.tools or CHAINS))
