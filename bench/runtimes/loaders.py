"""How each runtime is set up. Each function returns a call that runs the model on the inputs."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import BenchmarkError
from bench.host.processor import IsaLimit
from bench.runtimes.arrays import Array, aligned_array
from bench.runtimes.clblast import Gemm
from bench.runtimes.trainers import TRAINERS

Run = Callable[[], Sequence[Any]]


@dataclass(frozen=True)
class Job:
    runtime: str
    path: Path  # The runtime's own form of the model.
    inputs: dict[str, Array]
    threads: int
    isa_limit: IsaLimit | None = None


def load_dnnc(job: Job, schedules: str | None = None) -> Run:
    from bench.runtimes.bundle_api import Bundle

    shapes = {name: it.shape for name, it in job.inputs.items()}
    bundle = Bundle(job.path, shapes, job.threads, schedules=schedules)
    return bundle.prepare(job.inputs, bundle.find_outputs(job.inputs))


def load_other_schedules(job: Job) -> Run:
    os.environ["DNNC_SCHEDULES"] = "gpu" if os.environ["DNNC_SCHEDULES"] == "cpu" else "cpu"
    return load_dnnc(job)


def load_clblast(job: Job) -> Run:
    import onnx

    (data,) = job.inputs.values()
    return Gemm(data, onnx.numpy_helper.to_array(onnx.load(job.path).graph.initializer[0])).run


def load_dnnc_steps(job: Job) -> Run:
    """Calls a cell, (x, hidden, cell) -> (hidden, cell), once for each of the inputs' steps."""
    from bench.runtimes.bundle_api import Bundle

    steps, hidden, cell = job.inputs.values()
    bundle = Bundle(
        job.path, {"x": steps[0].shape, "hidden": hidden.shape, "cell": cell.shape}, job.threads
    )
    hiddens = aligned_array((len(steps), *hidden.shape), "float32")
    cells = aligned_array((2, *cell.shape), "float32")
    calls = []
    for step, x in enumerate(steps):
        inputs = {"x": x, "hidden": hidden, "cell": cell}
        hidden, cell = hiddens[step], cells[step % 2]
        calls.append(bundle.prepare(inputs, [hidden, cell]))

    def run() -> Sequence[Array]:
        for call in calls:
            call()
        return [hiddens]

    return run


def load_onnxruntime(
    job: Job, provider: str = "CPUExecutionProvider", is_exact: bool = False, **settings: str
) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = job.threads
    if is_exact:
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(str(job.path), options, [(provider, settings)])
    if provider not in session.get_providers():
        raise BenchmarkError(f"ONNX Runtime could not start its {provider}")
    return partial(session.run, [port.name for port in session.get_outputs()], job.inputs)


def load_openvino(job: Job, device: str = "CPU", is_float32: bool = True) -> Run:
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "NUM_STREAMS": 1}
    if is_float32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    if device == "CPU":
        settings["INFERENCE_NUM_THREADS"] = job.threads
    model = openvino.Core().compile_model(str(job.path), device, settings)
    request = model.create_infer_request()
    for name, array in job.inputs.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=array.ndim > 0))
    return lambda: request.infer(share_outputs=True).to_tuple()


def load_ncnn(job: Job, is_float32: bool = True) -> Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = job.threads
    if is_float32:
        net.opt.use_bf16_storage = net.opt.use_bf16_packed = False
        net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(job.path.with_suffix(".param"))) or net.load_model(str(job.path)):
        raise BenchmarkError("ncnn cannot load the model that pnnx made of it")
    # Only the converter's example tells which axis of each tensor ncnn takes for the batch.
    example = job.path.with_name("model_ncnn.py").read_text()
    batch_axes = dict(re.findall(r"\b((?:in|out)\d+)\.numpy\(.*batch_index=(\d+)", example))
    inputs = {}
    for position, array in enumerate(job.inputs.values()):
        name, narrow = f"in{position}", array.astype("i") if array.dtype.kind in "ib" else array
        inputs[name] = ncnn.Mat(narrow, batch_index=int(batch_axes[name])).clone()
    outputs = {name: int(axis) for name, axis in batch_axes.items() if name not in inputs}

    def run() -> Sequence[Array]:
        with net.create_extractor() as extractor:
            for name, tensor in inputs.items():
                extractor.input(name, tensor)
            results = []
            for name, axis in outputs.items():
                status, tensor = extractor.extract(name)
                if status:
                    raise BenchmarkError(f"ncnn's run ended with {status}")
                results.append(np.array(tensor.numpy(batch_index=axis)))
            return results

    return run


