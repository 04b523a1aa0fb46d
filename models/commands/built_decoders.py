"""Checks dnnc on small, seeded decoders as onnxruntime-genai's model builder writes them.

Each is built for the CPU in float32 and in 4 bits. One build of it is checked against ONNX Runtime
on a prompt, and on the token that follows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from models import ZOO
from models.architectures.checkpoints import DECODERS, HEAD, WINDOW, save_checkpoint
from models.architectures.language import VOCABULARY
from models.cases.folder import MODEL_FILE, Tensors, create_once, run_reference, write_data_sets
from models.cases.verification import verify_all
from models.command_line import choose, progress

FOLDER = ZOO / "built_decoders"

# By default ONNX Runtime rounds the data of a 4-bit product to 8 bits, which is no reference.
PRECISIONS = {"fp32": [], "int4": ["accuracy_level=1"]}


def build(kind: str, precision: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        save_checkpoint(kind, Path(scratch))
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        command += ["-i", scratch, "-c", f"{scratch}/cache", "-o", str(folder), "-p", precision]
        command += ["--extra_options", "hf_token=false", *PRECISIONS[precision]]
        offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        subprocess.run(command, env=offline, capture_output=True, text=True, check=True)


def inputs_of(graph: onnx.GraphProto, start: int, tokens: int, presents: Tensors) -> Tensors:
    """The tokens from `start` on. A past is the matching one of `presents`, or else is empty."""
    sizes = {"batch_size": 1, "sequence_length": tokens, "total_sequence_length": start + tokens}
    sizes |= {"past_sequence_length": 0, "past_sliding_length": WINDOW, "kv_cache_dim": HEAD}
    inputs = {}
    for port in graph.input:
        shape = [it.dim_value or sizes[it.dim_param] for it in port.type.tensor_type.shape.dim]
        if port.name == "input_ids":
            inputs[port.name] = np.random.default_rng(start).integers(3, VOCABULARY, shape)
        elif port.name == "attention_mask":
            inputs[port.name] = np.ones(shape, np.int64)
        elif port.name == "position_ids":
            inputs[port.name] = np.zeros(shape, np.int64) + np.arange(start, start + tokens)
        else:
            present = "present." + port.name.partition(".")[2]
            inputs[port.name] = presents.get(present, np.zeros(shape, np.float32))
    return inputs


def write_case(kind: str, precision: str, folder: Path) -> None:
    build(kind, precision, folder)
    graph = onnx.load(folder / MODEL_FILE).graph
    prompt = inputs_of(graph, 0, 11, {})
    write_data_sets(folder, [prompt, inputs_of(graph, 11, 1, run_reference(folder, prompt))])


def cases(kinds: list[str]) -> Iterator[Path]:
    """Leaves out those that the builder cannot write."""
    for kind in kinds:
        for precision in PRECISIONS:
            folder = FOLDER / f"{kind}.{precision}"
            try:
                if not folder.exists():
                    create_once(folder, partial(write_case, kind, precision))
            except subprocess.CalledProcessError as error:
                progress(f"{folder.name}: no case: {error.stderr.strip().splitlines()[-1]}")
                continue
            yield folder


def run(options: argparse.Namespace) -> bool:
    return verify_all(options, cases(choose(options.names, DECODERS)))
