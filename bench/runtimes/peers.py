"""The runtimes that dnnc is compared with."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Peer:
    title: str
    framework: str | None = None  # If any, it runs only the zoo's models that come from there.
    modules: tuple[str, ...] = ()  # To install if it is asked for.
    # If any, this is that peer with its default precision, which is bfloat16 on some processors.
    # Its error is then reported but not limited, and the speed-up is never over it.
    default_of: str | None = None


CPU_PEERS = {
    "onnxruntime": Peer("ONNX Runtime"),
    "openvino": Peer("OpenVINO", modules=("openvino",)),
    "ncnn": Peer("ncnn", modules=("ncnn", "pnnx")),
    "xnnpack": Peer("XNNPACK", modules=("ai_edge_litert",)),
    "pytorch": Peer("PyTorch", "torch"),
    "tensorflow": Peer("TensorFlow", "keras"),
    "openvino_default": Peer("OpenVINO, default precision", None, ("openvino",), "openvino"),
    "ncnn_default": Peer("ncnn, default precision", None, ("ncnn", "pnnx"), "ncnn"),
}
DEFAULT_CPU_PEERS = ("onnxruntime", "openvino", "pytorch", "tensorflow")

# For the OpenCL target.
PEERS = CPU_PEERS | {
    "cpu_target": Peer("dnnc's CPU target"),
    "other_schedules": Peer("dnnc's other schedules"),
    "clblast": Peer("CLBlast", "gemm"),
    "onnxruntime_cuda": Peer("ONNX Runtime CUDA"),
    "openvino_gpu": Peer("OpenVINO GPU"),
    "pytorch_cuda": Peer("PyTorch CUDA", "torch"),
}

_BASELINES = (
    ("clblast",),
    ("onnxruntime_cuda", "openvino_gpu", "pytorch_cuda"),
    ("cpu_target",),
    ("onnxruntime", "openvino", "ncnn", "xnnpack"),
)

TITLES = {"dnnc": "dnnc"} | {name: peer.title for name, peer in PEERS.items()}


def baselines(runtimes: Collection[str]) -> list[str]:
    """The speed-up is over the fastest of these: the runtimes of the first kind that takes part."""
    kinds = ([name for name in kind if name in runtimes] for kind in _BASELINES)
    return next(filter(None, kinds), [])


def baseline_title(runtimes: Collection[str]) -> str:
    titles = [TITLES[name] for name in baselines(runtimes)]
    if len(titles) > 2:
        return f"the fastest of {', '.join(titles[:-1])} and {titles[-1]}"
    return ("the faster of " if len(titles) > 1 else "") + " and ".join(titles)