def load_xnnpack(job: Job) -> Run:
    """Through LiteRT, whose default it is. An image is made channels-last before the runs."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(job.path), num_threads=job.threads)
    interpreter.allocate_tensors()
    inputs = {}
    for port, array in zip(interpreter.get_input_details(), job.inputs.values(), strict=True):
        is_moved = array.shape != tuple(port["shape"])
        inputs[port["index"]] = (
            np.ascontiguousarray(np.moveaxis(array, 1, -1)) if is_moved else array
        )
    outputs = [port["index"] for port in interpreter.get_output_details()]

    def run() -> Sequence[Array]:
        for index, array in inputs.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        results = map(interpreter.get_tensor, outputs)
        return [np.moveaxis(array, -1, 1) if array.ndim == 4 else array for array in results]

    return run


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


def load_pytorch_cuda(job: Job) -> Run:
    """As `load_pytorch`, in true float32, with the copies to and from the GPU."""
    import torch
    from torch.export.passes import move_to_device_pass

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    module = move_to_device_pass(torch.export.load(job.path), "cuda").module()
    inputs = [torch.from_numpy(array) for array in job.inputs.values()]

    def run() -> Sequence[Array]:
        with torch.inference_mode():
            return [module(*(tensor.cuda() for tensor in inputs)).cpu().numpy()]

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


_TORCH_MODULES = ("torch", "torch.export.pt2_archive._package", "torch._dynamo")

# For each runtime: its modules, the main one first, and how it loads a model. Those that loading
# would import are listed too, so that they count as imports.
RUNTIMES: dict[str, tuple[tuple[str, ...], Callable[[Job], Run]]] = {
    "dnnc": ((), load_dnnc),
    "dnnc_steps": ((), load_dnnc_steps),
    "onnxruntime": (("onnxruntime",), load_onnxruntime),
    "onnxruntime_exact": (("onnxruntime",), partial(load_onnxruntime, is_exact=True)),
    "openvino": (("openvino",), load_openvino),
    "openvino_default": (("openvino",), partial(load_openvino, is_float32=False)),
    "ncnn": (("ncnn",), load_ncnn),
    "ncnn_default": (("ncnn",), partial(load_ncnn, is_float32=False)),
    "xnnpack": (("ai_edge_litert", "ai_edge_litert.interpreter"), load_xnnpack),
    "pytorch": (_TORCH_MODULES, load_pytorch),
    "tensorflow": (("tensorflow", "keras"), load_tensorflow),
    "cpu_target": ((), load_dnnc),
    "dnnc_sse2": ((), lambda job: load_dnnc(job, "sse2")),
    "other_schedules": ((), load_other_schedules),
    "clblast": (("onnx",), load_clblast),
    "onnxruntime_cuda": (
        ("onnxruntime",),
        partial(load_onnxruntime, provider="CUDAExecutionProvider", use_tf32="0"),
    ),
    "openvino_gpu": (("openvino",), partial(load_openvino, device="GPU")),
    "pytorch_cuda": (_TORCH_MODULES, load_pytorch_cuda),
    **TRAINERS,
}


def limit_drivers(threads: int) -> None:
    """Gives the OpenCL drivers for CPUs as many threads as the other runtimes get."""
    for variable in "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "LP_NUM_THREADS":
        os.environ[variable] = str(threads)


def prepare_imports(hides_gpus: bool = True) -> None:
    if hides_gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # From NVIDIA's OpenCL too.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # OpenVINO does without its converter, which reports each import over the network.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
