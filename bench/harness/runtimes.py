"""How each runtime is set up. Each function returns a call that runs the model on the inputs."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.bundle_api import Array, Bundle, aligned_array, describe

Run = Callable[[], Sequence[Any]]


@dataclass(frozen=True)
class Job:
    runtime: str
    path: Path  # The runtime's own form of the model.
    inputs: dict[str, Array]
    threads: int


def load_dnnc(job: Job) -> Run:
    return Bundle(job.path, job.inputs, job.threads).run


def load_dnnc_steps(job: Job) -> Run:
    """Calls a cell, (x, hidden, cell) -> (hidden, cell), once for each of the inputs' steps."""
    steps, hidden, cell = job.inputs.values()
    bundle = Bundle(job.path, {"x": steps[0], "hidden": hidden, "cell": cell}, job.threads)
    hiddens = aligned_array((len(steps), *hidden.shape), "float32")
    cells = aligned_array((2, *cell.shape), "float32")
    calls = []
    for step, x in enumerate(steps):
        inputs = describe([x, hidden, cell])
        hidden, cell = hiddens[step], cells[step % 2]
        calls.append((inputs, describe([hidden, cell])))

    def run() -> Sequence[Array]:
        for inputs, outputs in calls:
            bundle.run_tensors(inputs, outputs)
        return [hiddens]

    return run


def load_onnxruntime(job: Job) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(str(job.path), options, ["CPUExecutionProvider"])
    return partial(session.run, [port.name for port in session.get_outputs()], job.inputs)


def load_openvino(job: Job) -> Run:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": job.threads,
    }
    model = openvino.Core().compile_model(str(job.path), "CPU", settings)
    request = model.create_infer_request()
    for name, array in job.inputs.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=array.ndim > 0))
    return lambda: request.infer(share_outputs=True).to_tuple()


def load_pytorch(job: Job) -> Run:
    """Runs the operators eagerly, without `torch.compile`. See save_pytorch.py."""
    import torch

    torch.set_num_threads(job.threads)
    module = torch.export.load(job.path).module()
    inputs = [torch.from_numpy(array) for array in job.inputs.values()]

    def run() -> Sequence[Array]:
        with torch.inference_mode():
            return [module(*inputs).numpy()]

    return run


def load_tensorflow(job: Job) -> Run:
    """As a graph, which spares the cost of `predict` and of eager calls."""
    import keras
    import tensorflow

    tensorflow.config.threading.set_intra_op_parallelism_threads(job.threads)
    tensorflow.config.threading.set_inter_op_parallelism_threads(1)
    model = keras.saving.load_model(job.path)
    inputs = [tensorflow.constant(array) for array in job.inputs.values()]
    graph = tensorflow.function(partial(model, training=False)).get_concrete_function(*inputs)
    return lambda: [np.asarray(graph(*inputs))]


# For each runtime: its modules, the main one first, and how it loads a model. Those that loading
# would import are listed too, so that they count as imports.
RUNTIMES: dict[str, tuple[tuple[str, ...], Callable[[Job], Run]]] = {
    "dnnc": ((), load_dnnc),
    "dnnc_steps": ((), load_dnnc_steps),
    "onnxruntime": (("onnxruntime",), load_onnxruntime),
    "openvino": (("openvino",), load_openvino),
    "pytorch": (("torch", "torch.export.pt2_archive._package", "torch._dynamo"), load_pytorch),
    "tensorflow": (("tensorflow", "keras"), load_tensorflow),
}


def prepare_imports() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # OpenVINO does without its converter, which reports each import over the network.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
